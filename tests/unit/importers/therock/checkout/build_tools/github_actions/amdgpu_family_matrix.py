"""A small family table with the interface of TheRock's."""

all_build_variants = {
    "linux": {
        "release": {"build_variant_cmake_preset": ""},
        "asan": {"build_variant_cmake_preset": "checked"},
    }
}


def get_all_families_for_trigger_types(triggers):
    big = {
        "family": "gfx94X-dcgpu",
        "test-runs-on": "big",
        "test-runs-on-multi-gpu": "big-4gpu",
        "fetch-gfx-targets": ["gfx942"],
        "build_variants": ["release", "asan"],
    }
    small = {
        "family": "gfx120X-all",
        "test-runs-on": "small",
        "fetch-gfx-targets": ["gfx1200", "gfx1201"],
    }
    return {
        "gfx94x": {"linux": big},
        "gfx120x": {"linux": small, "windows": small},
        "gfx906": {"linux": {"family": "gfx906", "test-runs-on": ""}},
        "gfx999": {"windows": {"family": "gfx999"}},
    }
