"""What an attestation states, as an in-toto test result, and what keeps one from vouching."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any, Literal

from pydantic import AwareDatetime, ConfigDict, Field
from pydantic.alias_generators import to_camel

from relgate.core.candidate import Source
from relgate.core.gate import Verdict
from relgate.core.units import timestamp
from relgate_worker.protocol.message import Message

PAYLOAD_TYPE = "application/vnd.in-toto+json"
GATE = "gate"

Digests = Mapping[str, str]  # each file's SHA-256, by its path within a part


class AttestedWaiver(Message):
    id: str
    kind: str
    scope: dict[str, str | None]
    covers: list[str]
    author: str
    reason: str
    expires_at: AwareDatetime | None


class Identity(Message):
    candidate: str
    product: str
    version: str
    channel: str
    variant: str
    platform: str


class Record(Identity):
    """What in-toto's test result has no field for."""

    build: str | None
    source: Source | None
    verdict: Verdict
    reasons: list[str]
    targets: dict[str, Any]
    simulated: bool
    waivers: list[AttestedWaiver]
    parts: list[str]  # those that were pinned
    images: dict[str, str]
    attested_at: AwareDatetime
    attested_for: str

    def objections(self, now: float, allow_simulated: bool) -> Iterator[str]:
        if self.verdict is not Verdict.PASSED:
            yield f"the verdict is {self.verdict}: {self.reasons[0]}"
        for waiver in self.waivers:
            if waiver.expires_at and now >= (ends_at := waiver.expires_at.timestamp()):
                yield f"the waiver {waiver.id} expired at {timestamp(ends_at)}: {waiver.reason}"
        if self.simulated and not allow_simulated:
            yield "its GPUs were simulated, not real; --allow-simulated accepts that"


class _InToto(Message):
    model_config = ConfigDict(alias_generator=to_camel, validate_by_name=True)


class Resource(_InToto):
    name: str
    digest: dict[str, str]
    annotations: dict[str, Any] | None = None


class Predicate(_InToto):
    result: Literal["PASSED", "WARNED", "FAILED"]
    configuration: list[Resource]
    url: str | None = None
    passed_tests: list[str]
    warned_tests: list[str]
    failed_tests: list[str]


class Statement(_InToto):
    type: Literal["https://in-toto.io/Statement/v1"] = Field(
        "https://in-toto.io/Statement/v1", alias="_type"
    )
    subject: list[Resource]
    predicate_type: Literal["https://in-toto.io/attestation/test-result/v0.1"] = (
        "https://in-toto.io/attestation/test-result/v0.1"
    )
    predicate: Predicate

    def record(self) -> Record:
        gates = (it.annotations for it in self.predicate.configuration if it.name == GATE)
        return Record.model_validate(next(gates, None))

    def files_of(self, part: str) -> Digests:
        named = ((it.name.partition("/"), it.digest) for it in self.subject)
        return {path: it.get("sha256", "") for (top, _, path), it in named if top == part and path}


def differences(
    part: str, attested: Digests, found: Digests, skipped: Collection[str]
) -> Iterator[str]:
    """`skipped` excuses only additions, never a file that was tested."""
    for path in sorted(attested.keys() | found.keys()):
        name = f"{part}/{path}"
        if path not in found:
            yield f"{name} is missing"
        elif path in attested:
            if found[path] != attested[path]:
                yield f"{name} has changed"
        elif not any(f"{name}/".startswith(f"{prefix}/") for prefix in skipped):
            yield f"{name} was added: it is not among the tested files"
