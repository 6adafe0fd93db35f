import os
import pty
import re

import pytest

from tests.support.archives import write_archive
from tests.support.fleet import Fleet, relgate

PLAN = """
    product: demo
    targets: {gfx942: {}}
    suites:
      blas:
        kind: gpu-test
        env: {SIZE: large}
        secrets: [KEY]
        workdir: /var
        commands:
          - echo "$KEY" > $RELGATE_RESULTS/key.txt
          - $RELGATE_ARTIFACTS/bin/check
"""
CHECK = '#!/bin/sh\necho "checked $SIZE $RELGATE_VERSION with $KEY"\nexit 7\n'
ON_MIXED_GPUS = ("--simulate-gpus", "gfx950:1,gfx942:1", "--secret", "KEY")


@pytest.fixture(scope="module")
def failed(tmp_path_factory, docker_client):
    """A fleet whose worker is gone, and its failed job."""
    with Fleet(tmp_path_factory.mktemp("fleet"), docker_client) as fleet:
        artifacts = fleet.folder / "artifacts"
        write_archive(artifacts, "blas_test_gfx942.tar.zst", {"bin/check": CHECK})
        fleet.plan(PLAN)
        fleet.serve()
        worker = fleet.worker("mi300", "gfx942:1", "--secret", "KEY", env={"KEY": "the-fleet-s"})
        [job] = fleet.finished(fleet.submit(artifacts=str(artifacts)))["jobs"]
        assert job["state"] == "failed", job
        worker.stop()
        yield fleet, job


@pytest.fixture
def reproduce(failed, tmp_path):
    fleet, job = failed
    (scratch := tmp_path / "scratch").mkdir()

    def reproduce(*flags, **options):
        env = fleet.env | {"KEY": "the-operator-s", "TMPDIR": scratch}
        done = relgate("reproduce", job["id"], *flags, env=env, **options)
        assert list(scratch.iterdir()) == []
        return done

    return reproduce


def test_a_job_fails_here_as_it_did_in_the_fleet(failed, reproduce, tmp_path):
    fleet, job = failed
    done = reproduce(*ON_MIXED_GPUS, "--results", tmp_path / "out")
    assert (done.returncode, done.stdout) == (1, fleet.log(job["id"]))
    assert "checked large 1.0 with ***\n" in done.stdout
    assert f"failed: {job['message']}" in done.stderr
    assert "using sim1 (gfx942, simulated)" in done.stderr
    assert (tmp_path / "out/key.txt").read_text() == "***\n"
    assert fleet.get(f"/v1/jobs/{job['id']}")["attempts"] == 1


TYPED = 'echo "in $PWD on" /dev/dri/*; history; $RELGATE_ARTIFACTS/bin/check; exit 5\n'


def test_the_shell_has_the_job_s_inputs_environment_and_commands(reproduce):
    done = reproduce(*ON_MIXED_GPUS, "--shell", "--gpu", "sim0", input=TYPED)
    assert done.returncode == 5
    assert "in /var on /dev/dri/renderD128\n" in done.stdout
    assert re.search(r'1 +echo "\$KEY" > ', done.stdout)
    assert "checked large 1.0 with the-operator-s\n" in done.stdout


def test_at_a_terminal_the_shell_has_one(reproduce):
    keyboard, terminal = pty.openpty()
    with os.fdopen(keyboard, "wb", 0) as keys, os.fdopen(terminal) as stdin:
        keys.write(b"tty; exit\n")
        done = reproduce(*ON_MIXED_GPUS, "--shell", stdin=stdin)
    assert (done.returncode, "/dev/pts/" in done.stdout) == (0, True)


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (ON_MIXED_GPUS[:2], "grant it with `--secret KEY`"),
        (
            ("--simulate-gpus", "gfx950:1", "--secret", "KEY"),
            "the job needs 1 gfx942 GPU, and this machine has sim0 (gfx950)",
        ),
        (("--attempt", "2"), "attempt"),
    ],
)
def test_what_cannot_be_reproduced_is_refused(reproduce, flags, said):
    done = reproduce(*flags)
    assert (done.returncode, done.stdout) == (2, "")
    assert said in " ".join(done.stderr.split())
