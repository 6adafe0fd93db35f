"""Blame hints for a candidate's jobs."""

from relgate.core.hints import Run, blame_hints
from relgate.core.jobs import State
from relgate.service.comparison import results_of
from relgate.service.context import Reading
from relgate.service.lookups import find_candidate, plan_of
from relgate.store import attempts, candidates


def hints_for(view: Reading, candidate: str) -> dict[str, list[str]]:
    """By job."""
    row = find_candidate(view, candidate)
    runs = [
        Run(it.job, it.target, it.host, it.state == State.PASSED)
        for it in attempts.judged(view.sql, row.id)
    ]
    plain_build = None
    if plan_of(view, row).all_variants[row.variant].sanitizer:
        plain = candidates.siblings(view.sql, row).get("release")
        plain_build = results_of(view, plain.id) if plain else None
    return blame_hints(results_of(view, row.id), runs, row.variant, plain_build)
