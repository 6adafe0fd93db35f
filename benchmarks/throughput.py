"""Many trivial container jobs, from webhook to verdict. $RELGATE_BENCH_JOBS says how many."""

import os
from collections.abc import Callable, Sequence
from functools import partial

from benchmarks import direct
from benchmarks.buildbot_peer import VERSION, buildbot
from benchmarks.harness import Row, Samples, in_turns, timed
from benchmarks.live import SLOTS, add_plan, cpu_s, live_fleet, run_candidate

_COMMAND = "true"


def measure(rounds: int) -> list[Row]:
    jobs = int(os.environ.get("RELGATE_BENCH_JOBS") or 200)
    with live_fleet() as fleet, buildbot(SLOTS) as run_in_buildbot:
        add_plan(fleet, "trivial", _COMMAND, jobs, gpus=0)
        run_directly = partial(direct.run_containers, fleet.docker, at_once=SLOTS)

        def with_job_containers(
            run: Callable[[Sequence[direct.Config]], None], count: int
        ) -> float:
            with direct.job_containers(fleet.docker, _COMMAND, count) as configs:
                return timed(partial(run, configs))()

        with_job_containers(run_in_buildbot, SLOTS)  # warms it up, as relgate was
        before_s = [cpu_s(daemon.process.pid) for daemon in fleet.daemons]
        trials = [
            timed(partial(run_directly, [direct.bare_container(fleet.docker, _COMMAND)] * jobs)),
            partial(with_job_containers, run_directly, jobs),
            timed(partial(run_candidate, fleet, "trivial")),
            partial(with_job_containers, run_in_buildbot, jobs),
        ]
        bare, same, ours, buildbots = in_turns(trials, rounds)
        server_ms, worker_ms = (
            1000 * (cpu_s(daemon.process.pid) - earlier_s) / (jobs * rounds)
            for daemon, earlier_s in zip(fleet.daemons, before_s, strict=True)
        )
    work = f"{jobs} trivial container jobs, {SLOTS} slots, webhook to verdict"
    through_api = f"created, run and removed through the Docker API, {SLOTS} at a time"
    cpu = f"CPU for each job: server and Redis {server_ms:.0f} ms, worker {worker_ms:.0f} ms"
    return [
        Row(
            work,
            f"the same containers, {through_api}",
            1.15,
            Samples(ours, same),
            notes=[direct.SAME, cpu],
        ),
        Row(
            work, f"bare containers, {through_api}", None, Samples(ours, bare), notes=[direct.BARE]
        ),
        Row(
            work,
            f"Buildbot {VERSION} running the same containers",
            1,
            Samples(ours, buildbots),
            notes=[f"{SLOTS} workers that stay connected, SQLite, one `curl` to Docker a build"],
        ),
    ]
