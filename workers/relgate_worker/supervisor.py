"""The attempts that this host holds: one thread each, from the claim to the accepted report."""

import contextlib
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

import structlog

from relgate_worker.attempts.folder import ATTEMPT_ID, AttemptFolder
from relgate_worker.attempts.host_context import HostContext
from relgate_worker.attempts.runner import AttemptRunner
from relgate_worker.protocol.hosts import Handover, Health, RefusalReason
from relgate_worker.protocol.jobs import Assignment
from relgate_worker.protocol.message import Blame, Problem
from relgate_worker.protocol.reports import Report
from relgate_worker.server.client import ServerClient, ServerRefusalError
from relgate_worker.server.uploader import Uploader
from relgate_worker.util.deadline import StoppedError
from relgate_worker.util.errors import ProblemError

_FINISH_WITHIN_S = 10

log = structlog.get_logger()


@dataclass
class _HeldAttempt:
    thread: threading.Thread
    saved: Assignment | None  # set if an earlier worker process launched the attempt
    devices: frozenset[str]  # the devices that its container has, or is about to get
    handed_over: Assignment | None = None  # set if the server has claimed it for this host
    runner: AttemptRunner | None = None
    must_stop: bool = False
    is_reported: bool = False


class Supervisor:
    def __init__(
        self,
        host: HostContext,
        server: ServerClient,
        health: Callable[[], Health],
        on_paired_start: Callable[[], None] = lambda: None,
        on_report: Callable[[], None] = lambda: None,
    ) -> None:
        self._on_report = on_report
        self._on_paired_start = on_paired_start
        self._host = host
        self._server = server
        self._health = health
        self._lock = threading.Condition()
        self._held: dict[str, _HeldAttempt] = {}
        self._closing = threading.Event()

    def held(self) -> tuple[str, ...]:
        with self._lock:
            return tuple(name for name, held in self._held.items() if not held.is_reported)

    def waiting(self) -> dict[str, str]:
        with self._lock:
            return {name: held.runner.waiting for name, held in self._held.items() if held.runner}

    def adopted_devices(self) -> set[str]:
        with self._lock:
            saved = [held.saved for held in self._held.values() if held.saved]
        return {device for assignment in saved for device in assignment.devices}

    def runs_paired_job(self) -> bool:
        with self._lock:
            unreported = [held for held in self._held.values() if not held.is_reported]
        assignments = (held.runner.assignment if held.runner else held.saved for held in unreported)
        return any(assignment and assignment.spec.paired for assignment in assignments)

    def resume(self) -> None:
        """Resumes the attempts that earlier worker processes left on disk."""
        for folder in sorted(self._host.attempts_dir.glob("*")):
            if folder.is_dir():
                self.start(folder.name)

    def start(self, attempt: object, handed_over: Assignment | None = None) -> None:
        """Returns at once. A repeated or forged id is harmless."""
        if not (isinstance(attempt, str) and ATTEMPT_ID.fullmatch(attempt)):
            log.warning("ignored a message that names no attempt")
            return
        folder = AttemptFolder(self._host.attempts_dir, attempt)
        with self._lock:
            if held := self._held.get(attempt):
                job = held.runner.assignment.job if held.runner else None
                log.info("ignored a duplicate start", attempt=attempt, job=job)
            elif not self._closing.is_set():
                thread = threading.Thread(
                    target=self._run_and_clean_up, args=[attempt, folder], daemon=True
                )
                saved = folder.assignment.load()
                try:
                    thread.start()  # It waits for the lock.
                except RuntimeError as error:  # The server takes back an attempt that is not held.
                    log.warning("dropped", attempt=attempt, why=str(error))
                    return
                self._held[attempt] = _HeldAttempt(
                    thread, saved, frozenset(saved.devices if saved else ()), handed_over
                )

    def stop(self, attempt: str) -> None:
        with self._lock:
            if held := self._held.get(attempt):
                held.must_stop = True
                if held.runner:
                    held.runner.stop()
                self._lock.notify_all()

    def remove_orphans(self) -> None:
        """Removes this worker's containers and staged inputs that belong to no held attempt."""
        self._remove(self._attempts_with_resources() - set(self.held()))

    def detach(self) -> None:
        """Stops supervising, and leaves the containers running for the next process to adopt."""
        attempts = self._close()
        for runner in (held.runner for held in attempts if held.runner):
            runner.detach()
        _join([held for held in attempts if not (held.runner and held.runner.is_watching)])

    def stop_all(self) -> None:
        """Stops the attempts, and removes their containers and files."""
        attempts = self._close()
        for runner in (held.runner for held in attempts if held.runner):
            runner.stop()
        _join(attempts)
        self._remove(self._attempts_with_resources())
        self._host.runtime.remove_tree(self._host.attempts_dir)

    def _close(self) -> list[_HeldAttempt]:
        with self._lock:
            self._closing.set()
            self._lock.notify_all()
            return list(self._held.values())

    def _attempts_with_resources(self) -> set[str]:
        return self._host.runtime.attempts() | self._host.stager.holders()

    def _remove(self, attempts: set[str]) -> None:
        for attempt in sorted(attempts):
            log.info("removing what an attempt left", attempt=attempt)
            self._host.runtime.remove(attempt)
            try:
                self._host.clean_up(attempt)
            except ProblemError as error:
                log.warning("cannot clean up", attempt=attempt, why=str(error))

    def _run_and_clean_up(self, attempt: str, folder: AttemptFolder) -> None:
        structlog.contextvars.bind_contextvars(attempt=attempt)
        with self._lock:
            held = self._held[attempt]
        try:
            self._run_attempt(attempt, held, folder)
        except StoppedError:
            return  # The attempt stays held, and its folder stays on disk.
        except ServerRefusalError as refusal:
            log.warning("dropped", reason=refusal.reason, why=str(refusal))
        except Exception:
            log.exception("dropped")
        try:
            if not held.is_reported and folder.may_have_container:
                self._host.runtime.remove(attempt)
            held.is_reported = True
            self._free_devices(held)
            # The assignment goes first. If only it were left, a later process would run the job
            # again.
            folder.assignment.path.unlink(missing_ok=True)
            self._host.clean_up(attempt)
        except (ProblemError, OSError) as error:
            log.warning("cannot clean up", why=str(error))
        finally:
            with self._lock:
                del self._held[attempt]
                self._lock.notify_all()

    def _run_attempt(self, attempt: str, held: _HeldAttempt, folder: AttemptFolder) -> None:
        with contextlib.suppress(OSError):  # The runner reports this error, and starts nothing.
            folder.create()
        uploader = Uploader(self._server, attempt, self._health, self._closing)
        assignment = held.saved or held.handed_over or _claim(uploader)
        structlog.contextvars.bind_contextvars(
            candidate=assignment.inputs.candidate, job=assignment.job
        )
        runner = AttemptRunner(self._host, assignment)
        with self._lock:
            if not held.saved:
                self._take_devices(held, frozenset(assignment.devices))
            if self._closing.is_set():
                raise StoppedError
            held.runner = runner
            if held.must_stop:
                runner.stop()
        if assignment.spec.paired:
            self._on_paired_start()
        with uploader.streaming(runner):
            report = runner.run()
        self._free_devices(held)
        self._take_over(uploader.deliver(runner, report))
        held.is_reported = True
        self._on_report()
        problems = [problem.message for problem in report.problems]
        log.info("reported", exit_code=report.exit_code, problems=problems)

    def _take_over(self, handover: Handover) -> None:
        successors = dict.fromkeys(handover.start) | {it.attempt: it for it in handover.claimed}
        for attempt in filter(ATTEMPT_ID.fullmatch, successors):
            # If this process ends now, the folder makes the next one claim the attempt.
            with contextlib.suppress(OSError):
                AttemptFolder(self._host.attempts_dir, attempt).create()
            self.start(attempt, successors[attempt])

    def _take_devices(self, held: _HeldAttempt, wanted: frozenset[str]) -> None:
        """Waits until no other attempt has these GPUs.

        The server may not know of a running container, if its host was removed or a backup was
        restored.
        """
        while not (held.must_stop or self._closing.is_set()):
            users = [name for name, other in self._held.items() if other.devices & wanted]
            if not users:
                held.devices = wanted
                return
            log.warning("waiting for its GPUs", used_by=users)
            self._lock.wait()

    def _free_devices(self, held: _HeldAttempt) -> None:
        with self._lock:
            held.devices = frozenset()
            self._lock.notify_all()


def _claim(uploader: Uploader) -> Assignment:
    try:
        return uploader.claim()
    except ServerRefusalError as refusal:
        # The claim succeeded, but its reply is unreadable.
        if refusal.reason == RefusalReason.UPGRADE:
            problem = Problem(blame=Blame.HOST, reason=refusal.reason, message=str(refusal))
            uploader.report(Report(problems=(problem,)))
        raise


def _join(attempts: list[_HeldAttempt]) -> None:
    give_up_at = time.monotonic() + _FINISH_WITHIN_S
    for held in attempts:
        held.thread.join(max(0, give_up_at - time.monotonic()))
