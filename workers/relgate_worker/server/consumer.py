"""The Celery worker that consumes this host's queue.

It only reduces latency: everything that it delivers also comes in a heartbeat's reply.
"""

import logging
import ssl
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import structlog
from celery import Celery
from celery.worker import state
from kombu.asynchronous import set_event_loop

from relgate_worker.protocol.hosts import CALL_HOME_TASK, START_TASK
from relgate_worker.util.backoff import backoff_s

_SOCKET_TIMEOUT_S = 5
_FIRST_PAUSE_S = 0.1
_LONGEST_PAUSE_S = 3

log = structlog.get_logger()


class QueueConsumer:
    """A process can have only one, since Celery keeps its state in modules."""

    def __init__(
        self, start: Callable[[object], None], call_home: Callable[[], None], ca_file: Path | None
    ) -> None:
        self._start = start
        self._call_home = call_home
        self._ca_file = ca_file
        self._address: tuple[str, str] | None = None
        self._was_ready = False

    def listen(self, broker_url: str, queue: str) -> None:
        """Returns at once. A later call moves it to another broker."""
        before, self._address = self._address, (broker_url, queue)
        if before is None:
            threading.Thread(target=self._keep_running, daemon=True).start()
        elif before != self._address:
            _set_stop_flag(True)

    def _keep_running(self) -> None:
        """Celery ends when the broker does, and on a queue entry that is not JSON."""
        for name in ("celery", "kombu"):  # their records may quote the broker's URL and password
            logging.getLogger(name).setLevel(logging.CRITICAL + 1)
        failures, last_error = 0, None
        while True:
            _set_stop_flag(False)
            assert self._address
            self._was_ready = False
            try:
                self._run(*self._address)
                why = "the connection ended, or the queue held something that is not a task"
            except Exception as error:
                why = f"{type(error).__name__}: {error}"
            if self._was_ready or why != last_error:
                log.warning("no broker; until it is back, jobs come with heartbeats", why=why)
            failures = 0 if self._was_ready else failures + 1
            last_error = why
            time.sleep(backoff_s(failures, _FIRST_PAUSE_S, _LONGEST_PAUSE_S))

    def _run(self, broker_url: str, queue: str) -> None:
        # It must be this thread's current app, which is where the pool looks a task up.
        with Celery("relgate", fixups=[], set_as_current=True) as app:
            app.conf.update(self._settings(broker_url, queue))
            with app.connection_for_read() as connection:  # Celery would hide a connection error.
                connection.ensure_connection(max_retries=0)

            @app.task(name=START_TASK, shared=False)
            def start(attempt: object) -> None:
                self._start(attempt)

            @app.task(name=CALL_HOME_TASK, shared=False)
            def call_home() -> None:
                self._call_home()

            set_event_loop(None)  # The previous Celery worker closed its loop.
            app.WorkController(
                pool="solo",  # both tasks return at once
                queues=[queue],
                ready_callback=self._on_ready,
                without_gossip=True,
                without_heartbeat=True,
                without_mingle=True,
            ).start()

    def _on_ready(self, _consumer: object) -> None:
        self._was_ready = True
        log.info("listening to the broker")
        self._call_home()

    def _settings(self, broker_url: str, queue: str) -> dict[str, Any]:
        tls = {
            "ssl_cert_reqs": ssl.CERT_REQUIRED,
            "ssl_check_hostname": True,
            "ssl_ca_certs": self._ca_file and str(self._ca_file),
        }
        return {
            "broker_read_url": broker_url,
            "broker_write_url": broker_url,
            "broker_use_ssl": broker_url.startswith("rediss:") and tls,
            "broker_connection_retry": False,
            "broker_connection_retry_on_startup": False,
            "broker_transport_options": {
                "ack_emulation": False,  # A lost message needs no record in Redis to come again.
                "socket_timeout": _SOCKET_TIMEOUT_S,
                "socket_connect_timeout": _SOCKET_TIMEOUT_S,
                "socket_keepalive": True,
                "max_retries": 0,
            },
            "accept_content": ["json"],
            "task_default_queue": queue,
            "task_ignore_result": True,
            "worker_enable_remote_control": False,
            "worker_prefetch_multiplier": 0,
        }


def _set_stop_flag(wanted: bool) -> None:
    state.should_stop = 0 if wanted else None  # type: ignore[assignment]  # 0 is an exit code
