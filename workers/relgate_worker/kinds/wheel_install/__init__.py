"""wheel-install: one install set in a fresh venv. payload/wheel_check/ is the container's half."""

import json
import re
from collections.abc import Mapping
from pathlib import Path

from relgate_worker.kinds.base import PAYLOAD_DIR, Setup
from relgate_worker.kinds.install_facts import Facts, trimmed
from relgate_worker.kinds.wheel_install.findings import judge
from relgate_worker.kinds.wheel_install.selection import select
from relgate_worker.protocol.jobs import Assignment
from relgate_worker.protocol.reports import Finding


def prepare(assignment: Assignment, parts: Mapping[str, Path]) -> Setup:
    spec, install = assignment.spec, assignment.spec.install
    selection = select(assignment)
    order = {
        "requirements": [str(wanted) for wanted in selection.requirements],
        "projects": {
            name: [
                {"path": str(file.path), "version": str(file.version), "tags": file.tags}
                for file in sorted(files, key=lambda file: file.version)
            ]
            for name, files in selection.projects.items()
        },
        "index": install.index,
        "expect": install.expect,
        "sanitizer": spec.sanitizer,
        "plan_variables": sorted(spec.env),
    }
    is_version = re.fullmatch(r"\d+(\.\d+)?t?", install.python)
    python = f"python{install.python}" if is_version else install.python
    return Setup(
        before=f"bash {PAYLOAD_DIR}/wheel_check/start.sh",
        files={"order.json": json.dumps(order), "python": python},
    )


def inspect(assignment: Assignment, parts: Mapping[str, Path], state_dir: Path) -> list[Finding]:
    findings = judge(assignment.spec, select(assignment), Facts(state_dir))
    return trimmed(findings, assignment.spec.rules)
