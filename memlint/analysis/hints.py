"""Words in the names of functions, attributes and keys. They tip a decision that the dataflow supports."""

from __future__ import annotations

import re
from functools import lru_cache

from memlint.models import words

EVALUATION = words(
    """val vali valid validate validation validating eval evaluate evaluation evaluating test testing predict prediction
    predictions infer inference"""
)
TRAINING = words("train training fit")
EVALUATION_FLAGS = words("eval is_eval eval_mode is_val is_test is_inference")
TRAINING_FLAGS = words("train training is_train is_training train_mode")
MODEL = words(
    """model net network encoder decoder backbone generator discriminator classifier actor critic policy teacher
    student unet vae bert features head fc"""
)
REFERENCE = words("teacher ref reference reward ema target old")
MODELS = words("models nets networks")
MODEL_CODE = MODEL | MODELS | words("modeling cnn rnn lstm mlp resnet transformer")
LOSS = words("loss losses criterion criteria criterions crit nll lpips")
NOT_A_MODEL = words(
    """transform transforms augment augmentation aug preprocess preprocessor postprocessor processor tokenizer tokenize
    metric metrics acc accuracy score scorer callback logger log scheduler schedule sampler fn func function hook"""
)
AUGMENTING = words("transform transforms augment augmentation aug preprocess normalize normalizer normalization")
_ACTIONS = words(
    """add build check compute create define eval evaluate export extract freeze get init initialize load log make
    prepare print reset restore run save select set setup test to train update unwrap validate wrap"""
)
_BUILDING = words("build create get init load make")
_DRAWING = words("draw fetch get load next random read sample")
_NO_FORWARD = _ACTIONS - words("compute extract get run") | words("mask masks shape size length lengths")
RUNS_A_MODEL = words(
    "predict forward encode decode emb embed embedding embeddings infer inference classify score logits features"
)
ALSO_OF_TOKENIZERS = words("encode decode")
MAY_TURN_GRAD_OFF = words("predict generate sample infer inference detect transcribe translate chat act")
HAS_WEIGHTS = re.compile(r"Linear|Conv|Embedding|Parameter|(Batch|Layer|Group)Norm|LSTM|GRU|Attention")
SETTING_UP = words("init initial initialize reset zero")
STARTING_UP = words("init initialize setup")
SETTINGS = words("self args opt opts options cfg conf config params hparams settings flags accelerator")
HEAD = words("head heads fc classifier linear cls last final out output logits pooler weight bias")
LENGTH = words("len length shape num n total count samples")
REPLAY = words("buffer memory replay")
COLLECTING = words("accumulate add collect process push record remember store update")
QUEUE = words("queue")
LOOKUP = words("embedding embeddings")
TOKEN_IDS = words("ids tokens")
LOADER = words("loader dataloader")
DATA = words("batches data dataset images samples examples")
WHOLE_DATA = words("data dataset train_data train_set")
SAMPLES = DATA | words("x train training test val inputs input features feats embeddings latents frames image img imgs")
BATCHES = words("batches minibatches microbatches")
LOADERS = words("loaders dataloaders")
TRAINING_STATE = words("epoch epochs optimizer optim opt step iter iteration scheduler")
CUTTING = words("detach repackage numpy item stop sg")
ACTIVATIONS = words("embedding embeddings feats features hidden representations")
ATTACHED_OUTPUT = LOSS | ACTIVATIONS | words("logits logit")
GRAD_MODE = words("grad nograd inference infer eval evaluating evaluation")
NO_SWITCH = words("autocast amp timer profiler lock")
INFERENCE_FLAG = words("inference nograd volatile")
FREEZING = words("freeze frozen grad")
DIFFERENTIATING = words(
    "backward backprop grad grads gradient gradients minimize optimize optimization jacobian hessian"
)
NEEDS_GRAD = DIFFERENTIATING | words(
    "attack perturb adversarial adv fgsm pgd attribute attribution attributions explain saliency shap cam gradcam adapt"
)
_SCORES_ACTIONS = re.compile(r"eval(uate)?(?=_actions?(_|$))")
"""A policy's `evaluate_actions` gives the log-probabilities that it is trained on."""
_OF_A_DIRECTION = re.compile(r"(^|_)(flows?|warp(ing)?|consistency)(_|$)")
"""`backward_warp` takes no gradient."""
_FREEZES_ALL = words("freeze all model net network params parameters weights")
LABELS = words("label labels target targets y ids index indices idx class classes mask weights weight mean std")


@lru_cache(maxsize=16384)
def words_in(name: str) -> frozenset[str]:
    name = _SCORES_ACTIONS.sub("forward", name)
    name = name.replace("backward", "") if _OF_A_DIRECTION.search(name) else name
    return frozenset(word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name))


def suggests(name: object, vocabulary: frozenset[str]) -> bool:
    return isinstance(name, str) and not vocabulary.isdisjoint(words_in(name))


def names_a_model(name: object) -> bool:
    """`self.policy_net` does, and `self.save_model` does not."""
    return suggests(name, MODEL) and not suggests(name, NOT_A_MODEL) and not suggests(name, _ACTIONS)


def names_a_builder(name: str) -> bool:
    """`create_model` and `from_pretrained` do."""
    return name == "from_pretrained" or (suggests(name, MODEL) and suggests(name, _BUILDING))


def freezes_all(method: str) -> bool:
    """`freeze_all` does, and `freeze_backbone` does not. OpenCLIP's `lock_image_tower` may."""
    return (method.startswith("freeze") and _FREEZES_ALL.issuperset(words_in(method))) or method.startswith("lock_")


def names_an_action(name: str) -> bool:
    """`update_ema` and `get_attention_mask` do, and `get_embedding` does not."""
    return suggests(name, _NO_FORWARD) and not suggests(name, RUNS_A_MODEL)


def names_a_draw(name: str) -> bool:
    """`get_batch` does, and `batch_norm` and `process_batch` do not."""
    return "batch" in words_in(name) and suggests(name, _DRAWING)


def is_special_method(name: str) -> bool:
    """Python calls `__getitem__`. Only the project calls `__evaluate` or `__train_pass__`."""
    return name == "__post_init__" or (
        re.fullmatch(r"__[a-z]+__", name) is not None and not suggests(name, _ACTIONS - {"init", "get", "set"})
    )
