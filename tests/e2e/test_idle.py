"""An idle fleet sleeps. Wake-ups are counted, so a slow machine cannot fail this."""

import contextlib
import re
import time
from collections import Counter
from pathlib import Path

from tests.support.fleet import eventually

UVICORN_TICKS_PER_S = 10  # its own loop looks for the order to stop
PLAN = """
    product: demo
    targets: {gfx942: {}}
    suites:
      sanity: {kind: gpu-test, commands: ['true']}
"""


def statuses_of_threads(daemon):
    for thread in Path(f"/proc/{daemon.process.pid}/task").iterdir():
        with contextlib.suppress(OSError):  # it has ended
            yield (thread / "status").read_text()


def is_asleep(daemon):
    return all("\nState:\tS" in status for status in statuses_of_threads(daemon))


def wake_ups(daemon):
    """By thread."""
    pattern = re.compile(r"\nPid:\s+(\d+).*\nvoluntary_ctxt_switches:\s+(\d+)", re.DOTALL)
    found = (pattern.search(status) for status in statuses_of_threads(daemon))
    return Counter({match[1]: int(match[2]) for match in found})


def test_after_a_candidate_the_server_and_the_worker_neither_spin_nor_poll(fleet):
    fleet.plan(PLAN)
    daemons = fleet.serve(), fleet.worker("mi300", "gfx942:8")
    assert fleet.finished(fleet.submit())["verdict"] == "passed"

    def is_a_quiet_second():
        before = [wake_ups(daemon) for daemon in daemons]
        time.sleep(1)
        woken = sum((wake_ups(it) - then).total() for it, then in zip(daemons, before, strict=True))
        return woken - UVICORN_TICKS_PER_S < 10 and all(map(is_asleep, daemons))

    # A thread that polls ten times a second allows no such second, nor does one that spins.
    assert eventually(is_a_quiet_second, within_s=60)
