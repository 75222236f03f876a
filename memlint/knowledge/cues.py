"""Words that show, before any analysis, that a function may bear on a finding. A new rule adds its own here."""

from __future__ import annotations

from memlint.knowledge import data, hints, libraries, operations, words

DEEP_LEARNING = words("torch tensorflow keras lightning transformers .backward( .eval() .cuda( Variable( _hook(")
"""A file without any of these is only checked for syntax errors."""
ALWAYS_OF_INTEREST = (
    libraries.BACKWARD_METHODS
    | libraries.MODULE_HOOKS
    | words("zero_grad volatile Variable empty_cache DataLoader TensorDataset cycle")
)
OTHER_FRAMEWORKS = words("chainer jittor megengine mindspore mxnet oneflow paddle tinygrad")
"""They have `backward` and `eval` too, with rules of their own."""
SETS_A_MODE = words("eval freeze requires_grad requires_grad_ set_grad_enabled")
"""At the top of a file, these bear on every function in it."""
MAKES_TF_CONSTANT = words("from_tensor_slices constant")
HANDLES_BATCHES = words("to cuda train item detach cpu no_grad inference_mode")
STEP_WORDS = words("train step loss losses forward")
TOUCHES_TENSORS = (
    ALWAYS_OF_INTEREST
    | HANDLES_BATCHES
    | words("torch nn F append numpy parameters requires_grad keras tf figure subplots close show")
    | {name.rpartition(".")[2] for name in data.ARRAY_READERS}
    | operations.SCORE_OPERATIONS
    | words("eval mean set_grad_enabled sum view")
)
LEADS_TO_MODELS = (
    STEP_WORDS | hints.EVALUATION | hints.TRAINING | hints.MODEL | hints.RUNS_A_MODEL | words("loader dataset data")
)
