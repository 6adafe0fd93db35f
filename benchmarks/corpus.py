"""The archives that the benchmarks check and stage."""

import os
from pathlib import Path

FOLDER_VARIABLE = "RELGATE_BENCH_CORPUS"


def archives(folder: Path) -> list[Path]:
    """Largest first, the order that keeps all cores busy to the end."""
    return sorted(folder.glob("*.tar.zst"), key=lambda path: -path.stat().st_size)


def folder() -> Path:
    return Path(os.environ[FOLDER_VARIABLE])
