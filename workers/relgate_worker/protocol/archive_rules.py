"""The rules of artifact-structure, with their default severities."""

from relgate_worker.protocol.jobs import Severity

ARCHIVE_RULES: dict[str, Severity] = {}
