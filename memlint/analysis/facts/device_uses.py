"""Whether kept tensors are later needed on the accelerator."""

from __future__ import annotations

from memlint.analysis.context import Site
from memlint.analysis.facts.autograd import forward_site
from memlint.analysis.facts.dataflow import Dataflow
from memlint.analysis.facts.devices import Device
from memlint.analysis.facts.retention import Retention
from memlint.analysis.values import Link, Value, nearby
from memlint.models import operations
from memlint.models.schema import Kind

_ON_HOST = (Kind.PLAIN, Kind.ARRAY)


def use_on_device(flow: Dataflow, kept: Retention) -> Site | None:
    """Where what was kept later meets a model or another tensor on the accelerator, without being moved there."""

    def later(value: Value) -> list[Value]:
        users = (*flow.autograd.users.get(value, ()), *flow.autograd.cutting_users.get(value, ()))
        return [each for each in users if each.op not in operations.MOVES and each.kind not in _ON_HOST]

    derived = dict.fromkeys(nearby(kept.contents, later))
    for value in derived:
        if value.link is Link.APPLIED and value.call is not None and flow.roles.of(value.call) is Kind.MODULE:
            return forward_site(value)
        others = [each for each in value.inputs if each not in derived] if value.link is not Link.SAME else []
        if any(flow.devices.of(each) is Device.ACCELERATOR and not flow.sizes.is_scalar(each) for each in others):
            return forward_site(value)
    return None
