FUSED = {"inductor": "norm_quant", "npugraph_ex": "graph_norm_quant"}


class NormQuantPass:
    def __init__(self, backend):
        self.backend = backend

    def replacement(self):
        return FUSED[self.backend]

    def apply(self, graph):
        return graph.replace("norm quant", self.replacement())
