"""The archives that the benchmarks check and stage: a made-up release with ROCm's proportions.

A few very large libraries hold most of the bytes, and small text files make up most of the members.
Contents are cut from this Python's own machine code and sources, so they compress as real ones do.
"""

import hashlib
import io
import os
import random
import shutil
import struct
import sys
import sysconfig
import tarfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import zstandard

FOLDER_VARIABLE = "RELGATE_BENCH_CORPUS"

_CACHE = Path(__file__).parents[1] / ".benchmarks" / "corpus"
_ARTIFACTS = 16  # the nth has a share of 1/n
_POOL_BYTES = 32 * 2**20  # far more than zstd's window, so that repeats save nothing
_PIECE_BYTES = 256 * 1024


class _Material:
    def __init__(self) -> None:
        self.chance = random.Random(0)
        self._code = _pool(Path(sysconfig.get_path("platlib")).rglob("*.so"))
        self._text = _pool(Path(sysconfig.get_path("stdlib")).rglob("*.py"))

    def text(self, size: int) -> bytes:
        return self._cut(self._text, size)

    def cmake(self, size: int) -> bytes:
        line = 'set(TARGET_{:08x} "${{_IMPORT_PREFIX}}/lib/librocm.so")\n'
        return "".join(line.format(self.chance.getrandbits(32)) for _ in range(size // 58)).encode()

    def library(self, size: int) -> bytes:
        """Laid out as a linker would: names first, then code, then the dynamic section."""
        names = b"\0libc.so.6\0$ORIGIN\0" + self.text(size // 50).replace(b" ", b"\0") + b"\0"
        code = self._cut(self._code, size - len(names))
        names_at = 64 + 2 * 56
        dynamic_at = names_at + len(names) + len(code)
        # DT_NEEDED, DT_RPATH, DT_STRTAB, DT_STRSZ, DT_NULL
        dynamic = struct.pack("<10Q", 1, 1, 15, 11, 5, names_at, 10, len(names), 0, 0)
        header = struct.pack("<16sHHI8xQ12xHHH6x", b"\x7fELF\2\1\1", 3, 62, 1, 64, 64, 56, 2)
        segments = (
            struct.pack("<II6Q", kind, 4, start, start, start, length, length, 1)
            for kind, start, length in ((1, 0, dynamic_at), (2, dynamic_at, len(dynamic)))
        )
        return b"".join([header, *segments, names, code, dynamic])

    def _cut(self, pool: bytes, size: int) -> bytes:
        lengths = (min(_PIECE_BYTES, size - done) for done in range(0, size, _PIECE_BYTES))
        spans = ((self.chance.randrange(len(pool) - length), length) for length in lengths)
        return b"".join(pool[start : start + length] for start, length in spans)


class _Files(NamedTuple):
    """One kind of file, over the whole release."""

    path: str
    members: int
    megabytes: int
    content: Callable[[_Material, int], bytes]


_COMPONENTS = {
    "lib": [
        _Files("lib/lib{artifact}{n}.so", 40, 1200, _Material.library),
        _Files("lib/{artifact}/plugin{n}.so", 2000, 400, _Material.library),
    ],
    "dev": [
        _Files("include/{artifact}/part{group}/header{n}.h", 40_000, 250, _Material.text),
        _Files("lib/cmake/{artifact}/targets{n}.cmake", 1000, 5, _Material.cmake),
    ],
    "doc": [_Files("share/doc/{artifact}/part{group}/page{n}.html", 21_000, 145, _Material.text)],
}


def folder() -> Path:
    """The folder given with --corpus, or else the generated one, which is kept for next time."""
    if given := os.environ.get(FOLDER_VARIABLE):
        return Path(given)
    if not _CACHE.is_dir():
        print(f"Generating the corpus in {_CACHE}", file=sys.stderr)
        unfinished = _CACHE.with_suffix(".part")
        shutil.rmtree(unfinished, ignore_errors=True)
        generate(unfinished)
        unfinished.rename(_CACHE)
    return _CACHE


def archives(folder: Path) -> list[Path]:
    """Largest first, the order that keeps all cores busy to the end."""
    return sorted(folder.glob("*.tar.zst"), key=lambda path: -path.stat().st_size)


def generate(folder: Path, scale: float = 1) -> None:
    """At scale 1, about 2 GB before compression, in about 64,000 members."""
    folder.mkdir(parents=True, exist_ok=True)
    material = _Material()
    weights = [1 / rank for rank in range(1, _ARTIFACTS + 1)]
    for number, weight in enumerate(weights):
        artifact, share = f"project{number}", scale * weight / sum(weights)
        for component, kinds in _COMPONENTS.items():
            files = (file for kind in kinds for file in _files(kind, artifact, share, material))
            _write(folder / f"{artifact}_{component}_generic.tar.zst", f"{artifact}/stage", files)


def _files(
    kind: _Files, artifact: str, share: float, material: _Material
) -> Iterator[tuple[str, bytes]]:
    weights = [material.chance.expovariate(1) for _ in range(round(kind.members * share) or 1)]
    bytes_per_weight = kind.megabytes * 1e6 * share / sum(weights)
    for n, weight in enumerate(weights):
        path = kind.path.format(artifact=artifact, group=n // 25, n=n)
        yield path, kind.content(material, round(weight * bytes_per_weight))


def _write(archive: Path, prefix: str, files: Iterable[tuple[str, bytes]]) -> None:
    compressor = zstandard.ZstdCompressor(write_checksum=True, threads=-1)
    with (
        zstandard.open(archive, "wb", cctx=compressor) as packed,
        tarfile.open(fileobj=packed, mode="w") as tar,
    ):

        def add(name: str, content: bytes) -> None:
            member = tarfile.TarInfo(name)
            member.size = len(content)
            member.mtime = 1_700_000_000.5  # a real file's has a fraction, and so a pax header
            tar.addfile(member, io.BytesIO(content))

        add("artifact_manifest.txt", f"{prefix}\n".encode())
        for path, content in files:
            add(f"{prefix}/{path}", content)
    Path(f"{archive}.sha256sum").write_text(f"{sha256(archive)}\n")


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _pool(paths: Iterable[Path]) -> bytes:
    pool = bytearray()
    for path in sorted(paths):
        pool += path.read_bytes()
        if len(pool) >= _POOL_BYTES:
            break
    return bytes(pool)
