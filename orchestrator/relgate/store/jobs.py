"""Jobs, and the queues that they form."""

from collections.abc import Collection, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

from sqlalchemy import (
    ColumnElement,
    Connection,
    Executable,
    Update,
    bindparam,
    func,
    insert,
    select,
    text,
    union_all,
    update,
)

from relgate.core.jobs.evidence import Evidence
from relgate.core.jobs.job import UNFINISHED
from relgate.core.jobs.outcome import Outcome
from relgate.core.jobs.states import JOB_TRANSITIONS, IllegalTransitionError, State
from relgate.core.plans.candidate import Candidate
from relgate.store.job_records import (
    Backlog,
    FlakyJob,
    GateJob,
    JobDeadline,
    JobDefinition,
    JobQueue,
    JobState,
    LastRun,
    NewJob,
    QueueHead,
    RequirementColumns,
    StateCount,
)
from relgate.store.json_columns import JsonObject, faults_json
from relgate.store.records import JobRecord
from relgate.store.rows import Query, Record, hash_of, matching, query, state_is_none_of
from relgate.store.tables import candidates, jobs, last_runs

_BATCH = 500
_JOBS = query(JobRecord, jobs)
_BY_ID = _JOBS.where(jobs.c.id == bindparam("job"))
_OVERDUE = query(JobDeadline, jobs).where(jobs.c.deadline_at <= bindparam("now"))
_IN_QUEUE = [jobs.c[name] == bindparam(name) for name in ("state", "candidate", "demand_key")]
_HEAD = (
    query(QueueHead, jobs)
    .where(*_IN_QUEUE)
    .order_by(jobs.c.urgency.desc())
    .limit(bindparam("most"))
)
_TAIL = query(QueueHead, jobs).where(*_IN_QUEUE).order_by(jobs.c.urgency).limit(bindparam("most"))
_WITH_OTHER_NOTE = query(JobDeadline, jobs).where(*_IN_QUEUE, jobs.c.note != bindparam("note"))
_COUNTS = (
    query(StateCount, jobs, jobs=func.count())
    .where(jobs.c.candidate.in_(bindparam("ids", expanding=True)))
    .group_by(jobs.c.candidate, jobs.c.state)
)
_REQUIRED_UNFINISHED = (
    select(jobs.c.id)
    .where(jobs.c.candidate == bindparam("candidate"), jobs.c.required)
    .where(jobs.c.state.in_(UNFINISHED))
    .limit(1)
)
_RECORD_RUN = text(
    "INSERT INTO last_runs (product, variant, channel, key_hash, duration_s, failed) "
    "SELECT product, variant, channel, :key_hash, :duration_s, :failed "
    "FROM candidates WHERE id = :candidate ON CONFLICT (product, variant, channel, key_hash) "
    "DO UPDATE SET failed = excluded.failed, "
    "duration_s = coalesce(excluded.duration_s, last_runs.duration_s)"
)


class JobFilter(NamedTuple):
    """None matches every job."""

    suite: str | None = None
    target: str | None = None


def get(sql: Connection, job: str) -> JobRecord | None:
    return _BY_ID.first(sql, job=job)


def one(sql: Connection, job: str) -> JobRecord:
    return _BY_ID.one(sql, job=job)


# The type checker would lose the record's type through `functools.cache`.
_QUERIES: dict[type, Query[Any]] = {}


def _in_plan_order(record: type[Record]) -> Query[Record]:
    if record not in _QUERIES:
        own = query(record, jobs).where(jobs.c.candidate == bindparam("candidate"))
        _QUERIES[record] = own.order_by(jobs.c.position)
    return _QUERIES[record]


def of_candidate(sql: Connection, candidate: str, record: type[Record]) -> list[Record]:
    return _in_plan_order(record).all(sql, candidate=candidate)


def in_states(
    sql: Connection, candidate: str, states: Collection[State], record: type[Record]
) -> list[Record]:
    return _in_plan_order(record).where(jobs.c.state.in_(states)).all(sql, candidate=candidate)


def selected(sql: Connection, candidate: str, wanted: JobFilter) -> list[JobRecord]:
    return _in_plan_order(JobRecord).where(*matching(jobs, wanted)).all(sql, candidate=candidate)


def needed(sql: Connection, candidate: str) -> list[GateJob]:
    """The jobs that other jobs wait for."""
    return _in_plan_order(GateJob).where(jobs.c.is_needed).all(sql, candidate=candidate)


def shards_of(sql: Connection, job: JobRecord, record: type[Record]) -> list[Record]:
    """The job and the other shards of its run."""
    same = (jobs.c.suite == job.suite, jobs.c.target == job.target, jobs.c.group == job.group)
    return _in_plan_order(record).where(*same).all(sql, candidate=job.candidate)


def verdict_sample(sql: Connection, candidate: str) -> list[GateJob]:
    """Every job that has gone wrong, and one of each set of others that the gate treats alike."""
    return [*map(GateJob._make, sql.execute(_verdict_sample(), {"candidate": candidate}))]


@cache
def _verdict_sample() -> Executable:
    own = jobs.c.candidate == bindparam("candidate")
    is_plain = jobs.c.state.in_((*UNFINISHED, State.PASSED)) & jobs.c.failed_before.is_(None)
    samples = select(func.min(jobs.c.id)).where(own, is_plain)
    samples = samples.group_by(jobs.c.state, jobs.c.required, jobs.c.simulated)
    columns = query(GateJob, jobs).statement
    return union_all(columns.where(own, ~is_plain), columns.where(jobs.c.id.in_(samples)))


def _any(sql: Connection, candidate: str, *conditions: ColumnElement[bool]) -> bool:
    found = select(jobs.c.id).where(jobs.c.candidate == candidate, *conditions)
    return sql.scalar(found.limit(1)) is not None


def is_run_unfinished(sql: Connection, job: JobRecord) -> bool:
    """Whether any job of this job's suite and target has not ended."""
    same = (jobs.c.suite == job.suite, jobs.c.target == job.target)
    return _any(sql, job.candidate, *same, jobs.c.state.in_(UNFINISHED))


def any_required_is_unfinished(sql: Connection, candidate: str) -> bool:
    return sql.scalar(_REQUIRED_UNFINISHED, {"candidate": candidate}) is not None


def any_simulated(sql: Connection, candidate: str) -> bool:
    return _any(sql, candidate, jobs.c.simulated)


def any_required_has_failed(sql: Connection, candidate: str) -> bool:
    """A failure counts even if a later attempt passed."""
    return _any(sql, candidate, jobs.c.required, jobs.c.failed_before.is_not(None))


def queues(sql: Connection, state: State = State.QUEUED) -> list[JobQueue]:
    """The oldest candidate's queues come first."""
    return _queues(state).all(sql)


@cache
def _queues(state: State) -> Query[JobQueue]:
    key = (jobs.c.candidate, jobs.c.demand_key)
    found = select(*key).filter_by(state=state).distinct().subquery()
    same = (jobs.c.state == state, *(column == found.c[column.name] for column in key))
    requirements = select(jobs.c.demand).where(*same).limit(1).scalar_subquery()
    joined = found.join(candidates, candidates.c.id == found.c.candidate)
    return (
        query(JobQueue, found, candidates, demand=requirements)
        .select_from(joined)
        .order_by(candidates.c.seq)
    )


def head_of(
    sql: Connection, queue: JobQueue, most: int, state: State = State.QUEUED
) -> list[QueueHead]:
    return _HEAD.all(
        sql, state=state, candidate=queue.candidate, demand_key=queue.demand_key, most=most
    )


def tail_of(sql: Connection, queue: JobQueue, most: int) -> list[QueueHead]:
    """The least urgent jobs, which are also the shortest."""
    return _TAIL.all(
        sql, state=State.QUEUED, candidate=queue.candidate, demand_key=queue.demand_key, most=most
    )


def queued_in(sql: Connection, queue: JobQueue) -> list[JobRecord]:
    same = (jobs.c.state == State.QUEUED, jobs.c.demand_key == queue.demand_key)
    return _in_plan_order(JobRecord).where(*same).all(sql, candidate=queue.candidate)


def with_other_note(sql: Connection, queue: JobQueue, note: str) -> list[JobDeadline]:
    return _WITH_OTHER_NOTE.all(
        sql, state=State.QUEUED, candidate=queue.candidate, demand_key=queue.demand_key, note=note
    )


def overdue(sql: Connection, now: float) -> list[JobDeadline]:
    return _OVERDUE.all(sql, now=now)


def count_by_state(sql: Connection, ids: Collection[str]) -> list[StateCount]:
    return _COUNTS.all(sql, ids=[*ids])


def backlog(sql: Connection) -> list[Backlog]:
    """One record for each state of the jobs that have not ended. Trial runs are left out."""
    counts = query(
        Backlog,
        jobs,
        jobs=func.count(),
        with_deadline=func.count(jobs.c.deadline_at),
        first_queued_at=func.min(jobs.c.queued_at),
    )
    unfinished = counts.where(jobs.c.state.in_(UNFINISHED), jobs.c.trial_inputs.is_(None))
    return unfinished.group_by(jobs.c.state).all(sql)


def flaky(sql: Connection, ids: Collection[str]) -> list[FlakyJob]:
    """The jobs of these candidates that passed after failing."""
    passed = query(FlakyJob, jobs).where(jobs.c.candidate.in_(ids), jobs.c.state == State.PASSED)
    return passed.where(jobs.c.failed_before.is_not(None)).all(sql)


def last_runs_of(sql: Connection, candidate: Candidate) -> dict[int, LastRun]:
    """The keys are the hashes of the jobs' keys."""
    found = query(LastRun, last_runs).where(
        last_runs.c.product == candidate.product,
        last_runs.c.variant == candidate.variant,
        last_runs.c.channel == candidate.channel,
    )
    return {run.key_hash: run for run in found.all(sql)}


def record_run(sql: Connection, job: JobRecord, duration_s: float, failed: bool) -> None:
    which = {"candidate": job.candidate, "key_hash": hash_of(job.key)}
    # A job that fails early does not show how long it takes to pass.
    sql.execute(
        _RECORD_RUN, which | {"failed": failed, "duration_s": None if failed else duration_s}
    )


def add(sql: Connection, candidate: str, new: Sequence[NewJob]) -> None:
    def row(job: NewJob) -> dict[str, object]:
        values = job._asdict() | job.definition._asdict()
        del values["definition"]
        return values | {
            "id": f"{candidate}-{job.position}",
            "candidate": candidate,
            "state": State.WAITING,
        }

    for start in range(0, len(new), _BATCH):
        sql.execute(insert(jobs), [*map(row, new[start : start + _BATCH])])


def set_state(
    sql: Connection,
    ids: Sequence[str],
    state: State,
    reason: str | None = None,
    note: str = "",
    deadline_at: float | None = None,
) -> None:
    _move(sql, ids, state, reason=reason, note=note, deadline_at=deadline_at)


def enqueue(
    sql: Connection, ids: Sequence[str], note: str, requirements: RequirementColumns, now: float
) -> None:
    _move(
        sql,
        ids,
        State.QUEUED,
        reason="awaits-host",
        note=note,
        queued_at=now,
        **requirements._asdict(),
    )


def start(
    sql: Connection,
    job: str,
    note: str,
    *,
    host: str,
    gpus: Sequence[str],
    simulated: bool,
    assignments: int,
) -> None:
    _move(
        sql,
        [job],
        State.RUNNING,
        note=note,
        host=host,
        gpus=gpus,
        simulated=simulated,
        assignments=assignments,
    )


def finish(sql: Connection, job: str, outcome: Outcome) -> None:
    _move(
        sql,
        [job],
        outcome.state,
        reason=outcome.reason,
        note=outcome.message,
        faults=faults_json(outcome),
    )


def reset_for_retry(sql: Connection, job: JobRecord, only_tests: JsonObject | None = None) -> None:
    _move(
        sql,
        [job.id],
        State.WAITING,
        attempts_when_asked=job.attempts,
        only_tests=only_tests,
        may_reuse=None if job.may_reuse is None else False,
        reused_from=None,
    )


def set_reuse_key(sql: Connection, job: str, key: str) -> None:
    _update(sql, [job], reuse_key=key)


def set_ran_on(sql: Connection, job: str, ran_on: str | None) -> None:
    _update(sql, [job], ran_on=ran_on)


def rule_out_reuse(sql: Connection, ids: Sequence[str]) -> None:
    _update(sql, ids, may_reuse=False)


def copy_result(sql: Connection, job: JobRecord, original: JobRecord) -> None:
    copied = ("host", "gpus", "env", "simulated", "image_digest", "tests_run", "tests_skipped")
    values = {name: getattr(original, name) for name in (*copied, "evidence")}
    values |= {"attempts": 1, "assignments": job.assignments + 1}
    _update(sql, [job.id], may_reuse=False, reused_from=original.id, **values)


def redefine(sql: Connection, job: str, definition: JobDefinition) -> None:
    _update(sql, [job], **definition._asdict())


def set_inputs(sql: Connection, ids: Sequence[str], inputs_key: str, archives: str) -> None:
    _update(sql, ids, inputs_key=inputs_key, archives=archives)


def set_requirements(sql: Connection, job: str, requirements: RequirementColumns) -> None:
    _update(sql, [job], **requirements._asdict())


def set_deadline(sql: Connection, job: str, deadline_at: float) -> None:
    _update(sql, [job], deadline_at=deadline_at)


def explain_wait(sql: Connection, ids: Sequence[str], note: str, deadline_at: float | None) -> None:
    _update(sql, ids, note=note, deadline_at=deadline_at)


def set_failed_before(sql: Connection, job: str, names: Sequence[str]) -> None:
    _update(sql, [job], failed_before=names)


def record_claim(sql: Connection, job: str, number: int, deadline_at: float) -> None:
    _update(sql, [job], attempts=number, deadline_at=deadline_at)


def record_report(
    sql: Connection,
    job: str,
    *,
    env: Mapping[str, str],
    image_digest: str | None,
    tests_run: int | None,
    tests_skipped: int | None,
    evidence: Evidence,
) -> None:
    _update(
        sql,
        [job],
        env=env,
        image_digest=image_digest,
        tests_run=tests_run,
        tests_skipped=tests_skipped,
        evidence=evidence.model_dump(mode="json", exclude_defaults=True) or None,
    )


def record_external_result(
    sql: Connection,
    job: str,
    number: int,
    *,
    tests_run: int,
    tests_skipped: int,
    evidence: Evidence | None,
) -> None:
    _update(
        sql,
        [job],
        attempts=number,
        assignments=number,
        tests_run=tests_run,
        tests_skipped=tests_skipped,
        evidence=evidence.model_dump(mode="json") if evidence else None,
    )


def _move(sql: Connection, ids: Sequence[str], state: State, **values: object) -> None:
    cleared = {"reason": None, "note": "", "faults": None, "deadline_at": None}
    _update(sql, ids, state, **cleared | values)


def _update(
    sql: Connection, ids: Sequence[str], state: State | None = None, **values: object
) -> None:
    """Every change to a job comes here. The stored state is checked, as a record may be stale."""
    if state:
        values["state"] = state
    for first in range(0, len(ids), _BATCH):
        batch = ids[first : first + _BATCH]
        which = {"job": batch[0]} if len(batch) == 1 else {"ids": batch}
        changed = sql.execute(_update_to(state, len(batch) == 1), which | values).rowcount
        if state and changed < len(batch):
            found = query(JobState, jobs).where(jobs.c.id.in_(batch)).all(sql)
            # The jobs that did move are in the new state now, so they sort last.
            stuck = min(found, key=lambda job: job.state is state)
            raise IllegalTransitionError(f"the job {stuck.id}", stuck.state, state)


@cache
def _update_to(state: State | None, is_single: bool) -> Update:
    which = jobs.c.id == bindparam("job") if is_single else jobs.c.id.in_(bindparam("ids"))
    illegal = [before for before, after in JOB_TRANSITIONS.items() if state and state not in after]
    return update(jobs).where(which, state_is_none_of(illegal))
