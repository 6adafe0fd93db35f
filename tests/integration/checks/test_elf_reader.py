import io
import random
import sys
from pathlib import Path

import pytest
from elftools.elf.elffile import ELFFile

from relgate_worker.archives import elf
from relgate_worker.archives.compression import PackedFile
from relgate_worker.archives.content import Content, Replay
from relgate_worker.archives.elf import MalformedElfError, read_host_code
from relgate_worker.archives.stream import Stream
from relgate_worker.archives.tar import read_members
from tests.support.tarballs import file

RPATH = "-Wl,-rpath,/a:'$ORIGIN' -Wl,--no-as-needed -lm"


class InMemory:
    def __init__(self, data):
        self.data, self.size = data, len(data)

    def keep(self, size):
        pass

    def read(self, offset, size):
        return self.data[offset : offset + size]


def by_pyelftools(data):
    needed, search_paths = [], []
    for segment in ELFFile(io.BytesIO(data)).iter_segments("PT_DYNAMIC"):
        for tag in segment.iter_tags():
            name = tag.entry.d_tag.removeprefix("DT_")
            if name == "NEEDED":
                needed.append(tag.needed)
            elif name in ("RPATH", "RUNPATH"):
                search_paths.append((name, getattr(tag, name.lower())))
    return tuple(needed), tuple(search_paths)


@pytest.mark.parametrize(
    "command",
    [
        f"gcc -shared -fPIC {RPATH} a.c -o out",
        f"gcc -no-pie -Wl,--disable-new-dtags {RPATH} a.c -o out",
        "gcc -static a.c -o out",
        "clang --target=i386-linux -fPIC -c a.c && ld -m elf_i386 -shared -rpath /b a.o -o out",
        f"cp {Path(sys.executable).resolve()} out",
    ],
    ids=["library", "program", "static", "32-bit", "python"],
)
def test_reads_what_pyelftools_reads(build, command):
    data = build(command)
    code = read_host_code(InMemory(data))
    assert (code.needed, code.search_paths) == by_pyelftools(data)


def test_damage_gives_an_answer_or_the_readers_own_error(library):
    sound = library(RPATH)
    dynamic = next(ELFFile(io.BytesIO(sound)).iter_segments("PT_DYNAMIC"))["p_offset"]
    places = [*range(64 + 56 * 9), *range(dynamic, dynamic + 400)]
    chance = random.Random(1)
    outcomes = set()
    for _ in range(5000):
        data = bytearray(sound)
        for at in chance.sample(places, 4):
            data[at] = chance.choice([0, 1, 2, 5, 10, 29, 128, 255])
        size = chance.choice([len(data)] * 9 + [chance.randrange(600)])
        try:
            outcomes.add(type(read_host_code(InMemory(bytes(data[:size])))))
        except MalformedElfError:
            outcomes.add(MalformedElfError)
    assert outcomes == {elf.HostCode, MalformedElfError, type(None)}


def test_strings_that_were_passed_and_not_kept_are_read_again(release, build, monkeypatch):
    monkeypatch.setattr(elf, "_MAX_KEPT_BYTES", 100)
    padding = "echo 'const char padding[400000] = {1};' > padding.c"
    data = build(f"{padding} && gcc -shared -fPIC {RPATH} a.c padding.c -o out")
    path = release.add_raw("a.tar.zst", file("one", data), file("two", data))
    with path.open("rb") as packed:
        stream = Stream(PackedFile(packed.fileno()), path.name)
        replay = Replay(packed.fileno(), path.name)
        codes = [read_host_code(Content(m, b"", stream, replay)) for m in read_members(stream)]
    assert [(code.needed, code.search_paths) for code in codes] == [by_pyelftools(data)] * 2
