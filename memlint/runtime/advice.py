"""What an estimate leaves out, and what there is to say beside its remedies."""

from __future__ import annotations

from memlint.probe.protocol import Request
from memlint.probe.trace import LoaderUsed, Updated, place_text
from memlint.runtime.cards import smallest_with_room
from memlint.runtime.projection import Growth
from memlint.runtime.remedies import Findings
from memlint.runtime.remedies.attempts import Attempt
from memlint.runtime.traces import Trace
from memlint.runtime.verdict import Assessment
from memlint.sizes import size_text

_OBSTACLES = {
    "no-loader": "the script has no torch `DataLoader` to resize. `--search` finds it from the script's own option",
    "no-trace": "the script could not be traced at other sizes",
    "growth": "growth from step to step fills the card",
    "borderline": "even a batch of one may only just fit",
}


def caveats(request: Request, assessment: Assessment, findings: Findings) -> list[str]:
    trace, card, outlook, search = assessment.recording.trace, assessment.card, assessment.outlook, findings.search
    found = [each.text for each in assessment.caveats()]
    if findings.is_interrupted:
        found.insert(0, "It was interrupted, so only what had been traced by then is shown.")
    if findings.failed:
        found.append(f"The script could not be traced with {', '.join(f'`{each}`' for each in findings.failed)}.")
    if (card is None or card.capability is None) and assessment.spread is None:
        found.append("No GPU model was named, so kernels are chosen as on an Ampere card.")
    if assessment.for_cudnn:
        found.append(
            "cuDNN's scratch memory differs with the card and the release; the upper figure allows "
            f"{size_text(assessment.for_cudnn)} more for it."
        )
    if assessment.settings.fraction < 1:
        found.append(f"The script limits itself to {assessment.settings.fraction:.0%} of the card.")
    if (ranks := assessment.recording.ranks) > 1:
        found.append(f"This is rank 0 of {ranks}, with the batch of one card. NCCL's own buffers are not counted.")
    elif request.gpus > 1 and assessment.cards_used == 1:
        found.append(f"The script uses one of the {request.gpus} cards.")
    if assessment.cards_used > 1:
        found.append(f"The script uses {assessment.cards_used} cards. This is the fullest, cuda:{assessment.fullest}.")
    if not trace.all(Updated) and not assessment.unseen:
        found.append("No optimizer stepped, so no optimizer state is counted.")
    if search is not None and search.obstacle is not None and assessment.fits != "unknown":
        found.append(f"The largest batch is unknown: {_OBSTACLES[search.obstacle]}.")
    if search is not None and search.is_at_its_ceiling:
        found.append(
            f"A batch of more than {search.size:,} may fit too: the search ends at the data set's size, or at 65,536."
        )
    if request.batch_size is not None or (search is not None and search.size is not None):
        found += _what_was_resized(trace)
    growth = outlook.growth if outlook is not None and outlook.steps_until_full is None else None
    if growth is not None and not growth.during.is_unrolled and (growth.is_endless or growth.carried):
        extent = (
            "and it is not known where that ends"
            if growth.is_endless
            else "which the peak includes up to its end or its bound"
        )
        found.append(f"Memory grows by {size_text(growth.per_step)} a step{_where(growth)}, {extent}.")
    return found


def _what_was_resized(trace: Trace) -> list[str]:
    training, fixed = trace.training_loader, trace.fixed_loaders
    if training is None or not fixed:
        return []
    kept = "; ".join(f"{_named(each)} keeps {_batch_of(each)}" for each in fixed)
    return [f"Only loaders with the training loader's batch of {training.own_batch_size:,} were resized: {kept}."]


def _named(loader: LoaderUsed) -> str:
    return f"the loader at {place_text(loader.line)}" if loader.line else "another loader"


def _batch_of(loader: LoaderUsed) -> str:
    return "its own batches" if loader.batch_size is None else f"its batch of {loader.batch_size:,}"


def _where(growth: Growth) -> str:
    made = (
        f", in tensors made at {place_text(growth.site.line)}"
        if growth.site.line not in (None, growth.during.line)
        else ""
    )
    return f" in the loop at {place_text(growth.during.line)}{made}" if growth.during.line else made


def _loader_in_the_way(smallest: Assessment | None) -> LoaderUsed | None:
    """One that was not resized, and that sets the peak once the training batch is one."""
    loader = smallest.peak.moment.loader if smallest else None
    is_fixed = smallest is not None and loader in smallest.recording.trace.fixed_loaders
    return loader if loader is not None and loader.batch_size != 1 and is_fixed else None


def sentences(assessment: Assessment, findings: Findings) -> list[str]:
    outlook, search = assessment.outlook, findings.search
    capacity = assessment.card.usable if assessment.card else 0
    if outlook is not None and (outlook.steps_until_full is not None or (search and search.obstacle == "growth")):
        growth = outlook.growth
        if growth.site.operation == "cat" and not growth.during.trains:
            return [
                f"A cache or a sequence gets longer with each step{_where(growth)}. "
                "Take fewer steps, or fewer sequences at a time."
            ]
        return [
            f"Tensors are kept from step to step{_where(growth)}. `memlint run` finds what holds them. Mend that first."
        ]
    if assessment.fits == "unknown" or (assessment.fits == "yes" and assessment.needed["high"] < capacity * 3 / 4):
        return []
    found = []
    if assessment.fits == "yes":
        found.append(
            "It takes most of the card. If it fails all the same, look for another process with `memlint doctor`."
        )
    elif search is not None and (loader := _loader_in_the_way(search.smallest)) is not None:
        found.append(f"No training batch is small enough while {_named(loader)} keeps {_batch_of(loader)}.")
    elif search is not None and search.smallest is not None:
        smallest = search.smallest.peak.parts()
        fixed = smallest["weights"] + smallest["gradients"] + smallest["optimizer"]
        cause = (
            "weights, gradients and optimizer state take"
            if fixed > capacity / 2
            else "its activations come on top of weights, gradients and optimizer state of"
        )
        found.append(f"Even a batch of one does not fit: {cause} {size_text(fixed)}.")
    if findings.closest is not None:
        found.append(_larger_cards(assessment, findings.closest))
    if assessment.fits in ("no", "borderline") and 2 * assessment.peak.parts()["inputs"] > assessment.peak.size:
        found.append("Data is most of the peak. Keep it on the CPU, and move one batch at a time.")
    return found


def _larger_cards(assessment: Assessment, closest: Attempt) -> str:
    names, needed = " + ".join(closest.names), closest.assessment.needed["high"]
    text = "No combination of remedies fits this card."
    least, roomy = smallest_with_room(needed), smallest_with_room(assessment.needed["high"])
    if least != roomy or roomy is None:
        batch = f" at a batch of {closest.batch.size}" if closest.batch else ""
        room = f"for which `{least.name}` has room" if least else "which is more than any one card has"
        text += f" With {names}{batch}, it needs {size_text(needed)}, {room}."
    return f"{text} `{roomy.name}` has room for it as it is." if roomy else text
