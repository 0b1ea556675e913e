"""The coverage of one coefficient's 90% interval under the default priors.

    python benchmarks/coefficient_coverage.py [--models M ...] [--designs D ...]

Every model is crossed with every design. The coefficient is the first. The widths are relative to
that of a calibrated interval for the posterior mean.
"""

import argparse
import itertools
import warnings
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy import ndarray
from numpy.random import Generator
from scipy.signal import lfilter
from scipy.special import expit

import bayesreg

LEVEL = 0.9
ROW_COUNT, COLUMN_COUNT, GROUP_COUNT = 300, 15, 15
Design = tuple[ndarray, ndarray]  # X and the true coefficients


def draw_nulls(rng: Generator) -> Design:
    return rng.normal(size=(ROW_COUNT, COLUMN_COUNT)), np.zeros(COLUMN_COUNT)


def simulate_treatment(rng: Generator) -> Design:
    """A randomised treatment among null covariates."""
    X, coef = draw_nulls(rng)
    X[:, 0], coef[0] = rng.random(len(X)) < 0.5, 0.8
    return X, coef


def simulate_confounding(rng: Generator) -> Design:
    """An exposure with no effect, driven by ten measured confounders."""
    X, coef = draw_nulls(rng)
    X[:, 0] += X[:, 1:11].sum(axis=1)
    coef[1:11] = 0.2
    return X, coef


def simulate_interaction(rng: Generator) -> Design:
    """The product of a treatment and a calendar year, with both main effects."""
    X, coef = draw_nulls(rng)
    X[:, 1], X[:, 2] = rng.random(len(X)) < 0.5, rng.uniform(1990, 2020, len(X))
    X[:, 0], coef[:2] = X[:, 1] * X[:, 2], (0.08, -0.08 * 2005)
    return X, coef


def simulate_rare_indicator(rng: Generator) -> Design:
    """A large effect of an indicator that is set in 4% of the rows."""
    X, coef = draw_nulls(rng)
    X[:, 0], coef[0] = rng.permutation(len(X)) < 0.04 * len(X), 1.5
    return X, coef


def simulate_collinearity(rng: Generator) -> Design:
    """Opposite effects of two columns that correlate at 0.995."""
    X, coef = draw_nulls(rng)
    X[:, 1], coef[:2] = 0.995 * X[:, 0] + 0.1 * X[:, 1], (5, -5)
    return X, coef


def simulate_heavy_tail(rng: Generator) -> Design:
    """A log-normal amount whose largest value is about 300 times its median."""
    X, coef = draw_nulls(rng)
    X[:, 0], coef[0] = rng.lognormal(0, 2, len(X)), -0.3
    return X, coef


def simulate_extreme_value(rng: Generator) -> Design:
    """A column in which one value is 9,999."""
    X, coef = draw_nulls(rng)
    X[rng.integers(len(X)), 0], coef[0] = 9999, -0.4
    return X, coef


def simulate_dense_effects(rng: Generator) -> Design:
    """Effects in all columns, of which the first is the largest."""
    X, coef = draw_nulls(rng)
    coef[:], coef[0] = rng.choice([-0.25, 0.25], len(coef)), 0.7
    return X, coef


DESIGNS = {
    name.removeprefix("simulate_"): function
    for name, function in list(globals().items())
    if name.startswith("simulate_")
}


def draw_binary(rng: Generator, eta: ndarray) -> ndarray:
    return rng.logistic(eta) > 0.5


def draw_counts(rng: Generator, eta: ndarray) -> ndarray:
    return rng.poisson(np.exp(eta + 0.5))


def censor_log_times(log_times: ndarray) -> ndarray:
    """About 40% are right-censored, and the very shortest are left-censored."""
    times = np.exp(np.clip(log_times, -8, 0))
    return np.column_stack([times * (log_times > -8), np.where(log_times > 0, np.inf, times)])


def draw_censored(rng: Generator, eta: ndarray) -> ndarray:
    y = rng.normal(eta - 1)  # about three quarters are under the limit
    return np.column_stack([np.where(y < 0, -np.inf, y), np.maximum(y, 0)])


@dataclass(frozen=True)
class Model:
    estimator: type
    draw_outcome: Callable[[Generator, ndarray], ndarray] = Generator.normal


MODELS = {
    "linear": Model(bayesreg.BayesianLinearRegression),
    "laplace": Model(bayesreg.LaplaceRegressor, Generator.laplace),
    "student": Model(
        bayesreg.StudentTRegressor, lambda rng, eta: eta + rng.standard_t(4, len(eta))
    ),
    "logit": Model(bayesreg.BayesianLogit, draw_binary),
    "rare_events": Model(bayesreg.BayesianLogit, lambda rng, eta: draw_binary(rng, eta - 1.5)),
    "probit": Model(bayesreg.ProbitBinomial, lambda rng, eta: rng.normal(eta) > 0.3),
    "multinomial": Model(
        bayesreg.MultinomialLogit,
        lambda rng, eta: rng.gumbel(np.outer(eta, [1, 0.5, 0])).argmax(axis=1),
    ),
    "six_classes": Model(
        bayesreg.MultinomialLogit,
        lambda rng, eta: rng.gumbel(np.outer(eta, np.eye(6)[0])).argmax(axis=1),
    ),
    "ordinal_logit": Model(
        bayesreg.OrdinalLogit, lambda rng, eta: np.digitize(rng.logistic(eta), [-2, -0.5, 0.5, 2])
    ),
    "ordinal_probit": Model(
        bayesreg.OrdinalProbit, lambda rng, eta: np.round(np.clip(3 * rng.normal(eta), -7, 7))
    ),
    "tobit": Model(bayesreg.CensoredRegressor, draw_censored),
    "weibull": Model(
        bayesreg.SurvivalRegressor, lambda rng, eta: censor_log_times(-rng.gumbel(-eta, 0.7))
    ),
    "cox": Model(bayesreg.BayesianCox, lambda rng, eta: censor_log_times(-rng.gumbel(eta) / 2)),
    "poisson": Model(bayesreg.BayesianPoisson, draw_counts),
    "negative_binomial": Model(
        bayesreg.NegativeBinomialRegressor,
        lambda rng, eta: draw_counts(rng, eta + np.log(rng.gamma(3, 1 / 3, len(eta)))),
    ),
    "zip": Model(
        bayesreg.ZIPRegressor,
        lambda rng, eta: draw_counts(rng, eta + 0.5) * (rng.random(len(eta)) > 0.25),
    ),
    "zinb": Model(
        bayesreg.ZINBRegressor,
        lambda rng, eta: rng.poisson(rng.gamma(3, np.exp(eta))) * (rng.random(len(eta)) > 0.25),
    ),
    "hurdle": Model(
        bayesreg.HurdleRegressor, lambda rng, eta: rng.poisson(rng.gamma(3, np.exp(eta)))
    ),
    "tweedie": Model(
        bayesreg.BayesianTweedie,
        lambda rng, eta: rng.gamma(rng.poisson(np.exp(eta / 2)), np.exp(eta / 2)),
    ),
    "beta": Model(
        bayesreg.BetaRegressor, lambda rng, eta: rng.beta(*(8 * expit([eta, -eta]) + 1e-300))
    ),
    "quantile": Model(
        bayesreg.BayesianQuantileRegressor, lambda rng, eta: eta + rng.exponential(2, len(eta))
    ),
    "gamma": Model(bayesreg.BayesianGamma, lambda rng, eta: rng.gamma(2, np.exp(eta))),
    "precise_gamma": Model(bayesreg.BayesianGamma, lambda rng, eta: rng.gamma(1e5, np.exp(eta))),
    "multilevel_normal": Model(bayesreg.MultilevelNormal),
    "multilevel_logit": Model(bayesreg.MultilevelLogit, draw_binary),
    "multilevel_poisson": Model(bayesreg.MultilevelPoisson, draw_counts),
    "missing": Model(bayesreg.MissingDataRegressor),
    "sur": Model(
        bayesreg.SUR,
        lambda rng, eta: rng.normal(np.outer(eta, [1, 0]) + rng.normal(size=(len(eta), 1))),
    ),
    "autoregression": Model(
        bayesreg.AutoRegressor, lambda rng, eta: lfilter([1], [1, -0.6], rng.normal(eta))
    ),
}


def fit_once(model_name: str, design_name: str, rng: Generator) -> tuple[ndarray, float]:
    """The named coefficient's draws, and its true value."""
    model, (X, coef) = MODELS[model_name], DESIGNS[design_name](rng)
    eta, arguments = X @ coef - np.median(X @ coef), dict[str, Any]()
    if model_name.startswith("multilevel"):
        groups, arguments["group"] = rng.integers(GROUP_COUNT, size=len(X)), X.shape[1]
        X, eta = np.column_stack([X, groups]), eta + rng.normal(0, 0.7, GROUP_COUNT)[groups]
    if model_name.endswith("gamma"):  # omit the rows in which y would underflow to zero
        X, eta = X[eta > -700], eta[eta > -700]
    if model_name == "missing":
        X[:, 3:6][rng.random((len(X), 3)) < 0.15] = np.nan
    estimator = model.estimator(criteria=False, n_chains=2, random_state=rng, **arguments)
    draws = estimator.fit(X, model.draw_outcome(rng, eta)).posterior_.stacked("coef")
    return draws.reshape(len(draws), -1)[:, 0], coef[0]


def measure_coverage(
    model_name: str, design_name: str, replication_count: int, seed: int = 0
) -> tuple[float, float]:
    """The fraction of intervals that cover, and their relative width."""
    rng = np.random.default_rng([seed, zlib.crc32(f"{model_name} {design_name}".encode())])
    errors = [
        np.append(np.quantile(draws, [(1 - LEVEL) / 2, (1 + LEVEL) / 2]), draws.mean()) - truth
        for draws, truth in (
            fit_once(model_name, design_name, r) for r in rng.spawn(replication_count)
        )
    ]
    lower, upper, mean = np.transpose(errors)
    calibrated_width = 2 * 1.645 * np.sqrt(np.mean(mean**2))
    return np.mean((lower <= 0) & (upper >= 0)), np.mean(upper - lower) / calibrated_width


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", default=list(MODELS), choices=MODELS)
    parser.add_argument("--designs", nargs="+", default=list(DESIGNS), choices=DESIGNS)
    parser.add_argument("--replications", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    for model_name, design_name in itertools.product(arguments.models, arguments.designs):
        with warnings.catch_warnings(record=True, action="always") as caught:
            coverage, width = measure_coverage(
                model_name, design_name, arguments.replications, arguments.seed
            )
        print(
            f"{model_name:20}{design_name:16}coverage {coverage:6.1%}  width {width:.2f}  "
            f"warnings {len(caught)}",
            flush=True,
        )


if __name__ == "__main__":
    main()
