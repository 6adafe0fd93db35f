"""A folder of entries that are built once, never changed, and evicted when unused.

entries/KEY/data         a file or a tree; complete, since it arrives by one rename
entries/KEY/entry.json   its size, and the entries whose files it links to
holds/HOLDER             the keys that may not be evicted
work/KEY.RANDOM          an entry on its way in or out
"""

import hashlib
import json
import os
import time
import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from relgate_worker.staging.locks import locked, locked_if_free
from relgate_worker.util.boot import boot_id
from relgate_worker.util.deadline import Deadline
from relgate_worker.util.errors import ProblemError
from relgate_worker.util.removal import remove_tree

_LAYOUT = "1"  # Increase this when an entry's content would differ.
_HOLDS_LOCK = "ledger"  # the lock that keeps a new hold and an eviction apart


def cache_key(kind: str, *facts: str) -> str:
    """Entries are not flushed to disk, so none from before a reboot or power cut is found again."""
    digest = hashlib.sha256(json.dumps([_LAYOUT, boot_id(), *facts]).encode()).hexdigest()
    return f"{kind}-{digest[:40]}"


@dataclass(frozen=True)
class CacheRecipe:
    key: str
    build: Callable[[Path], int]  # creates the path; returns the bytes that it adds to the disk
    links_to: Sequence["CacheRecipe"] = ()


@dataclass(frozen=True)
class _CacheEntry:
    size_bytes: int
    links_to: list[str]
    used_at: int


class DiskCache:
    def __init__(self, folder: Path) -> None:
        self._entries, self._holds, self._locks, self._work = (
            folder / name for name in ("entries", "holds", "locks", "work")
        )
        for subfolder in (self._entries, self._holds, self._locks, self._work):
            subfolder.mkdir(mode=0o700, exist_ok=True)
        self._failures: dict[tuple[str, str], tuple[float, ProblemError]] = {}

    def path(self, key: str) -> Path:
        return self._entries / key / "data"

    def has(self, key: str) -> bool:
        return self.path(key).exists()

    def locked(self, name: str, deadline: Deadline) -> AbstractContextManager[None]:
        return locked(self._locks / name, deadline)

    def ensure(self, recipe: CacheRecipe, requester: str, deadline: Deadline) -> Path:
        """Returns the entry, and builds it if it is missing. The caller must hold it.

        Callers with the same `requester` that waited for a build share its failure, so that forty
        jobs do not each wait for the retries of a source that is down.
        """
        if not self.has(recipe.key):
            asked_at = time.monotonic()
            with self.locked(recipe.key, deadline):
                failed_at, failure = self._failures.get((recipe.key, requester), (0.0, None))
                if failure and failed_at > asked_at:
                    raise ProblemError(**dict(failure.problem))
                try:
                    if not self.has(recipe.key):
                        self._build(recipe)
                except ProblemError as error:
                    deadline.check()  # The builder's own timeout is not shared with others.
                    self._remember(recipe.key, requester, error)
                    raise
        now_ns = time.time_ns()
        os.utime(self._entries / recipe.key, ns=(now_ns, now_ns))
        return self.path(recipe.key)

    def _remember(self, key: str, requester: str, error: ProblemError) -> None:
        now = time.monotonic()
        recent = {name: kept for name, kept in self._failures.copy().items() if kept[0] > now - 60}
        self._failures = recent | {(key, requester): (now, ProblemError(**dict(error.problem)))}

    def _build(self, recipe: CacheRecipe) -> None:
        folder = self._scratch(recipe.key)
        folder.mkdir()
        try:
            size_bytes = recipe.build(folder / "data")
            record = {"size_bytes": size_bytes, "links_to": [base.key for base in recipe.links_to]}
            (folder / "entry.json").write_text(json.dumps(record))
            remove_tree(self._entries / recipe.key)  # A manual deletion may have left a part.
            folder.rename(self._entries / recipe.key)
        finally:
            remove_tree(folder)

    def _scratch(self, key: str) -> Path:
        return self._work / f"{key}.{uuid.uuid4().hex}"

    def hold(self, holder: str, keys: Iterable[str]) -> None:
        """Adds to what the holder already holds."""
        with self.locked(_HOLDS_LOCK, Deadline()), (self._holds / holder).open("a") as hold:
            hold.writelines(f"\n{key}" for key in keys)

    def release_hold(self, holder: str) -> None:
        if (hold := self._holds / holder).exists():
            with self.locked(_HOLDS_LOCK, Deadline()):
                hold.unlink(missing_ok=True)

    def holders(self) -> set[str]:
        return {hold.name for hold in self._holds.iterdir()}

    def trim(self, max_bytes: int) -> int:
        """Evicts what nobody holds, longest unused first. Returns the size of what is left."""
        with self.locked(_HOLDS_LOCK, Deadline()):
            held = {key for hold in self._holds.iterdir() for key in hold.read_text().split()}
            entries = {folder.name: _read_entry(folder) for folder in self._entries.iterdir()}
            size_bytes = sum(entry.size_bytes for entry in entries.values())
            evicted = []
            for key in _eviction_order(entries):
                if size_bytes > max_bytes and key not in held:
                    evicted.append((self._entries / key).rename(self._scratch(key)))
                    size_bytes -= entries[key].size_bytes
        for folder in evicted:
            with self.locked(folder.name, Deadline()):
                remove_tree(folder)
        return size_bytes

    def remove_leftovers(self) -> None:
        """Removes what a killed process left half built or half evicted."""
        for folder in self._work.iterdir():
            with (
                locked_if_free(self._locks / folder.stem) as not_building,
                locked_if_free(self._locks / folder.name) as not_evicting,
            ):
                if not_building and not_evicting:
                    remove_tree(folder)


def _read_entry(folder: Path) -> _CacheEntry:
    try:
        record = json.loads((folder / "entry.json").read_text())
        return _CacheEntry(record["size_bytes"], record["links_to"], folder.stat().st_mtime_ns)
    except (OSError, ValueError):
        return _CacheEntry(2**62, [], 0)  # A power cut lost it, so it is evicted first.


def _eviction_order(entries: Mapping[str, _CacheEntry]) -> list[str]:
    """An entry goes only after those that link to it: until then, it would free nothing."""
    used_at = {key: entry.used_at for key, entry in entries.items()}
    for entry in entries.values():
        for base in entry.links_to:
            used_at[base] = max(used_at.get(base, 0), entry.used_at)
    return sorted(entries, key=lambda key: (used_at[key], not entries[key].links_to))
