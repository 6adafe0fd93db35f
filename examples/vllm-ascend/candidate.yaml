product: vllm-ascend
version: 0.1.0
images: {a2: localhost/vllm-ascend-stand-in, a3: localhost/vllm-ascend-stand-in}
wheels: ./wheels
