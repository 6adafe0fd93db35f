"""Which server schedules."""

from typing import NamedTuple

from sqlalchemy import Connection, text, update

from relgate.store.rows import query
from relgate.store.tables import installation


class Leadership(NamedTuple):
    leader: str | None
    leads_until: float


_CURRENT = query(Leadership, installation)
_APPOINT = update(installation)


def current(sql: Connection) -> Leadership:
    return _CURRENT.one(sql)


def database_time(sql: Connection) -> float:
    """PostgreSQL's own clock."""
    return float(sql.scalar(text("SELECT extract(epoch FROM clock_timestamp())")))


def appoint(sql: Connection, server: str | None, until: float) -> None:
    sql.execute(_APPOINT, {"leader": server, "leads_until": until})
