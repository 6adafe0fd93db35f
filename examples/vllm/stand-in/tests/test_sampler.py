from vllm.sampler import greedy


def test_greedy_picks_the_likeliest_token():
    assert greedy([0.1, 0.7, 0.2]) == 1
