"""The coverage of BayesianQuantileRegressor's 90% intervals, under skewed and unequal noise.

    python benchmarks/quantile_coverage.py [--rows 200] [--replications 400] [--terms]

The noise is multiplied by a factor that grows sevenfold with the first of three columns.
"""

import argparse
import itertools

import numpy as np
from numpy import ndarray
from numpy.random import Generator
from scipy import stats

from bayesreg import BayesianQuantileRegressor
from bayesreg.terms import GroupEffect, Spline

NOISES = {"normal": stats.norm(), "exponential": stats.expon(), "log-normal": stats.lognorm(0.8)}
GROUP_COUNT = 15


def check_intervals(
    rng: Generator, noise_name: str, quantile: float, row_count: int, has_terms: bool
) -> ndarray:
    """Whether the intercept and coefficients are covered, and the fraction of rows' quantiles."""
    noise, X = NOISES[noise_name], rng.normal(size=(row_count, 3))
    X[:, 0], X[:, 1] = rng.uniform(0, 3, row_count), X[:, 1] > 0.5
    center, factor, terms = 1 + X @ [1.0, 2.0, -1.0], 0.5 + X[:, 0], []
    if has_terms:
        groups = rng.integers(GROUP_COUNT, size=row_count)
        center += rng.normal(size=GROUP_COUNT)[groups] + np.cos(2 * X[:, 2])
        X, terms = np.column_stack([X, groups]), [GroupEffect(3), Spline(2)]
    y, shift = center + factor * noise.rvs(row_count, random_state=rng), noise.ppf(quantile)
    model = BayesianQuantileRegressor(quantile=quantile, terms=terms, criteria=False)
    model.set_params(random_state=rng).fit(X, y)
    draws = np.column_stack([model.posterior_.stacked(name) for name in ("intercept", "coef")])
    lower, upper = np.quantile(draws, [0.05, 0.95], axis=0)
    truth = np.array([1 + 0.5 * shift, 1 + shift, 2, -1])
    ends = (
        model.predict_interval(X[:20], level=0.9, kind="mean")
        - (center + factor * shift)[:20, None]
    )
    return np.append((lower < truth) & (truth < upper), np.mean(ends.prod(axis=1) < 0))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=200)
    parser.add_argument("--replications", type=int, default=400)
    parser.add_argument("--noises", nargs="+", default=list(NOISES), choices=NOISES)
    parser.add_argument("--quantiles", nargs="+", type=float, default=[0.1, 0.5, 0.9])
    parser.add_argument("--terms", action="store_true", help="add group effects and a spline")
    arguments, rng = parser.parse_args(), np.random.default_rng(0)
    print(f"{'noise':12}{'quantile':>9}{'intercept':>10}{'x0':>7}{'x1':>7}{'x2':>7}{'rows':>7}")
    for name, quantile in itertools.product(arguments.noises, arguments.quantiles):
        results = [
            check_intervals(each, name, quantile, arguments.rows, arguments.terms)
            for each in rng.spawn(arguments.replications)
        ]
        rates = np.mean(results, axis=0)
        if arguments.terms:  # the spline takes part of these two
            rates[[0, 3]] = np.nan
        print(f"{name:12}{quantile:9}   " + "".join(f"{x:7.1%}" for x in rates), flush=True)


if __name__ == "__main__":
    main()
