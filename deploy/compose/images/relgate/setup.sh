# shellcheck shell=bash

# shellcheck source=/dev/null
source ./pip-env
python3 -m venv /opt/relgate
/opt/relgate/bin/pip install --no-cache-dir --constraint source/requirements.lock './source[postgres,s3]'
ln -s /opt/relgate/bin/relgate /usr/local/bin/
