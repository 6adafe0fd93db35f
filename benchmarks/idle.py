"""The CPU that a server, its Redis and a worker use while they have nothing to do."""

import time

from benchmarks.harness import Row, Samples
from benchmarks.live import cpu_s, live_fleet

_WINDOW_S = 10  # two heartbeats, five sweeps


def measure(rounds: int) -> list[Row]:
    used_s, passed_s = [], []
    with live_fleet("gfx942:8") as fleet:

        def total_s() -> float:
            return sum(cpu_s(daemon.process.pid) for daemon in fleet.daemons)

        for _ in range(rounds):
            before_s, began = total_s(), time.perf_counter()
            time.sleep(_WINDOW_S)
            used_s.append(total_s() - before_s)
            passed_s.append(time.perf_counter() - began)
    share = f"{100 * sum(used_s) / sum(passed_s):.1f}% of one core, with 8 simulated GPUs"
    return [
        Row(
            "CPU time of an idle server, Redis and worker together",
            "the time that passed",
            0.02,
            Samples(used_s, passed_s),
            notes=[share],
        )
    ]
