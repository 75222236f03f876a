"""Which loader trains, and which others keep their batch when its batch is changed."""

from __future__ import annotations

from memlint.runtime.recording import Loader, Recording


def training_loader(recording: Recording) -> Loader | None:
    """A loop that calls `next` trains outside any pass over a loader. None if its batch size is not known."""
    passes = [each for each in recording.passes.values() if each.loader is not None]
    trained = [each.loader for each in passes if each.trains]
    candidates = [*trained, *recording.drawn_to_train, *(each.loader for each in passes), *recording.drawn_from]
    found = candidates[0] if candidates else None
    return found if found is not None and found.batch_size is not None else None


def fixed_loaders(recording: Recording) -> list[Loader]:
    """Those with the training loader's size are taken to share its setting, and follow it."""
    training = training_loader(recording)
    used = [*(each.loader for each in recording.passes.values() if each.loader is not None), *recording.drawn_from]
    return [each for each in dict.fromkeys(used) if training and each.own_batch_size != training.own_batch_size]
