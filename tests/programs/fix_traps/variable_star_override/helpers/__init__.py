from .tensors import *
