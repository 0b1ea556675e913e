"""Smooth terms, through the public interface."""

import pickle

import numpy as np
import pandas as pd
import pytest
from cases import REGRESSIONS
from hypothesis import given, settings
from hypothesis import strategies as st
from montecarlo import assert_matches_grid, assert_mean
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.interpolate import BSpline

import bayesreg as br
from bayesreg._regression.terms.margin import build_margin, select_knots
from bayesreg._regression.terms.smooth_basis import build_matrix, evaluate_bands
from bayesreg.inspection import partial_effect
from bayesreg.plot import PartialEffectDisplay
from bayesreg.priors import Gamma, HalfNormal, Horseshoe, Normal
from bayesreg.terms import GroupEffect, Linear, Spline, TensorSpline

Linreg = br.BayesianLinearRegression


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def frame(rng):
    columns = {"x": rng.random(300), "z": rng.random(300), "g": rng.integers(8, size=300)}
    return pd.DataFrame(columns | {"c": pd.Categorical(rng.choice(list("abc"), 300))})


def build_departures(x, count):
    knots = x.min() + np.ptp(x) * np.arange(-3, count + 1) / (count - 3)
    Z = BSpline(knots, np.eye(count), 3)(x) @ np.linalg.pinv(np.diff(np.eye(count), 2, axis=0))
    line = np.column_stack([np.ones(len(x)), x])
    Z -= line @ np.linalg.lstsq(line, Z)[0]
    return Z / np.sqrt(np.sum(Z**2) / len(x))


def fit_curve(x, y, **options):
    return Linreg(terms=[Spline(0, **options)], random_state=0).fit(x[:, None], y)


def compute_rmse(model, X, expected):
    return np.sqrt(np.mean((model.predict(X) - expected) ** 2))


def test_spline_explicit_basis_matches_quadrature(rng):
    x = rng.uniform(2, 5, 30)
    y, Z = rng.normal(np.sin(3 * x), 0.4), build_departures(x, 8)
    priors = {"intercept_prior": Normal(0, 3), "coef_prior": Normal(0, 1)}
    terms = [Spline(0, 8, sd_prior=Gamma(3, 2), name="f")]
    model = Linreg(terms=terms, sigma_prior=Gamma(4, 8), n_draws=4000, random_state=0, **priors)
    posterior = model.fit(x[:, None], y).posterior_

    @np.vectorize
    def compute_log_density(log_sd, log_sigma):
        sd, sigma = np.exp([log_sd, log_sigma])
        cov = 9 + np.outer(x, x) + sd**2 * Z @ Z.T + sigma**2 * np.eye(len(x))
        value = -0.5 * (np.linalg.slogdet(cov)[1] + y @ np.linalg.solve(cov, y))
        return value + 3 * log_sd - 2 * sd + 4 * log_sigma - 8 * sigma

    draws = np.log([posterior["f_sd"], posterior["sigma"]])
    axes = [np.linspace(-2, 2.8, 60), np.linspace(-1.9, 0.4, 50)]
    assert_matches_grid(draws, axes, compute_log_density)
    eta = posterior["intercept"][..., None] + posterior["coef"] * x + posterior["f_coef"] @ Z.T
    assert_allclose(model.sample_mean(x[:, None]), eta, atol=1e-9)


def test_spline_default_basis_recovers_a_dozen_cycles(rng):
    x = rng.random(400)
    truth = np.sin(24 * np.pi * x)
    model = fit_curve(x, rng.normal(truth, 0.3))
    assert compute_rmse(model, x[:, None], truth) < 0.3 * np.sqrt(100 / 400)  # as 100 coefficients


def test_spline_straight_line_stays_straight(rng):
    x = rng.random(400)
    model = fit_curve(x, rng.normal(2 * x, 0.3))
    assert model.summary().attrs["edf"]["x0_spline"] < 6
    assert compute_rmse(model, x[:, None], 2 * x) < 0.3 * np.sqrt(stats.chi2.isf(1e-5, 4) / 400)


def test_spline_saturated_default_basis_warns(rng):
    x = rng.random(200)
    with pytest.warns(UserWarning, match="may limit the fit. Give it a larger `n_basis`"):
        fit_curve(x, rng.normal(np.sin(40 * np.pi * x), 0.05))


def test_tensor_spline_cycles_finer_than_the_default_basis_warn(rng):
    X = rng.random((1000, 2))
    y = rng.normal(np.sin(24 * np.pi * X[:, 0]), 0.3)
    with pytest.warns(br.MisspecificationWarning, match="'x0:x1_spline' have a correlation of 0"):
        Linreg(terms=[TensorSpline([0, 1])], random_state=0).fit(X, y)


@pytest.mark.parametrize("kind", ["skewed", "gap", "outlier", "ties"])
def test_spline_uneven_column_is_fitted_with_bounded_intervals(rng, kind):
    u = rng.random(400)
    x = {
        "skewed": np.exp(8 * u),
        "gap": u + 50 * (u > 0.5),
        "outlier": np.append(u[:-1], 1e6),
        "ties": np.round(8 * u),
    }[kind]
    truth = np.sin(6 * (x / 8 if kind == "ties" else u))
    model = fit_curve(x, rng.normal(truth, 0.3))
    assert compute_rmse(model, x[:, None], truth) < 0.12
    grid = np.linspace(x.min(), x.max(), 200)[:, None]
    assert np.abs(model.predict_interval(grid)).max() < 15


def test_spline_default_basis_counts_weights_as_repeated_rows(rng):
    X, weights = rng.random((40, 1)), rng.integers(1, 9, 40)
    y, model = rng.normal(np.sin(6 * X[:, 0]), 0.1), Linreg(terms=[Spline(0)], random_state=0)
    expected = model.fit(X.repeat(weights, axis=0), y.repeat(weights)).sample_mean(X[:5])
    actual = model.fit(X, y, sample_weight=weights).sample_mean(X[:5])
    for row in range(5):
        assert_mean(actual[..., row] - expected[::-1, :, row], 0)


def test_spline_other_units_give_the_same_curve(rng):
    x = rng.random(100)
    y = rng.normal(np.sin(6 * x), 0.3)
    expected, moved = fit_curve(x, y).sample_mean(x[:5, None]), 1.7e9 + 1e5 * x
    actual = (fit_curve(moved, 1e6 * y + 1e7).sample_mean(moved[:5, None]) - 1e7) / 1e6
    for row in range(5):
        assert_mean(actual[..., row] - expected[::-1, :, row], 0)


def test_spline_beyond_the_range_is_straight_and_widens(rng):
    x = rng.random(100)
    model = fit_curve(x, rng.normal(np.sin(6 * x), 0.3))
    for edge, sign in [(x.min(), -1), (x.max(), 1)]:
        draws = model.sample_mean(edge + sign * np.array([[-1e-6], [0], [1], [2]]))
        slopes = np.diff(draws) / [1e-6, 1, 1]
        assert_allclose(slopes, slopes[..., [1, 1, 1]], atol=1e-2)
        assert (np.diff(draws[..., 1:].std(axis=(0, 1))) > 0).all()


def test_spline_period_is_cyclic_and_has_no_line(rng, frame):
    X = frame[["x", "z"]] * 48
    truth = np.cos(X.x * np.pi / 12)
    model = Linreg(terms=[Spline("x", period=24)], random_state=0).fit(X, rng.normal(truth, 0.3))
    assert list(model.posterior_.coords["feature"]) == ["z"]
    assert_allclose(model.predict(X.assign(x=X.x - 240)), model.predict(X), atol=1e-9)
    assert compute_rmse(model, X, truth) < 0.12


def test_spline_period_with_rows_in_part_of_the_cycle_resolves_each_value(rng):
    hours = rng.integers(9, 17, 400)
    truth = np.array([0, 1, 1, -2, 1, 0, 2, 0])[hours - 9]
    model = fit_curve(hours, rng.normal(truth, 0.3), period=24)
    assert compute_rmse(model, hours[:, None], truth) < 0.3 * np.sqrt(stats.chi2.isf(1e-5, 8) / 400)


@pytest.mark.parametrize("kind", ["by category", "by number", "surface"])
def test_smooth_interaction_is_recovered(rng, frame, kind):
    x, z = frame.x, frame.z
    term, truth = {
        "by category": (Spline("x", by="c"), np.choose(frame.c.cat.codes, [np.sin(6 * x), x, -x])),
        "by number": (Spline("x", by="z"), 2 * z * np.sin(6 * x)),
        "surface": (TensorSpline(["x", "z"]), np.sin(4 * x) * np.cos(4 * z)),
    }[kind]
    model = Linreg(terms=[Linear([]), term], random_state=0).fit(frame, rng.normal(truth, 0.2))
    assert compute_rmse(model, frame, truth) < 0.09
    display = PartialEffectDisplay.from_estimator(model, frame)
    (panel,) = display.panels.values()
    if kind == "by number":
        assert_allclose(panel["effects"][""][:, 0], 2 * np.sin(6 * panel["grids"][0]), atol=0.6)
    assert len(panel["effects"]) == {"by category": 3, "by number": 1, "surface": 50}[kind]


@pytest.mark.parametrize(
    ("terms", "labels"),
    [([Spline("x", by="b")], ["b = 0", "b = 1"]), ([Spline("x", by="b"), Spline("x")], [""])],
)
def test_spline_by_boolean_fits_a_curve_at_both_values(rng, frame, terms, labels):
    X = frame[["x"]].assign(b=frame.z > 0.5)
    truth = np.sin(6 * X.x + X.b)
    model = Linreg(terms=terms, random_state=0).fit(X, rng.normal(truth, 0.2))
    assert compute_rmse(model, X, truth) < 0.09
    panel, *_ = PartialEffectDisplay.from_estimator(model, X).panels.values()
    assert list(panel["effects"]) == labels


def test_partial_effect_display_draws_each_category_over_its_own_range(rng, frame):
    x = np.exp(8 * frame.x)
    X = pd.DataFrame({"x": x, "c": pd.Categorical(np.where(x < 50, "a", "b"), list("abz"))})
    model = Linreg(terms=[Spline("x", by="c")], random_state=0).fit(X, rng.normal(size=300))
    (panel,) = PartialEffectDisplay.from_estimator(model, X).panels.values()
    assert list(panel["effects"]) == ["a", "b"]
    drawn = panel["grids"][0][np.isfinite(panel["effects"]["a"][:, 0])]
    assert drawn.min() == x.min() and 40 < drawn.max() < 60
    assert len(drawn) > 20  # equal spacing would give 4 points


def test_spline_by_before_the_plain_spline_gets_the_suffix(frame):
    model = Linreg(terms=[Spline("x", 5, by="z"), Spline("x", 5)], random_state=0)
    model.fit(frame[["x", "z"]], frame.g)
    assert list(model.summary().attrs["edf"]) == ["x_spline_z", "x_spline"]


@pytest.mark.parametrize("estimator", REGRESSIONS, ids=lambda x: x.__name__)
def test_spline_with_negligible_sd_gives_the_plain_posterior(rng, estimator):
    X = rng.normal(size=(80, 1))
    y = REGRESSIONS[estimator].simulate(rng, 0.5 * X[:, 0])
    terms = [Spline(0, 6, sd_prior=HalfNormal(1e-6))]
    models = (estimator(terms=each, random_state=0).fit(X, y) for each in (None, terms))
    expected, actual = (x.posterior_["coef"].reshape(4, 1000, -1)[..., 0] for x in models)
    assert_mean(actual - expected[::-1], 0)


def test_partial_effects_add_up_to_the_predictor(rng, frame):
    X = frame[["x", "z", "g"]]
    terms = [Spline("x"), GroupEffect("g")]
    model = br.BayesianPoisson(terms=terms, coef_prior=Horseshoe(), random_state=0)
    posterior = model.fit(X, rng.poisson(np.exp(np.sin(6 * X.x)))).posterior_
    new = X[:20].assign(g=np.arange(20))
    eta = sum(partial_effect(model, name, new)["effect"] for name in ("x_spline", "g"))
    eta += posterior["intercept"][..., None] + posterior["coef"][..., 1:] * new.z.to_numpy()
    assert_allclose(np.exp(eta), model.sample_mean(new))
    centered = partial_effect(model, "x_spline", new, center=True)["effect"]
    assert_allclose(centered.mean(axis=2), 0, atol=1e-12)
    with pytest.raises(ValueError, match=r"\['x_spline', 'g'\]; got 'z'"):
        partial_effect(model, "z", new)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(new), model.predict(new))


def test_partial_effect_multinomial_is_the_log_odds_against_the_reference(rng, frame):
    X = frame[["x"]]
    y = np.argmax(np.outer(np.sin(6 * X.x), [0, 2, -1]) + rng.gumbel(size=(300, 3)), axis=1)
    model = br.MultinomialLogit(terms=[Spline("x", 6)], reference=1, random_state=0).fit(X, y)
    logs = np.log(model.sample_mean(X[:9]))
    effect = partial_effect(model, "x_spline", X[:9])["effect"]
    expected = logs - logs[..., [1]] - model.posterior_["intercept"][:, :, None]
    assert_allclose(effect, expected, atol=1e-9)


@pytest.mark.parametrize("terms", [[Spline("x")], [Spline("x"), GroupEffect("g")]])
def test_smooth_criteria_match_the_pointwise_log_likelihood(rng, frame, terms):
    y, weights = rng.normal(np.sin(6 * frame.x)), rng.integers(3, size=300)
    model = Linreg(terms=terms, random_state=0).fit(frame, y, sample_weight=weights)
    values = model.log_likelihood(frame, y).reshape(-1, 300)
    expected = -2 * weights @ (np.log(np.exp(values).mean(axis=0)) - values.var(axis=0, ddof=1))
    assert model.waic_ == pytest.approx(expected, abs=0.01)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    st.lists(st.integers(-(10**6), 10**6), min_size=4, max_size=40, unique=True),
    st.integers(4, 30),
    st.booleans(),
)
def test_margin_components_are_normalized_and_orthogonal_to_the_line(values, count, is_uniform):
    x, weights = np.array(values, float), np.full(len(values), 1 / len(values))
    margin = build_margin(x, weights, select_knots(x, count, None, is_uniform), None)
    splines = build_matrix(*evaluate_bands(x, margin.knots, None), count)
    line, components = splines @ margin.unpenalized.T, splines @ margin.components.T
    assert_allclose(line, np.column_stack([np.ones(len(x)), stats.zscore(x)]), atol=1e-6)
    assert_allclose(line.T @ components, 0, atol=1e-3)
    assert np.sum(components**2) / len(x) == pytest.approx(1, rel=1e-2)


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ([Spline("c")], "needs a numeric column, but 'c' is categorical"),
        ([Spline("b")], "at least 4 distinct values, but the column 'b' has 2"),
        ([Spline("y")], "names the column 'y', which is not in `X`"),
        ([Spline("x", n_basis=3)], "`n_basis` .* an integer from 4 to 500"),
        ([Spline("x", n_basis=8.5)], "`n_basis` .* an integer from 4 to 500"),
        ([Spline("x", period=0)], "`period` .* a positive number"),
        ([Spline("x", by="x")], "names the same column twice"),
        ([Spline("x"), Spline("x", name="again")], "has the smooth 'x_spline' twice"),
        ([Spline("x", name="g"), GroupEffect("g")], "have the name 'g'"),
        ([Spline("x", sd_prior=Normal())], r"Spline\('x'\).sd_prior"),
        ([Spline("x", parameter="shape")], r"must be one of \[None, 'sigma'\]"),
        ([TensorSpline(["x"])], "must be two columns"),
        ([TensorSpline(["x", "z"], n_basis=50)], "2,500 coefficients; the limit is 1,500"),
    ],
)
def test_smooth_invalid_term_raises(frame, terms, message):
    with pytest.raises((ValueError, TypeError), match=message):
        Linreg(terms=terms).fit(frame.assign(b=frame.x > 0.5), frame.z)
