"""The DLM's optional components, and its deferred paths."""

import pickle

import numpy as np
import pandas as pd
import pytest
from montecarlo import assert_matches_grid, assert_mean
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats
from sklearn.exceptions import ConvergenceWarning

from bayesreg import DLM
from bayesreg._inference import convergence
from bayesreg._models.dlm import gibbs
from bayesreg._models.dlm.smoother import Smoother
from bayesreg.priors import Beta, Gamma, HalfNormal, Horseshoe, Laplace, MultivariateNormal, Normal

SD_PRIOR = Gamma(4.0, 8.0)
SD_PRIORS = {"sigma_prior": SD_PRIOR, "state_sd_prior": SD_PRIOR}


def compute_log_sd_prior(log_sd, prior=SD_PRIOR):
    return prior.shape * log_sd - prior.rate * np.exp(log_sd)


def compute_log_marginals(residuals, covs):
    solved = np.linalg.solve(covs, residuals)
    return -0.5 * (np.linalg.slogdet(covs)[1] + solved @ residuals)


def build_walk_cov(n):
    return np.minimum.outer(np.arange(n), np.arange(n))


# With 12 periods the sampler integrates the coefficients out of the sds' update; with 30 not.
@pytest.mark.parametrize("n", [12, 30])
def test_posterior_static_and_drifting_columns_matches_quadrature(n):
    rng = np.random.default_rng(0)
    X, mean = rng.normal(2, [1, 1, 30, 1], (n + 2, 4)), np.array([1, 0.5, 0, -1])
    cov = (0.6 + 0.4 * np.eye(4)) / np.outer([1, 1, 30, 1], [1, 1, 30, 1])
    y = 20 + X[:n] @ mean + X[:n, 1] * rng.normal(0, 0.4, n).cumsum() + rng.normal(0, 0.5, n)
    model = DLM(
        drifting=[1], coef_prior=MultivariateNormal(mean, cov), **SD_PRIORS, random_state=0
    ).fit(X[:n], y)
    centered = X - X[:n].mean(axis=0)  # the default intercept's prior applies there
    prior_mean = y.mean() + centered @ mean
    fixed = 25 * y.var() + centered @ cov @ centered.T
    walk = np.outer(X[:, 1], X[:, 1]) * build_walk_cov(n + 2)
    axes = [np.linspace(-4.5, 1.2, 60)] * 2
    log_sigma, log_sd = np.meshgrid(*axes, indexing="ij")
    variances = np.exp(2 * np.array([log_sigma, log_sd]))[..., None, None]
    covs = fixed + variances[0] * np.eye(n + 2) + variances[1] * walk
    logs = compute_log_marginals(y - prior_mean[:n], covs[..., :n, :n])
    logs += compute_log_sd_prior(log_sigma) + compute_log_sd_prior(log_sd)
    draws = model.posterior_
    assert_matches_grid(np.log([draws["sigma"], draws["coef_sd"][..., 0]]), axes, lambda *_: logs)
    weights, solved = special.softmax(logs), np.linalg.solve(covs[..., :n, :n], y - prior_mean[:n])
    coefs = mean + cov @ centered[:n].T @ np.tensordot(weights, solved)
    for k, j in enumerate([0, 2, 3]):
        assert_mean(draws["static_coef"][..., k], coefs[j])
    assert_mean(draws["coef"][..., 0, 0], coefs[1])
    forecasts = prior_mean[n:] + np.tensordot(weights, np.matvec(covs[..., n:, :n], solved))
    assert_mean(model.sample_mean(X[n:])[..., 1], forecasts[1])
    assert_mean(model.sample_predictive(X[n:])[..., 0], model.predict(X[n:])[0])
    signal = draws["intercept"][..., None] + draws["coef"][..., 0] * X[:n, 1]
    signal += draws["static_coef"] @ X[:n, [0, 2, 3]].T
    assert_allclose(model.fitted_values_, signal.mean(axis=(0, 1)))
    # The residual sum of squares is far too large unless the paths fit each draw's coefficients.
    shrunk = variances[0, ..., 0] * solved
    traces = np.trace(np.linalg.inv(covs[..., :n, :n]), axis1=2, axis2=3)
    squares = np.sum(shrunk**2, axis=2) + variances[0, ..., 0, 0] * (
        n - variances[0, ..., 0, 0] * traces
    )
    assert_mean(np.sum((y - signal) ** 2, axis=2), np.tensordot(weights, squares))


def test_posterior_competing_sds_matches_quadrature(monkeypatch):
    monkeypatch.setattr(gibbs, "MAX_COMPETING_CORRELATION", 0.99)  # always propose rotations
    rng, n, sd_prior = np.random.default_rng(0), 40, Gamma(1.5, 2.0)
    x = rng.normal(size=n)
    y = rng.normal(x + rng.normal(0, 0.8, n).cumsum(), 0.3)
    model = DLM(
        drifting=[], trend="level", intercept_prior=Normal(0, 3), coef_prior=Normal(0, 2),
        sigma_prior=sd_prior, state_sd_prior=sd_prior, random_state=0,
    ).fit(x[:, None], y)  # fmt: skip

    def compute_log_density(*log_sds):
        noise, drift = (np.exp(2 * log_sd)[..., None, None] for log_sd in log_sds)
        covs = 9 + 4 * np.outer(x, x) + noise * np.eye(n) + drift * build_walk_cov(n)
        priors = sum(compute_log_sd_prior(log_sd, sd_prior) for log_sd in log_sds)
        return priors + compute_log_marginals(y, covs)

    draws = np.log([model.posterior_["sigma"], model.posterior_["level_sd"]])
    axes = [np.linspace(-8, 0.6, 100), np.linspace(-2.4, 0.7, 50)]
    assert_matches_grid(draws, axes, compute_log_density)


def test_posterior_damped_trend_matches_quadrature():
    rng, n = np.random.default_rng(0), 10
    y = rng.normal(np.cumsum(2 * 0.7 ** np.arange(n)), 0.3)
    model = DLM(
        trend="damped", intercept_prior=Normal(0, 3), slope_prior=Normal(0, 2),
        sigma_prior=SD_PRIOR, state_sd_prior=Gamma([1e6, 4], [1e7, 8]), random_state=0,
        damping_prior=Beta(6, 2),
    ).fit(y)  # fmt: skip
    axes = [np.linspace(-4.5, 1, 36), np.linspace(-4.5, 1, 36), np.linspace(-2.5, 7, 60)]

    def compute_log_density(log_sigma, log_sd, log_odds):
        damping = special.expit(log_odds)[..., None, None]
        lags = np.maximum(np.subtract.outer(np.arange(n), np.arange(n)), 0)
        loadings = (1 - damping**lags) / (1 - damping)  # of the levels on each slope innovation
        first, later = loadings[..., :1], loadings[..., 1:]
        covs = 9 + 0.01 * build_walk_cov(n) + 4 * first @ first.mT
        covs = covs + np.exp(2 * log_sd)[..., None, None] * (later @ later.mT)
        covs = covs + np.exp(2 * log_sigma)[..., None, None] * np.eye(n)
        prior = 6 * special.log_expit(log_odds) + 2 * special.log_expit(-log_odds)
        prior = prior + compute_log_sd_prior(log_sigma) + compute_log_sd_prior(log_sd)
        return prior + compute_log_marginals(y, covs)

    draws = model.posterior_
    actual = [np.log(draws["sigma"]), np.log(draws["slope_sd"]), special.logit(draws["damping"])]
    assert_matches_grid(actual, axes, compute_log_density)
    step = draws["slope"][..., -1] * (1 + draws["damping"] + draws["damping"] ** 2)
    assert_mean(draws["level"][..., -1] + step, model.forecast(3)[2])
    assert_mean(model.sample_mean(3)[..., 2], model.forecast(3)[2])


@pytest.fixture(scope="module")
def student_fit():
    y = np.array([0.3, -0.5, 0.1, 6.0, 0.8, np.nan, -0.2, 0.4, -1.1, 0.0, -3.0, 0.6])
    model = DLM(
        trend="constant", noise="student_t", df_prior=Gamma(4.0, 1.0), sigma_prior=SD_PRIOR,
        intercept_prior=Normal(0, 2), random_state=0,
    )  # fmt: skip
    return model.fit(y), y[~np.isnan(y)]


def test_posterior_student_noise_matches_quadrature(student_fit):
    model, y = student_fit

    def compute_log_density(intercept, log_sigma, log_df):
        prior = compute_log_sd_prior(log_sigma) + compute_log_sd_prior(log_df, Gamma(4.0, 1.0))
        noise = stats.t(np.exp(log_df), intercept, np.exp(log_sigma))
        return prior - intercept**2 / 8 + sum(noise.logpdf(value) for value in y)

    draws = model.posterior_
    actual = [draws["intercept"], np.log(draws["sigma"]), np.log(draws["df"])]
    axes = [np.linspace(-1.6, 1.8, 50), np.linspace(-3, 1, 40), np.linspace(-1.8, 3, 40)]
    assert_matches_grid(actual, axes, compute_log_density)


def test_forecast_student_noise_has_the_mixture_of_t_distributions(student_fit):
    model = student_fit[0]
    noise = stats.t(*(model.posterior_[name] for name in ("df", "intercept", "sigma")))
    for limit, level in zip(model.predict_interval(1, level=0.9)[0], [0.05, 0.95], strict=True):
        assert noise.cdf(limit).mean() == pytest.approx(level, abs=4.5 * np.sqrt(0.0475 / 4000))
        assert_mean(1.0 * (model.sample_predictive(1)[..., 0] < limit), noise.cdf(limit).mean())
    for value in 0.2, 30.0:
        assert_mean(np.exp(model.log_likelihood([value])[..., 0]) - noise.pdf(value), 0)


def test_fit_student_noise_one_outage_leaves_the_level():
    rng = np.random.default_rng(0)
    level = 100 + rng.normal(0, 0.3, 80).cumsum()
    y = np.where(np.arange(80) == 78, -1e6, rng.normal(level))
    model = DLM(noise="student_t", df=4, random_state=0).fit(y)
    assert "df" not in model.posterior_
    assert np.abs(model.fitted_values_ - level).max() < 2
    assert model.forecast(1)[0] == pytest.approx(level[-1], abs=2)


def test_posterior_lasso_prior_matches_quadrature():
    rng, n = np.random.default_rng(0), 20
    X = rng.normal(5, [1, 10], (n, 2))
    y = rng.normal(X @ [0.5, 0] + rng.normal(0, 0.3, n).cumsum(), 0.5)
    scales = np.array([0.2, 0.01])
    model = DLM(
        trend="level", drifting=[], coef_prior=Laplace([0.1, 0], scales), random_state=0,
        intercept_prior=Normal(0, 3), sigma_prior=Gamma(1e6, 2e6), state_sd_prior=Gamma(3e6, 1e7),
    ).fit(X, y)  # fmt: skip
    precision = np.linalg.inv(9 + 0.09 * build_walk_cov(n) + 0.25 * np.eye(n))

    def compute_log_density(*axes):
        coefs = np.stack(np.broadcast_arrays(*axes), axis=-1)
        residuals, distances = y - coefs @ X.T, np.abs(coefs - [0.1, 0])
        return -0.5 * np.vecdot(residuals @ precision, residuals) - distances @ (1 / scales)

    axes = [np.linspace(-0.5, 1.4, 191), np.linspace(-0.07, 0.07, 281)]
    draws = np.moveaxis(model.posterior_["static_coef"], 2, 0)
    assert_matches_grid(draws, axes, compute_log_density)


def test_fit_horseshoe_many_controls_selects_the_active_one():
    rng, n = np.random.default_rng(0), 120
    X = pd.DataFrame(rng.normal(size=(n, 21))).add_prefix("c")
    y = 2 * X.c7 + X.c0 * rng.normal(0, 0.2, n).cumsum() + rng.normal(0, 0.5, n)
    model = DLM(drifting="c0", coef_prior=Horseshoe(), random_state=0).fit(X, y)
    means = model.summary("static_coef")["mean"]
    assert means.pop("static_coef[c7]") == pytest.approx(2, abs=0.3)
    assert means.abs().max() < 0.2
    assert model.posterior_.labels("coef_sd") == ["coef_sd[c0]"]
    assert model.posterior_["local_scale"].shape == (4, 1000, 20)
    assert model.coef_.shape == (n, 1)


def test_forecast_two_seasons_continues_both():
    rng, t = np.random.default_rng(0), np.arange(260)
    seasons = np.column_stack([
        np.array([1.0, 1, 1, 1, 2, -3, -3])[t % 7],
        4 * np.sin(2 * np.pi * t / 60.5) + 2 * np.cos(6 * np.pi * t / 60.5),
    ])  # fmt: skip
    mean = 50 + seasons.sum(axis=1)
    model = DLM(seasonal=[7, 60.5], random_state=0).fit(rng.normal(mean[:200], 0.3))
    assert model.harmonics_[0] == 3
    assert 3 <= model.harmonics_[1] < 10
    assert_allclose(model.forecast(60), mean[200:], atol=0.6)
    assert_allclose(model.sample_mean(60).mean(axis=(0, 1)), mean[200:], atol=0.6)
    assert_allclose(model.posterior_.mean("season"), seasons[:200], atol=0.6)
    assert_allclose(model.fitted_values_, mean[:200], atol=0.6)
    assert model.posterior_.labels("season")[1] == "season[0, 60.5]"


def test_season_prior_nested_periods_follow_the_documented_order():
    """The second harmonic of 8 belongs to 4, whose own second harmonic has no sine."""
    t, coefs = np.arange(6), np.arange(1.0, 8)
    model = DLM(
        trend="constant", fit_intercept=False, seasonal=[8, 4], harmonics=[3, 2], random_state=0,
        season_prior=Normal(coefs, 1e-9), state_sd_prior=HalfNormal(1e-9), n_draws=10,
    ).fit(np.sin(t))  # fmt: skip
    angles = 2 * np.pi * t[:, None] * [1 / 8, 3 / 8, 1 / 4, 1 / 2]
    terms = np.stack([np.cos(angles), np.sin(angles)], axis=2).reshape(6, -1)[:, :7] * coefs
    expected = np.column_stack([terms[:, :4].sum(axis=1), terms[:, 4:].sum(axis=1)])
    assert_allclose(model.posterior_.mean("season"), expected, atol=1e-6)


@pytest.mark.parametrize("seasonal", [[4], 4.0, np.int8(4)])
def test_fit_one_whole_period_keeps_the_dummy_form(seasonal):
    y = np.random.default_rng(0).normal(size=20)
    expected, actual = (DLM(seasonal=x, n_draws=5, random_state=0).fit(y) for x in (4, seasonal))
    assert actual.posterior_ == expected.posterior_


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"seasonal": [7, 7.0]}, "list of different lengths"),
        ({"seasonal": [7, np.nan]}, "`seasonal` must be"),
        ({"seasonal": "7"}, "`seasonal` must be"),
        ({"harmonics": 2}, "`harmonics`=2 needs a season"),
        ({"seasonal": [7, 30], "harmonics": 4}, r"limits are \[3, 15\]"),
        ({"seasonal": 7.5, "season_prior": Normal()}, "Set `harmonics`"),
        ({"drifting": ["price"]}, "`drifting` names the column 'price'"),
        ({"drifting": [True]}, "`drifting` must name columns"),
        ({"drifting": [], "fit_intercept": False}, "no states"),
        ({"coef_prior": Horseshoe()}, r"Set `drifting=\[\]`"),
        ({"noise": "t"}, "`noise` must be one of"),
        ({"df": 4}, "Set `noise='student_t'`"),
        ({"noise": "student_t", "df": 0}, "`df` must be"),
        ({"noise": "student_t", "df": 4, "df_prior": SD_PRIOR}, "`df_prior=None`"),
        ({"trend": "damped", "slope_prior": Normal(0, 1e9)}, "`slope_prior` must be at most"),
    ],
)
def test_fit_invalid_component_raises(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        DLM(**arguments).fit([[0.0], [2], [1]], [1.0, 2, 4])


@pytest.fixture
def long_fit():
    rng = np.random.default_rng(0)
    X = rng.normal(3, 1, (500, 1))
    y = rng.normal(X[:, 0] * rng.normal(0, 0.1, 500).cumsum())
    return DLM(random_state=0).fit(X, y), X


def test_summary_and_forecast_generate_no_paths(long_fit, monkeypatch):
    model, X = long_fit
    monkeypatch.delattr(Smoother, "_smooth")
    assert model.summary().index.tolist() == ["intercept", "coef_sd[x0]", "sigma"]
    assert "coef[500, 1]" in repr(model.posterior_)
    assert model.predict_interval(X[:2]).shape == (2, 2)


def test_pickle_after_reading_paths_holds_none_and_regenerates_them(long_fit):
    model, _ = long_fit
    means, paths = model.coef_, model.posterior_["coef"]
    assert_allclose(means, paths.mean(axis=(0, 1)))
    assert not paths.flags.writeable
    data = pickle.dumps(model.posterior_)
    assert len(data) < paths.nbytes / 50
    assert_array_equal(pickle.loads(data)["coef"], paths)
    assert len(pickle.dumps(model)) < paths.nbytes / 20


def test_sample_mean_continues_each_draws_path(long_fit):
    model, _ = long_fit
    draws = model.posterior_
    steps = model.sample_mean([[1.0]])[..., 0] - draws["intercept"] - draws["coef"][..., -1, 0]
    assert_mean((steps / draws["coef_sd"][..., 0]) ** 2, 1)


def test_compact_daily_model_is_small_and_predicts_alike():
    rng, angles = np.random.default_rng(0), 2 * np.pi * np.arange(110)[:, None] * [1, 2, 3] / 365.25
    X = np.hstack([np.cos(angles), np.sin(angles)])
    y = rng.normal(1e4 + 50 * X[:100, 0] + 30 * (np.arange(100) % 7 > 4), 10)
    model = DLM(trend="linear", seasonal=7, n_draws=250, random_state=0).fit(X[:100], y)
    compact = pickle.loads(data := pickle.dumps(model.compact().compact()))
    assert len(data) < 3e6 / 4  # for a quarter of the default draws
    forecast, sd = model.predict(X[100:], return_std=True)
    assert_array_equal(compact.predict(X[100:]), forecast)
    assert_allclose(compact.predict(X[100:], return_std=True)[1], sd, rtol=1e-5)
    assert_array_equal(compact.sample_predictive(X[100:]), model.sample_predictive(X[100:]))
    assert model.posterior_["level"].shape == (4, 250, 100)
    for name in "coef_", "fitted_values_":
        with pytest.raises(AttributeError, match="compact"):
            getattr(compact, name)


@pytest.mark.parametrize("noise", ["normal", "student_t"])
def test_in_sample_log_likelihood_gives_the_criteria(noise):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40, 2))
    y = np.where(np.arange(40) == 9, np.nan, rng.standard_t(3, 40) + X[:, 0])
    model = DLM(drifting=[1], seasonal=[3, 9.5], noise=noise, n_draws=50, random_state=0).fit(X, y)
    logs = model.log_likelihood(X, y, in_sample=True).reshape(200, -1)
    assert_array_equal(np.flatnonzero(~np.isnan(logs[0])), model._criteria_.row_indices)
    assert_allclose(logs.mean(axis=0)[model._criteria_.row_indices], model._criteria_.mean)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"drifting": []}, ["day[b]", "day[c]", "x", "shop[v]"]),
        ({"drifting": ["shop"]}, ["day[b]", "day[c]", "x"]),
        ({"drifting": ["shop"], "fit_intercept": False}, ["day[b]", "day[c]", "x"]),
        ({"drifting": ["x"], "fit_intercept": False}, ["day[a]", "day[b]", "day[c]", "shop[v]"]),
    ],
)
def test_fit_constant_categorical_column_identifies_its_coefficients(arguments, expected):
    rng = np.random.default_rng(0)
    day, shop = rng.choice(list("abc"), 100), rng.choice(list("uv"), 100)
    X = pd.DataFrame({"day": day, "x": rng.normal(size=100), "shop": shop})
    y = rng.normal(10 * (day == "b"))
    model = DLM(n_draws=50, random_state=0, **arguments).fit(X[:90], y[:90])
    table = model.summary("static_coef")
    assert table.index.tolist() == [f"static_coef[{name}]" for name in expected]
    assert table["sd"].max() < 0.6
    assert table["mean"]["static_coef[day[b]]"] == pytest.approx(10, abs=1.2)
    assert_allclose(model.predict(X[90:]), 10 * (day[90:] == "b"), atol=1.5)
    assert model.feature_importances_.argmax() == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"seasonal": [12, [3]]}, "`seasonal` must be"),
        ({"seasonal": [4, 12], "harmonics": [1, [3]]}, "`harmonics` must be"),
    ],
)
def test_fit_malformed_seasons_raises(arguments, message):
    with pytest.raises(ValueError, match=message):
        DLM(**arguments).fit(np.sin(range(30)))


def test_fit_convergence_warning_does_not_generate_paths(monkeypatch):
    monkeypatch.setattr(convergence, "MAX_RHAT", 0.0)
    monkeypatch.setattr(gibbs.GibbsSampler, "max_thinning", 1)
    with pytest.warns(ConvergenceWarning):
        model = DLM(noise="student_t", n_draws=20, random_state=0).fit(np.sin(range(30)))
    assert "with_paths" not in vars(model._smoother_)
