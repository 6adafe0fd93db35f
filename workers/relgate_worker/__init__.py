"""The part of relgate that runs on each test host."""
