"""Ways round the gate that take more than one feature."""

import pytest

from tests.support.gatehouse import Gatehouse, report

PLAN = """
    product: demo
    targets: {gfx942: {}}
    channels: {release: {pass_after_retry: false}}
    suites:
      blas: {kind: gpu-test, commands: [run], %s}
"""
WHY = {"reason": "known", "expires": "7d"}


@pytest.fixture(autouse=True)
def host(house):
    house.plan(PLAN % "")
    return house.host("a", "gfx942")


def gated(house, facts=None, **fields):
    candidate = house.submit(**fields)
    house.work(lambda spec: facts)
    return candidate


def retried(house, candidate, facts=None):
    house.post(f"/v1/jobs/{candidate}-1/retry")
    house.work(lambda spec: facts)
    return house.gate(candidate)


def release(house):
    return house.get("/v1/releases/demo/1.0/gate")


@pytest.mark.parametrize(
    ("watched", "changed"),
    [
        ("src/", []),
        ("src/", [""]),
        ("src/", ["/home/ci/src/a.c"]),
        ("src/", ["src\\a.c"]),
        ("src/", "docs/a.md, src/a.c"),
        ("./src/", ["src/a.c"]),
        ("src/**/*.c", ["src/a.c"]),
    ],
)
def test_a_doubtful_list_of_changes_skips_nothing(house, watched, changed):
    house.plan(PLAN % f"changed_paths: ['{watched}']")

    assert list(house.states(house.submit(changed_files=changed))) == ["blas gfx942"]


def test_a_release_does_not_pass_on_the_suites_that_its_changes_selected(house):
    house.plan(PLAN % "changed_paths: [src/]" + "      fft: {kind: gpu-test, commands: [run]}")

    candidate = gated(house, changed_files=["docs/a.md"])

    assert house.gate(candidate)["verdict"] == "passed"
    assert release(house)["verdict"] == "blocked"
    assert "requires blas gfx942" in release(house)["reasons"][0]


def test_a_release_answers_to_what_the_plan_has_required_since(house):
    house.plan((PLAN % "").replace("gfx942: {}", "gfx942: {}, gfx950: {untested: no card}"))
    candidate = gated(house)
    assert release(house)["verdict"] == "passed"
    assert f"gfx950 is untested in {candidate}: no card" in release(house)["reasons"]

    house.plan((PLAN % "").replace("gfx942: {}", "gfx942: {}, gfx950: {}"))

    assert release(house)["verdict"] == "blocked"


def test_a_failure_is_known_only_if_its_candidate_was_let_through_with_it(house):
    house.plan(PLAN % "only_new_failures: true, results: r.xml")
    first = gated(house, report(passed=["t"]))
    retried(house, first, report(failed=["t"]))

    second = gated(house, report(failed=["t"]), force=True)
    assert house.gate(second)["verdict"] == "blocked"

    house.post(f"/v1/jobs/{second}-1/waivers", **WHY)
    assert house.gate(gated(house, report(failed=["t"]), version="2"))["verdict"] == "passed"


def test_waiving_a_dead_lab_does_not_erase_a_failure_that_awaited_its_retry(house):
    candidate = gated(house, report(failed=["t"]))
    house.post("/v1/hosts/a/drain")
    house.post(f"/v1/candidates/{candidate}/retry", failed=True)

    house.post(f"/v1/candidates/{candidate}/waivers", target="gfx942", **WHY)

    gate = house.gate(candidate)
    assert gate["verdict"] == "blocked"
    assert "test t failed" in gate["reasons"][0]


@pytest.mark.parametrize(
    ("first", "second", "verdict"),
    [(["t", "u"], ["t"], "blocked"), (["t", "u"], [], "blocked"), (["t"], [], "passed")],
)
def test_only_a_quarantined_test_may_pass_on_a_retry_where_others_may_not(
    house, first, second, verdict
):
    candidate = gated(house, report(failed=first), channel="release")
    house.post(f"/v1/candidates/{candidate}/quarantines", test="t", reason="racy")

    assert retried(house, candidate, report(failed=second))["verdict"] == verdict


@pytest.mark.parametrize(("text", "code"), [("setup", 1), ("upload", 127)])
def test_a_carried_waiver_does_not_cover_another_command_or_exit_code(house, text, code):
    def exits(text, code):
        return {"exit_code": code, "failed_command": {"text": text}}

    house.post(f"/v1/jobs/{gated(house, exits('upload', 1))}-1/waivers", carry=True, **WHY)

    assert house.gate(gated(house, exits("upload", 1), version="2"))["verdict"] == "passed"
    assert house.gate(gated(house, exits(text, code), version="3"))["verdict"] == "blocked"


def test_a_test_waiver_does_not_excuse_a_command_that_came_after_the_tests(house):
    verify = {"text": "verify", "cut_short": False, "after_reports": True}
    candidate = gated(house, report(failed=["t"], failed_command=verify))

    house.post(f"/v1/jobs/{candidate}-1/waivers", test="t", **WHY)

    assert house.gate(candidate)["verdict"] == "blocked"


@pytest.mark.parametrize("first", [report(skipped="a"), {"timed_out": True}], ids=["skips", "hang"])
def test_waiving_one_shard_leaves_the_others_audited(house, first):
    house.plan(PLAN % "shards: 3, results: r.xml, list_tests: list")
    candidate = house.submit()
    listed = {"listed_tests": [*"abc"]}
    house.work(lambda spec: (first if spec["shard"] == 1 else report(passed="b")) | listed)

    house.post(f"/v1/jobs/{candidate}-1/waivers", **WHY)

    assert house.jobs(candidate)["blas gfx942 2/3"]["reason"] == "shard-mismatch"


def test_only_a_promised_part_can_be_attached(house):
    candidate = house.submit(parts={"torch": str(house.folder / "plans"), "jax": "later"})

    answer = house.http.put(
        f"/v1/candidates/{candidate}/parts/torch", json={"location": str(house.folder / "plans")}
    )

    assert answer.status_code == 404
    assert "submitted as `later`" in answer.json()["detail"]


def test_an_external_suite_keeps_to_its_needs_and_can_be_named_by_job(house):
    house.plan(PLAN % "required: false" + "      windows: {external: true, needs: [blas]}")
    candidate = gated(house, report(exit_code=1))
    path, posted = f"/v1/candidates/{candidate}/results", {"result": "passed"}

    assert house.http.post(path, json=posted | {"suite": "windows"}).status_code == 409
    retried(house, candidate)
    assert house.post(path, suite=f"{candidate}-2", **posted)["verdict"] == "passed"


def test_a_pass_after_hanging_every_host_is_flaky(house):
    house.host("b", "gfx942")
    hang = {"timed_out": True, "problems": [{"blame": "host", "reason": "hung", "message": "m"}]}
    candidate = gated(house, hang, channel="release")

    assert retried(house, candidate)["verdict"] == "blocked"


def test_a_job_that_a_live_host_never_ends_is_given_up(house, host):
    candidate = house.submit()
    [attempt] = host.claim_all()

    house.tick(3 * 3600)

    [held] = house.get(f"/v1/jobs/{candidate}-1")["history"]
    assert held["faults"][0]["reason"] == "attempt-overdue"
    assert host.beat()["stop"] == [attempt]


def test_a_job_that_is_never_claimed_errors(house):
    candidate = house.submit()

    for _ in range(10):
        house.tick(121)

    assert house.jobs(candidate)["blas gfx942"]["reason"] == "never-claimed"


def test_a_waiver_starts_nothing_in_a_cancelled_candidate(house):
    house.plan(PLAN % "" + "      fft: {kind: gpu-test, commands: [run], needs: [blas]}")
    first, second = (gated(house, report(failed=["t"]), version=it) for it in "12")
    house.post(f"/v1/candidates/{second}/cancel")

    house.post(f"/v1/candidates/{first}/quarantines", test="t", reason="racy")

    assert house.states(second)["fft gfx942"] == "not-run"


def test_a_single_run_does_not_wait_for_what_nobody_can_send(tmp_path):
    with Gatehouse(tmp_path / "run", longest_wait_s=2) as house:
        house.plan(PLAN % "uses: [jax]" + "      windows: {external: true}")
        candidate = house.submit(parts={"jax": "later"})

        house.tick(2)

        assert [it["reason"] for it in house.gate(candidate)["jobs"]] == [
            "missing-part",
            "no-result",
        ]
