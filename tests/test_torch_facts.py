"""What PyTorch really retains. Rules, severities and messages rest on these facts."""

import ast
import gc
import itertools
from functools import partial

import pytest
import torch
import torch.nn.functional as F
from support import TESTS
from torch import nn
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader

from memlint.models import operations
from memlint.models.operations import Effect

BATCH, OUTPUT = 64 * 256 * 4, 64 * 10 * 4
GRAPH = 4 * BATCH + OUTPUT + 64 * 8 + 4


class LiveBytes(TorchDispatchMode):
    """Kept apart from the probe's tracker, so that the two cannot share a mistake."""

    def __init__(self):
        super().__init__()
        self.sizes = {}

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **(kwargs or {}))
        for each in tree_leaves(result):
            if isinstance(each, torch.Tensor):
                self.sizes[StorageWeakRef(each.untyped_storage())] = each.untyped_storage().nbytes()
        return result

    def total(self):
        return sum(size for storage, size in self.sizes.items() if not storage.expired())


class Step:
    def __init__(self):
        hidden = [layer for _ in range(3) for layer in (nn.Linear(256, 256), nn.ReLU())]
        self.model, self.total, self.kept = nn.Sequential(*hidden, nn.Linear(256, 10)), 0, []

    def forward(self, requires_grad=False, before=lambda x: x):
        self.y = torch.randint(10, (64,))
        self.out = self.model(before(torch.randn(64, 256, requires_grad=requires_grad)))
        return F.cross_entropy(self.out, self.y)

    def trained(self, requires_grad=False, before=lambda x: x, clears=True, **options):
        if clears:
            self.model.zero_grad()
        loss = self.forward(requires_grad, before)
        loss.backward(**options)
        return loss

    def output(self):
        self.forward()
        return self.out

    def add(self, value):
        self.total += value


class Masking(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, weight):
        ctx.mask = torch.ones_like(x)
        return x * ctx.mask

    @staticmethod
    def backward(ctx, upstream):
        return None, None


class KeepsOutput(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.out = x * 2
        return ctx.out

    @staticmethod
    def backward(ctx, upstream):
        return upstream * 2


def without_grad(action, value):
    with torch.no_grad():
        action(value)


def through_checkpoint(step):
    scale = partial(torch.mul, torch.ones(64, 256))
    return lambda x: checkpoint(scale, step.model[0].bias, use_reentrant=True) + x


ROWS = {
    "sum after backward": (lambda s: s.add(s.trained()), 0),
    "list after backward": (lambda s: s.kept.append(s.trained()), 4),
    "sum with no backward": (lambda s: s.add(s.forward()), GRAPH),
    "sum in eval mode": (lambda s: (s.model.eval(), s.add(s.forward())), GRAPH),
    "sum with volatile": (lambda s: s.add(s.forward(before=partial(torch.autograd.Variable, volatile=True))), GRAPH),
    "sum with retain_graph": (lambda s: s.add(s.trained(retain_graph=True)), GRAPH),
    "sum where the input requires grad": (lambda s: s.add(s.trained(True)), 2 * BATCH),
    "a side metric": (lambda s: (s.trained(), s.add(s.out.sigmoid().square().mean())), OUTPUT),
    "sum through a ctx attribute": (
        lambda s: s.add(s.trained(before=lambda x: Masking.apply(x, s.model[0].bias))),
        BATCH,
    ),
    "sum through a checkpoint of a partial": (lambda s: s.add(s.trained(before=through_checkpoint(s))), BATCH),
    "a copy keeps the graph": (lambda s: s.kept.append(s.output().to("cpu", copy=True)), 4 * BATCH + OUTPUT),
    "a copy under no_grad": (lambda s: without_grad(lambda _: s.kept.append(s.output().clone()), None), OUTPUT),
    "detach": (lambda s: s.kept.append(s.output().detach()), OUTPUT),
    "data": (lambda s: s.kept.append(s.output().data), OUTPUT),
    "a view pins its storage": (lambda s: s.kept.append(s.output().detach()[0, 0]), OUTPUT),
    "argmax": (lambda s: s.kept.append(s.output().argmax(1)), 512),
    "a count": (lambda s: s.add((s.output().argmax(1) == s.y).sum()), 0),
    "arithmetic under no_grad": (lambda s: without_grad(s.add, s.forward()), 0),
    "storing under no_grad": (lambda s: without_grad(s.kept.append, s.forward()), GRAPH + 4),
    "retain_graph alone": (lambda s: s.trained(retain_graph=True), 0),
    "create_graph with zero_grad": (lambda s: s.trained(create_graph=True), 0),
    "create_graph without zero_grad": (lambda s: s.trained(create_graph=True, clears=False), 401_408),
    "ctx keeps the output, with backward": (lambda s: KeepsOutput.apply(s.output()).sum().backward(), OUTPUT),
    "ctx keeps the output, without backward": (lambda s: KeepsOutput.apply(s.output()), 4 * BATCH + OUTPUT),
    "validation that stores nothing": (lambda s: s.forward(), 0),
}


def bytes_per_step(action):
    gc.collect()
    gc.disable()
    try:
        with LiveBytes() as live:
            step, totals = Step(), []
            for _ in range(6):
                action(step)
                totals.append(live.total())
    finally:
        gc.enable()
    return (totals[-1] - totals[2]) / 3


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("row", ROWS)
def test_bytes_kept_per_step(row):
    action, expected = ROWS[row]
    assert bytes_per_step(action) == pytest.approx(expected, rel=0.01)


def test_cycle_keeps_every_batch():
    batches = itertools.cycle(DataLoader(torch.randn(640, 256), 64))
    assert bytes_per_step(lambda step: next(batches)) == BATCH


def test_a_summed_loss_keeps_graph_nodes_after_backward():
    step = Step()
    first = step.trained()
    step.add(first)
    step.add(step.trained())
    assert step.total.grad_fn.next_functions[0][0].next_functions[0][0] is first.grad_fn


def test_ways_to_turn_grad_off():
    with torch.autocast("cpu") and torch.no_grad():
        assert not torch.is_grad_enabled()
    with torch.no_grad() and torch.autocast("cpu"):
        assert torch.is_grad_enabled()
    torch.no_grad()
    assert torch.is_grad_enabled()
    assert not torch.no_grad(torch.is_grad_enabled)()
    with torch.enable_grad():
        torch.set_grad_enabled(False)
        assert not torch.is_grad_enabled()


def test_variable_detaches_and_shares_storage():
    x = torch.ones(3, requires_grad=True) * 2
    wrapped = torch.autograd.Variable(x)
    assert wrapped.grad_fn is None and wrapped.data_ptr() == x.data_ptr()


def ways_to_call(x):
    index, mask = torch.zeros(4, 4, dtype=torch.long), torch.eye(4).bool()
    labels, row, cube, signs = index[0], x[0], x[None], torch.ones(4)
    yield from [
        (x,),
        (x, x),
        (x, 1),
        (x, 0, 1),
        (x, x, x),
        ([x, x],),
        (row,),
        (row, row),
        (x[0, 0],),
        (cube, cube),
        (x, row),
        (x, labels),
    ]
    yield from [
        (x, (16,)),
        (x, (4, 4)),
        (x, (1, 0)),
        (x, 0, 0, 2),
        (x, 0, 2, 2),
        (x, 0, index),
        (x, 0, labels),
        (x, mask),
        (x, mask, 0.0),
    ]
    yield from [
        (x, 0, index, x),
        (x, 0, labels, x),
        (mask, x, x),
        (x, 0, (2, 2)),
        (x, torch.float64),
        ("ij->i", x),
        (cube, cube, cube),
    ]
    yield from [
        (x, x.detach()),
        (x, x, signs),
        (row, row, signs),
        (x[:, :3], x[:, :3]),
        (labels,),
        (x, (2,), 1.0),
        (x, [1.0]),
        (x, 1, 2, 3),
    ]
    yield from [
        (x[:, None], torch.ones(1, 2, dtype=torch.long), [4], [2]),
        (x, x.detach(), x.detach()),
        (x.detach(),),
        (x.detach().numpy(),),
    ]
    yield from [(4,), (0, 1, 4), ((2,), 1.0), (3, (2,))]


def first_result(name):
    x = torch.rand(4, 4, requires_grad=True) * 0.5 + 0.25
    owners = [owner for owner in (F, torch.Tensor, torch, torch.nn.utils.rnn) if hasattr(owner, name)]
    for owner, arguments in itertools.product(owners, ways_to_call(x)):
        try:
            return getattr(owner, name)(*arguments)
        except Exception:
            continue
    raise AssertionError(f"no way to call {name}")


# Three need a GPU or return a name. `unique` gets a graph node, but one without a derivative.
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", sorted(operations.EFFECTS.keys() - {"cuda", "pin_memory", "type", "unique"}))
def test_the_table_of_operations_agrees_with_torch(name):
    effect, result = operations.EFFECTS[name], first_result(name)
    first = result[0] if isinstance(result, tuple) and effect is not Effect.NUMBER else result
    keeps_graph = effect not in (
        Effect.DETACH,
        Effect.INDICES,
        Effect.MASK,
        Effect.NUMBER,
        Effect.TO_HOST,
        Effect.CREATE,
    )
    assert getattr(first, "requires_grad", False) == keeps_graph
    assert isinstance(first, torch.Tensor) == (effect not in (Effect.NUMBER, Effect.TO_HOST))
    if effect in (Effect.REDUCE, Effect.LOSS):
        assert first.dim() == 0 or name in ("amax", "amin", "logsumexp")
    if effect is Effect.VIEW:
        assert first._base is not None or first.grad_fn.name() == "AddBackward0"


def test_the_operations_that_the_analysis_names_are_in_the_table():
    """A misspelt one would never match, and nothing else would tell."""
    sources = [path for each in ("memlint", "rules") for path in (TESTS.parent / each).rglob("*.py")]
    nodes = (node for path in sources for node in ast.walk(ast.parse(path.read_text())))
    tests = [each for each in nodes if isinstance(each, ast.Compare) and getattr(each.left, "attr", "") == "op"]
    constants = (each.value for test in tests for each in ast.walk(test) if isinstance(each, ast.Constant))
    named = {each for each in constants if isinstance(each, str)}
    assert "cuda" in named and named <= operations.EFFECTS.keys()
