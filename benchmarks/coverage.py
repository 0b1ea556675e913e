"""How often 90% intervals cover the truth under the default priors.

    python benchmarks/coverage.py [--replications 100] [family ...]

Each family is crossed with dense and sparse truths, weak and strong signals, and 2, 20 and 200
rows per column. Neighbouring columns have a correlation of 0.5. No truth comes from our prior.
Multilevel models have ten groups.
SUR has an equation for each pair of columns. For "missing", a fifth of X is missing at random.
The new observations of a time series are its next 30 periods.
"""

import argparse
import functools
import itertools
import warnings
import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy import ndarray
from numpy.random import Generator
from scipy.linalg import orthogonal_procrustes
from scipy.signal import lfilter
from scipy.special import expit, ndtr

import bayesreg

LEVEL = 0.9
NEW_ROW_COUNT = 30
MISSING_FRACTION = 0.2
N_GROUPS, GROUP_SD = 10, 0.5
SHAPES = {2: (60, 30), 20: (200, 10), 200: (2000, 10)}  # by rows per column
# With 30 columns, these fits are slow.
REDUCED_COLUMN_COUNTS = {"missing": 6, "dlm": 4, "dlm_seasonal": 5, "dlm_trend": 3}
BURN_IN = 500


@dataclass(frozen=True)
class Case:
    n: int
    p: int
    sparse: bool
    signal: float


@dataclass(frozen=True)
class Family:
    estimator: type
    draw: Callable[[Generator, ndarray], ndarray]  # outcomes, given eta
    weak: float  # the sd of eta
    strong: float


FAMILIES = {
    "linear": Family(bayesreg.BayesianLinearRegression, lambda rng, eta: rng.normal(eta), 0.5, 3.0),
    "laplace": Family(bayesreg.LaplaceRegressor, lambda rng, eta: rng.laplace(eta), 0.7, 4.0),
    "student": Family(
        bayesreg.StudentTRegressor, lambda rng, eta: eta + rng.standard_t(4, len(eta)), 0.7, 4.0
    ),
    "logit": Family(bayesreg.BayesianLogit, lambda rng, eta: rng.binomial(1, expit(eta)), 1.0, 4.0),
    "probit": Family(
        bayesreg.ProbitBinomial, lambda rng, eta: rng.binomial(1, ndtr(eta)), 0.6, 2.4
    ),
    "poisson": Family(
        bayesreg.BayesianPoisson, lambda rng, eta: rng.poisson(np.exp(0.5 + eta)), 0.3, 1.2
    ),
    "negative_binomial": Family(
        bayesreg.NegativeBinomialRegressor,
        lambda rng, eta: rng.poisson(np.exp(0.5 + eta) * rng.gamma(3, 1 / 3, len(eta))),
        0.3,
        1.2,
    ),
    "zip": Family(
        bayesreg.ZIPRegressor,
        lambda rng, eta: rng.poisson(np.exp(1 + eta)) * (rng.random(len(eta)) > 0.25),
        0.3,
        1.2,
    ),
    "multinomial": Family(
        bayesreg.MultinomialLogit,
        lambda rng, eta: rng.gumbel(np.outer(eta, [1, 0.5, 0])).argmax(axis=1),
        1.0,
        4.0,
    ),
    "SUR": Family(bayesreg.SUR, lambda rng, eta: eta + _draw_correlated(rng, *eta.shape), 1.0, 6.0),
    "missing": Family(bayesreg.MissingDataRegressor, lambda rng, eta: rng.normal(eta), 0.5, 3.0),
}
FAMILIES |= {
    "groups_normal": replace(FAMILIES["linear"], estimator=bayesreg.MultilevelNormal),
    "groups_logit": replace(FAMILIES["logit"], estimator=bayesreg.MultilevelLogit),
    "groups_poisson": replace(FAMILIES["poisson"], estimator=bayesreg.MultilevelPoisson),
}


def _build_correlation_factor(p: int) -> ndarray:
    return np.linalg.cholesky(0.5 ** np.abs(np.subtract.outer(np.arange(p), np.arange(p))))


def _draw_correlated(rng: Generator, n: int, p: int) -> ndarray:
    return rng.normal(size=(n, p)) @ _build_correlation_factor(p).T


def simulate_design(
    rng: Generator, n: int, p: int, sparse: bool, signal: float
) -> tuple[ndarray, ndarray]:
    """Columns and coefficients. A sparse truth uses a tenth of the columns."""
    coef = rng.normal(size=p)
    if sparse:
        coef[rng.permutation(p)[max(p // 10, 1) :]] = 0
    return _draw_correlated(rng, n, p), coef * signal / np.linalg.norm(
        coef @ _build_correlation_factor(p)
    )


def _compute_coverage(draws: ndarray, truth: ndarray) -> float:
    # The Weibull quantiles contain a further draw with probability LEVEL for any number of draws.
    low, high = np.quantile(draws, [(1 - LEVEL) / 2, (1 + LEVEL) / 2], axis=0, method="weibull")
    return np.mean((low <= truth) & (truth <= high))


def _compute_predictive_coverage(model: Any, X: Any, y: ndarray) -> float:
    low, high = np.moveaxis(model.predict_interval(X, level=LEVEL), -1, 0)
    return np.mean((low <= y) & (y <= high))


def _replicate_regression(name: str, model: Any, rng: Generator, case: Case) -> list[float]:
    n, p = case.n, case.p
    X, coef = simulate_design(rng, n + NEW_ROW_COUNT, p, case.sparse, case.signal)
    used = np.full(p, True)
    if name == "SUR":
        used = np.arange(p) // 2 == np.arange(p // 2)[:, None]
        model.set_params(equations=np.arange(p).reshape(-1, 2).tolist())
    eta = X @ (used * coef).T
    if name.startswith("groups"):
        groups = np.arange(len(X)) % N_GROUPS
        X, eta = np.column_stack([X, groups]), eta + rng.normal(0, GROUP_SD, N_GROUPS)[groups]
        model.set_params(group=p)
    y = FAMILIES[name].draw(rng, eta)
    is_missing = (
        rng.random(X.shape) < MISSING_FRACTION if name == "missing" else np.full(X.shape, False)
    )
    observed = np.where(is_missing, np.nan, X)
    draws = model.fit(observed[:n], y[:n]).posterior_.stacked("coef")
    if name == "multinomial":  # classes have no interval
        return [_compute_coverage(draws[:, :2], np.outer([1, 0.5], coef)), np.nan]
    rates = [
        _compute_coverage(draws[:, used], coef),
        _compute_predictive_coverage(model, observed[n:], y[n:]),
    ]
    if name == "missing":
        imputed = model.impute(observed[:NEW_ROW_COUNT], y[:NEW_ROW_COUNT], n_imputations=99)
        rates.append(
            _compute_coverage(
                imputed[:, is_missing[:NEW_ROW_COUNT]],
                X[:NEW_ROW_COUNT][is_missing[:NEW_ROW_COUNT]],
            )
        )
    return rates


def _replicate_autoregression(model: Any, rng: Generator, case: Case) -> list[float]:
    """Half of the columns are lags, made stationary through random partial autocorrelations."""
    lags, n = case.p // 2, case.n + case.p // 2
    X, coef = simulate_design(rng, BURN_IN + n + NEW_ROW_COUNT, lags, case.sparse, case.signal)
    z, ar = simulate_design(rng, 0, lags, case.sparse, 1)[1], np.empty(0)
    for partial in np.sign(z) * np.sqrt(1 - (1 + case.signal**2) ** -(z**2 / (z @ z))):
        ar = np.append(ar - partial * ar[::-1], partial)
    X, y = X[BURN_IN:], lfilter([1], np.append(1, -ar), rng.normal(X @ coef))[BURN_IN:]
    posterior = model.set_params(lags=lags).fit(X[:n], y[:n]).posterior_
    draws = np.hstack([posterior.stacked("ar"), posterior.stacked("coef")])
    return [
        _compute_coverage(draws, np.append(ar, coef)),
        _compute_predictive_coverage(model, X[n:], y[n:]),
    ]


def _replicate_dlm(model: Any, rng: Generator, case: Case) -> list[float]:
    """Over the series, each coefficient drifts by about its own size."""
    n = case.n
    X, coef = simulate_design(rng, n + NEW_ROW_COUNT, case.p, case.sparse, case.signal)
    paths = coef * (1 + rng.normal(0, n**-0.5, X.shape).cumsum(axis=0))
    y = rng.normal((X * paths).sum(axis=1))
    draws = model.fit(X[:n], y[:n]).posterior_.stacked("coef")
    return [_compute_coverage(draws, paths[:n]), _compute_predictive_coverage(model, X[n:], y[n:])]


def _replicate_seasonal(model: Any, rng: Generator, case: Case) -> list[float]:
    """The columns are a level, a slope and the seasons. A sparse truth has only the level."""
    n, period, dense = case.n, case.p - 1, not case.sparse
    shocks = rng.normal(0, case.signal * n**-0.5, (3, n + NEW_ROW_COUNT))
    shocks[2, : period - 1] = rng.normal(0, case.signal, period - 1)
    level = (shocks[0] + dense * shocks[1].cumsum() / n).cumsum()
    season = dense * lfilter([1], np.ones(period), shocks[2])
    y = rng.normal(level + season)
    posterior = model.set_params(trend="linear", seasonal=period).fit(y[:n]).posterior_
    draws = np.hstack([posterior.stacked("level"), posterior.stacked("season")])
    return [
        _compute_coverage(draws, np.append(level[:n], season[:n])),
        _compute_predictive_coverage(model, NEW_ROW_COUNT, y[n:]),
    ]


def _replicate_trend(model: Any, rng: Generator, case: Case) -> list[float]:
    """The level's drift per period does not depend on n. If dense, the slope drifts too."""
    n, shocks = case.n, rng.normal(0, 0.3 * case.signal, (2, case.n + NEW_ROW_COUNT))
    level = (shocks[0] + (not case.sparse) * shocks[1].cumsum() / 3).cumsum()
    y = rng.normal(level)
    model.set_params(trend="level" if case.sparse else "linear").fit(y[:n])
    draws = model.posterior_.stacked("level")
    return [
        _compute_coverage(draws, level[:n]),
        _compute_predictive_coverage(model, NEW_ROW_COUNT, y[n:]),
    ]


def _replicate_factors(model: Any, rng: Generator, case: Case) -> list[float]:
    """Two factors, of which a column of a sparse truth has one. A new row is measured twice."""
    loadings = rng.normal(size=(2, case.p))
    if case.sparse:
        loadings *= np.arange(case.p) % 2 == np.arange(2)[:, None]
    loadings *= case.signal * np.sqrt(case.p) / np.linalg.norm(loadings)
    common = rng.normal(size=(case.n + NEW_ROW_COUNT, 2)) @ loadings
    X, repeated = rng.normal(common), rng.normal(common[case.n :])
    model.set_params(n_components=2).fit(X[: case.n])
    rotated = orthogonal_procrustes(loadings.T, model.components_.T)[0].T @ loadings
    return [
        _compute_coverage(model.posterior_.stacked("loadings"), rotated),
        _compute_predictive_coverage(model, X[case.n :], repeated),
    ]


OTHER_MODELS = {
    "autoregression": (bayesreg.AutoRegressor, _replicate_autoregression),
    "dlm": (bayesreg.DLM, _replicate_dlm),
    "dlm_seasonal": (bayesreg.DLM, _replicate_seasonal),
    "dlm_trend": (bayesreg.DLM, _replicate_trend),
    "factors": (bayesreg.FactorAnalysis, _replicate_factors),
}


def measure_coverage(name: str, ratio: int, truth: str, signal: str, replications: int) -> ndarray:
    """Return each replication's coverage of coefficients, new outcomes and any missing X."""
    n, p = (
        (ratio * REDUCED_COLUMN_COUNTS[name], REDUCED_COLUMN_COUNTS[name])
        if name in REDUCED_COLUMN_COUNTS
        else SHAPES[ratio]
    )
    family = FAMILIES.get(name, FAMILIES["linear"])
    estimator, replicate = OTHER_MODELS.get(
        name, (family.estimator, functools.partial(_replicate_regression, name))
    )
    case = Case(n, p, truth == "sparse", getattr(family, signal))
    rng = np.random.default_rng(zlib.crc32(f"{name} {ratio} {truth} {signal}".encode()))
    models = (estimator(random_state=seed, criteria=False) for seed in range(replications))
    return np.array([replicate(model, rng, case) for model in models])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", default=[*FAMILIES, *OTHER_MODELS])
    parser.add_argument("--replications", type=int, default=100)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    cases = list(itertools.product(["dense", "sparse"], ["weak", "strong"]))
    print("Percent covered: coefficients (standard error) / new observations / missing X")
    print(f"{'rows per column':24}" + "".join(f"{' '.join(case):>20}" for case in cases))
    for name in arguments.families:
        means = []
        for ratio in SHAPES:
            line = f"{name:19} {ratio:4}"
            for case in cases:
                rates = 100 * measure_coverage(name, ratio, *case, arguments.replications)
                means.append(rates.mean(axis=0))
                error = rates[:, 0].std() / np.sqrt(len(rates))
                line += f"{means[-1][0]:9.1f} ({error:.1f})"
                line += "".join(f" /{mean:3.0f}" for mean in means[-1][1:])
            print(line, flush=True)
        print(f"{name:19} mean    ", " / ".join(f"{x:.1f}" for x in np.mean(means, axis=0)))


if __name__ == "__main__":
    main()
