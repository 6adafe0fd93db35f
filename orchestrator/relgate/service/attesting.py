"""Signing a candidate's verdict together with all that it rests on."""

import re
from collections.abc import Iterator
from typing import Any, Literal

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from relgate.adapters import signing
from relgate.adapters.secret_files import kept_secret
from relgate.core.attestation import GATE, PAYLOAD_TYPE, Predicate, Record, Resource, Statement
from relgate.core.errors import ConflictError
from relgate.core.gate import Verdict
from relgate.core.jobs import State
from relgate.core.pages import candidate_page
from relgate.core.readiness import PartState
from relgate.core.units import timestamp
from relgate.service.context import Reading, Services
from relgate.service.documents import GateDocument, JobSummary
from relgate.service.gates import gate_of
from relgate.service.lookups import candidate_of, find_candidate, pinned_parts
from relgate.store import candidates
from relgate.store.rows import Row

SIGNING_KEY_FILE = "signing-key.pem"

Result = Literal["PASSED", "WARNED", "FAILED"]


def signing_key(services: Services) -> Ed25519PrivateKey:
    path = services.settings.publishing.signing_key
    if path is None:
        kept_secret(path := services.settings.data / SIGNING_KEY_FILE, signing.new_private_key)
    return signing.read_private_key(path)


def attest(services: Services, actor: str, candidate: str) -> dict[str, Any]:
    with services.read() as view:
        row = find_candidate(view, candidate)
        statement = _statement(view, actor, row)
    payload = statement.model_dump_json(by_alias=True, exclude_none=True).encode()
    envelope = signing.seal(PAYLOAD_TYPE, payload, signing_key(services))
    with services.change(actor) as change:
        change.record("attested", statement.record().verdict, candidate=row.id, audited=True)
    return envelope


def _statement(view: Reading, actor: str, row: Row) -> Statement:
    gate = gate_of(view, row.id).document
    if gate.verdict is Verdict.PENDING:
        advice = f"`relgate gate {row.id} --wait` waits for its verdict"
        raise ConflictError(f"{row.id} is pending; {advice}", "pending")
    record = _record(view, actor, row, gate)
    results: dict[Result, list[str]] = {"PASSED": [], "WARNED": [], "FAILED": []}
    for job in gate.jobs:
        results[_result_of(job)].append(job.name)
    is_clean = not (results["WARNED"] or gate.simulated)
    passed: Result = "PASSED" if is_clean else "WARNED"
    submitted = {"sha256": row.digest}
    return Statement(
        subject=[Resource(name=row.id, digest=submitted), *_inputs(view, record)],
        predicate=Predicate(
            result=passed if gate.verdict is Verdict.PASSED else "FAILED",
            configuration=[
                Resource(name="plan", digest={"sha256": row.plan}),
                Resource(name=GATE, digest=submitted, annotations=record.model_dump(mode="json")),
            ],
            url=view.services.settings.publishing.link(candidate_page(row.id)),
            passed_tests=results["PASSED"],
            warned_tests=results["WARNED"],
            failed_tests=results["FAILED"],
        ),
    )


def _record(view: Reading, actor: str, row: Row, gate: GateDocument) -> Record:
    needed = {waiver for job in gate.jobs if job.required for waiver in job.waivers}
    fields = gate.model_dump(mode="json", exclude={"jobs"})
    parts = candidates.parts_of(view.sql, row.id)
    return Record.model_validate(
        fields
        | {
            "waivers": [waiver for waiver in fields["waivers"] if waiver["id"] in needed],
            "parts": [part.name for part in parts if part.state == PartState.PINNED],
            "images": candidate_of(row).images,
            "attested_at": timestamp(view.now),
            "attested_for": actor,
        }
    )


def _result_of(job: JobSummary) -> Result:
    if job.state is State.PASSED:
        return "WARNED" if job.flaky else "PASSED"
    return "WARNED" if job.waived or not job.required else "FAILED"


def _inputs(view: Reading, record: Record) -> Iterator[Resource]:
    for name, part in pinned_parts(view, record.candidate, record.parts).items():
        for file in part.files:
            yield Resource(name=f"{name}/{file.path}", digest={"sha256": file.sha256})
    for name, reference in record.images.items():
        if pinned := re.search("@sha256:([0-9a-f]{64})$", reference):
            yield Resource(name=f"image:{name}", digest={"sha256": pinned[1]})
