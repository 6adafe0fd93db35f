"""Text that was written for a terminal."""

import re

_ESCAPE_SEQUENCE = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")


def without_colours(text: str) -> str:
    return _ESCAPE_SEQUENCE.sub("", text)
