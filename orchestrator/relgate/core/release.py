"""May this version ship? Only when every build that the plan requires has passed."""

import itertools
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass

from relgate.core.candidate import Candidate
from relgate.core.coverage import cells_of
from relgate.core.documents import find_name
from relgate.core.gate import Verdict
from relgate.core.plan import Plan
from relgate.core.units import some


@dataclass(frozen=True)
class Member:
    """The current candidate of one variant and platform."""

    id: str
    candidate: Candidate
    verdict: Verdict
    answers_for: Set[tuple[str, str | None]]  # each suite and target that it required, or passed
    untested: Mapping[str, str]

    @property
    def build(self) -> tuple[str, str]:
        return self.candidate.variant, self.candidate.platform


@dataclass(frozen=True)
class ReleaseDecision:
    verdict: Verdict
    reasons: list[str]
    members: list[Member]  # those that count
    missing: list[tuple[str, str]]


def decide_release(plan: Plan, submitted: Sequence[Member]) -> ReleaseDecision:
    by_build = {member.build: member for member in submitted}
    required = _required_builds(plan, submitted)
    members = [by_build[build] for build in required if build in by_build]
    missing = [build for build in required if build not in by_build]
    findings = [
        *(finding for member in members for finding in _member_findings(plan, member)),
        *_origin_findings(members),
        *((Verdict.PENDING, f"no {v} candidate for {p} has been submitted") for v, p in missing),
    ]
    findings.sort(key=lambda finding: -list(Verdict).index(finding[0]))
    verdict = Verdict.worst(verdict for verdict, _ in findings)
    others = [f"not required: {_describe(it)}" for it in submitted if it.build not in required]
    reasons = [reason for _, reason in findings] or ["the plan's `release` requires no build"]
    return ReleaseDecision(verdict, reasons + others, members, missing)


def _required_builds(plan: Plan, submitted: Sequence[Member]) -> list[tuple[str, str]]:
    if plan.release is None:
        return list(dict.fromkeys([("release", "linux"), *(member.build for member in submitted)]))
    variants = [find_name(name, plan.all_variants) or name for name in plan.release.variants]
    builds = itertools.product(variants, map(str.lower, plan.release.platforms))
    # Where no target is built that way, such as ASAN on Windows, no candidate could be admitted.
    return [build for build in builds if not plan.targets or plan.targets_built_as(*build)]


def _describe(member: Member) -> str:
    return f"{member.build[0]} on {member.build[1]} ({member.id}): {member.verdict}"


def _member_findings(plan: Plan, member: Member) -> Iterator[tuple[Verdict, str]]:
    yield member.verdict, _describe(member)
    wanted = plan.targets_built_as(*member.build)
    if absent := [name for name in wanted if name not in member.candidate.targets]:
        advice = "submit it with all its targets"
        yield Verdict.BLOCKED, f"{member.id} leaves out {', '.join(absent)}; {advice}"
    elif gaps := _gaps(plan, member):
        advice = "submit it again" + ", without `changed_files`" * bool(
            member.candidate.changed_files
        )
        yield Verdict.BLOCKED, f"the plan requires {some(gaps)}, and {member.id} did not; {advice}"
    for target, why in member.untested.items():
        yield Verdict.PASSED, f"{target} is untested in {member.id}: {why}"


def _gaps(plan: Plan, member: Member) -> list[str]:
    """Left by an earlier plan, or by `changed_files`."""
    build = member.candidate.model_copy(update={"changed_files": None})
    if build.channel not in plan.all_channels or build.variant not in plan.all_variants:
        return ["another channel or variant"]
    return [
        f"{cell.suite} {cell.target or ''}".strip()
        for cell in cells_of(plan, build)
        if cell.required and (cell.suite, cell.target) not in member.answers_for
    ]


def _origin_findings(members: Sequence[Member]) -> Iterator[tuple[Verdict, str]]:
    for one, other in itertools.combinations(members, 2):
        first, second = one.candidate, other.candidate
        if first.source and second.source:
            same = first.source.same_as(second.source)
            origins = f"commits: {first.source.commit} and {second.source.commit}"
        else:
            # Two that say nothing of their origin agree. One that names a commit needs a witness.
            same = first.build == second.build and bool(
                first.build or first.source == second.source
            )
            origins = f"builds: {first.build or 'none'} and {second.build or 'none'}"
        if not same:
            yield Verdict.BLOCKED, f"{one.id} and {other.id} come from different {origins}"
