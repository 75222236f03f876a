"""The names of torch whose behaviour the interpreter implements itself, beyond what a model's row can say."""

from __future__ import annotations

from memlint.models import within, words

GRAD_OFF = within("torch", "no_grad inference_mode")
GRAD_SWITCHES = GRAD_OFF | within("torch", "enable_grad set_grad_enabled")
GRAD_SWITCH_WORDS = words("no_grad inference_mode set_grad_enabled")
VARIABLE = "torch.autograd.Variable"
DATA_LOADER = "torch.utils.data.DataLoader"
TENSOR_DATASET = "torch.utils.data.TensorDataset"
SEQUENTIAL = "torch.nn.Sequential"
MODULE_CONTAINERS = within("torch.nn", "ModuleList ModuleDict Sequential")
CHECKPOINTS = within("torch.utils.checkpoint", "checkpoint checkpoint_sequential")

MODULE_EVIDENCE = words("parameters named_parameters named_modules modules children named_children eval")
"""Only a module has these methods. `train` counts too, when it takes no data."""
PARAMETER_LISTS = words("parameters named_parameters")
MODULE_RETURNS_SELF = words("to cuda cpu half float double bfloat16 type train eval requires_grad_ apply share_memory")
FORWARD_HOOKS = words("register_forward_hook register_forward_pre_hook")
MODULE_HOOKS = FORWARD_HOOKS | words("register_backward_hook register_full_backward_hook")
MODULE_METHODS = MODULE_EVIDENCE | MODULE_RETURNS_SELF | MODULE_HOOKS | words("load_state_dict state_dict zero_grad")
DERIVATIVES = words("grad backward jacobian hessian vjp")
RAISE_WITHOUT_GRAPH = words("register_hook retain_grad")

BUILT_ON_TORCH = words("fastai fastbook torch_snippets")
USUAL_NAMES = {
    "torch": "torch",
    "nn": "torch.nn",
    "F": "torch.nn.functional",
    "optim": "torch.optim",
    "np": "numpy",
    "plt": "matplotlib.pyplot",
    **{name: f"torch.utils.data.{name}" for name in ("DataLoader", "Dataset", "TensorDataset")},
}
"""What a star import from one of those libraries brings along."""
LOOK_ALIKES = words("chainer flax jax jittor megengine mindspore mxnet oneflow paddle tinygrad")
"""Frameworks that have `backward` and `eval` too, with rules of their own."""
WEB_FRAMEWORKS = words("fastapi flask gradio streamlit")
GRAPH_LIBRARIES = words("torch_geometric dgl ogb torch_sparse")
"""Their networks see the whole graph at once."""
