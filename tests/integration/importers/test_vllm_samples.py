"""Two revisions of vLLM's own .buildkite/test-amd.yaml, each with its tree and its known faults."""

import re
import subprocess

import pytest
from ruamel.yaml import YAML

from relgate.importers.buildkite.source import Keep
from relgate.importers.buildkite.tree import read_tree
from relgate.importers.lint import lint
from relgate.importers.vllm.plan import import_pipeline
from relgate.importers.vllm.suites import CARRIED_KEYS
from tests.support.vllm import expansion_of, notes_of, plan_of


@pytest.mark.parametrize(("name", "count"), [("seed", 11), ("current", 28)])
def test_lint_finds_the_known_faults_and_no_other(samples, name, count):
    folder = samples / "data/vllm"
    table = (folder / "README.md").read_text().split(f"## {name}.yaml")[1].split("\n## ")[0]
    known = sorted(
        (int(line), rule, path)
        for rule, line, path in re.findall(r"\| ([a-z-]+) \| (\d+) \| `(.*?)`", table)
    )
    found = lint(folder / f"{name}.yaml", read_tree(folder / f"{name}.tree.txt.gz")).findings
    assert len(found) == count
    for finding, (line, rule, path) in zip(found, known, strict=True):
        assert (finding.line, finding.rule) == (line, rule)
        assert path in finding.message
        assert "did you mean" in finding.message


@pytest.mark.parametrize(("name", "count"), [("seed", 104), ("current", 190)])
def test_each_step_becomes_a_suite_and_each_key_is_carried_or_listed(samples, name, count):
    path = samples / "data/vllm" / f"{name}.yaml"
    reader = YAML(typ="safe")
    reader.allow_duplicate_keys = True
    steps = reader.load(path)["steps"]
    imported = import_pipeline(path, Keep.LAST)
    suites, notes = plan_of(imported).suites, notes_of(imported)
    expansion = expansion_of(imported, channel="nightly")
    assert len(steps) == len(suites) == count

    for step, suite in zip(steps, suites, strict=True):
        assert all(key in CARRIED_KEYS or f"`{key}`" in notes for key in step)
        jobs = [job for job in expansion.jobs if job.spec.suite == suite]
        if not jobs:
            assert re.search(rf"{re.escape(suite)}[,:].* skipped: ", notes)
            continue
        assert len(jobs) == step.get("parallelism", 1)
        assert jobs[0].required is not step.get("soft_fail", False)
        assert jobs[0].spec.timeout_s == 60 * min(step.get("timeout_in_minutes", 180), 180)
        assert len(suites[suite].commands) == len(step["commands"])

    script = "\n".join(command for suite in suites.values() for command in suite.commands)
    subprocess.run(["bash", "-n"], input=script, text=True, check=True)
