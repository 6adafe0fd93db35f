"""The programs that scripts/test-tools.sh installs."""

import os
from pathlib import Path

import pytest

_FOLDER = Path(__file__).parents[2] / ".venv/tools/bin"


def tool(command):
    if not (_FOLDER / command).exists():
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop(f"{command} is not installed; run scripts/test-tools.sh")
    return _FOLDER / command
