from vllm_ascend.fusion import NormQuantPass


def test_norm_and_quant_are_fused():
    assert NormQuantPass("inductor").apply("norm quant") == "norm_quant"
