"""A regression's data, in chunks. Every pass over the data is a sum over them."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy import ndarray
from scipy import sparse

from bayesreg._analysis.criteria import compute_checksum
from bayesreg._inference.context import SamplerContext
from bayesreg._kernels.family import Kernel
from bayesreg._kernels.simd import likelihood as likelihood_kernel
from bayesreg._regression.auxiliary import compute_mean_and_sd
from bayesreg._runtime.threads import split_range

CHUNK_ENTRY_COUNT = 2**19
MAX_CHUNK_ROWS = 16384
MAX_DENSIFIED_ENTRIES = 2**20  # entries up to which a sparse X is faster dense
MEDIAN_SAMPLE_SIZE = 1000  # rows of y in a sample for its median
ZERO_EXPOSURE_OFFSET = -1000.0  # its exponential is exactly zero


@dataclass(frozen=True)
class RowInputs:
    """What a family needs of each row besides X and y."""

    trials: ndarray | None = None
    family_values: ndarray | None = None  # such as known noise sds
    offset: ndarray | None = None  # added to the first predictor
    missing_name: str | None = None  # of an input that ``fit`` had, and that was not given

    def get_values(self, rows: slice | ndarray) -> ndarray | None:
        """The trials, or else the family's values."""
        if name := self.missing_name:
            raise ValueError(
                f"The model was fitted with `{name}`, so this needs it. Pass `{name}=`."
            )
        values = self.family_values if self.trials is None else self.trials
        return None if values is None else values[rows]


@dataclass(frozen=True)
class RegressionData:
    X: Any  # (n, p) in the user's units: an ndarray or a CSR array
    y: ndarray
    response_statistics: ndarray  # see `Family.compute_response_statistics`
    weights: ndarray
    trials: ndarray | None = None
    offset: ndarray | None = None  # added to the first predictor
    designs: tuple[Any, ...] = ()  # each predictor's working columns, (d, n); see `Basis`
    censoring: ndarray | None = None  # see `Family.describe_censoring`

    @classmethod
    def from_inputs(
        cls, X: Any, y: ndarray, weights: ndarray | None, inputs: RowInputs, family: Any
    ) -> tuple[RegressionData, ndarray | slice]:
        """The rows that have a positive weight and exposure, and their indices."""
        weights = np.ones(len(y)) if weights is None else weights
        if inputs.offset is not None:
            weights = weights * (inputs.offset > ZERO_EXPOSURE_OFFSET)
        row_values = inputs.get_values(slice(None))
        outcomes = family.summarize_outcome(y), family.compute_response_statistics(y, row_values)
        censoring = family.describe_censoring(y, row_values)
        data = cls(X, *outcomes, weights, inputs.trials, inputs.offset, censoring=censoring)
        if weights.all():
            return data, slice(None)
        return data.take(rows := np.flatnonzero(weights)), rows

    @property
    def observation_counts(self) -> ndarray:
        """The number of observations in each row: its weight times its trials."""
        return self.weights if self.trials is None else self.weights * self.trials

    @property
    def is_censored(self) -> bool:
        """Whether some row has unequal bounds, or a delayed entry."""
        if self.censoring is None:
            return False
        lower, upper, entry = self.censoring.T
        return bool((lower != upper).any() or entry.any())

    def take(self, rows: slice | ndarray) -> RegressionData:
        fields = {k: v[rows] for k, v in vars(self).items() if v is not None and k != "designs"}
        designs = [design[:, rows] for design in self.designs]
        contiguous = tuple(z if sparse.issparse(z) else np.ascontiguousarray(z) for z in designs)
        return replace(self, designs=contiguous, **fields)

    def split(self, n_predictors: int) -> list[RegressionData]:
        """Split the rows into chunks that fit the processor's cache."""
        n, p = self.X.shape
        per_row = self.X.nnz // n if sparse.issparse(self.X) else p
        size = CHUNK_ENTRY_COUNT // (n_predictors * (per_row + 1 + 4 * n_predictors))
        size = min(max(size // 256, 1) * 256, MAX_CHUNK_ROWS)
        return [self] if n <= size else [self.take(part) for part in split_range(n, size)]

    def build_likelihood(self, kernel: Kernel) -> likelihood_kernel.Likelihood:
        return likelihood_kernel.Likelihood(
            kernel, self.designs, self.y, self.response_statistics, self.weights, self.offset
        )

    def evaluate(self, kernel: Kernel, eta: ndarray, log_parameters: ndarray) -> ndarray:
        """The kernel's log densities (point, row), at eta (point, predictor, row)."""
        return kernel.evaluate_pointwise(self.y, self.response_statistics, eta, log_parameters)[0]

    def get_designs(self, n_predictors: int) -> list[Any]:
        """The design of each predictor: a multinomial's copies share one."""
        return [*self.designs, *self.designs[-1:] * (n_predictors - len(self.designs))]

    def compute_eta(self, point: ndarray, n_predictors: int) -> ndarray:
        """The linear predictors (predictor, n) at one point."""
        eta, start = np.empty((n_predictors, len(self.y))), 0
        for k, design in enumerate(self.get_designs(n_predictors)):
            eta[k] = point[start : start + design.shape[0]] @ design
            start += design.shape[0]
        if self.offset is not None:
            eta[0] += self.offset
        return eta

    # The statistics that default priors need. `ClusterChunks` has the same methods.

    @property
    def shape(self) -> tuple[int, int]:
        return self.X.shape

    @property
    def nonunit_weights(self) -> ndarray | None:
        return None if (self.weights == 1).all() else self.weights

    def sum(self, function: Callable[..., tuple[Any, ...]], *args: Any) -> Any:
        return function(self, *args)

    def derive(self, function: Callable[..., RegressionData], *args: Any) -> RegressionData:
        return function(self, *args)

    def compute_checksum(self) -> int:
        censoring = self.censoring if self.is_censored else None
        return compute_checksum(self.y, self.trials, self.nonunit_weights, censoring)

    def compute_mean_and_sd(self) -> tuple[float, float]:
        return compute_mean_and_sd(self.y, self.weights)

    def sum_events_and_exposure(self) -> tuple[float, float]:
        """The sum of y, and that of the trials or exposures."""
        exposure = 1.0 if self.offset is None else np.exp(self.offset)
        return self.weights @ self.y, (self.observation_counts * exposure).sum()

    def sample_y(self) -> ndarray:
        return self.y[:: len(self.y) // MEDIAN_SAMPLE_SIZE + 1]

    def find_distinct_y(self) -> ndarray:
        return np.unique(self.y)


def to_dense(matrix: Any) -> ndarray:
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def sum_elementwise(results: Iterable[tuple[Any, ...]]) -> tuple[Any, ...]:
    """The elementwise sum of tuples, in order."""
    results = iter(results)
    totals = next(results)
    for result in results:
        totals = tuple(total + part for total, part in zip(totals, result, strict=True))
    return totals


class Chunks:
    """Chunks of data in this process. Their sizes never depend on the number of threads."""

    def __init__(self, items: Iterable[RegressionData], context: SamplerContext) -> None:
        self.items, self.context = list(items), context

    @classmethod
    def split(cls, data: RegressionData, context: SamplerContext, n_predictors: int = 1) -> Chunks:
        size = math.prod(data.shape)
        if sparse.issparse(data.X) and (size <= MAX_DENSIFIED_ENTRIES or 3 * data.X.nnz > size):
            data = replace(data, X=data.X.toarray())
        return cls(data.split(n_predictors), context)

    def map(self, function: Callable[..., Any], *args: Any, stage: str = "") -> Iterator[Any]:
        """``function(data, *args)`` for each chunk, in order."""
        return self.context.map(lambda data: function(data, *args), self.items, stage)

    def sum(self, function: Callable[..., tuple[Any, ...]], *args: Any, stage: str = "") -> Any:
        """The elementwise sum of the tuples that ``function`` returns."""
        return sum_elementwise(self.map(function, *args, stage=stage))

    def derive(self, function: Callable[..., RegressionData], *args: Any) -> Chunks:
        """New chunks, ``function(data, *args)`` of these."""
        return Chunks(self.map(function, *args), self.context)

    def split_for_threads(self) -> Chunks:
        """Split into enough chunks for all threads. Only per-row results are unaffected."""
        if len(self.items) >= 4 * self.context.n_threads or self.context.n_threads == 1:
            return self
        chunks = [data.take(rows) for data in self.items for rows in split_range(len(data.y), 512)]
        return Chunks(chunks, self.context)

    def get_single(self) -> RegressionData | None:
        """The only chunk, if there is just one and it is in this process."""
        return self.items[0] if len(self.items) == 1 else None
