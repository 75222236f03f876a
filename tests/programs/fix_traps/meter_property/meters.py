import torch


class Summary:
    @property
    def median(self):
        return torch.stack(self.values).median()

    def __str__(self):
        return f"median {self.median:.3f}"


class LossMeter(Summary):
    def __init__(self):
        self.values = []

    def update(self, value):
        self.values.append(value)
