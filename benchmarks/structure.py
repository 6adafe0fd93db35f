"""`relgate check-artifacts`, beside the least that any check of the same archives must do."""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from benchmarks import corpus
from benchmarks.harness import Row, interleaved, timed

_MEMORY_TARGET_MB = 300
# After one of these the rest of an archive is not read, which would flatter the time.
_RULES_THAT_END_A_SCAN = {
    "bad-name",
    "corrupt-archive",
    "limit-exceeded",
    "missing-manifest",
    "manifest-not-first",
    "bad-manifest",
}


def measure(rounds: int) -> list[Row]:
    folder = corpus.folder()
    archives = corpus.archives(folder)
    command = [str(Path(sys.executable).with_name("relgate")), "check-artifacts", str(folder)]
    command.append("--json")
    peak_mb = _peak_memory_mb(command)  # also brings the archives into the page cache
    samples = interleaved(
        timed(lambda: _require_whole_scan(subprocess.run(command, stdout=subprocess.PIPE).stdout)),
        timed(lambda: _test_and_hash(archives)),
        rounds,
    )
    packed_mb = sum(path.stat().st_size for path in archives) / 1e6
    verdict = "met" if peak_mb < _MEMORY_TARGET_MB else "**missed**"
    notes = [
        f"{len(archives)} archives, {packed_mb:,.0f} MB packed",
        f"{peak_mb:.0f} MB over all processes (target {_MEMORY_TARGET_MB}, {verdict})",
    ]
    work = "`check-artifacts`, all rules and checksums"
    return [Row(work, "`zstd -t` and SHA-256 on all cores", 2, samples, notes=notes)]


def _test_and_hash(archives: list[Path]) -> None:
    def test(archive: Path) -> None:
        subprocess.run(["zstd", "-tq", archive], check=True)

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        jobs = [pool.submit(job, path) for path in archives for job in (test, corpus.sha256)]
    for job in jobs:
        job.result()


def _require_whole_scan(output: bytes) -> None:
    for finding in json.loads(output)["findings"]:
        if finding["rule"] in _RULES_THAT_END_A_SCAN:
            sys.exit(f"the corpus is not fit for timing: {finding['message']}")


def _peak_memory_mb(command: list[str]) -> float:
    """The sum of each process's own peak of resident memory, so an upper bound."""
    peaks_kib: dict[int, int] = {}
    with tempfile.TemporaryFile() as output, subprocess.Popen(command, stdout=output) as process:
        while process.poll() is None:
            with suppress(FileNotFoundError, ProcessLookupError):
                for pid in _family(process.pid):
                    if peak := re.search(
                        r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text()
                    ):
                        peaks_kib[pid] = int(peak[1])
            time.sleep(0.005)
    return sum(peaks_kib.values()) * 1024 / 1e6


def _family(pid: int) -> Iterator[int]:
    yield pid
    for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
        yield from _family(int(child))
