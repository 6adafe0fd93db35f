"""A real server's own threads, against stand-ins for GitHub and a webhook's receiver."""

import time

from tests.support.fleet import eventually
from tests.support.outside import GITHUB_TOKEN, HANG_UP, FakeGitHub, FakeReceiver
from tests.support.publishing import COMMIT, NOTIFY_SECRET, SOURCE

PLAN = """
    product: demo
    suites:
      windows: {external: true}
"""


def test_what_a_killed_server_had_not_told_is_told_after_its_restart(fleet):
    with FakeGitHub(time.time, {"rocm/therock": [COMMIT]}) as github, FakeReceiver() as receiver:
        fleet.plan(PLAN)
        secrets = {"RELGATE_GITHUB_TOKEN": GITHUB_TOKEN, "RELGATE_NOTIFY_SECRET": NOTIFY_SECRET}
        flags = ("--github-api", github.url, "--notify", receiver.url, "--public-url", fleet.url)
        server = fleet.serve(*flags, env=secrets)
        candidate = fleet.submit(source=SOURCE)
        fleet.post(f"/v1/candidates/{candidate}/results", suite="windows", result="passed")
        eventually(lambda: [*github.states(COMMIT).values()] == ["success"] * 2)
        eventually(lambda: len(receiver.messages) == 2)

        github.outage = receiver.outage = HANG_UP
        fleet.post(f"/v1/candidates/{candidate}/cancel")
        eventually(lambda: fleet.get("/v1/publishing")["webhooks"])
        server.kill()
        github.outage = receiver.outage = None
        server.start()

        eventually(lambda: [*github.states(COMMIT).values()] == ["failure"] * 2)
        eventually(lambda: receiver.types()[2:] == ["candidate.blocked", "release.blocked"])
        for [*_, status] in github.statuses.values():
            assert fleet.http.get(status["target_url"]).status_code != 404
        assert server.stop() == 0
    assert github.offences == []
    assert not any(secret in server.log.read_text() for secret in secrets.values())
