"""What the attempts on each host hold."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from sqlalchemy import Connection, bindparam

from relgate.store.json_columns import JsonObject
from relgate.store.rows import query
from relgate.store.tables import attempts, jobs


class Occupancy(NamedTuple):
    """An attempt holds a slot and its GPUs, or its whole host if its job requires that."""

    host: str
    devices: Sequence[str]
    expected_at: float
    demand: JsonObject


_HOLDING = (
    query(Occupancy, attempts, jobs)
    .select_from(attempts.join(jobs))
    .where(attempts.c.released_at.is_(None))
)
_ON_HOSTS = _HOLDING.where(attempts.c.host.in_(bindparam("names")))
_ON_HOST = _HOLDING.where(attempts.c.host == bindparam("name"))


def on_hosts(sql: Connection, names: Collection[str]) -> list[Occupancy]:
    if len(names) == 1:  # With IN, the statement's text is put together on each run.
        return _ON_HOST.all(sql, name=next(iter(names)))
    return _ON_HOSTS.all(sql, names=[*names])
