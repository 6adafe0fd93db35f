import subprocess

from relgate_worker.reports.listing import parse_listing, unsharded


def test_banners_around_a_googletest_listing_are_not_tests():
    text = (
        "Query device success: there are 1 devices.\r\n  with 192 GB\r\n"
        "_/gemm.\r\n  blas3/quick_f32  # GetParam() = { M: 1 }\r\n\r\nDone.\r\n"
    )
    assert parse_listing(text) == ("_/gemm.blas3/quick_f32",)


def test_one_name_a_line_is_a_listing():
    assert parse_listing("\ufeffs.a\r\n\r\ns.b\r\n") == ("s.a", "s.b")


def test_prose_is_not_a_listing():
    assert parse_listing("<Dir tests>\n  <Module test_a.py>\n    <Function test_a>\n") == ()
    assert parse_listing("usage: prog [-h]\noptions\n") == ()


def test_the_listing_command_runs_as_the_only_shard():
    script = unsharded('echo "${GTEST_TOTAL_SHARDS-none} $PYTEST_SHARD_ID/$PYTEST_NUM_SHARDS"')
    env = {"GTEST_TOTAL_SHARDS": "4", "PYTEST_SHARD_ID": "3", "PYTEST_NUM_SHARDS": "4"}
    assert subprocess.check_output(["/bin/bash", "-c", script], env=env) == b"none 0/1\n"
