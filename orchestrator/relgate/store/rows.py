"""What every query module shares.

Building a statement costs more than running it, so those that run for each job are built once.
"""

import hashlib
from typing import Any, TypeAlias

import sqlalchemy

Row: TypeAlias = sqlalchemy.Row[*tuple[Any, ...]]


def hash_of(name: str) -> int:
    digest = hashlib.blake2b(name.encode(errors="replace"), digest_size=8).digest()
    return int.from_bytes(digest, signed=True)
