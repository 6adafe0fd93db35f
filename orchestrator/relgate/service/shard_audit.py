"""Once all the shards of a run have reported, judging them together."""

from relgate.core.jobs import FAULTY, State
from relgate.core.outcome import TEST_FAILED, Outcome, counted_cases
from relgate.core.shards import ShardResult, audit
from relgate.service import transitions
from relgate.service.context import Change
from relgate.service.lookups import outcome_of
from relgate.store import attempts, cases, jobs
from relgate.store.rows import Row
from relgate_worker.protocol.reports import Case


def audit_shards(change: Change, job: Row) -> Outcome | None:
    """Gives the job's new outcome, if the audit could be made."""
    shards = jobs.of_candidate(change.sql, job.candidate, suite=job.suite, group=job.group)
    if any(shard.state not in (State.PASSED, *FAULTY) or not shard.attempts for shard in shards):
        return None
    newest = [attempts.of_job(change.sql, shard.id, with_reports=True)[-1] for shard in shards]
    # A shard that broke off blocks by itself, and its gaps say nothing of the others.
    reasons = {fault.reason for attempt in newest for fault in outcome_of(attempt).problems}
    if not reasons <= {TEST_FAILED, "cut-short"} or any(it.reason == "no-host" for it in shards):
        return None
    mismatch = audit(job.suite, [_result(change, attempt) for attempt in newest])
    outcomes = {}
    for shard, attempt in zip(shards, newest, strict=True):
        outcomes[shard.id] = Outcome((*outcome_of(attempt).problems, *filter(None, [mismatch])))
        transitions.finish(change, shard, outcomes[shard.id])
    return outcomes[job.id]


def _result(change: Change, attempt: Row) -> ShardResult:
    rows = cases.of_attempt(change.sql, attempt.seq)
    found = (Case(name=row.name, status=row.status, wrapper=row.wrapper) for row in rows)
    listed = attempt.report.get("listed_tests") or ()
    return ShardResult(listed, [case.name for case in counted_cases(found)])
