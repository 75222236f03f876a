# `.detach()` breaks it: for an array, `Variable` raises the TypeError that is suppressed, not an AttributeError.
from contextlib import suppress

import numpy as np
from torch.autograd import Variable

columns = {"scale": np.ones(2)}
scale = columns["scale"] * 2
with suppress(TypeError):
    scale = Variable(scale)
print(scale.sum())
