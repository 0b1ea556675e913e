"""The processor time of the families for zeros, amounts, proportions and quantiles.

    python benchmarks/amounts_timing.py [--rows 50 500000] [--models M ...]

Each call runs once, on five columns. The peer is statsmodels' point estimate, where it has one.
"""

import argparse
import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import statsmodels.api as sm
from numpy import ndarray
from numpy.random import Generator
from scipy.special import expit
from statsmodels.discrete.truncated_model import HurdleCountModel
from statsmodels.othermod.betareg import BetaModel

import bayesreg

TRIAL_COUNT = 20


def draw_counts(rng: Generator, eta: ndarray) -> ndarray:
    return rng.poisson(rng.gamma(3, np.exp(eta))) * (rng.random(len(eta)) > 0.3)


def draw_proportions(rng: Generator, eta: ndarray) -> ndarray:
    return rng.beta(8 * expit(eta), 8 * expit(-eta))


# The estimator, the outcome, and the peer's fit to y and a design with a constant.
MODELS: dict[str, tuple[Any, ...]] = {
    "zinb": (
        bayesreg.ZINBRegressor,
        draw_counts,
        lambda y, Z: sm.ZeroInflatedNegativeBinomialP(y, Z, Z).fit(disp=False, maxiter=200),
    ),
    "hurdle": (
        bayesreg.HurdleRegressor,
        draw_counts,
        lambda y, Z: HurdleCountModel(y, Z, dist="negbin").fit(disp=False, maxiter=200),
    ),
    "lognormal": (
        partial(bayesreg.HurdleRegressor, distribution="lognormal"),
        lambda rng, eta: rng.lognormal(eta) * (rng.random(len(eta)) > 0.3),
        None,
    ),
    "beta": (
        bayesreg.BetaRegressor,
        draw_proportions,
        lambda y, Z: BetaModel(y, Z).fit(disp=False),
    ),
    "beta_binomial": (
        bayesreg.BetaBinomialRegressor,
        lambda rng, eta: rng.binomial(TRIAL_COUNT, draw_proportions(rng, eta)),
        None,
    ),
    "tweedie": (  # about 90% zeros; the peer is given the power
        bayesreg.BayesianTweedie,
        lambda rng, eta: rng.gamma(rng.poisson(0.1 * np.exp(eta / 2)), np.exp(eta / 2)),
        lambda y, Z: sm.GLM(y, Z, sm.families.Tweedie(var_power=1.5)).fit(),
    ),
    "quantile": (
        partial(bayesreg.BayesianQuantileRegressor, quantile=0.8),
        lambda rng, eta: eta + rng.exponential(size=len(eta)),
        lambda y, Z: sm.QuantReg(y, Z).fit(q=0.8),
    ),
}


def format_seconds(call: Callable[..., Any], *args: Any, **kwargs: Any) -> str:
    start = time.process_time()
    call(*args, **kwargs)
    return f"{time.process_time() - start:10.3f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="+", type=int, default=[50, 500_000])
    parser.add_argument("--models", nargs="+", default=list(MODELS), choices=MODELS)
    arguments = parser.parse_args()
    headings = ["rows", "fit", "predict", "interval", "summary", "peer fit"]
    print(f"{'model':14}" + "".join(f"{heading:>10}" for heading in headings))
    for row_count in arguments.rows:
        for name in arguments.models:
            estimator, draw_outcome, fit_peer = MODELS[name]
            rng = np.random.default_rng(0)
            X = rng.normal(size=(row_count, 5))
            y, model = draw_outcome(rng, 0.5 * X[:, 0]), estimator(random_state=0)
            inputs = {"trials": TRIAL_COUNT} if hasattr(model, "trials") else {}
            times = [
                format_seconds(model.fit, X, y, **inputs),
                format_seconds(model.predict, X, **inputs),
                format_seconds(model.predict_interval, X, **inputs),
                format_seconds(model.summary),
            ]
            if fit_peer:
                with warnings.catch_warnings(action="ignore"):
                    times.append(format_seconds(fit_peer, y, sm.add_constant(X)))
            print(f"{name:14}{row_count:10}" + "".join(times), flush=True)


if __name__ == "__main__":
    main()
