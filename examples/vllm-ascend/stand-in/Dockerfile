# Laid out as vLLM Ascend's image is, with a few lines of Python in place of the plugin and CANN.
FROM relgate/debian
RUN apt-get update && apt-get install -y --no-install-recommends python3-pytest
RUN install -D /dev/null /usr/local/Ascend/ascend-toolkit/set_env.sh
COPY . /vllm-workspace/vllm-ascend
ENV PYTHONPATH=/vllm-workspace/vllm-ascend
