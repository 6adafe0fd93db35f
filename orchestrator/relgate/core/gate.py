"""May this candidate ship? The gate walks the requirements, so whatever is absent blocks."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum

from relgate.core.candidate import Candidate
from relgate.core.jobs import FAULTY, UNFINISHED, State
from relgate.core.outcome import TEST_FAILED, Outcome, fault
from relgate.core.units import count, some, timestamp
from relgate.core.waivers import NO_HOST, Waiver, covering, near_misses, place_of
from relgate_worker.protocol.message import Blame


class Verdict(StrEnum):
    PASSED = "passed"
    PENDING = "pending"
    BLOCKED = "blocked"

    @classmethod
    def worst(cls, verdicts: Iterable["Verdict"]) -> "Verdict":
        """Having no verdicts at all is blocked."""
        return max(verdicts, key=list(cls).index, default=cls.BLOCKED)


@dataclass(frozen=True, slots=True)
class JobStanding:
    id: str
    key: str
    name: str
    suite: str
    target: str | None
    required: bool
    state: State
    outcome: Outcome = field(default_factory=Outcome)
    note: str = ""  # why it waits, was not run or was cancelled
    failed_before: tuple[str, ...] = ()  # the tests, or else the reasons, of failed attempts

    @property
    def flaky(self) -> list[str]:
        """What failed in an earlier attempt, and not in the one that counts."""
        if not self.failed_before or self.state not in (State.PASSED, State.FAILED):
            return []
        still = set(self.outcome.culprits)
        return [name for name in self.failed_before if name not in still]


@dataclass(frozen=True)
class Standing:
    """All that the gate knows of a candidate."""

    id: str
    candidate: Candidate
    jobs: Sequence[JobStanding]
    waivers: Sequence[Waiver] = ()
    pass_after_retry: bool = True
    obstacles: Sequence[str] = ()  # cancelled, superseded, a broken input: nothing waives these
    in_doubt_since: float | None = None  # restored from a backup of then, and not confirmed
    unpinned: Sequence[str] = ()  # parts whose bytes are still being pinned or checked
    untested: Mapping[str, str] = field(default_factory=dict)  # targets that the plan exempts


@dataclass(frozen=True, slots=True)
class Ruling:
    """What one job means for the gate, if it is required."""

    job: JobStanding
    verdict: Verdict
    waivers: Sequence[Waiver] = ()
    remark: str | None = None


@dataclass(frozen=True)
class TargetVerdict:
    verdict: Verdict
    untested: str | None


@dataclass(frozen=True)
class Decision:
    verdict: Verdict
    finished: bool
    reasons: list[str]
    rulings: dict[str, Ruling]
    targets: dict[str, TargetVerdict]

    @property
    def waivers(self) -> list[Waiver]:
        return list({it.id: it for rule in self.rulings.values() for it in rule.waivers}.values())

    @property
    def holds_until(self) -> float | None:
        """When the verdict could change with no other event."""
        return min((it.expires_at for it in self.waivers if it.expires_at), default=None)


def decide(standing: Standing, now: float) -> Decision:
    rulings = [rule_on(job, standing, now) for job in standing.jobs]
    required = [ruling for ruling in rulings if ruling.job.required]
    obstacles = [*standing.obstacles, *([] if required else ["the plan requires no job of it"])]
    is_unsure = bool(standing.unpinned or standing.in_doubt_since)
    overall = [Verdict.BLOCKED] * len(obstacles) + [Verdict.PENDING] * is_unsure
    verdict = Verdict.worst([*overall, *(ruling.verdict for ruling in required)])
    targets = {
        name: _target_verdict(name, standing, overall, required)
        for name in standing.candidate.targets
    }
    return Decision(
        verdict=verdict,
        finished=not standing.unpinned and all(j.state not in UNFINISHED for j in standing.jobs),
        reasons=[
            *obstacles,
            *_reasons(verdict, standing, rulings),
            *(f"{name} is untested: {it.untested}" for name, it in targets.items() if it.untested),
        ],
        rulings={ruling.job.id: ruling for ruling in rulings},
        targets=targets,
    )


def rule_on(job: JobStanding, standing: Standing, now: float) -> Ruling:
    if job.state in UNFINISHED:
        return Ruling(job, Verdict.PENDING)
    if job.state not in (State.PASSED, *FAULTY):
        return Ruling(job, Verdict.BLOCKED, remark=f"{job.name} {job.state}: {job.note}")
    ruling = _on_faults(job, standing, now) if job.state in FAULTY else Ruling(job, Verdict.PASSED)
    is_flaky = ruling.verdict is Verdict.PASSED and job.flaky
    return _on_flakiness(ruling, standing, now) if is_flaky else ruling


def _on_flakiness(ruling: Ruling, standing: Standing, now: float) -> Ruling:
    job = ruling.job
    told = f"{job.name} is flaky: {some(job.flaky)} failed, then passed on a retry"
    remark = "; ".join(filter(None, (ruling.remark, told)))
    if standing.pass_after_retry:
        return replace(ruling, remark=remark)
    place = place_of(standing.candidate, job.key, job.suite, job.target)
    failures = [fault(Blame.CANDIDATE, TEST_FAILED, "", name) for name in job.flaky]
    if waivers := covering(failures, standing.id, place, standing.waivers, now):
        remark += f" [{'; '.join(map(_excuse, waivers))}]"
        return Ruling(job, Verdict.PASSED, [*ruling.waivers, *waivers], remark)
    policy = f"which the {standing.candidate.channel} channel does not accept"
    return Ruling(job, Verdict.BLOCKED, remark=f"{remark}, {policy}")


def _on_faults(job: JobStanding, standing: Standing, now: float) -> Ruling:
    place = place_of(standing.candidate, job.key, job.suite, job.target)
    question = (job.outcome.problems, standing.id, place, standing.waivers, now)
    remark = f"{job.name} {job.state} ({job.outcome.reason}): {job.outcome.message}"
    if waivers := covering(*question):
        excuses = "; ".join(map(_excuse, waivers))
        return Ruling(job, Verdict.PASSED, waivers, f"{remark} [{excuses}]")
    misses = "; ".join(near_misses(*question)[:3])
    return Ruling(job, Verdict.BLOCKED, remark=f"{remark} [{misses}]" if misses else remark)


def _excuse(waiver: Waiver) -> str:
    how = {"quarantine": "quarantined", "known": "known"}.get(waiver.kind, "waived")
    until = f" until {timestamp(waiver.expires_at)}" if waiver.expires_at else ""
    return f"{how}: {waiver.id} by {waiver.author}{until}: {waiver.reason}"


def _reasons(verdict: Verdict, standing: Standing, rulings: list[Ruling]) -> list[str]:
    """What decides comes first: causes, then what they kept from running, then what is excused."""
    required = [ruling for ruling in rulings if ruling.job.required]
    blocking = [ruling for ruling in required if ruling.verdict is Verdict.BLOCKED]
    reasons = [str(it.remark) for it in blocking if it.job.state in (*FAULTY, State.PASSED)]
    for state in (State.CANCELLED, State.NOT_RUN):
        by_cause: dict[str, list[str]] = {}
        for job in (it.job for it in blocking if it.job.state is state):
            by_cause.setdefault(job.note, []).append(job.name)
        reasons += [f"{some(names)} {state}: {cause}" for cause, names in by_cause.items()]
    if standing.in_doubt_since and not standing.obstacles:
        reasons.append(
            f"restored from a backup of {timestamp(standing.in_doubt_since)}; if nothing had "
            f"happened to it since, run `relgate confirm {standing.id}`"
        )
    if standing.unpinned:
        reasons.append(f"pinning the bytes of {', '.join(standing.unpinned)}")
    if unfinished := [it.job.name for it in required if it.verdict is Verdict.PENDING]:
        reasons.append(f"{count(len(unfinished), 'required job')} unfinished: {some(unfinished)}")
    if verdict is Verdict.PASSED:
        waived = sum(bool(ruling.waivers) for ruling in required)
        excused = f", and {waived} more excused" if waived else ""
        reasons.append(f"{count(len(required) - waived, 'required job')} passed{excused}")
    reasons += [it.remark for it in required if it.remark and it.verdict is Verdict.PASSED]
    optional = (it for it in rulings if not it.job.required and it.job.state in FAULTY)
    return reasons + [f"not required: {ruling.remark}" for ruling in optional]


def _target_verdict(
    name: str, standing: Standing, overall: list[Verdict], required: list[Ruling]
) -> TargetVerdict:
    bearing = [ruling for ruling in required if ruling.job.target in (None, name)]
    own = [ruling.job for ruling in bearing if ruling.job.target]
    untested = standing.untested.get(name)
    hostless = [job for job in own if job.outcome.reason == NO_HOST]
    if hostless and all(job.state is State.NOT_RUN or job in hostless for job in own):
        untested = "no host could run its jobs"
    elif not own and any(job.target for job in standing.jobs):
        untested = untested or "the plan requires no job on it"
    verdicts = [*overall, *(ruling.verdict for ruling in bearing)]
    return TargetVerdict(Verdict.worst(verdicts or [Verdict.PASSED]), untested)
