import pytest

from tests.support.gatehouse import report

PLAN = """
    product: demo
    targets: {gfx942: {aliases: [gfx94x], variants: [release, asan]}}
    variants: {asan-debug: {}}
    suites:
      blas: {kind: gpu-test, commands: [run], results: r.xml}
      torch: {kind: gpu-test, commands: [run], uses: [torch], if_present: true}
"""


@pytest.fixture(autouse=True)
def lab(house):
    house.plan(PLAN)
    house.host("a", "gfx942")


@pytest.fixture
def archive(house):
    (house.folder / "out").mkdir()
    path = house.folder / "out/blas_lib_generic.tar.zst"
    path.write_bytes(b"first build")
    return path


def post(house, **fields):
    return house.http.post("/v1/candidates", json={"product": "demo", "version": "1.0"} | fields)


def passes(spec):
    return report(passed=["t"])


@pytest.mark.parametrize(
    ("fields", "told"),
    [
        ({"product": "dmeo"}, "unknown product 'dmeo'; did you mean 'demo'?"),
        ({"variant": "asna"}, "did you mean 'asan'?"),
        ({"targets": ["gfx9422"]}, "did you mean 'gfx942'?"),
        ({"channel": "nightyl"}, "did you mean 'nightly'?"),
        ({"verison": "2"}, "did you mean 'version'?"),
        ({"version": "1; rm -rf"}, "version"),
        ({"variant": "asan-debug"}, "excludes the variant asan-debug on linux for gfx942"),
        ({"artifacts": "/etc"}, "--allow-source"),
    ],
)
def test_a_bad_candidate_is_refused_by_name_and_nothing_is_stored(house, fields, told):
    answer = post(house, **fields)

    assert answer.status_code == 422
    assert told in answer.json()["detail"]
    assert house.get("/v1/candidates") == {"candidates": []}


def test_a_missing_folder_is_refused(house):
    answer = post(house, artifacts=str(house.folder / "absent"))

    assert (answer.status_code, house.get("/v1/candidates")["candidates"]) == (422, [])
    assert "absent" in answer.json()["detail"]


def test_the_same_candidate_in_other_words_gets_the_same_id(house):
    first = post(house, variant="asan", channel="nightly")
    again = post(house, build_variant="ASAN", release_type="Nightly", amdgpu_families="gfx94X;")

    assert (first.status_code, again.status_code) == (202, 200)
    assert first.json()["candidate"] == again.json()["candidate"]


def test_a_repeat_is_pending_until_its_bytes_are_checked_again(house, archive):
    candidate = house.submit(artifacts=str(archive.parent))
    house.work(passes)

    assert post(house, artifacts=str(archive.parent)).json()["verdict"] == "pending"
    house.tick()
    assert house.gate(candidate)["verdict"] == "passed"


@pytest.mark.parametrize(
    "rebuild",
    [
        lambda path: path.write_bytes(b"other build"),
        lambda path: path.with_name("fft_lib_generic.tar.zst").write_bytes(b"more"),
        lambda path: path.rename(path.with_name("fft_lib_generic.tar.zst")),
    ],
    ids=["changed", "added", "renamed"],
)
def test_rebuilt_bytes_never_keep_an_old_green(house, archive, rebuild):
    candidate = house.submit(artifacts=str(archive.parent))
    house.work(passes)
    rebuild(archive)

    assert house.submit(artifacts=str(archive.parent)) == candidate

    gate = house.gate(candidate)
    assert gate["verdict"] == "blocked"
    assert "input-changed" in gate["reasons"][0]
    assert "_lib_generic.tar.zst" in gate["reasons"][0]


def test_a_new_revision_inherits_no_result_and_supersedes_the_old(house, archive):
    first = house.submit(artifacts=str(archive.parent))
    house.work(passes)
    archive.write_bytes(b"other build")

    second = house.submit(artifacts=str(archive.parent), force=True)
    house.work(lambda spec: report(results={"missing": ["r.xml"]}))

    job = house.jobs(second)["blas gfx942"]
    assert (job["state"], job["reason"], job["blame"]) == ("errored", "missing-report", "plan")
    assert "r.xml" in job["message"]
    assert house.gate(first)["reasons"][0] == f"superseded by {second}"
    assert {house.gate(it)["verdict"] for it in (first, second)} == {"blocked"}


def test_superseding_stops_the_old_candidates_jobs(house):
    house.submit(build="1")
    [running] = house.hosts["a"].claim_all()

    house.submit(build="2")

    assert house.hosts["a"].beat() == {"start": [], "stop": [running], "prefetch": []}


@pytest.mark.parametrize("late", [{"build": "9", "attempt": 3}, {"build": "10", "attempt": 1}])
def test_a_lower_build_that_arrives_late_supersedes_nothing(house, late):
    current = house.submit(build="10", attempt=2)

    overtaken = house.submit(**late)

    assert house.gate(current)["superseded_by"] is None
    assert house.gate(overtaken)["superseded_by"] == current


def test_a_changed_plan_makes_a_new_revision_and_a_changed_comment_does_not(house):
    first = house.submit()

    house.plan(PLAN + "    # a remark\n")
    assert house.submit() == first
    house.plan(PLAN.replace("results: r.xml", "results: s.xml"))
    assert house.submit() != first


def test_a_broken_plan_is_named_by_line_and_the_last_good_one_stays(house):
    first = house.submit()

    house.plan(PLAN.replace("results", "resuls"))

    assert house.submit() == first
    [error] = house.get("/v1/plans")["errors"]
    assert "demo.yaml:6" in error
    assert "did you mean 'results'?" in error


def test_a_part_that_comes_later_is_waited_for(house, archive):
    candidate = house.submit(parts={"torch": "later"})
    house.work(passes)
    assert house.states(candidate) == {"blas gfx942": "passed", "torch gfx942": "waiting"}
    path = f"/v1/candidates/{candidate}/parts/torch"

    assert house.http.put(path, json={"location": str(archive.parent)}).status_code == 200

    house.work(passes)
    assert house.gate(candidate)["verdict"] == "passed"
    assert house.http.put(path, json={"location": str(house.folder / "plans")}).status_code == 409


def test_a_part_that_never_comes_blocks_at_its_deadline(house):
    candidate = house.submit(parts={"torch": "later"})
    house.work(passes)

    house.tick(24 * 3600)

    assert house.jobs(candidate)["torch gfx942"]["reason"] == "missing-part"
    assert house.gate(candidate)["verdict"] == "blocked"


@pytest.mark.parametrize(("image", "warnings"), [("ci:rc1", 1), (f"ci@sha256:{'0' * 64}", 0)])
def test_the_gate_says_when_an_image_is_only_a_tag(house, image, warnings):
    reasons = house.gate(house.submit(images={"tests": image}))["reasons"]

    assert sum("not pinned" in reason for reason in reasons) == warnings
