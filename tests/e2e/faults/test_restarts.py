import json
import os
import shutil
import signal

import redis

from tests.support.fleet import eventually


def start_again(server):
    starts = len(server.logged("serving"))
    server.start()
    eventually(lambda: server.check_alive() or len(server.logged("serving")) > starts)


def test_killing_server_and_worker_loses_no_candidate_result_or_running_job(fleet, submit):
    server, worker = fleet.serve(), fleet.worker("host", "gfx942:3")
    reported_late, ended_unseen, running = (submit().await_output() for _ in range(3))
    queued = submit()

    server.kill()
    reported_late.let("pass")
    eventually((reported_late.folder() / "report.json").exists)
    worker.kill()
    ended_unseen.let("fail")
    worker.start()
    eventually(lambda: len(worker.logged("adopted")) == 2)  # with no server to ask
    start_again(server)

    reported_late.assert_ended("passed")
    ended_unseen.assert_ended("failed")
    for job in (running, queued):
        job.await_output().let("pass")
        job.assert_ended("passed")


def test_sigterm_ends_server_and_worker_cleanly_and_their_job_runs_on(fleet, submit):
    server, worker = fleet.serve(), fleet.worker("host", "gfx942:2")
    running = submit().await_output()

    assert worker.stop() == 0

    assert worker.logged("stopped")[0]["left_to_adopt"] == [running.runs[0].attempt]
    eventually(lambda: fleet.get("/v1/hosts")["hosts"][0]["state"] == "stopped")
    queued = submit()
    assert server.stop() == 0
    assert [container.status for container in fleet.containers()] == ["running"]
    worker.start()
    start_again(server)
    for job in (running, queued):
        job.await_output().let("pass")
        job.assert_ended("passed")


def test_the_servers_own_redis_comes_back_when_it_is_killed_or_frozen(fleet, submit):
    fleet.serve()
    worker = fleet.worker("host", "gfx942:1")
    own = redis.Redis(**json.loads((fleet.folder / "data/redis.json").read_text()))
    job = submit().await_output()
    eventually(lambda: worker.logged("listening to the broker"))

    for fault in (signal.SIGKILL, signal.SIGSTOP):
        before = len(worker.logged("listening to the broker"))
        os.kill(own.info()["process_id"], fault)
        eventually(lambda n=before: len(worker.logged("listening to the broker")) > n)

    job.let("pass")
    job.assert_ended("passed")


def test_a_reboot_blames_the_host_and_a_wiped_one_leaves_no_container_running(fleet, submit):
    fleet.serve()
    worker = fleet.worker("host", "gfx942:2")
    killed, forgotten = (submit().await_output() for _ in range(2))

    worker.kill()
    fleet.docker.containers.get(f"relgate-{killed.runs[0].attempt}").kill()
    shutil.move(forgotten.folder(), fleet.folder / "gone")
    worker.start()

    for job, reason in ((killed, "container-killed"), (forgotten, "attempt-vanished")):
        job.await_output(attempt=2).let("pass", attempt=2)
        job.assert_ended("passed", attempts=2)
        assert job.document["history"][0]["faults"][0]["reason"] == reason
        assert job.runs[0].ended < job.runs[1].began
