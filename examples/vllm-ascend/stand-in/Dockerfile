# Laid out as vLLM Ascend's image is, with a few lines of Python in place of the plugin and CANN.
FROM relgate/debian
RUN apt-get update && apt-get install -y --no-install-recommends python3-pytest
RUN install -D /dev/null /usr/local/Ascend/ascend-toolkit/set_env.sh
COPY . /vllm-workspace/vllm-ascend
RUN pip install --break-system-packages --no-index /vllm-workspace/vllm-ascend/analyser/*.whl
ENV PYTHONPATH=/vllm-workspace/vllm-ascend
