class Weighted:
    """It trains on the scaled loss, and adds up as the raw one."""

    def __init__(self, raw, scale):
        self.raw, self.scale = raw, scale

    def backward(self):
        (self.raw * self.scale).backward()

    def __radd__(self, total):
        return total + self.raw


class Weight:
    def __init__(self, scale):
        self.scale = scale

    def __rmul__(self, loss):
        return Weighted(loss, self.scale)
