from collections import Counter

import pytest
from sqlalchemy import insert
from sqlalchemy.exc import IntegrityError

from relgate.store.tables import leases
from tests.support.gatehouse import report

PLAN = """
    product: demo
    targets: {gfx942: {}}
    suites:
      blas: {kind: gpu-test, commands: [run], %s}
"""
HOST_FAULT = {"problems": [{"blame": "host", "reason": "disk-full", "message": "no room"}]}


def running(house, *candidates):
    return [Counter(house.states(it).values())["running"] for it in candidates]


def test_each_gpu_has_one_job_at_a_time(house):
    house.plan(PLAN % "shards: 3")
    host = house.host("a", "gfx942", "gfx942", "gfx950")
    candidate = house.submit()

    jobs = house.gate(candidate)["jobs"]

    assert sorted(job["gpus"] for job in jobs) == [[], ["gpu0"], ["gpu1"]]
    [queued] = [job for job in jobs if job["state"] == "queued"]
    assert queued["message"] == "waits its turn for a host with 1 gfx942 GPU"
    host.finish(host.claim_all()[0])
    house.tick()
    assert "queued" not in house.states(candidate).values()


def test_the_database_itself_refuses_a_second_lease_on_a_gpu(house):
    house.plan(PLAN % "shards: 2")
    host = house.host("a", "gfx942", "gfx942")
    house.submit()
    attempt = host.claim_all()[0]
    [other] = {"gpu0", "gpu1"} - {*host.held[attempt]["devices"]}

    with pytest.raises(IntegrityError), house.services.database.write() as sql:
        sql.execute(insert(leases).values(attempt=attempt, host="a", device=other, acquired_at=0))


def test_a_job_that_no_host_can_run_says_why_and_errors_at_its_deadline(house):
    house.plan(PLAN % "hosts: {site: lab2}")
    house.host("a", "gfx942", labels={"site": "lab1"})
    candidate = house.submit()

    house.tick(3599)
    waiting = house.jobs(candidate)["blas gfx942"]
    house.tick(1)
    ended = house.jobs(candidate)["blas gfx942"]

    assert waiting["state"] == "queued"
    assert "a lacks the label site=lab2" in waiting["message"]
    assert (ended["state"], ended["reason"]) == ("errored", "no-host")
    assert ended["message"] == f"it {waiting['message']}; it waited 1h"


def test_waiting_behind_other_jobs_has_no_deadline(house):
    house.plan(PLAN % "shards: 2, timeout: 1d")
    host = house.host("a", "gfx942")
    candidate = house.submit()
    host.claim_all()

    house.tick(10 * 3600)

    assert sorted(house.states(candidate).values()) == ["queued", "running"]


def test_a_higher_channel_goes_first_and_equals_share(house):
    house.plan(PLAN % "shards: 4")
    dev, one, other = (
        house.submit(version=str(at), channel=channel)
        for at, channel in enumerate(("dev", "nightly", "nightly"))
    )

    house.host("a", *["gfx942"] * 4)
    house.tick()

    assert running(house, dev, one, other) == [0, 2, 2]


def test_the_longest_and_the_last_failed_start_first(house):
    house.plan(PLAN % "shards: 3")
    host = house.host("a", "gfx942")

    def order_of_shards(version, seconds):
        house.submit(version=version)
        order = []
        while started := host.claim_all():
            order.append(shard := host.held[started[0]]["spec"]["shard"])
            house.tick(seconds[shard])
            host.finish(started[0], report(exit_code=int((version, shard) == ("2", 1))))
            house.tick()
        return order

    seconds = {1: 10, 2: 30, 3: 20}
    order_of_shards("1", seconds)
    assert order_of_shards("2", seconds) == [2, 3, 1]
    assert order_of_shards("3", seconds) == [1, 2, 3]


def test_a_host_fault_is_retried_elsewhere_a_bounded_number_of_times(house):
    house.plan(PLAN % "retries: 2")
    house.host("a", "gfx942")
    house.host("b", "gfx942")
    candidate = house.submit()

    house.work(lambda spec: HOST_FAULT)
    house.work(lambda spec: HOST_FAULT)

    job = house.get(f"/v1/jobs/{candidate}-1")
    assert [attempt["host"] for attempt in job["history"]] == ["a", "b", "a"]
    assert (job["state"], job["blame"], job["message"]) == ("errored", "host", "on a: no room")


def test_a_failed_test_outranks_a_host_fault_and_is_not_retried(house):
    house.plan(PLAN % "retries: 2")
    house.host("a", "gfx942")
    candidate = house.submit()

    house.work(lambda spec: report(failed=["t"], **HOST_FAULT))

    job = house.jobs(candidate)["blas gfx942"]
    assert (job["state"], job["attempts"]) == ("failed", 1)


def test_a_job_that_hangs_every_host_is_the_candidates_fault(house):
    house.plan(PLAN % "retries: 5")
    for name in "abc":
        house.host(name, "gfx942")
    candidate = house.submit()

    house.work(lambda spec: HOST_FAULT | {"timed_out": True})

    job = house.jobs(candidate)["blas gfx942"]
    assert (job["state"], job["reason"], job["attempts"]) == ("failed", "hangs-every-host", 2)


def test_a_drained_host_gets_no_job_until_it_is_resumed(house):
    house.plan(PLAN % "")
    house.host("a", "gfx942")
    house.post("/v1/hosts/a/drain", reason="new fans")
    candidate = house.submit()

    assert "a is drained: by admin: new fans" in house.jobs(candidate)["blas gfx942"]["message"]
    house.post("/v1/hosts/a/resume")
    house.tick()
    assert house.get("/v1/hosts")["hosts"][0]["devices"][0]["job"] == f"{candidate}-1"


def test_a_benched_gpu_gets_no_job_until_it_is_healthy(house):
    house.plan(PLAN % "")
    host = house.host("a", "gfx942")
    host.health["gpu0"] = {"state": "benched", "why": "the probe hung"}
    host.beat()
    candidate = house.submit()

    assert running(house, candidate) == [0]
    assert house.get("/v1/hosts")["hosts"][0]["devices"][0]["why"] == "the probe hung"
    host.health["gpu0"] = {"state": "healthy"}
    house.tick(1)
    assert running(house, candidate) == [1]


def test_simulated_gpus_are_refused_unless_the_server_allows_them(house):
    host = house.host("a", "gfx942")
    host.devices[0]["simulated"] = True

    with pytest.raises(AssertionError, match="only with --allow-simulated"):
        host.register()


@pytest.mark.parametrize(
    ("second", "state", "told"),
    [("cd", "passed", ""), ("bc", "errored", "missing: d; repeated: b")],
)
def test_the_shards_together_run_each_listed_test_once(house, second, state, told):
    house.plan(PLAN % "shards: 2, results: r.xml, list_tests: list")
    house.host("a", "gfx942")
    candidate = house.submit()

    house.work(lambda it: report(passed=("ab", second)[it["shard"] - 1], listed_tests=[*"abcd"]))

    for job in house.gate(candidate)["jobs"]:
        assert job["state"] == state
        assert told in job["message"]
