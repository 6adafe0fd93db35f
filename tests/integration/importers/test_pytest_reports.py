"""The `pytest` that imported plans put first on PATH, around the real one."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import relgate_worker
from relgate.importers.vllm.common import PYTEST_REPORTS
from relgate_worker.reports.junit import read_results

WRAPPER = Path(relgate_worker.__file__).parent / "payload/reporting_pytest"


@pytest.fixture
def run(tmp_path):
    def script(command, **tests):
        for name, text in tests.items():
            (tmp_path / f"{name}.py").write_text(f"import os, pytest\n{text}\n")
        env = {
            "PATH": f"{WRAPPER}:{Path(sys.executable).parent}:{os.defpath}",
            "RELGATE_RESULTS": str(tmp_path),
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        }
        subprocess.run(["bash", "-c", command], cwd=tmp_path, env=env, check=True)
        return read_results(tmp_path, [PYTEST_REPORTS], started_at=0)

    return script


def statuses(results):
    return sorted(case.status.value for case in results.cases)


def test_a_failure_and_a_crash_count_though_find_drops_their_exit_codes(run):
    results = run(
        r"find . -name 'test_*.py' -exec pytest {} \;",
        test_passes="def test(): pass",
        test_fails="def test(): assert False",
        test_crashes="def test(): os._exit(3)",
    )
    assert statuses(results) == ["failed", "failed", "passed"]
    assert not results.unreadable


def test_a_run_that_is_killed_with_its_process_group_leaves_a_report_that_cannot_pass(run):
    results = run("setsid -w pytest || true", test_a="def test(): os.killpg(0, 9)")
    assert [name.rpartition("-")[2] for name in results.unreadable] == ["unfinished.xml"]


def test_a_file_that_skips_itself_does_not_end_the_step_but_an_empty_selection_fails(run):
    skips = "pytest.skip('other hardware', allow_module_level=True)"
    results = run("pytest test_a.py && ! pytest test_b.py", test_a=skips, test_b="")
    assert statuses(results) == ["failed", "skipped"]


def test_a_test_may_expect_a_pytest_of_its_own_to_fail(run):
    results = run("pytest", test_a="def test(): assert os.system('pytest absent.py')")
    assert statuses(results) == ["passed"]
