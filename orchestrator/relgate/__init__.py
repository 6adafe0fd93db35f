"""The relgate server and command line."""
