from vllm_ascend.fusion import NormQuantPass


def test_norm_and_quant_are_fused():
    assert NormQuantPass("npugraph_ex").apply("norm quant") == "graph_norm_quant"
