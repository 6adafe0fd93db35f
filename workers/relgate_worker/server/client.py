"""The worker's side of the routes in protocol/hosts.py."""

import contextlib
import ssl
from collections.abc import Iterable, Iterator
from http import HTTPStatus
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote

import httpx
from pydantic import ValidationError

from relgate_worker.protocol.case_table import CaseTable
from relgate_worker.protocol.hosts import (
    SESSION_HEADER,
    Completion,
    Handover,
    Heartbeat,
    LogPosition,
    Orders,
    RefusalReason,
    Registration,
    Welcome,
)
from relgate_worker.protocol.inputs import PinnedFile
from relgate_worker.protocol.jobs import Assignment
from relgate_worker.protocol.message import Blame, Message
from relgate_worker.protocol.packed_reports import (
    PACKED_MEDIA_TYPE,
    fits_as_json,
    has_many_cases,
    pack,
)
from relgate_worker.util.errors import ProblemError

_TIMEOUT = httpx.Timeout(60, connect=5)
_PACKED_TIMEOUT = httpx.Timeout(60, connect=5, read=600)  # Large reports wait for their turn.
_CALL_TIMEOUT_S = 10  # A lost heartbeat must not keep the host silent for long.
_TRANSIENT = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)
_GONE = (HTTPStatus.NOT_FOUND, HTTPStatus.CONFLICT, HTTPStatus.GONE)

_M = TypeVar("_M", bound=Message)


class ServerUnreachableError(Exception):
    """The server did not answer. It may have acted on the request all the same."""


class ServerRefusalError(Exception):
    def __init__(self, status: int, reason: str, detail: str) -> None:
        super().__init__(detail)
        self.status = status
        self.reason = reason

    @property
    def concerns_worker(self) -> bool:
        """Whether the worker, not the request, was refused.

        A later session should send it again.
        """
        by_status = (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN, HTTPStatus.UPGRADE_REQUIRED)
        by_reason = (RefusalReason.UNKNOWN_HOST, RefusalReason.REPLACED)
        return self.reason != RefusalReason.NOT_YOURS and (
            self.status in by_status or self.reason in by_reason
        )


class ServerClient:
    def __init__(self, url: str, token: str, host: str, ca_file: Path | None = None) -> None:
        self._session = ""
        self._takes_short_log = False
        self._http = httpx.Client(
            base_url=f"{url.rstrip('/')}/v1/hosts/{host}",
            headers={"Authorization": f"Bearer {token}"},
            verify=_tls_context(url, ca_file),
            timeout=_TIMEOUT,
            limits=httpx.Limits(max_connections=None, keepalive_expiry=4),
        )

    def register(self, registration: Registration) -> Welcome:
        welcome = _parse(Welcome, self._post("/register", registration, timeout=_CALL_TIMEOUT_S))
        self._takes_short_log, self._session = welcome.takes_short_log, welcome.session
        return welcome

    def heartbeat(self, heartbeat: Heartbeat) -> Orders:
        return _parse(Orders, self._post("/heartbeat", heartbeat, timeout=_CALL_TIMEOUT_S))

    def claim(self, attempt: str) -> Assignment:
        return _parse(Assignment, self._send("POST", f"/attempts/{attempt}/claim"))

    def put_log(self, attempt: str, offset: int, data: bytes) -> int:
        path = f"/attempts/{attempt}/log?offset={offset}"
        return _parse(LogPosition, self._send("PUT", path, content=data)).size

    def put_file(self, attempt: str, path: str, chunks: Iterable[bytes]) -> None:
        self._send("PUT", f"/attempts/{attempt}/files/{quote(path)}", content=chunks)

    def report(self, attempt: str, completion: Completion) -> Handover:
        response = self._post_report(attempt, completion)
        return _parse(Handover, response) if response.content else Handover()

    def _post_report(self, attempt: str, completion: Completion) -> httpx.Response:
        path, report = f"/attempts/{attempt}/report", completion.report
        if completion.short_log and not self._takes_short_log:
            with contextlib.suppress(ServerRefusalError):  # It may have the report already.
                self.put_log(attempt, 0, completion.short_log)
        if has_many_cases(report):
            head = completion.model_copy(update={"report": report.with_cases(())})
            body = pack(head, CaseTable.of(report.cases))
            try:
                return self._send(
                    "POST", path, PACKED_MEDIA_TYPE, content=body, timeout=_PACKED_TIMEOUT
                )
            except ServerRefusalError as refusal:
                # A server of release 0.1.0 reads only JSON.
                if refusal.status != HTTPStatus.UNPROCESSABLE_ENTITY or not fits_as_json(report):
                    raise
        return self._post(path, completion)

    def fetch_input(
        self, candidate: str, file: PinnedFile, offset: int
    ) -> contextlib.AbstractContextManager[Iterator[bytes]]:
        path = f"/inputs/{candidate}/{file.sha256}"
        return stream_input(self._http, path, file, offset, {SESSION_HEADER: self._session})

    def _post(self, path: str, message: Message, **options: Any) -> httpx.Response:
        return self._send(
            "POST", path, "application/json", content=message.model_dump_json(), **options
        )

    def _send(
        self, method: str, path: str, media_type: str = "application/octet-stream", **options: Any
    ) -> httpx.Response:
        if not self._session and path != "/register":
            raise ServerUnreachableError("not registered yet")
        headers = {SESSION_HEADER: self._session, "Content-Type": media_type}
        try:
            response = self._http.request(method, path, headers=headers, **options)
        except httpx.RequestError as error:
            raise ServerUnreachableError(_explain(error)) from None
        if not response.is_success:
            raise _error_of(response)
        return response


@contextlib.contextmanager
def stream_input(
    http: httpx.Client, path: str, file: PinnedFile, offset: int, headers: dict[str, str]
) -> Iterator[Iterator[bytes]]:
    """A pinned file from `offset` on, for the stager, which retries on httpx's errors."""
    wanted = {"Range": f"bytes={offset}-"} if offset else {}
    with http.stream("GET", path, headers=headers | wanted) as response:
        if not response.is_success:
            response.read()
            error = _error_of(response)
            if (
                isinstance(error, ServerUnreachableError)
                or error.concerns_worker
                or error.status not in _GONE
            ):
                raise httpx.ReadError(str(error))
            message = f"the server no longer has {file.path} as it was pinned: {error}"
            raise ProblemError(Blame.CANDIDATE, "input-changed", message)
        is_whole = response.status_code != HTTPStatus.PARTIAL_CONTENT
        yield _skip(response.iter_bytes(), offset if is_whole else 0)


def _skip(chunks: Iterator[bytes], count: int) -> Iterator[bytes]:
    for chunk in chunks:
        yield chunk[count:]
        count = max(0, count - len(chunk))


def _parse(model: type[_M], response: httpx.Response) -> _M:
    if "json" not in response.headers.get("Content-Type", ""):
        raise ServerUnreachableError("what answers there is not a relgate server")
    try:
        return model.model_validate_json(response.content)
    except ValidationError as error:
        field = ".".join(map(str, error.errors()[0]["loc"]))
        detail = f"this worker cannot read `{field}` in the server's answer; upgrade the worker"
        raise ServerRefusalError(response.status_code, RefusalReason.UPGRADE, detail) from None


def _error_of(response: httpx.Response) -> ServerUnreachableError | ServerRefusalError:
    """Only relgate's own refusal is final. A proxy's page says nothing about the server."""
    status = response.status_code
    try:
        problem = response.json()
        reason, detail = str(problem["reason"]), str(problem.get("detail") or problem["reason"])
    except (ValueError, LookupError, TypeError):
        if status == HTTPStatus.REQUEST_ENTITY_TOO_LARGE:
            return ServerRefusalError(status, "too-large", "a proxy refuses a body of this size")
        return ServerUnreachableError(
            f"HTTP {status} {response.reason_phrase}, and not from relgate"
        )
    if response.is_server_error or status in _TRANSIENT:
        return ServerUnreachableError(detail)
    return ServerRefusalError(status, reason, detail)


def _explain(error: httpx.RequestError) -> str:
    cause = str(error) or type(error).__name__
    if "CERTIFICATE_VERIFY_FAILED" in cause:
        return f"{cause}; for a private certificate authority, set RELGATE_CA_FILE"
    return cause


def _tls_context(url: str, ca_file: Path | None) -> ssl.SSLContext:
    if not url.lower().startswith("https:"):
        return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # loading authorities slows the start
    context = ssl.create_default_context()  # the private authority may be Redis's alone
    try:
        if ca_file:
            context.load_verify_locations(ca_file)
        return context
    except OSError as error:
        message = f"{ca_file} holds no certificate in PEM format: {error}"
        raise ProblemError(Blame.HOST, "bad-ca-file", message) from None
