"""Reading and unpacking archives that nobody has vouched for.

Only `children` and `unpacking` run in the calling process. The rest runs in child processes, which
stay small and start quickly because it imports neither those two nor pydantic.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from relgate_worker.deadline import Deadline


def unpack(archive: Path, file_name: str, dest: Path, deadline: "Deadline") -> None:
    """Flattens one archive into `dest`, over the files there. No link is ever followed.

    Raises `ProblemError`, and then leaves in `dest` what it had written so far.
    """
    unpack_many([(archive, file_name, dest)], deadline)


def unpack_many(archives: Sequence[tuple[Path, str, Path]], deadline: "Deadline") -> None:
    """`unpack` for each (archive, file name, dest), several at a time and in no fixed order."""
    from relgate_worker.archives.unpacking import unpack_in_children

    unpack_in_children(archives, deadline)
