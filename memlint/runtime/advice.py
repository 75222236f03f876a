"""What an estimate leaves out, and what to do about a job that does not fit."""

from __future__ import annotations

from typing import TYPE_CHECKING

from memlint.engine.session import relative
from memlint.probe.protocol import Request
from memlint.runtime.batch_search import Search
from memlint.runtime.cards import Card
from memlint.runtime.growth import Growth
from memlint.runtime.history import History
from memlint.runtime.loaders import fixed_loaders, training_loader
from memlint.runtime.peak import Peak, pass_at
from memlint.runtime.recording import Line, Loader, Recording
from memlint.sizes import size_text

if TYPE_CHECKING:
    from memlint.runtime.estimate import Estimate

_REMEDIES = {
    "activations": "Activations are the largest part. Mixed precision (`torch.autocast`) nearly halves them, and "
    "`torch.utils.checkpoint` on the largest layers trades them for time. They also grow with the image size or "
    "sequence length: crop, tile or truncate the input.",
    "optimizer": "The optimizer is the largest part. Pass `foreach=False` or `fused=True` to drop its "
    "temporary copy of "
    "the weights; an 8-bit optimizer, Adafactor or plain SGD keeps less state.",
    "weights": "Weights and their gradients are the largest part, and no batch size changes that. Shrink or freeze the "
    "largest layers, train adapters such as LoRA, or shard the model with FSDP.",
    "inputs": "Data is the largest part. Keep it on the CPU, and move one batch at a time.",
}
_OBSTACLES = {
    "no-loader": "the script has no `DataLoader` to resize",
    "no-trace": "the script could not be traced at other sizes",
    "growth": "growth from step to step fills the card",
}


def _uses(recording: Recording, *words: str) -> bool:
    return any(word in name for name in recording.facts["operations"] for word in words)


def unseen_bytes(recording: Recording, peak: Peak) -> int:
    """An allowance for cuDNN's scratch memory, which no trace shows."""
    activations = [each.size for each in peak.blocks if each.part == "activations"]
    return max(activations, default=0) * _uses(recording, "convolution") + sum(activations) * _uses(recording, "rnn")


def caveats(
    request: Request, recording: Recording, card: Card | None, growth: Growth | None, search: Search | None
) -> list[str]:
    found = []
    if card is None or card.capability is None:
        found.append("No GPU model was named, so kernels are chosen as on an Ampere card.")
    if _uses(recording, "convolution"):
        found.append(
            "cuDNN's workspaces for convolutions are not modelled; the upper figure allows for one the size "
            "of the largest activation."
        )
    if _uses(recording, "rnn"):
        found.append(
            "cuDNN's recurrent layers keep other tensors than the CPU's do; the upper figure allows for "
            "twice the activations."
        )
    if "optimizer" not in recording.facts:
        found.append("No optimizer stepped, so no optimizer state is counted.")
    if search is not None and search.obstacle is not None:
        found.append(f"The largest batch is unknown: {_OBSTACLES[search.obstacle]}.")
    if request.batch_size is not None or (search is not None and search.size is not None):
        found += _what_was_resized(recording)
    if growth is not None and not growth.fills_card:
        found.append(
            f"Memory grows by {size_text(growth.per_step)} a step{_in_loop(growth)}. The peak is that of the traced "
            "steps; what the process needs covers one whole pass of a loader. `memlint run` finds the line."
        )
    if training_loader(recording) is not None:
        found.append(
            "Only the first few batches were traced. A later one with longer sequences or larger images needs more."
        )
    return found


def _what_was_resized(recording: Recording) -> list[str]:
    training, fixed = training_loader(recording), fixed_loaders(recording)
    if training is None or not fixed:
        return []
    kept = "; ".join(f"{_named(each)} keeps {_batch_of(each)}" for each in fixed)
    return [f"Only loaders with the training loader's batch of {training.own_batch_size:,} were resized: {kept}."]


def _named(loader: Loader) -> str:
    return f"the loader at {_place(loader.line)}" if loader.line else "another loader"


def _batch_of(loader: Loader) -> str:
    return "its own batches" if loader.batch_size is None else f"its batch of {loader.batch_size:,}"


def _in_loop(growth: Growth) -> str:
    return f" in the loop at {_place(growth.line)}" if growth.line else ""


def _place(line: Line) -> str:
    return f"{relative(line[0])}:{line[1]}"


def _loader_in_the_way(smallest: Recording | None) -> Loader | None:
    """One that was not resized, and that sets the peak once the training batch is one."""
    if smallest is None or (history := History.of(smallest)) is None:
        return None
    current = pass_at(smallest, Peak.of(history).event)
    loader = current.loader if current else None
    return loader if loader is not None and loader.batch_size != 1 and loader in fixed_loaders(smallest) else None


def remedies(estimate: Estimate, recording: Recording, growth: Growth | None, search: Search | None) -> list[str]:
    if (growth is not None and growth.fills_card) or (search is not None and search.obstacle == "growth"):
        return [
            f"Tensors are kept from step to step{_in_loop(growth) if growth else ''}. `memlint run` finds the line. "
            "Mend that first, as a smaller batch is no cure."
        ]
    if estimate.fits == "yes" and estimate.needed["high"] < (estimate.capacity or 0) / 2:
        return []
    parts = dict(estimate.parts)
    parts["weights"] += parts.pop("gradients")
    found = []
    if estimate.fits == "yes":
        found.append(
            "It takes most of the card. If it fails all the same, look for another process with `memlint "
            "doctor`, or for a larger input."
        )
    elif search is not None and (loader := _loader_in_the_way(search.smallest)) is not None:
        found.append(f"No training batch is small enough while {_named(loader)} keeps {_batch_of(loader)}.")
    elif estimate.max_batch_size == 0:
        fixed = parts["weights"] + parts["optimizer"]
        cause = (
            "weights, gradients and optimizer state take"
            if fixed > (estimate.capacity or 0) / 2
            else "its activations come on top of weights, gradients and optimizer state of"
        )
        found.append(f"Even a batch of one does not fit: {cause} {size_text(fixed)}.")
    elif estimate.max_batch_size and estimate.batch_size and estimate.max_batch_size < estimate.batch_size:
        steps = -(-estimate.batch_size // estimate.max_batch_size)
        found.append(
            f"Use a batch of {estimate.max_batch_size} or less. To keep the effective batch, accumulate "
            f"gradients over {steps} steps of {-(-estimate.batch_size // steps)}."
        )
    if estimate.peak_during == "evaluation":
        return [*found, "Evaluation sets the peak: run it under `torch.no_grad()`, or with a smaller batch."]
    return [*found, _REMEDIES[max(_REMEDIES, key=lambda part: parts[part])]]
