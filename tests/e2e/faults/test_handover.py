import pytest

from tests.support.fleet import eventually
from tests.support.tcp_proxy import TcpProxy


def test_a_busy_host_gets_its_next_job_without_redis_or_a_heartbeat(fleet, broker, submit):
    fleet.serve("--broker", broker.url)
    worker = fleet.worker("host", "gfx942:1")
    first, second = submit().await_output(), submit()
    broker.kill()

    first.let("fail")
    second.await_output().let("pass")

    first.assert_ended("failed")
    second.assert_ended("passed")
    told = worker.logged("no message came; starting it from the heartbeat")
    assert second.runs[0].attempt not in [event["attempt"] for event in told]


def await_heartbeats(fleet, count):
    times = set()

    def has_enough():
        times.add(fleet.get("/v1/hosts")["hosts"][0]["last_seen"])
        return len(times) > count

    eventually(has_enough)


@pytest.mark.parametrize("is_killed", [False, True])
def test_a_job_whose_handover_is_lost_runs_once(fleet, submit, is_killed):
    fleet.serve("--host-timeout", "8s")
    with TcpProxy(fleet.port) as network:
        worker = fleet.worker("host", "gfx942:1", env={"RELGATE_URL": network.url})
        first, second = submit().await_output(), submit()
        with network.lost_replies(only_to=b"/report HTTP"):
            first.let("pass")
            eventually(lambda: second.document["attempts"] == 1)
            await_heartbeats(fleet, 3)
            assert second.runs == []
            if is_killed:
                worker.kill()
        if is_killed:
            worker.start()

        second.await_output().let("pass")

        first.assert_ended("passed")
        second.assert_ended("passed")
