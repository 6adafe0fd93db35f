"""Each attempt's log and result files, in the data folder."""

import fcntl
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from relgate.core.errors import RefusedError, TooLargeError

MAX_LOG_BYTES = 2**30  # workers cap their logs far below this


class AttemptFiles:
    def __init__(self, data_dir: Path) -> None:
        self.root = data_dir / "attempts"

    def folder(self, candidate: str, attempt: str) -> Path:
        return self.root / candidate / attempt

    def append_log(self, candidate: str, attempt: str, offset: int, chunk: bytes) -> int:
        """Gives the size stored. What is already there is kept, and no hole is ever made."""
        if offset + len(chunk) > MAX_LOG_BYTES:
            raise TooLargeError(f"a log may have at most {MAX_LOG_BYTES >> 20} MiB")
        folder = self.folder(candidate, attempt)
        folder.mkdir(parents=True, exist_ok=True)
        with (folder / "log").open("ab") as log:
            fcntl.flock(log, fcntl.LOCK_EX)
            size = log.seek(0, os.SEEK_END)
            return size + log.write(chunk[size - offset :]) if offset <= size else size

    def read_log(self, candidate: str, attempt: str, offset: int, most: int) -> tuple[int, bytes]:
        """Where the bytes start, and the bytes. A negative offset counts from the end."""
        try:
            with (self.folder(candidate, attempt) / "log").open("rb") as log:
                size = log.seek(0, os.SEEK_END)
                start = log.seek(max(0, size + offset) if offset < 0 else min(offset, size))
                return start, log.read(most)
        except FileNotFoundError:
            return 0, b""

    def result_path(self, candidate: str, attempt: str, path: str) -> Path:
        steps = path.split("/")
        is_long = len(path) > 1024 or any(
            len(step.encode(errors="replace")) > 255 for step in steps
        )
        if is_long or "\0" in path or {"", ".", ".."} & set(steps):
            raise RefusedError(f"{path[:80]!r} is not a usable path within the results folder")
        return self.folder(candidate, attempt).joinpath("files", *steps)

    @contextmanager
    def write_result(self, candidate: str, attempt: str, path: str) -> Iterator[IO[bytes]]:
        """The file appears whole or not at all."""
        final = self.result_path(candidate, attempt, path)
        try:
            final.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=self.folder(candidate, attempt)) as scratch:
                with (Path(scratch) / "upload").open("wb") as stream:
                    yield stream
                (Path(scratch) / "upload").replace(final)
        except (FileExistsError, NotADirectoryError, IsADirectoryError):
            raise RefusedError(f"{path[:80]!r} clashes with another result file") from None
