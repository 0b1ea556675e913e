"""What the tests of every family leave out: skewness, extreme shapes and the positive support."""

import numpy as np
import pytest
from montecarlo import assert_matches_grid, assert_mean
from numpy.testing import assert_allclose
from scipy import stats

from bayesreg import BayesianGamma
from bayesreg._regression.samplers import table
from bayesreg.priors import HalfCauchy, Normal


def simulate_gamma(row_count, column_count, shape):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(row_count, column_count))
    return X, rng.gamma(shape, np.exp(1 + 0.5 * X[:, 0]) / shape)


@pytest.mark.parametrize("sampler_name", ["noncentered", "density"])
def test_gamma_skewed_posterior_matches_quadrature(sampler_name, monkeypatch):
    monkeypatch.setattr(table, "SAMPLERS", {sampler_name: table.SAMPLERS[sampler_name]})
    x, y = np.array([0.4, 0.9, 1.5, 2.2]), np.array([0.02, 3.1, 0.7, 9.0])

    def compute_log_density(coef, log_shape):
        shape, rows = np.exp(log_shape), zip(x, y, strict=True)
        total = sum(stats.gamma.logpdf(v, shape, 0, np.exp(coef * u) / shape) for u, v in rows)
        # The default prior: shape^-2 is gamma distributed.
        log_prior = stats.gamma.logpdf(shape**-2, 0.25, 0, 1e4) - 2 * log_shape
        return total + log_prior + stats.norm.logpdf(coef, -0.5, 2)

    model = BayesianGamma(fit_intercept=False, coef_prior=Normal(-0.5, 2), n_draws=2500)
    posterior = model.set_params(random_state=0).fit(x[:, None], y).posterior_
    draws = [posterior["coef"][..., 0], np.log(posterior["shape"])]
    axes = [np.linspace(-8, 10, 721), np.linspace(-6, 4, 201)]
    assert_matches_grid(draws, axes, compute_log_density)


@pytest.mark.parametrize("shape", [1e4, 1e8, 1e13])
def test_gamma_precise_data_has_unbiased_shape(shape):
    """In the normal limit, with a flat prior on the sd, shape * RSS is chi-squared."""
    X, y = simulate_gamma(20, 2, shape)
    residual_squares = np.linalg.lstsq(np.column_stack([np.ones(20), X]), np.log(y))[1].item()
    model = BayesianGamma(random_state=0).fit(X, y)
    assert_mean(model.posterior_["shape"] * residual_squares, 20 - 3 - 1)


@pytest.mark.parametrize("shape_prior", [None, HalfCauchy(3)])
@pytest.mark.parametrize("unit", [1e-30, 1, 1e30])
def test_gamma_exact_fit_recovers_coefficients(shape_prior, unit):
    X = simulate_gamma(50, 2, 1)[0]
    y = unit * np.exp(X @ [0.5, -1])
    model = BayesianGamma(shape_prior=shape_prior, random_state=0).fit(X, y)
    assert_allclose(model.coef_, [0.5, -1], atol=1e-7)
    assert_allclose(model.predict_interval(X), np.column_stack([y, y]), rtol=1e-6)


def test_gamma_more_columns_than_rows_converges():
    model = BayesianGamma(random_state=0).fit(*simulate_gamma(20, 40, 5))
    assert model.sampler_info_["converged"]
    assert model.coef_.argmax() == 0


@pytest.mark.parametrize("shape", [0.03, 1, 1e10])
def test_gamma_predict_interval_extreme_shape_inverts_cdf(shape):
    X, y = simulate_gamma(100, 1, shape)
    model = BayesianGamma(random_state=0).fit(X, y)
    shapes, means = model.posterior_["shape"][..., None], model.sample_mean(X[:3])
    for bound, level in zip(model.predict_interval(X[:3]).T, [0.025, 0.975], strict=True):
        cdf = stats.gamma.cdf(bound, shapes, 0, means / shapes)
        assert_allclose(cdf.mean(axis=(0, 1)), level, atol=1e-4)


@pytest.mark.parametrize("value", [0, -2.5])
def test_gamma_nonpositive_outcome_raises_with_row_and_hint(value):
    X, y = simulate_gamma(30, 1, 2)
    model = BayesianGamma(random_state=0).fit(X, y)
    y[7] = value
    for method in model.fit, model.log_likelihood:
        with pytest.raises(ValueError, match=f"`y` must be positive; row 7 is {value}.*Tweedie"):
            method(X, y)
