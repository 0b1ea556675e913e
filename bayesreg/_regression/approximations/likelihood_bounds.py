"""Bounded expansions of the log-likelihood, which save Metropolis most passes over the data."""

import math
from abc import abstractmethod
from dataclasses import replace
from typing import Self

import numpy as np
from numpy import ndarray

from bayesreg._inference.density import Approximation
from bayesreg._inference.expansion import evaluate_cubic, fold_cubic
from bayesreg._kernels.lapack import factorize_qr
from bayesreg._kernels.simd import arrays
from bayesreg._regression.basis import dot_columns
from bayesreg._regression.data import RegressionData
from bayesreg._regression.family import Family
from bayesreg._regression.likelihood import Likelihood
from bayesreg._runtime.threads import split_range

MIN_BOUND_ROWS = 800
MAX_DIM = 64  # past this, third derivatives cost as much as evaluating every proposal
MAX_PAIRED_DIM = 16
MIN_PAIRED_ERROR = 0.05  # from which the tighter, paired bound is used
MAX_TYPICAL_ERROR = 0.25


def _get_radius(dim: int) -> float:
    """In sds. Beyond it a bound doesn't hold, and the few proposals there are evaluated exactly."""
    return math.sqrt(dim) + 3.5


def can_save_time(row_count: int, dim: int) -> bool:
    return dim <= MAX_DIM and row_count >= MIN_BOUND_ROWS


class SmoothFamily(Family):
    """A log-concave family with one predictor, no auxiliary parameter and a bounded remainder."""

    is_log_concave = True

    @abstractmethod
    def compute_taylor_coefficients(
        self, y: ndarray, response_statistics: ndarray, eta: ndarray, radius: ndarray
    ) -> tuple[ndarray, ndarray, ndarray]:
        """The exact second and third derivatives, and a bound on the fourth within ``radius``."""

    def build_likelihood_bound(
        self, likelihood: Likelihood, mode: Approximation
    ) -> TaylorBound | None:
        dim, row_count = len(mode.center), likelihood.row_count
        if not can_save_time(row_count, dim) or row_count < dim**3 / 4:
            return None
        bound = TaylorBound(likelihood, mode)
        return bound if bound.typical_error < MAX_TYPICAL_ERROR else None


class TaylorBound:
    """The third-order expansion at the mode, in whitened steps s with rows w_i.

    If c_i bounds row i's fourth derivative, the remainder is at most
    sum c_i (w_i . s)^4 / 24 <= |s|^2 s' Q s / 24, where Q = sum c_i |w_i|^2 w_i w_i'.
    Where the right side is too loose, the left is a quadratic form in the products of pairs.
    """

    has_light_tails = True  # its families are log-concave

    def __init__(self, likelihood: Likelihood, mode: Approximation) -> None:
        self._mode, self._whitening = mode.center, np.linalg.inv(mode.covariance_factor).T
        sums = likelihood.chunks.sum(_sum_taylor_terms, likelihood.family, mode)
        self._value, self._gradient, self._hessian, cubic_sums, self._quartic = sums
        d = len(mode.center)
        j, k, m = np.sort(np.indices((d, d, d)), axis=0)
        self.center = mode.center + mode.covariance_factor @ cubic_sums[j, k, m].trace() / 2
        self._cubic = fold_cubic(cubic_sums)
        self.typical_error = (d + 2) * self._quartic.trace() / 24
        self._paired: ndarray | None = None
        if MIN_PAIRED_ERROR < self.typical_error < 10 * MAX_TYPICAL_ERROR and d <= MAX_PAIRED_DIM:
            (self._paired,) = likelihood.chunks.sum(_sum_paired_terms, likelihood.family, mode)
            self.typical_error *= 3 / (d + 2)

    def __call__(self, points: ndarray) -> tuple[ndarray, ndarray]:
        steps = self._whitening.T @ (points - self._mode).T
        squares = dot_columns(steps, steps)
        if self._paired is None:
            error = squares * dot_columns(self._quartic @ steps, steps) / 24
        else:
            blocks = split_range(len(points), 512)
            pairs = (arrays.compute_pair_products(steps[:, block].copy()) for block in blocks)
            error = np.concatenate([dot_columns(self._paired @ q, q) for q in pairs]) / 24
        error += 1e-12 * (1 + abs(self._value))  # rounding
        error[squares > _get_radius(len(steps)) ** 2] = np.inf
        change = evaluate_cubic(self._gradient, self._hessian, self._cubic, steps)
        return self._value + change, error


def _expand_rows(
    data: RegressionData, family: SmoothFamily, mode: Approximation
) -> tuple[ndarray, ...]:
    """The whitened rows, their squared norms, eta, and the weighted Taylor coefficients."""
    whitened = np.ascontiguousarray(mode.covariance_factor.T @ data.designs[0])
    eta = data.compute_eta(mode.center, 1)
    squares = dot_columns(whitened, whitened)
    radius = np.sqrt(squares) * _get_radius(len(whitened))
    terms = family.compute_taylor_coefficients(data.y, data.response_statistics, eta[0], radius)
    return whitened, squares, eta, *(data.weights * term for term in terms)


def _sum_taylor_terms(
    data: RegressionData, family: SmoothFamily, mode: Approximation
) -> tuple[ndarray, ...]:
    whitened, squares, eta, second, third, fourth = _expand_rows(data, family, mode)
    values, gradients = family.build_kernel().evaluate_pointwise(
        data.y, data.response_statistics, eta[None], np.empty((1, 0)), True
    )
    return (
        data.weights @ values[0],
        whitened @ (data.weights * gradients[0, 0]),
        arrays.compute_weighted_gram(whitened, second, whitened),
        arrays.compute_cubic_sums(whitened, third),
        arrays.compute_weighted_gram(whitened, fourth * squares, whitened),
    )


def _sum_paired_terms(
    data: RegressionData, family: SmoothFamily, mode: Approximation
) -> tuple[ndarray]:
    whitened, *_, fourth = _expand_rows(data, family, mode)
    pairs = arrays.compute_pair_products(whitened)
    return (arrays.compute_weighted_gram(pairs, fourth, pairs),)


class PiecewiseLinearBound:
    """The Laplace likelihood is exactly linear in the rows whose residual keeps its sign."""

    center, has_light_tails = None, False

    @classmethod
    def build_if_useful(
        cls, likelihood: Likelihood, mode: Approximation, skew: float = 0.0
    ) -> Self | None:
        """A residual r has the loss (abs(r) + ``skew`` * r) / sigma."""
        dim, row_count = len(mode.center), likelihood.row_count
        is_useful = can_save_time(row_count, dim) and row_count > 200 * dim
        return cls(likelihood, mode, skew) if is_useful else None

    def __init__(self, likelihood: Likelihood, mode: Approximation, skew: float) -> None:
        self._mode, factor = mode.center, factorize_qr(mode.covariance_factor[:-1].T).T
        self._whitening = np.linalg.inv(factor)
        marked = likelihood.chunks.derive(_mark_signs, mode.center, factor)
        sums = marked.sum(_sum_signed_terms, mode.center, skew)
        self._weight, self._residual_sum, self._gradient = sums
        near = marked.derive(_select_near_rows)
        self._near = Likelihood(likelihood.family, near, likelihood.row_count)

    def __call__(self, points: ndarray) -> tuple[ndarray, ndarray]:
        steps, log_sigma = (points - self._mode).T[:-1], points[:, -1]
        residual_sum = self._residual_sum - self._gradient @ steps
        far = -self._weight * log_sigma - residual_sum * np.exp(-log_sigma)
        is_outside = np.square(self._whitening @ steps).sum(axis=0) > _get_radius(len(steps)) ** 2
        return far + self._near.compute_log_densities(points), np.where(is_outside, np.inf, 0.0)


def _mark_signs(data: RegressionData, center: ndarray, factor: ndarray) -> RegressionData:
    """Store each residual's sign as its statistic, or 0 if it can change within the radius."""
    whitened, residuals = factor.T @ data.designs[0], data.y - data.compute_eta(center, 1)[0]
    far = residuals**2 > dot_columns(whitened, whitened) * _get_radius(len(factor)) ** 2
    return replace(data, response_statistics=np.sign(residuals) * far)


def _sum_signed_terms(
    data: RegressionData, center: ndarray, skew: float
) -> tuple[float, float, ndarray]:
    weights = data.weights * (data.response_statistics != 0)
    signed = weights * (data.response_statistics + skew)
    residuals = data.y - data.compute_eta(center, 1)[0]
    return weights.sum(), signed @ residuals, data.designs[0] @ signed


def _select_near_rows(data: RegressionData) -> RegressionData:
    return data.take(np.flatnonzero(data.response_statistics == 0))
