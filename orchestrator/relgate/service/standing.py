"""Loading what the gate decides from, and noting its verdicts."""

from collections.abc import Sequence

from relgate.core.gate import Decision, JobStanding, Standing, Verdict, decide
from relgate.core.jobs import State
from relgate.core.readiness import PartState
from relgate.service.context import Change, Reading
from relgate.service.lookups import candidate_of, outcome_of, plan_of
from relgate.service.notifying import note_review
from relgate.store import candidates, jobs, tallies, waivers
from relgate.store.rows import Row
from relgate.store.tallies import Measure


def load_standing(view: Reading, row: Row, job_rows: Sequence[Row] | None = None) -> Standing:
    candidate, plan = candidate_of(row), plan_of(view, row)
    parts = candidates.parts_of(view.sql, row.id)
    if job_rows is None:
        job_rows = jobs.of_candidate(view.sql, row.id, *jobs.STANDING)
    obstacles = [f"{part.name}: {part.problem}" for part in parts if part.problem]
    if row.cancelled_by:
        obstacles.insert(0, f"cancelled by {row.cancelled_by}")
    if row.superseded_by:
        obstacles.insert(0, f"superseded by {row.superseded_by}")
    return Standing(
        id=row.id,
        candidate=candidate,
        jobs=[job_standing(job) for job in job_rows],
        waivers=waivers.near(view.sql, row),
        pass_after_retry=plan.all_channels[candidate.channel].pass_after_retry,
        obstacles=obstacles,
        in_doubt_since=row.in_doubt_since,
        unpinned=[it.name for it in parts if it.state in (PartState.PINNING, PartState.CHECKING)],
        untested={name: it.untested for name, it in plan.targets.items() if it.untested},
    )


def job_standing(job: Row) -> JobStanding:
    return JobStanding(
        id=job.id,
        key=job.key,
        name=job.name,
        suite=job.suite,
        target=job.target,
        required=job.required,
        state=State(job.state),
        outcome=outcome_of(job),
        note=job.note,
        failed_before=tuple(job.failed_before or ()),
    )


def decision_on(view: Reading, row: Row) -> Decision:
    return decide(load_standing(view, row), view.now)


def review(change: Change, row: Row) -> None:
    """Store the verdict, with an event if it has changed."""
    # This holds up every writer, so all the jobs are read only to give a new verdict's reasons.
    decision = decide(load_standing(change, row, jobs.telling(change.sql, row.id)), change.now)
    if decision.verdict != row.verdict:
        decision = decision_on(change, row)
    # A pass that is later superseded, or whose waiver lapses, is still the one to compare with.
    passed_at = row.passed_at or (change.now if decision.verdict is Verdict.PASSED else None)
    verdict = {"verdict": decision.verdict, "finished": decision.finished, "passed_at": passed_at}
    candidates.change(change.sql, row.id, review_at=decision.holds_until, **verdict)
    if decision.verdict != row.verdict:
        change.record(f"verdict {decision.verdict}", decision.reasons[0], candidate=row.id)
        tallies.add(change.sql, Measure.VERDICTS, row.product, row.channel, decision.verdict)
    note_review(change, row, decision)
