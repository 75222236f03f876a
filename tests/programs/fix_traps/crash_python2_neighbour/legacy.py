import torch

WEIGHTS = torch.ones(1)
print "weights", WEIGHTS
