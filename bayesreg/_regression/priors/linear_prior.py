"""The linear model's priors, as extra rows of data, for the samplers of larger models."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy import ndarray

from bayesreg._inference.context import SamplerContext
from bayesreg._inputs.arguments import check_prior
from bayesreg._regression.data import Chunks, RegressionData
from bayesreg._regression.predictor import Predictor, PredictorSpec
from bayesreg._regression.priors.search import fit_linear_variance
from bayesreg.priors import GaussianPrior, Normal


@dataclass(frozen=True)
class LinearPrior:
    """The log prior of a vector b is -|rows @ b - targets|^2 / 2."""

    rows: ndarray
    targets: ndarray


def build_linear_prior(
    spec: PredictorSpec,
    X: ndarray,
    y: ndarray,
    weights: ndarray,
    center: ndarray,
    context: SamplerContext,
) -> tuple[LinearPrior, dict[str, Any]]:
    """The prior that a linear regression of ``y`` on ``X`` would use, and its ``priors_``.

    It is on the mean of y - ``spec.shift`` at ``center``, and then the coefficients. With no
    intercept, it says nothing about that mean.
    """
    size = len(center)
    if spec.coef_prior is not None:
        check_prior(spec.coef_prior, "coef_prior", GaussianPrior)
    if spec.has_intercept and spec.intercept_prior is not None:
        check_prior(spec.intercept_prior, "intercept_prior", Normal)
    if spec.coef_prior is None or (spec.has_intercept and spec.intercept_prior is None):
        data = RegressionData(X, y - spec.shift, np.zeros(len(y)), weights)
        predictor = Predictor(spec, Chunks.split(data, context), with_y=True)
        fit_linear_variance(predictor)
        (mean, factor), priors = predictor.compute_coef_prior(), predictor.describe_priors()
    else:
        mean, factor = spec.coef_prior._get_mean_and_factor(size, "coef_prior")
        priors = {"coef_prior": spec.coef_prior}
        if spec.has_intercept:
            priors["intercept_prior"] = spec.intercept_prior
    rows, targets = np.zeros((size + 1, size + 1)), np.zeros(size + 1)
    sd = factor if factor.ndim == 1 else np.abs(factor).max(axis=1, initial=0)
    rows[1:, 1:] = (np.eye(size) if factor.ndim == 1 else np.linalg.inv(factor / sd[:, None])) / sd
    targets[1:] = rows[1:, 1:] @ mean
    if spec.has_intercept:
        (loc,), (scale,) = priors["intercept_prior"]._get_mean_and_factor(1, "intercept_prior")
        rows[0, 0], rows[0, 1:] = 1 / scale, (priors.get("intercept_at", 0.0) - center) / scale
        targets[0] = (loc - spec.shift) / scale
    return LinearPrior(rows, targets), priors
