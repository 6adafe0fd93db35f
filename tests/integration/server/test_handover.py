import pytest

from relgate.core.common.errors import ConflictError
from relgate.service.scheduling import handover
from relgate.store.turns import Turns
from tests.support.in_process_server import report

PLAN = """
    product: demo
    targets: {gfx942: {}}
    suites:
      blas: {kind: gpu-test, commands: [run], retries: 0}
      fft: {kind: gpu-test, commands: [run], retries: 0}
"""


class Scene:
    """A host with one GPU runs the first of two jobs."""

    def __init__(self, server, plan=PLAN):
        server.plan(plan)
        server.services.leads = lambda _: True
        self.server, self.host = server, server.host("a", "gfx942")
        self.candidate = server.submit()
        [self.first] = self.host.claim_all()
        self.second = f"{self.candidate}-2.1"
        self.sent = server.services.broker.sent
        self.sent.clear()
        server.now += 1

    def finish_first(self, facts=None):
        return self.host.finish(self.first, facts, takes_next=True)

    def lose_the_reply(self):
        before = dict(self.host.held)
        assert self.finish_first()
        self.host.held = before

    @property
    def states(self):
        return [*self.server.states(self.candidate).values()]


@pytest.fixture
def scene(server):
    return Scene(server)


def test_the_reply_to_a_report_holds_the_next_job_as_a_claim_would(scene):
    [assignment] = scene.finish_first()["claimed"]

    assert (assignment["attempt"], assignment["devices"]) == (scene.second, ["gpu0"])
    assert assignment == scene.host.send("POST", f"/attempts/{scene.second}/claim").json()
    assert (scene.sent, scene.host.beat()["start"]) == ([], [])
    events = scene.server.get(f"/v1/candidates/{scene.candidate}/events")["events"]
    assert [(it["kind"], it["actor"]) for it in events[:3]] == [
        ("attempt claimed", "a"),
        ("job running", "scheduler"),
        ("job passed", "a"),
    ]
    assert scene.host.finish(scene.second, takes_next=True) is None
    assert scene.server.gate(scene.candidate)["verdict"] == "passed"


@pytest.mark.parametrize("obstacle", ["older worker", "other leader", "busy server"])
def test_without_a_handover_the_scheduler_is_woken(scene, obstacle, monkeypatch):
    services, woken = scene.server.services, []
    services.wake = lambda: woken.append(True)
    services.leads = lambda _: obstacle != "other leader"
    if obstacle == "busy server":
        monkeypatch.setattr(Turns, "waiting", 5)

    assert scene.host.finish(scene.first, takes_next=obstacle != "older worker") is None

    assert (scene.states, woken) == (["passed", "queued"], [True])


def test_what_another_host_gets_in_that_pass_is_sent_to_it(scene):
    other = scene.server.host("b", "gfx942")
    scene.server.post("/v1/hosts/a/drain", reason="repairs")

    assert scene.finish_first() is None

    assert scene.sent == other.claim_all() == [scene.second]


def test_a_gpu_that_the_report_benches_is_not_handed_over(scene):
    scene.host.health["gpu0"] = {"state": "benched", "why": "it hangs"}

    assert scene.finish_first() is None

    assert scene.states == ["passed", "queued"]


def test_a_failure_that_stops_the_candidate_hands_nothing_over(server):
    scene = Scene(server, f"{PLAN}    channels: {{dev: {{fail_fast: true}}}}")

    assert scene.finish_first(report(failed=["gemm"])) is None

    assert scene.states == ["failed", "cancelled"]


def test_a_refusal_about_the_next_job_is_no_refusal_of_the_report(scene, monkeypatch):
    def refuse(*_):
        raise ConflictError("a fault in the next job")

    monkeypatch.setattr(handover, "claim", refuse)
    body = {"report": report(), "health": {"serial": 0}, "takes_next": True}

    answer = scene.host.send("POST", f"/attempts/{scene.first}/report", json=body)

    assert (answer.status_code, scene.states) == (503, ["running", "queued"])
    scene.host.finish(scene.first)
    assert scene.states == ["passed", "queued"]


def test_a_late_report_gets_no_handover_since_none_could_be_repeated(scene):
    scene.server.post("/v1/hosts/a/drain", reason="repairs")
    scene.host.held.clear()
    scene.server.tick(5)
    scene.server.tick(5)
    scene.server.post("/v1/hosts/a/resume")

    assert scene.finish_first() is None

    assert scene.states == ["errored", "queued"]


def test_a_lost_reply_costs_no_attempt_however_late_the_report_is_repeated(scene):
    scene.lose_the_reply()
    for _ in range(10):
        scene.server.tick(5)

    assert scene.finish_first() == {"claimed": [], "start": [scene.second]}

    assert scene.host.send("POST", f"/attempts/{scene.second}/claim").is_success
    scene.host.finish(scene.second)
    assert scene.states == ["passed", "passed"]
    assert [it["attempts"] for it in scene.server.jobs(scene.candidate).values()] == [1, 1]
    assert scene.finish_first() is None


def test_a_job_that_was_cancelled_while_the_reply_was_lost_cannot_be_claimed(scene):
    scene.lose_the_reply()
    scene.server.post(f"/v1/candidates/{scene.candidate}/cancel")

    assert scene.finish_first()["claimed"] == []

    assert scene.host.send("POST", f"/attempts/{scene.second}/claim").status_code == 409
    scene.server.tick(5)
    scene.server.tick(5)
    scene.server.submit(version="2.0")
    assert len(scene.host.claim_all()) == 1, "the GPU is free again"


@pytest.mark.parametrize("held", [[], ["unknown.1"]])
def test_a_host_that_has_lost_both_attempts_does_not_pass_the_second(scene, held):
    scene.lose_the_reply()
    scene.host.held = dict.fromkeys(held)

    scene.server.tick(5)
    scene.server.tick(5)

    job = scene.server.get(f"/v1/jobs/{scene.candidate}-2")
    assert (job["state"], job["reason"]) == ("errored", "attempt-vanished")
