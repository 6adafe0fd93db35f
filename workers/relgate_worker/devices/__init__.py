"""The host's GPUs: finding them, giving them to containers, and checking that they work."""
