"""One pass of the scheduler: place what can be placed, commit it, then send it."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

from relgate.core.demand import Demand, Offer
from relgate.core.jobs import State
from relgate.core.placement import UNKNOWN_DURATION_S, Placement, Queue, QueuedJob, Vacancy, place
from relgate.service import transitions
from relgate.service.context import Change
from relgate.service.offers import facts_of
from relgate.store import attempts, hosts, jobs
from relgate.store.attempts import AttemptState
from relgate.store.rows import Row

_MISSED_HEARTBEATS = 3  # then a host gets no new job
_BACKFILL_DEPTH = 128  # how far down a line to look for a short job while GPUs are held


def dispatch(change: Change) -> None:
    """Reads only the hosts with room and the heads of the lines that they serve."""
    lines = jobs.lines(change.sql)
    if not lines:
        return
    if vacancies := _vacancies(change, {line.demand["gpus"] for line in lines}):
        offers = {it.offer.name: it.offer for it in vacancies}
        for placement in place(_queues(change, lines, vacancies), vacancies, change.now):
            _assign(change, placement, offers[placement.host])


def _vacancies(change: Change, gpu_counts: set[int]) -> list[Vacancy]:
    settings = change.services.settings
    seen_since = change.now - _MISSED_HEARTBEATS * settings.heartbeat_s
    roomy = hosts.with_room(change.sql, seen_since, needs_gpu=0 not in gpu_counts)
    # A full host may be the first to have room for a wide job, and then no other need hold GPUs.
    wide = gpu_counts - {0, 1}
    large = hosts.with_gpus(change.sql, seen_since, min(wide)) if roomy and wide else ()
    slots = {host.name: host.slots for host in roomy}
    vacancies = {
        host.name: Vacancy(facts.offer, slots.get(host.name, 0), staged=frozenset(host.staged))
        for host in (*roomy, *large)
        if not (facts := facts_of(change, host)).simulated or settings.allow_simulated
    }
    for attempt in attempts.holding_on(change.sql, list(vacancies)) if vacancies else ():
        vacancies[attempt.host].free_slots -= 1
        vacancies[attempt.host].busy_until |= dict.fromkeys(attempt.devices, attempt.expected_at)
    return sorted(vacancies.values(), key=lambda vacancy: vacancy.offer.name)


def _queues(change: Change, lines: Sequence[Row], vacancies: Sequence[Vacancy]) -> list[Queue]:
    depth = _BACKFILL_DEPTH if any(line.demand["gpus"] > 1 for line in lines) else 0
    heads: dict[str, list[QueuedJob]] = defaultdict(list)
    for line in lines:
        demand = Demand.model_validate(line.demand)
        rooms = ((_room(it, demand), it.offer) for it in vacancies if it.free_slots > 0)
        if room := sum(size for size, offer in rooms if size and not demand.unmet_by(offer)):
            rows = jobs.head_of(change.sql, line, room + depth)
            heads[line.candidate] += (QueuedJob(job, demand, *rest) for job, *rest in rows)
    in_use = attempts.weight_by_candidate(change.sql) if len(heads) > 1 else {}
    priorities = {line.candidate: line.priority for line in lines}
    return [Queue(priorities[it], in_use.get(it, 0), queued) for it, queued in heads.items()]


def _room(vacancy: Vacancy, demand: Demand) -> int:
    free_gpus = sum(device.id not in vacancy.busy_until for device in vacancy.offer.devices)
    return min(vacancy.free_slots, free_gpus) if demand.gpus else vacancy.free_slots


def _assign(change: Change, placement: Placement, offer: Offer) -> None:
    job, host, devices = jobs.one(change.sql, placement.job.id), placement.host, placement.devices
    attempt = f"{job.id}.{job.assignments + 1}"
    simulated = any(device.simulated for device in offer.devices if device.id in devices)
    attempts.add(
        change.sql,
        id=attempt,
        job=job.id,
        candidate=job.candidate,
        host=host,
        devices=devices,
        weight=max(1, len(devices)),
        simulated=simulated,
        state=AttemptState.ASSIGNED,
        assigned_at=change.now,
        sent_at=change.now,
        expected_at=change.now + (job.estimate_s or UNKNOWN_DURATION_S),
    )
    where = {"host": host, "gpus": devices, "simulated": simulated}
    note = f"runs on {host}"
    transitions.move(
        change, [job], State.RUNNING, None, note, assignments=job.assignments + 1, **where
    )
    change.afterwards.append(partial(change.services.broker.start_attempt, host, attempt))
