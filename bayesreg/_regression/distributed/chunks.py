"""Chunks that stay on a Dask cluster. Only what a pass returns comes back to this process."""

import math
import zlib
from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy import ndarray
from scipy import sparse

from bayesreg._analysis.criteria import compute_checksum
from bayesreg._inference.context import SamplerContext
from bayesreg._inputs.partitions import build_task, compute
from bayesreg._regression.data import MEDIAN_SAMPLE_SIZE, Chunks, RegressionData, sum_elementwise
from bayesreg._runtime.threads import single_threaded_blas, split_range

FAN_IN = 8  # fixed, so that rounding doesn't depend on which worker finishes first
MAX_DISTINCT_VALUES = 2**16

Call = tuple[Callable[..., Any], tuple[Any, ...]]  # a function, and its trailing arguments


@dataclass
class Source:
    """The validated partitions, as dicts of ``RegressionData``'s fields, which Dask can size."""

    tasks: Sequence[Any]
    lengths: Sequence[int]  # none is zero
    n_columns: int
    n_predictors: int
    is_weighted: bool  # whether any weight differs from one
    passes: int  # over the data, so far


class ClusterChunks(Chunks):
    """The cluster holds one copy of the data; each pass applies the ``steps`` again."""

    def __init__(self, source: Source, context: SamplerContext, steps: Sequence[Call] = ()) -> None:
        self.source, self.context, self.steps = source, context, steps

    def map(self, function: Callable[..., Any], *args: Any, stage: str = "") -> Iterator[Any]:
        """``function(data, *args)`` for each whole partition, in order."""
        task = build_task(_apply_to_partition, self.steps, (function, args))
        return iter(self._run(map(task, self.source.tasks)))

    def sum(self, function: Callable[..., tuple[Any, ...]], *args: Any, stage: str = "") -> Any:
        return self.reduce(sum_elementwise, _sum_chunks, function, args)

    def reduce(
        self, combine: Callable[[list[Any]], Any], function: Callable[..., Any], *args: Any
    ) -> Any:
        """Each partition's ``function(chunks, first_row, *args)``, combined in a fixed tree."""
        leaf = build_task(_apply_to_chunks, self.steps, self.source.n_predictors, (function, args))
        offsets = (np.cumsum(self.source.lengths) - self.source.lengths).tolist()
        tasks = list(map(leaf, self.source.tasks, offsets, strict=True))
        while len(tasks) > FAN_IN:
            tasks = [build_task(combine)(tasks[part]) for part in split_range(len(tasks), FAN_IN)]
        return combine(self._run(tasks))

    def _run(self, tasks: Any) -> list[Any]:
        self.source.passes += 1
        return deepcopy(compute(tasks))  # see `_align_fields`

    def derive(self, function: Callable[..., RegressionData], *args: Any) -> ClusterChunks:
        return ClusterChunks(self.source, self.context, (*self.steps, (function, args)))

    def get_single(self) -> None:
        return None

    @property
    def shape(self) -> tuple[int, int]:
        return sum(self.source.lengths), self.source.n_columns

    def compute_checksum(self) -> int:
        """Combine the partitions' CRCs into that of all rows in one array."""
        checksum = 0
        for column in zip(*self.map(_compute_checksums, self.source.is_weighted), strict=True):
            if any(is_needed for *_, is_needed in column):
                for part, byte_count, _ in column:
                    checksum = zlib.crc32_combine(checksum, part, byte_count)
        return checksum

    def compute_mean_and_sd(self) -> tuple[float, float]:
        weights, means, squares = np.array(list(self.map(_compute_moments))).T
        mean = means[0] + weights @ (means - means[0]) / weights.sum()
        variance = (squares.sum() + weights @ (means - mean) ** 2) / weights.sum()
        return mean, math.sqrt(variance) or abs(mean) or 1.0

    def sample_y(self) -> ndarray:
        return self.reduce(np.concatenate, _sample_y, self.shape[0] // MEDIAN_SAMPLE_SIZE + 1)

    def find_distinct_y(self) -> ndarray:
        """Only the lowest values, which suffice to detect the resolution of y."""
        return self.reduce(_merge_distinct, _find_distinct_y)


Data = RegressionData | ClusterChunks


def _align_fields(fields: dict[str, Any]) -> RegressionData:
    """Copy deserialised arrays: they may be unaligned, which changes how sums round."""

    def align(field: Any) -> Any:
        values = np.asarray(field.data if sparse.issparse(field) else field)
        return field if values.flags.aligned else deepcopy(field)

    return RegressionData(**{name: align(field) for name, field in fields.items()})


def _apply_steps(data: RegressionData, steps: Sequence[Call]) -> RegressionData:
    for function, args in steps:
        data = function(data, *args)
    return data


def _apply_to_partition(steps: Sequence[Call], call: Call, fields: dict[str, Any]) -> Any:
    data, steps, (function, args) = _align_fields(fields), deepcopy(steps), deepcopy(call)
    with single_threaded_blas():
        return function(_apply_steps(data, steps), *args)


def _apply_to_chunks(
    steps: Sequence[Call], n_predictors: int, call: Call, fields: dict[str, Any], first_row: int
) -> Any:
    data, steps, (function, args) = _align_fields(fields), deepcopy(steps), deepcopy(call)
    chunks = (_apply_steps(chunk, steps) for chunk in data.split(n_predictors))
    # A sampler tries points at which the sums overflow, and checks the result.
    with single_threaded_blas(), np.errstate(invalid="ignore", over="ignore"):
        return function(chunks, first_row, *args)


def _sum_chunks(
    chunks: Iterator[RegressionData], first_row: int, function: Callable[..., Any], args: Any
) -> Any:
    return sum_elementwise(function(data, *args) for data in chunks)


def _compute_checksums(data: RegressionData, is_weighted: bool) -> list[tuple[int, int, bool]]:
    """Each column's CRC, its size in bytes, and whether this partition needs it in the checksum."""
    columns = data.y, data.trials, data.weights, data.censoring
    pairs = zip(columns, [True, True, is_weighted, data.is_censored], strict=True)
    return [(compute_checksum(x), 8 * x.size, is_needed) for x, is_needed in pairs if x is not None]


def _compute_moments(data: RegressionData) -> tuple[float, float, float]:
    mean = data.compute_mean_and_sd()[0]
    return data.weights.sum(), mean, data.weights @ (data.y - mean) ** 2


def _sample_y(chunks: Iterator[RegressionData], first_row: int, step: int) -> ndarray:
    return np.concatenate([data.y for data in chunks])[-first_row % step :: step].copy()


def _find_distinct_y(chunks: Iterator[RegressionData], first_row: int) -> ndarray:
    return _merge_distinct([data.y for data in chunks])


def _merge_distinct(parts: list[ndarray]) -> ndarray:
    return np.unique(np.concatenate(parts))[:MAX_DISTINCT_VALUES].copy()
