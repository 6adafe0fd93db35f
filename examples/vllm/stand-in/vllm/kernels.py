def relu(values):
    return [max(value, 0) for value in values]
