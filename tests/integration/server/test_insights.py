import pytest

from tests.support.gatehouse import report

PLAN = """
    product: demo
    targets: {gfx942: {}, gfx950: {}}
    suites:
      blas: {kind: gpu-test, commands: [run], shards: 2, results: r.xml}
"""


@pytest.fixture(autouse=True)
def lab(house):
    house.plan(PLAN)
    house.host("a", "gfx942", "gfx950")


def gate_with(house, version, *shards, **fields):
    """A candidate whose two shards gave these cases."""
    candidate = house.submit(**{"version": version, "targets": "gfx942"} | fields)
    house.work(lambda spec: report(**shards[spec["shard"] - 1]))
    return candidate


def changes(house, candidate, **params):
    found = house.get(f"/v1/candidates/{candidate}/compare", **params)
    kinds = ("new", "known", "fixed", "vanished")
    return {kind: [it["test"] or it["reason"] for it in found[kind]] for kind in kinds}


def test_compare_goes_by_test_whichever_shard_it_lands_in(house):
    good = gate_with(house, "1", {"failed": ["t", "w"]}, {"passed": ["u", "v"]})
    house.post(f"/v1/jobs/{good}-1/waivers", reason="known", expires="1d")
    gate_with(house, "2", {"failed": ["u"]}, {"passed": ["t"]}, variant="asan")
    now = gate_with(house, "2", {"passed": ["w"]}, {"failed": ["t", "u"]})

    found = house.get(f"/v1/candidates/{now}/compare")

    assert changes(house, now) == {"new": ["u"], "known": ["t"], "fixed": ["w"], "vanished": ["v"]}
    assert (found["baseline"], found["verdict"]) == (good, "blocked")
    assert [found[kind][0]["first_seen"] for kind in ("new", "known")] == [now, good]


def test_a_failing_test_that_is_now_skipped_is_not_fixed(house):
    before = gate_with(house, "1", {"failed": ["t"]}, {"passed": ["u"]})
    now = gate_with(house, "2", {"skipped": ["t"], "passed": ["x"]}, {"passed": ["u"]})

    found = changes(house, now, other=before)

    assert (found["fixed"], found["vanished"]) == ([], ["t"])


def test_nothing_has_vanished_from_a_suite_that_is_still_to_run(house):
    gate_with(house, "1", {"passed": ["t"]}, {"passed": ["u"]})

    assert changes(house, house.submit(version="2"))["vanished"] == []


def test_history_names_the_candidate_in_which_a_failure_appeared(house):
    other = {"passed": ["u"]}
    gate_with(house, "1", {"failed": ["t"]}, other)
    gate_with(house, "2", {"passed": ["t"]}, other)
    first = gate_with(house, "3", {"failed": ["t"]}, other)
    house.post(f"/v1/candidates/{house.submit(version='4')}/cancel")
    last = gate_with(house, "5", other, {"failed": ["t"]})

    history = house.get("/v1/products/DEMO/history", test="t", target="GFX942")

    assert [run["status"] for run in history["runs"]] == ["failed", "failed", "passed", "failed"]
    assert [place["candidate"] for place in history["failing_since"]] == [first]
    assert house.get(f"/v1/candidates/{last}/compare")["new"][0]["first_seen"] == first


def test_flaky_tests_are_listed_by_name(house):
    candidate = gate_with(house, "1", {"failed": ["t"]}, {"failed": ["u"]})
    house.post(f"/v1/jobs/{candidate}-1/retry")
    house.work(lambda spec: report(passed=["t"]))

    assert house.get("/v1/products/demo/flaky")["tests"] == [
        {"suite": "blas", "test": "t", "targets": ["gfx942"], "jobs": [f"{candidate}-1"]}
    ]


def hints(house, candidate):
    return house.get(f"/v1/candidates/{candidate}/hints")["hints"]


def test_hints_name_the_one_target_and_the_sanitizer(house):
    house.submit()
    house.work(lambda spec: report(passed=["t"]))
    asan = house.submit(variant="asan")

    house.work(lambda it: report(**{"failed" if it["target"] == "gfx950" else "passed": ["t"]}))

    assert hints(house, asan)[f"{asan}-3"] == [
        "fails only on the target gfx950; not on gfx942",
        "fails only under asan; the release build does not",
    ]


def test_a_failure_that_is_everywhere_gets_no_hint(house):
    candidate = house.submit(variant="asan")
    house.work(lambda spec: report(failed=["t"]))

    assert hints(house, candidate) == {}


def test_a_hint_names_the_one_host(house):
    candidate = gate_with(house, "1", {"failed": ["t"]}, {"passed": ["u"]})
    house.post("/v1/hosts/a/drain")
    house.host("b", "gfx942")
    house.post(f"/v1/candidates/{candidate}/retry", failed=True)
    house.work(lambda spec: report(passed=["t"]))

    assert hints(house, candidate) == {
        f"{candidate}-1": ["fails only on the host a (1 failure and no pass there); passes on b"]
    }


def test_coverage_says_whether_the_asan_build_tests_its_wheels(house):
    house.plan("""
        product: demo
        targets: {gfx942: {}, gfx950: {variants: [release]}}
        suites:
          wheels: {kind: wheel-install, skip: [{variant: asan, reason: not built}]}
          smoke: {kind: gpu-test, commands: [run]}
          blas: {kind: gpu-test, commands: [run], results: r.xml}
    """)
    candidate = house.submit()

    found = house.get(f"/v1/candidates/{candidate}/coverage")

    cells = {(it["suite"], it["variant"], it["target"]): it for it in found["cells"]}
    assert found["candidates"] == {"release": candidate}
    assert cells["wheels", "release", None]["depth"] == "run"
    assert cells["wheels", "asan", None]["depth"] == "skipped"
    assert cells["wheels", "asan", None]["reason"] == "not built"
    assert cells["smoke", "asan", "gfx942"]["depth"] == "exit code only"
    assert cells["blas", "asan", "gfx942"]["depth"] == "run"
    assert cells["blas", "asan", "gfx950"]["depth"] == "not covered"
    assert cells["(native-package)", "release", None]["depth"] == "not covered"
