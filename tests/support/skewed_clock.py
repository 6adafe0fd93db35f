"""A wall clock that is wrong for one process, and can be stepped while it runs.

Not libfaketime: under its 0.9.10, Python 3.11's `time.sleep` fails or its timed waits hang.
"""

import subprocess

_SOURCE = r"""
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int clock_gettime(clockid_t clock, struct timespec *now) {
    char skew_s[32] = "";
    int failed = syscall(SYS_clock_gettime, clock, now);
    if (!failed && clock == CLOCK_REALTIME && readlink(SKEW_LINK, skew_s, sizeof skew_s - 1) > 0)
        now->tv_sec += atol(skew_s);
    return failed;
}
"""


class SkewedClock:
    """Give `env` to the process."""

    def __init__(self, folder):
        folder.mkdir(parents=True)
        self._link = folder / "skew"  # its target is the number of seconds
        library = folder / "clock.so"
        options = ["-shared", "-fPIC", f'-DSKEW_LINK="{self._link}"', "-o", library]
        subprocess.run(["gcc", *options, "-xc", "-"], input=_SOURCE, text=True, check=True)
        self.env = {"LD_PRELOAD": library}

    def set(self, skew_s):
        draft = self._link.with_suffix(".draft")
        draft.symlink_to(str(int(skew_s)))
        draft.replace(self._link)
