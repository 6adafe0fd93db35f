"""An attempt's files on disk, from which a later worker process can resume it."""

import os
import re
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

from pydantic import ValidationError

from relgate_worker.attempts.disk_limit import Space
from relgate_worker.protocol.case_table import CaseTable
from relgate_worker.protocol.jobs import Assignment
from relgate_worker.protocol.message import Message, Problem
from relgate_worker.protocol.packed_reports import (
    PackedReportError,
    has_many_cases,
    is_packed,
    pack,
    unpack,
)
from relgate_worker.protocol.reports import Report
from relgate_worker.util.boot import boot_id

ATTEMPT_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,127}")

_M = TypeVar("_M", bound=Message)


class LaunchRecord(Message):
    """How the container was started. It is saved before the job can start."""

    image_digest: str
    env: dict[str, str]  # It includes the secrets, which may differ after a restart.
    secrets: tuple[str, ...]
    notes: tuple[str, ...]
    log_offset: int  # where the container's output starts in the log
    staging_s: float
    monotonic_s: float  # Every process of one boot shares this clock.
    free_space: dict[str, Space] = {}  # on each disk that the job writes to, by a path on it
    baseline_missing: str = ""  # as in `Report`
    drivers: str = ""
    boot_id: str = ""
    epoch_s: float = 0
    pending_s: float = 0  # These four are as in `Prepared`.
    node: str = ""
    devices: tuple[str, ...] = ()
    clock_s: float = 0

    def elapsed_s(self) -> float:
        """A pod outlives its worker's move to another machine."""
        if self.boot_id in ("", boot_id()):
            return time.monotonic() - self.monotonic_s
        return time.time() - self.epoch_s


class ExitRecord(Message):
    """How the container ended. It is saved before the container is removed."""

    exit_code: int | None  # None: the container vanished
    out_of_memory: bool = False
    timed_out: bool = False
    stopped: bool = False
    problem: Problem | None = None  # as in `Remains`
    out_of_disk: Problem | None = None
    own_output: str = ""
    duration_s: float = 0


@dataclass(frozen=True)
class JsonFile(Generic[_M]):
    path: Path
    model: type[_M]

    def load(self) -> _M | None:
        try:
            return self._decode(self.path.read_bytes())
        # A power cut can leave an empty or partial file.
        except (FileNotFoundError, ValidationError, PackedReportError):
            return None

    def save(self, message: _M) -> None:
        draft = self.path.with_suffix(".draft")
        with open(draft, "wb", opener=_open_private) as stream:
            stream.write(self._encode(message))
        draft.replace(self.path)

    def _decode(self, content: bytes) -> _M:
        return self.model.model_validate_json(content)

    def _encode(self, message: _M) -> bytes:
        return message.model_dump_json(exclude_defaults=True).encode()


class ReportFile(JsonFile[Report]):
    """A report with many cases is stored packed."""

    def _decode(self, content: bytes) -> Report:
        if not is_packed(content):
            return super()._decode(content)
        head, cases = unpack(content)
        return super()._decode(head).with_cases(cases)

    def _encode(self, message: Report) -> bytes:
        if not has_many_cases(message):
            return super()._encode(message)
        return pack(message.with_cases(()), CaseTable.of(message.cases))


def _open_private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


class AttemptFolder:
    """It exists from before the claim, or from the handover, until the report is accepted."""

    def __init__(self, attempts_dir: Path, attempt: str) -> None:
        self.path = attempts_dir / attempt
        self.assignment = JsonFile(self.path / "assignment.json", Assignment)
        self.launch = JsonFile(self.path / "launch.json", LaunchRecord)
        self.overdue = self.path / "overdue"  # made before a container is stopped for its timeout
        self.ending = JsonFile(self.path / "ending.json", ExitRecord)
        self.report = ReportFile(self.path / "report.json", Report)
        self.log = self.path / "log"
        self.job = self.path / "job"
        self.state = self.path / "state"
        self.results = self.path / "results"
        self.runs = self.path / "runs"  # A paired attempt has a folder like this one for each run.

    @property
    def may_have_container(self) -> bool:
        return self.state.exists() or self.runs.exists()

    def secrets(self) -> tuple[str, ...]:
        """Those of every run, since they may change when the worker restarts."""
        folders = (self, *(AttemptFolder(self.runs, run.name) for run in self.runs.glob("*")))
        launches = filter(None, (folder.launch.load() for folder in folders))
        return tuple(dict.fromkeys(secret for launch in launches for secret in launch.secrets))

    def create(self) -> None:
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)

    def write_job_files(self, job_files: dict[str, str]) -> None:
        """The container may run as any user; the folder above keeps the host's users out."""
        for folder, mode in ((self.job, 0o755), (self.state, 0o777), (self.results, 0o777)):
            folder.mkdir(exist_ok=True)
            folder.chmod(mode)
        files = {self.job / name: (text, 0o644) for name, text in job_files.items()}
        files |= {self.state / name: ("", 0o666) for name in ("progress", "output")}
        for path, (text, mode) in files.items():
            path.write_text(text, encoding="utf-8")
            path.chmod(mode)
