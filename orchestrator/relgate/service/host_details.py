"""The fleet, as `relgate hosts` shows it."""

from collections import defaultdict

from relgate.service.context import Reading
from relgate.service.documents import DeviceDocument, HostDocument
from relgate.service.offers import absence
from relgate.store import attempts, hosts
from relgate.store.rows import Row


def list_hosts(view: Reading) -> list[HostDocument]:
    held: dict[str, list[Row]] = defaultdict(list)
    for attempt in attempts.holding(view.sql):
        held[attempt.host].append(attempt)
    return [_host(view, host, held[host.name]) for host in hosts.every(view.sql)]


def _host(view: Reading, host: Row, held: list[Row]) -> HostDocument:
    leases = {device: attempt.job for attempt in held for device in attempt.devices}
    state, why = absence(view, host) or ("ready", "")
    unprobed = {"state": "probing", "why": ""}
    return HostDocument(
        name=host.name,
        state=state,
        why=why,
        **{key: host.registration[key] for key in ("release", "labels", "allows", "slots")},
        jobs=[attempt.job for attempt in held],
        devices=[
            DeviceDocument(
                **device,
                health=(health := host.health["devices"].get(device["id"], unprobed))["state"],
                why=health["why"],
                job=leases.get(device["id"]),
            )
            for device in host.registration["devices"]
        ],
        last_seen=host.last_seen,
    )
