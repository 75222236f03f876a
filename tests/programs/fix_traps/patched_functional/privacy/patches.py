from functools import partial

import torch.nn.functional as F

CLIP = 1.2
F.cross_entropy = partial(F.cross_entropy, reduction="none")
