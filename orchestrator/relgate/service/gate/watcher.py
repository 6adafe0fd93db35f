"""One thread that watches gates for all the clients that wait on this server."""

import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, field

from relgate.core.common.errors import UnavailableError
from relgate.service.common.context import Services
from relgate.service.gate.progress import Cursor, GateName, Progress, progress_of

# The watcher's share of one core grows from 0.25% to 5% as a gate runs out of jobs.
_MOST_CPU_SHARE = 0.05
_FEW_JOBS_LEFT, _MANY_JOBS_LEFT = 5, 100
_SHORTEST_PAUSE_S, _LONGEST_PAUSE_S = 0.05, 5
# Another server's write, a changed plan and an expired waiver do not wake this server.
_CHECK_EVERY_S = 1
_PROGRESS_ANSWERS_PER_S = 10  # for all clients together


@dataclass(eq=False)
class Waiter:
    gate: GateName
    after: Cursor
    since: float = field(default_factory=time.monotonic)
    changed: Future[Progress] = field(default_factory=Future)
    latest: Progress | None = None


class Watcher:
    """It reads only the database, so it sees every server's writes. It runs while clients wait."""

    def __init__(self, services: Services) -> None:
        self._services = services
        self._lock = threading.Lock()
        self._stopping = threading.Event()
        self._thread: threading.Thread | None = None
        self.waiters: set[Waiter] = set()

    @contextmanager
    def waiting(self, gate: GateName, after: Cursor) -> Iterator[Waiter]:
        waiter = Waiter(gate, after)
        with self._lock:
            if self._stopping.is_set():
                raise _stopped()
            self.waiters.add(waiter)
            if self._thread is None:
                self._thread = threading.Thread(target=self._run, name="watcher", daemon=True)
                self._thread.start()
        self._services.changed.set()
        try:
            yield waiter
        finally:
            with self._lock:
                self.waiters.discard(waiter)

    def stop(self) -> None:
        with self._lock:
            self._stopping.set()
            waiters, thread = [*self.waiters], self._thread
        self._services.changed.set()
        for waiter in waiters:
            self._answer(waiter, _stopped())
        if thread:
            thread.join(10)

    def _run(self) -> None:
        while True:
            self._services.changed.clear()
            with self._lock:
                if self._stopping.is_set() or not self.waiters:
                    self._thread = None
                    return
                waiters = [*self.waiters]
            cpu_before_s = time.thread_time()
            self._check(waiters)
            left = min(it.latest.jobs_left if it.latest else 0 for it in waiters)
            left = min(max(left, _FEW_JOBS_LEFT), _MANY_JOBS_LEFT)
            share = _MOST_CPU_SHARE * _FEW_JOBS_LEFT / left
            pause_s = (time.thread_time() - cpu_before_s) / share
            self._stopping.wait(min(max(pause_s, _SHORTEST_PAUSE_S), _LONGEST_PAUSE_S))
            self._services.changed.wait(_CHECK_EVERY_S)

    def _check(self, waiters: list[Waiter]) -> None:
        """A new verdict is announced at once. The more clients wait, the longer progress waits."""
        by_gate: dict[GateName, list[Waiter]] = defaultdict(list)
        for waiter in waiters:
            by_gate[waiter.gate].append(waiter)
        due_if_before = time.monotonic() - (len(waiters) - 1) / _PROGRESS_ANSWERS_PER_S
        for gate, on_gate in by_gate.items():
            try:
                with self._services.read() as tx:
                    progress = progress_of(tx, gate)
            except Exception as error:  # Each client's request fails with it.
                for waiter in on_gate:
                    self._answer(waiter, error)
                continue
            for waiter in on_gate:
                waiter.latest = progress
                is_due = waiter.since <= due_if_before and waiter.after != progress.cursor
                if is_due or waiter.after.verdict != progress.cursor.verdict:
                    self._answer(waiter, progress)

    def _answer(self, waiter: Waiter, answer: Progress | Exception) -> None:
        with self._lock:
            if waiter not in self.waiters:
                return
            self.waiters.remove(waiter)
        if not waiter.changed.set_running_or_notify_cancel():
            return
        if isinstance(answer, Exception):
            waiter.changed.set_exception(answer)
        else:
            waiter.changed.set_result(answer)


def _stopped() -> UnavailableError:
    return UnavailableError("the server is shutting down; ask again when it is back")
