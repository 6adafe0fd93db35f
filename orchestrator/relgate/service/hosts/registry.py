"""Registering hosts, their heartbeats, and removing them."""

import secrets
from collections.abc import Collection, Sequence
from functools import partial

from relgate.core.common.errors import (
    ConflictError,
    ForbiddenError,
    NotFoundError,
    OutdatedError,
    unknown,
)
from relgate.core.jobs.states import AttemptState
from relgate.service.common.access import Principal, Role
from relgate.service.common.context import ReadTransaction, WriteTransaction
from relgate.service.hosts.prefetch import inputs_to_prefetch
from relgate.service.jobs import transitions
from relgate.service.jobs.attempts import note_waiting, reinstate, release_vanished
from relgate.store import attempts, hosts
from relgate.store.admin import tokens
from relgate.store.records import AttemptRecord, HostRecord
from relgate_worker.protocol.hosts import (
    PROTOCOL_VERSION,
    Health,
    Heartbeat,
    Orders,
    RefusalReason,
    Registration,
    Welcome,
)

_MOST_LISTED = 1000


def check_protocol(version: object) -> None:
    if version != PROTOCOL_VERSION:
        raise OutdatedError(
            f"this server speaks worker protocol {PROTOCOL_VERSION}, not {str(version)[:20]}; "
            "upgrade the older of the worker and the server",
            RefusalReason.UPGRADE,
        )


def register(
    tx: WriteTransaction, caller: Principal, name: str, registration: Registration
) -> Welcome:
    """The new session fences any earlier process of that name."""
    services = tx.services
    simulated = any(device.simulated for device in registration.devices)
    if simulated and not services.settings.allow_simulated:
        raise ForbiddenError(
            f"{name} has simulated GPUs; the server takes such hosts only with --allow-simulated",
            RefusalReason.SIMULATED,
        )
    known = hosts.get(tx.sql, name)
    if known and known.owner != caller.name and caller.role is not Role.ADMIN:
        owner = tokens.get(tx.sql, known.owner)
        if owner and not owner.revoked_at:
            raise ForbiddenError(f"{name} belongs to the token {known.owner}; choose another name")
    session = f"{registration.seat}.{secrets.token_hex(16)}"
    hosts.register(
        tx.sql,
        name,
        registration,
        owner=caller.name,
        session=session,
        simulated=simulated,
        now=tx.now,
    )
    tx.record("host registered", f"relgate {registration.release}", host=name)
    _withdraw_unclaimed(tx, name, f"{name} registered again")
    tx.wake_scheduler()
    return Welcome(
        session=session,
        installation=services.installation,
        broker_url=services.broker.url,
        queue=services.broker.queue_of(name),
        heartbeat_s=services.settings.heartbeat_s,
        takes_short_log=True,
    )


def check_session(tx: ReadTransaction, caller: Principal, name: str, session: str) -> HostRecord:
    host = hosts.get(tx.sql, name)
    if host is None or not host.session:  # A restore clears the sessions.
        raise NotFoundError(f"{name} is not registered", RefusalReason.UNKNOWN_HOST)
    if host.owner != caller.name:
        raise ForbiddenError(f"{name} was registered with another token")
    if secrets.compare_digest(host.session.encode(), session.encode(errors="replace")):
        return host
    # A frozen server or a slow network can delay a registration until its sender has exited.
    if (seat := host.session.partition(".")[0]) and session.startswith(f"{seat}."):
        raise NotFoundError(
            f"an earlier registration of {name} came late", RefusalReason.UNKNOWN_HOST
        )
    raise ConflictError(f"a newer worker process has taken over as {name}", RefusalReason.REPLACED)


def heartbeat(tx: WriteTransaction, host: HostRecord, beat: Heartbeat) -> Orders:
    name = host.name
    if tx.now - host.last_seen > 2 * tx.services.settings.heartbeat_s:
        tx.wake_scheduler()
    hosts.record_heartbeat(tx.sql, name, beat.staged[:_MOST_LISTED], tx.now)
    if beat.sent_at is not None:
        tx.services.clock_skews[name] = tx.now, tx.now - beat.sent_at
    note_health(tx, host, beat.health)
    if beat.leaving:
        hosts.stop_accepting(tx.sql, name)
        tx.record("host leaving", host=name)
        _withdraw_unclaimed(tx, name, f"{name} is shutting down")
    wanted, start = set(), []
    holding = attempts.holding_on_host(tx.sql, name)
    on_their_way = _on_their_way(tx, name, beat.held, holding)
    for attempt in holding:
        if attempt.state is AttemptState.ASSIGNED:
            start.append(attempt.id)
        elif attempt.id not in beat.held:
            if attempt.id not in on_their_way:
                _note_absence(tx, attempt)
        elif attempt.state is AttemptState.RUNNING or reinstate(tx, attempt):
            wanted.add(attempt.id)
            if attempt.id in beat.waiting:
                note_waiting(tx, attempt, beat.waiting[attempt.id])
            if attempt.absent_since:
                attempts.set_absent_since(tx.sql, attempt.id, None)
    takes_work = host.accepting and not host.drained and not beat.leaving
    return Orders(
        start=tuple(start),
        stop=tuple(held for held in beat.held if held not in wanted and held not in start),
        prefetch=inputs_to_prefetch(tx, host, beat.staged) if takes_work else (),
    )


def _on_their_way(
    tx: WriteTransaction, host: str, held: Collection[str], holding: Sequence[AttemptRecord]
) -> Collection[str]:
    """A host that still holds a reported attempt has not yet read the handover in the reply."""
    reported = [*{*held} - {attempt.id for attempt in holding}][:_MOST_LISTED]
    return attempts.handed_over_after(tx.sql, host, reported) if reported else ()


def _note_absence(tx: WriteTransaction, attempt: AttemptRecord) -> None:
    # One heartbeat proves nothing: it may have been written just before the claim.
    if attempt.absent_since is None:
        attempts.set_absent_since(tx.sql, attempt.id, tx.now)
    elif tx.now - attempt.absent_since >= tx.services.settings.heartbeat_s / 2:
        release_vanished(tx, attempt)


def note_health(tx: WriteTransaction, host: HostRecord, health: Health) -> None:
    before = Health.model_validate(host.health)
    is_same = health == before.model_copy(update={"serial": health.serial})
    if health.serial <= before.serial or is_same:
        return
    has_left = not host.accepting and before.problem is None
    hosts.record_health(
        tx.sql, host.name, health, accepting=health.problem is None and not has_left
    )
    for device, now in health.devices.items():
        if now != before.devices.get(device):
            tx.record(f"device {now.state}", f"{device}: {now.why}".strip(": "), host=host.name)
    if health.problem != before.problem:
        tx.record(
            "host benched" if health.problem else "host fit", health.problem or "", host=host.name
        )
    unfit = [device for device, now in health.devices.items() if now.state != "healthy"]
    why = f"{host.name} is not fit for it"
    _withdraw_unclaimed(tx, host.name, why, None if health.problem else unfit)
    tx.wake_scheduler()


def _withdraw_unclaimed(
    tx: WriteTransaction, name: str, why: str, on_devices: Collection[str] | None = None
) -> None:
    for attempt in attempts.holding_on_host(tx.sql, name):
        is_affected = on_devices is None or set(on_devices) & set(attempt.devices)
        if attempt.state is AttemptState.ASSIGNED and is_affected:
            transitions.requeue(tx, attempt, why)


def find_host(tx: ReadTransaction, name: str) -> HostRecord:
    if host := hosts.get(tx.sql, name):
        return host
    raise NotFoundError(unknown("host", name, (it.name for it in hosts.presence(tx.sql))))


def drain(tx: WriteTransaction, name: str, reason: str) -> None:
    """The host finishes its running jobs, and gets no more."""
    find_host(tx, name)
    hosts.set_drained(tx.sql, name, f"by {tx.actor}: {reason}".removesuffix(": "))
    tx.record("host drained", reason, host=name, audited=True)
    _withdraw_unclaimed(tx, name, f"{name} was drained")


def resume(tx: WriteTransaction, name: str) -> None:
    find_host(tx, name)
    hosts.set_drained(tx.sql, name, None)
    tx.record("host resumed", host=name, audited=True)
    tx.after_commit.append(partial(tx.services.broker.call_home, name))
    tx.wake_scheduler()


def forget(tx: WriteTransaction, name: str) -> None:
    """Remove a host that will not return. The operator confirms that its containers are gone."""
    host = find_host(tx, name)
    if tx.now - host.last_seen < tx.services.settings.host_timeout_s:
        raise ConflictError(f"{name} was heard from lately; stop its worker, wait, and try again")
    _withdraw_unclaimed(tx, name, f"{name} was removed")
    for attempt in attempts.holding_on_host(tx.sql, name):
        release_vanished(tx, attempt)
    hosts.remove(tx.sql, name)
    tx.record("host removed", host=name, audited=True)
