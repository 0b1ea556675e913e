"""The arguments of the ordinal, censored and survival families' ``EstimatorCase``.

Their outcomes here are uncensored. Those without a ``log_density`` have vectors of parameters, and
test their kernels in their own files.
"""

import numpy as np
from scipy import stats

import bayesreg

CENSORED_CASES = {
    "ordinal logit": {
        "estimator": bayesreg.OrdinalLogit,
        "simulate": lambda rng, eta: np.digitize(rng.logistic(eta), [-0.7, 0.7]),
    },
    "ordinal probit": {
        "estimator": bayesreg.OrdinalProbit,
        "simulate": lambda rng, eta: np.digitize(rng.normal(eta), [-0.4, 0.4]),
    },
    "censored": {
        "estimator": bayesreg.CensoredRegressor,
        "outcome": "real",
        "simulate": lambda rng, eta: rng.normal(eta),
        "log_density": lambda y, eta, sigma: stats.norm.logpdf(y, eta, sigma),
    },
    "survival": {
        "estimator": bayesreg.SurvivalRegressor,
        "argument_choices": lambda p: {"distribution": ["weibull", "lognormal", "loglogistic"]},
        "simulate": lambda rng, eta: np.exp(eta) * rng.weibull(2, len(eta)),
        "log_density": lambda y, eta, sigma: (
            stats.gumbel_l.logpdf(np.log(y), eta, sigma) - np.log(y)
        ),
    },
    "cox": {
        "estimator": bayesreg.BayesianCox,
        "argument_choices": lambda p: {"knots": [None, None, 2, 9]},
        "simulate": lambda rng, eta: np.exp(eta) * rng.weibull(2, len(eta)),
    },
}
