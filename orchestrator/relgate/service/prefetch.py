"""What a host should stage now, so that no GPU waits for it later."""

from collections.abc import Collection

from relgate.core.demand import Demand
from relgate.core.jobs import State, Wants
from relgate.service.context import Reading
from relgate.service.lookups import inputs_of
from relgate.service.offers import facts_of
from relgate.store import jobs
from relgate.store.rows import Row
from relgate_worker.protocol.inputs import Inputs

_AHEAD = 2


def inputs_to_prefetch(view: Reading, host: Row, staged: Collection[str]) -> tuple[Inputs, ...]:
    moment = view.now // view.services.settings.sweep_s  # one look serves the whole fleet
    upcoming = view.services.cache.get("upcoming", moment, lambda: _upcoming(view), size=1)
    offer = facts_of(view, host).prospect
    mine = {key: inputs for demand, key, inputs in upcoming if not demand.unmet_by(offer)}
    return tuple(inputs for key, inputs in [*mine.items()][:_AHEAD] if key not in staged)


def _upcoming(view: Reading) -> list[tuple[Demand, str, Inputs]]:
    upcoming = []
    for state in (State.QUEUED, State.WAITING):
        for line in sorted(jobs.lines(view.sql, state), key=lambda line: -line.priority):
            # Any host may get a job without GPUs, and no GPU idles while it is staged.
            heads = jobs.head_of(view.sql, line, _AHEAD, state) if line.demand["gpus"] else ()
            for head in (head for head in heads if head.inputs_key):
                wants = Wants.model_validate(jobs.one(view.sql, head.id).wants)
                inputs = inputs_of(view, line.candidate, wants)
                if inputs.archives or inputs.parts:
                    upcoming.append((Demand.model_validate(line.demand), head.inputs_key, inputs))
    return upcoming
