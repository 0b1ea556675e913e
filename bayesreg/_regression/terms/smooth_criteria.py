"""Turns a fitted model's smooths into ordinary columns, for its information criteria."""

from dataclasses import replace

import numpy as np
from numpy import ndarray

from bayesreg._regression.data import Chunks
from bayesreg._regression.likelihood import Likelihood
from bayesreg._regression.model import WorkingDraws, WorkingModel


def append_smooth_columns(
    model: WorkingModel, draws: WorkingDraws, points: ndarray
) -> tuple[WorkingModel, ndarray]:
    """``points`` holds the coefficients and auxiliary coordinates of each draw."""
    data, context, designs, parts = model.data, model.likelihood.chunks.context, [], []
    for index, predictor in enumerate(model.predictors):
        own, points = np.split(points, [predictor.dim], axis=1)
        columns = [data.designs[index]]
        coefs = [own.reshape(len(own), predictor.copy_count, predictor.basis.dim)]
        for smooth, values in zip(model.smooths, draws.smooths, strict=True):
            if smooth.basis.predictor == index:
                expansion = smooth.expansion[values.components]
                columns.append((smooth.basis.build_splines(data.X) @ expansion.T).T)
                coefs.append(values.coefs)
        designs.append(np.ascontiguousarray(np.vstack(columns)))
        parts.append(np.concatenate(coefs, axis=2).reshape(len(own), -1))
    data = replace(data, designs=tuple(designs))
    chunks = Chunks([data], context) if model.groups else Chunks.split(data, context, len(designs))
    likelihood = Likelihood(model.family, chunks, len(data.y))
    return replace(model, likelihood=likelihood), np.hstack([*parts, points])
