"""A plan with the shards, timeouts, GPU counts and needs of a ROCm prerelease on seven families."""

import json
from typing import Any

DATACENTER = "gfx942"
WORKSTATIONS = ("gfx1030", "gfx1100", "gfx1150", "gfx1151", "gfx1153", "gfx1200")

# By their timeout in minutes: how many shards each component has.
_EVERYWHERE = {
    288: [6],
    180: [6],
    120: [4, 4],
    90: [5, 3],
    60: [3, 2, 2, 1],
    45: [2, 1, 1],
    30: [3, *[1] * 12],
    15: [1] * 5,
    10: [1] * 4,
    5: [1] * 4,
}


def _suite(minutes: int, shards: int = 1, **more: object) -> dict[str, Any]:
    return {"timeout": f"{minutes}m", "shards": shards, **more}


def plan_text() -> str:
    components = {
        f"component-{minutes}-{number}": _suite(minutes, shards, needs="sanity")
        for minutes, counts in _EVERYWHERE.items()
        for number, shards in enumerate(counts)
    }
    datacenter = {
        "rocroller": _suite(60, 5, needs="sanity"),
        "hipsparselt": _suite(72, 6, needs="sanity"),
        "rccl": _suite(15, gpus=8, needs="sanity"),
        "rocshmem": _suite(30, gpus=8, needs="sanity"),
        "wheels": _suite(30, 9),
        "pytorch-default": _suite(360, 6, needs="pytorch-smoke"),
        "pytorch-distributed": _suite(360, 3, gpus=8, needs="pytorch-smoke"),
        "pytorch-inductor": _suite(360, 2, needs="pytorch-smoke"),
        "jax": _suite(240, 3),
        "jax-multi": _suite(240, 3, gpus=8),
    }
    suites = {
        "sanity": _suite(5),
        **components,
        "pytorch-smoke": _suite(150, 5),
        **{name: it | {"only": {"target": DATACENTER}} for name, it in datacenter.items()},
    }
    return json.dumps(
        {
            "product": "rocm",
            "targets": {target: {} for target in (DATACENTER, *WORKSTATIONS)},
            "defaults": {"kind": "gpu-test", "commands": ["run"]},
            "suites": suites,
        }
    )
