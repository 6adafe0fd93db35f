"""What is new, whose fault it is, and what is covered."""

from fastapi import APIRouter

from relgate.http.candidate_routes import Limit
from relgate.http.requests import Reader, Served
from relgate.service.comparison import ComparisonDocument, comparison
from relgate.service.coverage import CoverageDocument, coverage_of
from relgate.service.hints import hints_for
from relgate.service.history import CaseHistory, FlakyTests, flaky_tests, history_of

router = APIRouter(prefix="/v1", tags=["insights"])


@router.get("/candidates/{candidate}/compare")
def compare(
    services: Served, _: Reader, candidate: str, other: str | None = None
) -> ComparisonDocument:
    """With `other`, or else the last passed candidate of its channel and variant."""
    with services.read() as view:
        return comparison(view, candidate, other)


@router.get("/candidates/{candidate}/hints")
def hints(services: Served, _: Reader, candidate: str) -> dict[str, dict[str, list[str]]]:
    with services.read() as view:
        return {"hints": hints_for(view, candidate)}


@router.get("/candidates/{candidate}/coverage")
def coverage(services: Served, _: Reader, candidate: str) -> CoverageDocument:
    with services.read() as view:
        return coverage_of(view, candidate)


@router.get("/products/{product}/history")
def history(
    services: Served,
    _: Reader,
    product: str,
    test: str,
    target: str | None = None,
    variant: str | None = None,
    channel: str | None = None,
    limit: Limit = 100,
) -> CaseHistory:
    given = {"target": target, "variant": variant, "channel": channel}
    with services.read() as view:
        return history_of(view, product, test, limit, **{k: it for k, it in given.items() if it})


@router.get("/products/{product}/flaky")
def flaky(services: Served, _: Reader, product: str, limit: Limit = 100) -> FlakyTests:
    """In the newest `limit` candidates."""
    with services.read() as view:
        return flaky_tests(view, product, limit)
