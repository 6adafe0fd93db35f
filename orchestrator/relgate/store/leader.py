"""Which server schedules."""

from sqlalchemy import Connection, select, update

from relgate.store.rows import Row
from relgate.store.tables import installation

_CURRENT = select(installation.c.leader, installation.c.leads_until)


def current(sql: Connection) -> Row:
    return sql.execute(_CURRENT).one()


def appoint(sql: Connection, server: str | None, until: float) -> None:
    sql.execute(update(installation), {"leader": server, "leads_until": until})
