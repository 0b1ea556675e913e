"""The coverage of 90% intervals for curves, and for new outcomes whose noise varies.

    python benchmarks/smooth_coverage.py [replications]

All priors and bases are the defaults. A curve's coverage is averaged over a grid across it.
"""

import sys
from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from scipy import special

from bayesreg import BayesianLinearRegression, BayesianLogit, BayesianPoisson
from bayesreg.terms import Spline

Curve = Callable[[np.ndarray], np.ndarray]

GRID = np.linspace(0.01, 0.99, 99)
TRUTHS: dict[str, Curve] = {
    "straight": lambda x: 2 * x - 1,
    "smooth": lambda x: 1.5 * np.sin(2 * np.pi * x),
    "wiggly": lambda x: 1.5 * np.sin(24 * np.pi * x),
    "step-like": lambda x: np.tanh(40 * (x - 0.4)),
}
FAMILIES = {  # the estimator, the row count, the inverse link and the noise
    "normal": (BayesianLinearRegression, 300, np.positive, lambda rng, m: rng.normal(m, 0.5)),
    "Poisson": (BayesianPoisson, 600, np.exp, Generator.poisson),
    "logit": (BayesianLogit, 2000, special.expit, lambda rng, m: rng.binomial(1, m)),
}


def measure_band_coverage(family: str, truth: Curve, rng: Generator) -> float:
    estimator, row_count, inverse_link, draw = FAMILIES[family]
    x = rng.random(row_count)
    model = estimator(terms=[Spline(0)], criteria=False, random_state=rng)
    model.fit(x[:, None], draw(rng, inverse_link(truth(x))))
    lower, upper = np.quantile(model.sample_mean(GRID[:, None]), [0.05, 0.95], axis=(0, 1))
    expected = inverse_link(truth(GRID))
    return np.mean((lower <= expected) & (expected <= upper))


def measure_decile_coverage(rng: Generator) -> np.ndarray:
    """For 400 rows whose noise sd varies by a factor of 20."""
    x = np.append(rng.random(400), (np.arange(200) + 0.5) / 200)
    y = rng.normal(TRUTHS["smooth"](x), np.exp(1.5 * np.cos(5 * x) - 1))
    terms = [Spline(0), Spline(0, parameter="sigma")]
    model = BayesianLinearRegression(terms=terms, criteria=False, random_state=rng)
    lower, upper = model.fit(x[:400, None], y[:400]).predict_interval(x[400:, None], level=0.9).T
    return ((lower <= y[400:]) & (y[400:] <= upper)).reshape(10, -1).mean(axis=1)


def main(count: int) -> None:
    rng = np.random.default_rng(0)
    for family in FAMILIES:
        for name, truth in TRUTHS.items():
            values = [100 * measure_band_coverage(family, truth, rng) for _ in range(count)]
            error = np.std(values) / count**0.5
            print(f"{family:8}{name:10}{np.mean(values):5.1f} +- {error:.1f}", flush=True)
    deciles = 100 * np.mean([measure_decile_coverage(rng) for _ in range(count)], axis=0)
    print("location-scale, by decile of x:", deciles.round(1))


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 100)
