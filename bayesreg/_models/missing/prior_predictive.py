"""Draws of the outcome of complete rows under the regression's priors."""

from typing import Any

import numpy as np
from numpy import ndarray

from bayesreg._base.prior_predictive import check_fitted_priors
from bayesreg._inference.context import SamplerContext
from bayesreg._inference.prior_draws import draw_values
from bayesreg._regression.prior_predictive import draw_coefficients, sample_given_draws
lazy from bayesreg._models.missing.estimator import MissingDataRegressor


def sample_prior(
    self: MissingDataRegressor, X: Any, y: Any, row_inputs: dict[str, Any], context: SamplerContext
) -> ndarray:
    check_fitted_priors(self, y)
    if np.isnan(self._read_table(X).values.sum()):
        raise ValueError(
            "`sample_prior_predictive` needs complete rows, but `X` has missing values or unseen "
            "categories. Drop those rows, or fill them with `impute`."
        )
    intercept, coef = draw_coefficients(self.priors_, "", self._columns_.names, context)
    sigma = draw_values(self.priors_["sigma_prior"], context.rng, intercept.shape)
    draws = {"intercept": intercept[:, 0], "coef": coef[:, 0], "sigma": sigma[:, 0]}
    return sample_given_draws(self, draws, X, row_inputs, context)
