"""The history: every change of state, with its actor and cause."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, insert, select

from relgate.store.rows import Row
from relgate.store.tables import events

_ADD = insert(events).inline()


def add(sql: Connection, rows: Sequence[dict[str, Any]]) -> None:
    if rows:
        sql.execute(_ADD, rows)


def newest(
    sql: Connection, limit: int, before: int | None = None, **equal: object
) -> Sequence[Row]:
    query = select(events).filter_by(**equal).order_by(events.c.seq.desc()).limit(limit)
    return sql.execute(query.where(events.c.seq < before) if before else query).all()
