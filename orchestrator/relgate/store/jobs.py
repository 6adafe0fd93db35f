"""Jobs, and the queue that they form."""

from collections.abc import Collection, Sequence
from typing import Any

from sqlalchemy import Connection, bindparam, func, insert, select, update

from relgate.core.jobs import UNFINISHED, State
from relgate.store.rows import Row, hash_of
from relgate.store.tables import candidates, jobs, last_runs

STANDING = (
    *("id", "key", "name", "suite", "target", "required"),
    *("state", "reason", "note", "faults", "failed_before"),
)
_BY_ID = select(jobs).where(jobs.c.id == bindparam("job"))
_CHANGE = update(jobs).where(jobs.c.id == bindparam("job"))
_HEAD = (
    select(jobs.c.id, jobs.c.urgency, jobs.c.estimate_s, jobs.c.inputs_key)
    .filter_by(state=bindparam("state"), candidate=bindparam("of"), demand_key=bindparam("key"))
    .order_by(jobs.c.urgency.desc())
    .limit(bindparam("most"))
)


def get(sql: Connection, job: str) -> Row | None:
    return sql.execute(_BY_ID, {"job": job}).first()


def one(sql: Connection, job: str) -> Row:
    return sql.execute(_BY_ID, {"job": job}).one()


def add(sql: Connection, rows: Sequence[dict[str, Any]]) -> None:
    if rows:
        sql.execute(insert(jobs), rows)


def change(sql: Connection, ids: Collection[str], **values: Any) -> None:
    if ids:
        sql.execute(_CHANGE, [{"job": job, **values} for job in ids])


def of_candidate(
    sql: Connection,
    candidate: str,
    *columns: str,
    states: Collection[State] | None = None,
    **equal: object,
) -> Sequence[Row]:
    query = select(*(jobs.c[name] for name in dict.fromkeys(columns) or jobs.c.keys()))
    query = query.filter_by(candidate=candidate, **equal).order_by(jobs.c.position)
    return sql.execute(query if states is None else query.where(jobs.c.state.in_(states))).all()


def any_unfinished(sql: Connection, candidate: str, **equal: object) -> bool:
    query = select(jobs.c.id).filter_by(candidate=candidate, **equal)
    return sql.scalar(query.where(jobs.c.state.in_(UNFINISHED)).limit(1)) is not None


def lines(sql: Connection, state: State = State.QUEUED) -> Sequence[Row]:
    """One row for each candidate and demand that has jobs in this state, oldest candidate first."""
    line = (jobs.c.candidate, jobs.c.demand_key)
    found = select(*line).filter_by(state=state).distinct().subquery()
    same = (jobs.c.state == state, *(column == found.c[column.name] for column in line))
    demand = select(jobs.c.demand).where(*same).limit(1).scalar_subquery().label("demand")
    query = select(found, demand, candidates.c.priority).order_by(candidates.c.seq)
    return sql.execute(query.join(candidates, candidates.c.id == found.c.candidate)).all()


def head_of(sql: Connection, line: Row, most: int, state: State = State.QUEUED) -> Sequence[Row]:
    values = {"state": state, "of": line.candidate, "key": line.demand_key, "most": most}
    return sql.execute(_HEAD, values).all()


def not_noted(sql: Connection, line: Row, note: str) -> Sequence[Row]:
    """The queued jobs of a line whose note is not this one."""
    query = select(jobs.c.id, jobs.c.deadline_at).where(jobs.c.note != note)
    where = {"state": State.QUEUED, "candidate": line.candidate, "demand_key": line.demand_key}
    return sql.execute(query.filter_by(**where)).all()


def overdue(sql: Connection, now: float) -> Sequence[Row]:
    return sql.execute(select(jobs).where(jobs.c.deadline_at <= now)).all()


def count_by_state(sql: Connection, ids: Collection[str]) -> Sequence[Row]:
    query = select(jobs.c.candidate, jobs.c.state, func.count().label("jobs"))
    query = query.where(jobs.c.candidate.in_(ids)).group_by(jobs.c.candidate, jobs.c.state)
    return sql.execute(query).all()


def backlog(sql: Connection) -> Sequence[Row]:
    """A row for each state of the jobs that have not ended."""
    query = select(
        jobs.c.state,
        func.count().label("jobs"),
        func.count(jobs.c.deadline_at).label("with_deadline"),
        func.min(jobs.c.queued_at).label("first_queued_at"),
    )
    return sql.execute(query.where(jobs.c.state.in_(UNFINISHED)).group_by(jobs.c.state)).all()


def _series(candidate: object) -> dict[str, str]:
    return {key: getattr(candidate, key) for key in ("product", "variant", "channel")}


def last_runs_of(sql: Connection, candidate: object) -> dict[int, Row]:
    """By the hash of a job's key."""
    rows = sql.execute(select(last_runs).filter_by(**_series(candidate)))
    return {row.key_hash: row for row in rows}


def record_run(
    sql: Connection, candidate: object, key: str, duration_s: float, failed: bool
) -> None:
    where = {**_series(candidate), "key_hash": hash_of(key)}
    # A job that fails early says nothing of how long it takes to pass.
    values = {"failed": failed} if failed else {"failed": failed, "duration_s": duration_s}
    if not sql.execute(update(last_runs).filter_by(**where), values).rowcount:
        sql.execute(insert(last_runs), where | values)


def flaky(sql: Connection, ids: Collection[str]) -> Sequence[Row]:
    """The jobs of these candidates that passed after failing."""
    query = select(jobs.c.id, jobs.c.candidate, jobs.c.suite, jobs.c.target, jobs.c.failed_before)
    query = query.where(jobs.c.candidate.in_(ids), jobs.c.failed_before.is_not(None))
    return sql.execute(query.filter_by(state=State.PASSED)).all()
