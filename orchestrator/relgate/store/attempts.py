"""Attempts, and the leases that they hold."""

from collections import Counter
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

from sqlalchemy import Connection, Update, bindparam, func, insert, or_, select, update

from relgate.core.jobs.external_order import Post
from relgate.core.jobs.outcome import Outcome
from relgate.core.jobs.states import ATTEMPT_TRANSITIONS, AttemptState, IllegalTransitionError
from relgate.store.json_columns import JsonObject, ReportJson, faults_json
from relgate.store.records import AttemptRecord, JobRecord
from relgate.store.rows import query, state_is_none_of
from relgate.store.tables import attempts, hosts, jobs, leases
from relgate_worker.protocol.reports import Report


class ClaimedAttempt(NamedTuple):
    """An attempt that its host has claimed, with its report."""

    seq: int
    id: str
    candidate: str
    number: int
    host: str
    devices: Sequence[str]
    simulated: bool
    state: AttemptState
    lost: bool
    claimed_at: float
    ended_at: float | None
    released_at: float | None
    faults: Sequence[JsonObject] | None
    baseline: str | None
    report: ReportJson | None
    removed_at: float | None
    reused_from: str | None
    only_tests: JsonObject | None


class AttemptFilesState(NamedTuple):
    id: str
    removed_at: float | None


class AttemptResult(NamedTuple):
    job: str
    target: str | None
    host: str
    state: AttemptState


class Lease(NamedTuple):
    """A lease, with its attempt's number and state and its job's name."""

    attempt: str
    device: str
    host: str
    acquired_at: float
    released_at: float | None
    job: str
    number: int | None
    state: AttemptState
    name: str


_STORED_APART: dict[str, Any] = {"results": {"cases"}, "file_facts": True}
_HOLDING = attempts.c.released_at.is_(None)
_ATTEMPTS = query(AttemptRecord, attempts, reported=attempts.c.report.is_not(None))
_BY_ID = _ATTEMPTS.where(attempts.c.id == bindparam("attempt"))
_CLAIMED = (attempts.c.job == bindparam("job"), attempts.c.number.is_not(None))
_OF_JOB = _ATTEMPTS.where(*_CLAIMED).order_by(attempts.c.number)
_WITH_REPORTS = query(ClaimedAttempt, attempts).where(*_CLAIMED).order_by(attempts.c.number)
_ALL_HOLDING = _ATTEMPTS.where(_HOLDING)
_HOLDING_FOR_JOB = _ALL_HOLDING.where(attempts.c.job == bindparam("job"))
_HOLDING_FOR_CANDIDATE = _ALL_HOLDING.where(attempts.c.candidate == bindparam("candidate"))
_HOLDING_ON_HOST = _ALL_HOLDING.where(attempts.c.host == bindparam("host"))
_UNCLAIMED = _ALL_HOLDING.where(
    attempts.c.state == AttemptState.ASSIGNED, attempts.c.sent_at <= bindparam("sent_before")
)
_ON_SILENT_HOSTS = _ALL_HOLDING.select_from(
    attempts.join(hosts, hosts.c.name == attempts.c.host)
).where(attempts.c.state == AttemptState.RUNNING, hosts.c.last_seen < bindparam("seen_before"))
_WEIGHTS = select(attempts.c.candidate, attempts.c.weight).where(_HOLDING, ~attempts.c.lost)
_LAST_RELEASE = select(func.max(attempts.c.released_at)).where(
    attempts.c.candidate == bindparam("candidate")
)
_ADD, _LEASE = insert(attempts).inline(), insert(leases)
_RELEASE = update(leases).where(
    leases.c.attempt == bindparam("holder"), leases.c.released_at.is_(None)
)


def get(sql: Connection, attempt: str) -> AttemptRecord | None:
    return _BY_ID.first(sql, attempt=attempt)


def of_job(sql: Connection, job: str) -> list[AttemptRecord]:
    """The attempts that were claimed, oldest first."""
    return _OF_JOB.all(sql, job=job)


def with_reports(sql: Connection, job: str) -> list[ClaimedAttempt]:
    """The attempts that were claimed, oldest first."""
    return _WITH_REPORTS.all(sql, job=job)


def holding(sql: Connection) -> list[AttemptRecord]:
    """An attempt is holding until it is released. Until then it may have a container."""
    return _ALL_HOLDING.all(sql)


def holding_for_job(sql: Connection, job: str) -> list[AttemptRecord]:
    return _HOLDING_FOR_JOB.all(sql, job=job)


def holding_for_candidate(sql: Connection, candidate: str) -> list[AttemptRecord]:
    return _HOLDING_FOR_CANDIDATE.all(sql, candidate=candidate)


def holding_on_host(sql: Connection, host: str) -> list[AttemptRecord]:
    return _HOLDING_ON_HOST.all(sql, host=host)


def handed_over_after(sql: Connection, host: str, reported: Sequence[str]) -> Sequence[str]:
    """The holding attempts that were claimed in the same write as one of these was released."""
    earlier = attempts.alias()
    moments = select(earlier.c.released_at).where(
        earlier.c.id.in_(reported), earlier.c.host == host
    )
    linked = (_HOLDING, attempts.c.host == host, attempts.c.claimed_at.in_(moments))
    return sql.scalars(select(attempts.c.id).where(*linked).order_by(attempts.c.seq)).all()


def weight_by_candidate(sql: Connection) -> dict[str, int]:
    """A lost attempt does not count, because its host may never return."""
    # With GROUP BY, SQLite would walk the index of candidates through the whole history.
    weights: Counter[str] = Counter()
    for candidate, weight in sql.execute(_WEIGHTS):
        weights[candidate] += weight
    return weights


def last_release(sql: Connection, candidate: str) -> float | None:
    released_at: float | None = sql.scalar(_LAST_RELEASE, {"candidate": candidate})
    return released_at


def unclaimed(sql: Connection, sent_before: float) -> list[AttemptRecord]:
    return _UNCLAIMED.all(sql, sent_before=sent_before)


def running_on_silent_hosts(sql: Connection, seen_before: float) -> list[AttemptRecord]:
    return _ON_SILENT_HOSTS.all(sql, seen_before=seen_before)


def released_before(sql: Connection, candidate: str, when: float) -> list[AttemptFilesState]:
    own = query(AttemptFilesState, attempts).where(attempts.c.candidate == candidate)
    return own.where(attempts.c.released_at < when).all(sql)


def leases_since(sql: Connection, since: float) -> list[Lease]:
    """Live leases, and those released after `since`, oldest first."""
    found = query(Lease, leases, attempts, jobs).select_from(leases.join(attempts).join(jobs))
    recent = or_(leases.c.released_at.is_(None), leases.c.released_at > since)
    return found.where(recent).order_by(leases.c.acquired_at).all(sql)


def judged(sql: Connection, candidate: str) -> list[AttemptResult]:
    """The attempts that passed or failed."""
    found = query(AttemptResult, attempts, jobs).select_from(attempts.join(jobs))
    ended = attempts.c.state.in_((AttemptState.PASSED, AttemptState.FAILED))
    return found.where(attempts.c.candidate == candidate, ended).all(sql)


def assign(
    sql: Connection,
    attempt: str,
    job: JobRecord,
    *,
    host: str,
    devices: Sequence[str],
    simulated: bool,
    now: float,
    expected_at: float,
) -> None:
    """Add an attempt, and lease its GPUs."""
    _insert(
        sql,
        attempt,
        job,
        AttemptState.ASSIGNED,
        host=host,
        devices=devices,
        weight=max(1, len(devices)),
        simulated=simulated,
        assigned_at=now,
        sent_at=now,
        expected_at=expected_at,
    )
    lease = {"attempt": attempt, "host": host, "acquired_at": now}
    if devices:
        sql.execute(_LEASE, [lease | {"device": device} for device in devices])


def add_external(
    sql: Connection,
    job: JobRecord,
    number: int,
    outcome: Outcome,
    post: Post,
    *,
    actor: str,
    note: str,
    now: float,
) -> None:
    _insert(
        sql,
        f"{job.id}.{number}",
        job,
        AttemptState(outcome.state),
        number=number,
        host=f"posted by {actor}",
        devices=(),
        weight=0,
        simulated=False,
        faults=faults_json(outcome),
        report={"notes": [note] if note else [], "post": post._asdict()},
        **dict.fromkeys(("assigned_at", "claimed_at", "ended_at", "released_at"), now),
    )


def add_reused(sql: Connection, job: JobRecord, original: ClaimedAttempt, now: float) -> int:
    """Adds a first attempt that repeats the original's report, and returns its `seq`."""
    _insert(
        sql,
        attempt := f"{job.id}.{job.assignments + 1}",  # A restore skips numbers.
        job,
        AttemptState.PASSED,
        number=1,
        host=original.host,
        devices=original.devices,
        weight=0,
        simulated=original.simulated,
        report=original.report,
        reused_from=original.id,
        **dict.fromkeys(("assigned_at", "claimed_at", "ended_at", "released_at"), now),
    )
    return _BY_ID.one(sql, attempt=attempt).seq


def claim(
    sql: Connection,
    attempt: str,
    number: int,
    now: float,
    baseline: str | None = None,
    only_tests: JsonObject | None = None,
) -> None:
    _update(
        sql,
        attempt,
        AttemptState.RUNNING,
        number=number,
        claimed_at=now,
        baseline=baseline,
        only_tests=only_tests,
    )


def end(sql: Connection, attempt: str, outcome: Outcome, now: float, *, lost: bool = False) -> None:
    """The attempt keeps its leases."""
    _update(
        sql,
        attempt,
        AttemptState(outcome.state),
        faults=faults_json(outcome),
        ended_at=now,
        lost=lost,
    )


def cancel(sql: Connection, attempt: str, now: float) -> None:
    """The attempt keeps its leases."""
    _update(sql, attempt, AttemptState.CANCELLED, ended_at=now)


def reinstate(sql: Connection, attempt: str) -> None:
    _update(sql, attempt, AttemptState.RUNNING, lost=False, faults=None, ended_at=None)


def withdraw(sql: Connection, attempt: AttemptRecord, now: float) -> None:
    _release(sql, attempt, now, AttemptState.WITHDRAWN, ended_at=now)


def release_with_report(
    sql: Connection, attempt: AttemptRecord, report: Report, outcome: Outcome | None, now: float
) -> None:
    """Without an outcome, the attempt keeps the state that it has."""
    if report.listed_tests:  # The listing is stored with the cases.
        report = report.model_copy(update={"listed_tests": None})
    stored = report.model_dump(mode="json", exclude=_STORED_APART, exclude_defaults=True)
    if outcome is None:
        _release(sql, attempt, now, report=stored)
        return
    _release(
        sql,
        attempt,
        now,
        AttemptState(outcome.state),
        report=stored,
        faults=faults_json(outcome),
        ended_at=now,
    )


def release_without_report(sql: Connection, attempt: AttemptRecord, now: float) -> None:
    _release(sql, attempt, now, lost=False)


def set_sent_at(sql: Connection, attempt: str, now: float) -> None:
    _update(sql, attempt, sent_at=now)


def set_absent_since(sql: Connection, attempt: str, since: float | None) -> None:
    _update(sql, attempt, absent_since=since)


def mark_files_removed(sql: Connection, attempt: str, now: float) -> None:
    _update(sql, attempt, removed_at=now)


def _release(
    sql: Connection,
    attempt: AttemptRecord,
    now: float,
    state: AttemptState | None = None,
    **values: object,
) -> None:
    _update(sql, attempt.id, state, released_at=attempt.released_at or now, **values)
    if attempt.devices:
        sql.execute(_RELEASE, {"holder": attempt.id, "released_at": now})


def _insert(
    sql: Connection, attempt: str, job: JobRecord, state: AttemptState, **values: object
) -> None:
    if state not in ATTEMPT_TRANSITIONS[None]:
        raise IllegalTransitionError(f"the attempt {attempt}", None, state)
    sql.execute(
        _ADD, {"id": attempt, "job": job.id, "candidate": job.candidate, "state": state} | values
    )


def _update(
    sql: Connection, attempt: str, state: AttemptState | None = None, **values: object
) -> None:
    """Every change to an attempt comes here. The stored state is checked, not a record's."""
    if state:
        values["state"] = state
    changed = sql.execute(_update_to(state), {"attempt": attempt, **values}).rowcount
    if state and not changed:
        before = _BY_ID.one(sql, attempt=attempt).state
        raise IllegalTransitionError(f"the attempt {attempt}", before, state)


@cache
def _update_to(state: AttemptState | None) -> Update:
    illegal = [it for it in AttemptState if state and state not in ATTEMPT_TRANSITIONS[it]]
    return update(attempts).where(attempts.c.id == bindparam("attempt"), state_is_none_of(illegal))
