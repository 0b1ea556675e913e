"""The calibration simulator for an autoregression on a list of lags."""

import numpy as np
from calibration_models import Case, Draws, draw_columns, draw_prior
from numpy.random import Generator
from scipy import stats

import bayesreg
from bayesreg.priors import HalfNormal, Normal


def simulate_lag_list(rng: Generator, n: int, lags: list[int], missing: float = 0.0) -> Case:
    """``missing`` is the fraction of NaN after the first max(lags) periods."""
    prior_map = {"intercept": Normal(0.5, 1.0), "coef": Normal(0.1, 1.0), "ar": Normal(0.15, 0.15)}
    sizes, order = {"coef": 1, "ar": len(lags)}, lags[-1]
    priors = prior_map | {"sigma": HalfNormal(1.0)}
    truth = {name: draw_prior(rng, prior, sizes.get(name)) for name, prior in priors.items()}
    X = draw_columns(rng, n, 1)
    y = rng.normal(truth["intercept"] + X @ truth["coef"], truth["sigma"])
    y[:order] = np.cos(np.arange(order))  # the model conditions on these
    for t in range(order, n):
        y[t] += truth["ar"] @ y[np.subtract(t, lags)]
    y[order:][rng.random(n - order) < missing] = np.nan
    lagged = np.array([y[order - lag : n - lag] for lag in lags])

    def compute_derived(draws: Draws) -> Draws:
        means = draws["intercept"][:, None] + draws["coef"] @ X[order:].T + draws["ar"] @ lagged
        log_densities = stats.norm.logpdf(y[order:], means, draws["sigma"][:, None])
        return {"log_likelihood": np.nansum(log_densities, axis=1)}

    arguments = {f"{name}_prior": prior for name, prior in priors.items()}
    return Case(bayesreg.AutoRegressor(lags=lags, **arguments), (X, y), truth, compute_derived)
