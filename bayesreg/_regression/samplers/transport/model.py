"""A transport problem, laid out as the kernel reads it (``transport_design.pxd``)."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import cast

import numpy as np
from numpy import ndarray
from scipy.linalg import cholesky

from bayesreg._kernels.shrinkage_mixture import ScaleMixture
from bayesreg._kernels.transport_shrinkage import get_prior_locations
from bayesreg._regression.samplers.transport.field import FieldLayout
from bayesreg._regression.samplers.transport.problem import (
    Constraints,
    GroupDesign,
    SmoothDesign,
    TransportProblem,
)
from bayesreg._regression.terms.spatial import FieldPrior

BOUND_MARGIN = 1e-3  # of a start from a bound, relative to a large coefficient


class Unknowns:
    """One term's unknowns (copy, column, level), from index ``start``. A predictor's coefficients
    are a term with one level."""

    basis: ndarray | None = None  # effects = basis @ the unknowns, along the levels
    field: FieldLayout | None = None
    is_smooth = is_spatial = False

    def __init__(
        self, start: int, columns: ndarray, loadings: ndarray, codes: ndarray, level_count: int
    ) -> None:
        self.start, self.columns, self.loadings = start, columns, loadings
        self.codes, self.level_count = codes, level_count
        self.width = loadings.shape[1] * len(columns)
        self.size = self.width * level_count
        self.span = slice(start, start + self.size)

    def get_indices(self, levels: ndarray) -> ndarray:
        """Return the unknowns' indices (width, level) for ``levels``."""
        return self.start + self.level_count * np.arange(self.width)[:, None] + levels


class GroupUnknowns(Unknowns):
    """A grouping factor, with its entries of theta from ``theta_start``."""

    def __init__(
        self, group: GroupDesign, order: ndarray | slice, start: int, theta_start: int
    ) -> None:
        super().__init__(
            start,
            np.ascontiguousarray(group.columns[:, order], float),
            np.ascontiguousarray(group.loadings, float),
            np.ascontiguousarray(group.codes[order], np.int32),
            group.level_count,
        )
        q = len(self.columns)
        self.has_intercept = bool((self.columns[0] == 1).all())
        self.sd_prior = self.initial_sd_prior = np.ascontiguousarray(group.sd_prior, float)
        self.concentration, self.theta_start = group.concentration or 0.0, theta_start
        self.theta_indices = theta_start + np.arange(q * (q + 1) // 2 if self.concentration else q)
        if group.level_covariance is not None:
            self.basis = np.ascontiguousarray(cholesky(group.level_covariance, lower=True))

    @property
    def is_separable(self) -> bool:
        """Whether the surrogate couples no two levels, in a suitable basis if there is one."""
        return self.basis is None or self.width == 1

    def find_ancestors(self, parent: GroupUnknowns) -> ndarray | None:
        """Return the level of ``parent`` for each level, or None if this term is not nested."""
        if self.basis is not None or parent.basis is not None or self.field is not None:
            return None
        ancestors = np.zeros(self.level_count, np.int32)
        ancestors[self.codes] = parent.codes
        return ancestors if np.array_equal(ancestors[self.codes], parent.codes) else None


class SpatialUnknowns(GroupUnknowns):
    """The independent part of a spatial term, or with ``is_field`` its Markov random field.

    The prior density of their log sds is that of the log total sd times ``mixing**a`` and
    ``(1 - mixing)**b``. That is a power of each sd, times ``total_sd_prior``.
    """

    is_spatial = True

    def __init__(
        self,
        group: GroupDesign,
        order: ndarray | slice,
        start: int,
        theta_start: int,
        is_field: bool,
    ) -> None:
        super().__init__(group, order, start, theta_start)
        design = cast(FieldPrior, group.field)
        a, b = 2 * np.outer(design.mixing_shapes, np.eye(1, 5))[:, None]
        self.total_sd_prior, self.sd_prior = self.sd_prior - a - b, a if is_field else b
        if is_field:
            self.field = FieldLayout(design, self.width)


class SmoothUnknowns(Unknowns):
    """A smooth's active components: dense columns for the Gram matrix, and bands for the kernel."""

    is_smooth = True

    def __init__(
        self, smooth: SmoothDesign, order: ndarray | slice, start: int, theta_start: int
    ) -> None:
        self.design, self.splines = smooth, smooth.splines[order]
        self.expansion = smooth.expansion[smooth.active]
        self.penalties = np.ascontiguousarray(smooth.penalties[:, smooth.active])
        row_count = self.splines.shape[0]
        columns = np.ascontiguousarray((self.splines @ self.expansion.T).T)
        super().__init__(start, columns, smooth.loadings.copy(), np.zeros(row_count, np.int32), 1)
        first_indices = self.splines.indices[::4].reshape(row_count, -1)
        self.band_codes = np.ascontiguousarray(first_indices.T, np.int32)
        values = self.splines.data.reshape(row_count, -1, 4)
        self.band_values = np.ascontiguousarray(values.swapaxes(0, 1))
        self.sd_prior, self.theta_start = np.ascontiguousarray(smooth.sd_prior), theta_start
        self.initial_sd_prior = self.sd_prior
        self.theta_indices = theta_start + np.arange(len(self.sd_prior))


class TransportModel:
    """The data and priors that all chains share."""

    def __init__(self, problem: TransportProblem, mixtures: Sequence[ScaleMixture]) -> None:
        # In sorted rows, each sum by level waits for the previous row's. A shuffle avoids that.
        row_count = len(problem.y)
        order = slice(None) if problem.is_gaussian else _shuffle_indices(row_count)
        self.row_order = order

        def reorder(array: ndarray) -> ndarray:
            return np.ascontiguousarray(array[..., order], float)

        self.build_kernel, self.is_gaussian = problem.build_kernel, problem.is_gaussian
        self.is_location_scale = problem.is_location_scale or problem.is_gaussian
        self.auxiliary_prior = np.ascontiguousarray(problem.auxiliary_prior, float)
        self.has_sigma = self.is_location_scale and len(self.auxiliary_prior) > 0
        self.has_shape = problem.has_shape
        self.y, self.weights = reorder(problem.y), reorder(problem.weights)
        self.response_statistics = np.ascontiguousarray(problem.response_statistics[order], float)
        self.offset = None if problem.offset is None else reorder(problem.offset)
        self.is_weighted, self.weight_sum = bool((self.weights != 1).any()), self.weights.sum()
        distinct = {id(design): design for design in problem.designs}
        reordered = {key: reorder(design) for key, design in distinct.items()}
        self.designs = [reordered[id(design)] for design in problem.designs]
        self.coef_starts = np.cumsum([0, *map(len, self.designs)], dtype=np.intp)
        self.size, theta_count = int(self.coef_starts[-1]), 0
        self.groups: list[GroupUnknowns] = []
        for group in problem.groups:
            parts = [partial(SpatialUnknowns, is_field=is_field) for is_field in (False, True)]
            for build in [GroupUnknowns] if group.field is None else parts:
                self.groups.append(term := build(group, order, self.size, theta_count))
                self.size += term.size
                theta_count += len(term.theta_indices)
        self.smooths: list[SmoothUnknowns] = []
        for design in problem.smooths:
            self.smooths.append(smooth := SmoothUnknowns(design, order, self.size, theta_count))
            self.size, theta_count = self.size + smooth.size, theta_count + len(smooth.sd_prior)
        self.terms: list[GroupUnknowns | SmoothUnknowns] = [*self.groups, *self.smooths]
        intercepts = [problem.auxiliary_intercepts.get(k, -1) for k in range(len(self.designs))]
        self.auxiliary_intercepts = np.array(intercepts, np.intp)
        self.auxiliary_center = np.array(problem.start[self.coef_starts[-1] :], float)
        self.theta_count = theta_count + len(self.auxiliary_prior)
        self.auxiliary_indices = np.arange(theta_count, self.theta_count)
        identity, codes = np.eye(len(self.designs)), np.zeros(row_count, np.int32)
        self.coef_terms = [
            Unknowns(int(self.coef_starts[k]), design, identity[:, [k]], codes, 1)
            for k, design in enumerate(self.designs)
            if len(design)
        ]
        self._center_prior(problem, mixtures)

    def _center_prior(self, problem: TransportProblem, mixtures: Sequence[ScaleMixture]) -> None:
        """Choose an ``origin`` near ``start`` that satisfies the narrow priors, whose log density
        would otherwise be a difference of huge numbers."""
        self.prior_factor, self.prior_shift = problem.prior_factor, problem.prior_shift
        self.origin = np.array(problem.start[: self.coef_starts[-1]], float)
        is_free = np.ones(len(self.origin), bool)
        self._place_constraints(problem.constraints)
        is_free[problem.constraints.indices] = False
        for indices, locations in map(get_prior_locations, mixtures):
            self.origin[indices], is_free[indices] = locations, False
        free_count, residual = is_free.sum(), self.prior_shift - self.prior_factor @ self.origin
        self.origin[is_free] += np.linalg.lstsq(
            np.vstack([self.prior_factor[:, is_free], np.eye(free_count)]),
            np.append(residual, np.zeros(free_count)),
            rcond=0,
        )[0]
        factor = self.prior_factor.take(self.coef_order, axis=1)
        self.prior_precision = np.ascontiguousarray(factor.T @ factor, float)
        self.prior_linear = (self.prior_shift - self.prior_factor @ self.origin) @ factor

    def _place_constraints(self, constraints: Constraints) -> None:
        """Start those coefficients within their bounds, and put them last in ``coef_order``."""
        indices, (loc, lower, upper) = constraints.indices, constraints.priors[:, 5:].T
        self.coef_order = np.append(np.delete(np.arange(len(self.origin)), indices), indices)
        margin = np.minimum(BOUND_MARGIN * constraints.scales, (upper - lower) / 2)
        start = self.origin[indices].clip(lower + margin, upper - margin)
        self.origin[indices] = np.where(loc == lower, loc, start)  # keeps the digits near zero
        self.initial_unknowns = np.zeros(self.size)
        self.initial_unknowns[indices] = start - self.origin[indices]
        self.constraint_indices, self.constraints = indices, constraints.priors.copy()
        self.constraints[:, 5:] -= self.origin[indices, None]
        self.constraint_precisions = constraints.scales**-2.0

    def fit_constraint_precisions(self, coefs: ndarray) -> None:
        """From a window of draws (chain, draw, coefficient). The chains point at the result."""
        variances = coefs[..., self.constraint_indices].var(axis=(0, 1))
        np.divide(1, variances, out=self.constraint_precisions, where=variances > 1e-300)

    @cached_property
    def intercept_indices(self) -> ndarray:
        """The coefficients of constant columns, in the predictors after the first."""
        is_constant = [np.ptp(design, axis=1) == 0 for design in self.designs[1:]]
        return self.coef_starts[1] + np.flatnonzero(np.concatenate([[], *is_constant]))

    @cached_property
    def shears(self) -> tuple[ndarray, ndarray]:
        """The constrained coefficients of uncentred columns whose intercept is auxiliary.

        Returns their indices (constraint, coefficient, intercept in theta) and the columns' means.
        """
        indices, means = [], []
        for position, index in enumerate(self.constraint_indices):
            k = self.coef_starts.searchsorted(index, "right") - 1
            column = self.designs[k][index - self.coef_starts[k]]
            if (intercept := self.auxiliary_intercepts[k]) >= 0 and abs(
                column.mean()
            ) > column.std():
                indices.append([position, index, self.auxiliary_indices[intercept]])
                means.append(column.mean())
        return np.array(indices, np.intp).reshape(-1, 3), np.array(means, float)

    @cached_property
    def stacked_designs(self) -> tuple[ndarray, ndarray]:
        """The distinct designs in one array, and each predictor's first row in it."""
        distinct = {id(design): design for design in self.designs}
        starts = dict(zip(distinct, np.cumsum([0, *map(len, distinct.values())]), strict=False))
        columns = np.vstack(list(distinct.values())) if len(distinct) > 1 else self.designs[0]
        return columns, np.array([starts[id(design)] for design in self.designs], np.intp)

    def compute_unknowns(self, parameters: ndarray) -> ndarray:
        """Convert recorded coefficients and effects (chain, size) to the kernel's u."""
        unknowns = parameters.copy()
        unknowns[:, : len(self.origin)] -= self.origin
        for group in self.groups:
            if group.basis is not None:
                effects = parameters[:, group.span].reshape(-1, group.level_count)
                solved = np.linalg.solve(group.basis, effects.T).T
                unknowns[:, group.span] = solved.reshape(len(parameters), -1)
        return unknowns


def _shuffle_indices(count: int) -> ndarray:
    return np.random.default_rng(0).permutation(count)
