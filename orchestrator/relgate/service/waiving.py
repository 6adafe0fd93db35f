"""Granting and revoking waivers and quarantines."""

from collections.abc import Iterable, Sequence
from typing import Annotated, Any

from relgate.core.candidate import Line
from relgate.core.documents import Seconds, Written, matching
from relgate.core.errors import ConflictError, NotFoundError, unknown
from relgate.core.gate import Verdict, rule_on
from relgate.core.jobs import FAULTY, Job, State
from relgate.core.outcome import TEST_FAILED
from relgate.core.waivers import NO_HOST, UNWAIVABLE, Scope, Waiver, place_of
from relgate.service.context import Change
from relgate.service.lookups import (
    candidate_of,
    find_candidate,
    find_job,
    find_open_candidate,
    outcome_of,
)
from relgate.service.selection import select_jobs, spelled
from relgate.service.settling import settle
from relgate.service.standing import load_standing
from relgate.service.sweeps import end_overdue_jobs, note_stranded_jobs
from relgate.store import candidates, cases, waivers
from relgate.store.rows import Row

Why = Annotated[Line, matching(r".+", "a reason; say why")]


class WaiverRequest(Written):
    reason: Why
    expires: Seconds
    test: str | None = None
    carry: bool = False


class SelectionWaiverRequest(WaiverRequest):
    suite: Line | None = None
    target: Line | None = None


class QuarantineRequest(Written):
    test: str
    reason: Why
    suite: Line | None = None
    target: Line | None = None


def waive_job(change: Change, job_id: str, request: WaiverRequest) -> list[Waiver]:
    job = find_job(change, job_id)
    row = find_open_candidate(change, job.candidate)
    if job.state not in FAULTY:
        raise ConflictError(f"{job.id} is {job.state}; only a failed or errored job can be waived")
    return _taking_effect(change, row, _waive(change, row, [job], request))


def waive_many(change: Change, candidate: str, request: SelectionWaiverRequest) -> list[Waiver]:
    """Each job is waived for its present faults. So is the lack of a host, for those to come."""
    row = find_open_candidate(change, candidate)
    note_stranded_jobs(change)
    selected = select_jobs(change, row, request.suite, request.target)
    stranded = any(
        job.reason == NO_HOST or (job.state == State.QUEUED and job.deadline_at) for job in selected
    )
    granted = _waive(
        change,
        row,
        [job for job in selected if job.state in FAULTY and job.reason != NO_HOST],
        request,
    )
    if stranded and request.test is None:
        where = _scope(row, **spelled(change, row, request.suite, request.target))
        granted.append(_grant(change, row, request, "target", where, [(NO_HOST, "")]))
    if not granted:
        raise ConflictError("none of those jobs has failed, errored or lost its hosts")
    _taking_effect(change, row, granted)
    while stranded:
        note_stranded_jobs(change)
        stranded = end_overdue_jobs(change) > 0
    return granted


def _waive(change: Change, row: Row, faulty: Sequence[Row], request: WaiverRequest) -> list[Waiver]:
    if request.test is not None:
        return _waive_test(change, row, faulty, request, request.test)
    granted = []
    for job in faulty:
        faults = outcome_of(job).problems
        if barred := UNWAIVABLE.intersection(fault.reason for fault in faults):
            raise ConflictError(f"{job.id}: {min(barred)} cannot be waived; use `submit --force`")
        place = place_of(candidate_of(row), job.key, job.suite, job.target)
        named = [(fault.reason, fault.subject) for fault in faults]
        granted.append(_grant(change, row, request, "job", place, named))
    return granted


def _waive_test(
    change: Change, row: Row, faulty: Sequence[Row], request: WaiverRequest, test: str
) -> list[Waiver]:
    """It holds for the suite on that target, in whichever shard the test lands."""
    failed = {job.id: outcome_of(job).failed_tests for job in faulty}
    runs = dict.fromkeys((job.suite, job.target) for job in faulty if test in failed[job.id])
    if not runs:
        raise NotFoundError(unknown("failed test", test, (t for it in failed.values() for t in it)))
    scopes = (_scope(row, suite=suite, target=target) for suite, target in runs)
    return [_grant(change, row, request, "test", it, [(TEST_FAILED, test)]) for it in scopes]


def _scope(row: Row, **narrower: str | None) -> Scope:
    return Scope(variant=row.variant, platform=row.platform, channel=row.channel, **narrower)


def _grant(
    change: Change,
    row: Row,
    request: WaiverRequest,
    kind: str,
    scope: Scope,
    faults: Iterable[tuple[str, str]],
) -> Waiver:
    terms = {"carried": request.carry, "expires_at": change.now + request.expires}
    return _add(change, row, kind=kind, scope=scope, faults=faults, reason=request.reason, **terms)


def _add(change: Change, row: Row, **terms: Any) -> Waiver:
    terms = {"author": change.actor, "granted_at": change.now} | terms
    waiver = Waiver(id=waivers.next_id(change.sql), candidate=row.id, **terms)
    waivers.add(change.sql, waiver, row)
    cause = f"{waiver.id} ({waiver.kind}; {waiver.scope.describe()}): {waiver.reason}"
    change.record("waiver granted", cause, candidate=row.id, audited=True)
    return waiver


def quarantine(change: Change, candidate: str, request: QuarantineRequest) -> Waiver:
    """From this candidate on, the test still runs and its failure does not block."""
    row = find_open_candidate(change, candidate)
    if not cases.counting(change.sql, row.id, request.test):
        seen = {case.name for case in cases.counting(change.sql, row.id, failed_only=True)}
        raise NotFoundError(f"{row.id} has not run it: {unknown('test', request.test, seen)}")
    scope = Scope(**spelled(change, row, request.suite, request.target))
    terms = {"scope": scope, "faults": [(TEST_FAILED, request.test)], "reason": request.reason}
    return _taking_effect(
        change, row, [_add(change, row, kind="quarantine", carried=True, **terms)]
    )[0]


def excuse_known_failures(change: Change, row: Row, planned: Sequence[Job]) -> None:
    """For suites that block only on what is new since the last passed candidate."""
    runs = {(job.spec.suite, job.spec.target) for job in planned if job.only_new_failures}
    baseline = candidates.last_passed(change.sql, row) if runs else None
    if baseline is None:
        return
    # Not what a later retry has failed, nor what a waiver that is now revoked had covered.
    standing = load_standing(change, find_candidate(change, baseline.id))
    accepted = {
        job.id
        for job in standing.jobs
        if not job.required or rule_on(job, standing, baseline.passed_at).verdict is Verdict.PASSED
    }
    failed = [
        it for it in cases.counting(change.sql, baseline.id, failed_only=True) if it.job in accepted
    ]
    for suite, target in sorted(runs, key=str):
        known = [
            (TEST_FAILED, it.name) for it in failed if (it.suite, it.target) == (suite, target)
        ]
        if known:
            why = {"author": "relgate", "reason": f"also in {baseline.id}, which passed"}
            scope = _scope(row, suite=suite, target=target)
            _add(change, row, kind="known", carried=False, scope=scope, faults=known, **why)


def revoke(change: Change, waiver_id: str) -> Waiver:
    stored = waivers.get(change.sql, waiver_id.lower())
    if stored is None:
        raise NotFoundError(f"there is no waiver {waiver_id[:80]!r}; `relgate waivers` lists them")
    waiver = Waiver.model_validate(stored.document)
    if waiver.revoked_at is None:
        waiver = waiver.model_copy(update={"revoked_at": change.now})
        waivers.replace(change.sql, waiver)
        change.record("waiver revoked", waiver.id, candidate=waiver.candidate, audited=True)
        _taking_effect(change, find_candidate(change, waiver.candidate), [waiver])
    return waiver


def _taking_effect(change: Change, origin: Row, changed: list[Waiver]) -> list[Waiver]:
    carried = any(waiver.carried for waiver in changed)
    later = candidates.since(change.sql, origin) if carried else [origin.id]
    # Other builds of the version name a waiver that just misses them.
    same_version = [it.id for it in candidates.current(change.sql, origin.product, origin.version)]
    change.touched.update(later, same_version)
    for candidate in later:
        settle(change, candidate)
    return changed
