"""How long a GPU waits between one job's last command and the next job's first."""

import statistics
from collections.abc import Sequence
from functools import partial
from itertools import pairwise

from docker import DockerClient

from benchmarks import direct
from benchmarks.harness import Row, Samples, in_turns, timed
from benchmarks.live import add_plan, live_fleet, run_candidate
from tests.support.fleet import Fleet

_GPU = "gfx942:1"
_JOBS = 12
_TURNS_PER_ROUND = 2
_COMMAND = 'echo "$EPOCHREALTIME"'  # it takes no time, so the whole interval is the gap


def measure(rounds: int) -> list[Row]:
    with live_fleet(_GPU) as fleet:
        add_plan(fleet, "clock", _COMMAND, _JOBS, gpus=1)
        docker = fleet.docker
        trials = [
            partial(_cycle_ms, docker, [direct.bare_container(docker, _COMMAND)] * _JOBS),
            partial(_gap_ms, fleet),
            partial(_same_cycle_ms, docker),
        ]
        bare, gap, same = in_turns(trials, rounds * _TURNS_PER_ROUND)
    work = "A GPU's idle gap between two jobs"
    method = f"{_JOBS} jobs in a row on one simulated GPU, each printing the time"
    return [
        Row(
            work,
            "one bare container's creation, start and removal",
            1.25,
            Samples(gap, bare),
            "ms",
            [direct.BARE, method],
        ),
        Row(
            work,
            "the same container's creation, start and removal",
            None,
            Samples(gap, same),
            "ms",
            [direct.SAME, "with the GPU's node and its check"],
        ),
    ]


def _gap_ms(fleet: Fleet) -> float:
    jobs = run_candidate(fleet, "clock")["jobs"]
    ran_at = sorted(float(fleet.log(job["id"]).split()[-1]) for job in jobs)
    return 1000 * statistics.median(later - earlier for earlier, later in pairwise(ran_at))


def _cycle_ms(docker: DockerClient, configs: Sequence[direct.Config]) -> float:
    cycles = (timed(partial(direct.run_container, docker, config))() for config in configs)
    return 1000 * statistics.median(cycles)


def _same_cycle_ms(docker: DockerClient) -> float:
    with direct.job_containers(docker, _COMMAND, _JOBS, _GPU) as configs:
        return _cycle_ms(docker, configs)
