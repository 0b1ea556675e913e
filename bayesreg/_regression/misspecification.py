"""Quick checks, at the posterior mean, for a likelihood that is grossly wrong for the data.

Each needs a departure that is both large and far beyond chance, so a correct model is rarely
flagged. They look at a bounded sample of the rows, with few NumPy calls.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy import ndarray

from bayesreg._analysis.distribution import Distribution
from bayesreg._regression.data import Chunks, RegressionData, to_dense
from bayesreg._regression.links import IDENTITY, LOG
from bayesreg._regression.model import WorkingDraws, WorkingModel
from bayesreg._regression.terms.smooth_check import describe_limited_smooth

MAX_SAMPLE_ROWS = 2000
MAX_SAMPLE_ENTRIES = 2**15  # of X
MEAN_DRAW_COUNT = 100  # of a chain, for the posterior mean
MIN_Z_SCORE = 4.0
MIN_DISPERSION = 1.6  # of the squared residuals to the model's variance; 90% intervals cover 81%
VARIANCE_OFFSET = 0.5  # keeps a single count in a row with a tiny mean from dominating
MIN_EXCESS_ZEROS = 0.05  # as a fraction of the rows
MIN_CHI_SQUARE = 12.0  # of a column's correlation with the residuals' sizes
MIN_NOISE_RATIO = 2.5  # of the mean absolute residuals in two ranges of a column
MIN_NOISE_ROWS = 40
MAX_NOISE_COLUMNS = 2000
MIN_ROWS_PER_PARAMETER = 3  # with fewer, the residuals' sizes reflect their leverages
NOISE_BIN_COUNT = 4
MIN_SPLINE_VALUES = 10


class MisspecificationWarning(UserWarning):
    """The data contradict the model's likelihood, so its intervals can't be trusted.

    ``fit`` emits it for overdispersed counts, excess zeros, strongly unequal noise, and variation
    that is too fine for a smooth's default basis. Its message names the estimator or term to use.
    """


def check_specification(model: WorkingModel, draws: WorkingDraws, row_count: int) -> list[Warning]:
    """Return the warning to emit, if any.

    ``draws`` must still be in working coordinates. ``row_count`` is that before rows are merged.
    """
    if type(model.likelihood.chunks) is not Chunks:  # on a cluster it would cost a pass
        return []
    if any(data.is_censored for data in model.likelihood.chunks.items):  # bounds have no residuals
        return []
    with np.errstate(all="ignore"):
        check_noise = partial(_check_noise, row_count=row_count)
        check_outcome = check_noise if model.family.link is IDENTITY else _check_counts
        message = _check_smooths(model, draws) or check_outcome(model, draws)
    return [MisspecificationWarning(message)] if message else []


def _sample_rows(
    model: WorkingModel, draws: WorkingDraws, row_count: int
) -> tuple[list[RegressionData], ndarray, ndarray]:
    """Evenly spaced observations of each chunk, their eta (predictor, row), and the parameters."""
    chunks, samples = model.likelihood.chunks.items, []
    step = max(sum(data.weights.sum() for data in chunks) / row_count, 1)
    rows: slice | ndarray = slice(None)
    for data in chunks:
        if step > 1 or data.nonunit_weights is not None:  # a row of weight w is w observations
            ends = np.cumsum(data.weights)
            positions = np.arange(min(step, ends[-1]) / 2, ends[-1], step)
            rows = ends.searchsorted(positions)
            data = replace(data.take(rows), weights=np.ones(len(positions)))
        samples.append(data)
    size = sum(predictor.dim for predictor in model.predictors)
    point = _average_draws(draws.result.draws[0])
    eta = _join([x.compute_eta(point, len(model.predictors)) for x in samples])
    for group, effects in zip(model.groups, draws.effects, strict=True):
        means = _average_draws(effects[:, 0])
        effect = means[:, group.codes[rows]] * group.columns[:, rows]
        eta[group.basis.predictor] += effect.sum(axis=0)
    for smooth, values in zip(model.smooths, draws.smooths, strict=True):
        coef = _average_draws(values.coefs[:, 0]) @ smooth.expansion[values.components]
        eta[smooth.basis.predictor] += smooth.basis.build_splines(samples[0].X) @ coef
    return samples, eta, point[size : size + len(model.auxiliary)]


def _average_draws(draws: ndarray) -> ndarray:
    thinned = draws[:: len(draws) // MEAN_DRAW_COUNT + 1]
    return thinned.sum(axis=0) / len(thinned)


def _join(arrays: list[Any]) -> ndarray:
    """Join the chunks' arrays, whose last axis has the rows."""
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays, axis=-1)


def _check_smooths(model: WorkingModel, draws: WorkingDraws) -> str | None:
    if not any(x.can_saturate for x in model.smooths) or model.predictors[0].copy_count > 1:
        return None
    (data,), eta, log_parameters = _sample_rows(model, draws, MAX_SAMPLE_ROWS)
    return describe_limited_smooth(model, draws, data, eta, log_parameters)


def _check_counts(model: WorkingModel, draws: WorkingDraws) -> str | None:
    has_trials, has_zero_part = model.data.trials is not None, len(model.predictors) > 1
    if not (has_trials or model.family.link is LOG) or (model.auxiliary and has_zero_part):
        return None
    samples, eta, log_parameters = _sample_rows(model, draws, MAX_SAMPLE_ROWS)
    y, weights = _join([x.y for x in samples]), _join([x.weights for x in samples])
    trials = _join([x.trials for x in samples])[None] if has_trials else np.ones((1, 1))
    outcome = model.family.build_distribution(eta[:, None], log_parameters[:, None, None], trials)
    if not outcome.is_discrete or outcome.is_binary():
        return None
    dispersion = None if model.auxiliary else _estimate_overdispersion(outcome, y, weights)
    zeros = None if has_trials or has_zero_part else _describe_excess_zeros(outcome, y, weights)
    if dispersion is None:
        remedy = "ZINBRegressor" if model.auxiliary else "ZIPRegressor"
        return zeros and f"There are excess zeros: {zeros}. Use {remedy} or HurdleRegressor."
    remedy = "NegativeBinomialRegressor"
    if has_zero_part:
        remedy = "ZINBRegressor, or HurdleRegressor(distribution='negative_binomial')"
    message = (
        f"The counts are overdispersed: their variance around the fit is {dispersion:.3g} times "
        "the model's, so its intervals are too narrow. Use "
        f"{'BetaBinomialRegressor' if has_trials else remedy}."
    )
    return (
        f"{message} Also, {zeros}: compare ZINBRegressor and HurdleRegressor." if zeros else message
    )


def _check_noise(model: WorkingModel, draws: WorkingDraws, row_count: int) -> str | None:
    spec = model.predictors[0].spec
    parameter_count = len(spec.names) + sum(group.effect_count for group in model.groups)
    if row_count < max(MIN_NOISE_ROWS, MIN_ROWS_PER_PARAMETER * parameter_count):
        return None
    is_plain = model.family.noise_power == 1 and model.data.response_statistics.ndim == 1
    if not (is_plain and model.auxiliary) or len(spec.names) > MAX_NOISE_COLUMNS:
        return None
    sample_size = min(max(MAX_SAMPLE_ENTRIES // (len(spec.names) + 1), 200), MAX_SAMPLE_ROWS)
    samples, eta, _ = _sample_rows(model, draws, sample_size)
    columns = _join([to_dense(x.X).T for x in samples])
    columns = np.concatenate([columns if spec.columns is None else columns[spec.columns], eta])
    residuals = _join([x.y for x in samples]) - eta[0]
    if residuals @ residuals < 1e-12 * (eta[0] @ eta[0]):  # an exact fit leaves rounding errors
        return None
    assert spec.schema is not None
    indices = range(len(spec.names)) if spec.columns is None else spec.columns
    labels = [spec.schema.labels[spec.schema.sources[k]] for k in indices]
    return _describe_unequal_noise(residuals, columns, [*labels, None])


def _estimate_overdispersion(outcome: Distribution, y: ndarray, weights: ndarray) -> float | None:
    """The ratio of the squared residuals to their expectation, if it is clearly too large."""
    residuals, variance = y - outcome.mean()[0], outcome.variance()[0]
    scaled = weights / (variance + VARIANCE_OFFSET)
    expected = scaled @ variance
    dispersion = scaled @ (residuals * residuals) / expected
    if not dispersion > MIN_DISPERSION:
        return None
    # Wilson and Hilferty's normal score of a chi-square with a Poisson's variance of the squares.
    cube_root_variance = (scaled * scaled) @ (variance * (1 + 2 * variance)) / (9 * expected**2)
    is_clear = math.cbrt(dispersion) - 1 > MIN_Z_SCORE * math.sqrt(cube_root_variance)
    return dispersion if is_clear else None


def _describe_excess_zeros(outcome: Distribution, y: ndarray, weights: ndarray) -> str | None:
    total, observed = weights.sum(), weights @ (y == 0)
    # A Poisson has the fewest zeros for its mean, and that bound is cheap.
    if observed - weights @ np.exp(-outcome.mean()[0]) < MIN_EXCESS_ZEROS * total:
        return None
    probabilities = outcome.cdf(np.zeros(len(y)))[0]
    expected = weights @ probabilities
    sd = np.sqrt((weights * weights) @ (probabilities * (1 - probabilities)))
    # The last term allows for the skewness of a small expected number.
    if not observed - expected > max(
        MIN_EXCESS_ZEROS * total, MIN_Z_SCORE * sd + 2 * weights.max()
    ):
        return None
    return f"{observed / total:.0%} of y is zero, where the model expects {expected / total:.0%}"


def _describe_unequal_noise(
    residuals: ndarray, columns: ndarray, labels: Sequence[Any]
) -> str | None:
    """``columns`` (column, row) holds the candidates; the label of the fitted mean is None."""
    sizes, row_count = np.abs(residuals), len(residuals)
    averaging = np.full(row_count, 1 / row_count)
    np.minimum(sizes, 4 * (sizes @ averaging), out=sizes)  # outliers are not unequal noise
    centered = sizes - sizes @ averaging
    # Correlate the sizes with each column, and with its distance from its mean.
    basis = np.empty((2, *columns.shape))
    np.subtract(columns, (columns @ averaging)[:, None], out=basis[0])
    np.abs(basis[0], out=basis[1])
    basis[1] -= (basis[1] @ averaging)[:, None]
    scores = (basis @ centered) ** 2 / (np.vecdot(basis, basis) + 1e-300)
    threshold = MIN_CHI_SQUARE + 2 * math.log(len(columns))  # for the largest of so many
    if not scores.max() > threshold * (centered @ centered) / row_count:
        return None
    scores = scores.max(axis=0)
    scores[-1] *= 0.8  # a column that is nearly as good as the fitted mean can be named in a term
    best = int(scores.argmax())
    edges = np.quantile(columns[best], np.arange(1, NOISE_BIN_COUNT) / NOISE_BIN_COUNT)
    bins = edges.searchsorted(columns[best]) + edges.searchsorted(columns[best], "right")
    counts = np.bincount(bins)  # a value that spans several quantiles has a bin of its own
    is_large = counts >= max(row_count // (3 * NOISE_BIN_COUNT), 8)
    means = np.bincount(bins, sizes)[is_large] / counts[is_large]
    if not means.max(initial=0) > MIN_NOISE_RATIO * means.min(initial=np.inf):
        return None
    subject, remedy = (
        "the fitted mean",
        "BayesianGamma if y is positive, or " + _format_term("columns"),
    )
    if labels[best] is not None:
        column = repr(labels[best])
        is_continuous = len(np.unique(columns[best])) >= MIN_SPLINE_VALUES
        subject = f"the column {column}"
        remedy = _format_term(column, "Spline") if is_continuous else _format_term(f"[{column}]")
    ratio = means.max() / max(means.min(), 1e-3 * means.max())
    return (
        f"The noise is unequal: the residuals' size varies by a factor of {ratio:.1f} with "
        f"{subject}, so intervals are too narrow in some rows and too wide in others. Check that "
        f"no curve is missing from the mean, then use {remedy}."
    )


def _format_term(columns: str, term: str = "Linear") -> str:
    return f"terms=[{term}({columns}, parameter='sigma')]"
