import pytest

from tests.support.gatehouse import report

PLAN = """
    product: demo
    targets: {gfx942: {}, gfx950: {}}
    channels: {release: {pass_after_retry: false}}
    defaults: {kind: gpu-test, commands: [run]}
    suites:
      sanity: {}
      blas: {needs: [sanity]}
"""


@pytest.fixture(autouse=True)
def lab(house):
    house.plan(PLAN)
    house.host("a", "gfx942")
    house.host("b", "gfx950")


def sanity_fails_on_gfx950(spec):
    if (spec["suite"], spec["target"]) == ("sanity", "gfx950"):
        return report(passed=["s.ok"], failed=["s.t"])
    return None


def test_a_retried_job_that_passes_releases_its_dependants(house):
    candidate = house.submit()
    house.work(sanity_fails_on_gfx950)
    assert house.states(candidate) == {
        "sanity gfx942": "passed",
        "sanity gfx950": "failed",
        "blas gfx942": "passed",
        "blas gfx950": "not-run",
    }

    house.post(f"/v1/jobs/{house.jobs(candidate)['sanity gfx950']['id']}/retry")

    assert house.states(candidate)["blas gfx950"] == "waiting"
    assert house.gate(candidate)["verdict"] == "pending"
    house.work()
    assert house.gate(candidate)["verdict"] == "passed"


@pytest.mark.parametrize(("channel", "verdict"), [("nightly", "passed"), ("release", "blocked")])
def test_a_pass_after_a_failure_is_flaky_and_the_channel_decides(house, channel, verdict):
    candidate = house.submit(channel=channel)
    house.work(sanity_fails_on_gfx950)
    house.post(f"/v1/candidates/{candidate}/retry", failed=True)
    house.work(lambda spec: report(passed=["s.ok", "s.t"]))

    gate, job = house.gate(candidate), house.jobs(candidate)["sanity gfx950"]

    assert gate["verdict"] == verdict
    assert job["flaky"] == ["s.t"]
    assert any("flaky: s.t failed" in reason for reason in gate["reasons"])
    history = house.get(f"/v1/jobs/{job['id']}")["history"]
    assert [attempt["state"] for attempt in history] == ["failed", "passed"]


def test_a_late_result_cannot_turn_a_cancelled_candidate_green(house):
    candidate = house.submit(targets=["gfx942"])
    host = house.hosts["a"]
    host.finish(*host.claim_all())
    house.tick()
    [running] = host.claim_all()

    house.post(f"/v1/candidates/{candidate}/cancel")
    assert host.beat()["stop"] == [running]
    host.finish(running)

    gate = house.gate(candidate)
    assert gate["verdict"] == "blocked"
    assert gate["reasons"] == ["cancelled by admin", "blas gfx942 cancelled: stopped by admin"]
    assert house.states(candidate) == {"sanity gfx942": "passed", "blas gfx942": "cancelled"}
    assert house.http.post(f"/v1/jobs/{candidate}-2/retry").status_code == 409


def test_the_gate_blocks_as_soon_as_that_is_certain(house):
    candidate = house.submit()
    assert house.http.get(f"/v1/candidates/{candidate}/gate/check").status_code == 425

    house.hosts["b"].finish(*house.hosts["b"].claim_all(), report(exit_code=3))

    answer = house.http.get(f"/v1/candidates/{candidate}/gate/check")
    assert (answer.status_code, answer.json()["finished"]) == (412, False)


def test_retrying_a_passed_job_takes_the_green_away_until_it_passes_again(house):
    candidate = house.submit()
    house.work()

    house.post(f"/v1/candidates/{candidate}/retry", suite="BLAS", target="gfx942")

    assert house.gate(candidate)["verdict"] == "pending"
    house.work(lambda spec: report(exit_code=1))
    assert house.gate(candidate)["verdict"] == "blocked"


def test_only_a_job_that_has_ended_can_be_retried(house):
    candidate = house.submit()

    answer = house.http.post(f"/v1/jobs/{candidate}-1/retry")

    assert (answer.status_code, answer.headers["content-type"]) == (409, "application/problem+json")
    assert "still running" in answer.json()["detail"]


def test_fail_fast_stops_the_rest_and_a_retry_brings_it_back(house):
    body = {"product": "demo", "version": "1"}
    candidate = house.http.post("/v1/candidates?fail_fast=true", json=body).json()["candidate"]
    house.tick()

    house.hosts["b"].finish(*house.hosts["b"].claim_all(), report(exit_code=1))

    assert sorted(house.states(candidate).values()) == [*["cancelled"] * 3, "failed"]
    house.post(f"/v1/candidates/{candidate}/retry", failed=True)
    house.work()
    assert house.gate(candidate)["verdict"] == "passed"


def test_a_plan_that_requires_nothing_blocks(house):
    house.plan("product: demo\nsuites: {a: {kind: gpu-test, gpus: 0, commands: x, required: no}}")
    candidate = house.submit()
    house.work()

    gate = house.gate(candidate)

    assert (gate["verdict"], gate["reasons"]) == ("blocked", ["the plan requires no job of it"])


def test_every_change_of_state_is_an_event_with_its_actor(house):
    candidate = house.submit(targets="gfx950")
    house.work(sanity_fails_on_gfx950)

    events = house.get(f"/v1/candidates/{candidate}/events")["events"][::-1]

    assert [(it["actor"], it["kind"]) for it in events] == [
        ("admin", "submitted"),
        ("admin", "job queued"),
        ("scheduler", "job running"),
        ("b", "attempt claimed"),
        ("b", "attempt reported"),
        ("b", "job failed"),
        ("b", "job not-run"),
        ("scheduler", "verdict blocked"),
    ]
