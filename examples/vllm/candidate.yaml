product: vllm
version: 0.1.0
images: {tests: localhost/vllm-stand-in}
