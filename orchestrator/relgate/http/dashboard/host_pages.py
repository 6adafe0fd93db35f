"""The hosts, their GPUs, and what ran on each."""

from typing import Annotated

from fastapi import Query, Request, Response

from relgate.http.dashboard.rendering import page, page_router
from relgate.http.dashboard.session import Visitor
from relgate.http.requests import Served
from relgate.service.host_details import list_hosts
from relgate.service.timeline import timeline_of

router = page_router()


@router.get("/hosts")
def hosts_page(
    request: Request, services: Served, _: Visitor, hours: Annotated[int, Query(ge=1, le=168)] = 6
) -> Response:
    with services.read() as view:
        hosts, timeline = list_hosts(view), timeline_of(view, hours * 3600)
    return page(request, "hosts", hosts=hosts, timeline=timeline, hours=hours)
