"""The server's side of the worker protocol."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Annotated, TypeVar

from fastapi import APIRouter, Depends, Header, Path, Query, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import FileResponse, Response
from pydantic import ValidationError

from relgate.core.common.errors import (
    ConflictError,
    RefusedError,
    UnauthenticatedError,
)
from relgate.http.requests import (
    Bearer,
    Served,
    Worker,
    body_of,
    caller_of,
    chunks_of,
    next_chunk,
    parsed_json,
    refusal_of,
    takes,
)
from relgate.http.thread_pools import pools_of
from relgate.service.common.access import AccessRight, identify
from relgate.service.common.context import ReadTransaction, Services, WriteTransaction
from relgate.service.hosts import registry
from relgate.service.jobs import attempts, details
from relgate.service.jobs.facts import store_facts
from relgate.service.jobs.packing import pack_cases
from relgate.service.scheduling.handover import hand_over, hand_over_again
from relgate.store.records import AttemptRecord, HostRecord
from relgate_worker.protocol import hosts as protocol
from relgate_worker.protocol.jobs import Assignment
from relgate_worker.protocol.message import Message
from relgate_worker.protocol.packed_reports import PackedReportError, is_packed, unpack
from relgate_worker.protocol.reports import (
    MAX_LOG_CHUNK_BYTES,
    MAX_REPORT_BYTES,
    MAX_RESULT_FILE_BYTES,
)

router = APIRouter(prefix="/v1/hosts/{host}", tags=["workers"])

_LARGE_REPORT_BYTES = 2**20
_UPLOAD_SILENCE_S = 300

HostName = Annotated[str, Path(pattern=protocol.HOST_NAME_PATTERN)]
Answer = TypeVar("Answer")


class Greeting(Message):
    """The one field that every version of the protocol has."""

    protocol: int = 0


@dataclass(frozen=True)
class Session:
    """Each transaction checks the token, so a known one needs no check before its body is read."""

    services: Services
    known_tokens: set[str]
    token: str = field(repr=False)
    host: str
    secret: str

    @contextmanager
    def read(self) -> Iterator[ReadTransaction]:
        with self.services.read() as tx:
            self._check(tx)
            yield tx

    @contextmanager
    def write(self, urgent: bool = False) -> Iterator[tuple[WriteTransaction, HostRecord]]:
        """Yields the transaction and the host's record."""
        with self.services.write(self.host, urgent) as tx:
            yield tx, self._check(tx)

    def attempt(self, attempt: str) -> AttemptRecord:
        with self.read() as tx:
            return attempts.own_attempt(tx, self.host, attempt)

    def _check(self, tx: ReadTransaction) -> HostRecord:
        try:
            caller = identify(self.services, self.token, tx.sql)
        except UnauthenticatedError:
            self.known_tokens.discard(self.token)
            raise
        return registry.check_session(tx, caller, self.host, self.secret)


async def _worker_token(request: Request, bearer: Bearer) -> str:
    token = bearer.credentials if bearer else ""
    if token not in request.app.state.worker_tokens:
        await caller_of(request, token, AccessRight.WORK)
        request.app.state.worker_tokens.add(token)
    return token


async def _session(
    request: Request,
    token: Annotated[str, Depends(_worker_token)],
    host: HostName,
    session: Annotated[str, Header(alias=protocol.SESSION_HEADER)] = "",
) -> Session:
    state = request.app.state
    return Session(state.services, state.worker_tokens, token, host, session)


async def _small_body(request: Request) -> bytes:
    return await body_of(request, MAX_LOG_CHUNK_BYTES)


InSession = Annotated[Session, Depends(_session)]
SmallBody = Annotated[bytes, Depends(_small_body)]


async def _run_write(request: Request, write: Callable[[], Answer]) -> Answer:
    """Writes on a separate thread pool, so that workers waiting to write block no reader."""
    return await pools_of(request).worker_writes.run(write)


@router.post("/register", openapi_extra=takes(protocol.Registration))
def register(services: Served, caller: Worker, host: HostName, body: SmallBody) -> protocol.Welcome:
    registry.check_protocol(parsed_json(Greeting, body).protocol)
    registration = parsed_json(protocol.Registration, body)
    with services.write(host) as tx:
        return registry.register(tx, caller, host, registration)


@router.post("/heartbeat", openapi_extra=takes(protocol.Heartbeat))
async def heartbeat(request: Request, session: InSession, body: SmallBody) -> protocol.Orders:
    def write() -> protocol.Orders:
        beat = parsed_json(protocol.Heartbeat, body)
        with session.write(urgent=True) as (tx, host):
            return registry.heartbeat(tx, host, beat)

    return await pools_of(request).heartbeats.run(write)


@router.post("/attempts/{attempt}/claim")
async def claim(request: Request, session: InSession, attempt: str) -> Assignment:
    def write() -> Assignment:
        with session.write() as (tx, host):
            return attempts.claim(tx, host.name, attempt)

    return await _run_write(request, write)


@router.put("/attempts/{attempt}/log")
async def append_log(
    session: InSession, attempt: str, offset: Annotated[int, Query(ge=0)], body: SmallBody
) -> protocol.LogPosition:
    def append() -> int:
        row = _require_unreported(session.attempt(attempt))
        return session.services.files.append_log(row.candidate, row.id, offset, body)

    return protocol.LogPosition(size=await run_in_threadpool(append))


@router.put("/attempts/{attempt}/files/{path:path}", status_code=204)
async def put_file(session: InSession, attempt: str, path: str, request: Request) -> None:
    row = _require_unreported(await run_in_threadpool(session.attempt, attempt))
    with session.services.files.write_result(row.candidate, row.id, path) as stream:
        chunks = chunks_of(request, MAX_RESULT_FILE_BYTES)
        while (chunk := await next_chunk(chunks, _UPLOAD_SILENCE_S)) is not None:
            await run_in_threadpool(stream.write, chunk)


def _require_unreported(attempt: AttemptRecord) -> AttemptRecord:
    if attempt.reported:
        raise ConflictError(f"{attempt.id} is reported; its log and files can no longer change")
    return attempt


@router.post(
    "/attempts/{attempt}/report",
    status_code=204,
    responses={200: {"model": protocol.Handover, "description": "The host's next attempts."}},
    openapi_extra=takes(protocol.Completion),
)
async def report(request: Request, session: InSession, attempt: str) -> Response:
    # The body also carries the host's health, and perhaps a short log.
    body = await body_of(request, MAX_REPORT_BYTES + MAX_LOG_CHUNK_BYTES)

    def judge() -> tuple[protocol.Health, bool, attempts.JudgedReport]:
        completion = _parse_completion(body)
        with session.read() as tx:
            row = attempts.own_attempt(tx, session.host, attempt)
            judged = attempts.judge_report(tx, row, completion.report)
        if completion.short_log and not row.reported:
            session.services.files.append_log(row.candidate, row.id, 0, completion.short_log)
        return completion.health, completion.takes_next, judged

    def judge_and_write() -> protocol.Handover:
        health, takes_next, judged = judge()
        store_facts(session.services, judged.job, judged.report)
        packed = pack_cases(session.services, judged.report)
        with session.write() as (tx, host):
            registry.note_health(tx, host, health)
            if not attempts.complete(tx, host.name, attempt, judged, packed):
                return hand_over_again(tx, host.name, attempt)
            return hand_over(tx, host.name) if takes_next else protocol.Handover()

    if is_packed(body) or len(body) > _LARGE_REPORT_BYTES:
        # Large reports take turns, so that only one is in memory and none holds up a heartbeat.
        handover = await pools_of(request).large_reports.run(judge_and_write)
    else:
        handover = await _run_write(request, judge_and_write)
    if not (handover.claimed or handover.start):
        return Response(status_code=204)
    return Response(handover.model_dump_json(), media_type="application/json")


def _parse_completion(body: bytes) -> protocol.Completion:
    if not is_packed(body):
        return parsed_json(protocol.Completion, body)
    try:
        head, cases = unpack(body)
    except PackedReportError as error:
        raise RefusedError(str(error)) from None
    except ValidationError as error:
        raise refusal_of(error) from None
    completion = parsed_json(protocol.Completion, head)
    if completion.report.cases:
        raise RefusedError("the first line of a packed report must hold no cases")
    return completion.model_copy(update={"report": completion.report.with_cases(cases)})


@router.get("/inputs/{candidate}/{sha256}", response_class=FileResponse)
def fetch_input(session: InSession, candidate: str, sha256: str) -> FileResponse:
    with session.read() as tx:
        path = details.input_file(tx, candidate, sha256)
    return FileResponse(path, media_type="application/octet-stream")
