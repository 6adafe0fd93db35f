"""A small release, and ways to drive a Gatehouse's publishing and its command line."""

import base64
import math
from dataclasses import replace

from relgate.service.publisher import duties_of
from relgate.service.publishing_settings import Publishing
from tests.support.gatehouse import report

PLAN = """
    product: demo
    targets: {gfx942: {}}
    suites:
      blas: {kind: gpu-test, commands: [run]}
"""
COMMIT, OTHER_COMMIT = "89553ce3" * 5, "1a2b3c4d" * 5
SOURCE = {"repo": "ROCm/TheRock", "commit": COMMIT}
NOTIFY_KEY = b"the-notify-key-of-the-tests"
NOTIFY_SECRET = "whsec_" + base64.b64encode(NOTIFY_KEY).decode()
PUBLIC_URL = "https://gate.example/"


def failing(test="blas.gemm"):
    return lambda spec: report(failed=[test])


def waive(house, candidate, expires="1h", reason="a known fault"):
    return house.post(f"/v1/candidates/{candidate}/waivers", reason=reason, expires=expires)


class PlayedPublisher:
    """The publisher's own duties, stepped by the test in place of its threads."""

    def __init__(self, house, **settings):
        self.house, self.duties, self.leads = house, [], True
        self.settings = {"public_url": PUBLIC_URL, "notify_secret": NOTIFY_SECRET}
        self.restart(**settings)

    def restart(self, **changes):
        self.close()
        self.settings |= changes
        services = self.house.services
        publishing = Publishing(**self.settings).checked()
        services.settings = replace(services.settings, publishing=publishing)
        self.duties = duties_of(services, lambda view: self.leads)

    def close(self):
        for duty in self.duties:
            duty.close()

    def step(self):
        return min([duty.step() for duty in self.duties], default=math.inf)

    def run(self, seconds=10, sweep=True):
        """The clock jumps from each step to the next, and stops after `seconds`."""
        if sweep:
            self.house.tick()
        ends_at = self.house.now + seconds
        while (wait_s := self.step()) <= ends_at - self.house.now:
            self.house.now += wait_s
        self.house.now = ends_at
