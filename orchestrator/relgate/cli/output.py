"""What every command shares: exit codes, `--json` and safe text."""

import json
import re
from enum import IntEnum
from typing import Annotated

import typer

JsonFlag = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


class Exit(IntEnum):
    PASSED = 0
    BLOCKED = 1
    BAD_INPUT = 2
    PENDING = 3


def print_json(document: object) -> None:
    print(json.dumps(document, indent=2))


def printable(text: str) -> str:
    """Text from a job or a file, made unable to drive the terminal."""
    plain = _COLOUR.sub("", text).replace("\r\n", "\n")
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], plain)
