"""Plans and candidates as files."""

import threading
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import structlog

from relgate.adapters.parsing import read_document
from relgate.core.candidate import Candidate
from relgate.core.documents import Document, digest_of, find_name
from relgate.core.errors import RefusedError, unknown
from relgate.core.plan import Plan
from relgate.core.plan_checks import read_plan

log = structlog.get_logger()


@dataclass(frozen=True)
class PlanFile:
    path: Path
    plan: Plan
    data: Any  # as written, less comments and layout

    @property
    def digest(self) -> str:
        return digest_of(self.data)


def read_plan_file(path: Path) -> PlanFile:
    document = read_document(path)
    return PlanFile(path, read_plan(document), document.data)


def load_plan(path: Path) -> Plan:
    return read_plan_file(path).plan


def load_candidate(path: Path) -> Document:
    """The candidate in full, with relative locations starting at its file."""
    document = read_document(path)
    data = document.read_as(Candidate).model_dump(mode="json", exclude_none=True)
    for part in data["parts"].values():
        part["location"] = absolute_location(part["location"], path.parent)
    return replace(document, data=data)


def absolute_location(location: str, start: Path) -> str:
    if "://" in location or location.lower() == "later":
        return location
    return str((start / Path(location).expanduser()).resolve())


class PlanFolder:
    """The server's plans, read again when they change. A broken file keeps its last good plan."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._lock = threading.Lock()
        self._seen: dict[Path, tuple[int, ...]] = {}
        self._good: dict[Path, PlanFile] = {}
        self._errors: dict[Path, str] = {}

    def for_product(self, product: str) -> PlanFile:
        plans, errors = self.read()
        if name := find_name(product, plans):
            return plans[name]
        broken = "".join(f" (a plan is broken: {error})" for error in errors[:1])
        raise RefusedError(unknown("product", product, plans) + broken, "unknown-product")

    def read(self) -> tuple[dict[str, PlanFile], list[str]]:
        """The plans by product, and what is wrong with any file."""
        with self._lock:
            self._refresh()
            plans: dict[str, PlanFile] = {}
            errors = list(self._errors.values())
            for file in self._good.values():
                if first := find_name(file.plan.product, plans):
                    errors.append(
                        f"{file.path}: ignored; {plans[first].path} is the plan of {first}"
                    )
                else:
                    plans[file.plan.product] = file
            return plans, errors

    def _refresh(self) -> None:
        present = self._stamps()
        for path in self._seen.keys() - present.keys():
            self._good.pop(path, None)
            self._errors.pop(path, None)
        for path, stamp in present.items():
            if self._seen.get(path) == stamp:
                continue
            try:
                self._good[path] = read_plan_file(path)
                self._errors.pop(path, None)
            except RefusedError as error:
                self._errors[path] = str(error)
                log.error("plan refused", error=str(error), kept_last_good=path in self._good)
        self._seen = present

    def _stamps(self) -> dict[Path, tuple[int, ...]]:
        stamps: dict[Path, tuple[int, ...]] = {}
        for path in (
            [self._folder] if self._folder.is_file() else sorted(self._folder.glob("[!.]*"))
        ):
            if path == self._folder or path.suffix.lower() in (".yaml", ".yml", ".json"):
                try:
                    status = path.stat()
                except FileNotFoundError:  # an editor is replacing it
                    continue
                stamps[path] = (
                    status.st_ino,
                    status.st_mtime_ns,
                    status.st_ctime_ns,
                    status.st_size,
                )
        return stamps
