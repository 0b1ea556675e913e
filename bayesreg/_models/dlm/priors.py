"""The standardization of a dynamic linear model, and its priors in standardized units."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy import ndarray

from bayesreg._inputs.arguments import check_prior
from bayesreg._inputs.table import Columns, IndicatorBlock
from bayesreg._kernels.scale_prior import compute_log_priors
from bayesreg._models.dlm.filtering import InitialPrior, KalmanFilter, condition_directions
from bayesreg._models.dlm.layout import Standardization, StateLayout
from bayesreg._models.time_series.periods import TimeSeries
from bayesreg._regression.auxiliary import compute_mean_and_sd, rescale_prior_coefficients
from bayesreg._regression.priors.default import build_category_factor
from bayesreg.priors import (
    Beta,
    Exponential,
    Gamma,
    GaussianPrior,
    HalfCauchy,
    MultivariateNormal,
    Normal,
    PositivePrior,
    ShrinkagePrior,
    _ScaleMixture,
)

INITIAL_PRIOR_SD = 5.0  # of the default priors on the initial states, in sds of y
HARMONIC_PRIOR_SD = 2.0  # in sds of y; no amplitude in a whole cycle can exceed sqrt(2) of those
TOTAL_DRIFT_SD = 0.5  # of coefficients and seasons over the series, in sds of y; chosen by coverage
DAMPING_SHAPES = (9.0, 1.0)  # of the default beta prior
MAX_DAMPED_SLOPE_SD = 1e4  # in sds of y; the filter's covariance holds this prior
ZERO_COLUMN_DRIFT_FACTOR = 1e-4  # no data truncate the half-Cauchy tail of an all-zero column
SIGMA_FLOOR = 1e-10  # in sds of y
DAMPED_SIGMA_FLOOR = 1e-6  # in the slope's prior sds, whose rounding error stays in the filter
CONSTANT_RTOL = 1e-14  # a column with a smaller range, relative to its magnitude, is constant
MIN_RELATIVE_RANGE = 1e-6  # below this, the filter cannot separate a column from the intercept


@dataclass(frozen=True)
class DynamicModel:
    """A dynamic linear model with its data. The arrays are in standardized units."""

    series: TimeSeries
    layout: StateLayout
    scaling: Standardization
    priors: dict[str, Any]
    filter: KalmanFilter
    sd_priors: ndarray  # the coefficients of the priors on sigma and on the states' sds
    df_prior: ndarray | None  # likewise, if df is estimated
    damping_shapes: tuple[float, float] | None
    static_mean: ndarray
    static_precision: ndarray  # under a shrinkage prior, that of a ridge to start from
    mixture: _ScaleMixture | None  # of the constant columns, in the user's units
    is_diffuse: bool  # whether an initial state has a default prior, or a wider one

    def compute_log_priors(self, points: ndarray) -> ndarray:
        """Of the log sds and the damping, at a sampler's ``points``."""
        log_sds = np.ascontiguousarray(points[:, : len(self.sd_priors)])
        values = compute_log_priors(self.sd_priors, log_sds)
        if self.damping_shapes is None:
            return values
        a, b = self.damping_shapes
        return values + b * points[:, -1] - (a + b) * np.logaddexp(0, points[:, -1])


def build_dynamic_model(
    series: TimeSeries,
    layout: StateLayout,
    columns: Columns,
    arguments: Mapping[str, Any],
    harmonic_sds: ndarray | None = None,
) -> DynamicModel:
    """Resolve the priors among the estimator's ``arguments``, and standardize them.

    ``harmonic_sds``, in sds of y, replace those of the default prior on the harmonics.
    """
    X, y = series.X[series.observed], series.y[series.observed]
    center, y_scale = compute_mean_and_sd(y, np.ones(len(y)))
    if is_centered := layout.has_intercept or layout.has_level:
        drifting = layout.drifting_columns
        _check_column_origins(X[:, drifting], [columns.names[j] for j in drifting])
    else:
        center, y_scale = 0.0, math.hypot(center, y_scale)
    x_scales = np.sqrt(np.einsum("ij,ij->j", X, X) / len(X))
    scaling = Standardization(center, y_scale, np.where(x_scales > 0, x_scales, 1.0))
    priors: dict[str, Any] = {}

    def resolve_prior(name: str, kind: Any, build_default: Any) -> None:
        prior = arguments.get(name)
        priors[name] = build_default() if prior is None else check_prior(prior, name, kind)

    def build_coef_prior(indices: list[int]) -> MultivariateNormal:
        blocks = columns.find_indicator_blocks(indices)
        return _build_coef_prior(X[:, indices], y_scale, is_centered, blocks)

    sd, span = INITIAL_PRIOR_SD * y_scale, int(np.ptp(series.observed)) + 1
    if is_centered:
        resolve_prior("intercept_prior", GaussianPrior, lambda: Normal(center, sd))
    slope_sd = (layout.is_damped and _compute_rms_change(y)) or y_scale
    if layout.has_slope:
        resolve_prior("slope_prior", GaussianPrior, lambda: Normal(0.0, slope_sd))
    if X.size:
        kinds = GaussianPrior, ShrinkagePrior
        resolve_prior("coef_prior", kinds, lambda: build_coef_prior(list(range(X.shape[1]))))
    mixture = None
    if isinstance(priors.get("coef_prior"), ShrinkagePrior):
        mixture = _resolve_shrinkage(
            priors, X[:, list(layout.static_columns)], scaling, is_centered
        )
        if layout.coef_count:
            priors["drifting_coef_prior"] = build_coef_prior(layout.drifting_columns)
    if layout.season_count:  # exchangeable effects with a sum of zero
        cov = sd**2 * (np.eye(layout.season_count) - 1 / (layout.season_count + 1))
        resolve_prior("season_prior", GaussianPrior, lambda: MultivariateNormal(0.0, cov))
    if layout.periods:
        harmonics = layout.harmonics
        sds = HARMONIC_PRIOR_SD / np.where(harmonics.is_drifting, 1, harmonics.numbers)
        sds = y_scale * (sds if harmonic_sds is None else harmonic_sds)
        resolve_prior("season_prior", GaussianPrior, lambda: Normal(0.0, sds))
    has_default = any(arguments.get(name) is None for name in priors)
    resolve_prior("sigma_prior", PositivePrior, lambda: Exponential(y_scale))
    floor = max(SIGMA_FLOOR * y_scale, layout.is_damped * DAMPED_SIGMA_FLOOR * slope_sd)
    if layout.has_student_noise and arguments["sigma_prior"] is None:
        floor = max(floor, _compute_tie_floor(y))
    rows = [priors["sigma_prior"]._build_coefficients(1, "sigma_prior", floor)]
    if sd_count := sum(layout.sd_counts.values()):
        name, drifting_X = "state_sd_prior", X[:, layout.drifting_columns]
        resolve_prior(
            name, PositivePrior, lambda: _build_drift_prior(layout, scaling, drifting_X, y, span)
        )
        rows.append(priors[name]._build_coefficients(sd_count, name))
    df_prior = damping_shapes = None
    if layout.is_damped:
        resolve_prior("damping_prior", Beta, lambda: Beta(*DAMPING_SHAPES))
        damping_shapes = priors["damping_prior"]._get_shapes("damping_prior")
    if layout.has_student_noise and not layout.fixed_df:
        resolve_prior("df_prior", PositivePrior, lambda: Gamma(2.0, 0.1))
        df_prior = priors["df_prior"]._build_coefficients(1, "df_prior")
    if is_centered and X.size and arguments["intercept_prior"] is None:
        priors["intercept_at"] = X.mean(axis=0)
    sd_priors = rescale_prior_coefficients(np.vstack(rows), scaling.compute_sd_scales(layout))
    initial, static_mean, static_precision = build_initial_prior(priors, layout, scaling)
    widest = max(np.linalg.norm(initial.directions, axis=0).max(), initial.slope_sd)
    kalman_filter = KalmanFilter(layout, *scaling.transform(series.X, series.y), initial)
    return DynamicModel(
        series, layout, scaling, priors, kalman_filter, sd_priors, df_prior, damping_shapes,
        static_mean, static_precision, mixture, has_default or widest > INITIAL_PRIOR_SD,
    )  # fmt: skip


def _resolve_shrinkage(
    priors: dict[str, Any], X: ndarray, scaling: Standardization, is_centered: bool
) -> _ScaleMixture:
    """Fill in the defaults of ``coef_prior``, which applies to the constant columns ``X``."""
    if not X.size:
        raise ValueError(
            f"`coef_prior`={priors['coef_prior']!r} is a shrinkage prior, which needs constant "
            "coefficients, but every column drifts. Set `drifting=[]`, or list those that do."
        )
    size = np.sqrt(np.mean(X**2, axis=0))
    sd = X.std(axis=0) if is_centered else size
    reference = scaling.y_scale / np.where(sd > CONSTANT_RTOL * size, sd, np.where(size, size, 1))
    prior = priors["coef_prior"]._resolve_defaults(reference, len(X), False, "coef_prior")
    priors["coef_prior"] = prior
    return prior._build_mixture(X.shape[1], "coef_prior")


def _compute_rms_change(y: ndarray) -> float:
    changes = np.diff(y)
    return math.sqrt(changes @ changes / max(len(changes), 1))


def _compute_tie_floor(y: ndarray) -> float:
    """Under t noise, tied values alone can be fitted exactly. See ``StudentTFamily``."""
    steps = np.diff(np.unique(y))
    return steps.min() / 20 * math.sqrt(len(y) / 2) if 0 < len(steps) < len(y) - 1 else 0.0


def _check_column_origins(X: ndarray, names: list[str]) -> None:
    """Reject a column whose range is negligible relative to its distance from zero."""
    ranges, size = np.ptp(X, axis=0), np.abs(X).max(axis=0)
    for j in np.flatnonzero((ranges > CONSTANT_RTOL * size) & (ranges < MIN_RELATIVE_RANGE * size)):
        raise ValueError(
            f"`X`'s column {names[j]!r} varies by only {ranges[j]:.3g} around {X[0, j]:.3g}, so "
            "its drifting coefficient is confounded with the intercept. Subtract its mean."
        )


def _build_drift_prior(
    layout: StateLayout, scaling: Standardization, X: ndarray, y: ndarray, span: int
) -> HalfCauchy:
    """Scale to the drift over ``span`` periods. The heavy tail allows fast, reverting changes."""
    sds = np.full(sum(layout.sd_counts.values()), TOTAL_DRIFT_SD / math.sqrt(span))
    # In n unit steps, a level's values get a variance of n / 6, or of n^3 / 30 from its slope.
    sds[: layout.has_level] = math.sqrt(6 / span)
    sds[layout.has_level :][: layout.has_slope] = math.sqrt(30 / span**3)
    if layout.is_damped:  # a step of the slope moves the level by 1 / (1 - damping) in all
        sds[1] = max(sds[1], sds[0] * DAMPING_SHAPES[1] / sum(DAMPING_SHAPES))
    if layout.periods:
        sds[-1] /= math.sqrt(layout.harmonics.numbers[layout.harmonics.is_drifting].max())
    sds = np.minimum(sds, _compute_rms_change(y) / scaling.y_scale or 1.0)
    # Divide by sqrt(coef_count) to keep the coefficients' total prior drift variance fixed.
    factors = np.where(X.any(axis=0), 1 / math.sqrt(X.shape[1] or 1), ZERO_COLUMN_DRIFT_FACTOR)
    sds[layout.has_level + layout.has_slope :][: layout.coef_count] *= factors
    return HalfCauchy(sds * scaling.compute_sd_scales(layout)[1:])


def _build_coef_prior(
    X: ndarray, y_scale: float, is_centered: bool, blocks: list[IndicatorBlock]
) -> MultivariateNormal:
    """A ridge plus a g-prior, which allows the large effects of nearly collinear columns."""
    size = np.abs(X).max(axis=0)
    design = X - X[0] - (X - X[0]).mean(axis=0) if is_centered else X
    sd = np.sqrt(np.einsum("ij,ij->j", design, design) / len(X))
    sd = np.where(sd > CONSTANT_RTOL * size, sd, np.where(size > 0, size, 1.0))
    for block in blocks:
        sd[block.columns] = 0.5  # that of a balanced indicator, whatever the category's frequency
    coding = build_category_factor(len(sd), blocks)
    design = design / sd if coding is None else design / sd @ coding
    eigenvalues, axes = np.linalg.eigh(design.T @ design / len(X))
    variances = 1 + np.where(eigenvalues > 1e-12, 1 / np.maximum(eigenvalues, 1e-12), 0)
    axes = axes if coding is None else coding @ axes
    factor = axes * np.sqrt(variances) * (INITIAL_PRIOR_SD / 2 * y_scale / sd[:, None])
    return MultivariateNormal(0.0, factor @ factor.T)


def build_initial_prior(
    priors: Mapping[str, Any], layout: StateLayout, scaling: Standardization
) -> tuple[InitialPrior, ndarray, ndarray]:
    """Return the first states' prior given the static coefficients, and their mean and precision.

    The joint prior has the static coefficients first, and then the states.
    """
    p, size = layout.static_count, layout.static_count + layout.state_count
    static, drifting = list(layout.static_columns), layout.drifting_columns
    scales = np.append(scaling.compute_static_scales(layout), scaling.compute_state_scales(layout))
    mean, factor = np.zeros(size), np.diag(scales)
    coefs = np.empty(len(scaling.x_scales), int)
    coefs[static], coefs[drifting] = range(len(static)), p + np.r_[layout.coefs]
    seasons = np.arange(p + layout.coefs.stop, size)
    if layout.periods:
        order = np.argsort(layout.harmonics.is_drifting, kind="stable").argsort()
        seasons = np.append(np.arange(len(static), p), seasons)[order]
    else:  # the states are season[0], and then the earlier effects, oldest first
        seasons = seasons[-np.arange(len(seasons))]
    blocks = {"intercept_prior": [p], "slope_prior": [p + 1], "coef_prior": coefs}
    blocks |= {"drifting_coef_prior": coefs[drifting], "season_prior": seasons}
    for name, block in blocks.items():
        if isinstance(priors.get(name), GaussianPrior):
            mean[block], part = priors[name]._get_mean_and_factor(len(block), name)
            factor[np.ix_(block, block)] = np.diag(part) if part.ndim == 1 else part
    mean[p] -= scaling.center
    if "intercept_at" in priors:  # the intercept's prior is on the mean of y at that row of X
        mean[p] -= priors["intercept_at"] @ mean[coefs]
        factor[p] -= priors["intercept_at"] @ factor[coefs]
    mean, directions, slope_sd = mean / scales, factor.T / scales, 0.0
    if layout.is_damped:
        slope_sd, directions[p + 1, p + 1] = float(directions[p + 1, p + 1]), 0
        if slope_sd > MAX_DAMPED_SLOPE_SD:
            raise ValueError(
                f"With `trend='damped'`, the scale of `slope_prior` must be at most "
                f"{MAX_DAMPED_SLOPE_SD * scaling.y_scale:.3g}, or 10,000 sd(y). Lower it."
            )
    precision, couplings, directions = condition_directions(directions, p)
    couplings, directions = np.ascontiguousarray(couplings), np.ascontiguousarray(directions)
    initial = InitialPrior(mean[p:] - mean[:p] @ couplings, directions, couplings, slope_sd)
    return initial, mean[:p], precision
