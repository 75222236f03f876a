"""What an estimate leaves out, and what to do about a job that does not fit."""

from __future__ import annotations

from typing import TYPE_CHECKING

from memlint.runtime.cards import Card
from memlint.runtime.peak import Peak
from memlint.runtime.recording import Recording
from memlint.sizes import MIB, size_text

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


def _uses(recording: Recording, *words: str) -> bool:
    return any(word in name for name in recording.facts["operations"] for word in words)


def unseen_bytes(recording: Recording, peak: Peak) -> int:
    """An allowance for cuDNN's scratch memory, which no trace shows."""
    activations = [each.size for each in peak.blocks if each.part == "activations"]
    return max(activations, default=0) * _uses(recording, "convolution") + sum(activations) * _uses(recording, "rnn")


def caveats(recording: Recording, card: Card | None, *, has_loader: bool, has_largest: bool) -> list[str]:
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
    if card is not None and not has_largest:
        found.append(
            "The largest batch is unknown: "
            + (
                "the script could not be traced at other sizes."
                if has_loader
                else "the script has no `DataLoader` to resize."
            )
        )
    for current in recording.passes.values():
        a, b, c = ([0, 0, 0] + [each.allocated for each in current.samples[1:]])[-3:]
        if a and min(b - a, c - b) > MIB // 16:
            found.append(
                f"Memory grew by {size_text(c - b)} a step, and the peak is that of a few steps only. "
                "`memlint run` finds the line."
            )
            break
    if has_loader:
        found.append(
            "Only the first few batches were traced. A later one with longer sequences or larger images needs more."
        )
    return found


def remedies(estimate: Estimate, recording: Recording) -> list[str]:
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
