from benchmarks.harness import Row, Samples, interleaved


def test_the_two_sides_take_turns_to_go_first():
    tick = iter(range(6)).__next__
    assert interleaved(tick, tick, rounds=3) == Samples(work=[1, 2, 5], baseline=[0, 3, 4])


def test_a_row_is_judged_by_the_median_of_each_rounds_ratio():
    samples = Samples(work=[2, 30, 9], baseline=[2, 20, 1])
    row = Row("work", "baseline", 1.5, samples)
    assert (row.ratio, row.spread, row.met) == (1.5, (1, 9), True)
    assert not Row("work", "baseline", 1.4, samples).met
