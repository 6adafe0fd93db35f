"""Metrics, and confirming candidates after a restore."""

from fastapi import APIRouter, Response
from fastapi.responses import PlainTextResponse

from relgate.core.candidate import Line
from relgate.core.documents import Written
from relgate.http.requests import Body, Operator, Reader, Served, takes
from relgate.service import metrics, operations

router = APIRouter(tags=["administration"])


class Confirmation(Written):
    candidates: tuple[Line, ...] = ()
    all: bool = False


@router.get("/metrics", response_class=PlainTextResponse)
def get_metrics(services: Served, _: Reader) -> Response:
    """In Prometheus's text format."""
    with services.read() as view:
        return Response(metrics.exposition(view), media_type="text/plain; version=0.0.4")


@router.post("/v1/confirm", openapi_extra=takes(Confirmation))
def confirm(services: Served, caller: Operator, body: Body) -> dict[str, list[str]]:
    """Vouch that nothing has happened to these candidates since the backup that was restored."""
    wish = body.read_as(Confirmation)
    with services.change(caller.name) as change:
        return {"confirmed": operations.confirm(change, None if wish.all else wish.candidates)}
