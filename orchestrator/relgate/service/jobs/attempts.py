"""An attempt, from its claim to its outcome."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from relgate.core.common.errors import ConflictError
from relgate.core.jobs.evidence import ReportSummary, summary_of
from relgate.core.jobs.job import InputRequest, State
from relgate.core.jobs.outcome import Fault, Outcome, fault, judge
from relgate.core.jobs.retry import PastAttempt, next_step
from relgate.core.jobs.states import AttemptState
from relgate.service.common.context import ReadTransaction, WriteTransaction
from relgate.service.common.lookups import deadlines_of, find_candidate, inputs_of, outcome_of
from relgate.service.gate.baselines import compare_with_baseline
from relgate.service.jobs import transitions
from relgate.service.jobs.baseline_runs import baseline_job
from relgate.service.jobs.broken_gpus import protect_fleet
from relgate.service.jobs.comparing import JobComparison, compare_report, ran_on
from relgate.service.jobs.evidence import image_changed, pinned_image, store_summary
from relgate.service.jobs.partial_retries import with_earlier_results
from relgate.service.jobs.readiness import after_finishing
from relgate.service.jobs.shard_audit import audit_shards
from relgate.service.jobs.stale_passes import doubt_reused_passes, run_again
from relgate.store import attempts, candidates, cases, counters, jobs, measurements
from relgate.store.attempts import ClaimedAttempt
from relgate.store.case_storage.packing import PackedCases
from relgate.store.counters import Measure
from relgate.store.records import AttemptRecord, JobRecord
from relgate_worker.protocol.case_table import CaseTable
from relgate_worker.protocol.hosts import RefusalReason
from relgate_worker.protocol.inputs import Inputs
from relgate_worker.protocol.jobs import Assignment, BaselineJob, JobSpec, OnlyTests
from relgate_worker.protocol.message import Blame
from relgate_worker.protocol.reports import DEVICE_UNHEALTHY, NO_HOST, PENDING, Report

_GRACE_S = 3600
_MAX_REASON_CHARS = 1000

Side = TypeVar("Side", Assignment, BaselineJob)


def own_attempt(tx: ReadTransaction, host: str, attempt_id: str) -> AttemptRecord:
    attempt = attempts.get(tx.sql, attempt_id)
    if attempt is None or attempt.host != host or attempt.state is AttemptState.WITHDRAWN:
        raise ConflictError(
            f"{attempt_id[:80]!r} is not assigned to {host}", RefusalReason.NOT_YOURS
        )
    return attempt


def claim(tx: WriteTransaction, host: str, attempt_id: str) -> Assignment:
    """A worker may claim again if the response to its claim was lost."""
    attempt = own_attempt(tx, host, attempt_id)
    job = jobs.one(tx.sql, attempt.job)
    if attempt.state is AttemptState.ASSIGNED:
        attempt = _start(tx, attempt, job)
        return _in_pinned_image(tx, job, attempt, job.attempts + 1)
    if attempt.state is AttemptState.RUNNING or reinstate(tx, attempt):
        return _in_pinned_image(tx, job, attempt, job.attempts)
    raise ConflictError(f"{attempt.id} is already {attempt.state}", RefusalReason.NOT_YOURS)


def _in_pinned_image(
    tx: ReadTransaction, job: JobRecord, attempt: AttemptRecord, number: int
) -> Assignment:
    given = assignment(tx, job, attempt, number)
    given = given.model_copy(update={"queue_timeout_s": deadlines_of(tx, job.candidate).queue})
    if not (pinned := pinned_image(tx, job, attempt.host)):
        return given
    baseline = given.baseline
    if baseline and baseline.spec.image == given.spec.image:
        baseline = _in_image(baseline, pinned)
    return _in_image(given, pinned).model_copy(update={"baseline": baseline})


def _in_image(side: Side, image: str) -> Side:
    return side.model_copy(update={"spec": side.spec.model_copy(update={"image": image})})


def assignment(
    tx: ReadTransaction, job: JobRecord, attempt: AttemptRecord | ClaimedAttempt, number: int
) -> Assignment:
    spec, baseline = JobSpec.model_validate(job.spec), None
    if attempt.baseline and spec.runs_baseline:
        baseline = baseline_job(tx, job, spec, attempt.baseline, attempt.host)
    only = OnlyTests.model_validate(attempt.only_tests) if attempt.only_tests else None
    # The runs of a bisection all have one number, which their spec holds.
    env = {"RELGATE_ATTEMPT": str(number)} | spec.env
    return Assignment(
        attempt=attempt.id,
        job=job.id,
        spec=spec.model_copy(update={"env": env} | ({"list_tests": None} if only else {})),
        inputs=_inputs(tx, job),
        only_tests=only,
        devices=attempt.devices,
        baseline=baseline,
        always_probe=DEVICE_UNHEALTHY in (job.failed_before or ()),
    )


def _inputs(tx: ReadTransaction, job: JobRecord) -> Inputs:
    if job.trial_inputs is None:
        return inputs_of(tx, job.candidate, InputRequest.model_validate(job.wants))
    own = {"candidate": job.candidate, "allowed_sources": tx.services.settings.allowed_sources}
    return Inputs.model_validate({**job.trial_inputs, **own})


def _start(tx: WriteTransaction, attempt: AttemptRecord, job: JobRecord) -> AttemptRecord:
    """Returns the attempt with the baseline that it keeps from now on."""
    number, baseline = job.attempts + 1, None
    if (spec := JobSpec.model_validate(job.spec)).runs_baseline:
        baseline = candidates.baseline_of(tx.sql, job.candidate)
    attempts.claim(tx.sql, attempt.id, number, tx.now, baseline, job.only_tests)
    jobs.record_claim(tx.sql, job.id, number, _due_at(tx, spec))
    transitions.record_attempt(tx, attempt, "attempt claimed")
    gpu = ("|".join(job.demand["models"]) or "any") if job.demand["gpus"] else "none"
    if job.trial_inputs is None:
        counters.add(tx.sql, Measure.QUEUE_WAIT, gpu, seconds=tx.now - (job.queued_at or tx.now))
    for earlier in attempts.holding_for_job(tx.sql, job.id) if number > 1 else ():
        if earlier.lost:
            tx.after_commit.append(partial(tx.services.broker.call_home, earlier.host))
    return attempt._replace(baseline=baseline, only_tests=job.only_tests)


def note_waiting(tx: WriteTransaction, attempt: AttemptRecord, why: str) -> None:
    """`why` is a cluster's reason for not starting the job, or empty once it has."""
    job, host = jobs.one(tx.sql, attempt.job), attempt.host
    note = f"waits in {host}: {why[:_MAX_REASON_CHARS]}" if why else f"runs on {host}"
    if note != job.note:
        wait_s = deadlines_of(tx, job.candidate).queue if why else 0
        jobs.explain_wait(
            tx.sql, [job.id], note, _due_at(tx, JobSpec.model_validate(job.spec)) + wait_s
        )
        tx.touched.add(job.candidate)


def without_host(tx: ReadTransaction, job: JobRecord, message: str) -> Outcome:
    """A retry that never ran has disproved nothing, so waiving the lack of a host is not enough."""
    earlier_faults: Sequence[Fault] = ()
    for attempt in attempts.of_job(tx.sql, job.id):
        outcome = outcome_of(attempt)
        if attempt.state is not AttemptState.ERRORED:
            earlier_faults = outcome.problems
        elif outcome.left_broken_gpu:  # Nor has a run on a broken GPU.
            known = {(it.reason, it.subject) for it in earlier_faults}
            new = (it for it in outcome.problems if (it.reason, it.subject) not in known)
            earlier_faults = (*earlier_faults, *new)
    return Outcome((*earlier_faults, fault(Blame.HOST, NO_HOST, message)))


def _due_at(tx: WriteTransaction, spec: JobSpec) -> float:
    """Workers enforce the time limits. This deadline catches a worker that is alive but stuck."""
    return tx.now + spec.staging_timeout_s + spec.longest_run_s + _GRACE_S


@dataclass(frozen=True)
class JudgedReport:
    """The work on a report that needs no write lock."""

    report: Report  # Its cases are a `CaseTable`.
    job: JobRecord  # as it was when the report was judged
    outcome: Outcome
    summary: ReportSummary
    comparison: JobComparison


def judge_report(tx: ReadTransaction, attempt: AttemptRecord, report: Report) -> JudgedReport:
    job = jobs.one(tx.sql, attempt.job)
    report = with_earlier_results(tx, attempt, report.with_cases(CaseTable.of(report.cases)))
    failed_earlier = cases.failed_earlier(tx.sql, job.id) if job.failed_before else ()
    spec = JobSpec.model_validate(job.spec)
    comparison = compare_report(tx, job, spec, attempt, report)
    outcome = judge(spec, report, failed_earlier, comparison.baseline_values)
    return JudgedReport(report, job, outcome, summary_of(report, comparison.use), comparison)


def complete(
    tx: WriteTransaction,
    host: str,
    attempt_id: str,
    judged: JudgedReport,
    packed: PackedCases | None,
) -> bool:
    """Returns whether this write released the attempt."""
    attempt = own_attempt(tx, host, attempt_id)
    if attempt.reported:
        return False
    # The host could not claim the attempt, and its report gives the reason.
    if attempt.state is AttemptState.ASSIGNED:
        _start(tx, attempt, jobs.one(tx.sql, attempt.job))
        attempt = own_attempt(tx, host, attempt_id)
    counts = attempt.state is AttemptState.RUNNING or reinstate(tx, attempt)
    job = jobs.one(tx.sql, attempt.job)
    # A late report of an earlier attempt may have added failures since this one was judged.
    if job.failed_before != judged.job.failed_before:
        judged = judge_report(tx, attempt, judged.report)
    report, outcome = judged.report, judged.outcome
    if counts and outcome.state is State.PASSED:
        outcome = image_changed(tx, job, host, report) or outcome
    ends_it = counts or outcome.state is State.FAILED
    attempts.release_with_report(tx.sql, attempt, report, outcome if ends_it else None, tx.now)
    cases.add(tx.sql, attempt.seq, packed)
    kind = "attempt reported" if counts else "late report stored"
    transitions.record_attempt(tx, attempt, kind, outcome.message)
    tx.wake_scheduler()
    if counts or not find_candidate(tx, job.candidate).shipped:
        remember_failure(tx, job, outcome)
    if counts:
        _take_result(tx, attempt, job, judged, outcome)
    return attempt.released_at is None


def _take_result(
    tx: WriteTransaction,
    attempt: AttemptRecord,
    job: JobRecord,
    judged: JudgedReport,
    outcome: Outcome,
) -> None:
    report = judged.report
    store_summary(tx, job, report, judged.summary)
    if job.reuse_key:
        jobs.set_ran_on(tx.sql, job.id, ran_on(tx, attempt.host, attempt.devices, report.drivers))
    if job.trial_inputs is None:
        compare_with_baseline(tx, job)
        _add_to_history(tx, attempt, job, judged, outcome)
    _conclude(tx, job, outcome)
    if outcome.left_broken_gpu:
        protect_fleet(tx, job.candidate)
    use = judged.comparison.use
    if use and use.baseline != candidates.baseline_of(tx.sql, job.candidate):
        run_again(tx, job.candidate, [job.id])


def _add_to_history(
    tx: WriteTransaction,
    attempt: AttemptRecord,
    job: JobRecord,
    judged: JudgedReport,
    outcome: Outcome,
) -> None:
    if outcome.blame is not Blame.HOST:
        measurements.add(tx.sql, attempt.seq, judged.comparison.gpu, judged.comparison.measurements)
    held_s = tx.now - (attempt.claimed_at or tx.now)
    duration_s = held_s - min(held_s, max(0, judged.report.timings_s.get(PENDING, 0)))
    counters.add(tx.sql, Measure.JOB_DURATION, job.kind, outcome.state, seconds=duration_s)
    if outcome.state is not State.ERRORED:
        jobs.record_run(tx.sql, job, duration_s, failed=outcome.state is State.FAILED)


def lose(tx: WriteTransaction, attempt: AttemptRecord, silent_for: str) -> None:
    """End an attempt whose host is silent. It keeps its leases, as its container may still run."""
    message = f"{attempt.host} has been silent for {silent_for}; check the host and its worker"
    outcome = Outcome((fault(Blame.HOST, "host-lost", message),))
    attempts.end(tx.sql, attempt.id, outcome, tx.now, lost=True)
    transitions.record_attempt(tx, attempt, "attempt lost", message)
    _conclude(tx, jobs.one(tx.sql, attempt.job), outcome)


def end_overdue_attempt(tx: WriteTransaction, job: JobRecord) -> None:
    """The next heartbeat orders the host to stop it. It keeps its leases until the host does."""
    message = f"{job.host} has held it far beyond its time limits; restart the host's worker"
    outcome = Outcome((fault(Blame.HOST, "attempt-overdue", message),))
    for attempt in attempts.holding_for_job(tx.sql, job.id):
        if attempt.state is AttemptState.RUNNING:
            attempts.end(tx.sql, attempt.id, outcome, tx.now)
            transitions.record_attempt(tx, attempt, "attempt overdue", message)
    _conclude(tx, job, outcome)


def release_vanished(tx: WriteTransaction, attempt: AttemptRecord) -> None:
    """Release an attempt that its host has no record of, and so no container for."""
    message = f"{attempt.host} has no record of {attempt.id}; was its data folder replaced?"
    outcome = Outcome((fault(Blame.HOST, "attempt-vanished", message),))
    was_running = attempt.state is AttemptState.RUNNING
    if was_running:
        attempts.end(tx.sql, attempt.id, outcome, tx.now)
    attempts.release_without_report(tx.sql, attempt, tx.now)
    transitions.record_attempt(tx, attempt, "attempt released", message)
    tx.wake_scheduler()
    if was_running:
        _conclude(tx, jobs.one(tx.sql, attempt.job), outcome)


def reinstate(tx: WriteTransaction, attempt: AttemptRecord) -> bool:
    """A lost attempt counts again if its host returns before a successor is claimed."""
    if not attempt.lost or attempt.reported:
        return False
    job, candidate = jobs.one(tx.sql, attempt.job), find_candidate(tx, attempt.candidate)
    if job.state == State.CANCELLED or not candidate.is_open or job.attempts != attempt.number:
        return False
    for successor in attempts.holding_for_job(tx.sql, job.id):
        if successor.state is AttemptState.ASSIGNED:
            transitions.withdraw(tx, successor, f"{attempt.host} is back with {attempt.id}")
    attempts.reinstate(tx.sql, attempt.id)
    transitions.start(
        tx,
        job,
        f"{attempt.host} is back",
        host=attempt.host,
        gpus=attempt.devices,
        simulated=attempt.simulated,
        assignments=job.assignments,
    )
    jobs.set_deadline(tx.sql, job.id, _due_at(tx, JobSpec.model_validate(job.spec)))
    return True


def remember_failure(tx: WriteTransaction, job: JobRecord, outcome: Outcome) -> None:
    """Store what failed, so that a later pass is shown as flaky."""
    new = [*(outcome.culprits if outcome.state is State.FAILED else ()), *outcome.flaky]
    if outcome.left_broken_gpu:  # A dead GPU fails every test, which makes none of them flaky.
        new.append(DEVICE_UNHEALTHY)
    if new:
        names = [*(job.failed_before or ()), *new]
        jobs.set_failed_before(tx.sql, job.id, list(dict.fromkeys(names)))
    if new or outcome.blame is Blame.PLAN:
        doubt_reused_passes(tx, job)


def _conclude(tx: WriteTransaction, job: JobRecord, outcome: Outcome) -> None:
    host = job.host or ""
    if job.trial_inputs is None:
        counters.add(tx.sql, Measure.OUTCOMES, host, outcome.state, outcome.blame or "none")
    if outcome.blame is Blame.HOST:
        since_retry = attempts.of_job(tx.sql, job.id)[job.attempts_when_asked :]
        past = [PastAttempt(it.host, outcome_of(it)) for it in since_retry]
        step = next_step(past or [PastAttempt(host, outcome)], job.retries)
        if step.retry_avoiding is not None:
            transitions.enqueue(tx, [job], step.retry_avoiding)
            return
        outcome = _naming_the_host(step.outcome, host)
        if outcome.reason == NO_HOST:
            outcome = without_host(tx, job, outcome.message)
        remember_failure(tx, job, outcome)
    transitions.finish(tx, job, outcome)
    if job.spec.get("list_tests"):
        outcome = audit_shards(tx, job) or outcome
    after_finishing(tx, job, outcome)


def _naming_the_host(outcome: Outcome, host: str) -> Outcome:
    first, *rest = outcome.problems
    message = first.message if host in first.message else f"on {host}: {first.message}"
    return Outcome((first.model_copy(update={"message": message}), *rest))
