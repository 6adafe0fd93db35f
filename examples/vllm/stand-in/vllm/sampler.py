def greedy(logits):
    return logits.index(max(logits))
