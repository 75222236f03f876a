"""Methods that a framework calls for the user: how often, and in which grad mode."""

from __future__ import annotations

import re
from dataclasses import dataclass

from memlint.knowledge import words


@dataclass(frozen=True)
class Hook:
    each_batch: bool = False
    grad_is_off: bool = False
    returns_objective: bool = False
    """The framework calls `backward` on the result."""


_EVALUATION_STAGES = ("validation", "test", "predict")
LIGHTNING_HOOKS = {
    "training_step": Hook(each_batch=True, returns_objective=True),
    "on_train_batch_start": Hook(each_batch=True),
    "on_train_batch_end": Hook(each_batch=True),
    "on_before_backward": Hook(each_batch=True),
    "on_after_backward": Hook(each_batch=True),
    **{f"{stage}_step": Hook(each_batch=True, grad_is_off=True) for stage in _EVALUATION_STAGES},
    **{
        f"on_{stage}_batch_{edge}": Hook(each_batch=True, grad_is_off=True)
        for stage in _EVALUATION_STAGES
        for edge in ("start", "end")
    },
    **{
        name: Hook(grad_is_off=True)
        for stage in _EVALUATION_STAGES
        for name in (f"on_{stage}_start", f"on_{stage}_end", f"on_{stage}_epoch_start", f"on_{stage}_epoch_end")
    },
    # Lightning 1
    **{f"{stage}_{end}": Hook(grad_is_off=True) for stage in _EVALUATION_STAGES for end in ("step_end", "epoch_end")},
}
TRAINER_HOOKS = {
    "compute_loss": Hook(each_batch=True, returns_objective=True),
    "training_step": Hook(each_batch=True),
    "prediction_step": Hook(each_batch=True),
}
FUNCTION_HOOKS = {"forward": Hook(grad_is_off=True), "backward": Hook(grad_is_off=True)}
METRIC_HOOKS = {"update": Hook(grad_is_off=True), "compute": Hook(grad_is_off=True)}

LIGHTNING = re.compile(r"lightning\.(\w+\.)*(LightningModule|\w*Callback)")
TRAINER = re.compile(r"(transformers|trl)\.(\w+\.)*\w*Trainer")
AUTOGRAD_FUNCTION = re.compile(r"torch\.autograd\.(Function|InplaceFunction)")
MODULE = re.compile(r"torch\.nn\.\w+|torch\.jit\.ScriptModule|lightning\.(\w+\.)*LightningModule|transformers\..*Model")
DATASET = re.compile(r"torch\.utils\.data\.\w*Dataset|torchvision\.datasets\..*")
PASSIVE_BASE = re.compile(r"object|abc\..*|typing.*|torch\..*|collections\..*|dict|list|enum\..*|sklearn\..*")
"""Library base classes that never turn grad off around a subclass's methods."""

HOOKS_BY_BASE = [
    (LIGHTNING, LIGHTNING_HOOKS),
    (TRAINER, TRAINER_HOOKS),
    (AUTOGRAD_FUNCTION, FUNCTION_HOOKS),
    (re.compile(r"torchmetrics\..*Metric"), METRIC_HOOKS),
]
LIGHTNING_SIGNATURE = words("training_step configure_optimizers")
"""A class with an unknown base that defines these is a `LightningModule`."""

LANGUAGE_MODEL = re.compile(
    r"transformers\..*(ForCausalLM|ForMaskedLM|LMHeadModel|ForSeq2SeqLM|ForConditionalGeneration|ForSpeechSeq2Seq).*"
)
