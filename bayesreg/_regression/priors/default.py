"""The default prior on coefficients: a weak g-prior that becomes a ridge when data are scarce.

The rule and its reasons are in the manual's page on priors.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy import ndarray

from bayesreg._inputs.table import IndicatorBlock
from bayesreg._kernels.lapack import factorize_qr, invert_upper
from bayesreg._regression.basis import EPS, compute_triangular_factor
from bayesreg._regression.data import Chunks, RegressionData
from bayesreg._regression.priors.column_summary import ColumnSummary
from bayesreg._regression.priors.normal import CoefficientPrior
lazy from bayesreg._regression.predictor import PredictorSpec

# Effective rows for each column, between which the ridge changes to the g-prior.
MAX_RIDGE_ROW_RATIO, MIN_G_PRIOR_ROW_RATIO = 1.25, 1.75
SEPARATION_SD = 1.25  # in the link's units, for an effect that the likelihood does not bound
SEPARATION_TOLERANCE = 1e-11  # of a column's range


class DefaultPrior(CoefficientPrior):
    """It starts as the g-prior if X is not wide. ``priors/search.py`` fits its variances."""

    spectrum: Spectrum | None = None  # None if there is no g-prior
    separating: Sequence[str] = ()  # the columns whose effects the likelihood does not bound

    def __init__(
        self, spec: PredictorSpec, summary: ColumnSummary, chunks: Chunks, upper: ndarray | None
    ) -> None:
        """``upper`` is the triangular factor of the design in ``chunks``, or None if X is wide."""
        statistics, basis = summary.statistics, summary.basis
        k, p = int(basis.has_intercept), len(basis.scale)
        sd = compute_ridge_sd(summary, spec.blocks)
        super().__init__(np.zeros(p), sd, build_category_factor(p, spec.blocks))
        self.spec, self.df = spec, statistics.observation_count - k
        # With no intercept, the coefficients must also reach the mean of y.
        self.prior_scale = spec.prior_scale + np.abs(spec.initial_intercepts).max() * (not k)
        varies = ~(statistics.is_constant & basis.has_intercept)
        # Indicators that sum to one span a dimension less, as if the first were the reference.
        means = statistics.mean * varies
        count = varies.sum() - sum(means[b.columns].sum() > 1 - 1e-12 for b in spec.blocks)
        self.variance = self.ridge_scale = self.prior_scale**2 / max(count, 1)
        self.ridge_weight = float(p > 0)
        if upper is None or not varies.any():
            return
        # Shrinking by this factor cancels the first-order inflation of a classifier's estimates.
        # The effects that separate are not inflated, and have their own factor in the prior.
        contrasts = _find_separating_contrasts(summary, spec.blocks)
        self.separating = [spec.names[j] for j in np.unique(np.abs(contrasts).argmax(axis=1))]
        self.shrinkage = 1 + max(count - len(contrasts) - 1, 0) * spec.balance
        adjusted = chunks.derive(summary.leverage_cap) if summary.leverage_cap else chunks
        if spec.group_codes and self.shrinkage > 1:
            factor = self.shrinkage**-0.5
            adjusted = adjusted.derive(_shrink_group_means, spec.group_codes, k, factor)
        size = statistics.observation_count
        if adjusted is not chunks:
            upper = compute_triangular_factor(adjusted, False)[0]
            size = upper[0, 0] ** 2 if k else size
        design = upper[k : k + p, k : k + p] * (varies * sd * basis.scale / math.sqrt(size))
        rounding_error = np.maximum(100 * EPS, spec.eps) * varies * statistics.magnitude * sd
        separation_rows = contrasts * (sd / (SEPARATION_SD * spec.prior_scale))
        self.spectrum = Spectrum.from_factor(design, rounding_error, self.mixing, separation_rows)
        self.set_g_prior(0.0)

    def compute_g_prior_weight(self, information: float = 1.0) -> float:
        """``information`` is the fraction of a normal observation that a row is worth."""
        if self.spectrum is None:
            return 0.0
        excess = information * self.df / max(self.spectrum.rank, 1) - MAX_RIDGE_ROW_RATIO
        return min(max(excess / (MIN_G_PRIOR_ROW_RATIO - MAX_RIDGE_ROW_RATIO), 0.0), 1.0)

    @property
    def category_sd(self) -> float:
        """The sd of the effect of a category that has no rows."""
        is_ridge = self.spectrum is None or self.ridge_weight == 1
        return math.sqrt(2 * self.variance if is_ridge else self.g_variance * self.shrinkage)

    def compute_eta_variance(self, coef: ndarray) -> float:
        """The variance of eta over the rows, with leverage capped, for ``coef`` (copy, column)."""
        assert self.spectrum is not None
        coef = np.linalg.solve(self.spec.class_covariance_factor, coef) if len(coef) > 1 else coef
        return np.sum((coef / self.sd @ self.spectrum.design_factor.T) ** 2) / len(coef)

    def compute_g_variance(self, eta_variance: float) -> float:
        base_sd = 0.8 * self.prior_scale if self.spec.can_separate else self.prior_scale
        return (base_sd**2 + eta_variance) / self.shrinkage

    def set_g_prior(self, eta_variance: float) -> None:
        """Use the weak prior, for a linear predictor whose variance over the rows is given."""
        assert self.spectrum is not None
        self.g_variance, self.ridge_weight = self.compute_g_variance(eta_variance), 0.0
        null_variance = self.g_variance * self.shrinkage / 2
        self.g_variances = self.spectrum.compute_g_prior_variances(self.g_variance, null_variance)
        self.mixing, self.variance = self.spectrum.build_factor(self.g_variances), 1.0

    def set_ridge(self) -> None:
        """Use a ridge, whose ``variance`` is then to be fitted."""
        self.mixing = build_category_factor(len(self.sd), self.spec.blocks)
        self.variance, self.ridge_weight = self.ridge_scale, 1.0

    def blend_priors(self, g_prior_weight: float) -> None:
        """Use the weighted geometric mean of the last g-prior and the present ridge."""
        if self.spectrum is not None and g_prior_weight:
            self.ridge_weight = 1 - g_prior_weight
            variances = self.g_variances**g_prior_weight * self.variance**self.ridge_weight
            self.mixing, self.variance = self.spectrum.build_factor(variances), 1.0


def _shrink_group_means(
    data: RegressionData, group_codes: Sequence[ndarray], intercept_count: int, factor: float
) -> RegressionData:
    """Only contrasts within groups are inflated, so those between groups keep the weak prior."""
    design, counts = data.designs[-1].copy(), data.observation_counts
    for codes, column in itertools.product(group_codes, design[intercept_count:]):
        means = np.bincount(codes, column * counts) / np.maximum(np.bincount(codes, counts), 1e-300)
        column -= (1 - factor) * means[codes]
    return replace(data, designs=(design,))


def compute_ridge_sd(summary: ColumnSummary, blocks: Sequence[IndicatorBlock]) -> ndarray:
    """Each coefficient's sd under a ridge of variance one: the inverse of its column's scale."""
    statistics, basis = summary.statistics, summary.basis
    below, above = statistics.mean - statistics.minimum, statistics.maximum - statistics.mean
    # The variance reaches this bound only if a column has two values (Bhatia and Davis, 2000).
    is_binary = (summary.sd**2 > (1 - 1e-6) * below * above) & basis.has_intercept
    scale = np.where(summary.is_rare, _compute_step_sizes(summary) / 2, summary.sd)
    scale = np.where(is_binary, (below + above) / 2, scale)
    is_constant = statistics.is_constant & basis.has_intercept
    scale = np.where(is_constant | (scale == 0), basis.scale, scale)
    for block in blocks:
        scale[block.columns] = 0.5
    return 1 / scale


def _compute_step_sizes(summary: ColumnSummary) -> ndarray:
    """For a column that is mostly at one end of its range, the typical distance of the rest."""
    statistics = summary.statistics
    below, above = statistics.mean - statistics.minimum, statistics.maximum - statistics.mean
    distance = np.minimum(below, above)
    return np.divide(summary.sd**2, distance, out=np.zeros_like(distance), where=distance > 0)


def build_category_factor(column_count: int, blocks: Sequence[IndicatorBlock]) -> ndarray | None:
    """A factor of the ridge's correlations, under which all categories are exchangeable."""
    if not blocks:
        return None
    factor = np.eye(column_count)
    for block in blocks:
        # The effects are independent, so their differences from the reference correlate at 1/2.
        shared = (math.sqrt(1 + block.size) - 1) / block.size * block.has_reference
        factor[block.columns, block.columns] = (np.eye(block.size) + shared) / math.sqrt(2)
    return factor


def _find_separating_contrasts(summary: ColumnSummary, blocks: Sequence[IndicatorBlock]) -> ndarray:
    """The changes in eta, as rows over the coefficients, that the likelihood does not bound.

    Those are the effects of a category that lacks some outcome, and of a column if some outcome
    occurs only at one end of its range.
    """
    statistics, means = summary.statistics, summary.event_means
    tolerance = SEPARATION_TOLERANCE * (statistics.maximum - statistics.minimum)
    is_at_extreme = np.minimum(means - statistics.minimum, statistics.maximum - means) < tolerance
    separates, contrasts = is_at_extreme.any(axis=0) & ~statistics.is_constant, []
    for block in blocks:
        separates[block.columns] = False
        coding = np.eye(block.size + block.has_reference, block.size)
        proportions = np.vstack([statistics.mean[block.columns], means[:, block.columns]])
        with_reference = np.column_stack([proportions, 1 - proportions.sum(axis=1)])
        is_absent = with_reference < SEPARATION_TOLERANCE
        lacks_outcome = (is_absent[1:].any(axis=0) & ~is_absent[0])[: len(coding)]
        contrasts.append(np.zeros((lacks_outcome.sum(), len(separates))))
        contrasts[-1][:, block.columns] = coding[lacks_outcome] - proportions[0]
    steps = np.diag(_compute_step_sizes(summary))[separates]
    return np.vstack([steps, *contrasts])


@dataclass(frozen=True)
class Spectrum:
    """The axes along which both the ridge and the g-prior have independent coordinates.

    The coefficients are ``ridge_sd * (axes @ u)``. Under a ridge, u has equal variances, and
    ``eta_sd * u`` are the coefficients of whitened columns.
    """

    design_factor: ndarray
    axes: ndarray
    eta_sd: ndarray  # zero where the columns are collinear
    separation_rows: ndarray  # more rows of the precision's factor, over u

    @classmethod
    def from_factor(
        cls,
        design_factor: ndarray,
        rounding_error: ndarray,
        category_factor: ndarray | None,
        separation_rows: ndarray,
    ) -> Spectrum:
        """Every argument is over the coefficients divided by ``ridge_sd``.

        ``design_factor`` is a factor of the columns' covariance.
        """
        coded = design_factor if category_factor is None else design_factor @ category_factor
        _, singular, directions = np.linalg.svd(coded)
        axes = directions.T if category_factor is None else category_factor @ directions.T
        is_null = singular <= rounding_error @ np.abs(axes) + 100 * EPS * singular[0]
        return cls(design_factor, axes, np.where(is_null, 0, singular), separation_rows @ axes)

    @property
    def rank(self) -> int:
        return int(np.count_nonzero(self.eta_sd))

    def compute_g_prior_variances(self, variance: float, null_variance: float) -> ndarray:
        """The variances of u, if each whitened coefficient has ``variance``."""
        variances = np.full(len(self.eta_sd), null_variance)
        return np.divide(variance, self.eta_sd**2, out=variances, where=self.eta_sd > 0)

    def build_factor(self, variances: ndarray) -> ndarray:
        """A covariance factor of the coefficients over ``ridge_sd``, from the variances of u."""
        sd = np.sqrt(variances)
        if not len(self.separation_rows):
            return self.axes * sd
        precision_factor = factorize_qr(np.vstack([self.separation_rows * sd, np.eye(len(sd))]))
        return self.axes * sd @ invert_upper(precision_factor)
