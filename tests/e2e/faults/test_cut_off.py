import pytest

from tests.support.fleet import eventually
from tests.support.tcp_proxy import TcpProxy


@pytest.fixture
def network(fleet):
    fleet.serve("--host-timeout", "4s")
    with TcpProxy(fleet.port) as proxy:
        yield proxy


def test_a_host_that_is_cut_off_loses_its_jobs_and_reports_late(fleet, submit, network):
    fleet.worker("far", "gfx942:3", env={"RELGATE_URL": network.url})
    jobs = [submit().await_output() for _ in range(3)]

    with network.outage():
        fleet.worker("near", "gfx942:2")
        eventually(lambda: sorted(job.document["attempts"] for job in jobs) == [1, 2, 2])
        unclaimed, outdone, still_running = sorted(jobs, key=lambda job: job.document["attempts"])
        for job in (unclaimed, outdone):
            job.let("pass")
        far = fleet.get("/v1/hosts")["hosts"][0]
        assert far["state"] == "silent"
        assert {device["job"] for device in far["devices"]} == {job.id for job in jobs}

    unclaimed.assert_ended("passed")
    late = eventually(lambda: outdone.document["history"][0]["report"])
    assert (late["exit_code"], fleet.gate(outdone.candidate)["verdict"]) == (0, "pending")
    outdone.assert_whole_log(attempt=1)
    assert eventually(lambda: still_running.document["history"][0]["report"])["stopped"]
    for job, ending, state in ((outdone, "fail", "failed"), (still_running, "pass", "passed")):
        job.let(ending, attempt=2)
        job.assert_ended(state, attempts=2)


def test_a_removed_host_that_returns_does_not_share_its_gpu(fleet, submit, network):
    """The server has freed the GPU on the operator's word, and the operator was wrong."""
    fleet.worker("host", "gfx942:1", env={"RELGATE_URL": network.url})
    job = submit().await_output()
    stubborn = fleet.docker.containers.get(f"relgate-{job.runs[0].attempt}")

    with network.outage():
        eventually(lambda: fleet.http.delete("/v1/hosts/host").is_success)
        # It will ignore SIGTERM, as a job that is stuck in a driver does.
        stubborn.kill("SIGSTOP")

    job.await_output(attempt=2).let("pass", attempt=2)
    job.assert_ended("passed", attempts=2)
    assert job.runs[0].ended < job.runs[1].began
