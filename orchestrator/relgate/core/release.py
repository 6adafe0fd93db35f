"""May this version ship? Only when every build that the plan requires has passed."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from relgate.core.candidate import Candidate
from relgate.core.documents import find_name
from relgate.core.gate import Verdict
from relgate.core.plan import Plan


@dataclass(frozen=True)
class Member:
    """The current candidate of one variant and platform."""

    id: str
    candidate: Candidate
    verdict: Verdict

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
    return f"{member.build[0]} on {member.build[1]} ({member.id}) is {member.verdict}"


def _member_findings(plan: Plan, member: Member) -> Iterator[tuple[Verdict, str]]:
    yield member.verdict, _describe(member)
    wanted = plan.targets_built_as(*member.build)
    if absent := [name for name in wanted if name not in member.candidate.targets]:
        advice = "submit it with all its targets"
        yield Verdict.BLOCKED, f"{member.id} leaves out {', '.join(absent)}; {advice}"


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
