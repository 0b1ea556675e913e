"""What the default priors need to know about the columns: scales, extreme rows and separation."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy import ndarray

from bayesreg._regression.basis import Basis, ColumnStatistics
from bayesreg._regression.data import Chunks, RegressionData, to_dense
lazy from bayesreg._regression.predictor import PredictorSpec

OutcomeCounter = Callable[[ndarray, ndarray], ndarray]  # see `Family.count_outcomes`

SAMPLE_ENTRY_COUNT, MIN_SAMPLE_ROWS, MAX_SAMPLE_ROWS = 2**20, 128, 1024
MIN_EXTREME_SDS = 4.0  # a column that stays within this many sds of its mean has no extreme value
MIN_EXTREME_MADS = 10.0  # nor has one within this many median absolute deviations of its median
MIN_MAD_SAMPLE_SIZE = 5
LEVERAGE_CAP_MADS = 4.0
MAX_RARE_DISTANCE_SDS = 0.15  # from the mean to the most frequent value of a rarely set column


@dataclass(frozen=True)
class LeverageCap:
    """Weights each row so that it adds no more to a variance than a value at the cap would."""

    columns: ndarray  # of X
    median: ndarray
    mad: ndarray
    max_distance: float  # of any value from its column's median, in MADs

    def __call__(self, data: RegressionData) -> RegressionData:
        distances = np.abs(to_dense(data.X[:, self.columns]) - self.median) / self.mad
        factors = LEVERAGE_CAP_MADS / distances.max(axis=1, initial=LEVERAGE_CAP_MADS)
        return replace(data, weights=data.weights * factors**2)


@dataclass(frozen=True)
class ColumnSummary:
    """Statistics in the user's units. ``sd`` is about zero if there is no intercept."""

    statistics: ColumnStatistics
    basis: Basis
    sd: ndarray
    is_rare: ndarray  # nearly always at its minimum or maximum
    event_means: ndarray  # (outcome, column), for the outcomes that occur
    leverage_cap: LeverageCap | None  # None if no column has extreme values

    @classmethod
    def from_chunks(
        cls, chunks: Chunks, statistics: ColumnStatistics, basis: Basis, spec: PredictorSpec
    ) -> ColumnSummary:
        """The last design of ``chunks`` is that of ``basis``, which has no rotation."""
        column_count = len(statistics.mean)
        locations = [statistics.mean * basis.has_intercept, statistics.minimum, statistics.maximum]
        mean, minimum, maximum = (np.array(locations) - basis.center) / basis.scale
        sample_size = SAMPLE_ENTRY_COUNT // (column_count + 1)
        step = statistics.row_count // min(max(sample_size, MIN_SAMPLE_ROWS), MAX_SAMPLE_ROWS) + 1
        squares, event_sums, event_totals, samples = chunks.sum(
            _summarize_chunk, mean, spec.count_outcomes, step * spec.caps_leverage
        )
        sd = np.sqrt(np.maximum(squares, 0) / statistics.observation_count)
        event_means = event_sums[event_totals > 0] / event_totals[event_totals > 0, None]

        is_rare, leverage_cap = np.zeros(column_count, bool), None
        skewed = np.flatnonzero(np.maximum(maximum - mean, mean - minimum) > MIN_EXTREME_SDS * sd)
        if spec.caps_leverage and len(skewed):
            values = np.hstack([values[skewed] for values, _ in samples])
            weights = np.broadcast_to(np.hstack([weights for _, weights in samples]), values.shape)
            median = _compute_weighted_median(values, weights)
            deviations = np.abs(values - median[:, None])
            weights = weights * (deviations > 0)  # so that a mostly constant column has a scale
            mad = _compute_weighted_median(deviations, weights)
            below, above = median - minimum[skewed], maximum[skewed] - median
            is_near = np.abs(mean[skewed] - median) < MAX_RARE_DISTANCE_SDS * sd[skewed]
            is_rare[skewed] = (np.minimum(below, above) < 1e-14) & is_near
            is_heavy_tailed = np.maximum(below, above) > MIN_EXTREME_MADS * mad
            is_heavy_tailed &= weights.sum(axis=1) >= MIN_MAD_SAMPLE_SIZE
            if is_heavy_tailed.any():
                columns, scale = skewed[is_heavy_tailed], basis.scale[skewed[is_heavy_tailed]]
                center, mad = median[is_heavy_tailed] * scale, mad[is_heavy_tailed]
                max_distance = (np.maximum(below, above)[is_heavy_tailed] / mad).max()
                center += basis.center[columns]
                columns = columns if basis.columns is None else np.take(basis.columns, columns)
                leverage_cap = LeverageCap(columns, center, mad * scale, max_distance)
        event_means = event_means * basis.scale + basis.center
        return cls(statistics, basis, sd * basis.scale, is_rare, event_means, leverage_cap)


def _summarize_chunk(
    data: RegressionData, mean: ndarray, count_outcomes: OutcomeCounter | None, step: int
) -> tuple[ndarray, ndarray, ndarray, list[tuple[ndarray, ndarray]]]:
    design, weights = data.designs[-1], data.observation_counts
    design = design[design.shape[0] - len(mean) :]
    # A column is uncentred only if it is mostly zero, so that no digits cancel.
    squares = (design * design) @ weights - mean * (2 * (design @ weights) - mean * weights.sum())
    counts = np.empty((0, len(weights)))
    if count_outcomes is not None:
        counts = count_outcomes(data.y, data.response_statistics) * data.weights
    samples = [(to_dense(design[:, ::step]), weights[::step])] if step else []
    return squares, (design @ counts.T).T, counts.sum(axis=1), samples


def _compute_weighted_median(values: ndarray, weights: ndarray) -> ndarray:
    """The lower median of each row of ``values``."""
    order, rows = values.argsort(axis=1), np.arange(len(values))
    cumulative = weights[rows[:, None], order].cumsum(axis=1)
    return values[rows, order[rows, (2 * cumulative >= cumulative[:, -1:]).argmax(axis=1)]]
