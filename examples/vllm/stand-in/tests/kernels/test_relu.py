from vllm.kernels import relu


def test_keeps_positive_values():
    assert relu([1, 2]) == [1, 2]


def test_zeroes_negative_values():
    assert relu([-1, -2]) == [0, 0]
