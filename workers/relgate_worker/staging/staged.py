"""What a job gets from staging."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from docker.types import Mount


@dataclass(frozen=True)
class Staged:
    parts: Mapping[str, Path]  # read-only folders on the host
    mounts: list[Mount]  # good for one start of one container
    tree: Path | None  # the flattened archives, before the job's changes; read-only

    def tree_has(self, path: str) -> bool:
        """Whether `path` leads to something in the tree, through the tree's own links."""
        if self.tree is None:
            return False
        real = Path(os.path.realpath(self.tree / path))
        return real.is_relative_to(self.tree) and os.path.exists(real)  # noqa: PTH110 - never raises

    def tree_glob(self, pattern: str) -> list[str]:
        if self.tree is None:
            return []
        matches = (match.relative_to(self.tree).as_posix() for match in self.tree.glob(pattern))
        return sorted(filter(self.tree_has, matches))
