"""The child process that reads an archive once, for its digest, its paths and its faults."""

import hashlib
from collections.abc import Iterator
from typing import TypedDict

from relgate_worker.archives.child import serve
from relgate_worker.archives.compression import PackedFile
from relgate_worker.archives.content import Content, Replay
from relgate_worker.archives.faults import ArchiveError
from relgate_worker.archives.layout import Layout
from relgate_worker.archives.manifest import read_prefixes
from relgate_worker.archives.stream import Stream
from relgate_worker.archives.tar import FILE, read_members
from relgate_worker.checks.build_paths import BuildPaths
from relgate_worker.checks.contents import HEAD_BYTES, ContentRules, is_of_interest

MAX_FAULTS = 20_000


class ArtifactOptions(TypedDict):
    build_paths: list[str]
    sanitizer: str | None
    must_be_instrumented: bool
    is_debug: bool  # a debug file keeps the headers of its binary, without their contents


class Listing(TypedDict):
    files: list[str]
    folders: list[str]
    links: dict[str, str]
    instrumented: int  # programs and shared libraries that have the variant's sanitizer
    first_binary: str  # "" if there is no program or shared library


class Scan(TypedDict):
    sha256: str
    faults: list[tuple[str, str, str]]  # the arguments of ArchiveError
    listing: Listing | None  # None: it could not be read to its end


def scan(descriptor: int, file_name: str, artifact: ArtifactOptions | None) -> Scan:
    """With no `artifact` it is a plain tarball, which gets the integrity and safety rules only."""
    digest = hashlib.sha256()
    packed = PackedFile(descriptor, digest.update)
    faults: list[ArchiveError] = []
    listing = None
    try:
        walk = _Walk(packed, file_name, artifact)
        for fault in walk.faults():
            if len(faults) == MAX_FAULTS:
                detail = f"has more than {MAX_FAULTS:,} findings; the rest of it was not read"
                raise ArchiveError("limit-exceeded", detail)
            faults.append(fault)
        listing = walk.listing()
    except ArchiveError as fault:
        faults.append(fault)
    packed.drain()
    return {
        "sha256": digest.hexdigest(),
        "faults": [(fault.rule, fault.detail, fault.path) for fault in faults],
        "listing": listing,
    }


class _Walk:
    def __init__(self, packed: PackedFile, name: str, artifact: ArtifactOptions | None) -> None:
        self._stream = Stream(packed, name)
        self._replay = Replay(packed.descriptor, name)
        self._members = read_members(self._stream)
        self._rules = None
        prefixes = read_prefixes(self._stream, self._members) if artifact else None
        self._layout = Layout(prefixes)
        if artifact and not artifact["is_debug"]:
            self._rules = ContentRules(
                BuildPaths(artifact["build_paths"], prefixes or ()),
                artifact["sanitizer"],
                artifact["must_be_instrumented"],
            )

    def faults(self) -> Iterator[ArchiveError]:
        layout, stream, rules = self._layout, self._stream, self._rules
        for member in self._members:
            layout.check_size()
            try:
                path = layout.place(member)
            except ArchiveError as fault:
                # A copy, since the traceback would keep the member and its long names alive.
                yield ArchiveError(fault.rule, fault.detail[:5000], fault.path[:5000])
                continue
            if rules and member.kind == FILE:
                head = stream.read(member.offset, min(member.size, HEAD_BYTES))
                if is_of_interest(path, head):
                    yield from rules.check(path, Content(member, head, stream, self._replay))
        for path in sorted(layout.repeated):
            yield ArchiveError("duplicate-path", "is in the archive twice; one copy is lost", path)

    def listing(self) -> Listing:
        rules = self._rules
        return {
            "files": list(self._layout.files),
            "folders": list(self._layout.folders),
            "links": self._layout.links,
            "instrumented": rules.instrumented if rules else 0,
            "first_binary": rules.first_binary if rules else "",
        }


if __name__ == "__main__":
    serve(scan)
