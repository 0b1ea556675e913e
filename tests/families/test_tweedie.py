"""The Tweedie family over the whole range of its power, its exposure and its units."""

import numpy as np
import pytest
from cases_amounts import compute_tweedie_components, simulate_tweedie
from montecarlo import assert_matches_grid
from numpy.testing import assert_allclose
from scipy import special, stats

from bayesreg import BayesianTweedie
from bayesreg._families.tweedie import TweedieFamily
from bayesreg.priors import Beta, Gamma, Normal
from bayesreg.terms import Linear

POWERS = [1.001, 1.01, 1.05, 1.2, 1.5, 1.8, 1.95, 1.999]


def sum_mixture(y, eta, dispersion, power):
    """The log density and the distribution function of one y > 0, by SciPy."""
    rate, shape, scale = compute_tweedie_components(eta, dispersion, power)
    results = []
    for peak, function in (y ** (2 - power) / (dispersion * (2 - power)), "logpdf"), (rate, "cdf"):
        half_width = 12 * np.sqrt(peak) + 30
        counts = np.arange(max(int(peak - half_width), 1), peak + half_width)
        values = getattr(stats.gamma, function)(y, counts * shape, 0, scale)
        results.append((stats.poisson.logpmf(counts, rate), values))
    return special.logsumexp(sum(results[0])), np.exp(-rate) + np.exp(results[1][0]) @ results[1][1]


def evaluate_kernel(family, y, exposure, point):
    """``point`` is a shift of eta, then the auxiliary coordinates."""
    statistics, eta = family.compute_response_statistics(y, exposure), np.full(len(y), point[0])
    values, gradients = family.build_kernel().evaluate_pointwise(
        y, statistics, eta[None, None], point[None, 1:], True
    )
    return values[0] + family.compute_log_constant(y, statistics), gradients[0]


@pytest.mark.parametrize("power", POWERS)
def test_kernel_any_power_and_dispersion_matches_mixture_sum(power):
    y, exposure = np.geomspace(1e-4, 300, 14), np.geomspace(3, 0.1, 14)
    family = TweedieFamily(y_unit=7.0, exposure_unit=0.4)
    for dispersion in 0.01, 0.12, 0.7, 40:
        values = {"dispersion": np.array(dispersion), "power": np.array(power)}
        point = np.append(0.3, family.recover_auxiliary(values))
        dispersions = dispersion * exposure ** (1 - power)  # of each row's total
        expected = [sum_mixture(a, 0.3, b, power)[0] for a, b in zip(y, dispersions, strict=True)]
        assert_allclose(evaluate_kernel(family, y, exposure, point)[0], expected, 1e-8, 1e-8)


@pytest.mark.parametrize("power", POWERS[1:])
def test_kernel_gradient_any_power_matches_finite_differences(power):
    y, exposure = np.append(0, np.geomspace(1e-3, 100, 300)), np.geomspace(3, 0.1, 301)
    family = TweedieFamily(y_unit=7.0, exposure_unit=0.4)
    for log_dispersion in -5, -2, 2:
        point = np.array([0.3, log_dispersion, special.logit(power - 1)])
        gradients = evaluate_kernel(family, y, exposure, point)[1]
        for gradient, step in zip(gradients, 1e-6 * np.eye(3), strict=True):
            up, down = (evaluate_kernel(family, y, exposure, point + x)[0] for x in (step, -step))
            assert_allclose(gradient, (up - down) / 2e-6, rtol=1e-5, atol=1e-4)


@pytest.mark.parametrize("power", POWERS[1:])
def test_cdf_any_power_and_dispersion_matches_mixture_sum(power):
    for dispersion in 5e-5, 1e-3, 0.05, 0.5, 30:
        y = np.exp(np.linspace(-3, 2.5, 6) * np.sqrt(dispersion))
        distribution = TweedieFamily(power).build_distribution(
            np.zeros((1, 1, 6)), np.log([[[dispersion]]]), np.ones((1, 1))
        )
        expected = [sum_mixture(value, 0, dispersion, power)[1] for value in y]
        assert_allclose(distribution.cdf(y)[0], expected, atol=1e-5)


def test_posterior_few_rows_matches_quadrature():
    y, exposure = np.array([0, 0.43, 0, 2.5, 7.0]), np.array([0.5, 1, 2, 1.5, 3])

    def compute_log_density(log_dispersion, logit_power):
        power = 1 + special.expit(logit_power)
        total = stats.gamma.logpdf(np.exp(log_dispersion), 3, 0, 0.5) + log_dispersion
        total = total + 5 * np.log(power - 1) + 4 * np.log(2 - power)
        for value, size in zip(y, exposure, strict=True):
            rate, shape, scale = compute_tweedie_components(0, np.exp(log_dispersion), power)
            counts = np.arange(1, 80)[:, None, None]
            terms = stats.poisson.logpmf(counts, size * rate)
            terms += stats.gamma.logpdf(value or 1, counts * shape, 0, scale)
            total += special.logsumexp(terms, axis=0) if value else -size * rate
        return total

    priors = {"dispersion_prior": Gamma(3, 2), "power_prior": Beta(5, 4)}
    model = BayesianTweedie(intercept_prior=Normal(0, 1e-6), random_state=0, **priors)
    posterior = model.fit(np.zeros((5, 1)), y, exposure=exposure).posterior_
    draws = [np.log(posterior["dispersion"]), special.logit(posterior["power"] - 1)]
    axes = [np.linspace(-2.2, 2.4, 70), np.linspace(-3.6, 2.6, 70)]
    assert_matches_grid(draws, axes, compute_log_density)


def simulate_claims(row_count, dispersion=40.0):
    rng = np.random.default_rng(0)
    X, exposure = rng.normal(size=(row_count, 2)), rng.uniform(0.1, 2, row_count)
    y = simulate_tweedie(rng, 0.5 * X[:, 0], dispersion / exposure, 1.6) * exposure
    return X, y, exposure


def test_fit_mostly_zeros_recovers_parameters():
    X, y, exposure = simulate_claims(4000, 52)
    assert 0.94 < np.mean(y == 0) < 0.96
    model = BayesianTweedie(random_state=0).fit(X, y, exposure=exposure)
    table = model.summary().loc[["intercept", "coef[x0]", "dispersion", "power"]]
    assert (np.abs(table["mean"] - [0, 0.5, 52, 1.6]) < 4 * table.sd).all()
    zero_fraction = 1 - model.predict_exceedance(X[:300], 0, exposure=exposure[:300]).probability
    assert zero_fraction.mean() == pytest.approx(0.95, abs=0.015)
    assert (model.predict_interval(X[:5], level=0.5, exposure=1) == 0).all()


@pytest.mark.parametrize("step", [1, 0.1])
def test_fit_overdispersed_counts_avoids_poisson_limit(step):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 1))
    y = step * rng.poisson(rng.gamma(2, np.exp(X[:, 0] / 2)))
    model = BayesianTweedie(random_state=0).fit(X, y)
    assert model.posterior_["power"].min() > 1.08
    mean, sd = model.predict([[0]], return_std=True)
    assert sd**2 > 1.3 * step * mean  # the true ratio is 2, and the Poisson's is 1


@pytest.mark.parametrize("terms", [None, [Linear([1], parameter="dispersion")]])
def test_fit_other_units_rescales_draws(terms):
    X, y, exposure = simulate_claims(200, 3)
    first, second = (
        BayesianTweedie(terms=terms, random_state=0).fit(X, y * a, exposure=exposure * b).posterior_
        for a, b in [(1, 1), (1e9, 365)]
    )
    power = second["power"]
    relative = second["dispersion"] / (1e9 ** (2 - power) * 365 ** (power - 1))
    for actual, expected in (power, first["power"]), (relative, first["dispersion"]):
        assert abs(actual.mean() - expected.mean()) < 0.2 * expected.std()
    if terms:
        assert_allclose(second["dispersion_intercept"], np.log(second["dispersion"]))


def test_predict_exposure_scales_mean_and_variance():
    X, y, exposure = simulate_claims(200, 3)
    model = BayesianTweedie(power=1.6, random_state=0).fit(X, y, exposure=exposure)
    means = model.sample_mean(X[:1], exposure=1)[..., 0]
    within = model.posterior_["dispersion"] * means**1.6
    for size in 0, 0.5, 20:
        expected = size * means.mean(), np.sqrt(size * within.mean() + size**2 * means.var())
        assert_allclose(np.ravel(model.predict(X[:1], True, exposure=size)), expected)
    assert not model.sample_predictive(X[:1], exposure=0).any()
    assert not model.predict_interval(X[:1], exposure=0).any()
    assert not model.log_likelihood(X[:1], [0], exposure=0).any()


@pytest.mark.parametrize(
    ("arguments", "y", "message"),
    [
        ({"power": 2}, [0, 1, 2], "strictly between 1 and 2.*BayesianGamma"),
        ({"power": 1.5, "power_prior": Beta()}, [0, 1, 2], "both set"),
        ({"power_prior": Normal()}, [0, 1, 2], "instance of Beta"),
        ({}, [0, -1, 2], "row 1 is -1.*StudentTRegressor"),
        ({}, [0, 0, 0], "zero in every row"),
    ],
)
def test_fit_invalid_input_raises_with_cause(arguments, y, message):
    with pytest.raises((TypeError, ValueError), match=message):
        BayesianTweedie(**arguments).fit([[0], [1], [2]], y)
