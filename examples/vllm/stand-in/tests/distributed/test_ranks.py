import os
from pathlib import Path


def test_each_rank_has_a_gpu():
    assert len(list(Path("/dev/dri").glob("renderD*"))) == int(os.environ["TP_SIZE"])
