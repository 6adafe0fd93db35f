"""A plan from a checkout of vllm-project/vllm-ascend."""
