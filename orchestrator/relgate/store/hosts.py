"""Hosts."""

from collections.abc import Collection, Sequence
from typing import Any

from sqlalchemy import Connection, bindparam, delete, func, insert, select, update

from relgate.store.rows import Row
from relgate.store.tables import attempts, hosts, leases

_BY_NAME = select(hosts).where(hosts.c.name == bindparam("host"))
_CHANGE = update(hosts).where(hosts.c.name == bindparam("host"))


def _in_use(table: Any) -> Any:
    live = (table.c.host == hosts.c.name, table.c.released_at.is_(None))
    return select(func.count()).where(*live).scalar_subquery()


_OPEN = select(hosts.c.name, hosts.c.revision, hosts.c.slots, hosts.c.staged).where(
    hosts.c.accepting, hosts.c.drained.is_(None), hosts.c.last_seen >= bindparam("seen_since")
)
_WITH_SLOT = _OPEN.where(hosts.c.slots > _in_use(attempts))
_WITH_GPU = _WITH_SLOT.where(hosts.c.healthy_gpus > _in_use(leases))
_LARGE = _OPEN.where(hosts.c.healthy_gpus >= bindparam("least"))


def get(sql: Connection, name: str) -> Row | None:
    return sql.execute(_BY_NAME, {"host": name}).first()


def every(sql: Connection, names: Collection[str] | None = None) -> Sequence[Row]:
    query = select(hosts).order_by(hosts.c.name)
    return sql.execute(query if names is None else query.where(hosts.c.name.in_(names))).all()


def presence(sql: Connection) -> Sequence[Row]:
    columns = (
        hosts.c.name,
        hosts.c.revision,
        hosts.c.accepting,
        hosts.c.drained,
        hosts.c.last_seen,
    )
    return sql.execute(select(*columns).order_by(hosts.c.name)).all()


def with_room(sql: Connection, seen_since: float, needs_gpu: bool) -> Sequence[Row]:
    return sql.execute(_WITH_GPU if needs_gpu else _WITH_SLOT, {"seen_since": seen_since}).all()


def with_gpus(sql: Connection, seen_since: float, least: int) -> Sequence[Row]:
    """Whether or not they are in use."""
    return sql.execute(_LARGE, {"seen_since": seen_since, "least": least}).all()


def put(sql: Connection, name: str, **values: Any) -> None:
    if not sql.execute(_CHANGE, {"host": name, **values}).rowcount:
        sql.execute(insert(hosts), {"name": name, **values})


def change(sql: Connection, name: str, **values: Any) -> None:
    sql.execute(_CHANGE, {"host": name, **values})


def remove(sql: Connection, name: str) -> None:
    sql.execute(delete(hosts).filter_by(name=name))
