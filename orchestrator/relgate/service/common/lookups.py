"""Finding records by the ids that users give, and converting them to the core's types."""

import re
import shlex
from collections.abc import Iterable

from relgate.core.common.errors import ConflictError, NotFoundError, RefusedError
from relgate.core.gate.shipped import Shipped
from relgate.core.jobs.inputs import inputs_for
from relgate.core.jobs.job import InputRequest
from relgate.core.jobs.outcome import Fault, Outcome
from relgate.core.plans.candidate import Candidate
from relgate.core.plans.plan import Deadlines, Plan
from relgate.service.common.context import ReadTransaction
from relgate.store import candidates, jobs
from relgate.store.attempts import ClaimedAttempt
from relgate.store.candidates import ListedCandidate
from relgate.store.job_records import AnyGateJob, JobOutcome
from relgate.store.records import AttemptRecord, CandidateRecord, JobRecord
from relgate.store.reuse import EarlierRun
from relgate_worker.protocol.inputs import Inputs, Part

IMAGE_LOOKUPS = "im-"  # starts the id of a holder of trial runs that look up images
_LOOKUP_WAIT_S = 30  # If its host has left, the jobs that wait for a lookup run afresh.
_ID_PREFIX = re.compile(r"(?:rc-)?([0-9a-f]{1,8})")
_FEWEST_DIGITS = 4  # A typing error in a shorter prefix would too often name another candidate.
_MATCHES_SHOWN = 5


def _whole_id(tx: ReadTransaction, typed: str) -> str:
    """Completes the start of a candidate's id. Any other text is returned as it is."""
    if not (prefix := _ID_PREFIX.fullmatch(typed)):
        return typed
    found = candidates.ids_starting_with(tx.sql, f"rc-{prefix[1]}", _MATCHES_SHOWN)
    if len(found) > 1:
        message = f"{typed} is ambiguous, as it starts {', '.join(found)}; give more of the id"
        raise RefusedError(message, "ambiguous-id")
    return found[0] if found and len(prefix[1]) >= _FEWEST_DIGITS else typed


def find_candidate(tx: ReadTransaction, candidate_id: str) -> CandidateRecord:
    typed = candidate_id.strip().lower()
    candidate = candidates.get(tx.sql, typed) or candidates.get(tx.sql, _whole_id(tx, typed))
    if candidate is None:
        raise NotFoundError(
            f"there is no candidate {candidate_id[:80]!r}; `relgate status` lists them, "
            f"and a prefix needs {_FEWEST_DIGITS} digits"
        )
    return candidate


def find_open_candidate(tx: ReadTransaction, candidate_id: str) -> CandidateRecord:
    """Refuses a candidate that is shipped, superseded or cancelled."""
    candidate = find_candidate(tx, candidate_id)
    refuse_if_shipped(candidate)
    refuse_if_holder(candidate)
    if candidate.superseded_by:
        raise ConflictError(
            f"{candidate.id} is superseded; work on {candidate.superseded_by} instead"
        )
    if candidate.cancelled_by:
        raise ConflictError(
            f"{candidate.id} was cancelled; start afresh with `relgate submit --force`"
        )
    return candidate


def refuse_if_holder(candidate: CandidateRecord) -> None:
    if candidate.trials_of:
        raise ConflictError(f"{candidate.id} only holds trial runs; work on {candidate.trials_of}")


def refuse_if_shipped(candidate: CandidateRecord) -> None:
    if candidate.shipped:
        release = f"{candidate.product} {candidate.version}"
        undo = shlex.join([candidate.product, candidate.version, "--channel", candidate.channel])
        raise ConflictError(
            f"{release} is marked shipped, so it can no longer change; submit a new version, "
            f"or run `relgate mark-shipped {undo} --undo`",
            "shipped",
        )


def shipped_of(candidate: CandidateRecord | ListedCandidate) -> Shipped | None:
    return Shipped.model_validate(candidate.shipped) if candidate.shipped else None


def find_job(tx: ReadTransaction, job_id: str) -> JobRecord:
    """The candidate's part of the id may be a prefix, but the job's number is whole."""
    typed = job_id.strip().lower()
    candidate, _, number = typed.rpartition("-")
    job = jobs.get(tx.sql, typed) or jobs.get(tx.sql, f"{_whole_id(tx, candidate)}-{number}")
    if job is None:
        raise NotFoundError(f"there is no job {job_id[:80]!r}; `relgate status ID` lists them")
    return job


def candidate_of(candidate: CandidateRecord) -> Candidate:
    return Candidate.model_validate(candidate.document)


def plan_of(tx: ReadTransaction, candidate: CandidateRecord) -> Plan:
    """The plan that the candidate was submitted under."""
    return stored_plan(tx, candidate.plan)


def stored_plan(tx: ReadTransaction, digest: str) -> Plan:
    def load() -> Plan:
        return Plan.model_validate(candidates.plan_document(tx.sql, digest))

    return tx.services.cache.get("plans", digest, load)


def deadlines_of(tx: ReadTransaction, candidate_id: str) -> Deadlines:
    def load() -> Deadlines:
        return plan_of(tx, find_candidate(tx, candidate_id)).deadlines

    planned = tx.services.cache.get("deadlines", candidate_id, load, size=256)
    if candidate_id.startswith(IMAGE_LOOKUPS):
        planned = planned.model_copy(update={"queue": min(planned.queue, _LOOKUP_WAIT_S)})
    if (cap := tx.services.settings.longest_wait_s) is None:
        return planned
    waits = ("queue", "parts", "external")
    return planned.model_copy(update={key: min(getattr(planned, key), cap) for key in waits})


def outcome_of(
    ended: AnyGateJob | JobOutcome | AttemptRecord | ClaimedAttempt | EarlierRun,
) -> Outcome:
    return Outcome(tuple(map(Fault.model_validate, ended.faults or ())))


def pinned_parts(tx: ReadTransaction, candidate_id: str, names: Iterable[str]) -> dict[str, Part]:
    def part(name: str) -> Part:
        return tx.services.cache.get(
            "parts",
            (candidate_id, name),
            lambda: Part.model_validate(candidates.pinned_part(tx.sql, candidate_id, name)),
        )

    return {name: part(name) for name in names}


def inputs_of(tx: ReadTransaction, candidate_id: str, request: InputRequest) -> Inputs:
    def load() -> Inputs:
        inputs = inputs_for(candidate_id, request, pinned_parts(tx, candidate_id, request.awaits))
        return inputs.model_copy(update={"allowed_sources": tx.services.settings.allowed_sources})

    return tx.services.cache.get("inputs", (candidate_id, request), load, size=256)
