"""What the dynamic loader would see in an ELF file: its libraries, search paths and symbol names.

pyelftools needs a file that it can seek in, and parses far more than this. See elf(5).
"""

import struct
from typing import NamedTuple, Protocol

from relgate_worker.archives.limits import MIB

ELF_MAGIC = b"\x7fELF"

# i386, ppc64, s390, arm, x86-64, aarch64, riscv, loongarch. GPU code objects are ELF files too.
_HOST_MACHINES = {3, 21, 22, 40, 62, 183, 243, 258}
_LOADABLE_TYPES = {2, 3}  # ET_EXEC, ET_DYN
_PT_LOAD, _PT_DYNAMIC, _PT_INTERP = 1, 2, 3
_DT_NULL, _DT_NEEDED, _DT_STRTAB, _DT_STRSZ = 0, 1, 5, 10
_SEARCH_TAGS = {15: "RPATH", 29: "RUNPATH"}

_BYTE_ORDERS = {b"\1": "<", b"\2": ">"}
_MAX_KEPT_BYTES = 8 * MIB  # enough for the symbol names of libLLVM
_MAX_DYNAMIC_BYTES = 64 * 1024
_MAX_STRINGS_BYTES = 256 * MIB


class MalformedElfError(Exception):
    pass


class Source(Protocol):
    size: int

    def keep(self, size: int) -> None: ...

    def read(self, offset: int, size: int) -> bytes: ...


class HostCode(NamedTuple):
    is_program: bool = True
    needed: tuple[str, ...] = ()
    search_paths: tuple[tuple[str, str], ...] = ()  # ("RUNPATH", "$ORIGIN:$ORIGIN/../lib")
    strings: bytes = b""  # the dynamic string table, which names every imported symbol


class _Formats(NamedTuple):
    header: str  # type, machine, phoff, shoff, phentsize, phnum, shentsize, shnum
    segment: str
    dynamic: str


_FORMATS_BY_CLASS = {
    b"\1": _Formats("16xHH8xII6xHHHH2x", "III4xI12x", "II"),
    b"\2": _Formats("16xHH12xQQ6xHHHH2x", "I4xQQ8xQ16x", "QQ"),
}


class _Segment(NamedTuple):
    kind: int
    offset: int
    address: int
    size: int  # in the file


def read_host_code(source: Source) -> HostCode | None:
    """None for anything but a CPU's program or shared library: objects, GPU code, debug files."""
    header = source.read(0, 64)
    formats, order = _FORMATS_BY_CLASS.get(header[4:5]), _BYTE_ORDERS.get(header[5:6])
    if not (header.startswith(ELF_MAGIC) and formats and order):
        return None
    kind, machine, table_at, sections_at, entry_size, entries, section_size, sections = (
        struct.unpack_from(order + formats.header, header.ljust(64, b"\0"))
    )
    if kind not in _LOADABLE_TYPES or machine not in _HOST_MACHINES:
        return None
    if entry_size != struct.calcsize(order + formats.segment) or not entries:
        raise MalformedElfError("its header is damaged")
    # The strings nearly always lie in the first segment, ahead of the table that locates them.
    source.keep(min(table_at + entry_size * entries, _MAX_KEPT_BYTES))
    table = _exactly(source, table_at, entry_size * entries)
    segments = [_Segment(*row) for row in struct.iter_unpack(order + formats.segment, table)]
    dynamic = next((segment for segment in segments if segment.kind == _PT_DYNAMIC), None)
    if dynamic and not dynamic.size:
        return None  # what `objcopy --only-keep-debug` leaves
    loads = [segment for segment in segments if segment.kind == _PT_LOAD and segment.size]
    ends = [sections_at + section_size * sections, *(load.offset + load.size for load in loads)]
    if max(ends) > source.size:
        raise MalformedElfError(f"it is cut off at {source.size:,} of {max(ends):,} bytes")
    if dynamic is None:
        return HostCode()
    source.keep(min(loads[0].offset + loads[0].size if loads else 0, _MAX_KEPT_BYTES))
    tags = _read_tags(source, dynamic, order + formats.dynamic)
    strings = _read_strings(source, dict(tags), loads)
    return HostCode(
        is_program=any(segment.kind == _PT_INTERP for segment in segments),
        needed=tuple(_string(strings, at) for tag, at in tags if tag == _DT_NEEDED),
        search_paths=tuple(
            (_SEARCH_TAGS[tag], _string(strings, at)) for tag, at in tags if tag in _SEARCH_TAGS
        ),
        strings=strings,
    )


def _read_tags(source: Source, dynamic: _Segment, entry: str) -> list[tuple[int, int]]:
    size = min(dynamic.size, _MAX_DYNAMIC_BYTES)
    table = _exactly(source, dynamic.offset, size - size % struct.calcsize(entry))
    tags: list[tuple[int, int]] = []
    for tag, value in struct.iter_unpack(entry, table):
        if tag == _DT_NULL:
            return tags
        tags.append((tag, value))
    raise MalformedElfError("its dynamic section has no end")


def _read_strings(source: Source, tags: dict[int, int], loads: list[_Segment]) -> bytes:
    address, size = tags.get(_DT_STRTAB, -1), tags.get(_DT_STRSZ, 0)
    for load in loads:
        if load.address <= address < load.address + load.size and size <= _MAX_STRINGS_BYTES:
            return _exactly(source, load.offset + address - load.address, size)
    raise MalformedElfError("its dynamic string table is missing")


def _string(strings: bytes, offset: int) -> str:
    end = strings.find(b"\0", offset) if offset < len(strings) else -1
    if end < 0:
        raise MalformedElfError("a name lies outside its string table")
    return strings[offset:end].decode(errors="surrogateescape")


def _exactly(source: Source, offset: int, size: int) -> bytes:
    if offset + size > source.size:
        raise MalformedElfError(f"it is cut off at {source.size:,} of {offset + size:,} bytes")
    return source.read(offset, size)
