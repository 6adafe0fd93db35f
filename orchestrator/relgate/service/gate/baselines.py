"""Choosing a candidate's baseline, and noting the tests that have vanished since."""

from functools import partial

from relgate.core.gate.shipped import newest_shipped
from relgate.core.gate.vanished_tests import CaseIds, Vanished, vanished_tests
from relgate.core.plans.suite import SuiteSettings
from relgate.core.plans.suite_context import SuiteContext
from relgate.service.common.context import ReadTransaction, WriteTransaction
from relgate.service.common.lookups import candidate_of, find_candidate, plan_of
from relgate.service.gate.files import stored_losses
from relgate.store import candidates, cases, jobs
from relgate.store.case_storage.names import names_of
from relgate.store.job_records import JobEvidence, JobTestCount
from relgate.store.json_columns import JsonObject
from relgate.store.records import CandidateRecord, JobRecord
from relgate_worker.protocol.reports import CaseStatus


def baseline_for(tx: ReadTransaction, candidate: CandidateRecord) -> str | None:
    """The newest shipped release of the same channel, variant and platform, else the last pass."""
    shipped = {it.version: it.id for it in candidates.shipped_in_series(tx.sql, candidate)}
    if version := newest_shipped(candidate.version, [*shipped]):
        return shipped[version]
    if (last := candidates.last_passed(tx.sql, candidate)) is None:
        return None
    is_rebuilt = last.version == candidate.version and last.baseline
    return last.baseline if is_rebuilt and _may_hide_a_loss(tx, last.id, candidate) else last.id


def _may_hide_a_loss(tx: ReadTransaction, earlier_id: str, new: CandidateRecord) -> bool:
    """A version must not become its own baseline for what it has lost, or had left out."""
    earlier, files = find_candidate(tx, earlier_id), stored_losses(tx, earlier_id)
    before, now = candidate_of(earlier), candidate_of(new)
    attached = {name for name, part in before.parts.items() if not part.comes_later}
    left_out = before.changed_files or {*now.targets} - {*before.targets} or {*now.parts} - attached
    has_lost = earlier.vanished or files.losses or files.uncompared
    return bool(left_out or has_lost or baseline_users(tx, earlier_id))


def baseline_users(tx: ReadTransaction, candidate_id: str) -> list[str]:
    """The ids of the jobs whose last result depends on the baseline."""
    found = jobs.of_candidate(tx.sql, candidate_id, JobEvidence)
    return [job.id for job in found if "baseline_use" in (job.evidence or ())]


def choose_baseline(tx: WriteTransaction, candidate: CandidateRecord) -> bool:
    """Returns whether the baseline has changed."""
    baseline = baseline_for(tx, candidate)
    if baseline == candidate.baseline:
        return False
    vanished = _vanished_groups(tx, candidate, baseline) if baseline else {}
    candidates.set_baseline(tx.sql, candidate.id, baseline, vanished)
    tx.touched.add(candidate.id)
    return True


def _vanished_groups(
    tx: WriteTransaction, candidate: CandidateRecord, baseline: str
) -> dict[str, JsonObject]:
    own = jobs.of_candidate(tx.sql, candidate.id, JobTestCount)
    unreported = {job.group for job in own if job.tests_run is None or job.external}
    targets = (None, *candidate_of(candidate).targets)
    runs = {
        job.group: job
        for job in jobs.of_candidate(tx.sql, baseline, JobTestCount)
        if job.tests_run and job.target in targets and job.group not in unreported
    }
    found = {group: _vanished(tx, candidate.id, baseline, job) for group, job in runs.items()}
    return {group: it.model_dump() for group, it in found.items() if it}


def compare_with_baseline(tx: WriteTransaction, job: JobRecord) -> None:
    """Record the vanished tests, once the job and its other shards have all reported."""
    baseline, recorded = candidates.vanished_tests_of(tx.sql, job.candidate)
    if not baseline or not (recorded or cases.attempts_of_group(tx.sql, baseline, job)):
        return
    if any(shard.tests_run is None for shard in jobs.shards_of(tx.sql, job, JobTestCount)):
        return
    vanished = {group: it for group, it in (recorded or {}).items() if group != job.group}
    if found := _vanished(tx, job.candidate, baseline, job):
        vanished[job.group] = found.model_dump()
    if vanished or recorded:
        candidates.set_baseline(tx.sql, job.candidate, baseline, vanished)


def _vanished(
    tx: WriteTransaction, candidate_id: str, baseline: str, job: JobRecord | JobTestCount
) -> Vanished | None:
    before = _ids(tx, baseline, job)
    if not before.run:
        return None
    now = _ids(tx, candidate_id, job)
    if not (before.run - now.run or before.skipped):
        return None
    candidate = find_candidate(tx, candidate_id)
    plan = plan_of(tx, candidate)
    settings = SuiteSettings()
    if job.suite in plan.suites:
        settings = SuiteContext(plan, candidate_of(candidate), job.suite, job.target).settings
    return vanished_tests(job.suite, job.target, before, now, settings, partial(names_of, tx.sql))


def _ids(tx: WriteTransaction, candidate_id: str, job: JobRecord | JobTestCount) -> CaseIds:
    # This is cached, since a candidate is soon the baseline of the next ones.
    judged = cases.attempts_of_group(tx.sql, candidate_id, job)
    counted = tx.services.cache.get(
        "cases", judged, partial(cases.union_of, tx.sql, judged)
    ).counted
    run = counted.having(CaseStatus.PASSED, CaseStatus.FAILED)
    return CaseIds(run, counted.every - run)
