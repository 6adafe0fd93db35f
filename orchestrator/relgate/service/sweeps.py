"""What happens because time passes: silent hosts, lost messages and deadlines."""

from functools import partial

import structlog

from relgate.core.demand import Demand
from relgate.core.jobs import State
from relgate.core.outcome import Outcome, fault
from relgate.core.units import format_duration
from relgate.core.waivers import NO_HOST, covering, place_of
from relgate.service import attempting, transitions
from relgate.service.context import Change
from relgate.service.lookups import candidate_of, deadlines_of, find_candidate, outcome_of
from relgate.service.offers import why_no_host
from relgate.service.settling import MISSING_PART, after_finishing, settle
from relgate.service.standing import review
from relgate.store import attempts, candidates, hosts, jobs, waivers
from relgate.store.rows import Row
from relgate_worker.protocol.message import Blame

log = structlog.get_logger()

_MOST_UNCLAIMED = 10
_RESEND_AFTER_HEARTBEATS = 3  # any sooner, and a busy server repeats what is already being claimed


def sweep(change: Change, watching_since: float) -> None:
    """Silence is held against a host only while a server was there to hear it."""
    settings = change.services.settings
    has_watched = change.now - watching_since >= settings.host_timeout_s
    if has_watched:
        _lose_silent_hosts(change)
    _chase_unclaimed(change, give_up=has_watched)
    note_stranded_jobs(change)
    if change.now - watching_since >= min(settings.longest_wait_s or 60, 3 * settings.heartbeat_s):
        end_overdue_jobs(change)
    for candidate in candidates.due_for_review(change.sql, change.now):
        row = find_candidate(change, candidate)
        if row.review_at:  # a waiver has expired
            change.touched.add(candidate)
            settle(change, candidate)
        review(change, row)


def _lose_silent_hosts(change: Change) -> None:
    seen_before = change.now - change.services.settings.host_timeout_s
    for attempt in attempts.running_on_silent_hosts(change.sql, seen_before):
        [host] = hosts.every(change.sql, [attempt.host])
        attempting.lose(change, attempt, format_duration(change.now - host.last_seen))


def _chase_unclaimed(change: Change, give_up: bool) -> None:
    services = change.services
    sent_before = change.now - _RESEND_AFTER_HEARTBEATS * services.settings.heartbeat_s
    for attempt in attempts.unclaimed(change.sql, sent_before):
        if give_up and change.now - attempt.assigned_at > services.settings.host_timeout_s:
            _take_back(change, attempt)
        else:
            attempts.change(change.sql, attempt.id, sent_at=change.now)
            about = {"candidate": attempt.candidate, "job": attempt.job, "attempt": attempt.id}
            log.info("attempt sent again", host=attempt.host, **about)
            change.afterwards.append(
                partial(services.broker.start_attempt, attempt.host, attempt.id)
            )


def _take_back(change: Change, attempt: Row) -> None:
    why = f"{attempt.host} did not claim it"
    transitions.requeue(change, attempt, why, avoid_host=True)
    job = jobs.one(change.sql, attempt.job)
    if job.assignments - job.attempts >= _MOST_UNCLAIMED:
        outcome = Outcome((fault(Blame.HOST, "never-claimed", f"{why}; see its worker's log"),))
        transitions.finish(change, job, outcome)
        after_finishing(change, job, outcome)


def note_stranded_jobs(change: Change) -> None:
    """Say why each queued job waits. Its deadline runs only while no host could take it."""
    lines = jobs.lines(change.sql)
    present = hosts.presence(change.sql) if lines else ()
    for line in lines:
        demand = Demand.model_validate(line.demand)
        stranded = why_no_host(change, demand, present)
        if stranded and demand.avoid:  # better the same host again than none
            where = {"states": [State.QUEUED], "demand_key": line.demand_key}
            transitions.enqueue(change, jobs.of_candidate(change.sql, line.candidate, **where))
            continue
        note = stranded or transitions.queue_note(demand)
        for job in jobs.not_noted(change.sql, line, note):
            until = None
            if stranded:
                until = job.deadline_at or change.now + deadlines_of(change, line.candidate).queue
            jobs.change(change.sql, [job.id], note=note, deadline_at=until)
            change.touched.add(line.candidate)
        if stranded:
            _spare_waived_jobs_the_wait(change, line)


def _spare_waived_jobs_the_wait(change: Change, line: Row) -> None:
    row = find_candidate(change, line.candidate)
    granted = [waiver for waiver in waivers.near(change.sql, row) if waiver.kind == "target"]
    where = {"states": [State.QUEUED], "demand_key": line.demand_key}
    for job in jobs.of_candidate(change.sql, row.id, **where) if granted else ():
        place = place_of(candidate_of(row), job.key, job.suite, job.target)
        if covering([fault(Blame.HOST, NO_HOST, "")], row.id, place, granted, change.now):
            jobs.change(change.sql, [job.id], deadline_at=change.now)


def end_overdue_jobs(change: Change) -> int:
    overdue = jobs.overdue(change.sql, change.now)
    for stale in overdue:
        job = jobs.one(change.sql, stale.id)  # ending one may have moved the next
        if job.deadline_at is not None and job.state == State.RUNNING:
            attempting.give_up_on(change, job)
        elif job.deadline_at is not None:
            outcome = _overdue(change, job)
            transitions.finish(change, job, outcome)
            after_finishing(change, job, outcome)
    return len(overdue)


def _overdue(change: Change, job: Row) -> Outcome:
    deadlines = deadlines_of(change, job.candidate)
    if job.reason == "awaits-part":
        message = f"it {job.note}, and {format_duration(deadlines.parts)} have passed"
        return Outcome((fault(Blame.CANDIDATE, MISSING_PART, message),))
    if job.reason == "awaits-result":
        message = f"no result was posted within {format_duration(deadlines.external)}"
        return Outcome((fault(Blame.PLAN, "no-result", message),))
    message = f"it {job.note}; it waited {format_duration(change.now - job.queued_at)}"
    # A retry that never ran has disproved nothing, so waiving the lack of a host is not enough.
    judged = [it for it in attempts.of_job(change.sql, job.id) if it.state != State.ERRORED]
    standing = outcome_of(judged[-1]).problems if judged else ()
    return Outcome((*standing, fault(Blame.HOST, NO_HOST, message)))
