import pytest

from relgate_worker.archives import limits
from tests.support.tarballs import file, folder, manifest, only, symlink

HEADER = file("stage/include/x.h")


def target(name, *gpus, expect=()):
    return {"name": name, "archive_targets": (name, *gpus), "expect": expect}


def test_two_artifacts_may_not_ship_one_path_even_with_equal_bytes(release):
    release.add("blas_dev_gfx942", HEADER)
    release.add_raw("fft_dev_gfx942", manifest("fft/stage"), file("fft/stage/include/y.h"))
    assert release.check() == []
    release.add_raw("fft_dev_gfx942", manifest("fft/stage"), file("fft/stage/include/x.h"))
    found = only(release.check(), "artifact-collision", "blas_dev_gfx942", "fft_dev_gfx942")
    assert found.path == "include/x.h"


def test_targets_of_one_component_may_share_a_path_but_two_components_may_not(release):
    for name in ("generic", "gfx94X-dcgpu", "gfx942", "gfx942:xnack+", "gfx950"):
        release.add(f"blas_dev_{name}", HEADER)
    assert release.check() == []
    release.add("blas_test_gfx1100", HEADER)
    only(release.check(), "component-collision", "include/x.h", "blas_dev_", "blas_test_gfx1100")


def test_a_path_may_not_be_a_link_in_one_archive_and_a_folder_in_another(release):
    release.add("base_lib_generic", folder("stage/lib/llvm"), symlink("stage/llvm", "lib/llvm"))
    release.add("llvm_run_generic", file("stage/lib/llvm/bin/clang"))
    assert release.check() == []
    release.add("llvm_run_generic", file("stage/llvm/bin/clang"))
    only(release.check(), "path-conflict", "llvm", "base_lib_generic", "llvm_run_generic")


def test_a_link_must_reach_a_file_that_some_archive_ships(release):
    release.add("b_lib_generic", file("stage/lib/b-gfx942.so"))
    release.add("a_lib_generic", symlink("stage/lib/a.so", "b-gfx942.so"))
    assert release.check() == []
    release.add("a_lib_generic", symlink("stage/lib/a.so", "b-@ARCH@.so"))
    found = only(release.check(), "dangling-link", "lib/a.so", "b-@ARCH@.so")
    assert found.archive == "a_lib_generic.tar.zst"


def test_links_are_followed_through_links_to_folders(release):
    release.add("llvm_run_generic", file("stage/lib/llvm/bin/clang"), file("stage/README"))
    release.add(
        "base_run_generic",
        symlink("stage/llvm", "lib/llvm"),
        symlink("stage/bin/clang", "../llvm/bin/clang"),
        symlink("stage/READ", "llvm/../../README"),
    )
    assert release.check() == []


def test_a_link_may_not_leave_the_tree_by_way_of_another_archives_link(release):
    release.add("a_lib_generic", symlink("stage/lib/top", ".."))
    release.add("b_lib_generic", symlink("stage/out", "lib/top/.."))
    only(release.check(), "escaping-link", "b_lib_generic", "lib/top/..")


def test_a_link_to_itself_dangles(release):
    release.add("a_lib_generic", symlink("stage/a", "a"))
    only(release.check(), "dangling-link", "loop")


@pytest.mark.parametrize("targets", [(), (target("gfx942"), target("gfx950"))])
def test_a_link_dangles_for_the_target_that_lacks_its_file(release, targets):
    release.add("a_lib_generic", symlink("stage/kernels", "kernels.1"))
    release.add("a_lib_gfx942:xnack+", file("stage/kernels.1"))
    release.add("a_lib_gfx950", file("stage/kernels.2"))
    assert "gfx942" not in only(release.check(targets=targets), "dangling-link", "gfx950").message


@pytest.mark.parametrize("targets", [(), (target("gfx120X-all", "gfx1200", "gfx1201"),)])
def test_a_family_shares_its_tree_with_its_gpus(release, targets):
    release.add("a_lib_gfx120X-all", file("stage/host"), symlink("stage/a", "device"))
    release.add("a_lib_gfx1200", file("stage/device"))
    release.add("a_lib_gfx1201", symlink("stage/b", "host"))
    assert release.check(targets=targets) == []


def test_an_expected_artifact_must_have_an_archive_for_the_target(release):
    release.add("base_lib_generic", file("stage/base"))
    release.add("blas_lib_gfx942:xnack+", file("stage/blas"))
    present = ("base", "BLAS_lib", "blas_lib_gfx9*")
    assert release.check(targets=[target("gfx94X-dcgpu", "gfx942", expect=present)]) == []
    absent = [target("gfx94X-dcgpu", "gfx942", expect=["blas_test"])]
    only(release.check(targets=absent), "missing-artifact", "blas_test", "gfx94X-dcgpu")


def test_the_generic_half_of_a_split_artifact_is_not_enough(release):
    for name in ("blas_lib_generic", "blas_lib_gfx942", "fft_lib_gfx950"):
        release.add(name, file(f"stage/{name}"))
    targets = [target(name, expect=["blas_lib"]) for name in ("gfx942", "gfx950")]
    only(release.check(targets=targets), "missing-artifact", "expected for gfx950")


def test_a_target_with_nothing_fails_and_one_with_only_generic_archives_warns(release):
    release.add("blas_lib_gfx942", file("stage/blas"))
    only(release.check(targets=[target("gfx950")]), "missing-artifact", "gfx950")
    release.add("base_lib_generic", file("stage/base"))
    findings = release.check(targets=[target("gfx950")])
    only(findings, "target-without-archives", "gfx950", severity="warning")


def test_every_archive_but_debug_ones_must_be_packaged_when_the_plan_lists_packages(release):
    for name in ("base_lib", "base_run", "blas_lib", "blas_test", "fft_dbg"):
        release.add(f"{name}_generic", file(f"stage/{name}"))
    assert release.check(packaged=["Base", "blas_*"]) == []
    only(release.check(packaged=["base", "blas_lib"]), "unpackaged-artifact", "blas_test")


def test_the_number_of_paths_in_a_release_is_limited(release, monkeypatch):
    monkeypatch.setattr(limits, "MAX_RELEASE_PATHS", 3)
    release.add("a_lib_generic", file("stage/a"))
    assert release.check() == []
    release.add("b_lib_generic", file("stage/b"))
    only(release.check(), "limit-exceeded", "3 paths")
