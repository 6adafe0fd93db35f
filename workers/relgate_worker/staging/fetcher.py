"""A pinned file's bytes: from this host's disk, from their source, or through the server."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

from relgate_worker.deadline import Deadline
from relgate_worker.errors import ProblemError
from relgate_worker.protocol.inputs import PinnedFile
from relgate_worker.protocol.message import Blame
from relgate_worker.sources import Sources
from relgate_worker.sources.locations import scheme_of
from relgate_worker.sources.scheme import Body, ChangedError
from relgate_worker.sources.transfer import verified
from relgate_worker.sources.web_client import network_errors
from relgate_worker.staging.cache import Cache, cache_key

# Takes a candidate's id, one of its files and an offset.
ThroughServer = Callable[[str, PinnedFile, int], AbstractContextManager[Iterator[bytes]]]

_MAX_SIGHTINGS = 100_000


class Sighting(NamedTuple):
    """What this host found at a pinned file's path."""

    state: tuple[int, ...] | None
    is_pinned_file: bool


Sightings = dict[tuple[str, str], Sighting]  # by path and pinned digest


def _state_of(path: str) -> tuple[int, ...] | None:
    """Differs after any write or replacement: unlike the mtime, the ctime cannot be set back."""
    try:
        found = Path(path).stat()
    except OSError:
        return None
    return found.st_dev, found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns


class Fetcher:
    """Fetches for one candidate. `sightings` outlives it, so that a local file is hashed once."""

    def __init__(
        self,
        candidate: str,
        sources: Sources,
        through_server: ThroughServer | None,
        cache: Cache,
        sightings: Sightings,
        deadline: Deadline,
    ) -> None:
        self._candidate = candidate
        self._sources = sources
        self._through_server = through_server
        self._cache = cache
        self._sightings = sightings
        self._deadline = deadline

    def download(self, file: PinnedFile, dest: Path) -> int:
        is_local = scheme_of(file.url) == "file"
        state = _state_of(file.url) if is_local else None
        if is_local and not self._sources.local_path(file):
            return _write(self._from_server(file), dest)
        try:
            size_bytes = _write(self._sources.open(file, self._deadline), dest)
        except ChangedError:
            if not (is_local and self._through_server):
                raise
            # The same path on another machine may be another file.
            size_bytes = _write(self._from_server(file), dest)
            self._note(file, Sighting(state, False))
        else:
            if is_local:
                self._note(file, Sighting(state, True))
        return size_bytes

    def use_in_place(self, file: PinnedFile, use: Callable[[Path], None]) -> bool:
        """Calls `use` on the verified original, if this host has it; that saves a copy."""
        path = self._sources.local_path(file)
        if path is None or not (before := self._look(file)).is_pinned_file:
            return False
        try:
            use(path)
        finally:
            if _state_of(str(path)) != before.state:
                self._read_original(file)
                message = f"{file.url} was touched while it was being unpacked"
                raise ProblemError(Blame.HOST, "input-unsteady", message)
        return True

    def confirm(self, file: PinnedFile) -> None:
        """Raises if a local original has changed, though the cache has its pinned bytes."""
        if scheme_of(file.url) != "file":
            return
        state = _state_of(file.url)
        known = self._sightings.get((file.url, file.sha256))
        if (known.state if known else None) != state:
            self._look(file)

    def _look(self, file: PinnedFile) -> Sighting:
        with self._cache.locked(cache_key("look", file.url), self._deadline):
            state = _state_of(file.url)
            sighting = self._sightings.get((file.url, file.sha256))
            if sighting is None or sighting.state != state:
                sighting = Sighting(state, self._read_original(file))
                self._note(file, sighting)
            return sighting

    def _read_original(self, file: PinnedFile) -> bool:
        """True if this host has the pinned bytes, False if only the server does."""
        try:
            if self._sources.local_path(file):
                deque(self._sources.open(file, self._deadline), maxlen=0)
                return True
        except ChangedError:
            if self._through_server is None:
                raise
        deque(self._from_server(file), maxlen=0)
        return False

    def _note(self, file: PinnedFile, sighting: Sighting) -> None:
        if len(self._sightings) > _MAX_SIGHTINGS:
            self._sightings.clear()
        self._sightings[file.url, file.sha256] = sighting

    def _from_server(self, file: PinnedFile) -> Iterator[bytes]:
        if self._through_server is None:
            raise ChangedError(file.url, "it is gone")
        opener = partial(_server_body, self._through_server, self._candidate, file)
        return verified(opener, file, self._deadline)


@contextmanager
def _server_body(
    through_server: ThroughServer, candidate: str, file: PinnedFile, offset: int
) -> Iterator[Body]:
    with network_errors(), through_server(candidate, file, offset) as chunks:
        # HTTP raises for a stream that is cut short, so one that ends early is a shorter file.
        yield Body(chunks, offset, size_bytes=0)


def _write(chunks: Iterator[bytes], dest: Path) -> int:
    with dest.open("wb") as stream:
        stream.writelines(chunks)
        return stream.tell()
