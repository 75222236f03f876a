"""Ranks a data set's samples by the rows or lengths that it keeps, without loading any."""

from __future__ import annotations

import heapq
import importlib
import itertools
import math
import sys
from collections.abc import Iterator
from typing import Any

from torch.utils.data import ConcatDataset, Subset

from .measures import numbers_in, size_of

_CANDIDATES, _MOST_COLUMNS = 32, 16


def ranked(dataset: Any, indices: list[int]) -> list[int]:
    """Those whose raw rows are longest."""
    if isinstance(dataset, Subset):
        outer = {int(dataset.indices[each]): each for each in indices}
        return [outer[each] for each in ranked(dataset.dataset, list(outer))]
    if isinstance(dataset, ConcatDataset):
        spans = zip(dataset.datasets, itertools.pairwise([0, *dataset.cumulative_sizes]), strict=True)
        parts = [(part, start, [i - start for i in indices if start <= i < end]) for part, (start, end) in spans]
        return [start + each for part, start, own in parts if own for each in ranked(part, own)]
    columns = (sizes for sizes in _raw_sizes(dataset) if max(sizes) > min(sizes))
    return [each for sizes in columns for each in heapq.nlargest(_CANDIDATES, indices, key=sizes.__getitem__)]


def leads(of_ranked: list[int], of_drawn: list[int]) -> bool:
    """The ranking tells sizes, as one by labels does not: its samples stand out among those that were drawn."""
    if not of_drawn:
        return True
    high = sorted(of_drawn)[len(of_drawn) * 99 // 100]
    stands_out = max(of_ranked) > 2 * max(of_drawn) or sum(each >= high for each in of_ranked) >= _CANDIDATES // 2
    return stands_out and min(of_drawn) < max(of_ranked)


def _raw_sizes(dataset: Any) -> Iterator[list[int]]:
    arrow_dataset = getattr(sys.modules.get("datasets.arrow_dataset"), "Dataset", ())
    for part in (dataset, *getattr(dataset, "__dict__", {}).values()):
        if isinstance(part, arrow_dataset) and len(part) == len(dataset):
            yield from _arrow_sizes(part)
        elif isinstance(part, list | tuple) and len(part) == len(dataset) and not _names_a_file(part[0]):
            yield [size_of(each) + sum(numbers_in(each)) for each in part]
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
