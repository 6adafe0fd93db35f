"""Where a candidate's files come from: folders, HTTP(S) indexes and S3."""

from relgate_worker.sources.access import Sources

__all__ = ["Sources"]
