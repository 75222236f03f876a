import builtins


def print(*words, **metrics):
    builtins.print(*words, *(f"{name}={value.item():.3f}" for name, value in metrics.items()))
