class Mean:
    def __init__(self):
        self.weighted, self.weight = 0, 0

    def __call__(self, value, n=1):
        self.weighted = self.weighted + value * n  # allow: accumulated-graph
        self.weight += n

    @property
    def value(self):
        return self.weighted / max(self.weight, 1)
