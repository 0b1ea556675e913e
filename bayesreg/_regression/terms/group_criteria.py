"""The information criteria of a regression with group effects."""

from collections.abc import Sequence

import numpy as np
from numpy import ndarray

from bayesreg._analysis.criteria import Criteria, compute_criteria
from bayesreg._inference.context import SamplerContext
from bayesreg._kernels.simd import likelihood
from bayesreg._regression.criteria import compute_plug_in_point
from bayesreg._regression.model import WorkingDraws, WorkingModel
from bayesreg._runtime.threads import split_range

ROWS_PER_TASK = 4096


def compute_group_criteria(
    model: WorkingModel,
    draws: WorkingDraws,
    points: ndarray,
    row_order: ndarray,
    context: SamplerContext,
    checksum: int,
) -> Criteria:
    """``points`` holds the coefficients and log auxiliary parameters of each draw.

    The model has its rows in ``row_order``, and the result has them in the user's order.
    """
    data, size = model.data, points.shape[1] - len(model.auxiliary)
    kernel = model.family.build_kernel()
    designs = data.get_designs(kernel.n_predictors)
    inverse_order = np.empty_like(row_order)
    inverse_order[row_order] = np.arange(len(row_order))

    def evaluate(points: ndarray, effects: Sequence[ndarray], rows: slice) -> ndarray:
        indices = inverse_order[rows]
        blocks = np.split(points[:, :size], np.cumsum([len(x) for x in designs[:-1]], dtype=int), 1)
        eta = np.stack([b @ x[:, indices] for b, x in zip(blocks, designs, strict=True)], axis=1)
        for group, values in zip(model.groups, effects, strict=True):
            copies = slice(group.basis.predictor, group.basis.predictor + values.shape[1])
            for j, column in enumerate(group.columns[:, indices]):
                eta[:, copies] += values[:, :, j, group.codes[indices]] * column
        if data.offset is not None:
            eta[:, 0] += data.offset[indices]
        y, statistics = data.y[indices], data.response_statistics[indices]
        return model.family.compute_log_density(y, statistics, eta, points[:, size:].copy())

    def compute_moments(rows: slice) -> ndarray:
        chunk, columns = data.take(rows), []
        for group, effects in zip(model.groups, draws.effects, strict=True):
            for copy, j in np.ndindex(effects.shape[1:3]):
                index, codes = group.basis.predictor + copy, group.codes[rows]
                columns.append((index, effects[:, copy, j], codes, group.columns[j, rows]))
        y, statistics = chunk.y, chunk.response_statistics
        moments = likelihood.GroupedLikelihood(
            kernel, chunk.designs, y, statistics, chunk.weights, chunk.offset
        ).compute_grouped_moments(points, columns)
        moments[:2] += model.family.compute_log_constant(y, statistics)
        return moments

    moments = None
    if draws.compute_moments or kernel.n_auxiliary == len(model.auxiliary):  # not for known noise
        tasks = split_range(len(data.y), ROWS_PER_TASK)
        blocks = context.map(draws.compute_moments or compute_moments, tasks, "criteria")
        moments = np.hstack(list(blocks)).take(inverse_order, axis=1)
    mean = compute_plug_in_point(points, model.family)[None]
    at_mean = evaluate(mean, [x.mean(axis=0, keepdims=True) for x in draws.effects], slice(None))[0]
    weights = data.nonunit_weights
    return compute_criteria(
        lambda rows: evaluate(points, draws.effects, rows),
        at_mean,
        context,
        checksum=checksum,
        weights=None if weights is None else weights[inverse_order],
        moments=moments,
    )
