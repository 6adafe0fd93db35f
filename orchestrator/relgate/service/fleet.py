"""Hosts: how they join, keep in touch and leave."""

import secrets
from collections.abc import Collection
from functools import partial
from typing import Any

from relgate.core.errors import (
    ConflictError,
    ForbiddenError,
    NotFoundError,
    OutdatedError,
    unknown,
)
from relgate.service import attempting, transitions
from relgate.service.access import Principal, Role
from relgate.service.context import Change, Reading
from relgate.service.prefetch import inputs_to_prefetch
from relgate.store import attempts, hosts, tokens
from relgate.store.attempts import AttemptState
from relgate.store.rows import Row
from relgate_worker.protocol.hosts import (
    PROTOCOL_VERSION,
    Health,
    Heartbeat,
    Orders,
    Refusal,
    Registration,
    Welcome,
)


def check_protocol(version: object) -> None:
    if version != PROTOCOL_VERSION:
        raise OutdatedError(
            f"this server speaks worker protocol {PROTOCOL_VERSION}, not {str(version)[:20]}; "
            "upgrade the older of the worker and the server",
            Refusal.UPGRADE,
        )


def register(change: Change, caller: Principal, name: str, registration: Registration) -> Welcome:
    """The new session fences any earlier process of that name."""
    services = change.services
    simulated = any(device.simulated for device in registration.devices)
    if simulated and not services.settings.allow_simulated:
        raise ForbiddenError(
            f"{name} has simulated GPUs; the server takes such hosts only with --allow-simulated",
            Refusal.SIMULATED,
        )
    known = hosts.get(change.sql, name)
    if known and known.owner != caller.name and caller.role is not Role.ADMIN:
        owner = tokens.get(change.sql, known.owner)
        if owner and not owner.revoked_at:
            raise ForbiddenError(f"{name} belongs to the token {known.owner}; choose another name")
    session = f"{registration.seat}.{secrets.token_hex(16)}"
    hosts.put(
        change.sql,
        name,
        owner=caller.name,
        session=session,
        registration=registration.model_dump(mode="json", exclude={"health"}),
        slots=registration.slots,
        simulated=simulated,
        staged=[],
        last_seen=change.now,
        **_health_columns(registration.health),
    )
    change.record("host registered", f"relgate {registration.release}", host=name)
    _withdraw_unclaimed(change, name, f"{name} registered again")
    change.wake_scheduler()
    return Welcome(
        session=session,
        installation=services.installation,
        broker_url=services.broker.url,
        queue=services.broker.queue_of(name),
        heartbeat_s=services.settings.heartbeat_s,
    )


def check_session(view: Reading, caller: Principal, name: str, session: str) -> Row:
    """Gives the host."""
    host = hosts.get(view.sql, name)
    if host is None or not host.session:  # a restore forgets the sessions
        raise NotFoundError(f"{name} is not registered", Refusal.UNKNOWN_HOST)
    if host.owner != caller.name:
        raise ForbiddenError(f"{name} was registered with another token")
    if secrets.compare_digest(host.session.encode(), session.encode(errors="replace")):
        return host
    # A frozen server or a slow network can hold a registration back until its sender is dead.
    if (seat := host.session.partition(".")[0]) and session.startswith(f"{seat}."):
        raise NotFoundError(f"an earlier registration of {name} came late", Refusal.UNKNOWN_HOST)
    raise ConflictError(f"a newer worker process has taken over as {name}", Refusal.REPLACED)


def heartbeat(change: Change, host: Row, beat: Heartbeat) -> Orders:
    name = host.name
    if change.now - host.last_seen > 2 * change.services.settings.heartbeat_s:
        change.wake_scheduler()
    hosts.change(change.sql, name, last_seen=change.now, staged=list(beat.staged[:1000]))
    note_health(change, host, beat.health)
    if beat.leaving:
        hosts.change(change.sql, name, accepting=False)
        change.record("host leaving", host=name)
        _withdraw_unclaimed(change, name, f"{name} is shutting down")
    wanted, start = set(), []
    for attempt in attempts.holding(change.sql, host=name):
        if attempt.state == AttemptState.ASSIGNED:
            start.append(attempt.id)
        elif attempt.id not in beat.held:
            _note_absence(change, attempt)
        elif attempt.state == AttemptState.RUNNING or attempting.reinstate(change, attempt):
            wanted.add(attempt.id)
            if attempt.absent_since:
                attempts.change(change.sql, attempt.id, absent_since=None)
    takes_work = host.accepting and not host.drained and not beat.leaving
    return Orders(
        start=tuple(start),
        stop=tuple(held for held in beat.held if held not in wanted and held not in start),
        prefetch=inputs_to_prefetch(change, host, beat.staged) if takes_work else (),
    )


def _note_absence(change: Change, attempt: Row) -> None:
    # One heartbeat proves nothing: it may have been written just before the claim.
    if attempt.absent_since is None:
        attempts.change(change.sql, attempt.id, absent_since=change.now)
    elif change.now - attempt.absent_since >= change.services.settings.heartbeat_s / 2:
        attempting.write_off(change, attempt)


def note_health(change: Change, host: Row, health: Health) -> None:
    before = Health.model_validate(host.health)
    is_same = (health.devices, health.problem) == (before.devices, before.problem)
    if health.serial <= before.serial or is_same:
        return
    columns = _health_columns(health)
    has_left = not host.accepting and before.problem is None
    hosts.change(change.sql, host.name, **(columns | {"accepting": False} if has_left else columns))
    for device, now in health.devices.items():
        if now != before.devices.get(device):
            change.record(f"device {now.state}", f"{device}: {now.why}".strip(": "), host=host.name)
    if health.problem != before.problem:
        change.record(
            "host benched" if health.problem else "host fit", health.problem or "", host=host.name
        )
    unfit = [device for device, now in health.devices.items() if now.state != "healthy"]
    why = f"{host.name} is not fit for it"
    _withdraw_unclaimed(change, host.name, why, None if health.problem else unfit)
    change.wake_scheduler()


def _health_columns(health: Health) -> dict[str, Any]:
    return {
        "health": health.model_dump(mode="json"),
        "healthy_gpus": sum(device.state == "healthy" for device in health.devices.values()),
        "accepting": health.problem is None,
        "revision": secrets.randbits(62),
    }


def _withdraw_unclaimed(
    change: Change, name: str, why: str, on_devices: Collection[str] | None = None
) -> None:
    for attempt in attempts.holding(change.sql, host=name, state=AttemptState.ASSIGNED):
        if on_devices is None or set(on_devices) & set(attempt.devices):
            transitions.requeue(change, attempt, why)


def find_host(view: Reading, name: str) -> Row:
    if host := hosts.get(view.sql, name):
        return host
    raise NotFoundError(unknown("host", name, (row.name for row in hosts.presence(view.sql))))


def drain(change: Change, name: str, reason: str) -> None:
    """Its running jobs finish; it gets no more."""
    find_host(change, name)
    hosts.change(change.sql, name, drained=f"by {change.actor}: {reason}".removesuffix(": "))
    change.record("host drained", reason, host=name, audited=True)
    _withdraw_unclaimed(change, name, f"{name} was drained")


def resume(change: Change, name: str) -> None:
    find_host(change, name)
    hosts.change(change.sql, name, drained=None)
    change.record("host resumed", host=name, audited=True)
    change.afterwards.append(partial(change.services.broker.call_home, name))
    change.wake_scheduler()


def forget(change: Change, name: str) -> None:
    """For a host that will not return. The operator vouches that its containers are gone."""
    host = find_host(change, name)
    if change.now - host.last_seen < change.services.settings.host_timeout_s:
        raise ConflictError(f"{name} was heard from lately; stop its worker, wait, and try again")
    _withdraw_unclaimed(change, name, f"{name} was removed")
    for attempt in attempts.holding(change.sql, host=name):
        attempting.write_off(change, attempt)
    hosts.remove(change.sql, name)
    change.record("host removed", host=name, audited=True)
