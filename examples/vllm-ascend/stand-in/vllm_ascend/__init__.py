"""A stand-in for the plugin."""
