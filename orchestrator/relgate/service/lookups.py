"""Finding stored things by the names that users give, as the core's types."""

from collections.abc import Iterable

from relgate.core.candidate import Candidate
from relgate.core.errors import ConflictError, NotFoundError
from relgate.core.job_inputs import inputs_for
from relgate.core.jobs import Wants
from relgate.core.outcome import Fault, Outcome
from relgate.core.plan import Deadlines, Plan
from relgate.service.context import Reading
from relgate.store import candidates, jobs
from relgate.store.rows import Row
from relgate_worker.protocol.inputs import Inputs, Part


def find_candidate(view: Reading, candidate: str) -> Row:
    row = candidates.get(view.sql, candidate.strip().lower())
    if row is None:
        raise NotFoundError(
            f"there is no candidate {candidate[:80]!r}; `relgate status` lists them"
        )
    return row


def find_open_candidate(view: Reading, candidate: str) -> Row:
    """One that can still pass."""
    row = find_candidate(view, candidate)
    if row.superseded_by:
        raise ConflictError(f"{row.id} is superseded; work on {row.superseded_by} instead")
    if row.cancelled_by:
        raise ConflictError(f"{row.id} was cancelled; start afresh with `relgate submit --force`")
    return row


def find_job(view: Reading, job: str) -> Row:
    row = jobs.get(view.sql, job.strip().lower())
    if row is None:
        raise NotFoundError(f"there is no job {job[:80]!r}; `relgate status ID` lists them")
    return row


def candidate_of(row: Row) -> Candidate:
    return Candidate.model_validate(row.document)


def plan_of(view: Reading, row: Row) -> Plan:
    """The plan that the candidate was submitted under."""

    def load() -> Plan:
        return Plan.model_validate(candidates.plan_document(view.sql, row.plan))

    return view.services.cache.get("plans", row.plan, load)


def deadlines_of(view: Reading, candidate: str) -> Deadlines:
    planned = plan_of(view, find_candidate(view, candidate)).deadlines
    if (cap := view.services.settings.longest_wait_s) is None:
        return planned
    waits = ("queue", "parts", "external")
    return planned.model_copy(update={key: min(getattr(planned, key), cap) for key in waits})


def outcome_of(row: Row) -> Outcome:
    """Of a job or an attempt."""
    return Outcome(tuple(map(Fault.model_validate, row.faults or ())))


def stored_faults(outcome: Outcome) -> list[dict[str, str]] | None:
    return [fault.model_dump(mode="json") for fault in outcome.problems] or None


def pinned_parts(view: Reading, candidate: str, names: Iterable[str]) -> dict[str, Part]:
    def part(name: str) -> Part:
        return view.services.cache.get(
            "parts",
            (candidate, name),
            lambda: Part.model_validate(candidates.pinned_part(view.sql, candidate, name)),
        )

    return {name: part(name) for name in names}


def inputs_of(view: Reading, candidate: str, wants: Wants) -> Inputs:
    def load() -> Inputs:
        inputs = inputs_for(candidate, wants, pinned_parts(view, candidate, wants.awaits))
        return inputs.model_copy(update={"allowed_sources": view.services.settings.allowed_sources})

    return view.services.cache.get("inputs", (candidate, wants), load, size=256)
