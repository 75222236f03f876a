"""Searches a data set for its largest samples, and puts together the batches that they can be in."""

from __future__ import annotations

import heapq
import itertools
import random
from collections import Counter
from typing import Any

from torch.utils.data import BatchSampler, Dataset, SequentialSampler, Subset, TensorDataset, default_collate

from .. import internals
from ..channel import Channel
from ..protocol import Request
from ..trace import Gap, Line, Scanned, place_text
from ..tracker import Tracker
from . import ranking
from .measures import SAVED_BY_SKIMMING, extents, numbers_in, size_of

_MOST_INDICES, _MOST_ELEMENTS = 2_000_000, 2**27
_MOST_ELEMENTS_TO_FINISH = 2**31
"""Worth spending on samples that differ, if that measures them all."""
_MOST_SAMPLES, _MOST_EVEN_SAMPLES, _MOST_EVEN_IMAGES = 100_000, 20_000, 2_000
_SMALLEST_IMAGE = 28 * 28
_SPOT_CHECKS, _FEWEST_SAMPLES = 500, 64
_FEWEST_AT_A_CAP = 5
"""So many samples of the largest size show that longer ones are truncated to it."""
_ALSO_IN_PART = "Other data sets were measured in part too."


class WorstBatches:
    def __init__(self, request: Request, tracker: Tracker, channel: Channel) -> None:
        self._request, self._tracker, self._channel = request, tracker, channel
        self._largest: dict[str, dict[int, Any]] = {}
        self._has_measured_a_part = False

    def of(self, loader: Any, line: Line | None) -> list[Any]:
        """None where all samples have one size."""
        dataset = loader.dataset
        if type(_unwrapped(dataset)) is TensorDataset:
            return []
        try:
            with internals.untracked(), self._tracker.skimming():
                batches = _index_batches(loader)
                key = f"{type(dataset).__name__} of {len(dataset)} at {place_text(line)}"
                if key not in self._largest:
                    self._largest[key] = self._search(key, loader, sorted({i for each in batches for i in each}), line)
                largest = self._largest[key]
                picked = _choose(loader, batches, largest)
                if _gives_only_batches(dataset):
                    return [internals.fetch(loader, each) for each in picked]
                chosen = [[largest[i] if i in largest else dataset[i] for i in each] for each in picked]
            return [loader.collate_fn(each if loader.batch_sampler is not None else each[0]) for each in chosen]
        except Exception as error:  # it may work only in a worker, or take keys that are no numbers
            cause = f"{type(error).__name__}: {error}".partition("\n")[0]
            self._channel.send(
                Gap(
                    f"The data at {place_text(line)} could not be searched for its largest sample ({cause}).",
                    "doubt",
                )
            )
            return []

    def _search(self, key: str, loader: Any, indices: list[int], line: Line | None) -> dict[int, Any]:
        """The largest sample by its whole size comes first, then those that are largest in one field."""
        dataset, may_make_data = loader.dataset, loader.collate_fn is not default_collate
        if key in self._request.largest_samples:
            return {each: _sample(dataset, each) for each in self._request.largest_samples[key]}
        order = random.Random(0).sample(indices, len(indices))
        ranked = list(dict.fromkeys(ranking.ranked(dataset, indices)))
        leaders: dict[int, tuple[int, int, Any]] = {}
        sizes: list[int] = []
        is_even, elements, skimmed = True, 0, self._tracker.skimmed
        is_ranked = False
        for index in dict.fromkeys([*ranked, *order]):
            sample = _sample(dataset, index)
            numbers = numbers_in(sample) if may_make_data else []
            fields = [*extents(sample), *numbers]
            for field, size in enumerate([sum(fields), *fields]):
                is_even &= size == leaders.setdefault(field, (size, index, sample))[0]
                if size > leaders[field][0]:
                    leaders[field] = size, index, sample
            sizes.append(sum(fields))
            elements += sizes[-1] * (not numbers)
            most_even = _MOST_EVEN_IMAGES if len(fields) > 2 and sizes[0] >= _SMALLEST_IMAGE else _MOST_EVEN_SAMPLES
            cost = elements - (self._tracker.skimmed - skimmed) * SAVED_BY_SKIMMING
            can_finish = len(indices) <= _MOST_SAMPLES and cost * len(indices) <= _MOST_ELEMENTS_TO_FINISH * len(sizes)
            is_spent = cost > _MOST_ELEMENTS >> is_even and len(sizes) >= _FEWEST_SAMPLES
            is_spent &= is_even or not can_finish
            if ranked and (is_spent or len(sizes) == len(ranked) + _SPOT_CHECKS):
                is_ranked = ranking.leads(sizes[: len(ranked)], sizes[len(ranked) :])
            if is_ranked or is_spent or len(sizes) >= (most_even if is_even else _MOST_SAMPLES):
                break
        largest = {} if is_even else {index: sample for _, index, sample in leaders.values()}
        is_by_chance = any(size_of(_sample(dataset, index)) != size_of(sample) for index, sample in largest.items())
        if not is_by_chance:
            self._channel.send(Scanned(key, tuple(largest)))
        if not is_ranked and len(sizes) < len(indices):
            text = f"{len(sizes):,} of the {len(indices):,} samples of the loop at {place_text(line)} were measured"
            if is_even or _is_capped(sizes):
                text = (
                    _ALSO_IN_PART
                    if self._has_measured_a_part
                    else f"{text}, and none of the rest is taken to be larger."
                )
                self._has_measured_a_part = True
                self._channel.send(Gap(text, "caveat"))
            else:
                self._channel.send(Gap(f"{text}, and they differ in size. Try it on the largest ones alone.", "doubt"))
        return largest


def _gives_only_batches(dataset: Any) -> bool:
    return getattr(type(dataset), "__getitem__", Dataset.__getitem__) is Dataset.__getitem__


def _sample(dataset: Any, index: int) -> Any:
    return dataset.__getitems__([index]) if _gives_only_batches(dataset) else dataset[index]


def _is_capped(sizes: list[int]) -> bool:
    (_, at_most), (_, below) = heapq.nlargest(2, [*Counter(sizes).items(), (-1, 0)])
    return at_most >= max(_FEWEST_AT_A_CAP, 3 * below)


def _index_batches(loader: Any) -> list[list[int]]:
    batches = ([each] for each in loader.sampler) if loader.batch_sampler is None else loader.batch_sampler
    found, count = [], 0
    for batch in batches:
        found.append([int(each) for each in batch])
        if (count := count + len(batch)) >= _MOST_INDICES:
            break
    return found


def _choose(loader: Any, batches: list[list[int]], largest: dict[int, Any]) -> list[list[int]]:
    if not largest:
        return []
    batcher = getattr(loader.batch_sampler, "batch_sampler", loader.batch_sampler)
    if type(batcher) is BatchSampler and not isinstance(batcher.sampler, SequentialSampler):  # any may meet any
        return [[*largest, *(each for each in batches[0] if each not in largest)][: len(batches[0])]]
    holding = [next(each for each in batches if index in each) for index in itertools.islice(largest, 3)]
    fullest = [max(batches, key=len)] if len({len(each) for each in batches[:-1]}) > 1 else []
    return [list(each) for each in dict.fromkeys(map(tuple, [*holding, *fullest]))]


def _unwrapped(dataset: Any) -> Any:
    return _unwrapped(dataset.dataset) if isinstance(dataset, Subset) else dataset
