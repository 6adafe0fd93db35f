"""Retrying and cancelling."""

from collections.abc import Sequence

from relgate.core.errors import ConflictError
from relgate.core.jobs import FAULTY, UNFINISHED, State
from relgate.core.readiness import PartState
from relgate.service import transitions
from relgate.service.context import Change
from relgate.service.intake import pin_again
from relgate.service.lookups import find_candidate, find_job, find_open_candidate
from relgate.service.selection import select_jobs
from relgate.service.settling import settle
from relgate.store import candidates, jobs, restoring
from relgate.store.rows import Row

_WENT_WRONG = (*FAULTY, State.CANCELLED)


def retry_job(change: Change, job_id: str) -> Row:
    job = find_job(change, job_id)
    find_open_candidate(change, job.candidate)
    if job.state in UNFINISHED:
        raise ConflictError(f"{job.id} is still {job.state}; it can be retried once it has ended")
    if job.state == State.NOT_RUN:
        raise ConflictError(f"{job.id} {job.note}; retry or waive that, and this job follows")
    _retry(change, job.candidate, [job])
    return job


def retry_many(
    change: Change, candidate: str, suite: str | None, target: str | None, failed_only: bool
) -> list[str]:
    row = find_open_candidate(change, candidate)
    states = _WENT_WRONG if failed_only else (*_WENT_WRONG, State.PASSED)
    chosen = [job for job in select_jobs(change, row, suite, target) if job.state in states]
    pin_again(change, row.id, [PartState.BROKEN])
    _retry(change, row.id, chosen)
    return [job.id for job in chosen]


def _retry(change: Change, candidate: str, rows: Sequence[Row]) -> None:
    for job in rows:
        change.record("retry", f"it was {job.state}", candidate=candidate, job=job.id, audited=True)
        transitions.move(change, [job], State.WAITING, attempts_when_asked=job.attempts)
    settle(change, candidate)


def cancel(change: Change, candidate: str) -> str:
    row = find_candidate(change, candidate)
    if not row.cancelled_by:
        candidates.change(change.sql, row.id, cancelled_by=change.actor)
        change.record("cancelled", candidate=row.id, audited=True)
        rest = jobs.of_candidate(change.sql, row.id, "id", "candidate", "state", states=UNFINISHED)
        transitions.cancel(change, row.id, rest, "cancelled", f"stopped by {change.actor}")
    return str(row.id)


def confirm(change: Change, named: Sequence[str] | None) -> list[str]:
    """Ends the doubt that a restore casts on these candidates; with None, on all."""
    confirmed = []
    for candidate in restoring.in_doubt(change.sql) if named is None else named:
        row = find_candidate(change, candidate)
        if row.in_doubt_since:
            candidates.change(change.sql, row.id, in_doubt_since=None)
            change.record("confirmed", "after a restore", candidate=row.id, audited=True)
            confirmed.append(row.id)
    return confirmed
