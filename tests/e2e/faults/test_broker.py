from tests.support.fleet import eventually, frozen

DUPLICATE = "ignored a duplicate start"


def listening_worker(fleet, name, gpus):
    worker = fleet.worker(name, gpus)
    eventually(lambda: worker.logged("listening to the broker"))
    return worker, f"relgate.{fleet.installation}.{name}"


def test_a_repeated_forged_or_broken_message_starts_nothing(fleet, broker, submit):
    fleet.serve("--broker", broker.url)
    owner, queue = listening_worker(fleet, "owner", "gfx942:1")
    job = submit().await_output()
    attempt = job.runs[0].attempt
    other, other_queue = listening_worker(fleet, "other", "gfx942:1")
    duplicates = len(owner.logged(DUPLICATE))

    broker.client.lpush(queue, "not JSON")
    eventually(lambda: len(owner.logged("listening to the broker")) > 1)
    broker.send_start(queue, attempt)
    for forged in (attempt, "no-such-job.1", "../elsewhere", {"attempt": attempt}):
        broker.send_start(other_queue, forged)

    assert eventually(lambda: owner.logged(DUPLICATE)[duplicates:])[-1]["job"] == job.id
    eventually(lambda: len(other.logged("dropped")) == 2)
    eventually(lambda: len(other.logged("ignored a message that names no attempt")) == 2)
    job.let("pass")
    job.assert_ended("passed")
    eventually(lambda: not any(fleet.folder.glob("hosts/*/attempts/*")))
    broker.send_start(queue, attempt)
    eventually(lambda: attempt in [event["attempt"] for event in owner.logged("dropped")])
    job.assert_ended("passed")


def test_jobs_outlive_a_redis_that_loses_its_data_or_freezes(fleet, broker, submit):
    server = fleet.serve("--broker", broker.url)
    worker, _ = listening_worker(fleet, "host", "gfx942:3")

    with frozen(worker.process):
        broker.client.client_kill_filter(_type="normal", skipme=True)  # or it is handed one
        jobs = [submit() for _ in range(3)]
        eventually(lambda: all(job.document["state"] == "running" for job in jobs))
        broker.kill()
        broker.start()
        ids = {job.id for job in jobs}
        eventually(lambda: {event["job"] for event in server.logged("attempt sent again")} == ids)

    for job in jobs:
        job.let("pass")
        job.assert_ended("passed")

    with frozen(broker.process):
        job = submit().await_output()
        eventually(lambda: fleet.get("/healthz")["broker"] == "unreachable")
        job.let("fail")
        job.assert_ended("failed")

    told = worker.logged("no message came; starting it from the heartbeat")
    assert job.runs[0].attempt in [event["attempt"] for event in told]
