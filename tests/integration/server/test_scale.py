"""What keeps a server quick as its history and its candidates grow."""

from sqlalchemy import event

from relgate.store import jobs
from tests.support.gatehouse import Gatehouse, report

PLAN = """
    product: demo
    targets: {gfx942: {}}
    suites:
      blas: {kind: gpu-test, commands: [run], shards: %d}
"""
GROWING = ("jobs", "attempts", "leases", "cases", "events")
OF_LIVE_ROWS = ("attempts_holding", "one_live_attempt", "one_live_lease")


def test_running_jobs_never_scans_the_history(tmp_path):
    with Gatehouse(tmp_path) as house:
        engine, asked = house.services.database.engine, {}

        @event.listens_for(engine, "before_cursor_execute")
        def note(_connection, _cursor, statement, values, _context, is_many):
            asked[statement] = values[0] if is_many else values

        house.plan(PLAN % 2)
        house.host("a", "gfx942")
        first, _ = house.submit(version="1"), house.submit(version="2")
        house.work(lambda spec: report(passed=["t"]))
        house.gate(first)

        with house.services.database.read() as sql:
            explain = sql.connection.driver_connection.execute
            steps = [
                (step.split(), statement)
                for statement, values in asked.items()
                if statement.startswith(("SELECT", "UPDATE"))
                for *_, step in explain(f"EXPLAIN QUERY PLAN {statement}", values)
            ]

    scans = [(step, it) for step, it in steps if step[0] == "SCAN" and step[1] in GROWING]
    assert scans
    assert [(step, it) for step, it in scans if step[-1] not in OF_LIVE_ROWS] == []


def test_a_review_reads_each_faulty_job_and_one_of_each_kind_of_the_rest(house):
    house.plan(PLAN % 9)
    host = house.host("a", *["gfx942"] * 6)
    candidate = house.submit()
    for attempt, code in zip(host.claim_all(), (0, 0, 1, 1), strict=False):
        host.finish(attempt, report(exit_code=code))

    with house.services.read() as view:
        states = sorted(job.state for job in jobs.telling(view.sql, candidate))

    assert states == ["failed", "failed", "passed", "queued", "running"]


def test_more_jobs_than_one_statement_takes_all_move(house):
    house.plan(PLAN % 501)

    assert set(house.states(house.submit()).values()) == {"queued"}
