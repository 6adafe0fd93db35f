"""Reading and checking Buildkite pipelines, in the dialect that vLLM writes."""
