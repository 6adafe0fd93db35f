"""Named locks that hold across threads and processes, and end with their holder."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from relgate_worker.deadline import Deadline

_FIRST_WAIT_S = 0.002
_LONGEST_WAIT_S = 0.1


@contextmanager
def locked(path: Path, deadline: Deadline) -> Iterator[None]:
    wait_s = _FIRST_WAIT_S
    while True:
        with locked_if_free(path) as got_it:
            if got_it:
                yield
                return
        deadline.sleep(wait_s)
        wait_s = min(wait_s * 1.5, _LONGEST_WAIT_S)


@contextmanager
def locked_if_free(path: Path) -> Iterator[bool]:
    descriptor = os.open(path, os.O_CREAT | os.O_RDWR, 0o600)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # Each holder unlinks its file, so one that is unlinked locks nothing.
            got_it = os.path.samestat(os.fstat(descriptor), path.stat())
        except (BlockingIOError, FileNotFoundError):
            got_it = False
        try:
            yield got_it
        finally:
            if got_it:
                path.unlink(missing_ok=True)
    finally:
        os.close(descriptor)
