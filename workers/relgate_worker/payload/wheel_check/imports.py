"""Imports a project's modules, each in a new process that has no LD_LIBRARY_PATH."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from typing import Any

from .binaries import is_elf, libraries, mentions, without_library_path
from .environment import Venv
from .job import say, unfit_image
from .projects import Project

IMPORT_TIMEOUT_S = 600
_NOT_LIBRARIES = {"benchmarks", "bin", "docs", "examples", "scripts", "share", "test", "tests"}
_IMPORT = (
    "import importlib, sys; importlib.import_module(sys.argv[1]); open(sys.argv[2], 'w').close()"
)


def check_imports(
    project: Project, shipped: set[str], venv: Venv, env: dict[str, str]
) -> Iterator[dict[str, Any]]:
    """`shipped` holds the names of the files that the candidate installed."""
    modules = dict(_modules(project.paths, venv.site))
    entries = _entry_modules(modules)
    errors = {module: _import(module, venv, env) for module in entries}
    for module, error in errors.items():
        yield {"module": module, "project": project.name, "required": True, "error": error}
    if any(errors.values()):
        if _import("sys", venv, without_library_path()):
            unfit_image("has a Python that does not start without LD_LIBRARY_PATH; run ldconfig")
        return

    # An extension that its package loads late. The package may load the libraries first, so
    # only an import can tell; and it may be optional, unless the libraries are at hand.
    for module, file in modules.items():
        if module in entries or file.suffix != ".so":
            continue
        if missing := _missing_libraries(file, without_library_path()):
            at_hand = missing <= shipped or _missing_libraries(file, dict(os.environ)) <= shipped
            error = _import(module, venv, env)
            yield {"module": module, "project": project.name, "required": at_hand, "error": error}


def _missing_libraries(file: Path, env: dict[str, str]) -> set[str]:
    return {name for name, path in libraries(file, env).items() if path is None}


def _modules(paths: list[str], site: Path) -> Iterator[tuple[str, Path]]:
    for path in paths:
        *folders, file_name = path.split("/")
        stem, dot, ending = file_name.partition(".")
        if not all(name.isidentifier() for name in (*folders, stem)):
            continue
        file, suffix = site / path, dot + ending
        # A plain `.so` is more often a library than an extension.
        is_extension = suffix in EXTENSION_SUFFIXES and (
            suffix != ".so" or (is_elf(file) and mentions(file, f"PyInit_{stem}"))
        )
        if suffix == ".py" or is_extension:
            yield ".".join([*folders, stem]), file


def _entry_modules(modules: dict[str, Path]) -> list[str]:
    """The top-level modules; under a namespace package, the first ones that have code."""
    entries = set()
    for module in modules:
        names = module.split(".")
        for depth in range(1, len(names) + 1):
            prefix = ".".join(names[:depth])
            if f"{prefix}.__init__" in modules or prefix in modules:
                if not _NOT_LIBRARIES.intersection(names[: depth - 1]):
                    entries.add(prefix)
                break
    return sorted(name for name in entries if not name.endswith(("__init__", "__main__")))


def _import(module: str, venv: Venv, env: dict[str, str]) -> str | None:
    """What went wrong, if anything."""
    say(f"importing {module}")
    with tempfile.TemporaryDirectory(dir=venv.scratch) as folder:
        done, log = Path(folder, "done"), Path(folder, "log")
        # A file and not a pipe, which a process that the import leaves behind would hold open.
        with log.open("wb") as output:
            try:
                code = subprocess.run(
                    [venv.python, "-I", "-c", _IMPORT, module, done],
                    cwd=folder,
                    env=env,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    timeout=IMPORT_TIMEOUT_S,
                    check=False,
                ).returncode
            except subprocess.TimeoutExpired:
                return f"it did not finish within {IMPORT_TIMEOUT_S} s"
        text = log.read_bytes()
        sys.stdout.buffer.write(text)
        sys.stdout.buffer.flush()
        if code == 0:
            return None if done.exists() else "it ended the interpreter"
    if code < 0:
        return f"killed by signal {-code} ({signal.strsignal(-code)})"
    lines = text.decode(errors="replace").strip().splitlines() or [f"exit code {code}"]
    # A package may wrap the loader's error, which names the library, in advice of its own.
    causes = [line for line in lines if "cannot open shared object" in line]
    return " ".join(dict.fromkeys([*causes[:1], lines[-1]]))
