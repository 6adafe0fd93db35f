"""The scheduling loop, which one server at a time runs. Events wake it, and so does a timer."""

import secrets
import socket
import threading
import time

import structlog

from relgate.core.common.errors import UnavailableError
from relgate.service.candidates.pinning import Pinner
from relgate.service.common.context import ReadTransaction, Services, WriteTransaction
from relgate.service.gate.files import prepare_reviews
from relgate.service.scheduling.dispatch import SCHEDULER, dispatch
from relgate.service.scheduling.timeouts import review_due, sweep
from relgate.store import leader

log = structlog.get_logger()

_TERM_SWEEPS = 4  # A leader that misses this many sweeps is replaced.


class Scheduler:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._name = f"{socket.gethostname()}-{secrets.token_hex(3)}"
        self._pinner = Pinner(services)
        self._woken = threading.Event()
        self._stopping = False
        self._thread = threading.Thread(target=self._run, name="scheduler", daemon=True)
        self._watching_since = self._swept_at = 0.0
        self.is_leader = False

    def start(self) -> None:
        self._services.wake, self._services.leads = self.wake, self.leads
        if not self._services.database.is_sqlite:
            self._services.broker.listen_for_wakes(self._woken.set)
        self._thread.start()

    def wake(self) -> None:
        if self.is_leader:
            self._woken.set()
        else:
            self._services.broker.wake_leader()

    def stop(self) -> None:
        self._stopping = True
        self._woken.set()
        self._thread.join(10)
        self._pinner.stop()
        try:
            with self._services.write(SCHEDULER) as tx:
                if leader.current(tx.sql).leader == self._name:
                    leader.appoint(tx.sql, None, 0)
        except UnavailableError as error:
            log.warning("could not hand over; the lead lapses by itself", error=str(error))

    def _run(self) -> None:
        sweep_s = self._services.settings.sweep_s
        sweep_at = 0.0
        while not self._stopping:
            self._woken.clear()
            if is_due := time.monotonic() >= sweep_at:
                sweep_at = time.monotonic() + sweep_s
            if is_due or self.is_leader:
                self._guarded_pass(is_due)
            self._woken.wait(max(0, sweep_at - time.monotonic()))

    def _guarded_pass(self, with_sweep: bool) -> None:
        try:
            if with_sweep:
                self.sweep()
            self.place()
            if with_sweep:
                self._services.scheduled_at = self._services.clock()
        except UnavailableError as error:
            log.warning("scheduling paused", error=str(error))
        except Exception:  # The loop must survive, because the next pass may succeed.
            log.exception("scheduling failed")

    def sweep(self) -> None:
        if self.is_leader:
            with self._services.read() as read_tx:
                prepare_reviews(read_tx)
        with self._services.write(SCHEDULER) as tx:
            if not self._take_lead(tx):
                return
        # That write succeeded, so a host's heartbeat would have succeeded too.
        settings = self._services.settings
        if tx.now - self._swept_at > max(settings.host_timeout_s / 2, 2 * settings.sweep_s):
            self._watching_since = tx.now
        self._swept_at = tx.now
        with self._services.write(SCHEDULER) as tx:
            if not self._still_leads(tx) or tx.now - self._swept_at >= settings.heartbeat_s * 2:
                return
            batches = sweep(tx, self._watching_since)
        for batch in batches:
            with self._services.write(SCHEDULER) as tx:
                if self._stopping or not self._take_lead(tx):
                    return
                review_due(tx, batch)

    def place(self) -> None:
        with self._services.write(SCHEDULER) as tx:
            if self._still_leads(tx):
                self._pinner.start_due(tx)
                dispatch(tx)

    def leads(self, tx: ReadTransaction) -> bool:
        """For other threads. This reads the database, because `is_leader` may be out of date."""
        return self._services.database.is_sqlite or leader.current(tx.sql).leader == self._name

    def _take_lead(self, tx: WriteTransaction) -> bool:
        until = tx.now + _TERM_SWEEPS * self._services.settings.sweep_s
        # The lock on the data folder already allows only one server on SQLite.
        if not self._services.database.is_sqlite:
            current = leader.current(tx.sql)
            if current.leader != self._name and current.leads_until > tx.now:
                self.is_leader = False
                return False
            if current.leader != self._name:
                self._watching_since = tx.now
                tx.record("leader elected", self._name)
                tx.wake_publisher()
        leader.appoint(tx.sql, self._name, until)
        self.is_leader = True
        return True

    def _still_leads(self, tx: WriteTransaction) -> bool:
        """This is checked inside each transaction, so that a replaced leader commits nothing."""
        if self.is_leader and not self._services.database.is_sqlite:
            self.is_leader = leader.current(tx.sql).leader == self._name
        return self.is_leader
