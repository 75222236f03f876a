"""Library names, and what kind of object each constructor makes."""

from __future__ import annotations

import re
import sys
from enum import Enum, auto
from functools import lru_cache

from memlint.knowledge import within, words


class Kind(Enum):
    UNKNOWN = auto()
    TENSOR = auto()
    ARRAY = auto()
    PLAIN = auto()
    """A number, a string or anything else that holds no tensor."""
    MODULE = auto()
    """A module with parameters."""
    LAYER = auto()
    """A module without parameters: it passes a graph on, and starts none."""
    LOSS = auto()
    OPTIMIZER = auto()
    LOADER = auto()
    DATASET = auto()
    DISTRIBUTION = auto()
    OBJECT = auto()
    """Any other object of a library."""
    CONTAINER = auto()
    CALLABLE = auto()


NEVER_IN_PROJECT = sys.stdlib_module_names - words("test this code parser profile trace") | words(
    "torch torchvision numpy tensorflow keras transformers accelerate lightning pytorch_lightning"
)
"""These mean the library even where a project holds a folder of that name."""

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

_SPELLINGS = {
    "six.moves.range": "range",
    "six.moves.xrange": "range",
    "six.moves.zip": "zip",
    "builtins.range": "range",
    "pytorch_lightning": "lightning",
    "lightning.pytorch": "lightning",
    "lightning.core": "lightning",
    "lightning.lightning": "lightning",
    "lightning.module": "lightning",
    "lightning.callbacks": "lightning",
    "tensorflow.compat.v1": "tensorflow",
    "tensorflow.compat.v2": "tensorflow",
    "tensorflow.keras": "keras",
    "tensorflow.python.keras": "keras",
    "tf_keras": "keras",
    "keras.models": "keras",
    "keras.saving": "keras",
    "torch.autograd.variable": "torch.autograd",
    "torch.autograd.function": "torch.autograd",
    "torch.autograd.grad_mode": "torch.autograd",
    "torch.autograd.no_grad": "torch.no_grad",
    "torch.autograd.enable_grad": "torch.enable_grad",
    "torch.autograd.inference_mode": "torch.inference_mode",
    "torch.autograd.set_grad_enabled": "torch.set_grad_enabled",
    "torch.nn.modules": "torch.nn",
    "torch.nn.module": "torch.nn",
    "torch.nn.loss": "torch.nn",
    "torch.nn.parameter": "torch.nn",
    "torch.nn.parallel": "torch.nn",
    "torch.nn.distributed": "torch.nn",
    "torch.cuda.memory": "torch.cuda",
    "torch.utils.data.dataset": "torch.utils.data",
    "torch.utils.data.dataloader": "torch.utils.data",
    "transformers.trainer": "transformers",
    "matplotlib.pylab": "matplotlib.pyplot",
    "pylab": "matplotlib.pyplot",
}


def member(namespace: str, name: str) -> str:
    """The one spelling that the tables use for `namespace.name`."""
    dotted = f"{namespace}.{name}" if namespace else name
    return _SPELLINGS.get(dotted, dotted)


def canonical(dotted: str) -> str:
    result = ""
    for name in dotted.split("."):
        result = member(result, name)
    return result


_PARAMETER_FREE = re.compile(
    r"Identity|Flatten|Unflatten|Upsampl.*|.*Pool.d|.*Pad.d|.*Dropout.*|(?!P).*LU6?|Sigmoid|Tanh|Mish|(Log)?Soft.*"
    r"|Hard.*|Pixel.*|CosineSimilarity|PairwiseDistance|InstanceNorm.d|Unfold|Fold"
)
_KINDS = [
    (r"torch\.nn\.(\w*Loss|TripletMarginWithDistanceLoss)|timm\.loss\.\w+|monai\.losses\.\w+", Kind.LOSS),
    (rf"torch\.nn\.({_PARAMETER_FREE.pattern})", Kind.LAYER),
    (r"torchaudio\.transforms\.[A-Z]\w+", Kind.LAYER),
    (r"torch\.nn\.(?!Parameter)[A-Z]\w+|torch\.jit\.load|torch\.hub\.load|timm\.(models\.)?create_model", Kind.MODULE),
    (r"torchvision\.models\.(?!.*(_Weights|get_weight|get_model_weights|list_models))[\w.]+", Kind.MODULE),
    (r"transformers\.(\w+\.)*(AutoModel\w*|\w+Model|\w+For[A-Z]\w+)(\.from_pretrained|\.from_config)?", Kind.MODULE),
    (r"diffusers\.(\w+Model|Autoencoder\w+)(\.from_pretrained|\.from_config)?", Kind.MODULE),
    (r"segmentation_models_pytorch\.[A-Z]\w+|monai\.networks\.nets\.\w+|peft\.get_peft_model", Kind.MODULE),
    (r"torch_geometric\.nn\.(\w+\.)*[A-Z]\w+", Kind.MODULE),
    (r"torch\.optim\.(?!lr_scheduler|swa_utils)(\w+\.)?[A-Z]\w+|transformers\.(AdamW|Adafactor)", Kind.OPTIMIZER),
    (r"(torch\.utils\.data|torch_geometric\.(loader|data)|monai\.data)\.DataLoader", Kind.LOADER),
    (r"torch\.utils\.data\.(\w*Dataset|Subset)|torch(vision|audio|text)\.datasets\.\w+", Kind.DATASET),
    (r"torch\.distributions\.(\w+\.)?[A-Z]\w+", Kind.DISTRIBUTION),
    (r"(numpy|cv2|pandas|h5py|scipy|skimage|imageio|PIL)\..*", Kind.ARRAY),
    (r"(os|sys|math|time|re|json|glob|random|logging|warnings|datetime|pathlib|shutil|argparse)\..*", Kind.PLAIN),
    (r"sklearn\.(metrics|datasets)\..*", Kind.PLAIN),
    (r"(torch|torchvision|torchmetrics|transformers|accelerate|lightning|keras|tensorflow|sklearn)\..*", Kind.OBJECT),
    (r"(matplotlib|wandb|tensorboardX|mlflow|gym|gymnasium|xgboost|lightgbm)\..*", Kind.OBJECT),
]
_COMPILED_KINDS = [(re.compile(pattern), kind) for pattern, kind in _KINDS]


@lru_cache(maxsize=4096)
def kind_made_by(name: str) -> Kind:
    return next((kind for pattern, kind in _COMPILED_KINDS if pattern.fullmatch(name)), Kind.UNKNOWN)


GRAD_OFF = within("torch", "no_grad inference_mode")
GRAD_SWITCHES = GRAD_OFF | within("torch", "enable_grad set_grad_enabled")
GRAD_SWITCH_WORDS = words("no_grad inference_mode set_grad_enabled")
VARIABLE = "torch.autograd.Variable"
MODULE_WRAPPERS = within("torch.nn", "DataParallel DistributedDataParallel SyncBatchNorm.convert_sync_batchnorm") | {
    "torch.distributed.fsdp.FullyShardedDataParallel",
    "apex.parallel.DistributedDataParallel",
}
TRANSPARENT = words(
    """torch.compile torch.jit.script torch.jit.trace typing.cast copy.copy tqdm.tqdm tqdm.auto.tqdm tqdm.notebook.tqdm
    tqdm.autonotebook.tqdm tqdm.tqdm_notebook rich.progress.track itertools.islice itertools.cycle iter reversed"""
)
"""For the analysis, these return their argument."""
CONVERT_TO_ARRAY = ("numpy.array", "numpy.asarray", "sklearn.metrics.", "sklearn.preprocessing.")
"""Prefixes. Like `.numpy()`, these raise on a tensor that has a graph."""
RANGES = words("range xrange itertools.count tqdm.trange tqdm.auto.trange tqdm.notebook.trange")
RECURRENT_CELLS = within("torch.nn", "RNNCell LSTMCell GRUCell")
RECURRENT_LAYERS = RECURRENT_CELLS | within("torch.nn", "RNN LSTM GRU")
HAS_WEIGHTS = re.compile(r"Linear|Conv|Embedding|Parameter|(Batch|Layer|Group)Norm|LSTM|GRU|Attention")
PACKED_SEQUENCES = within("torch.nn.utils.rnn", "pack_padded_sequence pack_sequence PackedSequence")
"""Their `.data` is a field, and keeps its graph."""
MODULE_CONTAINERS = within("torch.nn", "ModuleList ModuleDict Sequential")
MODULE_EVIDENCE = words("parameters named_parameters named_modules modules children named_children eval")
"""Only a module has these methods. `train` counts too, when it takes no data."""
PARAMETER_LISTS = words("parameters named_parameters")
MODULE_RETURNS_SELF = words("to cuda cpu half float double bfloat16 type train eval requires_grad_ apply share_memory")
MODULE_HOUSEKEEPING = MODULE_EVIDENCE | words(
    """state_dict load_state_dict zero_grad save_pretrained generate no_sync buffers named_buffers
    resize_token_embeddings gradient_checkpointing_enable flatten_parameters"""
)
"""Methods of a module that record no graph. transformers' `generate` turns grad off itself."""
FORWARD_METHODS = words(
    """forward __call__ forward_features extract_features encode_image encode_text get_image_features
    get_text_features"""
)
FORWARD_HOOKS = words("register_forward_hook register_forward_pre_hook")
MODULE_HOOKS = FORWARD_HOOKS | words("register_backward_hook register_full_backward_hook")
BACKWARD_METHODS = words("backward manual_backward")
CHECKPOINTS = within("torch.utils.checkpoint", "checkpoint checkpoint_sequential")
SAME_VALUE_METHODS = words("prepare unwrap_model gather gather_for_metrics scale setup_module setup_dataloaders")
"""Of `Accelerator`, `Fabric` and `GradScaler`: each argument comes back, with its graph."""
REPORTING_METHODS = words(
    """add_scalar add_scalars add_image add_images add_histogram add_text debug error format info log log_dict
    log_metric log_metrics print set_description set_postfix warning write"""
)
"""They keep no graph and differentiate nothing. Lightning's `log` detaches."""
SUMMING_METERS = words("timm.utils.AverageMeter timm.utils.metrics.AverageMeter")
"""Their `update` adds its first argument to a total as it is. torchmetrics, in contrast, updates with grad off."""
DERIVATIVES = words("grad backward jacobian hessian vjp")
RAISE_WITHOUT_GRAPH = words("register_hook retain_grad")
DISTRIBUTED = ("torch.distributed.init_process_group", "torch.nn.DistributedDataParallel")
