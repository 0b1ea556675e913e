"""Draws of a system's outcomes under its priors."""

from typing import Any

import numpy as np
from numpy import ndarray

from bayesreg._base.prior_predictive import check_fitted_priors
from bayesreg._inference.context import SamplerContext
from bayesreg._inference.prior_draws import draw_covariances
from bayesreg._regression.prior_predictive import draw_coefficients, sample_given_draws
lazy from bayesreg._models.sur.estimator import SUR


def sample_prior(
    self: SUR, X: Any, y: Any, row_inputs: dict[str, Any], context: SamplerContext
) -> ndarray:
    check_fitted_priors(self, y)
    mask, count = self.equations_, context.n_chains * context.n_draws
    intercept, coef = np.empty((count, len(mask))), np.zeros((count, *mask.shape))
    for k, (target, given) in enumerate(zip(self.targets_, self._split_priors(), strict=True)):
        priors = dict(zip(["intercept_prior", "coef_prior"], given, strict=True))
        for name, values in self.priors_.items():
            if isinstance(values, dict) and target in values:
                priors[name] = values[target]
        names = np.array(self._columns_.names)[mask[k]].tolist()
        own_intercept, own_coef = draw_coefficients(priors, "", names, context)
        intercept[:, k], coef[:, k, mask[k]] = own_intercept[:, 0], own_coef[:, 0]
    cov = draw_covariances(self.priors_["cov_prior"], context.rng, count, len(mask))
    draws = {"intercept": intercept, "coef": coef, "cov": cov}
    return sample_given_draws(self, draws, X, row_inputs, context)
