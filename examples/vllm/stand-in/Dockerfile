# Laid out as vLLM's test image is, with a few lines of Python in place of vLLM.
FROM relgate/debian
RUN apt-get update && apt-get install -y --no-install-recommends python3-pytest
COPY . /vllm-workspace
