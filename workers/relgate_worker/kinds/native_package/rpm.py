"""Reads an RPM's header, and writes the index that dnf and zypper need for loose files.

The images that users name have no createrepo.
"""

import hashlib
import posixpath
import re
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import BinaryIO, NamedTuple
from xml.etree.ElementTree import Element, SubElement, tostring

from relgate_worker.kinds.native_package.package import MAX_METADATA_BYTES, Package, UnreadableError

# Tags and flags are those of rpm's rpmtag.h and rpmds.h.
_NAME, _VERSION, _RELEASE, _EPOCH, _SUMMARY = range(1000, 1005)
_GROUP, _ARCH, _FOLDER_INDEXES, _BASE_NAMES, _FOLDERS = 1016, 1022, 1116, 1117, 1118
_RELATION_TAGS = {  # names, flags, versions
    "provides": (1047, 1112, 1113),
    "requires": (1049, 1048, 1050),
    "conflicts": (1054, 1053, 1055),
    "obsoletes": (1090, 1114, 1115),
    "recommends": (5046, 5048, 5047),
}
_COMPARISONS = {2: "LT", 4: "GT", 8: "EQ", 10: "LE", 12: "GE"}
_NEEDED_BY_SCRIPTS = 64 | 512 | 1024
_INT32, _STRING_TYPES = 4, (6, 8, 9)
_MAX_ITEMS = 2**20
_METADATA = "http://linux.duke.edu/metadata"  # an XML namespace, never fetched


class Relation(NamedTuple):
    kind: str
    name: str
    flags: int
    version: str


@dataclass(frozen=True)
class Rpm(Package):
    relations: tuple[Relation, ...]
    files: tuple[tuple[str, str], ...]  # folder, with its slash, and name
    header_digests: frozenset[str]  # the RPM database keeps these for an installed package


class IndexedRpm(NamedTuple):
    package: Rpm
    location: str
    size_bytes: int
    sha256: str


class _Header:
    def __init__(self, file: BinaryIO) -> None:
        intro = file.read(16)
        if len(intro) < 16 or not intro.startswith(b"\x8e\xad\xe8\x01"):
            raise UnreadableError("is cut off or damaged")
        count, data_bytes = struct.unpack(">II", intro[8:])
        length = count * 16 + data_bytes
        if count > 2**16 or length > MAX_METADATA_BYTES:
            raise UnreadableError(f"has a header of over {MAX_METADATA_BYTES >> 20} MB")
        rest = file.read(length)
        if len(rest) < length:
            raise UnreadableError("is cut off or damaged")
        self.raw = intro + rest
        self._data = rest[count * 16 :]
        self._entries = {tag: at for tag, *at in struct.iter_unpack(">IIII", rest[: count * 16])}

    def strings(self, tag: int) -> list[str]:
        kind, offset, count = self._entries.get(tag, (_STRING_TYPES[0], 0, 0))
        values = self._data[offset:].split(b"\0", min(count, _MAX_ITEMS))[:-1]
        if kind not in _STRING_TYPES or len(values) != count:
            raise UnreadableError("has a damaged header")
        return [value.decode(errors="replace") for value in values]

    def string(self, tag: int) -> str:
        return next(iter(self.strings(tag)), "")

    def numbers(self, tag: int) -> tuple[int, ...]:
        kind, offset, count = self._entries.get(tag, (_INT32, 0, 0))
        if kind != _INT32 or offset + count * 4 > len(self._data):
            raise UnreadableError("has a damaged header")
        return struct.unpack_from(f">{count}I", self._data, offset)


def read_rpm(file: BinaryIO) -> Rpm:
    if not file.read(96).startswith(b"\xed\xab\xee\xdb"):
        raise UnreadableError("is not an RPM file")
    signature = _Header(file)
    file.read(-len(signature.raw) % 8)
    header = _Header(file)
    try:
        relations = tuple(
            Relation(kind, *row)
            for kind, (names, flags, versions) in _RELATION_TAGS.items()
            for row in zip(
                header.strings(names), header.numbers(flags), header.strings(versions), strict=True
            )
            if not row[0].startswith("rpmlib(")
        )
        folders = header.strings(_FOLDERS)
        places = zip(header.numbers(_FOLDER_INDEXES), header.strings(_BASE_NAMES), strict=True)
        files = tuple((folders[index], name) for index, name in places)
    except (ValueError, IndexError):
        raise UnreadableError("has a damaged header") from None

    epoch = next((f"{number}:" for number in header.numbers(_EPOCH) if number), "")
    needs = [each.name for each in relations if each.kind in ("requires", "recommends")]
    return Rpm(
        name=header.string(_NAME),
        version=f"{epoch}{header.string(_VERSION)}-{header.string(_RELEASE)}",
        arch=header.string(_ARCH),
        summary=f"{header.string(_GROUP)} {header.string(_SUMMARY)}",
        needs=frozenset(name for need in needs for name in _names_in(need)),
        provides=frozenset(each.name for each in relations if each.kind == "provides"),
        relations=relations,
        files=files,
        header_digests=frozenset(
            hashlib.new(name, header.raw, usedforsecurity=False).hexdigest()
            for name in ("sha256", "sha1")
        ),
    )


def repository_index(entries: Sequence[IndexedRpm]) -> dict[str, str]:
    """The files of a repodata/ folder."""
    needed = {posixpath.split(name) for entry in entries for name in entry.package.needs}
    namespaces = {"xmlns": f"{_METADATA}/common", "xmlns:rpm": f"{_METADATA}/rpm"}
    root = Element("metadata", namespaces, packages=str(len(entries)))
    root.extend(_package_element(entry, needed) for entry in entries)
    primary = re.sub(r"[\x00-\x1f]", "?", tostring(root).decode())  # XML has no way to spell these

    repomd = Element("repomd", xmlns=f"{_METADATA}/repo")
    data = SubElement(repomd, "data", type="primary")
    SubElement(data, "checksum", type="sha256").text = hashlib.sha256(primary.encode()).hexdigest()
    SubElement(data, "location", href="repodata/primary.xml")
    return {"primary.xml": primary, "repomd.xml": tostring(repomd).decode()}


def _package_element(entry: IndexedRpm, needed_files: set[tuple[str, str]]) -> Element:
    package = entry.package
    element = Element("package", type="rpm")
    SubElement(element, "name").text = package.name
    SubElement(element, "arch").text = package.arch
    SubElement(element, "version", _version_attributes(package.version))
    SubElement(element, "checksum", type="sha256", pkgid="YES").text = entry.sha256
    SubElement(element, "size", package=str(entry.size_bytes))
    SubElement(element, "location", href=entry.location)
    details = SubElement(element, "format")
    groups = {kind: SubElement(details, f"rpm:{kind}") for kind in _RELATION_TAGS}
    for kind, name, flags, version in package.relations:
        attributes = {"name": name}
        if version and flags & 14 in _COMPARISONS:
            attributes |= {"flags": _COMPARISONS[flags & 14], **_version_attributes(version)}
        if flags & _NEEDED_BY_SCRIPTS:
            attributes["pre"] = "1"
        SubElement(groups[kind], "rpm:entry", attributes)
    for folder, name in package.files:
        if len(folder) < 4096 and (folder[:-1], name) in needed_files:
            SubElement(details, "file").text = folder + name
    return element


def _version_attributes(text: str) -> dict[str, str]:
    epoch, _, rest = text.rpartition(":")
    version, _, release = rest.partition("-")
    return {"epoch": epoch or "0", "ver": version} | ({"rel": release} if release else {})


def _names_in(need: str) -> list[str]:
    """A rich dependency, such as `(a >= 1 or b)`, holds several."""
    return [word.strip("()") for word in need.split()] if need.startswith("(") else [need]
