"""The checksum file beside an archive."""

import codecs
import re
from collections.abc import Iterator
from pathlib import Path

from relgate_worker.checks.findings import finding_in
from relgate_worker.protocol.reports import Finding

CHECKSUM_SUFFIXES = (".sha256sum", ".sha256")

# The bare digest, `DIGEST  NAME` from sha256sum, or `SHA256 (NAME) = DIGEST` from BSD tools.
_FORMS = re.compile(r"\\?([0-9a-f]{64})(?:[ \t].*)?|sha2?-?256 ?\(.*\) ?= ([0-9a-f]{64})")
_MAX_BYTES = 8192


def compare_checksum(archive: str, sha256: str, name: str, path: Path) -> Iterator[Finding]:
    stated = _stated_digest(path)
    if stated is None:
        detail = f"has a checksum file, {name}, that does not hold one SHA-256 digest"
        yield finding_in(archive, "bad-checksum-file", detail)
    elif stated != sha256:
        detail = f"has the SHA-256 digest {sha256}, but {name} says {stated}; upload both again"
        yield finding_in(archive, "checksum-mismatch", detail)


def _stated_digest(path: Path) -> str | None:
    if not path.is_file():
        return None
    with path.open("rb") as file:
        data = file.read(_MAX_BYTES)
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))  # from PowerShell
    text = data.decode("utf-16" if is_wide else "utf-8-sig", errors="replace")
    match = _FORMS.fullmatch(text.strip().lower())
    return (match[1] or match[2]) if match else None
