"""A family's log-likelihood over all chunks, as a function of the working coordinates."""

import itertools
from functools import partial

import numpy as np
from numpy import ndarray

from bayesreg._regression.basis import compute_weighted_gram
from bayesreg._regression.data import Chunks, RegressionData
from bayesreg._regression.family import Family
from bayesreg._runtime.threads import split_range

POINTS_PER_JOB = 512  # a multiple of the kernels' batch, so that splitting does not affect rounding
POINTS_PER_PASS = 8192
DIFFERENCE_STEP = 1e-5


class Likelihood:
    """Points hold each predictor's working coefficients, then the log auxiliary parameters."""

    def __init__(self, family: Family, chunks: Chunks, row_count: int) -> None:
        self.family, self.chunks, self.row_count = family, chunks, row_count

    def compute_log_densities(self, points: ndarray) -> ndarray:
        """The log-likelihood at each point, without its constant."""
        context, single = self.chunks.context, self.chunks.get_single()
        points = np.ascontiguousarray(points)
        if single is not None and len(points) * self.row_count < 2**20:
            return _sum_values(single, self.family, points)[0]
        if single is not None:
            batches = [points[batch] for batch in split_range(len(points), POINTS_PER_JOB)]
            jobs = context.map(partial(_sum_values, single, self.family), batches, "sampling")
        else:
            stage = "sampling" if len(points) > POINTS_PER_JOB else ""
            batches = [points[batch] for batch in split_range(len(points), POINTS_PER_PASS)]
            jobs = (self.chunks.sum(_sum_values, self.family, x, stage=stage) for x in batches)
        return np.concatenate([values for (values,) in jobs])

    def compute_gradients(self, points: ndarray) -> tuple[ndarray, ndarray]:
        with np.errstate(invalid="ignore"):
            return self.chunks.sum(_sum_gradients, self.family, np.ascontiguousarray(points))

    def compute_quadratic_approximation(self, point: ndarray) -> tuple[float, ndarray, ndarray]:
        """The value, the gradient, and minus the Hessian."""
        with np.errstate(invalid="ignore", over="ignore"):
            return self.chunks.sum(_sum_derivatives, self.family, point)


def _sum_values(data: RegressionData, family: Family, points: ndarray) -> tuple[ndarray]:
    return (data.build_likelihood(family.build_kernel()).compute_log_densities(points),)


def _sum_gradients(data: RegressionData, family: Family, points: ndarray) -> tuple[ndarray, ...]:
    return data.build_likelihood(family.build_kernel()).compute_gradients(points)


@np.errstate(invalid="ignore", over="ignore")
def _sum_derivatives(
    data: RegressionData, family: Family, point: ndarray
) -> tuple[float, ndarray, ndarray]:
    k, dim = family.build_kernel().n_predictors, len(point)
    log_parameters = point[dim - len(family.auxiliary_names) :]
    values, gradients, curvatures = family.compute_derivatives(
        data.y, data.response_statistics, data.compute_eta(point, k), log_parameters
    )
    # An auxiliary parameter's design is a column of ones.
    designs = data.get_designs(k) + [np.ones((1, len(data.y))) for _ in log_parameters]
    ends = itertools.accumulate((design.shape[0] for design in designs), initial=0)
    spans = list(itertools.starmap(slice, itertools.pairwise(ends)))
    gradient, curvature = np.empty(dim), np.empty((dim, dim))
    if count := len(gradients) - len(curvatures):  # too many coordinates for a Hessian in each row
        points = point + DIFFERENCE_STEP * np.eye(count + 1, dim, dim - count - 1)
        points[0] = point
        gradient, *shifted = _sum_gradients(data, family, points)[1]
        curvature[-count:] = (gradient - shifted) / DIFFERENCE_STEP
        curvature[:, -count:] = curvature[-count:].T.copy()
    for a, (left, span) in enumerate(zip(designs[: len(curvatures)], spans, strict=False)):
        gradient[span] = left @ (data.weights * gradients[a])
        for b in range(a + 1):
            block = compute_weighted_gram(left, data.weights * curvatures[a, b], designs[b])
            curvature[span, spans[b]], curvature[spans[b], span] = block, block.T
    return data.weights @ values, gradient, curvature
