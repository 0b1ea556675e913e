import pickle

import numpy as np
import pandas as pd
import pytest
from arviz_stats.base import array_stats
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, special, stats

from bayesreg import DLM, compare
from bayesreg._kernels import simd
from bayesreg._kernels.cpu import get_supported_variants
from bayesreg._models.dlm.filtering import InitialPrior, KalmanFilter, ParameterDraws
from bayesreg._models.dlm.layout import StateLayout
from bayesreg.priors import GammaPrecision, HalfNormal, MultivariateNormal, Normal

LAYOUTS = [
    StateLayout(False, True, False, 0, 0),
    StateLayout(True, False, False, 2, 0),
    StateLayout(False, False, False, 1, 1),
    StateLayout(False, True, True, 2, 3),
    StateLayout(False, True, True, 0, 7),
    StateLayout(False, True, True, 1, 2, is_damped=True, static_columns=(0, 2)),
    StateLayout(False, True, False, 0, 3, has_student_noise=True),
    StateLayout(True, False, False, 1, 0, False, (1,), (7.5, 2.5), (2, 1)),
]
DAMPING, SLOPE_SD = 0.7, 1.3


def build_dense_model(layout, X, factor, sds, damping=1.0):
    """The paths (period, path, source) and y's mean (period, source) in independent sources.

    The first sources are those of the first states, with the seasonal effects latest first.
    ``X`` has the columns that drift, and ``sds`` one for the noise and each drifting state.
    """
    m, n, k = layout.state_count, len(X), len(sds) - 1
    start, season = int(layout.has_intercept), layout.coefs.stop
    transition = np.eye(m)
    if layout.has_slope:
        transition[:2, 1] = 1, damping
    if layout.season_count:
        transition[season:, season:] = np.eye(layout.season_count, k=-1)
        transition[season, season:] = -1
    state, paths, signal = np.hstack([factor, np.zeros((m, n * k))]), [], []
    for t in range(n):
        z = np.zeros(m)
        z[0], z[season : season + 1] = layout.has_intercept or layout.has_level, 1
        z[layout.coefs.start :][: X.shape[1]] = X[t]
        paths.append(state[start : start + k])
        signal.append(z @ state)
        state = transition @ state
        state[start : start + k, -(n - t) * k :][:, :k] = np.diag(sds[1:])
    return np.array(paths), np.array(signal)


def compute_one_step_densities(residuals, cov):
    lower = np.linalg.cholesky(cov)
    return stats.norm.logpdf(np.linalg.solve(lower, residuals)) - np.log(lower.diagonal())


class SmallProblem:
    """A filter with random inputs, and the same model as one multivariate normal."""

    def __init__(self, layout, n=12):
        rng, m, p = np.random.default_rng(0), layout.state_count, layout.static_count
        X = rng.normal(size=(n, layout.coef_count + len(layout.static_columns)))
        self.layout, self.y = layout, rng.normal(size=n)
        self.y[[0, 5, 6, n - 1]] = np.nan
        X[:4, :2] = 0  # so that one direction enters late
        self.X, static = X[:, layout.drifting_columns], X[:, list(layout.static_columns)]
        if layout.periods:
            angles = 2 * np.pi * np.arange(n)[:, None] / [7.5, 3.75, 2.5]
            waves = np.stack([np.cos(angles), np.sin(angles)], axis=2).reshape(n, -1)
            self.X, static = np.hstack([self.X, waves[:, 4:]]), np.hstack([static, waves[:, :4]])
        self.factor, couplings = rng.normal(size=(m, m)), rng.normal(size=(m, p))
        self.factor[1:2] *= not layout.is_damped
        season = layout.coefs.stop
        order = np.arange(m)
        if layout.season_count:
            order[season:] = season + -np.arange(layout.season_count) % layout.season_count
        directions = np.ascontiguousarray(self.factor[order].T)
        prior = InitialPrior(
            np.zeros(m), directions, couplings[order].T.copy(), SLOPE_SD * layout.is_damped
        )
        self.filter = KalmanFilter(layout, X, self.y, prior)
        if layout.is_damped:
            self.factor = np.column_stack([self.factor, SLOPE_SD * np.eye(m)[1]])
        self.damping = DAMPING if layout.is_damped else 1.0
        self.observed, self.coefs = ~np.isnan(self.y), rng.normal(size=p)
        self.weights = rng.gamma(2, 0.5, n) if layout.has_student_noise else np.ones(n)
        self.log_sds = np.log(rng.uniform(0.3, 1, 1 + sum(layout.sd_counts.values())))
        zeros = np.zeros(len(layout.sd_indices))
        paths, signal = build_dense_model(layout, self.X, couplings, zeros, self.damping)
        self.prior_paths, self.columns = paths[..., :p] @ self.coefs, static + signal[:, :p]
        self.residuals = (self.y - self.columns @ self.coefs)[self.observed]

    def build_inputs(self, log_sds):
        def repeat(values, is_present=True):
            return np.tile(values, (len(log_sds), 1)) if is_present else None

        log_weights = repeat(np.log(self.weights), self.layout.has_student_noise)
        dampings = repeat(DAMPING, self.layout.is_damped)
        draws = ParameterDraws(log_sds, repeat(self.coefs), dampings, None, log_weights)
        return self.filter.build_inputs(draws)

    def build_dense(self, log_sds):
        """For the kernel's sds: the paths, and the observed periods' signal and noise sds."""
        sds = np.exp(log_sds)
        paths, signal = build_dense_model(self.layout, self.X, self.factor, sds, self.damping)
        return paths, signal[self.observed], sds[0] / np.sqrt(self.weights[self.observed])

    def compute_covariance(self, log_sds):
        _, signal, noise = self.build_dense(log_sds)
        return signal @ signal.T + np.diag(noise**2)


@pytest.fixture(params=get_supported_variants())
def kalman(request, monkeypatch):
    module = simd.load("kalman", request.param)
    monkeypatch.setattr("bayesreg._models.dlm.filtering.kalman", module)
    return module


@pytest.mark.parametrize("layout", LAYOUTS)
def test_likelihood_and_gradient_any_layout_match_dense_computation(layout, kalman):
    problem = SmallProblem(layout)

    def compute_dense(log_sds):
        logs = compute_one_step_densities(problem.residuals, problem.compute_covariance(log_sds))
        return np.sum(logs + np.log(2 * np.pi) / 2)

    inputs = problem.build_inputs(problem.log_sds + np.linspace(-1, 1, 35)[:, None])
    values, gradients = problem.filter.space.compute_log_likelihoods(inputs, True)
    assert_allclose(values, [compute_dense(point) for point in inputs.log_sds], rtol=1e-10)
    point, steps = inputs.log_sds[33], 1e-5 * np.eye(gradients.shape[1])
    differences = [(compute_dense(point + h) - compute_dense(point - h)) / 2e-5 for h in steps]
    assert_allclose(gradients[33], differences, atol=1e-6)


@pytest.mark.parametrize("layout", [x for x in LAYOUTS if x.static_count])
def test_grams_static_columns_match_dense_computation(layout, kalman):
    problem = SmallProblem(layout, n=160)  # several panels
    inputs = problem.build_inputs(problem.log_sds + np.linspace(-1, 1, 35)[:, None])
    design, couplings = problem.filter.static_design, problem.filter.prior.couplings
    grams = problem.filter.space.compute_grams(inputs, design, couplings)[1]
    columns = np.column_stack([problem.columns[problem.observed], problem.residuals])
    for k in 0, 33:
        expected = columns.T @ np.linalg.solve(
            problem.compute_covariance(inputs.log_sds[k]), columns
        )
        assert_allclose(grams[k], expected, atol=1e-7)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_simulation_smoother_any_layout_matches_dense_computation(layout, kalman):
    problem, n = SmallProblem(layout), 10_000
    inputs, k = problem.build_inputs(np.tile(problem.log_sds, (n, 1))), len(layout.sd_indices)
    paths, signal, noise = problem.build_dense(inputs.log_sds[0])
    signal, paths = signal / noise[:, None], paths.reshape(-1, paths.shape[2])
    cov = np.linalg.inv(signal.T @ signal + np.eye(signal.shape[1]))
    draws = np.empty((n, len(problem.y), k - 1))
    seed, outputs = np.random.PCG64(1).random_raw(4 * kalman.BATCH_DRAWS), draws.transpose(2, 0, 1)
    problem.filter.space.draw_paths(inputs, seed, [None, *outputs], np.zeros(k), np.ones(k))
    residuals = (draws - problem.prior_paths).reshape(n, -1)
    residuals -= paths @ cov @ signal.T @ (problem.residuals / noise)
    whitened = np.linalg.solve(np.linalg.cholesky(paths @ cov @ paths.T), residuals.T)
    assert np.abs(whitened.mean(axis=1)).max() < 5 / np.sqrt(n)
    assert np.abs(whitened @ whitened.T / n - np.eye(len(whitened))).max() < 5 * np.sqrt(2 / n)
    assert stats.kstest(whitened.ravel(), "norm").pvalue > 1e-5
    assert abs(np.mean(whitened[:, 1:] * whitened[:, :-1])) < 5 / np.sqrt(whitened.size)


@pytest.mark.parametrize("df", [1.0, 4.0, 300.0])
@pytest.mark.parametrize("y", [0.3, 5.0, 400.0])
def test_filter_student_noise_matches_numerical_convolution(y, df, kalman):
    prior = InitialPrior(np.zeros(1), np.zeros((1, 1)), np.zeros((0, 1)))
    kalman_filter = KalmanFilter(LAYOUTS[0], np.empty((2, 0)), np.array([np.nan, y]), prior)
    draws = ParameterDraws(np.log([[0.5, 2.0]]), np.empty((1, 0)), dfs=np.array([[df]]))
    logs, mean, cov = np.empty((1, 2)), np.empty((1, 1)), np.empty((1, 1, 1))
    kalman_filter.space.forecast(kalman_filter.build_inputs(draws), logs, None, mean, cov)
    level = np.linspace(-20, 30, 5001)
    joint = stats.norm.logpdf(level, 0, 2) + stats.t.logpdf(y, df, level, 0.5)
    weights, expected = special.softmax(joint), special.logsumexp(joint, b=0.01)
    if df < 100 or y < 100:  # else the density is below exp(-1000), and the nodes are too sparse
        assert logs[0, 1] - np.log(2 * np.pi) / 2 == pytest.approx(expected, abs=2e-3)
        assert mean[0, 0] == pytest.approx(weights @ level, abs=2e-3)
        assert cov[0, 0, 0] - 4 == pytest.approx(weights @ (level - mean[0, 0]) ** 2, abs=5e-3)
    assert logs[0, 1] == pytest.approx(expected + np.log(2 * np.pi) / 2, rel=0.01)


def test_criteria_and_forecasts_with_all_states_match_dense_computation():
    rng, n, layout = np.random.default_rng(1), 15, LAYOUTS[3]
    X = rng.normal(3, 2, size=(n + 5, 2))
    X[: n + 1, 1] = 0  # the training data never observe this coefficient
    y = 50 + 3 * rng.normal(size=n + 5)
    y[[3, n - 1, n + 2]] = np.nan
    mean, scale = np.array([45, 1, 0.5, -1, 2, -1, 0.5]), np.array([9, 2, 1, 3, 2, 1, 3.0])
    model = DLM(
        trend="linear", seasonal=4, intercept_prior=Normal(45, 9), slope_prior=Normal(1, 2),
        coef_prior=MultivariateNormal(mean[2:4], scale[2:4] ** 2),
        season_prior=Normal(mean[4:], scale[4:]), state_sd_prior=HalfNormal(0.5), n_draws=25,
        random_state=0,
    ).fit(X[:n], y[:n])  # fmt: skip
    names = ["sigma", "level_sd", "slope_sd", "coef_sd", "season_sd"]
    sds = np.column_stack([model.posterior_.stacked(name) for name in names])
    observed = ~np.isnan(y)
    past = np.flatnonzero(observed[:n])

    def compute_dense(sds):
        signal = build_dense_model(layout, X, np.diag(scale), sds)[1]
        center = signal[:, :7] @ (mean / scale)
        cov = signal @ signal.T + sds[0] ** 2 * np.eye(len(y))
        gain = np.linalg.solve(cov[np.ix_(past, past)], cov[past, n:]).T
        return (
            compute_one_step_densities((y - center)[observed], cov[np.ix_(observed, observed)]),
            center[n:] + gain @ (y - center)[past],
            (cov[n:, n:] - gain @ cov[past, n:]).diagonal(),
        )

    densities, means, variances = map(np.array, zip(*map(compute_dense, sds), strict=True))
    scored_densities = densities[:, : len(past)]  # all, since the initial priors are informative
    lppd = special.logsumexp(scored_densities, axis=0, b=1 / len(sds)).sum()
    assert model.waic_ == pytest.approx(-2 * (lppd - scored_densities.var(axis=0, ddof=1).sum()))
    assert_allclose(model._criteria_.at_mean, compute_dense(sds.mean(axis=0))[0][: len(past)])
    assert_allclose(model._criteria_.mean, scored_densities.mean(axis=0))
    continued = model.log_likelihood(X[n:], y[n:]).reshape(len(sds), -1)
    assert_allclose(continued[:, observed[n:]], densities[:, len(past) :])
    assert np.isnan(continued[:, 2]).all()
    forecast, sd = model.predict(X[n:], return_std=True)
    assert_allclose(forecast, means.mean(axis=0))
    assert_allclose(sd**2, variances.mean(axis=0) + means.var(axis=0))
    model.set_params(n_draws=1000).fit(X[:n], y[:n])
    forecast, sd = model.predict(X[n:], return_std=True)
    draws = model.sample_predictive(X[n:]).reshape(4000, -1)
    assert (np.abs(draws.mean(axis=0) - forecast) < 5 * sd / np.sqrt(4000)).all()
    low, high = model.predict_interval(X[n:], level=0.8).T
    assert_allclose(((low < draws) & (draws < high)).mean(axis=0), 0.8, atol=5 * 0.4 / 4000**0.5)


# In all but the last, 1 to 3% of the mass lies in a boundary mode where sigma is nearly zero.
# Columns of zeros leave that posterior unchanged, but exceed the independence sampler's dimension.
@pytest.mark.parametrize(
    ("seed", "drift", "scale", "column_count"),
    [(2, 0, 1, 0), (10, 0, 100, 0), (10, 0, 100, 24), (3, 0.5, 100, 0), (2, 1, 1, 0)],
)
def test_posterior_under_vague_precision_priors_matches_quadrature(
    seed, drift, scale, column_count
):
    rng = np.random.default_rng(seed)
    y = scale * (10 + drift * rng.normal(size=14).cumsum() + rng.normal(size=14))
    shapes = [0.001] + [3] * column_count
    model = DLM(
        trend="level", intercept_prior=Normal(0, 31.62 * scale),
        sigma_prior=GammaPrecision(0.001, 0.001), state_sd_prior=GammaPrecision(shapes, shapes),
        random_state=0, n_draws=1000 if column_count else 4000,
    ).fit(np.zeros((14, column_count)), y)  # fmt: skip
    grid = np.stack(
        np.meshgrid(*[np.linspace(-5.5, 2.5 + np.log(scale), 90)] * 2), axis=-1
    ).reshape(-1, 2)
    variances, t = np.exp(2 * grid)[..., None, None], np.arange(14)
    signal = (31.62 * scale) ** 2 + variances[:, 1] * np.minimum.outer(t, t)
    precision = np.linalg.inv(signal + variances[:, 0] * np.eye(14))
    log_weights = 0.5 * (np.linalg.slogdet(precision)[1] - precision @ y @ y)
    weights = special.softmax(log_weights - (0.002 * grid + 0.001 * np.exp(-2 * grid)).sum(axis=1))
    last = np.sum(signal[:, -1] * (precision @ y), axis=1)
    log_sigma, log_drift = np.log(model.posterior_["sigma"]), np.log(model.posterior_["level_sd"])
    for draws, expected in [
        (log_sigma, grid[:, 0]), (log_sigma**2, grid[:, 0] ** 2), (log_drift, grid[:, 1]),
        (log_drift**2, grid[:, 1] ** 2), (model.posterior_["level"][..., -1], last),
    ]:  # fmt: skip
        assert abs(draws.mean() - weights @ expected) < 4.5 * array_stats.mcse(draws, method="mean")


@pytest.mark.parametrize("width", [None, 1e3, 1e6])
def test_criteria_for_any_prior_width_match_the_diffuse_likelihood(width):
    """Fixed seasons and a fixed intercept have the recursive residuals of least squares."""
    y, prior = np.random.default_rng(0).normal(size=40), width and Normal(0, width)
    model = DLM(
        trend="constant", seasonal=4, intercept_prior=prior, season_prior=prior,
        state_sd_prior=HalfNormal(1e-8), random_state=0,
    ).fit(y)  # fmt: skip
    sigma = model.posterior_.mean("sigma")
    expected = [
        stats.norm.logpdf(y[t], y[t % 4 : t : 4].mean(), sigma * np.sqrt(1 + 1 / (t // 4)))
        for t in range(4, 40)
    ]
    assert_array_equal(model._criteria_.row_indices, range(4, 40))
    assert_allclose(model._criteria_.at_mean, expected, atol=1e-4 if width else 0.1)


def test_compare_wide_season_prior_selects_the_seasonal_model():
    y = np.random.default_rng(0).normal(np.tile([2.0, 0, -2, 0], 15))
    wide = DLM(seasonal=4, season_prior=Normal(0, 1e12), random_state=0).fit(y)
    assert compare({"level": DLM(random_state=0).fit(y), "seasonal": wide}).index[0] == "seasonal"


def simulate_drifting(n=120, seed=3):
    rng = np.random.default_rng(seed)
    X = rng.normal([1, 300], [2, 100], (n, 2))
    coef = np.column_stack([1 + rng.normal(0, 0.2, n).cumsum(), np.full(n, 0.02)])
    return X, 5 + np.sum(X * coef, axis=1) + rng.normal(0, 0.5, n), coef


def test_fit_drifting_and_fixed_coefficients_recovers_both():
    X, y, coef = simulate_drifting()
    y[40:45] = np.nan
    model = DLM(random_state=0).fit(X, y)
    for name, truth in {"coef": coef, "sigma": 0.5, "intercept": 5, "coef_sd": [0.2, 0]}.items():
        draws = model.posterior_.stacked(name)
        assert (np.abs(draws.mean(axis=0) - truth) < 4.5 * draws.std(axis=0)).all()
    assert np.nanstd(y - model.fitted_values_) < 0.5
    assert np.isfinite(model.fitted_values_).all()


@pytest.mark.parametrize(("factor", "shift"), [(1e9, 0), (1e-9, 0), (1, 1e9)])
def test_default_priors_rescaled_data_give_equivalent_fit(factor, shift):
    X, y, _ = simulate_drifting(40)
    original = DLM(random_state=0).fit(X, y)
    rescaled = DLM(random_state=0).fit(X * [1, factor], y * factor + shift)
    sd = original.posterior_["coef"].std(axis=(0, 1))
    assert (np.abs(rescaled.coef_ / [factor, 1] - original.coef_) < 0.2 * sd).all()
    assert rescaled.waic_ - 2 * (40 - 3) * np.log(factor) == pytest.approx(original.waic_, abs=1)


def test_fit_very_wide_prior_loses_no_precision():
    X, y, _ = simulate_drifting(40)
    fits = [
        DLM(intercept_prior=Normal(0, sd), coef_prior=Normal(0, sd), random_state=0).fit(X, y)
        for sd in (1e3, 1e10)
    ]
    sd = fits[0].posterior_["coef"].std(axis=(0, 1))
    assert (np.abs(fits[1].coef_ - fits[0].coef_) < 0.2 * sd).all()
    assert_allclose(fits[1].posterior_["coef"].std(axis=(0, 1)), sd, rtol=0.15)


@pytest.mark.parametrize(
    ("arguments", "y", "expected"),
    [
        ({}, np.full(20, 7.0), 7),
        ({"trend": "linear"}, np.arange(20.0), 20),
        ({"seasonal": 3}, np.tile([1.0, 5, 2], 6), 1),
        ({"seasonal": [3, 7.5]}, np.cos(2 * np.pi * np.arange(30) / 7.5), 1),
        ({"noise": "student_t"}, np.full(20, 7.0), 7),
    ],
)
def test_predict_interval_noiseless_series_continues_it(arguments, y, expected):
    assert_allclose(DLM(**arguments, random_state=0).fit(y).predict_interval(1), expected, 1e-6)


def test_predict_interval_damped_trend_on_constant_series_continues_it():
    model = DLM(trend="damped", random_state=0).fit(np.full(20, 7.0))
    assert_allclose(model.predict_interval(1), 7, rtol=1e-5)  # sigma is at least 1e-6 of y here


def test_draws_with_threads_or_pickling_or_no_criteria_are_identical():
    X, y, _ = simulate_drifting(60)
    model = DLM(random_state=0).fit(X, y)
    other = pickle.loads(pickle.dumps(DLM(random_state=0, n_jobs=2, criteria=False).fit(X, y)))
    assert_array_equal(model.posterior_["coef"], other.posterior_["coef"])
    assert_array_equal(model.sample_predictive(X[:3]), other.sample_predictive(X[:3]))


def test_fit_column_far_from_zero_raises():
    X, y, _ = simulate_drifting(20)
    with pytest.raises(ValueError, match=r"column 'x0'.*Subtract its mean"):
        DLM().fit(X + np.array([1e9, 0]), y)


def test_credible_interval_period_index_labels_the_path():
    y = pd.Series([1.0, 3, 2, 4], pd.period_range("2020Q1", periods=4, freq="Q"))
    assert DLM(random_state=0).fit(y).credible_interval("level").index[1] == "level[2020Q2]"


@settings(max_examples=12, deadline=None, derandomize=True)
@given(
    n=st.integers(1, 25),
    p=st.integers(0, 2),
    trend=st.sampled_from(["constant", "level", "linear"]),
    seasonal=st.sampled_from([None, 2, 5]),
    power=st.integers(-8, 8),
)
def test_forecast_any_small_model_matches_dense_computation(n, p, trend, seasonal, power):
    rng = np.random.default_rng(n)
    X, y = np.tile(rng.normal(size=(n + 1, 1)), p), rng.normal(size=n) * 10.0**power
    y[1::4] = np.nan
    model = DLM(trend=trend, seasonal=seasonal, n_draws=10, random_state=0).fit(X[:n], y)
    layout, priors, past = model._layout_, model.priors_, np.flatnonzero(~np.isnan(y))
    factor = linalg.block_diag(
        *(
            prior.scale if isinstance(prior, Normal) else np.linalg.cholesky(prior.cov)
            for name in ("intercept", "slope", "coef", "season")
            if (prior := priors.get(f"{name}_prior")) is not None
        )
    )
    factor[0] -= priors.get("intercept_at", np.zeros(p)) @ factor[layout.coefs]
    center, names = np.nanmean(y), ["sigma", *(f"{name}_sd" for name in layout.sd_counts)]

    def compute_forecast(sds):
        signal = build_dense_model(layout, X, factor, sds)[1][[*past, n]]
        lower = np.linalg.qr(np.vstack([signal.T, sds[0] * np.eye(len(signal))]), mode="r").T
        whitened = np.linalg.solve(lower[:-1, :-1], y[past] - center)
        return center + lower[-1, :-1] @ whitened, abs(lower[-1, -1])

    draws = np.column_stack([model.posterior_.stacked(name) for name in names])
    means, sds = np.transpose([compute_forecast(draw) for draw in draws])
    assert_allclose(model.predict(X[n:]), means.mean(), atol=1e-6 * sds.mean())
    limits = model.predict_interval(X[n:], level=0.8).T
    assert_allclose(stats.norm.cdf(limits, means, sds).mean(axis=1), [0.1, 0.9], atol=1e-4)
    assert np.isfinite([model.waic_, model.dic_]).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"trend": "cubic"}, "`trend` must be one of"),
        ({"seasonal": 1}, "`seasonal` must be the length of a cycle in periods, at least 2"),
        ({"seasonal": 10**5}, "Lower `n_draws` or `seasonal`"),
        ({"fit_intercept": False}, "needs regressors"),
        ({"fit_intercept": False, "trend": "constant"}, "no states"),
        ({"state_sd_prior": HalfNormal([1, 2])}, "`state_sd_prior`"),
        ({"sigma_prior": Normal()}, "`sigma_prior`"),
    ],
)
def test_fit_invalid_argument_raises(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        DLM(**arguments).fit([1.0, 2, 4])


def test_default_prior_fast_changing_slope_matches_wide_prior():
    y = np.random.default_rng(0).normal(5 * np.sin(np.arange(300) / 2), 0.5)
    default, wide = (
        DLM(trend="linear", state_sd_prior=prior, random_state=0).fit(y).posterior_["slope_sd"]
        for prior in (None, HalfNormal(10))
    )
    assert abs(default.mean() - wide.mean()) < 0.5 * wide.std()


def test_predict_all_zero_training_column_has_bounded_sd():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=100), np.zeros(100)])
    y = rng.normal(X[:, 0])
    model = DLM(random_state=0).fit(X, y)
    assert model.predict([[0, 1]], return_std=True)[1] < 5 * y.std()


def fit_categories(categories, **arguments):
    """Fit coefficients that do not drift to the categories a, b and c. Also return new rows."""
    rng, codes = np.random.default_rng(0), np.tile([0, 0, 0, 1, 1, 2], 8)
    labels = pd.Categorical([*np.array(list("abc"))[codes], *"abcz"], categories=list(categories))
    X = pd.DataFrame({"x": np.append(rng.normal(codes), np.zeros(4)), "category": labels})
    y = rng.normal(np.array([0, 6, 9])[codes] + X.x[:-4], 0.5)
    model = DLM(state_sd_prior=HalfNormal(1e-8), random_state=0, **arguments)
    return model.fit(X[:-4], y), X[-4:]


@pytest.mark.parametrize("categories", ["cabz", "zbca"])
def test_default_coef_prior_reordered_categories_gives_the_same_contrasts(categories):
    def compute_contrast_cov(order):
        coding = np.eye(4)[[order.index(label) for label in "abcz"]]
        contrasts = linalg.block_diag(1, coding[1:] - coding[0])
        return contrasts @ fit_categories(order)[0].priors_["coef_prior"].cov @ contrasts.T

    assert_allclose(compute_contrast_cov(categories), compute_contrast_cov("abcz"), atol=1e-8)


@pytest.mark.parametrize("with_constant", [False, True])
def test_predict_drifting_category_does_not_depend_on_category_order(with_constant):
    rng, n = np.random.default_rng(0), 120
    labels = np.append(rng.choice(list("abc"), n), list("abc"))
    y = rng.normal(np.where(labels[:n] == "a", rng.normal(0, 0.4, n).cumsum(), 0), 0.5)

    def predict(order):
        X = pd.DataFrame({"category": pd.Categorical(labels, list(order))})
        X = X.assign(one=1.0) if with_constant else X
        model = DLM(fit_intercept=not with_constant, random_state=0).fit(X[:n], y)
        return model.predict(X[n:], return_std=True)

    (mean, sd), (other_mean, other_sd) = predict("abc"), predict("bca")
    error = 4.5 * np.sqrt(2 / 400)  # the stopping rule guarantees 400 effective draws
    assert_allclose((other_mean - mean) / sd, 0, atol=error)
    assert_allclose(other_sd / sd, 1, atol=error / np.sqrt(2))


@pytest.mark.parametrize("categories", ["abcz", "zbca"])
@pytest.mark.parametrize("trend", ["constant", "level"])
def test_predict_empty_category_gives_the_average_of_the_others(categories, trend):
    model, X = fit_categories(categories, trend=trend)
    forecasts = model.predict(X)
    assert_allclose(forecasts[:3], [0, 6, 9], atol=1.5)
    assert forecasts[3] == pytest.approx(forecasts[:3].mean(), abs=1e-5)
