#!/bin/bash
# Hands over to the suite's Python, if the image has it.
set -euo pipefail
cd "${BASH_SOURCE[0]%/*}/.."
# shellcheck source=../install_facts.sh
source ./install_facts.sh

# The checks preload a sanitizer's runtime only where it is needed, and pip does not need it.
unset LD_PRELOAD

python=$(<"$JOB/python")
command -v -- "$python" >/dev/null ||
  unfit_image "has no $python; set the suite's \`python\` or \`image\`"
"$python" -I -S -c 'import sys; sys.exit(sys.version_info < (3, 9))' ||
  unfit_image "has no working $python of version 3.9 or later; set the suite's \`python\` or \`image\`"
exec "$python" -B -E -s -m wheel_check
