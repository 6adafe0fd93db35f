"""A webhook for each change of verdict: stored with the change, then delivered in order."""

import json
import math
import secrets
from collections.abc import Callable
from typing import Any

import structlog

from relgate.adapters.outbound import DeliveryError, RejectedError
from relgate.adapters.receivers import Receiver
from relgate.core.backoff import MAX_WAIT_S, backoff_s
from relgate.core.gate import Decision
from relgate.core.pages import candidate_page
from relgate.core.units import timestamp
from relgate.service.context import Change, Reading, Services
from relgate.service.lookups import candidate_of
from relgate.store import jobs, notifications, publications
from relgate.store.rows import Row

log = structlog.get_logger()

GIVE_UP_AFTER_S = 24 * 3600
_MAX_REASONS = 10
_MAX_REASON_CHARS = 500


def note_review(change: Change, row: Row, decision: Decision) -> None:
    """`row` is as it was before the review."""
    publishing = change.services.settings.publishing
    # Even with publishing off, so that a status left green meanwhile is put right later.
    publications.mark_due(
        change.sql, row.product, row.version, change.now, may_add=publishing.is_on
    )
    change.wake_publisher()
    if decision.verdict != row.verdict and publishing.notify:
        named = {"product", "version", "channel", "variant", "platform", "build", "source"}
        ran = jobs.of_candidate(change.sql, row.id, "simulated")
        facts = {
            "candidate": row.id,
            **candidate_of(row).model_dump(mode="json", include=named),
            "verdict": decision.verdict,
            "previous": row.verdict,
            "simulated": any(job.simulated for job in ran),
            "superseded_by": row.superseded_by,
        }
        announce(change, "candidate", facts, decision.reasons, candidate_page(row.id))


def announce(
    change: Change, subject: str, facts: dict[str, Any], reasons: list[str], page: str
) -> None:
    publishing = change.services.settings.publishing
    first = [reason[:_MAX_REASON_CHARS] for reason in reasons[:_MAX_REASONS]]
    message = {
        "type": f"{subject}.{facts['verdict']}",
        "timestamp": timestamp(change.now),
        "data": facts | {"reasons": first, "url": publishing.link(page)},
    }
    for receiver in publishing.receivers:
        notifications.add(
            change.sql,
            id=f"msg_{secrets.token_hex(12)}",
            receiver=receiver,
            body=json.dumps(message, separators=(",", ":")),
            created_at=change.now,
            due_at=change.now,
        )
    change.wake_publisher()


class Notifier:
    """For one receiver, so that a slow one holds up no other."""

    def __init__(
        self, services: Services, receiver: Receiver, leads: Callable[[Reading], bool]
    ) -> None:
        self._services, self._receiver, self._leads = services, receiver, leads

    def close(self) -> None:
        self._receiver.close()

    def step(self) -> float:
        """Delivers at most one message. Gives the seconds until there is more to do."""
        with self._services.read() as view:
            message = notifications.first_in_line(view.sql, self._receiver.name)
            if message is None or not self._leads(view):
                return math.inf
        if message.due_at > view.now:
            return float(message.due_at - view.now)
        try:
            self._receiver.send(message.id, message.body.encode(), view.now)
        except DeliveryError as error:
            self._note_failure(message, error)
        else:
            with self._services.change("publisher") as change:
                notifications.remove(change.sql, message.id)
        return 0

    def _note_failure(self, message: Row, error: DeliveryError) -> None:
        log.warning("webhook not delivered", receiver=message.receiver, error=str(error))
        with self._services.change("publisher") as change:
            wait_s = max(backoff_s(message.failures), min(error.wait_s or 0, MAX_WAIT_S))
            due_at: float | None = change.now + wait_s
            is_old = change.now - message.created_at >= GIVE_UP_AFTER_S
            if is_old or isinstance(error, RejectedError):
                due_at = None
                change.record("webhook given up", f"{message.id} to {message.receiver}: {error}")
            failure = {"failures": message.failures + 1, "error": str(error)}
            notifications.change(change.sql, message.id, due_at=due_at, **failure)
