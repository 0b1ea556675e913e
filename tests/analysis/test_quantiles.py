"""Quantiles of mixtures over the draws, against SciPy's distribution functions."""

from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

from bayesreg._analysis.distribution import Distribution
from bayesreg._analysis.quantiles import compute_mixture_cdfs, compute_mixture_quantiles
from bayesreg._families.gamma import GammaDistribution
from bayesreg._families.negative_binomial import NegativeBinomialDistribution
from bayesreg._families.poisson import PoissonDistribution
from bayesreg._families.zero_part import DiscreteZeroMixture

DRAW_COUNT, ROW_COUNT = 2000, 12
WEIGHTS = np.full(DRAW_COUNT, 1 / DRAW_COUNT)
LEVELS = [0.975, 0.025, 0.5]
NOISES = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "heavy-tailed": lambda rng, shape: rng.standard_t(5, shape),
    "skewed": lambda rng, shape: np.log(rng.exponential(size=shape)),
}


@dataclass(frozen=True)
class HurdleDistribution(Distribution):
    positive: Distribution
    zero: np.ndarray
    is_positive = True

    def mean(self):
        return (1 - self.zero) * self.positive.mean()

    def variance(self):
        return (1 - self.zero) * (self.positive.variance() + self.zero * self.positive.mean() ** 2)

    def cdf(self, y):
        return self.zero * (y >= 0) + (1 - self.zero) * self.positive.cdf(y)

    def cdf_below(self, y):
        return self.cdf(y) * (y > 0)

    def sample(self, rng):
        raise NotImplementedError


@dataclass(frozen=True)
class InflatedUniformDistribution(Distribution):
    mass: np.ndarray  # at each of 0 and 1

    def mean(self):
        return np.full(self.mass.shape, 0.5)

    def variance(self):
        return self.mass / 2 + (1 - 2 * self.mass) / 12

    def cdf(self, y):
        return self.cdf_below(y) + self.mass * ((y == 0) | (y == 1))

    def cdf_below(self, y):
        return self.mass * (1.0 * (y > 0) + (y > 1)) + (1 - 2 * self.mass) * np.clip(y, 0, 1)

    def sample(self, rng):
        raise NotImplementedError


def build_mixture(name, noise):
    """A mixture whose rows range from concentrated to diffuse, and its cdf from SciPy."""
    rng = np.random.default_rng(0)
    shared, own, other = (noise(rng, (DRAW_COUNT, n)) for n in (1, ROW_COUNT, ROW_COUNT))
    log_mean = rng.uniform(-1, 6, ROW_COUNT) + np.geomspace(0.005, 0.5, ROW_COUNT) * (own + shared)
    mean, shape, zero = np.exp(log_mean), np.exp(1 + 0.2 * shared), special.expit(0.3 * other - 2)
    gamma, poisson = stats.gamma(shape, scale=mean / shape), stats.poisson(mean)
    return {
        "poisson": (PoissonDistribution(mean), poisson.cdf),
        "negative binomial": (
            NegativeBinomialDistribution(mean, shape),
            stats.nbinom(shape, shape / (shape + mean)).cdf,
        ),
        "zip": (
            DiscreteZeroMixture(PoissonDistribution(mean), zero),
            lambda y: zero * (y >= 0) + (1 - zero) * poisson.cdf(y),
        ),
        "gamma": (GammaDistribution(mean, shape), gamma.cdf),
        "hurdle": (
            HurdleDistribution(GammaDistribution(mean, shape), zero),
            lambda y: zero * (y >= 0) + (1 - zero) * gamma.cdf(y),
        ),
    }[name]


@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize("name", ["poisson", "negative binomial", "zip", "gamma", "hurdle"])
def test_mixture_quantiles_any_posterior_invert_cdf_within_monte_carlo_error(name, noise):
    mixture, cdf = build_mixture(name, NOISES[noise])
    quantiles = compute_mixture_quantiles(WEIGHTS, mixture, LEVELS)
    for y, level in zip(quantiles.T, LEVELS, strict=True):
        for sign, values in (1, cdf(y)), (-1, cdf(y - 1e-9)):
            error = values.std(axis=0) / np.sqrt(DRAW_COUNT) + 5e-5
            assert (sign * (values.mean(axis=0) - level) > -error).all()
    if name == "hurdle":
        assert_array_equal(quantiles[:, 1], 0)


def test_mixture_cdfs_heavy_tailed_draws_are_within_monte_carlo_error():
    rng = np.random.default_rng(0)
    steps = np.geomspace(0.02, 0.4, 400) * rng.standard_t(3, (DRAW_COUNT, 400))
    center = rng.uniform(2, 6, 400)
    means, y = np.exp(center + steps), np.round(np.exp(center + rng.normal(0, 0.3, 400)))
    actual = compute_mixture_cdfs(PoissonDistribution(means), DRAW_COUNT, y, y)[:, 1]
    values = stats.poisson.cdf(y, means)
    error = values.std(axis=0) / np.sqrt(DRAW_COUNT)
    assert (np.abs(actual - values.mean(axis=0)) < error + 5e-5).all()


def test_mixture_quantiles_concentrated_posterior_evaluate_few_components(monkeypatch):
    mixture = build_mixture("negative binomial", NOISES["normal"])[0].take(slice(0, 6))
    component_counts, cdf = [], NegativeBinomialDistribution.cdf

    def record_cdf(self, y):
        component_counts.append(len(self.rate))
        return cdf(self, y)

    monkeypatch.setattr(NegativeBinomialDistribution, "cdf", record_cdf)
    compute_mixture_quantiles(WEIGHTS, mixture, LEVELS)
    assert set(component_counts) == {25}


def test_mixture_quantiles_point_masses_at_zero_and_one_are_exact():
    mass = np.random.default_rng(0).uniform(0.5, 1.5, (DRAW_COUNT, 1)) * [0.01, 0.3]
    quantiles = compute_mixture_quantiles(WEIGHTS, InflatedUniformDistribution(mass), LEVELS)
    mean = mass[:, 0].mean()
    assert_allclose(quantiles[0], (np.array(LEVELS) - mean) / (1 - 2 * mean), atol=1e-4)
    assert_array_equal(quantiles[1, :2], [1, 0])


def test_cdf_below_discrete_distribution_excludes_the_value():
    y = np.array([0, 2, 2.5])
    actual = PoissonDistribution(np.full((1, 3), 2.0)).cdf_below(y)
    assert_allclose(actual[0], stats.poisson.cdf([-1, 1, 2], 2))
