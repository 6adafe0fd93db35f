from contextlib import ExitStack, closing

import psycopg
import pytest

from relgate.adapters.embedded_redis import free_port
from relgate.store.database import Database
from tests.support.fleet import eventually, frozen
from tests.support.postgres import Postgres
from tests.support.tcp_proxy import TcpProxy

LOCK_WAITERS = "SELECT application_name FROM pg_stat_activity WHERE wait_event = 'advisory'"


@pytest.fixture
def own_postgres():
    with Postgres() as server:
        yield server


def scheduled_by(server):
    return [event for event in server.events() if event.get("actor") == "scheduler"]


def test_postgresql_can_crash_under_running_jobs(own_postgres, fleet, submit):
    fleet.serve("--database", own_postgres.new_database())
    worker = fleet.worker("host", "gfx942:2")
    ending, running = (submit().await_output() for _ in range(2))
    queued = submit()

    own_postgres.stop()
    ending.let("fail")
    for path in ("/healthz", f"/v1/candidates/{ending.candidate}/gate/check"):
        assert fleet.http.get(path).status_code == 503
    eventually(lambda: worker.logged("waiting for the server"))
    own_postgres.start()

    ending.assert_ended("failed")
    for job in (running, queued):
        job.await_output().let("pass")
        job.assert_ended("passed")


def test_servers_share_the_api_and_take_over_from_a_frozen_or_dead_leader(
    postgres, broker, fleet, submit
):
    url, ports = postgres.new_database(), {"first": fleet.port, "second": free_port()}

    def serve(name):
        shared = ["--database", f"{url}?application_name={name}", "--broker", broker.url]
        return fleet.serve(*shared, port=ports[name])

    def talk_to(name):
        fleet.http.base_url = f"http://127.0.0.1:{ports[name]}"

    first = serve("first")
    eventually(lambda: first.logged("leader elected"))
    second = serve("second")
    with TcpProxy(ports["second"], ports["first"]) as balancer:
        fleet.worker("host", "gfx942:3", env={"RELGATE_URL": balancer.url})
        talk_to("second")
        jobs = [submit().await_output()]
        assert [event["job"] for event in first.logged("job running")] == [jobs[0].id]
        assert scheduled_by(second) == []

        # It freezes at the worst moment: in a transaction, with the lock that all writers need.
        with ExitStack() as freezing:
            with closing(Database(url)) as database, database.write(patient=True):
                with psycopg.connect(url, autocommit=True) as observer:
                    eventually(lambda: ("first",) in observer.execute(LOCK_WAITERS).fetchall())
                freezing.enter_context(frozen(first.process))
            decided = scheduled_by(first)
            eventually(lambda: second.logged("leader elected"))
            jobs.append(submit().await_output())
        eventually(lambda: first.logged("scheduling paused"))
        talk_to("first")
        jobs.append(submit().await_output())
        assert scheduled_by(first) == decided

        second.kill()
        jobs.append(submit())
        for job in jobs:
            job.await_output().let("pass")
            job.assert_ended("passed")
        assert len(first.logged("leader elected")) == 2
