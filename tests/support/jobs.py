"""Running one job through the real runner, with no server."""

import uuid

from relgate_worker.attempts.host import Host
from relgate_worker.attempts.runner import Runner
from relgate_worker.protocol.inputs import Inputs
from relgate_worker.protocol.jobs import Assignment, JobSpec, Kind
from relgate_worker.staging import Stager


def job_spec(*commands, **fields):
    defaults = {"kind": Kind.GPU_TEST, "suite": "suite", "version": "1.0", "variant": "release"}
    return JobSpec.model_validate({**defaults, "commands": commands, **fields})


def make_host(tmp_path, docker, **fields):
    """`fields` are those of `Host`. It allows everything unless they say otherwise."""
    data_dir = tmp_path / "host"
    stager = Stager(data_dir / "cache", docker, max_bytes=2**40)
    return Host(docker, data_dir, stager, **{"allows": ("all",), **fields})


def make_assignment(spec, inputs=None, devices=()):
    return Assignment(
        attempt=f"test-{uuid.uuid4().hex[:12]}",
        job="job-1",
        spec=spec,
        inputs=inputs or Inputs(candidate="candidate-1"),
        devices=devices,
    )


def run_job(tmp_path, docker, spec, inputs=None, *, devices=(), **host_fields):
    """The report and the log. `host_fields`: hardware, secrets, allows, recheck, limits."""
    host = make_host(tmp_path, docker, **host_fields)
    runner = Runner(host, make_assignment(spec, inputs, devices))
    try:
        report = runner.run()
        return report, runner.log.read(0, runner.log.size).decode(errors="replace")
    finally:
        host.clean_up(runner.assignment.attempt)
