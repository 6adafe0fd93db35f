"""One process at a time in a data folder."""

import fcntl
import os
import time
from pathlib import Path

from relgate_worker.errors import ProblemError
from relgate_worker.protocol.message import Blame

_WAIT_S = 3  # for a predecessor that is on its way out


def lock_folder(data_dir: Path) -> None:
    """Makes the folder, and holds it until the process ends."""
    try:
        data_dir.mkdir(parents=True, exist_ok=True)
        lock = os.open(data_dir / "worker.lock", os.O_RDWR | os.O_CREAT, 0o600)
    except OSError as error:
        message = f"cannot use {data_dir} for --data: {error.strerror}"
        raise ProblemError(Blame.HOST, "bad-data-dir", message) from None
    give_up_at = time.monotonic() + _WAIT_S
    while True:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return
        except BlockingIOError:
            if time.monotonic() > give_up_at:
                message = f"another worker is using {data_dir}; stop it, or choose another --data"
                raise ProblemError(Blame.HOST, "data-dir-in-use", message) from None
            time.sleep(0.05)
