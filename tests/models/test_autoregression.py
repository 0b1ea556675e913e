import warnings

import numpy as np
import pytest
from arviz_stats.base import array_stats
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats
from sklearn.exceptions import ConvergenceWarning

from bayesreg import AutoRegressor, BayesianLinearRegression, compare
from bayesreg._analysis import distribution
from bayesreg._kernels.autoregression import MissingValues
from bayesreg._models.autoregression import incomplete
from bayesreg._models.autoregression.stability import exceeds_radius
from bayesreg.priors import GammaPrecision, HalfNormal, MultivariateNormal, Normal


def simulate_series(ar, eta, sigma, rng, initial_values=None):
    y = eta + sigma * rng.normal(size=len(eta))
    y[: len(ar)] = y[: len(ar)] if initial_values is None else initial_values
    for t in range(len(ar), len(y)):
        y[t] += np.dot(ar[::-1], y[t - len(ar) : t])
    return y


def simulate_example(n=300, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(1000, 200, (n, 1))
    return X, simulate_series([0.9, -0.3], 5 + 0.01 * X[:, 0], 2.0, rng, 37.0)


def test_gibbs_sampler_geweke_simulation_keeps_joint_distribution():
    """Geweke (2004): alternately draw the series given the parameters, and step the chain."""
    rng, n = np.random.default_rng(0), 6000
    X = np.column_stack([rng.normal(size=9), np.ones(9)])
    mean, sd = np.array([0.3, -0.2, 0.5, 1]), np.array([0.25, 0.2, 0.4, 0.5])
    prior, sigma_prior = (
        np.column_stack([np.diag(1 / sd), mean / sd]),
        GammaPrecision(6, 4)._build_coefficients(1, ""),
    )
    missing = np.isin(np.arange(9), [1, 4, 5, 7])
    state, states = np.append(mean, 0.0), np.empty((n, 5))
    innovations = np.empty((2, n))
    for k in range(n):
        y = simulate_series(
            state[:2], X @ state[2:4], np.exp(state[4]), rng, [0.5, rng.normal(1, 2)]
        )
        model = incomplete.IncompleteRegression(
            np.where(missing, np.nan, y), X, np.array([1, 2]), prior, sigma_prior, (1, 2)
        )
        imputation = model.build_imputation(y)
        model.build_chain(rng, imputation, state[4]).advance(states[k, None], 3, 0, 9)
        state = states[k]
        # The last residual needs an imputed value, so it tests those draws directly.
        residual = y[8] - state[:2] @ [imputation.y[7], y[6]] - X[8] @ state[2:4]
        innovations[:, k] = (
            residual / np.exp(state[4]),
            stats.norm.ppf(special.gammainc(6, 4 * np.exp(-2 * state[4]))),
        )
    for z in [*((states[:, :4] - mean) / sd).T, *innovations]:
        for values in (z, z**2 - 1):
            assert abs(values.mean()) < 4.5 * array_stats.mcse(values[None], method="mean")


def test_posterior_with_missing_values_matches_quadrature():
    y = simulate_series([0.6], np.full(14, 4.0), 1.5, np.random.default_rng(1), 9.0)
    y[[3, 7, 8]] = np.nan
    model = AutoRegressor(
        intercept_prior=Normal(0, 31.62), ar_prior=Normal(0, 31.62),
        sigma_prior=GammaPrecision(0.001, 0.001), n_draws=4000, random_state=0,
    ).fit(y)  # fmt: skip
    ar, log_sigma = np.meshgrid(np.linspace(-2.5, 2.5, 201), np.linspace(-2, 3, 101))
    observed = np.flatnonzero(y == y)
    steps, a = np.diff(observed), ar[..., None]
    intercept_factor, variance_factor = (
        sum(b**k * (k < steps) for k in range(3)) for b in (a, a * a)
    )
    variance, residuals = (
        np.exp(2 * log_sigma[..., None]) * variance_factor,
        y[observed[1:]] - a**steps * y[observed[:-1]],
    )
    precision = (intercept_factor**2 / variance).sum(axis=-1) + 31.62**-2
    intercept = (intercept_factor * residuals / variance).sum(axis=-1) / precision
    logs = (residuals**2 / variance + np.log(variance)).sum(axis=-1) + np.log(precision)
    logs += (ar / 31.62) ** 2 - precision * intercept**2
    weights = special.softmax(-logs / 2 - 0.002 * log_sigma - 0.001 * np.exp(-2 * log_sigma))
    draws = model.posterior_
    for values, expected in [
        (draws["ar"][..., 0], ar), (draws["ar"][..., 0] ** 2, ar**2),
        (np.log(draws["sigma"]), log_sigma), (draws["intercept"], intercept),
    ]:  # fmt: skip
        error = array_stats.mcse(values, method="mean")
        assert abs(values.mean() - np.sum(weights * expected)) < 4.5 * error


def test_fit_complete_series_equals_linear_regression():
    X, y = simulate_example(50)
    model = AutoRegressor(
        lags=2, ar_prior=Normal(0.5, [1, 2]), coef_prior=Normal(0, 3), random_state=0,
        intercept_prior=Normal(0, 50), sigma_prior=HalfNormal(5),
    ).fit(X, y)  # fmt: skip
    design = np.column_stack([y[1:-1], y[:-2], X[2:]])
    linear = BayesianLinearRegression(
        coef_prior=Normal([0.5, 0.5, 0], [1, 2, 3]), intercept_prior=Normal(0, 50),
        sigma_prior=HalfNormal(5), random_state=0,
    ).fit(design, y[2:])  # fmt: skip
    assert_allclose(np.append(model.ar_, model.coef_), linear.coef_)
    assert model.waic_ == pytest.approx(linear.waic_)
    assert_allclose(model.fitted_values_, [np.nan, np.nan, *linear.predict(design)])


def test_criteria_and_forecasts_with_missing_values_match_dense_computation():
    X, y = simulate_example(30)
    y[[0, 2, 9, 10, 12, 21, 23, 24, 27]] = np.nan
    model = AutoRegressor(lags=2, n_draws=20, random_state=0).fit(X[:25], y[:25])
    observed = y[1:] == y[1:]
    past = np.flatnonzero(observed[:24])

    def compute_dense(intercept, ar, coef, sigma):
        system = np.eye(29) - ar[0] * np.eye(29, k=-1) - ar[1] * np.eye(29, k=-2)
        system[1, 0] = 0
        inverse, eta, sds = np.linalg.inv(system), intercept + X[1:] @ coef, np.full(29, sigma)
        eta[:2], sds[1] = [y[1], np.nanmean(y[:25])], np.nanstd(y[:25])
        center, cov = inverse @ eta, inverse * sds**2 @ inverse.T
        lower = np.linalg.cholesky(cov[np.ix_(observed, observed)])
        whitened = np.linalg.solve(lower, (y[1:] - center)[observed])
        gain = np.linalg.solve(cov[np.ix_(past, past)], cov[past, 24:]).T
        return (
            (stats.norm.logpdf(whitened) - np.log(lower.diagonal()))[1:],
            center[24:] + gain @ (y[1:] - center)[past],
            (cov[24:, 24:] - gain @ cov[past, 24:]).diagonal(),
        )

    draws = [model.posterior_.stacked(name) for name in ("intercept", "ar", "coef", "sigma")]
    densities, means, variances = map(
        np.array, zip(*map(compute_dense, *draws, strict=True), strict=True)
    )
    scored_densities = densities[:, :-4]
    lppd = special.logsumexp(scored_densities, axis=0, b=1 / 80).sum()
    assert model.waic_ == pytest.approx(-2 * (lppd - scored_densities.var(axis=0, ddof=1).sum()))
    assert_allclose(
        model._criteria_.at_mean, compute_dense(*(x.mean(axis=0) for x in draws))[0][:-4]
    )
    continued = model.log_likelihood(X[25:], y[25:]).reshape(80, 5)
    assert_allclose(continued[:, observed[24:]], densities[:, -4:])
    forecast, sd = model.predict(X[25:], return_std=True)
    assert_allclose(forecast, np.median(means, axis=0))
    assert_allclose(sd**2, variances.mean(axis=0) + means.var(axis=0))
    model.set_params(n_draws=1000).fit(X[:25], y[:25])
    paths = model.sample_predictive(X[25:]).reshape(4000, 5)
    low, high = model.predict_interval(X[25:], level=0.8).T
    assert_allclose(((low < paths) & (paths < high)).mean(axis=0), 0.8, atol=5 * 0.4 / 4000**0.5)
    assert np.corrcoef(paths[:, 3], paths[:, 4])[0, 1] > 0.4


@pytest.mark.parametrize("missing", [[], [50, 51, 52, 120]])
@pytest.mark.parametrize(
    "priors", [{}, {"ar_prior": MultivariateNormal(0, np.eye(2))}, {"coef_prior": Normal(0, 1)}]
)
def test_fit_unscaled_data_recovers_the_parameters(missing, priors):
    X, y = simulate_example()
    y[missing] = np.nan
    model = AutoRegressor(lags=2, random_state=0, **priors).fit(X, y)
    for name, truth in {"intercept": 5, "ar": [0.9, -0.3], "coef": 0.01, "sigma": 2}.items():
        draws = model.posterior_.stacked(name)
        assert (np.abs(draws.mean(axis=0) - truth) < 4 * draws.std(axis=0)).all()
    assert model.priors_.keys() >= {"ar_prior", "coef_prior", "intercept_prior", "sigma_prior"}
    assert all(model.priors_[name] is prior for name, prior in priors.items())


@pytest.mark.parametrize("missing", [[], [20, 21]])
@pytest.mark.parametrize(("factor", "shift"), [(1e9, 0), (1e-9, 0), (1, 1e9)])
def test_default_priors_rescaled_data_give_equivalent_fit(missing, factor, shift):
    X, y = simulate_example(60)
    y[missing] = np.nan
    original = AutoRegressor(lags=2, random_state=0).fit(X[:58], y[:58])
    X = X / factor + shift
    rescaled = AutoRegressor(lags=2, random_state=0).fit(X[:58], y[:58] * factor + shift)
    assert_allclose(rescaled.ar_, original.ar_, atol=0.015)
    limits = (rescaled.predict_interval(X[58:]) - shift) / factor
    assert_allclose(limits, original.predict_interval(simulate_example(60)[0][58:]), atol=0.2)


@pytest.mark.parametrize("missing", [[], [7, 12]])
@pytest.mark.parametrize(("y", "expected"), [(np.full(20, 7.0), 7), (np.arange(20.0), 20)])
def test_predict_interval_noiseless_series_continues_it(missing, y, expected):
    y = np.where(np.isin(np.arange(20), missing), np.nan, y)
    assert_allclose(AutoRegressor(random_state=0).fit(y).predict_interval(1), expected, 1e-6)


@pytest.mark.filterwarnings("ignore:.*explosive")
def test_long_forecast_with_explosive_draws_does_not_overflow():
    y = np.random.default_rng(0).normal(size=8).cumsum()
    model = AutoRegressor(lags=2, ar_prior=Normal(0, 5), n_draws=50, random_state=0).fit(y)
    assert np.abs(model.sample_mean(1500)).max() > 1e100
    for values in (*model.forecast(1500, return_std=True), model.sample_predictive(1500)):
        assert np.isfinite(values).all()


def test_predict_interval_with_explosive_draws_converges_in_few_steps(monkeypatch):
    y, steps = np.random.default_rng(0).normal(size=30).cumsum(), np.arange(1500)
    model = AutoRegressor(ar_prior=Normal(1, 0.03), n_draws=25, random_state=0).fit(y)
    row_counts, cdf = [], distribution.Normal.cdf
    monkeypatch.setattr(
        distribution.Normal, "cdf", lambda self, y: row_counts.append(len(y)) or cdf(self, y)
    )
    limits = model.predict_interval(len(steps), level=0.5)
    assert sum(row_counts) < 25 * limits.size
    ar, intercept, sigma = (
        model.posterior_[name].reshape(-1, 1) for name in ("ar", "intercept", "sigma")
    )
    means = ar ** (steps + 1) * y[-1] + intercept * np.cumsum(ar**steps, axis=1)
    sds = sigma * np.sqrt(np.cumsum(ar ** (2 * steps), axis=1))
    assert sds.max() > 1e20
    for limit, expected in zip(limits.T, [0.25, 0.75], strict=True):
        assert_allclose(stats.norm.cdf(limit, means, sds).mean(axis=0), expected, atol=1e-4)


@pytest.mark.parametrize("lags", [1, 2, 7])
@pytest.mark.parametrize("radius", [1.0, 1.2])
def test_exceeds_radius_random_coefficients_matches_polynomial_roots(lags, radius):
    ar = np.random.default_rng(0).normal(0, 1 / lags**0.5, (200, lags))
    expected = [np.abs(np.roots([1, *-draw])).max() > radius for draw in ar]
    assert_array_equal(exceeds_radius(ar, radius), expected)


@pytest.mark.parametrize("ar", [[1.05], [-1.05], [0.5, 0.6], [1.0, -1.1]])
def test_fit_explosive_series_warns(ar):
    y = simulate_series(ar, np.zeros(100), 1.0, np.random.default_rng(0), 10.0)
    with pytest.warns(UserWarning, match="explosive"):
        AutoRegressor(lags=len(ar), random_state=0).fit(y)


def test_fit_random_walks_rarely_warns(recwarn):
    warnings.simplefilter("always")
    rng = np.random.default_rng(0)
    for drift in [0, 0.5] * 20:
        AutoRegressor(random_state=0).fit(rng.normal(drift, 1, 100).cumsum())
    assert len(recwarn) <= 3


@pytest.mark.filterwarnings("ignore:.*explosive")
def test_forecast_with_some_explosive_draws_is_stable_across_seeds():
    y = simulate_series([0.8], np.ones(15), 1.0, np.random.default_rng(3), 5.0)
    models = [AutoRegressor(ar_prior=Normal(0.7, 0.15), random_state=s).fit(y) for s in range(5)]
    forecasts, sds = np.array([model.forecast(200, return_std=True) for model in models])[..., -1].T
    assert max(np.abs(model.sample_mean(200)).max() for model in models) > 1e6
    assert np.ptp(forecasts) < 0.2 * y.std()
    assert sds.max() < 1.5 * sds.min()


def test_fit_every_second_period_missing_warns():
    y = simulate_series([0.9], np.zeros(50), 1.0, np.random.default_rng(0))
    y[1::2] = np.nan
    with pytest.warns(ConvergenceWarning, match="not converged"):
        AutoRegressor(n_chains=2, random_state=0).fit(y)


def test_compare_different_lags_selects_the_true_order():
    X, y = simulate_example()
    y[100] = np.nan
    models = {lags: AutoRegressor(lags=lags, random_state=0).fit(X, y) for lags in (1, 2)}
    assert compare(models).index[0] == 2
    assert_array_equal(models[2]._criteria_.row_indices, np.delete(np.arange(300), [0, 1, 100]))


@settings(max_examples=12, deadline=None, derandomize=True)
@given(
    lags=st.integers(1, 4),
    extra=st.integers(1, 20),
    p=st.integers(0, 2),
    missing_index=st.integers(0, 30),
    intercept=st.booleans(),
)
@pytest.mark.filterwarnings("ignore:.*explosive")
def test_forecast_any_small_model_matches_dense_computation(
    lags, extra, p, missing_index, intercept
):
    rng, n = np.random.default_rng(extra), lags + extra + 1
    X, y = np.tile(rng.normal(size=(n + 1, 1)), p), rng.normal(3, size=n)
    y[missing_index % n] = np.nan
    model = AutoRegressor(lags=lags, fit_intercept=intercept, n_draws=10, random_state=0)
    posterior, start = model.fit(X[:n], y).posterior_, int(np.isnan(y[0]))
    X, y, m = X[start:], y[start:], n + 1 - start
    past = np.flatnonzero(~np.isnan(y))

    def compute_forecast(intercept, ar, coef, sigma):
        """Return the last period's mean and sd, and the one-step log densities before it."""
        system = np.eye(m) - sum(a * np.eye(m, k=-1 - j) for j, a in enumerate(ar))
        eta, sds = intercept + X @ coef, np.full(m, sigma)
        system[:lags], eta[:lags], sds[:lags] = np.eye(lags, m), np.nanmean(y), np.nanstd(y)
        inverse = np.linalg.inv(system)[[*past, -1]]
        center, lower = inverse @ eta, np.linalg.qr((inverse * sds).T, mode="r").T
        whitened, sds = (
            np.linalg.solve(lower[:-1, :-1], y[past] - center[:-1]),
            abs(lower.diagonal()),
        )
        densities = stats.norm.logpdf(whitened) - np.log(sds[:-1])
        return center[-1] + lower[-1, :-1] @ whitened, sds[-1], *densities[past >= lags]

    coefs = posterior.stacked("coef") if p else np.empty((40, 0))
    intercepts, ar, sigma = map(posterior.stacked, ("intercept", "ar", "sigma"))
    results = np.array(list(map(compute_forecast, intercepts, ar, coefs, sigma, strict=True)))
    means, sds, densities = results[:, 0], results[:, 1], results[:, 2:]
    assert intercept or not intercepts.any()
    assert_allclose(model.predict(X[-1:]), np.median(means), atol=1e-8)
    limits = model.predict_interval(X[-1:], level=0.8).T
    assert_allclose(stats.norm.cdf(limits, means, sds).mean(axis=1), [0.1, 0.9], atol=1e-4)
    lppd = special.logsumexp(densities, axis=0, b=1 / 40).sum()
    assert model.waic_ == pytest.approx(-2 * (lppd - densities.var(axis=0, ddof=1).sum()))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"lags": 0}, "`lags` must be an integer of at least 1"),
        ({"lags": 3}, "`y` must be longer than `lags`=3"),
        ({"ar_prior": HalfNormal()}, "`ar_prior`"),
        ({"ar_prior": Normal(0, [1, 2])}, "`ar_prior`"),
    ],
)
def test_fit_invalid_argument_raises(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        AutoRegressor(**arguments).fit([np.nan, 1.0, 2, 4])


def compute_dense_moments(y, lags, intercept, ar, sigma, initial_prior):
    """Return each period's mean and sd given the observed y before it, by dense conditioning."""
    n, order = len(y), lags[-1]
    system = np.eye(n) - sum(a * np.eye(n, k=-lag) for lag, a in zip(lags, ar, strict=True))
    eta, sds = np.full(n, intercept), np.full(n, sigma)
    system[:order], (eta[:order], sds[:order]) = np.eye(order, n), initial_prior
    inverse, moments = np.linalg.inv(system), []
    center, cov = inverse @ eta, inverse * sds**2 @ inverse.T
    for t in range(n):
        past = np.flatnonzero(~np.isnan(y[:t]))
        gain = np.linalg.solve(cov[np.ix_(past, past)], cov[past, t])
        moments.append((center[t] + gain @ (y - center)[past], cov[t, t] - gain @ cov[past, t]))
    means, variances = np.transpose(moments)
    return means, np.sqrt(variances)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(
    lags=st.sets(st.integers(1, 9), min_size=1, max_size=3).map(sorted),
    missing=st.lists(st.integers(1, 39), max_size=12),
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_lag_list_any_missing_pattern_matches_dense_computation(lags, missing):
    y = np.random.default_rng(0).normal(3, size=40)
    y[missing] = np.nan
    model = AutoRegressor(lags=lags, n_draws=3, n_chains=2, random_state=0).fit(y[:32])
    draws = list(zip(*map(model.posterior_.stacked, ("intercept", "ar", "sigma")), strict=True))
    prior, future = (np.nanmean(y[:32]), np.nanstd(y[:32])), np.append(y[:32], np.full(20, np.nan))
    means, sds = np.stack([compute_dense_moments(y, lags, *draw, prior) for draw in draws], 1)
    expected = stats.norm.logpdf(y, means, sds)
    expected[:, : lags[-1]] = np.nan
    in_sample = model.log_likelihood(y[:32], in_sample=True).reshape(6, -1)
    assert_allclose(in_sample, expected[:, :32], rtol=1e-6)
    assert_allclose(model.log_likelihood(y[32:]).reshape(6, -1), expected[:, 32:], rtol=1e-6)
    assert model.p_waic_ == pytest.approx(np.nansum(expected[:, :32].var(axis=0, ddof=1)))
    means, sds = np.stack([compute_dense_moments(future, lags, *x, prior) for x in draws], 1)
    assert_allclose(model.sample_mean(20).reshape(6, -1), means[:, 32:], rtol=1e-6)
    limits = model.predict_interval(20, level=0.8).T[:, None]
    probabilities = stats.norm.cdf(limits, means[:, 32:], sds[:, 32:]).mean(axis=1)
    assert_allclose(probabilities.T, np.tile([0.1, 0.9], (20, 1)), atol=1e-3)


def test_fit_lag_list_equals_linear_regression_on_those_lags():
    y = simulate_series([0.5, 0, 0, 0.3], np.ones(60), 1.0, np.random.default_rng(0))
    model = AutoRegressor(lags=np.array([1, 4]), random_state=0).fit(y)
    linear = BayesianLinearRegression(random_state=0).fit(np.column_stack([y[3:-1], y[:-4]]), y[4:])
    assert_allclose(model.ar_, linear.coef_, atol=5 * 0.15 / 4000**0.5)
    assert model.summary("ar").index.tolist() == ["ar[1]", "ar[4]"]
    assert_array_equal(np.isnan(model.fitted_values_), np.arange(60) < 4)


def test_sample_predictive_lag_list_with_recent_missing_values_matches_intervals():
    y = simulate_series([0.5, 0, 0, 0, 0.4], np.ones(200), 1.0, np.random.default_rng(0), 10.0)
    y[[195, 196, 197, 199]] = np.nan
    model = AutoRegressor(lags=[1, 5], random_state=0).fit(y)
    paths, limits = (
        model.sample_predictive(8).reshape(4000, 8),
        model.predict_interval(8, level=0.8),
    )
    for limit, expected in zip(limits.T, [0.1, 0.9], strict=True):
        assert_allclose((paths < limit).mean(axis=0), expected, atol=5 * 0.3 / 4000**0.5)


@pytest.mark.filterwarnings("error::bayesreg.MisspecificationWarning")
def test_fit_unequal_noise_does_not_recommend_terms():
    t = np.arange(300)
    y = np.exp(t / 100) * np.random.default_rng(0).normal(10, 1, 300)
    assert AutoRegressor(random_state=0).fit(y).ar_[0] > 0.9


def test_fit_explosive_seasonal_lag_warns():
    y = simulate_series([0, 0, 0, 1.2], np.zeros(100), 1.0, np.random.default_rng(0), 10.0)
    with pytest.warns(UserWarning, match="explosive"):
        AutoRegressor(lags=[4], random_state=0).fit(y)


def test_independence_sampler_few_missing_values_matches_gibbs_sampler(monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 1))
    y = simulate_series([0.6, 0, 0.3], 1 + X[:, 0], 1.0, rng, 10.0)
    y[[1, 50, 51, 52, 53, 197, 198, *range(60, 190, 7)]] = np.nan
    model = AutoRegressor(lags=[1, 3], ar_prior=Normal(0.3, 0.1), n_draws=4000, random_state=0)
    marginal = model.fit(X, y).posterior_
    assert model.sampler_info_["route"] == "independence"
    monkeypatch.setattr(incomplete, "MAX_MISSING_FRACTION", 0)
    gibbs = model.fit(X, y).posterior_
    assert model.sampler_info_["route"] == "gibbs"
    for label in ("intercept", "ar[1]", "ar[3]", "coef[x0]", "sigma"):
        for power in (1, 2):
            a, b = ((draws[label] - gibbs.mean(label)) ** power for draws in (marginal, gibbs))
            error = np.hypot(*(array_stats.mcse(values, method="mean") for values in (a, b)))
            assert abs(a.mean() - b.mean()) < 4.5 * error


def test_criteria_long_incomplete_series_match_pointwise_densities():
    y = simulate_series([0.5, 0, 0.3], np.ones(600), 2.0, np.random.default_rng(0))
    y[[100, 101, 400]] = np.nan
    model = AutoRegressor(lags=[1, 3], random_state=0).fit(y)
    densities = model.log_likelihood(y, in_sample=True).reshape(4000, -1)
    densities = densities[:, ~np.isnan(densities[0])]
    lppd = special.logsumexp(densities, axis=0, b=1 / 4000).sum()
    expected = -2 * (lppd - densities.var(axis=0, ddof=1).sum())
    assert model.waic_ == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("y", [np.full(200, 7.0), np.arange(200.0), np.tile([1.0, 5], 100)])
def test_fit_long_noiseless_series_with_missing_values_continues_it(y):
    model = AutoRegressor(random_state=0).fit(np.where(np.arange(199) % 50 == 7, np.nan, y[:-1]))
    assert_allclose(model.predict_interval(1), y[-1], 1e-6)


@pytest.mark.parametrize("lags", [[], [0, 1], [2, 1], [1, 1], [1.5], [True], [[1]], "12", 2.0])
def test_fit_invalid_lags_raises(lags):
    with pytest.raises(ValueError, match="`lags` must be an integer"):
        AutoRegressor(lags=lags).fit(np.arange(9.0))


@settings(max_examples=50, deadline=None, derandomize=True)
@given(
    lags=st.sets(st.integers(1, 12), min_size=1, max_size=3).map(sorted),
    missing=st.sets(st.integers(12, 39), min_size=1, max_size=12).map(sorted),
)
def test_missing_values_sparse_lags_match_dense_conditional(lags, missing):
    rng = np.random.default_rng(0)
    y, ar = rng.normal(size=40), rng.normal(0, 0.4, (1, len(lags)))
    operator = np.eye(40) - sum(x * np.eye(40, k=-lag) for x, lag in zip(ar[0], lags, strict=True))
    imputation = MissingValues(y, np.array(missing), np.array(lags), 0, 1)
    residuals, columns = operator[imputation.periods] @ y, operator[imputation.periods][:, missing]
    step = np.linalg.lstsq(columns, -residuals)[0]
    expected = (np.sum((columns @ step) ** 2) - np.linalg.slogdet(columns.T @ columns)[1]) / 2
    means = np.zeros((1, len(missing)))
    assert_allclose(imputation.integrate(ar, np.ones(1), residuals[None], means), expected, 0, 1e-9)
    assert_allclose(means[0], y[missing] + step, atol=1e-9)
