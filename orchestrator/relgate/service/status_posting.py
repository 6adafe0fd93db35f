"""Keeping GitHub's statuses in step with the stored ones, one request at a time."""

import math
from collections import deque
from collections.abc import Callable

import structlog

from relgate.adapters.github import GitHub
from relgate.adapters.outbound import DeliveryError, RateLimitedError, RejectedError
from relgate.core.backoff import MAX_WAIT_S, backoff_s
from relgate.core.commit_status import Slot, Status
from relgate.service.context import Change, Reading, Services
from relgate.service.publications import publish, restate
from relgate.store import statuses
from relgate.store.rows import Row

log = structlog.get_logger()

# GitHub allows 80 posts a minute and 500 an hour. The last 50 are kept for taking greens back.
_GAP_S = 1
_ORDINARY_POSTS_AN_HOUR = 450


class StatusPoster:
    def __init__(
        self, services: Services, github: GitHub, leads: Callable[[Reading], bool]
    ) -> None:
        self._services, self._github, self._leads = services, github, leads
        self._asked_at: deque[float] = deque(maxlen=_ORDINARY_POSTS_AN_HOUR)
        self._limits_in_a_row = 0

    def close(self) -> None:
        self._github.close()

    def step(self) -> float:
        """Makes at most one request. Gives the seconds until there is more to do."""
        with self._services.read() as view:
            row = statuses.next_due(view.sql, view.now)
            if row is None:
                return (statuses.next_due_at(view.sql) or math.inf) - view.now
            free_at = max(statuses.paused_until(view.sql), self._next_turn_at(row))
            if free_at > view.now:
                return free_at - view.now
            slot = statuses.slot_of(row)
            says = statuses.says_in(view.sql, slot)
        if Status.model_validate(row.wanted).is_green:  # it may have waited: is it still true?
            for say in says:
                publish(self._services, say.product, say.version, self._leads)
        if begun := self._begin(slot):
            self._request(slot, begun)
        return 0

    def _next_turn_at(self, row: Row) -> float:
        if len(self._asked_at) == self._asked_at.maxlen and not row.may_be_green:
            return max(self._asked_at[0] + 3600, self._asked_at[-1] + _GAP_S)
        return self._asked_at[-1] + _GAP_S if self._asked_at else 0

    def _begin(self, slot: Slot) -> Row | None:
        """Forgets what was sent: after a crash from here on, GitHub may show either status."""
        with self._services.change("publisher") as change:
            row = statuses.get(change.sql, slot)
            if not (row and row.due_at is not None and self._leads(change)):
                return None
            turns_green = Status.model_validate(row.wanted).is_green and not slot.is_abbreviated
            may_be_green = row.may_be_green or turns_green
            statuses.change(
                change.sql, slot, sent=None, may_be_green=may_be_green, turn=row.turn + 1
            )
            return row

    def _request(self, slot: Slot, before: Row) -> None:
        self._asked_at.append(self._services.clock())
        try:
            if slot.is_abbreviated:
                self._spell_out(slot)
            else:
                self._post(slot, before)
        except DeliveryError as error:
            log.warning("status not posted", **slot._asdict(), error=str(error))
            with self._services.change("publisher") as change:
                self._note_failure(change, slot, before, error)
        else:
            self._limits_in_a_row = 0

    def _spell_out(self, slot: Slot) -> None:
        full = slot._replace(commit=self._github.full_hash(slot))
        with self._services.change("publisher") as change:
            statuses.remove(change.sql, slot)
            restate(change, full)

    def _post(self, slot: Slot, before: Row) -> None:
        status = Status.model_validate(before.wanted)
        self._github.post(slot, status, self._services.settings.publishing.link(status.page))
        with self._services.change("publisher") as change:
            row = statuses.get(change.sql, slot) or before
            statuses.change(change.sql, slot, posts=row.posts + 1, failures=0, error=None)
            if row.turn != before.turn + 1:
                _post_again(change, slot, row)
                return
            due_at = None if row.wanted == before.wanted else change.now
            shown = {"sent": before.wanted, "may_be_green": status.is_green}
            statuses.change(change.sql, slot, due_at=due_at, **shown)

    def _note_failure(self, change: Change, slot: Slot, before: Row, error: DeliveryError) -> None:
        row = statuses.get(change.sql, slot) or before
        if row.turn != before.turn + 1:
            _post_again(change, slot, row)
            return
        asked_s = min(error.wait_s or 0, MAX_WAIT_S)
        due_at: float | None = change.now + max(asked_s, backoff_s(row.failures))
        if isinstance(error, RateLimitedError):
            unasked_s = backoff_s(self._limits_in_a_row, first_s=60, longest_s=900)
            statuses.pause(change.sql, change.now + (asked_s if asked_s > 0 else unasked_s))
            self._limits_in_a_row += 1
            due_at = change.now
        elif not isinstance(error, RejectedError):
            statuses.pause(change.sql, change.now + backoff_s(0))
        elif not before.may_be_green:  # one that may be green is never left at that
            due_at = None
        # A refused request changed nothing. One that got no answer may have.
        is_refusal = isinstance(error, RateLimitedError | RejectedError)
        statuses.change(
            change.sql,
            slot,
            due_at=due_at,
            failures=row.failures + 1,
            error=str(error),
            may_be_green=before.may_be_green if is_refusal else row.may_be_green,
        )
        if isinstance(error, RejectedError) and str(error) != row.error:
            for candidate in {
                it.document["candidate"] for it in statuses.says_in(change.sql, slot)
            }:
                change.record("status refused", f"{slot.context}: {error}", candidate=candidate)


def _post_again(change: Change, slot: Slot, row: Row) -> None:
    """A new leader posted meanwhile, and there is no telling which request GitHub took last."""
    unknown = {"sent": None, "may_be_green": True, "turn": row.turn + 1}
    statuses.change(change.sql, slot, due_at=change.now, **unknown)
