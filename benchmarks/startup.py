"""How long a command takes from start to exit."""

import subprocess
import sys
from functools import partial
from pathlib import Path

from benchmarks.harness import Row, Samples, Trial, in_turns, timed
from benchmarks.live import SLOTS, add_plan, live_fleet, run_candidate
from tests.support.fleet import environment

_RUNS_PER_ROUND = 10
_JOBS = 2 * SLOTS
_RELGATE = str(Path(sys.executable).with_name("relgate"))


def measure(rounds: int) -> list[Row]:
    with live_fleet() as fleet:
        add_plan(fleet, "trivial", "true", _JOBS, gpus=0)
        candidate = run_candidate(fleet, "trivial")["candidate"]

        def command(*words: str) -> Trial:
            quietly = {"env": environment(**fleet.env), "stdout": subprocess.DEVNULL}
            trial = timed(partial(subprocess.run, words, check=True, **quietly))
            trial()  # writes the bytecode
            return trial

        trials = [
            command(_RELGATE, "--help"),
            command(sys.executable, "-c", "import httpx"),
            command(_RELGATE, "gate", candidate),
        ]
        helps, imports, gates = in_turns(trials, rounds * _RUNS_PER_ROUND)
    baseline = '`python -c "import httpx"`'
    caveat = "in relgate's environment, where httpx also imports click, rich and pygments"
    return [
        Row("`relgate --help`", baseline, 2, Samples(helps, imports), notes=[caveat]),
        Row(
            "`relgate gate` against a server",
            baseline,
            3,
            Samples(gates, imports),
            notes=[f"a finished candidate of {_JOBS} jobs, over HTTP on loopback"],
        ),
    ]
