"""The command line. Modules import what is slow inside their commands, to start quickly."""
