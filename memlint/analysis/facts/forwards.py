"""In which grad mode a forward pass runs, and who decides that."""

from __future__ import annotations

from memlint.analysis import hints
from memlint.analysis.context import Grad, Root
from memlint.analysis.events import Call
from memlint.analysis.facts.dataflow import Dataflow
from memlint.analysis.facts.loops import training_flag
from memlint.analysis.values import literal
from memlint.models.schema import Kind


def is_grad_surely_on(flow: Dataflow, call: Call) -> bool:
    root = call.context.root
    flags = (key for key, each in call.keywords.items() if literal(each) is True)
    if any(hints.suggests(each, hints.INFERENCE_FLAG) and not flow.index.leaves_grad_alone(each) for each in flags):
        return False
    name = root.frame.name if root.frame is not None else ""
    is_step_of_a_framework = name.endswith("_step") and root.hook is None
    is_kind_of_forward = _is_method_of_module(root) and (name.startswith("forward") or is_step_of_a_framework)
    is_up_to_others = root.has_unseen_base or is_kind_of_forward
    # A method that sets eval mode itself does not leave such things to its base class.
    return (
        call.context.grad is Grad.ON and not root.callers_unknown and (_sets_mode_itself(call) or not is_up_to_others)
    )


def is_left_to_caller(call: Call) -> bool:
    """True in a model's own method, such as `predict`, which leaves the grad mode to its caller as `forward` does."""
    root = call.context.root
    serves_both = root.function is not None and training_flag(root.function) is not None
    return _is_method_of_module(root) and (serves_both or not _sets_mode_itself(call))


def returns_graph_to_caller(flow: Dataflow, call: Call) -> bool:
    """True if such a method returns some graph. The grad mode is then its caller's for all that it computes."""
    frame = call.context.root.frame
    return frame is not None and frame.result in flow.autograd.attached and is_left_to_caller(call)


def _is_method_of_module(root: Root) -> bool:
    receiver = root.frame.receiver if root.frame else None
    return receiver is not None and receiver.kind is Kind.MODULE


def _sets_mode_itself(call: Call) -> bool:
    return call.eval_call is not None and call.eval_call.context.root is call.context.root
