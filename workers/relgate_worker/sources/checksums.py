"""Checksum files: NAME.sha256sum or NAME.sha256 beside a file, and SHA256SUMS for a folder."""

import codecs
import posixpath
import re
from collections.abc import Container

_SIDECAR_SUFFIXES = (".sha256sum", ".sha256")
_FOLDER_LIST = "sha256sums"
_GNU_LINE = re.compile(r"\\?(?P<digest>[0-9a-fA-F]{64})(?:\s+\*?(?P<name>.+))?")
_BSD_LINE = re.compile(r"SHA256 ?\((?P<name>.+)\) ?= (?P<digest>[0-9a-fA-F]{64})")


def is_checksum_file(path: str, paths: Container[str]) -> bool:
    return subject_of(path) in paths or posixpath.basename(path).lower() == _FOLDER_LIST


def subject_of(path: str) -> str | None:
    """The file that the sidecar at `path` is about."""
    stem, suffix = posixpath.splitext(path)
    return stem if suffix.lower() in _SIDECAR_SUFFIXES else None


def read_claims(path: str, content: bytes) -> list[tuple[str, str]]:
    """The (path, digest) pairs that the checksum file at `path` states."""
    utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    lines = map(
        str.strip, content.decode("utf-16" if utf16 else "utf-8-sig", "replace").split("\n")
    )
    matches = (_GNU_LINE.fullmatch(line) or _BSD_LINE.fullmatch(line) for line in lines)
    stated = [(match["name"] or "", match["digest"].lower()) for match in matches if match]
    if subject := subject_of(path):
        own = [
            pair for pair in stated if posixpath.basename(pair[0]) == posixpath.basename(subject)
        ]
        return [(subject, digest) for _, digest in own or stated]
    folder = posixpath.dirname(path)
    named = ((posixpath.normpath(posixpath.join(folder, name)), digest) for name, digest in stated)
    # `sha256sum * > SHA256SUMS` may list the half-written list itself.
    return [(name, digest) for name, digest in named if name != path]
