"""A plan from vLLM's Buildkite pipeline."""
