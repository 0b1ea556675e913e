"""A third-order expansion of any smooth log density, with an audited estimate of its remainder."""

import itertools
import math
from typing import Self

import numpy as np
from numpy import ndarray

from bayesreg._inference.density import Approximation, Density

DIFFERENCE_STEP = 0.05  # this and the next two are in sds
PROBE_DISTANCE = 6.0
CANDIDATE_SD = 1.15  # a little wider than the proposals
CANDIDATE_COUNT, AUDIT_COUNT = 2048, 10  # the latter of each kind
SAFETY_FACTOR = 3.0  # times the largest audited ratio of the remainder to its estimate
MAX_TYPICAL_ERROR = 0.25
MIN_PROBE_DECREASE = 14.0  # of the log density; it is 18 for a normal one


def evaluate_cubic(gradient: ndarray, hessian: ndarray, cubic: ndarray, steps: ndarray) -> ndarray:
    """The polynomial at ``steps`` (d, point), with ``cubic`` from ``fold_cubic``."""
    slopes = 0.5 * hessian @ steps + gradient[:, None]
    for j, matrix in enumerate(cubic):
        slopes[j] += np.einsum("kn,kn->n", matrix[j:, j:] @ steps[j:], steps[j:])
    return np.einsum("kn,kn->n", slopes, steps)


def fold_cubic(third_derivatives: ndarray) -> ndarray:
    """The coefficients for ``evaluate_cubic``. Only the entries with j <= k <= m are read."""
    j, k, m = np.indices(third_derivatives.shape)
    repeats = np.choose(1 * (j == k) + (k == m), [1, 2, 6])
    return np.where((j <= k) & (k <= m), third_derivatives / repeats, 0)


class AuditedExpansion:
    """A ``LikelihoodBound`` whose error is measured, where no rigorous one is known.

    In whitened steps s, the remainder is estimated as (s' A s)^2. A's axes are the directions of
    skewness, and probes along them give its eigenvalues. Exact values at typical points and at the
    outermost ones then scale that estimate, and points still further out are evaluated exactly.
    """

    center: ndarray
    has_light_tails: bool

    @classmethod
    @np.errstate(invalid="ignore", over="ignore")
    def build_if_accurate(cls, density: Density, mode: Approximation) -> Self | None:
        self = cls(density, mode)
        if not np.isfinite(self._third).all() or np.square(self._third).sum() / 6 > 1:
            return None  # that sum is about the variance of the cubic term
        self._probe_axes()
        if not self._sizes.sum() ** 2 < MAX_TYPICAL_ERROR:
            return None
        return self if self._audit() < MAX_TYPICAL_ERROR else None

    def __init__(self, density: Density, mode: Approximation) -> None:
        self._density, self._mode = density, mode
        self._whitening = np.linalg.inv(mode.covariance_factor)
        d, h = density.dim, DIFFERENCE_STEP
        # Of any three coordinates, two are in the same half, so these pairs reach every derivative.
        halves = np.array_split(np.arange(d), 2)
        pairs = [pair for half in halves for pair in itertools.combinations(half, 2)]
        (first, second), axes = np.array(pairs, int).reshape(-1, 2).T, h * np.eye(d)
        steps = np.vstack([np.zeros(d), axes, -axes, axes[first] + axes[second]])
        values, gradients = density.compute_gradients(self._unwhiten(steps))
        (middle,), up, down, mixed = np.split(
            gradients @ mode.covariance_factor, [1, d + 1, 2 * d + 1]
        )
        self._value, self._gradient, self._hessian = values[0], middle, (up - down) / (2 * h)
        sums, counts = np.zeros((2, d, d, d))
        sums[range(d), range(d)], counts[range(d), range(d)] = up + down - 2 * middle, 1
        sums[first, second], counts[first, second] = mixed - up[first] - up[second] + middle, 1
        orders = list(itertools.permutations(range(3)))
        total, count = (np.sum([x.transpose(each) for each in orders], 0) for x in (sums, counts))
        self._third = total / (count * h * h)
        self._cubic = fold_cubic(self._third)
        self.center = self._unwhiten(middle + self._third.trace() / 2)

    def _unwhiten(self, steps: ndarray) -> ndarray:
        return self._mode.center + steps @ self._mode.covariance_factor.T

    def _evaluate(self, steps: ndarray) -> ndarray:
        columns = np.ascontiguousarray(steps.T)
        return self._value + evaluate_cubic(self._gradient, self._hessian, self._cubic, columns)

    def _probe_axes(self) -> None:
        flat = self._third.reshape(len(self._third), -1)
        self._axes = np.linalg.eigh(flat @ flat.T)[1]
        steps = PROBE_DISTANCE * np.vstack([self._axes.T, -self._axes.T])
        values = self._density.compute_log_densities(self._unwhiten(steps))
        remainders = np.abs(values - self._evaluate(steps)).reshape(2, -1).max(axis=0)
        self._sizes = np.sqrt(remainders) / PROBE_DISTANCE**2
        self.has_light_tails = bool((self._value - values > MIN_PROBE_DECREASE).all())

    def _estimate_remainders(self, steps: ndarray) -> ndarray:
        """The constant allows for the error of the differences, which matters near the mode."""
        return np.square((np.square(steps @ self._axes) + 0.25) @ self._sizes) + self._rounding

    @property
    def _rounding(self) -> float:
        return 1e-12 * (1 + abs(self._value))

    def _audit(self) -> float:
        """Set the limits of the estimate and its factor, and return the mean error bound."""
        steps = CANDIDATE_SD * np.random.default_rng(0).normal(
            size=(CANDIDATE_COUNT, len(self._axes))
        )
        estimates, squares = self._estimate_remainders(steps), np.square(steps).sum(axis=1)
        outermost = [values.argsort()[-AUDIT_COUNT:] for values in (estimates, squares)]
        indices = np.unique([*outermost, np.arange(AUDIT_COUNT)])
        exact = self._density.compute_log_densities(self._unwhiten(steps[indices]))
        ratios = np.abs(exact - self._evaluate(steps[indices])) / estimates[indices]
        self._factor = SAFETY_FACTOR * max(ratios.max(), 0.25) if ratios.max() >= 0 else math.inf
        self._max_estimate, self._max_square = estimates.max(), squares.max()
        return self._factor * estimates.mean() / CANDIDATE_SD**4

    def __call__(self, points: ndarray) -> tuple[ndarray, ndarray]:
        steps = (points - self._mode.center) @ self._whitening.T
        estimates = self._estimate_remainders(steps)
        is_audited = estimates <= self._max_estimate
        is_audited &= np.einsum("nk,nk->n", steps, steps) <= self._max_square
        return self._evaluate(steps), np.where(is_audited, self._factor * estimates, np.inf)
