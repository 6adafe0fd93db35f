"""The limit on a job's disk use. It is measured, because few storage drivers have quotas."""

import contextlib
import os
import stat
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from relgate_worker.protocol.message import Blame, Problem
from relgate_worker.util.deadline import Deadline, StoppedError

OUT_OF_DISK = "out-of-disk"
POLL_S = 0.5

_PAUSE_PER_MEASURE = 10  # Measuring takes at most a tenth of the time.
_BLOCK_BYTES = 512  # the unit of `st_blocks`
_SHARE_OF_FREE = 0.9


class Space(NamedTuple):
    size_bytes: int
    files: int


# A host that cannot give a job this much, or half of its disk, is short of space itself.
_MODEST_USE = Space(100 * 2**30, 10_000_000)


def free_space(places: Iterable[Path]) -> dict[str, Space]:
    """The free space of each place's disk."""
    return {str(place): _space_of(place)[0] for place in places}


@dataclass(frozen=True)
class DiskLimit:
    """Without `limit_bytes`, a job may use most of what was free on each disk when it started."""

    limit_bytes: int | None
    free_at_start: Mapping[str, Space]
    folders: tuple[Path, ...]  # those that the job can write to
    started_ns: int  # Older files in the folders are the job's inputs.
    layer_bytes: Callable[[], int]  # what the job wrote to the container's own file system
    docker_dir: Path | None

    def breach(self, deadline: Deadline) -> Problem | None:
        if self.limit_bytes is not None:
            if self._used(self.folders, True, deadline).size_bytes <= self.limit_bytes:
                return None
            message = (
                f"the job wrote more than its limit of {self.limit_bytes / 2**20:g} MiB to disk; "
                "`container.disk` sets the limit"
            )
        elif any(self._has_filled(Path(place), deadline) for place in self.free_at_start):
            message = (
                f"the job used over {_SHARE_OF_FREE:.0%} of the space or inodes that were free on "
                "the host's disk; write less, or set `container.disk` to what it needs"
            )
        else:
            return None
        return Problem(blame=Blame.CANDIDATE, reason=OUT_OF_DISK, message=message)

    def await_breach(self, ended: threading.Event) -> Problem | None:
        """Measures at once, and then from time to time. Returns None once `ended` is set."""
        pause_s = 0.0
        with contextlib.suppress(StoppedError):
            while not ended.wait(pause_s):
                began = time.monotonic()
                if problem := self.breach(Deadline(stop=ended)):
                    return problem
                pause_s = max(POLL_S, (time.monotonic() - began) * _PAUSE_PER_MEASURE)
        return None

    def _has_filled(self, place: Path, deadline: Deadline) -> bool:
        """Nothing is measured until the disk is nearly full, so most jobs cost nothing."""
        free, total = _space_of(place)
        at_start = self.free_at_start[str(place)]
        scarce = [at for at, now in enumerate(free) if now < at_start[at] * (1 - _SHARE_OF_FREE)]
        if not scarce:
            return False
        folders = [folder for folder in self.folders if _share_a_disk(folder, place)]
        has_layer = self.docker_dir is not None and _share_a_disk(self.docker_dir, place)
        used = self._used(folders, has_layer, deadline)
        return any(
            used[at] > max(at_start[at] * _SHARE_OF_FREE, min(total[at] / 2, _MODEST_USE[at]))
            for at in scarce
        )

    def _used(self, folders: Iterable[Path], with_layer: bool, deadline: Deadline) -> Space:
        size_bytes, files, linked = self.layer_bytes() if with_layer else 0, 0, set()
        for entry in _entries(folders, deadline):
            if entry.st_ctime_ns > self.started_ns and entry.st_ino not in linked:
                size_bytes += entry.st_blocks * _BLOCK_BYTES
                files += 1
                if entry.st_nlink > 1 and not stat.S_ISDIR(entry.st_mode):
                    linked.add(entry.st_ino)
        return Space(size_bytes, files)


def _entries(folders: Iterable[Path], deadline: Deadline) -> Iterator[os.stat_result]:
    """The job may be running, so an entry may vanish at any moment."""
    pending = list(map(str, folders))
    while pending:
        with contextlib.suppress(OSError), os.scandir(pending.pop()) as entries:
            for entry in entries:
                deadline.check()
                with contextlib.suppress(OSError):
                    yield entry.stat(follow_symlinks=False)
                    if entry.is_dir(follow_symlinks=False):
                        pending.append(entry.path)


def _space_of(place: Path) -> tuple[Space, Space]:
    """The free and the total space. A disk that cannot be seen has none, and so no limit."""
    try:
        disk = os.statvfs(place)
    except OSError:
        return Space(0, 0), Space(0, 0)
    free = Space(disk.f_bavail * disk.f_frsize, disk.f_favail)
    return free, Space(disk.f_blocks * disk.f_frsize, disk.f_files)


def _share_a_disk(one: Path, other: Path) -> bool:
    try:
        return one.stat().st_dev == other.stat().st_dev
    except OSError:
        return False
