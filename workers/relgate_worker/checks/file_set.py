"""Sorts a folder's files into archives and checksum files, by their names."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Self

from relgate_worker.checks.checksums import CHECKSUM_SUFFIXES, compare_checksum
from relgate_worker.checks.findings import finding_in
from relgate_worker.protocol.reports import Finding

# Wider than what can be read, so that a misnamed archive is reported and not passed over.
_MEANT_AS_ARCHIVE = re.compile(
    r"(\.tar|\.t[gx]z|\.tzst|\.tbz2?|\.tar\.(zstd?|xz|gz|bz2|lz4|lzma)"
    r"|_(lib|run|dev|dbg|doc|test)_[^_/]+\.(zstd?|xz|gz|zip|tar\.(?!sha|md5|sig|asc)\w+))"
    r"(\.part|\.partial|\.tmp|\.\d+)?\s*\Z",
    re.IGNORECASE,
)


class FileSet:
    """Other files, such as index.html, are ignored."""

    def __init__(self, files: Mapping[str, Path]) -> None:
        self._files = files
        meant = sorted(filter(_MEANT_AS_ARCHIVE.search, files))
        self.archives = {name: files[name] for name in meant if files[name].is_file()}
        self._not_files = [name for name in meant if name not in self.archives]

    @classmethod
    def below(cls, part: str, folder: Path) -> Self:
        """Every file of a part, at any depth, as PART/PATH."""
        walk = os.walk(folder, onerror=_raise)
        paths = (Path(parent, name) for parent, _, names in walk for name in names)
        return cls({f"{part}/{path.relative_to(folder)}": path for path in paths})

    def absent_archives(self) -> Iterator[Finding]:
        for name in self._not_files:
            yield finding_in(name, "missing-archive", "is not a file, or is a link to nothing")
        for name in self._files:
            archive = name.rpartition(".")[0]
            is_checksum = name.endswith(CHECKSUM_SUFFIXES) and _MEANT_AS_ARCHIVE.search(archive)
            if is_checksum and archive not in self._files:
                detail = f"is missing, though {name} is there; upload it again"
                yield finding_in(archive, "missing-archive", detail)

    def check_digest(self, archive: str, sha256: str, *, expected: bool) -> Iterator[Finding]:
        names = [archive + end for end in CHECKSUM_SUFFIXES if archive + end in self._files]
        if expected and not names:
            detail = f"has no {CHECKSUM_SUFFIXES[0]} file, so nothing proves that it is as built"
            yield finding_in(archive, "missing-checksum", detail)
        for name in names:
            yield from compare_checksum(archive, sha256, name, self._files[name])


def _raise(error: OSError) -> None:
    raise error
