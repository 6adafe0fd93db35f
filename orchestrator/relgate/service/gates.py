"""The gate of a candidate and of a release, always decided afresh from the jobs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from relgate.core.candidate import Candidate
from relgate.core.documents import find_name
from relgate.core.errors import NotFoundError, RefusedError, unknown
from relgate.core.gate import Ruling, Standing, Verdict, decide
from relgate.core.jobs import State
from relgate.core.release import Member, decide_release
from relgate.core.units import some
from relgate.service.context import Reading
from relgate.service.documents import (
    CandidateSummary,
    GateDocument,
    JobSummary,
    QuarantinedTest,
    ReleaseDocument,
    SanitizerBug,
    WaiverDocument,
    fields_of,
)
from relgate.service.lookups import candidate_of, find_candidate, plan_of
from relgate.service.standing import load_standing
from relgate.store import candidates, cases, jobs
from relgate.store.rows import Row

SUMMARY_COLUMNS = (*jobs.STANDING, "kind", "shard", "attempts", "host", "gpus", "simulated", "env")


@dataclass(frozen=True)
class Gate:
    document: GateDocument
    json: bytes
    holds_until: float | None


def gate_of(view: Reading, candidate: str) -> Gate:
    """Kept for as long as nothing about the candidate changes and no waiver of it expires."""

    def afresh() -> Gate:
        return _decide(view, find_candidate(view, candidate))

    revision = candidates.revision_of(view.sql, candidate)
    if revision is None:
        return afresh()
    gate = view.services.cache.get("gates", candidate, afresh, size=16, version=revision)
    return afresh() if gate.holds_until is not None and view.now >= gate.holds_until else gate


def _decide(view: Reading, row: Row) -> Gate:
    rows = jobs.of_candidate(view.sql, row.id, *SUMMARY_COLUMNS)
    standing = load_standing(view, row, rows)
    decision = decide(standing, view.now)
    simulated = any(job.simulated for job in rows)
    document = GateDocument(
        **fields_of(row) | {"verdict": decision.verdict, "finished": decision.finished},
        candidate=row.id,
        build=standing.candidate.build,
        source=standing.candidate.source,
        simulated=simulated,
        reasons=[*decision.reasons, *_caveats(standing.candidate, simulated)],
        targets=decision.targets,
        sanitizer_bugs=_sanitizer_bugs(standing),
        waivers=[WaiverDocument.of(waiver) for waiver in decision.waivers],
        quarantined=_quarantined(view, standing),
        jobs=[job_summary(job, decision.rulings[job.id]) for job in rows],
    )
    return Gate(document, document.model_dump_json().encode(), decision.holds_until)


def _caveats(candidate: Candidate, simulated: bool) -> Iterator[str]:
    if simulated:
        yield "its GPUs were simulated: no real GPU was tested"
    if candidate.changed_files:
        yield "its `changed_files` may have left suites out; `relgate coverage` shows which"
    for name, image in candidate.images.items():
        if "sha256:" not in image:
            yield f"the image {name} is not pinned: the tag {image} may have moved; give a digest"


def job_summary(job: Row, ruling: Ruling) -> JobSummary:
    is_pass = job.state == State.PASSED
    return JobSummary(
        **fields_of(job) | {"gpus": job.gpus or []},
        blame=ruling.job.outcome.blame,
        message=(ruling.remark or "") if is_pass else job.note,
        waived=bool(ruling.waivers),
        waivers=[waiver.id for waiver in ruling.waivers],
        flaky=ruling.job.flaky,
    )


def _sanitizer_bugs(standing: Standing) -> list[SanitizerBug]:
    bugs: dict[str, SanitizerBug] = {}
    for job in standing.jobs:
        for fault in (it for it in job.outcome.problems if it.reason == "sanitizer-report"):
            first = SanitizerBug(fingerprint=fault.subject, summary=fault.message, jobs=[])
            bugs.setdefault(fault.subject, first).jobs.append(job.id)
    return list(bugs.values())


def _quarantined(view: Reading, standing: Standing) -> list[QuarantinedTest]:
    return [
        QuarantinedTest(
            waiver=waiver.id,
            test=test,
            results={it.job: it.status for it in cases.counting(view.sql, standing.id, test)},
        )
        for waiver in standing.waivers
        if waiver.kind == "quarantine" and waiver.carried and waiver.is_live(view.now)
        for _, test in waiver.faults
    ]


def release_gate(view: Reading, product: str, version: str, channel: str | None) -> ReleaseDocument:
    """By the server's present plan, so that a requirement added since is not passed over."""
    plans, _ = view.services.plans.read()
    product = find_name(product, plans) or product
    rows = _on_one_channel(candidates.current(view.sql, product, version), channel)
    if not rows:
        raise NotFoundError(f"no candidate of {product[:80]} {version[:80]} has been submitted")
    plan = plans[product].plan if product in plans else plan_of(view, rows[-1])
    gates = {row.id: gate_of(view, row.id).document for row in rows}
    members = [_member(candidate_of(row), gates[row.id]) for row in rows]
    decision = decide_release(plan, members)
    counted = [gates[member.id] for member in decision.members]
    return ReleaseDocument(
        product=product,
        version=version,
        channel=rows[0].channel,
        verdict=decision.verdict,
        finished=not decision.missing and all(gate.finished for gate in counted),
        simulated=any(gate.simulated for gate in counted),
        reasons=[*decision.reasons, *_caveats_of_members(counted)],
        candidates=counted,
    )


def _caveats_of_members(gates: Sequence[GateDocument]) -> Iterator[str]:
    for gate in gates:
        if gate.waivers:
            yield f"waivers apply to {gate.candidate}: {some([it.id for it in gate.waivers])}"
    if simulated := [gate.candidate for gate in gates if gate.simulated]:
        yield f"the GPUs of {some(simulated)} were simulated, not real"


def _member(candidate: Candidate, gate: GateDocument) -> Member:
    runs = {(job.suite, job.target) for job in gate.jobs}
    unproven = (job for job in gate.jobs if not (job.required or job.state is State.PASSED))
    return Member(
        id=gate.candidate,
        candidate=candidate,
        verdict=gate.verdict,
        answers_for=runs - {(job.suite, job.target) for job in unproven},
        untested={name: it.untested for name, it in gate.targets.items() if it.untested},
    )


def _on_one_channel(rows: Sequence[Row], wanted: str | None) -> Sequence[Row]:
    channels = sorted({row.channel for row in rows})
    if wanted is None and len(channels) > 1:
        raise RefusedError(f"this version is on {' and '.join(channels)}; name the channel")
    if wanted is None or not rows:
        return rows
    if not (channel := find_name(wanted, channels)):
        raise NotFoundError(f"for this version: {unknown('channel', wanted, channels)}")
    return [row for row in rows if row.channel == channel]


def list_candidates(
    view: Reading, limit: int, before: str | None = None, **equal: str
) -> list[CandidateSummary]:
    below = find_candidate(view, before).seq if before else None
    rows = candidates.newest(view.sql, limit, below, **equal)
    counts: dict[str, dict[State, int]] = {row.id: {} for row in rows}
    for found in jobs.count_by_state(view.sql, list(counts)):
        counts[found.candidate][found.state] = found.jobs
    return [
        CandidateSummary(
            **fields_of(row) | _verdict(view, row), candidate=row.id, jobs=counts[row.id]
        )
        for row in rows
    ]


def _verdict(view: Reading, row: Row) -> dict[str, Verdict | bool]:
    if row.review_at is None or view.now < row.review_at:
        return {}  # the stored one is current
    gate = gate_of(view, row.id).document
    return {"verdict": gate.verdict, "finished": gate.finished}
