import numpy as np


class Variable:
    def __init__(self, value):
        self.value = np.asarray(value)
