import os


def test_each_rank_has_a_card():
    assert len(os.environ["RELGATE_GPUS"].split(",")) == 2
