"""Use cases: each loads what it needs, asks the core, and commits the answer."""
