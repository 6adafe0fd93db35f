"""One pass of the scheduler: place what can be placed, commit it, then send it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial

from relgate.core.jobs.requirements import HostRequirements, HostResources
from relgate.core.scheduling.placement import (
    MAX_IDLE_S,
    UNKNOWN_DURATION_S,
    FreeCapacity,
    Placement,
    Queue,
    QueuedJob,
    place,
)
from relgate.service.common.context import WriteTransaction
from relgate.service.hosts.availability import facts_of
from relgate.service.jobs import transitions
from relgate.store import attempts, hosts, jobs, occupancy
from relgate.store.job_records import JobQueue

SCHEDULER = "scheduler"  # as an actor in the history

_MISSED_HEARTBEATS = 3  # A host that misses this many gets no new job.
# While GPUs are held, this many jobs of a queue are searched for a short one, and so is its end.
_BACKFILL_DEPTH = 128


def dispatch(tx: WriteTransaction, replying_to: str | None = None) -> list[str]:
    """Sends each new attempt, except those of the host `replying_to`, which are returned."""
    unsent = []
    for placement, resources in _placements(tx):
        attempt = _assign(tx, placement, resources)
        if placement.host == replying_to:
            unsent.append(attempt)
        else:
            send = partial(tx.services.broker.start_attempt, placement.host, attempt)
            tx.after_commit.append(send)
    return unsent


def _placements(tx: WriteTransaction) -> Iterator[tuple[Placement, HostResources]]:
    """Reads only the hosts that have room, and the first jobs of the queues that they can run."""
    queues = jobs.queues(tx.sql)
    if not queues:
        return
    demands = [HostRequirements.model_validate(queue.demand) for queue in queues]
    if capacities := _free_capacity(tx, demands):
        resources = {it.offer.name: it.offer for it in capacities}
        for placement in place(_queues(tx, queues, demands, capacities), capacities, tx.now):
            yield placement, resources[placement.host]


def _free_capacity(tx: WriteTransaction, demands: Sequence[HostRequirements]) -> list[FreeCapacity]:
    settings = tx.services.settings
    seen_since = tx.now - _MISSED_HEARTBEATS * settings.heartbeat_s
    with_room = hosts.with_room(tx.sql, seen_since, needs_gpu=all(it.gpus for it in demands))
    # A full host may be the first to have room for a multi-GPU or exclusive job, and then no other
    # host has to reserve GPUs.
    wide = {it.gpus for it in demands if it.must_gather}
    large = hosts.with_gpus(tx.sql, seen_since, min(wide)) if with_room and wide else ()
    slots = {host.name: host.slots for host in with_room}
    capacities = {
        host.name: FreeCapacity(
            facts.healthy, slots.get(host.name, 0), staged=frozenset(host.staged)
        )
        for host in (*with_room, *large)
        if not (facts := facts_of(tx, host)).simulated or settings.allow_simulated
    }
    for attempt in occupancy.on_hosts(tx.sql, list(capacities)) if capacities else ():
        is_exclusive = HostRequirements.model_validate(attempt.demand).is_exclusive
        capacities[attempt.host].occupy(
            attempt.devices, attempt.expected_at, is_exclusive=is_exclusive
        )
    return sorted(capacities.values(), key=lambda capacity: capacity.offer.name)


def _queues(
    tx: WriteTransaction,
    queues: Sequence[JobQueue],
    demands: Sequence[HostRequirements],
    capacities: Sequence[FreeCapacity],
) -> list[Queue]:
    has_wide_jobs = any(it.must_gather for it in demands)
    depth = _BACKFILL_DEPTH if has_wide_jobs else 0
    queued_since: dict[str, float] = defaultdict(lambda: tx.now)
    heads: dict[str, list[QueuedJob]] = defaultdict(list)
    for queue, requirements in zip(queues, demands, strict=True):
        free = ((_room(it, requirements), it.offer) for it in capacities if it.free_slots > 0)
        if room := sum(
            size for size, resources in free if size and not requirements.unmet_by(resources)
        ):
            found = jobs.head_of(tx.sql, queue, room + depth)
            if depth and len(found) == room + depth:
                found += jobs.tail_of(tx.sql, queue, room)
            for job in dict.fromkeys(found):
                heads[queue.candidate].append(
                    QueuedJob(job.id, requirements, job.urgency, job.estimate_s, job.inputs_key)
                )
                queued_since[queue.candidate] = min(
                    queued_since[queue.candidate], job.queued_at or tx.now
                )
    in_use = attempts.weight_by_candidate(tx.sql) if len(heads) > 1 else {}
    priorities = {queue.candidate: queue.priority for queue in queues}

    def idle_since(candidate: str) -> float | None:
        """This reads all the candidate's attempts, so it is skipped where it changes no order."""
        since = queued_since[candidate]
        can_matter = len(heads) > 1 and (has_wide_jobs or tx.now - since >= MAX_IDLE_S)
        if in_use.get(candidate) or not can_matter:
            return None
        return max(since, attempts.last_release(tx.sql, candidate) or since)

    return [
        Queue(priorities[it], in_use.get(it, 0), queued, idle_since(it))
        for it, queued in heads.items()
    ]


def _room(capacity: FreeCapacity, requirements: HostRequirements) -> int:
    if requirements.is_exclusive:  # Its hold must bind any free slot, even with all GPUs in use.
        return 1
    free_gpus = sum(device.id not in capacity.busy_until for device in capacity.offer.devices)
    return min(capacity.free_slots, free_gpus) if requirements.gpus else capacity.free_slots


def _assign(tx: WriteTransaction, placement: Placement, resources: HostResources) -> str:
    job, host, devices = jobs.one(tx.sql, placement.job.id), placement.host, placement.devices
    attempt = f"{job.id}.{job.assignments + 1}"
    simulated = any(device.simulated for device in resources.devices if device.id in devices)
    expected_at = tx.now + (job.estimate_s or UNKNOWN_DURATION_S)
    attempts.assign(
        tx.sql,
        attempt,
        job,
        host=host,
        devices=devices,
        simulated=simulated,
        now=tx.now,
        expected_at=expected_at,
    )
    transitions.start(
        tx,
        job,
        f"runs on {host}",
        host=host,
        gpus=devices,
        simulated=simulated,
        assignments=job.assignments + 1,
    )
    return attempt
