"""One run of a job, in a container or as a check, resumed where an earlier process stopped."""

import contextlib
import threading
import time
from functools import partial

import structlog

from relgate_worker.attempts.container_results import ContainerResults
from relgate_worker.attempts.disk import full_disk, write_problem
from relgate_worker.attempts.disk_limit import POLL_S, DiskLimit
from relgate_worker.attempts.folder import AttemptFolder, ExitRecord, LaunchRecord
from relgate_worker.attempts.host_context import HostContext
from relgate_worker.attempts.launch import prepare
from relgate_worker.attempts.log import LogFile, OutputCopier
from relgate_worker.attempts.progress import ProgressMarks
from relgate_worker.attempts.reading_deadline import ReadingDeadline
from relgate_worker.kinds import CONTAINER_KINDS
from relgate_worker.kinds.artifact_structure import check
from relgate_worker.protocol.jobs import Assignment
from relgate_worker.protocol.message import Blame, Problem
from relgate_worker.protocol.reports import Report
from relgate_worker.runtimes.base import ContainerGoneError
from relgate_worker.util.backoff import pauses
from relgate_worker.util.deadline import Deadline, StoppedError
from relgate_worker.util.errors import ProblemError
from relgate_worker.util.late_threads import in_background
from relgate_worker.util.untrusted import open_inside

_LONGEST_WAIT_S = 60  # a connection to the runtime can die without a sign
_SETUP_CHECK_S = 2  # The time limit changes when the set-up begins and when it ends.
_SETUP_PAUSE_S = 0.1
_SIGNS_OF_A_FULL_DISK = ("disk-full", "output-lost", "evidence-lost")

log = structlog.get_logger()


class JobRun:
    """An attempt has one run, or one after another if it is paired. They share its container name.

    `run` may be killed at any point, and called again by another process.
    """

    def __init__(
        self,
        host: HostContext,
        assignment: Assignment,
        folder: AttemptFolder,
        log_file: LogFile,
        *,
        is_baseline: bool = False,
        log_shares: int = 1,
    ) -> None:
        self.assignment = assignment
        self.folder = folder
        self.log = log_file
        self._host = host
        self._is_baseline = is_baseline
        self._log_shares = log_shares
        self._container = host.runtime.container(assignment, folder.state, folder.results)
        self._launch = self.folder.launch.load()
        self._output: OutputCopier | None = None
        self._may_have_container = self._launch is not None
        self._stop = threading.Event()
        self._is_detached = False
        self._disk_was_full = False
        self._out_of_disk: Problem | None = None

    @property
    def is_watching(self) -> bool:
        """Whether the run is only waiting for the container to end."""
        return self._output is not None and self._may_have_container

    @property
    def waiting(self) -> str:
        return self._container.waiting

    def run(self) -> Report:
        """Returns once the container is gone. Raises `StoppedError` only after `detach`."""
        report = self._run_job()
        self._remove_container()
        problems = list(report.problems)
        if self.log.error:
            problems.append(write_problem(self.log.error, self._host.data_dir))
        if self._out_of_disk:  # Blaming the host as well would send the job to fill the next one.
            others = (it for it in problems if it.reason not in _SIGNS_OF_A_FULL_DISK)
            problems = [self._out_of_disk, *others]
        return report.model_copy(update={"problems": tuple(problems)})

    def catch_up(self) -> None:
        """Brings the log up to date. Another thread calls this while `run` runs."""
        if self._output:
            self._output.catch_up()
        if self.is_watching and full_disk(self._host.data_dir):
            self._disk_was_full = True

    def stop(self) -> None:
        """Ends the job, which is then reported as stopped."""
        if not self._stop.is_set():
            self._stop.set()
            threading.Thread(target=self._container.try_to_stop, daemon=True).start()

    def detach(self) -> None:
        """Cancels work that a later process can repeat. A container keeps running."""
        self._is_detached = True
        if self._launch is None:
            self._stop.set()

    def _run_job(self) -> Report:
        spec = self.assignment.spec
        try:
            self.folder.create()
            return self._run_container() if spec.kind in CONTAINER_KINDS else self._run_check()
        except StoppedError:
            if self._is_detached:
                raise
            return Report(stopped=True, env=spec.env)
        except ProblemError as error:
            problem = error.problem
        except OSError as error:
            problem = write_problem(error, self._host.data_dir)
        except Exception as error:
            log.exception("the attempt crashed")
            message = f"a bug in the worker, whose log has the details: {error!r}"
            problem = Problem(blame=Blame.HOST, reason="worker-bug", message=message)
        # The sanitizer reports are kept, so that a host fault loses no evidence.
        found = self._output.scanner.reports() if self._output else ()
        return Report(problems=(problem,), sanitizer_reports=found, env=spec.env)

    def _run_check(self) -> Report:
        assignment, began = self.assignment, time.monotonic()
        deadline = Deadline("staging", assignment.spec.staging_timeout_s, self._stop)
        staged = self._host.stager.stage(assignment.attempt, assignment.inputs, deadline)
        staged_at = time.monotonic()
        report = check(assignment, staged.parts, self.log.say, self._stop)
        timings_s = {"staging": staged_at - began, "check": time.monotonic() - staged_at}
        return report.model_copy(update={"timings_s": timings_s})

    def _run_container(self) -> Report:
        ending = self.folder.ending.load()
        launch = self._launch
        if launch and (ending or self._adopt(launch)):
            log.info("adopted", container=self._container.name)
        else:
            launch = self._start()
        source = open_inside(self.folder.state, "output")
        if source is None:
            raise ProblemError(Blame.HOST, "output-lost", "the file of the job's output is gone")
        limits = self._host.limits.with_log_share(self._log_shares)
        self._output = output = OutputCopier(
            source, self.log, launch.log_offset, launch.secrets, limits
        )
        is_recorded = ending is not None
        if ending is None:
            with self._enforcing(self._disk_limit(launch)):
                ending = self._await_end(launch)
        reading_s = max(self.assignment.spec.timeout_s, limits.min_reading_s)
        new_deadline = partial(ReadingDeadline, reading_s, self._stop, limits.reading_grace_s)
        if not is_recorded:
            ending = self._with_remains(ending, new_deadline())
        deadline = new_deadline()
        if not is_recorded:
            ending = self._save_ending(launch, ending, deadline)
        self._out_of_disk = ending.out_of_disk
        self._remove_container()
        try:
            output.finish(deadline)
        except ProblemError:
            self.log.say("the rest of the job's output was not read")
        observed = (launch, ending, output, deadline, self._disk_was_full)
        return ContainerResults(self._host, self.folder, self.assignment, *observed).report()

    def _adopt(self, launch: LaunchRecord) -> bool:
        if self._container.adopt(launch.env):
            return True
        # This comes before the marks, because an earlier process's start may be under way.
        self._container.reset()
        return "begin" in ProgressMarks.read(self.folder.state)

    def _start(self) -> LaunchRecord:
        if self.folder.state.exists():  # an earlier process was here
            self._container.reset()
            if "begin" in ProgressMarks.read(self.folder.state):
                message = "the job was started, and this host has lost its record of that"
                raise ProblemError(Blame.HOST, "container-lost", message)
        deadline = Deadline("staging", self.assignment.spec.staging_timeout_s, self._stop)
        prepared = self._prepare(deadline)
        deadline.renewed().check()  # Only a cancel matters now: a pod may have waited for hours.
        for note in prepared.notes:
            self.log.say(note)
        self._launch = launch = prepared.model_copy(update={"log_offset": self.log.size})
        self.folder.assignment.save(self.assignment)
        self.folder.launch.save(launch)
        self._may_have_container = True
        self._container.start(launch.env)
        log.info("started", container=self._container.name, gpus=self.assignment.devices)
        return launch

    def _prepare(self, deadline: Deadline) -> LaunchRecord:
        """An outage of the runtime delays the job, and does not use up its retries."""
        runtime = self._host.runtime
        while True:
            try:
                return prepare(
                    self._host,
                    self._container,
                    self.folder,
                    self.assignment,
                    self.log.say,
                    deadline,
                    is_baseline=self._is_baseline,
                )
            except ProblemError:
                deadline.renewed().check()
                if runtime.is_reachable():
                    raise
            deadline.check()
            self.log.say(f"waiting for {runtime.name}")
            waits = pauses()
            while not runtime.is_reachable():
                deadline.sleep(next(waits))

    def _save_ending(
        self, launch: LaunchRecord, ending: ExitRecord, deadline: Deadline
    ) -> ExitRecord:
        """The job may have passed its disk limit and ended since the last measurement."""
        with contextlib.suppress(ProblemError):  # The report says that the deadline has passed.
            breach = self._out_of_disk or self._disk_limit(launch).breach(deadline)
            ending = ending.model_copy(update={"out_of_disk": breach})
        with contextlib.suppress(OSError):
            self.folder.ending.save(ending)
        return ending

    def _disk_limit(self, launch: LaunchRecord) -> DiskLimit:
        views = self._host.stager.views_of(self.assignment.attempt)
        return DiskLimit(
            limit_bytes=self.assignment.spec.container.disk_bytes,
            free_at_start=launch.free_space,
            folders=(self.folder.results, self.folder.state, views),
            started_ns=self.folder.launch.path.stat().st_ctime_ns,
            layer_bytes=self._container.written_bytes,
            docker_dir=self._host.runtime.storage_dir,
        )

    def _enforcing(self, limit: DiskLimit) -> contextlib.AbstractContextManager[None]:
        """Stops the container if it passes the limit while the block runs."""

        def enforce(ended: threading.Event) -> None:
            if (breach := limit.await_breach(ended)) and not ended.is_set():
                self._out_of_disk = breach
                self._container.try_to_stop()

        return in_background(enforce, after_s=POLL_S)

    def _await_end(self, launch: LaunchRecord) -> ExitRecord:
        began = time.monotonic() - launch.elapsed_s()
        timed_out = self.folder.overdue.exists()
        waits = pauses()
        exit_code = None
        with contextlib.suppress(ContainerGoneError):
            while True:
                if timed_out or self._is_stopped or self._out_of_disk:
                    self._container.try_to_stop()
                allowed_s, is_final = self._allowance()
                left_s = began + allowed_s - time.monotonic()
                longest_s = _LONGEST_WAIT_S if is_final else _SETUP_CHECK_S
                exit_code = self._container.wait(min(max(left_s, 0.5), longest_s))
                if exit_code is not None:
                    break
                allowed_s, _ = self._allowance()
                if timed_out or time.monotonic() < began + allowed_s:
                    time.sleep(next(waits) if is_final else _SETUP_PAUSE_S)
                elif self._container.is_overdue(allowed_s):
                    timed_out = True
                    with contextlib.suppress(OSError):
                        self.folder.overdue.touch()
        duration_s = time.monotonic() - began
        return ExitRecord(
            exit_code=exit_code,
            timed_out=timed_out,
            stopped=self._is_stopped,
            duration_s=duration_s,
        )

    def _allowance(self) -> tuple[float, bool]:
        """How long the container may run, and whether that can no longer change."""
        spec = self.assignment.spec
        if not spec.setup_count:
            return spec.timeout_s, True
        marks = self._container.remote_marks()
        progress = ProgressMarks.read(self.folder.state) if marks is None else ProgressMarks(marks)
        return progress.allowed_s(spec), "setup-ended" in progress

    def _with_remains(self, ending: ExitRecord, deadline: Deadline) -> ExitRecord:
        remains = self._container.collect(deadline)
        progress = ProgressMarks.read(self.folder.state)
        is_complete = "end" in progress and "interrupted" not in progress
        is_logged = is_complete and "output-lost" not in progress
        out_of_memory, problem = remains.out_of_memory or progress.has_oom_kill, remains.problem
        if out_of_memory and not remains.has_memory_limit:
            message = (
                "the node ran out of memory; set `container.memory` to reserve the job's share"
            )
            problem = Problem(blame=Blame.HOST, reason="node-out-of-memory", message=message)
        return ExitRecord(
            exit_code=ending.exit_code,
            out_of_memory=out_of_memory and remains.has_memory_limit,
            problem=problem,
            timed_out=ending.timed_out,
            stopped=ending.stopped and not is_complete,
            own_output="" if is_logged else remains.own_output(),
            duration_s=min(ending.duration_s, (progress.duration_s or ending.duration_s) + 1),
        )

    @property
    def _is_stopped(self) -> bool:
        return self._stop.is_set() and not self._is_detached

    def _remove_container(self) -> None:
        if self._may_have_container:
            self._container.remove()
            self._may_have_container = False
        elif self._launch is None and self.folder.state.exists():
            self._container.release()
