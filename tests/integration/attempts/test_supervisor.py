import threading

from relgate_worker.protocol.hosts import Handover, Health, RefusalReason
from relgate_worker.runtimes.docker.cleanup import remove_tree
from relgate_worker.server.client import ServerRefusalError, ServerUnreachableError
from relgate_worker.supervisor import Supervisor
from tests.support.fleet import eventually
from tests.support.jobs import PAUSE, job_spec, make_assignment, make_host


class ServerOfOneAttempt:
    def __init__(self, assignment):
        self._assignment, self._is_reported = assignment, False

    def claim(self, attempt):
        if self._is_reported:
            raise ServerRefusalError(409, RefusalReason.NOT_YOURS, f"{attempt} is already passed")
        return self._assignment

    def put_log(self, attempt, offset, data):
        return offset + len(data)

    def report(self, attempt, completion):
        self._is_reported = True
        return Handover()


class ServerWithSuccessor(ServerOfOneAttempt):
    """`on_report` runs before each reply."""

    def __init__(self, assignment, on_report):
        super().__init__(assignment)
        self.successor, self.asked = make_assignment(job_spec("true")), []
        self._on_report = on_report

    def report(self, attempt, completion):
        self.asked.append(completion.takes_next)
        self._on_report(completion)
        return Handover(claimed=(self.successor,) if completion.takes_next else ())


def test_a_report_gets_through_a_server_that_fails_to_schedule(tmp_path, docker_client):
    def fail_to_schedule(completion):
        if completion.takes_next:
            raise ServerUnreachableError("HTTP 500")

    assignment, host = make_assignment(job_spec("true")), make_host(tmp_path, docker_client)
    server = ServerWithSuccessor(assignment, fail_to_schedule)
    supervisor = Supervisor(host, server, lambda: Health(serial=0))

    supervisor.start(assignment.attempt)

    eventually(lambda: not supervisor.held())
    assert server.asked == [True, False]


def test_a_job_handed_to_a_worker_that_stops_is_left_for_the_next_one(tmp_path, docker_client):
    assignment, host = make_assignment(job_spec("true")), make_host(tmp_path, docker_client)
    server = ServerWithSuccessor(assignment, lambda _: supervisor._close())
    supervisor = Supervisor(host, server, lambda: Health(serial=0))

    supervisor.start(assignment.attempt)

    eventually(lambda: server.asked and not (host.attempts_dir / assignment.attempt).exists())
    assert [*host.attempts_dir.rglob("*")] == [host.attempts_dir / server.successor.attempt]


def test_an_attempt_that_gets_no_thread_is_not_held(tmp_path, docker_client, monkeypatch):
    def refuse(_thread):
        raise RuntimeError("can't start new thread")

    assignment, host = make_assignment(job_spec("true")), make_host(tmp_path, docker_client)
    supervisor = Supervisor(host, ServerOfOneAttempt(assignment), lambda: Health(serial=0))

    with monkeypatch.context() as patch:
        patch.setattr(threading.Thread, "start", refuse)
        supervisor.start(assignment.attempt, assignment)

    assert supervisor.held() == ()


def test_a_worker_killed_while_it_cleans_up_does_not_run_the_job_again(tmp_path, proxy):
    assignment = make_assignment(job_spec("true"))
    server, folder = ServerOfOneAttempt(assignment), tmp_path / "host/attempts" / assignment.attempt
    dying, successor = (make_host(tmp_path, proxy.client()) for _ in range(2))
    cleaned = []

    def clean_up_partly(attempt):
        for path in {*folder.iterdir()} - {folder / "assignment.json"}:
            remove_tree(path, dying.docker)
        cleaned.append(attempt)

    dying.clean_up = clean_up_partly
    Supervisor(dying, server, lambda: Health(serial=0)).start(assignment.attempt)
    eventually(lambda: cleaned)
    (folder.parent / "notes.txt").write_text("a stray file is no attempt")

    Supervisor(successor, server, lambda: Health(serial=0)).resume()

    eventually(lambda: not folder.exists())
    assert proxy.count("/start") == 1


def test_the_worker_knows_to_keep_quiet_from_before_a_paired_job_until_its_report(
    tmp_path, docker_client
):
    assignment = make_assignment(job_spec(PAUSE, paired=4))
    host, seen = make_host(tmp_path, docker_client), []
    results = host.attempts_dir / assignment.attempt / "results"
    supervisor = Supervisor(
        host,
        ServerOfOneAttempt(assignment),
        lambda: Health(serial=0),
        on_paired_start=lambda: seen.append((supervisor.runs_paired_job(), results.exists())),
    )
    supervisor.start(assignment.attempt)
    eventually(results.exists)
    assert (seen, supervisor.runs_paired_job()) == ([(True, False)], True)

    (results / "go").touch()

    eventually(lambda: not results.parent.exists())
    assert not supervisor.runs_paired_job()
