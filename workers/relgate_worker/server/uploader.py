"""Sends one attempt's claim, log, files and report to the server, retrying as needed."""

import contextlib
import math
import threading
from collections.abc import Callable, Iterator
from functools import partial
from typing import TypeVar

import structlog

from relgate_worker.attempts.report_redaction import truncated_report
from relgate_worker.attempts.result_files import masked_bytes
from relgate_worker.attempts.runner import AttemptRunner
from relgate_worker.protocol.hosts import (
    MAX_SHORT_LOG_BYTES,
    Completion,
    Handover,
    Health,
    RefusalReason,
)
from relgate_worker.protocol.jobs import Assignment
from relgate_worker.protocol.reports import MAX_LOG_CHUNK_BYTES, Report, ResultFile
from relgate_worker.server.client import ServerClient, ServerRefusalError, ServerUnreachableError
from relgate_worker.util.backoff import pauses
from relgate_worker.util.deadline import Deadline, StoppedError
from relgate_worker.util.errors import ProblemError
from relgate_worker.util.late_threads import in_background

_FIRST_BATCH_S, _LOG_BATCH_S = 1, 0.5
_LONGEST_PAUSE_S = 3

_T = TypeVar("_T")

log = structlog.get_logger()


class Uploader:
    """Raises `StoppedError` rather than wait for the server once `closing` is set."""

    def __init__(
        self,
        server: ServerClient,
        attempt: str,
        health: Callable[[], Health],
        closing: threading.Event,
    ) -> None:
        self._server = server
        self._attempt = attempt
        self._health = health
        self._closing = closing
        self._log_lock = threading.Lock()
        self._log_sent = 0
        self._short_log = b""
        self._takes_next = False

    def claim(self) -> Assignment:
        return self._with_retries(lambda: self._server.claim(self._attempt))

    def streaming(self, runner: AttemptRunner) -> contextlib.AbstractContextManager[None]:
        """Sends the log in batches while the block runs."""

        def stream(ended: threading.Event) -> None:
            while not ended.is_set():
                runner.catch_up()
                with contextlib.suppress(ServerUnreachableError, ServerRefusalError):
                    self._send_log(runner)
                ended.wait(_LOG_BATCH_S)

        return in_background(stream, after_s=_FIRST_BATCH_S)

    def deliver(self, runner: AttemptRunner, report: Report) -> Handover:
        notes = list(report.notes)
        try:
            if (size := runner.log.size) > MAX_SHORT_LOG_BYTES:
                self._with_retries(lambda: self._send_log(runner))
            elif size > self._log_sent:
                self._short_log = runner.log.read(0, size)
        except ServerRefusalError as refusal:
            notes.append(f"the server did not take the whole log: {refusal}")
        kept, refused = [], []
        # Only a cancel limits the uploads, since an outage of the server must lose no file.
        deadline = runner.reading_deadline(math.inf)
        for file in report.files:
            try:
                kept.append(
                    self._with_retries(partial(self._send_file, runner, file.path, deadline))
                )
            except (ServerRefusalError, OSError, ProblemError) as error:
                refused.append(f"{file.path}: {error}")
        if refused:
            notes.append(f"result files not stored: {len(refused)}, such as {refused[0]}")
        # If the reply is lost, a later process needs the assignment to repeat the report.
        self._takes_next = runner.folder.assignment.path.exists() and not self._closing.is_set()
        return self.report(report.model_copy(update={"files": tuple(kept), "notes": tuple(notes)}))

    def report(self, report: Report) -> Handover:
        try:
            return self._send_report(report)
        except ServerRefusalError as refusal:
            if refusal.reason == RefusalReason.NOT_YOURS:
                raise
            return self._send_report(truncated_report(report, str(refusal)[:500]))

    def _send_report(self, report: Report) -> Handover:
        def send() -> Handover:
            # Only the first try asks, so that a fault in scheduling cannot hold a result up.
            takes_next, self._takes_next = self._takes_next, False
            completion = Completion(
                report=report,
                health=self._health(),
                short_log=self._short_log,
                takes_next=takes_next,
            )
            return self._server.report(self._attempt, completion)

        return self._with_retries(send)

    def _send_log(self, runner: AttemptRunner) -> None:
        """The server says how much it has, so nothing is stored twice or skipped."""
        with self._log_lock:
            while chunk := runner.log.read(self._log_sent, MAX_LOG_CHUNK_BYTES):
                offset = self._log_sent
                self._log_sent = self._server.put_log(self._attempt, offset, chunk)
                if self._log_sent == offset:
                    return  # The server accepts no more of the log.

    def _send_file(self, runner: AttemptRunner, path: str, deadline: Deadline) -> ResultFile:
        deadline.check()
        sizes = []

        def chunks() -> Iterator[bytes]:
            for chunk in masked_bytes(runner.folder.results, path, runner.secrets):
                deadline.check()
                sizes.append(len(chunk))
                yield chunk

        self._server.put_file(self._attempt, path, chunks())
        return ResultFile(path=path, size_bytes=sum(sizes))

    def _with_retries(self, send: Callable[[], _T]) -> _T:
        waits = pauses(_LONGEST_PAUSE_S)
        while True:
            try:
                return send()
            except ServerUnreachableError as error:
                log.debug("the server is away", why=str(error))
            except ServerRefusalError as refusal:
                if not refusal.concerns_worker:
                    raise
            if self._closing.wait(next(waits)):
                raise StoppedError
