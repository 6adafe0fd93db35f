import pytest

from tests.support.gatehouse import report

PLAN = """
    product: demo
    targets: {gfx942: {}, gfx950: {}}
    defaults: {kind: gpu-test, commands: [run]}
    suites:
      blas: {}
      torch: {needs: [blas]}
"""
WEEK_S = 7 * 86400
WHY = {"reason": "known upstream", "expires": "7d"}
OVERFLOW = {"tool": "asan", "kind": "overflow", "summary": "overflow at a.c:1", "fingerprint": "f"}


@pytest.fixture(autouse=True)
def lab(house):
    house.plan(PLAN)
    house.host("a", "gfx942", "gfx950")


def blas_gives(**facts):
    return lambda spec: report(**facts) if spec["suite"] == "blas" else None


def failed_candidate(house, facts=None, **fields):
    candidate = house.submit(**{"targets": "gfx942"} | fields)
    house.work(blas_gives(**facts or {"failed": ["s.t"]}))
    return candidate


def waive(house, job, **more):
    return house.post(f"/v1/jobs/{job}/waivers", **WHY | more)["waivers"][0]["id"]


def verdict_after_work(house, candidate):
    house.work()
    return house.gate(candidate)["verdict"]


def test_a_waiver_releases_dependants_and_changes_no_result(house):
    candidate = failed_candidate(house)

    waiver = waive(house, f"{candidate}-1")

    assert verdict_after_work(house, candidate) == "passed"
    job = house.jobs(candidate)["blas gfx942"]
    assert (job["state"], job["waived"], job["waivers"]) == ("failed", True, [waiver])
    assert house.gate(candidate)["waivers"][0]["author"] == "admin"


def test_expiry_blocks_the_gate_again_with_no_other_event(house):
    candidate = failed_candidate(house)
    waiver = waive(house, f"{candidate}-1")
    house.work()

    house.now += WEEK_S - 1
    assert house.gate(candidate)["verdict"] == "passed"
    house.now += 1

    gate = house.gate(candidate)
    assert gate["verdict"] == "blocked"
    assert f"{waiver} expired at" in gate["reasons"][0]
    assert house.get("/v1/candidates")["candidates"][0]["verdict"] == "blocked"
    assert house.get("/v1/waivers") == {"waivers": []}


def test_a_revoked_waiver_covers_nothing(house):
    candidate = failed_candidate(house)
    waiver = waive(house, f"{candidate}-1")
    assert verdict_after_work(house, candidate) == "passed"

    house.http.delete(f"/v1/waivers/{waiver}")

    assert house.gate(candidate)["verdict"] == "blocked"


def test_a_test_waiver_holds_for_its_target_and_variant_alone(house):
    release = failed_candidate(house, targets="all")
    waiver = waive(house, f"{release}-1", test="s.t", carry=True)
    asan = failed_candidate(house, variant="asan")

    waived = {name: job["waived"] for name, job in house.jobs(release).items() if "blas" in name}

    assert waived == {"blas gfx942": True, "blas gfx950": False}
    for candidate in (release, asan):
        gate = house.gate(candidate)
        assert gate["verdict"] == "blocked"
        assert (
            f"{waiver} covers only suite blas, target gfx942, variant release" in gate["reasons"][0]
        )


@pytest.mark.parametrize(
    "besides",
    [
        {"failed": ["s.t", "s.u"]},
        {"sanitizer_reports": [OVERFLOW]},
        {"signal": "SIGSEGV", "exit_code": 139},
        {"timed_out": True},
        {"exit_code": 2},
        {"failed_command": {"text": "pytest", "cut_short": True}},
        {"problems": [{"blame": "host", "reason": "gpu-hung", "message": "gpu0 hung"}]},
    ],
    ids=lambda facts: next(iter(facts)),
)
def test_a_test_waiver_covers_nothing_else_that_went_wrong(house, besides):
    candidate = failed_candidate(house, {"failed": ["s.t"]} | besides)

    waive(house, f"{candidate}-1", test="s.t")

    assert verdict_after_work(house, candidate) == "blocked"


def test_a_waiver_does_not_cover_a_retry_that_fails_another_way(house):
    candidate = failed_candidate(house, {"exit_code": 1})
    waive(house, f"{candidate}-1")
    house.work()

    house.post(f"/v1/jobs/{candidate}-1/retry")
    house.work(blas_gives(timed_out=True))

    assert house.gate(candidate)["verdict"] == "blocked"


@pytest.mark.parametrize(("carry", "verdict"), [(True, "passed"), (False, "blocked")])
def test_only_a_carried_waiver_reaches_later_candidates(house, carry, verdict):
    earlier = failed_candidate(house, version="0.9")
    first = failed_candidate(house)
    waive(house, f"{first}-1", test="s.t", carry=carry)

    later = failed_candidate(house, version="1.1")

    assert house.gate(later)["verdict"] == verdict
    assert house.gate(earlier)["verdict"] == "blocked"


def test_a_job_that_has_not_gone_wrong_cannot_be_waived(house):
    candidate = house.submit()

    answer = house.http.post(f"/v1/jobs/{candidate}-1/waivers", json=WHY)

    assert answer.status_code == 409


@pytest.mark.parametrize("wish", [{"reason": " "}, {"expires": "7"}, {"expires": None}])
def test_a_waiver_needs_a_reason_and_an_expiry(house, wish):
    candidate = failed_candidate(house)

    answer = house.http.post(f"/v1/jobs/{candidate}-1/waivers", json=WHY | wish)

    assert answer.status_code == 422
    assert next(iter(wish)) in answer.json()["detail"]


def test_one_request_waives_a_target_whose_hosts_are_down(house):
    house.hosts["a"].health["gpu1"] = {"state": "benched", "why": "it fell off the bus"}
    house.hosts["a"].beat()
    candidate = house.submit()
    house.work()

    house.post(f"/v1/candidates/{candidate}/waivers", target="gfx950", **WHY)

    gate = house.gate(candidate)
    assert (gate["verdict"], gate["finished"]) == ("passed", True)
    assert gate["targets"]["gfx950"]["untested"] == "no host could run its jobs"


def test_a_quarantined_test_runs_on_without_blocking_until_it_is_lifted(house):
    first = failed_candidate(house)
    wish = {"test": "s.t", "reason": "racy"}
    record = house.post(f"/v1/candidates/{first}/quarantines", **wish)["waivers"][0]["id"]
    assert verdict_after_work(house, first) == "passed"

    for version, status in enumerate(("skipped", "passed", "failed"), 2):
        later = failed_candidate(house, {"passed": ["s.ok"], status: ["s.t"]}, version=str(version))
        gate = house.gate(later)
        assert gate["verdict"] == "passed"
        listed = {"waiver": record, "test": "s.t", "results": {f"{later}-1": status}}
        assert gate["quarantined"] == [listed]

    house.http.delete(f"/v1/waivers/{record}")
    assert house.gate(later)["verdict"] == "blocked"
