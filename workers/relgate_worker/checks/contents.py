"""The rules about what is inside an artifact's files."""

import re
from collections.abc import Iterator

from relgate_worker.archives.content import Content
from relgate_worker.archives.elf import ELF_MAGIC, HostCode, MalformedElfError, read_host_code
from relgate_worker.archives.faults import ArchiveError
from relgate_worker.archives.limits import MIB
from relgate_worker.checks.build_paths import BuildPaths
from relgate_worker.checks.instrumentation import (
    compiled_with,
    is_sanitizer_runtime,
    runtimes_needed,
)

HEAD_BYTES = 256  # as much of a #! line as Linux reads

_CONFIG_SUFFIXES = (".cmake", ".pc", ".la", ".pth", ".cfg", ".mk")
_DEBUG_SUFFIXES = (".debug", ".dbg")
_SHELL = re.compile(r"\b(ba|da|k|z)?sh\b")
_RELOCATABLE = re.compile(r"\$(ORIGIN|\{ORIGIN\})(/|$)")


def is_of_interest(path: str, head: bytes) -> bool:
    """Asked about every file, so it must be quick."""
    return head.startswith((ELF_MAGIC, b"#!", b"#%Module")) or path.endswith(_CONFIG_SUFFIXES)


class ContentRules:
    def __init__(self, build_paths: BuildPaths, sanitizer: str | None, required: bool) -> None:
        """`required`: every program and library here must be built with the sanitizer."""
        self._build_paths = build_paths
        self._sanitizer = sanitizer
        self._required = required
        self.instrumented = 0
        self.first_binary = ""

    def check(self, path: str, content: Content) -> Iterator[ArchiveError]:
        head = content.read(0, HEAD_BYTES)
        if head.startswith(ELF_MAGIC):
            yield from self._check_elf(path, content)
        elif "/share/doc/" not in f"/{path}" and (found := self._path_in_text(head, content)):
            detail = f"holds the build machine's path {found}; make it relative to the file"
            yield ArchiveError("build-path-in-text", detail, path)

    def _check_elf(self, path: str, content: Content) -> Iterator[ArchiveError]:
        if path.endswith(_DEBUG_SUFFIXES):
            return
        try:
            code = read_host_code(content)
        except MalformedElfError as error:
            yield ArchiveError("malformed-elf", f"is not a sound ELF file: {error}", path)
            return
        if code:
            yield from self._check_search_paths(path, code)
            if not is_sanitizer_runtime(path.rpartition("/")[2]):
                yield from self._check_variant(path, code, content)

    def _check_search_paths(self, path: str, code: HostCode) -> Iterator[ArchiveError]:
        for tag, value in code.search_paths:
            for entry in dict.fromkeys(value.split(":") if value else ()):
                if _RELOCATABLE.match(entry):
                    continue
                if not entry.startswith("/"):
                    rule, why = "unportable-rpath", "which depends on the working directory"
                elif self._build_paths.is_install_folder(entry):
                    rule, why = "unportable-rpath", "which holds only for one place of installation"
                else:
                    rule, why = "build-path-in-rpath", "a folder of the build machine"
                stated = f"the {tag} entry {entry[:1024]}" if entry else f"an empty {tag} entry"
                yield ArchiveError(rule, f"has {stated}, {why}; use $ORIGIN", path)

    def _check_variant(self, path: str, code: HostCode, content: Content) -> Iterator[ArchiveError]:
        compiled = compiled_with(code, content)
        self.first_binary = self.first_binary or path
        if self._sanitizer in compiled:
            self.instrumented += 1
        elif self._required:
            detail = f"was not compiled with -fsanitize={self._sanitizer}; rebuild or exempt it"
            yield ArchiveError("not-instrumented", detail, path)
        welcome = {self._sanitizer, "undefined"} if self._sanitizer else set()
        if unexpected := (compiled | runtimes_needed(code)) - welcome:
            wanted = f"uses -fsanitize={self._sanitizer}" if self._sanitizer else "has no sanitizer"
            detail = f"was built with -fsanitize={min(unexpected)}, but this variant {wanted}"
            yield ArchiveError("unexpected-sanitizer", detail, path)

    def _path_in_text(self, head: bytes, content: Content) -> str | None:
        is_script = head.startswith(b"#!")
        if is_script:
            interpreter = head[2:].partition(b"\n")[0].decode(errors="replace")
            found = self._build_paths.first_in(interpreter, certain_only=False)
            # In other languages, a path in use cannot be told from one in a help text.
            if found or not _SHELL.search(interpreter):
                return found
        paths = (
            self._build_paths.first_in(text, certain_only=is_script) for text in _text(content)
        )
        return next(filter(None, paths), None)


def _text(content: Content) -> Iterator[str]:
    """Blocks of whole lines, unless a line is longer than a block."""
    rest = b""
    for offset in range(0, content.size, MIB):
        block = rest + content.read(offset, MIB)
        cut = block.rfind(b"\n", len(rest)) + 1 if offset + MIB < content.size else 0
        block, rest = (block[:cut], block[cut:]) if cut else (block, b"")
        yield block.decode("utf-8-sig", errors="replace")
