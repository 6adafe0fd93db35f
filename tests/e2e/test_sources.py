import os
from pathlib import Path

import pytest

from tests.support import fleet as fleet_module
from tests.support.archives import write_archive
from tests.support.fleet import eventually

ARCHIVE = "blas_lib_generic.tar.zst"
PLAN = """
    product: demo
    targets: {gfx942: {}}
    suites:
      tree:
        kind: gpu-test
        commands: ['grep -x pinned $RELGATE_ARTIFACTS/lib/blas']
      torch:
        kind: gpu-test
        uses: [torch]
        commands: ['grep -x attached /relgate/parts/torch/torch.whl']
"""


def start_worker_without(folder, fleet):
    """In a mount namespace of its own, where `folder` is empty."""
    if os.geteuid():
        pytest.skip("only root can hide a folder from a worker")
    hide = ("unshare", "--mount", "sh", "-c", 'mount -t tmpfs hidden "$0" && exec "$@"', folder)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fleet_module, "RELGATE", (*hide, *fleet_module.RELGATE))
        return fleet.worker("far", "gfx942:1")


def states(gate):
    return {job["suite"]: job["state"] for job in gate["jobs"]}


def test_a_worker_that_cannot_see_the_servers_folder_tests_exactly_its_bytes(fleet):
    release = fleet.folder / "release"
    write_archive(release / "artifacts", ARCHIVE, {"lib/blas": "pinned"})
    fleet.plan(PLAN)
    fleet.serve()
    worker = start_worker_without(release, fleet)
    fields = {"artifacts": str(release / "artifacts"), "parts": {"torch": "later"}}
    candidate = fleet.submit(**fields)

    eventually(lambda: states(fleet.gate(candidate)).get("tree") in ("passed", "failed", "errored"))
    gate = fleet.gate(candidate)
    assert (gate["verdict"], states(gate)) == ("pending", {"tree": "passed", "torch": "waiting"})
    assert not Path(f"/proc/{worker.process.pid}/root{release}/artifacts").exists()

    (release / "torch").mkdir()
    (release / "torch/torch.whl").write_text("attached")
    fleet.cli("attach", candidate, "torch", release / "torch")
    assert fleet.finished(candidate)["verdict"] == "passed"

    write_archive(release / "artifacts", ARCHIVE, {"lib/blas": "rebuilt"})
    assert fleet.submit(**fields) == candidate
    gate = eventually(lambda: (gate := fleet.gate(candidate))["verdict"] != "pending" and gate)
    assert gate["verdict"] == "blocked"
    assert any("input-changed" in reason and ARCHIVE in reason for reason in gate["reasons"])
