"""Waivers: a separate pass over the outcomes, which changes none of them."""

from collections.abc import Iterable, Sequence
from typing import Literal

from relgate.core.candidate import Candidate
from relgate.core.outcome import Fault
from relgate.core.units import timestamp
from relgate_worker.protocol.message import Message

NO_HOST = "no-host"
# Untested bytes cannot be excused: the pins that the attestation names would be false.
UNWAIVABLE = frozenset({"input-changed"})


class Scope(Message):
    """Where a waiver holds, within its product. None is anywhere."""

    job: str | None = None  # a job's key
    suite: str | None = None
    target: str | None = None
    variant: str | None = None
    platform: str | None = None
    channel: str | None = None

    def includes(self, place: "Scope") -> bool:
        return all(value in (None, getattr(place, key)) for key, value in self)

    def describe(self) -> str:
        return ", ".join(f"{key} {value}" for key, value in self if value) or "everywhere"


def place_of(candidate: Candidate, key: str, suite: str, target: str | None) -> Scope:
    where = {name: getattr(candidate, name) for name in ("variant", "platform", "channel")}
    return Scope(job=key, suite=suite, target=target, **where)


class Waiver(Message):
    id: str
    # A quarantine has no expiry; `known` holds the failures that the last passed candidate had.
    kind: Literal["job", "test", "target", "quarantine", "known"]
    candidate: str  # where it was granted
    carried: bool  # to later candidates
    scope: Scope
    faults: frozenset[tuple[str, str]]  # each a reason and a subject
    author: str
    reason: str
    granted_at: float
    expires_at: float | None = None
    revoked_at: float | None = None

    def is_live(self, now: float) -> bool:
        return self.revoked_at is None and (self.expires_at is None or now < self.expires_at)

    def reaches(self, candidate: str, place: Scope) -> bool:
        return (self.carried or self.candidate == candidate) and self.scope.includes(place)

    def names(self, fault: Fault) -> bool:
        return (fault.reason, fault.subject) in self.faults and fault.reason not in UNWAIVABLE


def covering(
    faults: Sequence[Fault], candidate: str, place: Scope, waivers: Iterable[Waiver], now: float
) -> list[Waiver]:
    """The waivers that together cover every fault of a job; none if one fault is left over."""
    usable = [it for it in waivers if it.is_live(now) and it.reaches(candidate, place)]
    used: dict[str, Waiver] = {}
    for fault in faults:
        waiver = next((it for it in usable if it.names(fault)), None)
        if waiver is None:
            return []
        used[waiver.id] = waiver
    return list(used.values())


def near_misses(
    faults: Sequence[Fault], candidate: str, place: Scope, waivers: Iterable[Waiver], now: float
) -> list[str]:
    """For a job that is not covered: why each waiver that looks as if it should does not."""
    notes = []
    for waiver in waivers:
        named = [fault for fault in faults if waiver.names(fault)]
        if not named or waiver.revoked_at or waiver.scope.job not in (None, place.job):
            continue
        if not waiver.reaches(candidate, place):
            if waiver.kind in ("test", "quarantine") and waiver.is_live(now):
                origin = "" if waiver.carried else f"candidate {waiver.candidate}, "
                notes.append(f"{waiver.id} covers only {origin}{waiver.scope.describe()}")
        elif not waiver.is_live(now):
            notes.append(f"{waiver.id} expired at {timestamp(waiver.expires_at or now)}")
        else:
            notes.append(f"{waiver.id} covers {named[0].subject or named[0].reason}, not the rest")
    return notes
