"""Searches a data set for its largest samples, and puts together the batches that they can be in."""

from __future__ import annotations

import heapq
import importlib
import itertools
import math
import random
import sys
from collections import Counter
from collections.abc import Iterator
from typing import Any

from torch.utils.data import BatchSampler, SequentialSampler, Subset, TensorDataset

from .. import internals
from ..channel import Channel
from ..protocol import Request
from ..trace import Gap, Line, Scanned, place_text
from ..tracker import Tracker
from .measures import SAVED_BY_SKIMMING, extents, size_of

_MOST_INDICES, _MOST_ELEMENTS = 2_000_000, 2**27
_MOST_SAMPLES, _MOST_EVEN_SAMPLES, _MOST_EVEN_IMAGES = 100_000, 20_000, 2_000
_SMALLEST_IMAGE, _MOST_COLUMNS = 28 * 28, 16
_CANDIDATES, _SPOT_CHECKS, _FEWEST_SAMPLES = 32, 500, 64
_FEWEST_AT_A_CAP = 5
"""So many samples of the largest size show that longer ones are truncated to it."""


class WorstBatches:
    def __init__(self, request: Request, tracker: Tracker, channel: Channel) -> None:
        self._request, self._tracker, self._channel = request, tracker, channel
        self._largest: dict[str, dict[int, Any]] = {}

    def of(self, loader: Any, line: Line | None) -> list[Any]:
        """None where all samples have one size."""
        dataset = loader.dataset
        if type(_unwrapped(dataset)[0]) is TensorDataset:
            return []
        try:
            with internals.untracked(), self._tracker.skimming():
                batches = _index_batches(loader)
                key = f"{type(dataset).__name__} of {len(dataset)} at {place_text(line)}"
                if key not in self._largest:
                    self._largest[key] = self._search(key, dataset, sorted({i for each in batches for i in each}), line)
                largest = self._largest[key]
                chosen = [
                    [largest[i] if i in largest else dataset[i] for i in each]
                    for each in _choose(loader, batches, largest)
                ]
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

    def _search(self, key: str, dataset: Any, indices: list[int], line: Line | None) -> dict[int, Any]:
        """The largest sample by its whole size comes first, then those that are largest in one field."""
        if key in self._request.largest_samples:
            return {each: dataset[each] for each in self._request.largest_samples[key]}
        order = random.Random(0).sample(indices, len(indices))
        ranked = list(dict.fromkeys(_ranked(dataset, indices)))
        leaders: dict[int, tuple[int, int, Any]] = {}
        sizes: list[int] = []
        is_even, elements, skimmed = True, 0, self._tracker.skimmed
        is_ranked = False
        for index in dict.fromkeys([*ranked, *order]):
            sample = dataset[index]
            fields = list(extents(sample)) + _numbers_in(sample)
            for field, size in enumerate([sum(fields), *fields]):
                is_even &= size == leaders.setdefault(field, (size, index, sample))[0]
                if size > leaders[field][0]:
                    leaders[field] = size, index, sample
            sizes.append(sum(fields))
            elements += sizes[-1] * (not _numbers_in(sample))
            most_even = _MOST_EVEN_IMAGES if len(fields) > 2 and sizes[0] >= _SMALLEST_IMAGE else _MOST_EVEN_SAMPLES
            cost = elements - (self._tracker.skimmed - skimmed) * SAVED_BY_SKIMMING
            is_spent = cost > _MOST_ELEMENTS >> is_even and len(sizes) >= _FEWEST_SAMPLES
            if ranked and (is_spent or len(sizes) == len(ranked) + _SPOT_CHECKS):
                is_ranked = _leads(sizes[: len(ranked)], sizes[len(ranked) :])
            if is_ranked or is_spent or len(sizes) >= (most_even if is_even else _MOST_SAMPLES):
                break
        largest = {} if is_even else {index: sample for _, index, sample in leaders.values()}
        if all(size_of(dataset[index]) == size_of(sample) for index, sample in largest.items()):  # not drawn by chance
            self._channel.send(Scanned(key, tuple(largest)))
        if not is_ranked and len(sizes) < len(indices):
            text = f"{len(sizes):,} of the {len(indices):,} samples of the loop at {place_text(line)} were measured"
            if is_even or _is_capped(sizes):
                self._channel.send(Gap(f"{text}, and none of the rest is taken to be larger.", "caveat"))
            else:
                self._channel.send(Gap(f"{text}, and they differ in size. Try it on the largest ones alone.", "doubt"))
        return largest


def _leads(ranked: list[int], drawn: list[int]) -> bool:
    """The ranking tells sizes, as one by labels does not: its samples stand out among those that were drawn."""
    if not drawn:
        return True
    high = sorted(drawn)[len(drawn) * 99 // 100]
    stands_out = max(ranked) > 2 * max(drawn) or sum(each >= high for each in ranked) >= _CANDIDATES // 2
    return stands_out and min(drawn) < max(ranked)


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


def _ranked(dataset: Any, indices: list[int]) -> list[int]:
    """Those whose raw rows are longest, where the rows can be measured without being loaded."""
    inner, inner_index = _unwrapped(dataset)
    found: list[int] = []
    for sizes in _raw_sizes(inner):
        if max(sizes) > min(sizes):
            found += heapq.nlargest(_CANDIDATES, indices, key=lambda each: sizes[inner_index(each)])
    return found


def _unwrapped(dataset: Any) -> tuple[Any, Any]:
    if not isinstance(dataset, Subset):
        return dataset, int
    inner, inner_index = _unwrapped(dataset.dataset)
    return inner, lambda each: inner_index(int(dataset.indices[each]))


def _raw_sizes(dataset: Any) -> Iterator[list[int]]:
    arrow_dataset = getattr(sys.modules.get("datasets"), "Dataset", ())
    for part in (dataset, *getattr(dataset, "__dict__", {}).values()):
        if isinstance(part, arrow_dataset) and len(part) == len(dataset):
            yield from _arrow_sizes(part)
        elif isinstance(part, list | tuple) and len(part) == len(dataset) and not _names_a_file(part[0]):
            yield [size_of(each) + sum(_numbers_in(each)) for each in part]
        elif isinstance(shape := getattr(part, "shape", None), tuple) and part is not dataset:
            yield from _sizes_in_an_index(part, shape, len(dataset))


def _sizes_in_an_index(table: Any, shape: tuple[int, ...], rows: int) -> Iterator[list[int]]:
    """An array or a data frame of lengths, of heights and widths, or of the offsets at which the samples start."""
    if not shape or shape[0] not in (rows, rows + 1) or math.prod(shape[1:]) > _MOST_COLUMNS or len(shape) > 2:
        return
    if hasattr(table, "select_dtypes"):
        table = table.select_dtypes("number").to_numpy()
    if not hasattr(table, "tolist") or str(getattr(table, "device", "cpu")) != "cpu":
        return
    for column in zip(*table.tolist(), strict=True) if len(shape) == 2 else [table.tolist()]:
        if type(column[0]) in (int, float):
            yield [after - before for before, after in itertools.pairwise(column)] if shape[0] > rows else list(column)


def _numbers_in(sample: Any) -> list[int]:
    """Of a sample that only describes its data, such as by a duration, for the collate function to make."""
    values = list(sample.values()) if isinstance(sample, dict) else sample if type(sample) is tuple else [sample]
    is_description = all(type(each) in (int, float, str) for each in values) and (
        len(values) == 1 or float in map(type, values)
    )
    return [round(each * 100) for each in values if is_description and type(each) is not str and abs(each) < 2**40]


def _names_a_file(row: Any) -> bool:
    values = row.values() if isinstance(row, dict) else row[:4] if isinstance(row, list | tuple) else [row]
    return any(isinstance(each, str) and " " not in each and "." in each[-6:] for each in values)


def _arrow_sizes(dataset: Any) -> Iterator[list[int]]:
    compute, types = importlib.import_module("pyarrow.compute"), importlib.import_module("pyarrow.types")
    sizes: dict[str, list[int]] = {}
    for table in dataset.with_format("arrow").iter(10_000):
        for name, column in zip(table.column_names, table.columns, strict=True):
            is_list = types.is_list(column.type) or types.is_large_list(column.type)
            if is_list or types.is_string(column.type) or types.is_large_string(column.type):
                lengths = (compute.list_value_length if is_list else compute.binary_length)(column)
                sizes.setdefault(name, []).extend(lengths.fill_null(0).to_pylist())
    return iter(sizes.values())
