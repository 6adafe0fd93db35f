"""A small planner with the interface of TheRock's."""

import json
import os
from pathlib import Path

FAMILY, TEST_TYPE = os.environ["AMDGPU_FAMILIES"], os.environ["TEST_TYPE"]
OPTIONS = "--ipc host --ulimit memlock=-1:-1 --device /dev/kfd --group-add video --env-file /site"


def component(name, script="run_ctest.py", shards=1, options="", **fields):
    return {
        "job_name": name,
        "test_script": f"python build_tools/github_actions/scripts/{script}",
        "timeout_minutes": 10,
        "total_shards": 1 if TEST_TYPE == "quick" else shards,
        "container_options": f"{OPTIONS} {options}",
        "fetch_artifact_args": "--base-only",
    } | fields


components = [
    component("blas", shards=3, timeout_minutes=90, fetch_artifact_args="--blas"),
    component("files", "run_binary.py", linux_cpu_runner=True),
    component("flaky", expect_failure=True, colour="green"),
    component("tracer", "run_ctest.py --enable-cdash --upload-logs", 1, "--cap-add=SYS_PTRACE"),
    component("dumps", test_runner="special", container_image="example.org/gdb:1"),
]
if FAMILY == "gfx94X-dcgpu":
    components.append(component("collectives", multi_gpu_runner="big-4gpu"))
if os.environ.get("PROJECTS_TO_TEST"):
    components = []

with Path(os.environ["GITHUB_OUTPUT"]).open("a") as output:
    print(f"sanity_component={json.dumps(component('sanity'))}", file=output)
    print(f"components={json.dumps(components)}", file=output)
