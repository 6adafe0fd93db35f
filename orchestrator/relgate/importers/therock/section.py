"""One part of the plan: some suites, and what only they need."""

from dataclasses import dataclass, field
from typing import Any

from relgate.importers.writing import Note

LINUX = {"platform": "linux"}
RUN_FOLDER = "s3://${{ channel.bucket }}/${{ build }}-${{ platform }}/"


@dataclass
class Section:
    suites: dict[str, Any]
    templates: dict[str, Any] = field(default_factory=dict)
    locations: dict[str, Any] = field(default_factory=dict)
    notes: list[Note] = field(default_factory=list)
