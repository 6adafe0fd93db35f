"""Every way in which a job's state changes."""

from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any

from relgate.core.demand import Demand
from relgate.core.documents import digest_of
from relgate.core.jobs import State
from relgate.core.outcome import Outcome
from relgate.service.context import Change
from relgate.service.lookups import stored_faults
from relgate.store import attempts, jobs
from relgate.store.attempts import AttemptState
from relgate.store.rows import Row


def move(
    change: Change,
    rows: Sequence[Row],
    state: State,
    reason: str | None = None,
    note: str = "",
    **values: Any,
) -> None:
    cleared = {"faults": None, "deadline_at": None}
    standing = cleared | {"state": state, "reason": reason, "note": note} | values
    jobs.change(change.sql, [row.id for row in rows], **standing)
    for row in rows:
        change.touched.add(row.candidate)
        if row.state != state:
            change.record(f"job {state}", note, candidate=row.candidate, job=row.id)


@lru_cache(256)  # most of a candidate's jobs share a few demands
def demand_columns(demand: Demand) -> dict[str, Any]:
    stored = demand.model_dump(mode="json")
    return {"demand": stored, "demand_key": digest_of(stored)[:16]}


def queue_note(demand: Demand) -> str:
    return f"waits its turn for {demand.describe()}"


def enqueue(change: Change, rows: Sequence[Row], avoid: tuple[str, ...] = ()) -> None:
    """The jobs share one demand."""
    demand = Demand.model_validate(rows[0].demand).model_copy(update={"avoid": avoid})
    columns = demand_columns(demand) | {"queued_at": change.now}
    move(change, rows, State.QUEUED, "awaits-host", queue_note(demand), **columns)
    change.wake_scheduler()


def finish(change: Change, job: Row, outcome: Outcome, **values: Any) -> None:
    faults = stored_faults(outcome)
    move(change, [job], outcome.state, outcome.reason, outcome.message, faults=faults, **values)


def cancel(change: Change, candidate: str, rows: Sequence[Row], reason: str, note: str) -> None:
    """A running attempt keeps its GPUs until its worker reports that the container is gone."""
    move(change, rows, State.CANCELLED, reason, note)
    ids = {row.id for row in rows}
    for attempt in attempts.holding(change.sql, candidate=candidate):
        if attempt.job not in ids:
            continue
        if attempt.state == AttemptState.ASSIGNED:
            withdraw(change, attempt, note)
        elif attempt.state == AttemptState.RUNNING:
            attempts.change(change.sql, attempt.id, state=State.CANCELLED, ended_at=change.now)
            change.afterwards.append(partial(change.services.broker.call_home, attempt.host))


def withdraw(change: Change, attempt: Row, why: str) -> None:
    """Take back an attempt that is not claimed. Its host can no longer claim it."""
    ended = {"state": AttemptState.WITHDRAWN, "ended_at": change.now}
    attempts.release(change.sql, attempt, change.now, **ended)
    record_attempt(change, attempt, "attempt withdrawn", why)
    change.wake_scheduler()


def requeue(change: Change, attempt: Row, why: str, avoid_host: bool = False) -> None:
    withdraw(change, attempt, why)
    job = jobs.one(change.sql, attempt.job)
    enqueue(change, [job], (*job.demand["avoid"], *([attempt.host] if avoid_host else [])))


def record_attempt(change: Change, attempt: Row, kind: str, cause: str = "") -> None:
    about = {"candidate": attempt.candidate, "job": attempt.job, "host": attempt.host}
    change.record(kind, cause, attempt=attempt.id, **about)
