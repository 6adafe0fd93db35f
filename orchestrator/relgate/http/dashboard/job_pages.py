"""A job: its attempts, and one attempt's faults, tests, log and files."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict

from fastapi import Request, Response
from fastapi.responses import JSONResponse, StreamingResponse

from relgate.http import job_routes
from relgate.http.dashboard import actions
from relgate.http.dashboard.actions import Posted
from relgate.http.dashboard.log_text import TAIL_BYTES, text_of
from relgate.http.dashboard.rendering import page, page_router, url
from relgate.http.dashboard.session import Form, SignedInOperator, Visitor
from relgate.http.job_routes import Attempt, Offset
from relgate.http.requests import Served
from relgate.service import gates, job_details, overviews
from relgate.service.context import Reading, Services
from relgate.service.documents import JobDocument
from relgate.service.hints import hints_for
from relgate.service.lookups import find_candidate, find_job
from relgate_worker.protocol.reports import CaseStatus

router = page_router()


def _job_page(
    request: Request, services: Services, job_id: str, number: int | None, posted: Posted
) -> Response:
    with services.read() as view:
        job = job_details.job_document(view, job_id)
        row = find_candidate(view, job.candidate)
        values = {
            "job": job,
            "gate": gates.gate_of(view, row.id).document,
            "is_open": not (row.superseded_by or row.cancelled_by),
            "waivers": overviews.waivers_on(view, row, find_job(view, job.id)),
            "hints": hints_for(view, row.id).get(job.id, []),
            "now": view.now,
            **(_attempt(view, job, number) if job.history or number else {"attempt": None}),
        }
    return page(request, "job", posted.status, posted=posted, **values)


def _attempt(view: Reading, job: JobDocument, number: int | None) -> dict[str, object]:
    piece = job_details.log_piece(view, job.id, number, -TAIL_BYTES)
    cases = job_details.case_list(view, job.id, piece.attempt, None).cases
    return {
        "attempt": job.history[piece.attempt - 1],
        "log": text_of(piece),
        "log_is_cut": piece.start > 0,
        "tally": Counter(case.status for case in cases),
        "failures": [it for it in cases if it.status in (CaseStatus.FAILED, CaseStatus.NOT_RUN)],
    }


@router.get("/jobs/{job}")
def job_page(
    request: Request, services: Served, _: Visitor, job: str, attempt: Attempt = None
) -> Response:
    return _job_page(request, services, job, attempt, Posted())


@router.post("/jobs/{job}")
def act_on_job(
    request: Request, services: Served, caller: SignedInOperator, job: str, form: Form
) -> Response:
    return actions.perform(
        services,
        caller,
        actions.ON_JOB,
        job,
        form,
        then=url("jobs", job),
        refused=lambda posted: _job_page(request, services, job, None, posted),
    )


@router.get("/jobs/{job}/log/more")
def more_log(
    services: Served, _: Visitor, job: str, attempt: Attempt = None, offset: Offset = 0
) -> Response:
    with services.read() as view:
        return JSONResponse(asdict(text_of(job_details.log_piece(view, job, attempt, offset))))


@router.get("/jobs/{job}/log")
def whole_log(services: Served, _: Visitor, job: str, attempt: Attempt = None) -> Response:
    def read(number: int | None, offset: int) -> job_details.LogPiece:
        with services.read() as view:
            return job_details.log_piece(view, job, number, offset)

    def rest(piece: job_details.LogPiece) -> Iterator[bytes]:
        while piece.data:
            yield piece.data
            piece = read(piece.attempt, piece.start + len(piece.data))

    return StreamingResponse(rest(read(attempt, 0)), media_type="text/plain")


@router.get("/jobs/{job}/files/{path:path}")
def result_file(
    services: Served, caller: Visitor, job: str, path: str, attempt: Attempt = None
) -> Response:
    return job_routes.get_file(services, caller, job, path, attempt)
