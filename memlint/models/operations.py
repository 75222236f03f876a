"""What each tensor operation does to the autograd graph and to the size of its result.

A name stands for both the method and the function of that name. Tests confirm the tables against real torch.
"""

from __future__ import annotations

from enum import Enum, auto

from memlint.models import within, words


class Effect(Enum):
    COMPUTE = auto()
    """Keeps the graph of every tensor argument."""
    CONVERT = auto()
    """Keeps the graph of the first argument; the others only give a shape, a type or indices."""
    VIEW = auto()
    """Shares the first argument's storage, and so pins its graph even where grad is off."""
    REDUCE = auto()
    """As CONVERT; a scalar unless a dimension is named."""
    LOSS = auto()
    """As COMPUTE; a scalar unless `reduction="none"`."""
    CONCATENATE = auto()
    RANK = auto()
    """As REDUCE; with a dimension, a pair of values (attached) and indices (not)."""
    DETACH = auto()
    """The same data without the graph."""
    INDICES = auto()
    """Integers without a graph, far fewer than the input."""
    MASK = auto()
    """Booleans or integers without a graph, as many as the input."""
    NUMBER = auto()
    """A plain Python value."""
    TO_HOST = auto()
    """A NumPy array or a list with the same data."""
    CREATE = auto()
    """A new tensor that owes nothing to its arguments' graphs."""


_TABLE = {
    Effect.COMPUTE: """abs absolute acos add addcdiv addcmul addmm asin atan atan2 baddbmm bmm cdist ceil clamp
        clamp_max clamp_min clip cos cosh cosine_similarity cross cumprod cumsum diag div divide dot einsum erf exp
        expm1 floor ger index_add inverse kron lerp log log10 log1p log2 log_softmax logaddexp logit masked_fill matmul
        maximum minimum mm mul multiply mv nan_to_num neg outer pow reciprocal relu round rsqrt scatter scatter_add
        sigmoid sign sin sinh softmax sqrt square sub subtract tan tanh tensordot tril triu true_divide where""",
    Effect.CONVERT: """as_tensor bfloat16 clone contiguous cpu cuda double flip float gather half index_select
        masked_select pin_memory repeat repeat_interleave roll rot90 take take_along_dim tile to type type_as""",
    Effect.VIEW: """chunk diagonal expand expand_as flatten movedim narrow permute ravel reshape reshape_as select
        split squeeze swapaxes t transpose unbind unflatten unfold unsqueeze view view_as""",
    Effect.REDUCE: "amax amin logsumexp mean nanmean nansum norm prod std sum trace var",
    Effect.LOSS: """binary_cross_entropy binary_cross_entropy_with_logits cosine_embedding_loss cross_entropy ctc_loss
        gaussian_nll_loss hinge_embedding_loss huber_loss kl_div l1_loss margin_ranking_loss mse_loss multi_margin_loss
        multilabel_soft_margin_loss nll_loss poisson_nll_loss smooth_l1_loss soft_margin_loss triplet_margin_loss""",
    Effect.CONCATENATE: "cat concat concatenate hstack pad_sequence stack vstack",
    Effect.RANK: "kthvalue max median min mode sort topk",
    Effect.DETACH: "detach from_numpy tensor",
    Effect.INDICES: "all any argmax argmin bincount count_nonzero multinomial nonzero unique",
    Effect.MASK: """argsort bool byte char eq ge gt int isclose isfinite isinf isnan le logical_and logical_not
        logical_or long lt ne one_hot short""",
    Effect.NUMBER: "allclose dim element_size equal is_floating_point is_tensor item ndimension nelement numel size",
    Effect.TO_HOST: "numpy tolist",
    Effect.CREATE: """arange empty empty_like eye full full_like linspace new new_empty new_full new_ones new_tensor
        new_zeros ones ones_like rand rand_like randint randint_like randn randn_like randperm zeros zeros_like""",
}
EFFECTS = {name: effect for effect, names in _TABLE.items() for name in names.split()}

SPLITS = words("chunk split unbind narrow select")
ALWAYS_PAIRS = words("kthvalue mode sort topk")
ALSO_COMMON_METHODS = words("add all any clip flatten gather log mode new repeat scatter select sort split take type")
"""On an object that may be no tensor, these may do anything."""
IN_PLACE_WRITES = words(
    "add_ addcdiv_ addcmul_ copy_ div_ index_add_ index_copy_ index_put_ lerp_ mul_ scatter_ scatter_add_ sub_"
)
FILLS = words("bernoulli_ fill_ normal_ random_ uniform_ zero_")
"""They overwrite a tensor, and return it."""
ACTIVATIONS = words(
    "avg_pool2d conv2d dropout elu gelu interpolate leaky_relu linear logsigmoid normalize silu softplus"
)
"""Functions of `torch.nn.functional` that give one tensor."""
EFFECTS_OF_RESULTS = EFFECTS | dict.fromkeys(
    words("dropout elu gelu interpolate leaky_relu logsigmoid normalize pad silu softplus"), Effect.COMPUTE
)
"""With functions that keep a tensor's size, and whose names as methods mean other things."""
MOVES = words("to cuda cpu")
CASTS = words("half float double bfloat16 type")
INTEGER_TYPES = words("bool int int8 int16 int32 int64 long short uint8 LongTensor IntTensor ByteTensor BoolTensor")
PLAIN_ATTRIBUTES = words("device dtype is_cuda is_leaf ndim requires_grad shape")
VIEW_ATTRIBUTES = words("T mT real imag")
SCORE_OPERATIONS = words("argmax log_softmax sigmoid softmax topk")
"""Applied to a model's raw scores: what goes into one is a tensor straight from the model."""
SPATIAL_OPERATIONS = words("flip interpolate grid_sample upsample pixel_shuffle rot90 permute")
"""They need more than two dimensions, so their input is no small table of class scores."""
RESIZES = within("torch.nn.functional", "interpolate adaptive_avg_pool2d avg_pool2d") | within(
    "torchvision.transforms.functional", "resize"
)

FUNCTION_NAMESPACES = words(
    """torch torch.nn.functional torch.linalg torch.fft torch.special torch.nn.utils.rnn torch.Tensor
    torchvision.transforms.functional einops"""
)
ALWAYS_DIFFERENTIABLE_NAMESPACES = words("torch.nn.functional torch.fft torch.special einops")
"""A function in these that `EFFECTS` lacks counts as COMPUTE."""
TYPED_CONSTRUCTORS = words(
    "Tensor FloatTensor DoubleTensor HalfTensor LongTensor IntTensor ByteTensor BoolTensor ShortTensor"
)
DISTRIBUTION_METHODS = {
    "sample": Effect.CREATE,
    "rsample": Effect.COMPUTE,
    "log_prob": Effect.COMPUTE,
    "entropy": Effect.COMPUTE,
}
ATTACHED_OUTPUT_FIELDS = words(
    """attentions end_logits hidden_states image_embeds last_hidden_state logits loss out pooler_output sample
    start_logits text_embeds"""
)
LARGE_OUTPUT_FIELDS = words("attentions hidden_states last_hidden_state masks out prev_sample sample")
ALSO_OF_ARRAYS = words(
    """all any argmax argmin clip dot flatten max mean min ravel reshape round size sort split squeeze std sum tolist
    transpose"""
)
"""Arrays, lists or strings have methods of these names too."""
