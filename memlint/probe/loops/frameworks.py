"""Adapters that learn a framework's real schedule, and end its run early in the framework's own way."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch.optim.lr_scheduler import LRScheduler

from .. import places
from ..channel import Channel
from ..imports import when_imported
from ..patching import Function, replace, wrap_on_import
from ..trace import FrameworkEntered
from .director import Director
from .framework_runs import FrameworkRun
from .library_loops import LibraryLoops
from .passes import Pass
from .rewrite import is_rewritten

_TOKENS_RUN, _BATCHES_ACCUMULATED = 8, 16
_FEWEST_ACCUMULATED = 2
"""Batches. More take no more memory, and a shortened epoch would end before any ran beside the optimizer's state."""
_WHOLE_JOBS = (
    "lightning.pytorch.trainer.trainer:Trainer.fit",
    "pytorch_lightning.trainer.trainer:Trainer.fit",
    "transformers.trainer:Trainer.train",
)


def install(director: Director, library: LibraryLoops, channel: Channel) -> None:
    lightning, trainer, generation = _Lightning(library), _Trainer(library), _Generation(director)
    for package in ("lightning.pytorch", "pytorch_lightning"):
        wrap_on_import(f"{package}.trainer.trainer:Trainer.fit", lightning.fit)
        wrap_on_import(f"{package}.loops.fit_loop:_FitLoop.on_advance_end", lightning.end_epoch)
        when_imported(f"{package}.trainer.trainer", lambda module: lightning.shift_counters(module.Trainer))
        when_imported(f"{package}.core.module", lambda module: lightning.shift_counters(module.LightningModule))
    when_imported("transformers.trainer_callback", lambda module: trainer.shift_counters(module.TrainerState))
    when_imported("ignite.engine.engine", _use_plain_loops)
    for call in _WHOLE_JOBS:
        wrap_on_import(call, partial(_enter, channel))
    wrap_on_import("accelerate.accelerator:Accelerator.accumulate", _accumulate)
    wrap_on_import("transformers.trainer:Trainer.train", trainer.train)
    wrap_on_import("transformers.trainer_callback:DefaultFlowCallback.on_epoch_end", trainer.end_epoch)
    wrap_on_import("transformers.trainer_callback:DefaultFlowCallback.on_step_end", trainer.end_step)
    wrap_on_import("transformers.generation.utils:GenerationMixin.generate", generation.generate)
    wrap_on_import("transformers.generation.stopping_criteria:StoppingCriteriaList.__call__", generation.is_done)


def _enter(channel: Channel, original: Function, *args: Any, **kwargs: Any) -> Any:
    channel.send(FrameworkEntered(places.user_line()))
    return original(*args, **kwargs)


def _use_plain_loops(engine: Any) -> None:
    """Ignite's usual ones are in generators, whose loops are not cut."""
    if is_rewritten(engine.__file__):
        engine.Engine.interrupt_resume_enabled = False


def _accumulate(original: Function, accelerator: Any, *models: Any) -> Any:
    """Every batch of one update takes the same memory, so most of a long accumulation is passed over."""
    if accelerator.step == _BATCHES_ACCUMULATED < accelerator.gradient_accumulation_steps - 1:
        accelerator.step = accelerator.gradient_accumulation_steps - 1
    return original(accelerator, *models)


def _is_read_by_the_user() -> bool:
    """Call this from the getter itself."""
    return is_rewritten(sys._getframe(2).f_code.co_filename)


class _Lightning:
    def __init__(self, library: LibraryLoops) -> None:
        self._library, self._run = library, FrameworkRun()

    def fit(self, original: Function, trainer: Any, *args: Any, **kwargs: Any) -> Any:
        limit, has_steps = trainer.limit_train_batches, trainer.max_steps > 0
        epochs = trainer.max_epochs if trainer.max_epochs is not None else -1 if has_steps else 1000
        self._run = FrameworkRun(
            math.inf if epochs < 0 else epochs,
            trainer.max_steps * trainer.accumulate_grad_batches if has_steps else math.inf,
            lambda length: min(length, limit) if isinstance(limit, int) else max(1, length * limit),
            is_certain=trainer.check_val_every_n_epoch == 1,
            accumulated=(trainer.accumulate_grad_batches, min(trainer.accumulate_grad_batches, _FEWEST_ACCUMULATED)),
            schedulers=lambda: [
                (each.scheduler, each.interval == "epoch")
                for each in trainer.lr_scheduler_configs
                if isinstance(each.scheduler, LRScheduler) and each.frequency == 1
            ],
        )
        trainer.accumulate_grad_batches = self._run.accumulated[1]
        # Intervals and fractions of the real length would never come round in the shortened one.
        trainer.val_check_interval, trainer.check_val_every_n_epoch = 1.0, 1
        for name in ("limit_train_batches", "limit_val_batches", "limit_test_batches"):
            if isinstance(getattr(trainer, name), float) and getattr(trainer, name):
                setattr(trainer, name, 1.0)
        with self._library.scheduled(self._run):
            return original(trainer, *args, **kwargs)

    def shift_counters(self, owner: type) -> None:
        """The user's code reads them as the real run has them. Lightning's own goes on with the trial's."""

        def shifted(read: Function, shift: Callable[[int], int]) -> property:
            return property(lambda self: shift(read(self)) if _is_read_by_the_user() else read(self))

        shifts = {
            "global_step": lambda updates: self._run.real_updates(updates),
            "current_epoch": lambda epoch: epoch + self._run.epochs_skipped,
        }
        for name, shift in shifts.items():
            if isinstance(original := getattr(owner, name, None), property):
                setattr(owner, name, shifted(original.__get__, shift))

    def end_epoch(self, original: Function, loop: Any) -> None:
        original(loop)
        self._run.is_between_epochs = True
        loop.trainer.should_stop = self._run.is_over  # early stopping on a trial's losses means nothing
        loop.min_epochs, loop.epoch_loop.min_steps = 0, None


class _Trainer:
    def __init__(self, library: LibraryLoops) -> None:
        self._library, self._run = library, FrameworkRun()
        self._logs_through_the_user = False

    def train(self, original: Function, trainer: Any, *args: Any, **kwargs: Any) -> Any:
        given = trainer.args
        loggers = (trainer.log, *(each.on_log for each in trainer.callback_handler.callbacks))
        self._logs_through_the_user = any(places.is_users_module(each.__module__) for each in loggers)
        has_steps = given.max_steps > 0
        accumulated = given.gradient_accumulation_steps
        if not given.deepspeed:  # its engine counts for itself
            given.gradient_accumulation_steps = min(accumulated, _FEWEST_ACCUMULATED)
        self._run = FrameworkRun(
            math.inf if has_steps else given.num_train_epochs,
            given.max_steps * accumulated if has_steps else math.inf,
            accumulated=(accumulated, given.gradient_accumulation_steps),
            schedulers=lambda: [
                (scheduler, False)
                for scheduler in [getattr(trainer.lr_scheduler, "scheduler", trainer.lr_scheduler)]
                if isinstance(scheduler, LRScheduler)
            ],
        )
        with self._library.scheduled(self._run):
            return original(trainer, *args, **kwargs)

    def shift_counters(self, state: type) -> None:
        """As for Lightning."""

        def read(instance: object, name: str) -> Any:
            value = object.__getattribute__(instance, name)
            if name not in ("global_step", "epoch") or value is None or not _is_read_by_the_user():
                return value
            return self._run.real_updates(value) if name == "global_step" else value + self._run.epochs_skipped

        replace(state, __getattribute__=read)

    def end_step(self, original: Function, flow: Any, given: Any, state: Any, control: Any, **kwargs: Any) -> Any:
        """The real run logs every so many steps, which a shortened epoch would never get to."""
        control = original(flow, given, state, control, **kwargs)
        real, shortened = self._run.accumulated
        is_seldom = given.logging_strategy == "steps" and state.logging_steps > 1
        if self._logs_through_the_user and is_seldom and state.global_step * shortened % 2 == 0:
            control.should_log = True
            self._library.note_branch(int(state.logging_steps) * real)
        return control

    def end_epoch(self, original: Function, flow: Any, given: Any, state: Any, control: Any, **kwargs: Any) -> Any:
        control = original(flow, given, state, control, **kwargs)
        control.should_evaluate |= getattr(given, "eval_strategy", None) == "steps"
        control.should_training_stop |= self._run.is_over
        return control


class _Generation:
    """`generate` is run for a few tokens, and its growth is carried on to the most that it may write."""

    def __init__(self, director: Director) -> None:
        self._director = director
        self._pass: Pass | None = None
        self._window: int | None = None
        self._skipped = 0

    def generate(self, original: Function, model: Any, *args: Any, **kwargs: Any) -> Any:
        director, line = self._director, places.user_line()
        loop = director.loop(("generate", line), line)
        if self._pass is not None or not director.is_listening or not loop.may_cut:
            return original(model, *args, **kwargs)
        self._pass, self._skipped = director.begin(loop), 0
        self._window = getattr(model.config, "sliding_window", None)
        try:
            output = original(model, *args, **kwargs)
            tokens = getattr(output, "sequences", output)
            if self._skipped and isinstance(tokens, torch.Tensor):  # what is done with them next costs by their length
                tokens = torch.cat([tokens, tokens[..., -1:].expand(*tokens.shape[:-1], self._skipped)], -1)
                if isinstance(output, torch.Tensor):
                    return tokens
                output.sequences = tokens
            return output
        finally:
            director.end(self._pass)
            self._pass = None

    def is_done(self, original: Function, criteria: Any, tokens: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
        done, current, director = original(criteria, tokens, *args, **kwargs), self._pass, self._director
        if current is None or not current.number or criteria.max_length is None:
            return done
        left = criteria.max_length - tokens.shape[-1] - self._skipped
        if left <= 0:
            return torch.ones_like(done)
        director.end_step(current)
        if current.steps_run == _TOKENS_RUN and left > 2:
            self._skipped = left - 2
            director.skip(current, self._skipped, is_certain=(self._window or math.inf) >= criteria.max_length)
        return torch.zeros_like(done) if director.request.estimate else done
