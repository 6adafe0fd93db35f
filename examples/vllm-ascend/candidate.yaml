product: vllm-ascend
version: 0.1.0
images: {a2: vllm-ascend-stand-in, a3: vllm-ascend-stand-in}
wheels: ./wheels
