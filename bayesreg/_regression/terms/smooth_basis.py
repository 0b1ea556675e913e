"""The B-splines of a smooth term, at any rows."""

from dataclasses import dataclass, field

import numpy as np
from numpy import ndarray
from scipy import sparse
lazy from scipy.interpolate import BSpline

from bayesreg._inputs.saved import serializable


def evaluate_bands(x: ndarray, knots: ndarray, period: float | None) -> tuple[ndarray, ndarray]:
    """The indices and values (row, 4) of the cubic B-splines that are not zero at each x.

    Beyond the knots' range, the B-splines continue as straight lines.
    """
    x = x if period is None else x % period
    inside = np.clip(x, knots[3], knots[-4])
    matrix = BSpline.design_matrix(inside, knots, 3)
    indices, values = matrix.indices.reshape(-1, 4), matrix.data.reshape(-1, 4)
    if (outside := np.flatnonzero(x != inside)).size:
        slopes = BSpline(knots, np.eye(len(knots) - 4), 3)(knots[[3, -4]], nu=1)
        distances = (x - inside)[outside, None]
        values[outside] += distances * slopes[(distances > 0).astype(int), indices[outside]]
    return indices, values


def build_matrix(indices: ndarray, values: ndarray, column_count: int) -> sparse.csr_array:
    """From the same number of entries in each row. It keeps their order, and their zeros."""
    starts = np.arange(0, indices.size + 1, indices[0].size)
    return sparse.csr_array((values.ravel(), indices.ravel(), starts), (len(values), column_count))


@serializable
@dataclass
class SmoothBasis:
    """What a fitted model keeps of a smooth. It is ``build_design(X) @ coef``."""

    name: str
    predictor: int  # the index of the linear predictor that it adds to
    columns: list[int]  # one or two of the model's columns
    knots: list[ndarray]  # for each
    period: float | None
    by_columns: list[int]  # one numeric column, or a categorical column's indicators
    by_categories: int  # 0 for a varying coefficient, or without `by`
    expansion: ndarray  # (coefficient, B-spline); each category has B-splines of its own
    degrees_of_freedom: float  # effective, with those of its line
    # (sd + 1, coefficient): the prior precision is (1 / sd^2, 1) @ penalties
    penalties: ndarray = field(default_factory=lambda: np.empty(0))

    def compute_multipliers(self, X: ndarray) -> ndarray:
        """The factor (row, curve) of each category's curve, or of the only one."""
        by = X[:, self.by_columns]
        if by.shape[1] < max(self.by_categories, 1):
            return np.column_stack([1 - by.sum(axis=1), by])
        return by

    def build_shared_splines(self, X: ndarray) -> sparse.csr_array:
        """The B-splines (row, B-spline) of one curve or surface."""
        indices, values, count = np.zeros((len(X), 1), np.int32), np.ones((len(X), 1)), 1
        for column, knots in zip(self.columns, self.knots, strict=True):
            own_indices, own_values = evaluate_bands(X[:, column], knots, self.period)
            indices = (indices[..., None] * (len(knots) - 4) + own_indices[:, None]).reshape(
                len(X), -1
            )
            values = (values[..., None] * own_values[:, None]).reshape(len(X), -1)
            count *= len(knots) - 4
        return build_matrix(indices, values, count)

    def build_splines(self, X: ndarray) -> sparse.csr_array:
        """The B-splines of all curves, for rows that are each in one category."""
        shared, multipliers = self.build_shared_splines(X), self.compute_multipliers(X)
        count, curves = shared.shape[1], multipliers.argmax(axis=1)[:, None]
        indices = shared.indices.reshape(len(X), -1) + count * curves
        values = shared.data.reshape(len(X), -1) * np.take_along_axis(multipliers, curves, 1)
        return build_matrix(indices, values, count * multipliers.shape[1])

    def build_design(self, X: ndarray) -> ndarray:
        """The columns (row, coefficient). An unseen category has the average curve."""
        shared, multipliers = self.build_shared_splines(X), self.compute_multipliers(X)
        curves = [shared.multiply(column[:, None]).tocsr() for column in multipliers.T]
        for curve in curves:
            curve.eliminate_zeros()
        return sparse.hstack(curves, "csr") @ self.expansion.T
