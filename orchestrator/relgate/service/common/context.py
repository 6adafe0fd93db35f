"""The settings, services and transactions that every use case takes."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import structlog
from sqlalchemy import Connection

from relgate.adapters.broker import Broker
from relgate.adapters.files.attempt_files import AttemptFiles
from relgate.adapters.files.plan_files import PlanFolder
from relgate.adapters.files.upload_files import UploadFiles
from relgate.core.common.errors import UnknownNameError
from relgate.service.common.cache import MemoryCache
from relgate.service.common.publishing_settings import Publishing
from relgate.store import candidates, events
from relgate.store.case_storage.known_names import KnownNames
from relgate.store.database import Database
from relgate.store.events import NewEvent
from relgate_worker.protocol.inputs import PinnedFile
from relgate_worker.sources import Sources

log = structlog.get_logger()


@dataclass(frozen=True)
class ServerSettings:
    plans: Path
    data: Path
    database: str | None = field(default=None, repr=False)  # SQLite in `data` by default
    broker: str | None = field(default=None, repr=False)  # an embedded Redis by default
    ca_file: str | None = None
    allowed_sources: tuple[str, ...] | None = ()  # None allows any source.
    allow_simulated: bool = False
    admin_token: str | None = field(default=None, repr=False)
    webhook_secrets: Sequence[str] = field(default=(), repr=False)
    open_reads: bool = False
    requests_per_s: float = 100  # for each client; 0 is no limit
    host_timeout_s: float = 120
    longest_wait_s: float | None = None  # caps the waits for a host, a part or a result
    keep_logs_s: float | None = None  # None keeps them for ever.
    publishing: Publishing = field(default_factory=Publishing)
    keep_cases_s: float | None = None  # None keeps them in full for ever.
    upload_quota_bytes: int = 100 * 2**30  # 0 refuses uploads.
    max_upload_bytes: int = 20 * 2**30  # of one file
    keep_uploads_s: float = 14 * 86400

    @property
    def heartbeat_s(self) -> float:
        return min(5, self.host_timeout_s / 4)

    @property
    def sweep_s(self) -> float:
        return min(2, self.heartbeat_s, self.longest_wait_s or 2)


@dataclass
class Services:
    settings: ServerSettings
    database: Database
    installation: str
    broker: Broker
    wake: Callable[[], None] = lambda: None  # wakes the scheduler
    clock: Callable[[], float] = time.time
    cache: MemoryCache = field(default_factory=MemoryCache)
    wake_publisher: Callable[[], None] = lambda: None
    leads: Callable[["ReadTransaction"], bool] = lambda _: False  # whether this server schedules

    def __post_init__(self) -> None:
        self.plans = PlanFolder(self.settings.plans)
        self.files = AttemptFiles(self.settings.data)
        self.uploads = UploadFiles(self.settings.data)
        self.sources = Sources(self.settings.allowed_sources)
        self.known_names = KnownNames()
        self.changed = threading.Event()  # set when this server changes a candidate
        # This is also updated when the server sees that another one leads.
        self.scheduled_at = self.clock()
        # For each host: the time of its last heartbeat here, and how far this clock was ahead.
        self.clock_skews: dict[str, tuple[float, float]] = {}

    def stored_path(self, file: PinnedFile) -> Path | None:
        """Where this server has the file, uploaded or in a source. Its bytes are not checked."""
        uploaded = self.uploads.path(file.sha256)
        return uploaded if uploaded.exists() else self.sources.local_path(file)

    @contextmanager
    def read(self) -> Iterator["ReadTransaction"]:
        with self.database.read() as sql:
            yield ReadTransaction(self, sql, self.clock())

    @contextmanager
    def write(self, actor: str, urgent: bool = False) -> Iterator["WriteTransaction"]:
        """An urgent write, such as a heartbeat, goes ahead of those that wait for the lock."""
        try:
            with self.database.write(urgent=urgent) as sql:
                tx = WriteTransaction(self, sql, self.clock(), actor)
                yield tx
                events.add(sql, tx.events)
                if tx.touched:
                    candidates.mark_changed(sql, tx.touched)
        except UnknownNameError as error:
            raise error.with_suggestion() from None
        if tx.touched:
            self.changed.set()
        for event in tx.events:
            shown = (key for key in event._fields if key not in ("at", "kind"))
            log.info(event.kind, **{key: value for key in shown if (value := getattr(event, key))})
        for effect in tx.after_commit:
            effect()


@dataclass
class ReadTransaction:
    """One transaction, at one moment."""

    services: Services
    sql: Connection
    now: float


@dataclass
class WriteTransaction(ReadTransaction):
    """A transaction that writes. Its events commit with it, and its effects follow it."""

    actor: str
    events: list[NewEvent] = field(default_factory=list)
    touched: set[str] = field(default_factory=set)  # the candidates whose documents change
    after_commit: list[Callable[[], None]] = field(default_factory=list)

    def record(
        self,
        kind: str,
        cause: str = "",
        *,
        candidate: str | None = None,
        job: str | None = None,
        attempt: str | None = None,
        host: str | None = None,
        audited: bool = False,
    ) -> None:
        self.events.append(
            NewEvent(self.now, self.actor, kind, cause, audited, candidate, job, attempt, host)
        )
        if candidate:
            self.touched.add(candidate)

    def wake_scheduler(self) -> None:
        if self.services.wake not in self.after_commit:
            self.after_commit.append(self.services.wake)

    def let_scheduler_sleep(self) -> None:
        if self.services.wake in self.after_commit:
            self.after_commit.remove(self.services.wake)

    def wake_publisher(self) -> None:
        if self.services.wake_publisher not in self.after_commit:
            self.after_commit.append(self.services.wake_publisher)
