"""A linear predictor's working design, and the maps between its coordinates and the user's."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, cast

import numpy as np
from numpy import ndarray

from bayesreg._inference.context import SamplerContext
from bayesreg._inputs.arguments import check_prior
from bayesreg._inputs.table import Columns, IndicatorBlock
from bayesreg._kernels.lapack import factorize_qr
from bayesreg._regression.basis import Basis, ColumnStatistics, compute_triangular_factor
from bayesreg._regression.data import Chunks
from bayesreg._regression.naming import ClassCoding
from bayesreg._regression.priors.column_summary import ColumnSummary, LeverageCap, OutcomeCounter
from bayesreg._regression.priors.default import DefaultPrior
from bayesreg._regression.priors.independent import INDEPENDENT_PRIORS, convert_row, tabulate_prior
from bayesreg._regression.priors.named import NamedPrior
from bayesreg._regression.priors.normal import CoefficientPrior
from bayesreg._regression.priors.shrinkage import ShrinkageCoefficientPrior
from bayesreg._runtime.limits import check_factorization_size, check_size
from bayesreg.priors import (
    GaussianPrior,
    MultivariateNormal,
    Normal,
    PositivePrior,
    ShrinkagePrior,
    TruncatedNormal,
)


@dataclass(frozen=True)
class PredictorSpec:
    """A predictor's specification. A prior of None is the default, built from the last fields."""

    has_intercept: bool
    intercept_prior: Any
    coef_prior: Any
    initial_intercepts: ndarray  # a typical eta for each copy; a multinomial has one per free class
    prior_scale: float  # a large change in eta
    blocks: Sequence[IndicatorBlock] = ()
    count_outcomes: OutcomeCounter | None = None  # None if the outcome can't separate
    caps_leverage: bool = False  # whether the likelihood can discount a row with extreme values
    balance: float = 0.0  # of the classes, from 0 to 1: how far sampling noise inflates estimates
    group_codes: Sequence[ndarray] = ()  # each row's level of each grouping factor
    intercept_sd: float = 5.0  # in units of `prior_scale`
    columns: list[int] | None = None  # of X; None for all
    eps: ndarray | float = 2.0**-52  # the precision in which those columns arrived
    shift: float = 0.0  # subtracted from y, and so from the intercept
    prefix: str = ""  # of the names of its arguments and parameters
    names: Sequence[str] = ()  # of its columns
    schema: Columns | None = None  # of X, in which a prior by name finds its columns
    classes: ClassCoding | None = None
    intercept_index: int | None = None  # of the auxiliary coordinate that replaces the intercept
    has_prior_at_zero: bool = False  # whether that coordinate is eta at X = 0, or at the mean of X

    @property
    def copy_count(self) -> int:
        return len(self.initial_intercepts)

    @cached_property
    def class_covariance_factor(self) -> ndarray:
        """By default all classes are exchangeable, so their contrasts correlate at 1/2."""
        return np.linalg.cholesky(0.5 + 0.5 * np.eye(self.copy_count))

    @property
    def can_separate(self) -> bool:
        return self.count_outcomes is not None

    @property
    def has_independent_intercept(self) -> bool:
        return self.has_intercept and isinstance(self.intercept_prior, INDEPENDENT_PRIORS)


class Predictor:
    """The working design, and the log prior in its coordinates, -|factor @ theta - shift|^2 / 2.

    theta holds, for each copy in turn, the working intercept and coefficients. With more columns
    than rows, these span only the row space of X, and the null space is drawn from the prior.
    """

    prior: CoefficientPrior
    leverage_cap: LeverageCap | None = None
    _row_space: ndarray | None = None  # an orthonormal basis after whitening, if X is wide

    def __init__(self, spec: PredictorSpec, chunks: Chunks, with_y: bool = False) -> None:
        """Afterwards ``self.chunks`` has the design, and ``qr_factor`` its triangular factor."""
        self.spec, self.copy_count, self.is_default = spec, spec.copy_count, spec.coef_prior is None
        self.has_shrinkage = isinstance(spec.coef_prior, ShrinkagePrior)
        self._named = spec.coef_prior if isinstance(spec.coef_prior, NamedPrior) else None
        self._independent = self._named.independent if self._named else {}
        self.has_independent_priors = bool(self._independent) or spec.has_independent_intercept
        self.statistics = ColumnStatistics.from_chunks(chunks, spec.columns)
        self._center, self._constant = self.statistics.mean, self._find_constant_combination()
        n, p = self.statistics.row_count, len(self._center)
        if self.has_shrinkage:
            subject = f"A shrinkage prior's dense copy of {p:,} columns"
            check_size(2 * n * p, subject, "Use fewer rows or columns.")
        else:
            check_factorization_size(p if self._keeps_null_space else n, p, self.copy_count)
        has_intercept = spec.has_intercept or self._constant is not None
        is_centered = has_intercept and not spec.has_independent_intercept  # that holds at X = 0
        self.basis = Basis.from_statistics(
            self.statistics, spec.columns, has_intercept, is_centered
        )
        self.chunks = chunks.derive(self.basis.append_design)
        if self.has_shrinkage:  # never rotated: the prior depends on the axes
            self.prior = ShrinkageCoefficientPrior(spec, self._summarize_columns())
            self.spec = replace(spec, coef_prior=self.prior.resolved)
        else:
            self._factorize_design(chunks, with_y)
        if spec.intercept_index is not None:
            self._drop_intercept(chunks, with_y)
        self.dim = self.copy_count * self.basis.dim

    @property
    def _keeps_null_space(self) -> bool:
        """Whether a wide X's row space and null space are dependent under the prior."""
        return bool(self._independent or (self._named and self.copy_count > 1))

    def _drop_intercept(self, chunks: Chunks, with_y: bool) -> None:
        """Leave it to an auxiliary coordinate. The coefficients keep the prior that they have."""
        self.spec = replace(self.spec, has_intercept=False)
        center = self._center * (not self.spec.has_prior_at_zero)
        self.basis = replace(self.basis, has_intercept=False, center=center)
        self.chunks = chunks.derive(self.basis.append_design)
        if isinstance(self.prior, ShrinkageCoefficientPrior):
            self.prior.basis = self.basis
        elif self.basis.dim:
            self.qr_factor = compute_triangular_factor(self.chunks, with_y)[0]

    def _factorize_design(self, chunks: Chunks, with_y: bool) -> None:
        """Set the normal prior and ``qr_factor``, and rotate a wide or ill-conditioned design."""
        spec, k, p = self.spec, int(self.basis.has_intercept), len(self._center)
        upper, is_conditioned = None, False
        if p <= self.statistics.row_count + 1 or self._keeps_null_space:
            upper, is_conditioned = compute_triangular_factor(self.chunks, with_y)
        if self.is_default:
            self.prior = DefaultPrior(spec, self._summarize_columns(), self.chunks, upper)
        else:
            if spec.caps_leverage and spec.has_intercept and spec.intercept_prior is None:
                self._summarize_columns()
            name = f"{spec.prefix}coef_prior"
            self.prior = self._named or CoefficientPrior.from_argument(spec.coef_prior, p, name)
        if upper is None:
            rotation = self._find_row_space(chunks)
        elif not is_conditioned and self.statistics.is_dense is None and p:
            rotation, free = np.eye(p), np.setdiff1d(np.arange(p), list(self._independent))
            rotation[np.ix_(free, free)] = np.linalg.svd(upper[k : k + p, k + free])[2].T
        else:
            self.qr_factor = upper
            return
        self.basis = replace(self.basis, rotation=rotation)
        self.chunks = chunks.derive(self.basis.append_design)
        self.qr_factor = compute_triangular_factor(self.chunks, with_y)[0]

    def _find_constant_combination(self) -> ndarray | None:
        """With no intercept, coefficients that add one to every eta: they need its wide prior."""
        statistics, combination = self.statistics, np.zeros(len(self.statistics.mean))
        if self.spec.has_intercept or not self.is_default:
            return None
        if block := next((b for b in self.spec.blocks if not b.has_reference), None):
            combination[block.columns] = 1
        elif len(constant := np.flatnonzero(statistics.is_constant & (statistics.magnitude > 0))):
            combination[constant[0]] = 1 / statistics.mean[constant[0]]
        return combination if combination.any() else None

    def _summarize_columns(self) -> ColumnSummary:
        """Also set ``_center``, the value of X at which the default intercept prior holds."""
        summary = ColumnSummary.from_chunks(self.chunks, self.statistics, self.basis, self.spec)
        self.leverage_cap = summary.leverage_cap
        if self.leverage_cap:
            capped = self.chunks.derive(self.leverage_cap)
            self._center = ColumnStatistics.from_chunks(capped, self.spec.columns).mean
        return summary

    def _find_row_space(self, chunks: Chunks) -> ndarray:
        """Return the rotation onto the span of the rows and their centre, after whitening."""
        basis, prior = self.basis, self.prior
        rows = np.vstack([basis.center[None], *chunks.map(basis.center_rows)]) * prior.sd
        rows = rows if prior.mixing is None else rows @ prior.mixing
        order = np.argsort(-np.abs(rows).max(axis=0))  # keeps QR accurate in the small columns
        self._row_space = np.empty(rows.shape[::-1])
        self._row_space[order] = np.linalg.qr(rows.T[order])[0]
        return (prior.unwhiten(self._row_space.T) * basis.scale).T

    def _resolve_intercept_prior(self) -> tuple[ndarray, float, ndarray]:
        """Each copy's mean, the sd, and the value of X at which that prior holds."""
        spec, name = self.spec, f"{self.spec.prefix}intercept_prior"
        if spec.intercept_prior is None or spec.has_independent_intercept or not spec.has_intercept:
            return spec.initial_intercepts, spec.intercept_sd * spec.prior_scale, self._center
        prior: Normal = check_prior(spec.intercept_prior, name, (Normal, *INDEPENDENT_PRIORS))
        loc, sd = prior._get_mean_and_factor(1, name)
        return np.full(self.copy_count, loc[0]), sd[0], np.zeros_like(self.statistics.mean)

    def build_unscaled_prior(self) -> tuple[ndarray, ndarray, ndarray]:
        """``factor`` and ``shift`` at variance one, and which rows ``variance`` divides.

        The intercepts' rows come first.
        """
        basis, k = self.basis, int(self.basis.has_intercept)
        r = basis.dim - k
        rows, shift = np.zeros((r, k + r)), self.prior.whiten(self.prior.mean)
        if self._row_space is None:
            rows[:, k:] = self.prior.whiten(basis.to_original_scale(np.eye(r))).T
        else:
            rows[:, k:], shift = np.eye(r), shift @ self._row_space
        shift = np.broadcast_to(shift, (self.copy_count, r))
        is_coupled = self._named.is_default if self._named else self.is_default
        blocks = [self._expand_to_copies(rows, shift, is_coupled)]
        if k:
            blocks.insert(0, self.build_intercept_prior())
        factor, shifts = (np.concatenate(each) for each in zip(*blocks, strict=True))
        return factor, shifts, (np.arange(self.dim) >= k * self.copy_count) & self.is_default

    def build_intercept_prior(self) -> tuple[ndarray, ndarray]:
        """The part of ``factor`` and ``shift`` that is the intercepts' prior."""
        basis, (loc, sd, point) = self.basis, self._resolve_intercept_prior()
        reference = (point - basis.center) / basis.scale
        row = np.append(1, reference if basis.rotation is None else reference @ basis.rotation)
        loc = (loc[:, None] - self.spec.shift) / sd
        return self._expand_to_copies(row[None] / sd, loc, self.spec.intercept_prior is None)

    def _expand_to_copies(
        self, rows: ndarray, shifts: ndarray, is_coupled: ndarray | bool
    ) -> tuple[ndarray, ndarray]:
        """``is_coupled`` marks the rows whose copies correlate; the others' are independent."""
        if self.copy_count == 1:
            return rows, shifts[0]
        inverse = np.linalg.inv(self.spec.class_covariance_factor)
        mask = np.reshape(is_coupled, (-1, 1))
        factor = np.kron(inverse, rows * mask) + np.kron(np.eye(self.copy_count), rows * ~mask)
        return factor, np.where(is_coupled, inverse @ shifts, shifts).ravel()

    def build_prior(self) -> tuple[ndarray, ndarray]:
        """``factor`` and ``shift`` at the present ``variance``."""
        factor, shift, is_scaled = self.build_unscaled_prior()
        factor[is_scaled] /= math.sqrt(self.prior.variance)
        return factor, shift

    def list_independent_priors(self) -> list[tuple[int, int, ndarray]]:
        """For each such coefficient, its index in theta, the row of ``factor`` that approximates
        its prior, and that prior in working units."""
        spec, basis, entries = self.spec, self.basis, []
        k, p = int(basis.has_intercept), len(basis.scale)
        for copy in range(self.copy_count):
            if spec.has_independent_intercept:
                (row,) = tabulate_prior(spec.intercept_prior, 1, f"{spec.prefix}intercept_prior")
                entries.append((copy * basis.dim, copy, convert_row(row, 1.0, spec.shift)))
            for j, row in self._independent.items():
                indices = copy * basis.dim + k + j, k * self.copy_count + copy * p + j
                entries.append((*indices, convert_row(row, basis.scale[j])))
        return entries

    @property
    def has_bounds(self) -> bool:
        return any(np.isfinite(row[-2:]).any() for *_, row in self.list_independent_priors())

    def build_start(self) -> ndarray:
        """A point with a typical eta in every row."""
        point = np.zeros((self.copy_count, self.basis.dim))
        if self.basis.has_intercept:
            point[:, 0] = self.spec.initial_intercepts - self.spec.shift
        return point.ravel()

    def to_original_scale(self, theta: ndarray) -> ndarray:
        """From (..., dim) to the user's units (..., copies, 1 + p), the intercept first.

        The component in a wide X's null space is zero; see ``add_null_space_draws``.
        """
        basis, k = self.basis, int(self.basis.has_intercept)
        flat = theta.reshape(math.prod(theta.shape[:-1]) * self.copy_count, basis.dim)
        out = np.empty((len(flat), 1 + len(basis.scale)))
        out[:, 1:] = coef = basis.to_original_scale(flat[:, k:])
        out[:, 0] = (flat[:, 0] + self.spec.shift if k else 0) - coef @ basis.center
        if self._constant is not None:
            out[:, 1:] += out[:, :1] * self._constant
            out[:, 0] = 0
        return out.reshape(*theta.shape[:-1], self.copy_count, -1)

    def add_null_space_draws(self, coef: ndarray, context: SamplerContext) -> None:
        """Add to ``coef`` (chain, draw, copies, p) the prior's draws in X's null space."""
        if self._row_space is None:
            return
        for rng, chain in zip(context.chain_rngs, coef, strict=True):
            whitened = rng.standard_normal(chain.shape) * math.sqrt(self.prior.variance)
            if self.is_default and self.copy_count > 1:
                whitened = self.spec.class_covariance_factor @ whitened
            whitened = whitened.reshape(-1, chain.shape[-1]) + self.prior.whiten(self.prior.mean)
            whitened -= whitened @ self._row_space @ self._row_space.T
            chain += self.prior.unwhiten(whitened).reshape(chain.shape)

    def compute_coef_prior(self) -> tuple[ndarray, ndarray]:
        """The mean of the user's coefficients, and their sds or a factor of their covariance."""
        sd = self.prior.sd * math.sqrt(self.prior.variance)
        if self.prior.mixing is None and self._constant is None:
            return self.prior.mean, sd
        factor = np.diag(sd) if self.prior.mixing is None else sd[:, None] * self.prior.mixing
        if self._constant is None:
            return self.prior.mean, factor
        loc, scale, center = self._resolve_intercept_prior()
        factor -= np.outer(self._constant, center @ factor)
        mean = np.outer(loc, self._constant).squeeze(0 if self.copy_count == 1 else ())
        return mean, factorize_qr(np.vstack([factor.T, scale * self._constant])).T

    def _order_by_class(self, means: ndarray) -> ndarray:
        """From a value for each copy to a contrast with the reference for each other class."""
        classes = cast(ClassCoding, self.spec.classes)
        return np.delete(classes.expand(means[None, None])[0, 0], classes.reference, axis=0)

    def build_normal_prior(self, mean: ndarray, factor: ndarray) -> GaussianPrior:
        """From the results of ``compute_coef_prior``, or from some of their coefficients."""
        loc = (self._order_by_class(mean) if mean.ndim == 2 else mean) if mean.any() else 0.0
        if factor.ndim == 1:
            return Normal(loc, factor)
        return MultivariateNormal(loc, factor @ factor.T)

    def describe_default_prior(self) -> dict[str, Any]:
        assert isinstance(self.prior, DefaultPrior)
        details: dict[str, Any] = {"ridge_weight": self.prior.ridge_weight}
        if self.spec.blocks:
            details["category_sd"] = self.prior.category_sd
        if self.prior.separating:
            details["separating"] = self.prior.separating
        return details

    def describe_priors(self) -> dict[str, Any]:
        """The resolved priors by argument name, for ``priors_``."""
        spec, priors = self.spec, {"coef_prior": self.spec.coef_prior}
        if self._named:
            priors |= self._named.description
        elif self.is_default:
            priors["coef_prior"] = self.build_normal_prior(*self.compute_coef_prior())
            priors |= self.describe_default_prior()
        if spec.has_intercept and spec.intercept_prior is not None:
            priors["intercept_prior"] = spec.intercept_prior
        elif spec.has_intercept:
            loc, scale, priors["intercept_at"] = self._resolve_intercept_prior()
            priors["intercept_prior"] = Normal(
                self._order_by_class(loc) if self.copy_count > 1 else float(loc[0]), scale
            )
        elif spec.intercept_index is not None:
            priors["intercept_at"] = self.basis.center
        return {spec.prefix + name: prior for name, prior in priors.items()}


def build_predictor(spec: PredictorSpec, chunks: Chunks, with_y: bool) -> Predictor:
    """Validate ``coef_prior``. A shrinkage prior on no columns becomes the default."""
    if not isinstance(spec.coef_prior, NamedPrior | None):
        kinds = GaussianPrior, ShrinkagePrior, PositivePrior, TruncatedNormal
        check_prior(spec.coef_prior, f"{spec.prefix}coef_prior", kinds)
    if isinstance(spec.coef_prior, ShrinkagePrior) and spec.columns == []:
        spec = replace(spec, coef_prior=None)
    return Predictor(spec, chunks, with_y)
