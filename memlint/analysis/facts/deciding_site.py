"""Which call on the path to a forward pass is the one to put under `no_grad`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from memlint.analysis.context import Frame, Site
from memlint.analysis.events import Call
from memlint.analysis.facts.fates import open_inputs
from memlint.analysis.facts.steps import training_flag, written_loops
from memlint.analysis.values import Value, nearby
from memlint.knowledge import hints

if TYPE_CHECKING:
    from memlint.analysis.facts.facts import Facts


def deciding_site(facts: Facts, call: Call, outputs: list[Value]) -> Site:
    """Climb out of helpers that pass the output on, to the function that knows that it is not training."""
    site = call.site
    for outer in list(site.call_path())[1:]:
        frame = site.context.frame
        has_loop = any(
            each.context.frame is frame and facts.steps.feeds_model(each) for each in written_loops(site.context)
        )
        sets_mode = call.eval_call is not None and call.eval_call.context.frame is frame
        if frame.result is None:
            break
        passes_it_on = any(each in outputs for each in nearby([frame.result], open_inputs))
        serves_both = passes_it_on and frame.function is not None and training_flag(frame.function) is not None
        if sets_mode and not serves_both:
            break
        is_deciding = has_loop or hints.suggests(frame.name, hints.EVALUATION)
        if is_deciding and not serves_both and not (passes_it_on and _may_serve_training(facts, frame)):
            break
        if any(each.context.is_under(frame) for each in facts.trace.backwards):
            break
        if not passes_it_on and site.node not in facts.nodes_that_train:
            break
        site = outer
    return site


def _may_serve_training(facts: Facts, frame: Frame) -> bool:
    """Another caller differentiates the function's result or passes it on, or was not followed."""
    name, runs = frame.name, [each for each in facts.trace.frames if each.scope is frame.scope and each.caller]
    others = [each.result for each in runs if each is not frame and each.result is not None]
    if any(each in facts.fates.returned or facts.fates.may_be_differentiated(each) for each in others):
        return True
    followed = {each.caller.frame.scope for each in runs if each.caller}
    if any(name in each.attributes | (each.names - each.bound) for each in frame.module.scopes if each not in followed):
        return True
    seen = {each.module.path for each in facts.trace.frames}
    paths = [each for each in facts.project.search(name, rf"(?<!def )\b{name}\(") if each not in seen]
    # Many classes have a `predict`, so a file must name this one.
    owner = frame.function.owner if frame.function and len(hints.words_in(name)) == 1 else None
    return any(
        "backward(" in text and (owner is None or owner.name.name in text) for text in map(facts.project.text, paths)
    )
