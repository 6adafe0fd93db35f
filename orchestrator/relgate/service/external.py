"""Results that another system posts."""

from typing import Annotated, Literal

from relgate.core.candidate import Line
from relgate.core.documents import AnyCase, Written, matching
from relgate.core.errors import ConflictError
from relgate.core.jobs import State
from relgate.core.outcome import Outcome, fault
from relgate.core.units import some
from relgate.service import transitions
from relgate.service.attempting import remember_failure
from relgate.service.context import Change
from relgate.service.lookups import find_job, find_open_candidate, stored_faults
from relgate.service.selection import select_jobs
from relgate.service.settling import after_finishing
from relgate.store import attempts
from relgate.store.rows import Row
from relgate_worker.protocol.message import Blame


class ExternalResult(Written):
    result: Annotated[Literal["passed", "failed"], AnyCase]
    message: Line = ""
    url: Annotated[str, matching(r"https?://[!-~]{1,2000}", "an http(s) URL")] | None = None


class SuiteResult(ExternalResult):
    suite: Line
    target: Line | None = None


def post_for_suite(change: Change, candidate: str, posted: SuiteResult) -> Row:
    row = find_open_candidate(change, candidate)
    if posted.suite.lower().startswith(f"{row.id}-"):
        return post_for_job(change, posted.suite, posted)
    selected = select_jobs(change, row, posted.suite, posted.target)
    if len(selected) > 1:
        names = some([f"{job.id} ({job.name})" for job in selected])
        raise ConflictError(
            f"that is {len(selected)} jobs; name a target, or as the suite one of {names}"
        )
    return post_for_job(change, selected[0].id, posted)


def post_for_job(change: Change, job_id: str, posted: ExternalResult) -> Row:
    """Each post is an attempt, so a pass that follows a failure shows as one after a retry."""
    job = find_job(change, job_id)
    find_open_candidate(change, job.candidate)
    if not job.external:
        raise ConflictError(f"relgate runs {job.suite} itself; the plan lacks `external: true`")
    if job.state == State.NOT_RUN:
        raise ConflictError(f"{job.name} {job.note}; retry or waive that, then post again")
    told = " ".join(filter(None, (posted.message, posted.url)))
    message = f"{change.actor} posted a failure: {told}".removesuffix(": ")
    failure = fault(Blame.CANDIDATE, "external-failure", message)
    outcome = Outcome(() if posted.result == "passed" else (failure,))
    number = job.attempts + 1
    attempts.add(
        change.sql,
        id=f"{job.id}.{number}",
        job=job.id,
        candidate=job.candidate,
        number=number,
        host=f"posted by {change.actor}",
        devices=(),
        weight=0,
        simulated=False,
        state=outcome.state,
        faults=stored_faults(outcome),
        report={"notes": [told] if told else []},
        **dict.fromkeys(("assigned_at", "claimed_at", "ended_at", "released_at"), change.now),
    )
    cause = f"{posted.result} {told}".strip()
    change.record("result posted", cause, candidate=job.candidate, job=job.id, audited=True)
    remember_failure(change, job, outcome)
    transitions.finish(change, job, outcome, attempts=number, assignments=number)
    after_finishing(change, job, outcome)
    return job
