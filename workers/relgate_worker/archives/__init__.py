"""Reading and unpacking archives that nobody has vouched for.

Only `children` and `unpacking` belong to the calling process. The rest runs in child processes,
which stay small and start quickly because it imports neither those two nor pydantic.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from relgate_worker.archives.unpacking import unpack

__all__ = ["unpack"]


def __getattr__(name: str) -> object:
    if name != "unpack":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from relgate_worker.archives.unpacking import unpack

    return unpack
