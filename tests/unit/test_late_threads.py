import threading

from relgate_worker.util import late_threads
from relgate_worker.util.late_threads import in_background
from tests.support.fleet import eventually


def test_work_starts_once_in_a_long_block_and_is_told_of_its_end():
    events = []
    for count in (1, 2):  # The second block finds no timer running.
        with in_background(events.append, after_s=0):
            eventually(lambda: not late_threads._is_ticking)
            eventually(lambda count=count: len(events) == count)
            assert not events[-1].is_set()
        assert events[-1].is_set()


def test_a_short_block_starts_no_work_and_delays_no_other():
    of_short, of_long = [], threading.Event()

    with in_background(of_short.append, after_s=3600), in_background(lambda _: of_long.set(), 0):
        assert of_long.wait(60)

    eventually(lambda: not late_threads._is_ticking)
    assert of_short == []
