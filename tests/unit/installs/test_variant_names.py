import pytest

from relgate_worker.kinds.install_names import of_variant, wrong_variants
from tests.support.installs import ASAN
from tests.support.jobs import job_spec

HELD = ["amdrocm7.1-gfx942", "amdrocm-asan7.1-gfx942", "amdrocm-llvm"]
TSAN = {"variant": "tsan", "sanitizer": "thread"}


@pytest.mark.parametrize(("variant", "wrong"), [({}, HELD[1]), (ASAN, HELD[0]), (TSAN, HELD[1])])
def test_a_package_of_another_variant_fails_even_beside_the_right_one(variant, wrong):
    findings = wrong_variants(dict.fromkeys(HELD, "file"), HELD, job_spec(**variant))

    assert [each.path for each in findings] == [wrong]


@pytest.mark.parametrize(("variant", "left_out"), [({}, HELD[1]), (ASAN, HELD[0])])
def test_the_default_set_leaves_out_the_other_variants_twins(variant, left_out):
    assert {*HELD} - {*of_variant(HELD, job_spec(**variant))} == {left_out}


def test_the_default_set_keeps_a_wrong_package_that_has_no_twin_so_that_it_fails():
    assert of_variant(["demo-asan"], job_spec()) == ["demo-asan"]
