"""What a call of a model is for: evaluation, a training step, a reference, or a one-off."""

from __future__ import annotations

import re
from collections.abc import Sequence
from enum import Enum
from functools import cached_property

from memlint.analysis.facts.facts import Facts
from memlint.analysis.facts.weights import builds_no_layer
from memlint.rulekit.terms import (
    Call,
    Effect,
    FileRecord,
    Frame,
    Grad,
    Instance,
    Kind,
    Link,
    Loop,
    Op,
    Site,
    Value,
    birth,
    extents,
    hints,
    identity,
    is_named_evaluation,
    is_perceptron,
    is_tiny,
    nearby,
    open_inputs,
    repeating,
    training_flag,
    varies_with,
    written_loops,
)
from memlint.rulekit.terms import nodes as n

_MAY_FREEZE_OR_TRAIN = re.compile(r"requires_grad|freeze|Peft|load_in_|quantization|create_optimizer|optimizers\s*=")


class Purpose(Enum):
    EVALUATION = "{} runs with grad on, so it keeps every activation for a backward pass that never comes"
    TRAINING_STEP = "{} records a graph beside the one that is trained, and nothing differentiates it"
    REFERENCE = "no optimizer holds {}, yet it runs with grad on and keeps its activations"
    ONE_OFF = "{} records a graph that nothing differentiates"


class Forward:
    """A call of a model, and the signs of what it is for."""

    def __init__(self, facts: Facts, call: Call) -> None:
        self._facts, self.call = facts, call
        self.outputs = facts.autograd.started_by(call)
        self.loops = list(repeating(call.context))
        self.idle_loops = [each for each in written_loops(call.context) if not facts.loops.trains(each)]
        self.is_in_eval_mode = call.eval_call is not None

    @cached_property
    def is_in_step(self) -> bool:
        return bool(self.loops) and self._is_step(self.loops[0])

    @cached_property
    def is_named(self) -> bool:
        """A function called `predict` that each training step runs is no evaluation, unless it sets eval mode."""
        context = self.call.context
        is_in_each_step = any(context.is_always_run_by(each) and self._is_step(each) for each in self.loops)
        eval_call = self.call.eval_call
        sets_mode = eval_call is not None and hints.suggests(eval_call.context.frame.name, hints.EVALUATION)
        return is_named_evaluation(context) and (sets_mode or not is_in_each_step)

    @cached_property
    def is_over_data(self) -> bool:
        return any(map(self._facts.loops.feeds_model, self.idle_loops))

    @cached_property
    def is_in_named_rollout(self) -> bool:
        """A function that is named for evaluation has a loop of its own around it, as over an episode's steps."""
        return any(hints.suggests(each.context.frame.name, hints.EVALUATION) for each in self.idle_loops)

    @cached_property
    def leaves_view(self) -> bool:
        return any(map(self._facts.escapes.leaves_view, self.outputs))

    @cached_property
    def is_reference(self) -> bool:
        """It runs beside the model that is trained, and no gradient has to pass through it."""
        facts, call = self._facts, self.call
        if not self.is_in_step or any(map(facts.autograd.has_graph, call.values)):
            return False
        if not facts.optimizers.built:
            return self._is_beside_a_trainers_model
        made_by = (each for each in nearby(call.values, open_inputs) if each.link in (Link.APPLIED, Link.OPAQUE))
        may_have_graph = any(
            self.loops[0].encloses(each.context) and each.op is Op.CALL and not _draws(each) for each in made_by
        )
        if call.receiver is None or may_have_graph or not facts.optimizers.leaves_out(call.receiver):
            return False
        others = (
            each for each in facts.loops.forwards_in(self.loops[0]) if each.result in facts.escapes.differentiated
        )
        return any(each.receiver and not facts.optimizers.leaves_out(each.receiver) for each in others)

    @property
    def _is_beside_a_trainers_model(self) -> bool:
        """A library's trainer optimizes the model that it hands to its hook, and no other that it has."""
        root, model = self.call.context.root, identity(self.call.receiver) if self.call.receiver else None
        trainer = root.frame.receiver if root.frame and root.hook and root.hook.differentiates else None
        if not isinstance(trainer, Instance) or trainer.kind is Kind.MODULE or model is None:
            return False
        if model.owner is not trainer or model.key == "model" or not self.is_in_eval_mode:
            return False
        users = self._facts.index.mentioning(trainer.of.definition.name.name)
        texts = map(self._facts.project.text, {trainer.of.frame.module.path, *users})
        return not any(map(_MAY_FREEZE_OR_TRAIN.search, texts))

    @cached_property
    def is_costly(self) -> bool:
        model = self.call.receiver
        if self.purpose is not Purpose.REFERENCE:
            return self.purpose is Purpose.EVALUATION and not is_tiny(model)
        is_from_a_library = (
            model is not None and not identity(model).made_by.startswith("torch.nn.") and bool(identity(model).made_by)
        )
        is_backpropagated = not self._facts.escapes.differentiated.isdisjoint(self.outputs)
        is_small = is_perceptron(model) or (model is not None and builds_no_layer(identity(model)))
        return not is_small and (is_from_a_library or is_backpropagated)

    @cached_property
    def purpose(self) -> Purpose:
        call, context = self.call, self.call.context
        if self.is_reference:
            return Purpose.REFERENCE
        own_loops = [each for each in self.idle_loops if each.context.frame is context.frame]
        own_loops = [each for each in own_loops if call.receiver is None or not varies_with(call.receiver, each)]
        is_repeated = any(
            each.encloses(birth(value)) or varies_with(value, each) for each in own_loops for value in call.values
        )
        is_warm_up = not is_repeated and not self.is_in_step and call.values and all(map(is_made_up, call.values))
        may_repeat = self.loops and (context.root.function is None or context.root.function.name.name != "main")
        is_evaluation = self.is_named or (self.is_in_eval_mode and (self.idle_loops or may_repeat))
        is_part_of_step = self.is_in_step and not (self.is_named and self.is_in_eval_mode)
        if not is_warm_up and (self.leaves_view or self.is_over_data or (is_evaluation and not is_part_of_step)):
            return Purpose.ONE_OFF if self._is_linear_probe else Purpose.EVALUATION
        return Purpose.TRAINING_STEP if self.is_in_step else Purpose.ONE_OFF

    @cached_property
    def site(self) -> Site:
        """Climbs out of helpers that pass the output on, to the function that knows that it is not training."""
        site = self.call.site
        if self.is_reference:
            return next((each for each in site.call_path() if each.node not in self._shared_with_trained), site)
        for outer in list(site.call_path())[1:]:
            if (
                self._decides(site)
                or not isinstance(outer.node, n.Call)
                or outer.node in (each.node for each in self.loops)
            ):
                break
            site = outer
        return site

    @property
    def _shared_with_trained(self) -> set[n.Node]:
        """The calls that also lead to a model that an optimizer holds."""
        facts = self._facts
        same = (each for each in facts.loops.forwards if each.node is self.call.node and each.receiver is not None)
        trained = (each for each in same if each.receiver and not facts.optimizers.leaves_out(each.receiver))
        return {site.node for each in trained for site in each.site.call_path()}

    def _decides(self, site: Site) -> bool:
        facts, frame, eval_call = self._facts, site.context.frame, self.call.eval_call
        if frame.result is None or facts.grad_needs.may_lie_out_of_view(frame):
            return True
        passes_it_on = any(each in self.outputs for each in nearby([frame.result], _built_from))
        serves_both = passes_it_on and frame.function is not None and _is_told_its_mode(frame.function)
        own_loops = [each for each in written_loops(site.context) if each.context.frame is frame]
        # A `predict` that returns the graph may serve training too, so its name alone does not make it the place.
        is_called_by_evaluation = passes_it_on and self._has_signs_outside(frame)
        is_named = hints.suggests(frame.name, hints.EVALUATION) and not is_called_by_evaluation
        is_evaluation = is_named or any(map(facts.loops.feeds_model, own_loops))
        if not serves_both and eval_call is not None and eval_call.context.frame is frame:
            return True
        if _serves_forward(frame):
            return False
        if not serves_both and is_evaluation and not (passes_it_on and _may_serve_training(facts, frame)):
            return True
        if any(each.context.is_under(frame) for each in facts.trace.inside(site.context.root, facts.trace.backwards)):
            return True
        is_trained = site.node in facts.grad_needs.nodes_that_train or site.node in facts.escapes.differentiated_nodes
        # A model's own method leaves the grad mode to its caller, whatever it returns.
        is_models_own = frame.receiver is not None and frame.receiver.kind is Kind.MODULE
        return not (passes_it_on or is_trained or (is_models_own and self._has_signs_outside(frame)))

    def _has_signs_outside(self, frame: Frame) -> bool:
        """A caller of this frame sets eval mode, or goes over data."""
        callers = list(frame.caller.frames()) if frame.caller else []
        signs = [each.context.frame for each in self.idle_loops if self._facts.loops.feeds_model(each)]
        signs += [self.call.eval_call.context.frame] if self.call.eval_call else []
        return any(each in callers for each in signs)

    def _is_step(self, loop: Loop) -> bool:
        return self._facts.loops.trains(loop) and self._facts.loops.is_batch_loop(loop)

    @property
    def _is_linear_probe(self) -> bool:
        """Only one or two linear layers record, and they save no more than their inputs."""
        callees = [each.call.receiver if each.call else None for each in self.outputs]
        are_linear = all(each is not None and identity(each).made_by == "torch.nn.Linear" for each in callees)
        if not are_linear or self.outputs == [self.call.result]:
            return are_linear
        inner = (each for each in self._facts.trace.applications if each.context.forward is self.call)
        return len(callees) <= 2 and any(each.context.grad is Grad.OFF for each in inner)


def _is_told_its_mode(function: n.Function) -> bool:
    return bool(training_flag(function)) or any(each.name in hints.EVALUATION_FLAGS for each in function.parameters)


def _serves_forward(frame: Frame) -> bool:
    """It is a model's helper, which its `forward` calls too."""
    model = frame.receiver
    if not isinstance(model, Instance) or model.of.forward is None or frame.function is None:
        return False
    return model.kind is Kind.MODULE and frame.function in model.of.methods_reached_from(model.of.forward)


def _built_from(value: Value) -> Sequence[Value]:
    """An object, such as a distribution, passes on what it was constructed with."""
    is_built = isinstance(value, Instance) and value.kind is not Kind.MODULE
    return [*open_inputs(value), *value.call.values] if is_built and value.call else open_inputs(value)


def _draws(value: Value) -> bool:
    if not isinstance(call := value.node, n.Call):
        return False
    source = n.last_name(call.callee.base) if isinstance(call.callee, n.Attribute) else ""
    return hints.names_a_draw(n.last_name(call)) or (
        n.last_name(call) == "sample" and hints.suggests(source, hints.REPLAY)
    )


def is_made_up(value: Value) -> bool:
    """True for zeros or noise, as for a warm-up or a check of shapes."""

    def behind(each: Value) -> Sequence[Value]:
        return each.call.values if each.link is Link.APPLIED and each.call else extents.same_rows(each)

    found = [each for each in nearby([value], behind) if not behind(each) and each.kind is not Kind.PLAIN]
    return bool(found) and all(each.effect is Effect.CREATE for each in found)


def _may_serve_training(facts: Facts, frame: Frame) -> bool:
    """True if another caller differentiates the function's result or passes it on, or was not followed."""
    assert frame.function is not None
    name, runs = frame.name, [each for each in facts.trace.frames.get(frame.function, ()) if each.caller]
    others = [each.result for each in runs if each is not frame and each.result is not None]
    if not facts.escapes.differentiated.isdisjoint(each.result for each in facts.trace.named(name)):
        return True
    if any(each in facts.escapes.returned or facts.escapes.may_be_differentiated(each) for each in others):
        return True
    followed = {each.caller.frame.scope for each in runs if each.caller}
    users = [each for each in frame.module.scopes_by_word.get(name, ()) if each not in followed]
    if any(name in each.attributes or name not in each.bound for each in users):
        return True
    owner = frame.function.owner

    def may_train_with_it(file: FileRecord) -> bool:
        """Many files have a `predict`, so it must mean this one."""
        is_common = owner is not None and len(hints.words_in(name)) == 1
        means_it = file.mentions(owner.name.name) if owner and is_common else owner or not file.defining(name)
        is_handed_on = owner is not None and not is_common and file.mentions(owner.name.name) and not file.calls(name)
        return is_handed_on or (bool(means_it) and file.calls(name) and any(map(file.calls, ("backward", "grad"))))

    paths = facts.index.files(name, may_train_with_it)
    return not facts.files_that_ran.issuperset(paths)
