"""Measurements of relgate beside their baselines. Run with `python -m benchmarks`."""
