"""Sends a candidate's local files to the server."""

import hashlib
import os
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from rich import progress as bars
from rich.console import Console

from relgate.cli.common.client import RESTART_S, Client, Json, json_of, patiently, route
from relgate.cli.common.output import one_line, say
from relgate.core.common.errors import RefusedError, UnavailableError
from relgate.core.common.units import count, format_size
from relgate_worker.protocol.inputs import ARTIFACTS
from relgate_worker.sources.folder import FolderScheme
from relgate_worker.sources.locations import AllowList, checked_path, normalize, scheme_of
from relgate_worker.sources.scheme import CHUNK_BYTES, MAX_FILES, SourceNotAllowedError
from relgate_worker.util.deadline import Deadline

_OFFERED_AT_ONCE = 1000
_SAMPLE_BYTES = 2**16
_LINE_EVERY_S = 10
_SLOWEST_HASHING = 20 * 2**20  # bytes a second; the server reads a draft again before it goes on


@dataclass
class _LocalFile:
    path: Path
    size: int
    key: str  # the same for the same bytes, so that a later run resumes too
    state: tuple[int, ...]
    sha256: str | None = None
    offset: int | None = None  # None: the server has it

    @classmethod
    def at(cls, path: Path) -> "_LocalFile":
        state = _state_of(path)
        with path.open("rb") as stream:
            starts = (0, state[0] // 2, max(0, state[0] - _SAMPLE_BYTES))
            sample = b"".join(os.pread(stream.fileno(), _SAMPLE_BYTES, at) for at in starts)
        return cls(path, state[0], hashlib.sha256(sample).hexdigest(), state)

    def hash(self) -> None:
        if self.sha256 is None:
            with self.path.open("rb") as stream:
                self.sha256 = hashlib.file_digest(stream, "sha256").hexdigest()

    def require_unchanged(self) -> None:
        if _state_of(self.path) != self.state:
            raise RefusedError(f"{self.path} changed during the upload; let the build end first")


def _state_of(path: Path) -> tuple[int, ...]:
    status = path.stat()
    return status.st_size, status.st_ino, status.st_mtime_ns


def upload_parts(client: Client, parts: Mapping[str, Json]) -> None:
    """Uploads each local part, and gives it the location that the server answers with."""
    listed = {
        name: _files_of(name, normalize(part["location"]))
        for name, part in parts.items()
        if scheme_of(part["location"]) == "file" and part["location"].lower() != "later"
    }
    if not listed:
        return
    files = {path: _LocalFile.at(path) for paths in listed.values() for path in paths.values()}
    new = _new_among(client, [*files.values()])
    offsets = [file.offset or 0 for file in new]
    _send_all(client, new)
    # A draft that turned out to be of another file was sent again from its start.
    resumed = sum(at for at, file in zip(offsets, new, strict=True) if file.offset != 0)
    for file in files.values():
        file.require_unchanged()
    for name, paths in listed.items():
        body = {"files": {inner: files[path].sha256 for inner, path in paths.items()}}
        answer = patiently(partial(client.post, route("uploads", "parts"), body))
        parts[name]["location"] = answer["location"]
    sent = format_size(sum(file.size for file in new) - resumed)
    notes = [f"Uploaded {count(len(new), 'file')} ({sent})"]
    notes += [f"resumed after {format_size(resumed)}"] if resumed else []
    notes += [f"the server already had {len(files) - len(new)}"] if len(files) > len(new) else []
    say("; ".join(notes), err=True)


def _files_of(name: str, location: str) -> dict[str, Path]:
    """Lists the part as the server would, but follows no link out of it."""
    folder, files = FolderScheme(AllowList([location])), {}
    try:
        for file in folder.list(
            location, top_only=name.lower() == ARTIFACTS, repositories=False, deadline=Deadline()
        ):
            files[checked_path(file.path, location)] = Path(file.url).resolve()
            if len(files) > MAX_FILES:
                raise RefusedError(f"{name}: {location} has more than {MAX_FILES} files, the limit")
    except SourceNotAllowedError as error:
        link = str(error).rpartition(" is outside ")[0]
        raise RefusedError(f"{name}: {link} is outside the part; copy it in instead") from None
    if not files:
        raise RefusedError(f"{name}: {location} holds no file; build it first")
    return files


def _new_among(client: Client, files: Sequence[_LocalFile]) -> list[_LocalFile]:
    """Only a file that the server may have, whole or in part, is hashed before it is sent."""
    try:
        _offer(client, files)
    except RefusedError as error:
        if error.reason != "not-found":
            raise
        raise RefusedError("this server is too old for --upload; upgrade it") from None
    doubtful = [file for file in files if file.offset != 0]
    for file in doubtful:
        file.hash()
    _offer(client, doubtful)
    return [file for file in files if file.offset is not None]


def _offer(client: Client, files: Sequence[_LocalFile]) -> None:
    for start in range(0, len(files), _OFFERED_AT_ONCE):
        batch = files[start : start + _OFFERED_AT_ONCE]
        offered = [
            {"key": it.key, "size": it.size, "sha256": it.sha256, "name": one_line(it.path.name)}
            for it in batch
        ]
        offsets = client.post(route("uploads"), {"files": offered})["offsets"]
        for file, offset in zip(batch, offsets, strict=True):
            file.offset = offset


def _send_all(client: Client, files: Sequence[_LocalFile]) -> None:
    """Shows a bar on a terminal, and a line now and then elsewhere."""
    total, done, said_at = sum(file.size for file in files), 0, time.monotonic()
    with bars.Progress(
        "Uploading",
        bars.BarColumn(24),
        bars.DownloadColumn(binary_units=True),
        bars.TransferSpeedColumn(),
        bars.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        disable=not sys.stderr.isatty(),
    ) as progress:
        bar = progress.add_task("", total=total)

        def show(position: int) -> None:
            nonlocal said_at
            progress.update(bar, completed=done + position)
            if progress.disable and time.monotonic() - said_at > _LINE_EVERY_S:
                said_at = time.monotonic()
                say(f"Uploading: {format_size(done + position)} of {format_size(total)}", err=True)

        for file in files:
            _send_until_stored(client, file, show)
            done += file.size


def _send_until_stored(client: Client, file: _LocalFile, show: Callable[[int], None]) -> None:
    """Gives up only after five minutes in which the server got no further."""
    furthest, gives_up_at, breaks = 0, time.monotonic() + RESTART_S, 0
    while file.offset is not None:
        try:
            return _send(client, file, show)
        except RefusedError as error:
            file.require_unchanged()
            # A draft of other bytes under the same key is dropped, and the file starts again.
            was_stale = error.reason == "checksum-mismatch" and file.offset
            if not (
                was_stale or isinstance(error, UnavailableError) or error.reason == "wrong-offset"
            ):
                raise
            file.hash()
            # The server may still be storing what came before the break.
            time.sleep(min(2, 0.1 * (breaks + 1)))
            patiently(partial(_offer, client, [file]))
            if (file.offset or 0) > furthest:
                furthest, gives_up_at = file.offset or 0, time.monotonic() + RESTART_S
            elif time.monotonic() > gives_up_at:
                raise
            if not breaks and error.reason != "too-many-requests":
                # The progress bar replaces `sys.stderr`, to keep such lines above itself.
                print(one_line(f"resuming {file.path.name}: {error}"), file=sys.stderr)
            breaks += 1
    return None


def _send(client: Client, file: _LocalFile, show: Callable[[int], None]) -> None:
    offset, digest = file.offset or 0, hashlib.sha256()

    def chunks() -> Iterator[bytes]:
        with file.path.open("rb", buffering=0) as stream:
            position = stream.seek(offset)
            while position < file.size:
                if not (chunk := stream.read(min(CHUNK_BYTES, file.size - position))):
                    raise RefusedError(f"{file.path} shrank during the upload")
                if file.sha256 is None:
                    digest.update(chunk)
                yield chunk
                show(position := position + len(chunk))

    answer = client.send(
        "PUT",
        route("uploads", "files", file.key),
        {"size": file.size, "offset": offset, "sha256": file.sha256},
        content=chunks(),
        headers={"Content-Length": str(file.size - offset)},
        **({"timeout": 120 + offset / _SLOWEST_HASHING} if offset > _SLOWEST_HASHING else {}),
    )
    file.sha256 = file.sha256 or digest.hexdigest()
    if json_of(answer)["sha256"] != file.sha256:
        raise RefusedError(f"{file.path} was altered on its way to the server; submit it again")
