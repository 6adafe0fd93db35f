import time

from relgate.service.retention import remove_old_files, start_retention
from tests.support.fleet import eventually
from tests.support.operations import FAILS, gated, started

DAY = 86400


def test_old_files_go_and_every_decision_stays(open_house, database_url):
    house = open_house(database_url=database_url)
    passed, _ = gated(house, "1.0")
    waived, old_job = gated(house, "1.1", FAILS)
    house.post(f"/v1/jobs/{old_job}/waivers", reason="known", expires="90d")
    house.tick(20 * DAY)
    recent, recent_job = gated(house, "1.2")
    house.tick(11 * DAY)
    paths = [f"/v1/candidates/{it}/gate" for it in (passed, waived)] + [f"/v1/jobs/{old_job}/cases"]
    before = [house.get(path) for path in paths]

    for _ in range(2):
        remove_old_files(house.services, 30 * DAY)
        house.tick()

    assert [house.get(path) for path in paths] == before
    assert house.services.files.candidates() == [recent]
    assert house.http.get(f"/v1/jobs/{recent_job}/log").text == "log of 1.2\n"
    assert house.http.get(f"/v1/jobs/{recent_job}/files/out/note.txt").text == "kept"
    events = house.get(f"/v1/candidates/{waived}/events")["events"]
    assert [it["cause"] for it in events if it["kind"] == "logs removed"] == [
        "of 1 attempt, after 30d"
    ]


def test_a_removed_log_says_so_wherever_it_is_read(open_house):
    house = open_house(open_reads=True)
    _, job = gated(house)
    house.tick(2 * DAY)

    remove_old_files(house.services, DAY)

    for path in (
        f"/v1/jobs/{job}/log",
        f"/v1/jobs/{job}/log?offset=-9",
        f"/jobs/{job}/log",
        f"/jobs/{job}",
    ):
        assert house.http.get(path).text.count("were removed at 2027-01-17T12:00:00Z") >= 1, path
    file = house.http.get(f"/v1/jobs/{job}/files/out/note.txt")
    assert (file.status_code, file.json()["reason"]) == (404, "removed")
    assert house.get(f"/v1/jobs/{job}")["history"][0]["removed_at"] == "2027-01-17T12:00:00Z"


def test_a_candidate_that_is_still_at_work_keeps_its_older_logs(open_house):
    house = open_house()
    _, job = gated(house, facts=FAILS)
    house.post(f"/v1/jobs/{job}/retry")
    house.tick()
    house.hosts["mi300"].claim_all()
    house.tick(2 * DAY)

    remove_old_files(house.services, DAY)

    assert house.http.get(f"/v1/jobs/{job}/log?attempt=1").text == "log of 1.0\n"


def test_a_cancelled_attempt_keeps_its_log_until_its_host_lets_go(open_house):
    house = open_house()
    candidate, attempt = started(house)
    house.hosts["mi300"].send("PUT", f"/attempts/{attempt}/log?offset=0", content=b"so far")
    house.post(f"/v1/candidates/{candidate}/cancel")
    house.tick(2 * DAY)

    remove_old_files(house.services, DAY)

    assert house.http.get(f"/v1/jobs/{attempt.rpartition('.')[0]}/log").text == "so far"


def test_nothing_is_removed_while_a_backup_is_made(open_house):
    house = open_house()
    candidate, _ = gated(house)
    house.tick(2 * DAY)

    with house.services.files.held():
        remove_old_files(house.services, DAY)

    assert house.services.files.candidates() == [candidate]
    stopping = start_retention(house.services, DAY)
    eventually(lambda: not house.services.files.candidates())
    stopping.set()


def test_serve_removes_what_is_older_than_its_flag_and_the_commands_say_so(open_house, fleet):
    house = open_house(".")  # the fleet's folder
    house.now = time.time() - 31 * DAY
    _, old = gated(house, "1.0")
    house.tick(2 * DAY)
    recent, _ = gated(house, "1.1")

    fleet.serve("--keep-logs", "30d")

    eventually(lambda: house.services.files.candidates() == [recent])
    assert "were removed at" in fleet.cli("logs", old).stdout
    files = fleet.cli("files", old)
    assert (files.returncode, "were removed at" in files.stderr) == (2, True)
