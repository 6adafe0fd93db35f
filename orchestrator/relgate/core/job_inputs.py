"""Choosing a job's files from the candidate's pinned parts."""

from collections.abc import Mapping
from fnmatch import fnmatchcase

from relgate.core.jobs import Wants
from relgate_worker.protocol.inputs import ARTIFACTS, ArchiveName, Inputs, Part, PinnedFile


def inputs_for(candidate: str, wants: Wants, parts: Mapping[str, Part]) -> Inputs:
    patterns = ("*",) if wants.archives is None else (*wants.archives, *wants.optional_archives)
    return Inputs(
        candidate=candidate,
        archives=tuple(
            file
            for file, names in _archives(wants, parts)
            if any(_matches(pattern, names) for pattern in patterns)
        ),
        parts=tuple(parts[name] for name in wants.parts),
        checkout=wants.checkout,
    )


def absent_archives(wants: Wants, parts: Mapping[str, Part]) -> list[str]:
    """The patterns of `archives` that select nothing."""
    present = [names for _, names in _archives(wants, parts)]
    patterns = wants.archives or ()
    return [pattern for pattern in patterns if not any(_matches(pattern, n) for n in present)]


def _archives(wants: Wants, parts: Mapping[str, Part]) -> list[tuple[PinnedFile, list[str]]]:
    found = []
    for file in parts[ARTIFACTS].files if ARTIFACTS in wants.awaits else ():
        name = ArchiveName.parse(file.path)
        if name and name.serves(wants.archive_targets):
            short = f"{name.artifact}_{name.component}"
            found.append((file, [name.artifact, short, f"{short}_{name.target}", file.path]))
    return found


def _matches(pattern: str, names: list[str]) -> bool:
    return any(fnmatchcase(name.lower(), pattern.lower()) for name in names)
