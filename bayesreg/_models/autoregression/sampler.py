"""An autoregression's posterior: a regression on the lags, with any NaN in y integrated out."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy import ndarray

from bayesreg._analysis.criteria import compute_checksum
from bayesreg._analysis.posterior import Posterior
from bayesreg._base.estimator import FitResult
from bayesreg._inference.context import SamplerContext
from bayesreg._models.autoregression import priors
from bayesreg._models.autoregression.criteria import compute_incomplete_criteria
from bayesreg._models.autoregression.incomplete import IncompleteRegression, sample_incomplete
from bayesreg._models.time_series.periods import TimeSeries
from bayesreg._regression.auxiliary import rescale_prior_coefficients, stack_prior_coefficients
from bayesreg._regression.fitting import fit_regression
from bayesreg._regression.model import RegressionModel


@dataclass(frozen=True)
class AutoregressionModel:
    series: TimeSeries
    lags: range | list[int]
    span: slice  # from the first observed period to the last
    scored: ndarray  # the observed periods after the first max(lags): the rows of `regression`
    initial_prior: tuple[float, float]  # the mean and sd of y, and of NaN in those first periods
    regression: RegressionModel  # on the lags, with NaN interpolated, and then X
    prior_blocks: priors.PriorBlocks
    names: list[str]  # of the columns of X

    def build_posterior(self, intercept: ndarray, coefs: ndarray, sigma: ndarray) -> Posterior:
        parts = {"ar": coefs[..., : len(self.lags)], "coef": coefs[..., len(self.lags) :]}
        draws = {name: part.copy() for name, part in parts.items() if part.size}
        dims = {"ar": ("lag",), "coef": ("feature",)}
        coords = {"lag": self.lags, "feature": self.names}
        return Posterior({"intercept": intercept, **draws, "sigma": sigma}, dims, coords)


def sample_autoregression(
    model: AutoregressionModel, context: SamplerContext, with_criteria: bool
) -> FitResult:
    regression = priors.apply_priors(model.regression, model.prior_blocks, context)
    if model.span.stop - model.span.start > len(model.series.observed):
        fit = _sample_incomplete(model, regression, context)
    else:
        # The checks' warnings recommend arguments that only the regressions have.
        linear = fit_regression(regression, context, with_criteria, with_checks=False)
        draws = [linear.posterior[name] for name in ("intercept", "coef", "sigma")]
        fit = replace(
            linear,
            posterior=model.build_posterior(*draws),
            compute_criteria=lambda: replace(linear.compute_criteria(), row_indices=model.scored),
        )
    resolved = dict(fit.priors)
    resolved |= priors.split_prior(resolved.pop("coef_prior"), model.prior_blocks)
    return replace(fit, priors=resolved)


def _sample_incomplete(
    model: AutoregressionModel, regression: RegressionModel, context: SamplerContext
) -> FitResult:
    """Standardize the model for its samplers, whose intercept is the last coefficient."""
    X, y, lags = model.series.X[model.span], model.series.y[model.span], np.array(model.lags)
    (spec,), (y_mean, y_scale) = regression.predictors, model.initial_prior
    width, k = len(lags) + X.shape[1], int(spec.has_intercept)
    resolved = priors.resolve_priors(regression, context)
    centers = np.concatenate([np.full(len(lags), spec.shift), k * X.mean(axis=0)])
    X = X - centers[len(lags) :]
    x_scales = np.abs(X).max(axis=0)
    x_scales[x_scales == 0] = 1
    scales = np.concatenate([np.ones(len(lags)), y_scale / x_scales])
    mean, factor = resolved["coef_prior"]._get_mean_and_factor(width, "coef_prior")
    prior = np.zeros((width + k, width + k + 1))
    precision_factor = np.linalg.inv(priors.as_matrix(factor) / scales[:, None])
    prior[:width, :width], prior[:width, -1] = precision_factor, precision_factor @ (mean / scales)
    if spec.has_intercept:
        loc, sd = resolved["intercept_prior"]._get_mean_and_factor(1, "intercept_prior")
        reference_point = (resolved.get("intercept_at", 0.0) - centers) * scales
        prior[width] = np.concatenate([reference_point, [y_scale], loc - spec.shift]) / sd
    sigma_prior = stack_prior_coefficients(regression.auxiliary)
    sigma_prior = rescale_prior_coefficients(sigma_prior, y_scale)
    X = np.ascontiguousarray(np.column_stack([X / x_scales, np.ones((len(y), k))]))
    y, y_mean = (y - spec.shift) / y_scale, (y_mean - spec.shift) / y_scale
    standardized = IncompleteRegression(y, X, lags, prior, sigma_prior, (y_mean, 1.0))
    result = sample_incomplete(standardized, context)

    coefs, intercept = result.draws[..., :width] * scales, np.zeros(result.draws.shape[:2])
    if spec.has_intercept:
        intercept = spec.shift + y_scale * result.draws[..., width] - coefs @ centers
    sigma = y_scale * np.exp(result.draws[..., width + k])
    posterior = model.build_posterior(intercept, coefs, sigma)
    resolved["sigma_prior"] = regression.auxiliary[0].prior
    points, checksum = result.draws.reshape(-1, width + k + 1), compute_checksum(model.series.y)
    arguments = standardized, points, y_scale, checksum, model.scored, context
    return FitResult(posterior, result, resolved, partial(compute_incomplete_criteria, *arguments))
