"""Every public method of every estimator, checked against the estimator's draws."""

import copy
import warnings

import numpy as np
import pandas as pd
import pytest
from cases import (
    CASES,
    DRAWS,
    N_NEW,
    ORDINAL,
    PRICE,
    REGRESSIONS,
    SERIES,
    N,
    get_fitted_case,
    parametrize_estimators,
    simulate_regression,
)
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import bayesreg
from bayesreg import compare, log_score, plot


def stack_chains(draws):
    return draws.reshape(DRAWS, *draws.shape[2:])


def is_inside(draws, ends):
    return (draws >= ends[..., 0] - 1e-12) & (draws <= ends[..., 1] + 1e-12)


def test_cases_cover_every_estimator():
    exported = [getattr(bayesreg, name) for name in bayesreg.__all__]
    estimators = {
        x.__name__ for x in exported if isinstance(x, type) and issubclass(x, BaseEstimator)
    }
    assert estimators == {case.estimator.__name__ for case in CASES.values()}


@parametrize_estimators()
def test_summary_matches_draws(name):
    model = get_fitted_case(name).model
    draws = model.posterior_.to_frame()
    table = model.summary(list(model.posterior_), extra=["mode", 0.2])
    assert list(table.index) == list(draws.columns)
    expected = [draws.mean(), draws.std(), *draws.quantile([0.025, 0.2, 0.5]).to_numpy()]
    assert_allclose(table[["mean", "sd", "lower", "20%", "median"]].T, expected, atol=1e-10)
    assert table["mode"].between(draws.min(), draws.max()).all()
    shortest = model.credible_interval(method="hpd")
    assert (shortest.upper - shortest.lower <= 1.02 * (table.upper - table.lower) + 1e-12).all()
    band = model.credible_interval(level=0.9, method="simultaneous").to_numpy()
    assert 0.9 <= is_inside(draws.to_numpy(), band).all(axis=1).mean() < 0.96
    assert "[<i>]" not in table._repr_html_() + model.posterior_._repr_html_() + model._repr_html_()


@parametrize_estimators()
def test_derive_extends_summary_and_keeps_predictions(name):
    fit = get_fitted_case(name)
    model = copy.deepcopy(fit.model)
    label = model.summary().sd.idxmax()
    model.posterior_.derive("twice", lambda p: 2 * p[label])
    table = model.summary()
    assert table.loc["twice", "mean"] == pytest.approx(2 * table.loc[label, "mean"])
    above = model.posterior_.probability(lambda p: p["twice"] > 2 * table.loc[label, "upper"])
    assert above.probability == pytest.approx(0.025, abs=0.01)
    assert_array_equal(model.predict(fit.X_new), fit.model.predict(fit.X_new))


@parametrize_estimators()
def test_predict_interval_simultaneous_band_has_joint_coverage(name):
    fit = get_fitted_case(name)
    means = stack_chains(fit.model.sample_mean(fit.X_new))
    band = fit.model.predict_interval(fit.X_new, level=0.9, kind="mean", method="simultaneous")
    assert 0.9 <= is_inside(means, band).reshape(DRAWS, -1).all(axis=1).mean() < 0.95
    shortest = fit.model.predict_interval(fit.X_new, level=0.9, kind="mean", method="hpd")
    assert_allclose(is_inside(means, shortest).mean(axis=0), 0.9, atol=0.015)
    if name == "multinomial":
        with pytest.raises(ValueError, match="no order"):
            fit.model.predict_interval(fit.X_new, method="simultaneous")
        return
    band = fit.model.predict_interval(fit.X_new, level=0.9, method="simultaneous")
    new_draws = stack_chains(fit.model.sample_predictive(fit.X_new, random_state=1))
    assert is_inside(new_draws, band).reshape(DRAWS, -1).all(axis=1).mean() > 0.9 - 4.5 * 0.0135


@parametrize_estimators("multinomial")
def test_predict_quantiles_match_simulation_and_intervals(name):
    fit, levels = get_fitted_case(name), np.array([0.9, 0.1, 0.5])
    quantiles = fit.model.predict_quantiles(fit.X_new, levels)
    draws = stack_chains(fit.model.sample_predictive(fit.X_new, random_state=1))[..., None]
    tolerance = 4.5 * np.sqrt(0.5 / DRAWS)
    assert ((draws <= quantiles).mean(axis=0) > levels - tolerance).all()
    assert ((draws < quantiles).mean(axis=0) < levels + tolerance).all()
    for kind in "observation", "mean":
        expected = fit.model.predict_interval(fit.X_new, level=0.5, kind=kind)
        assert_array_equal(
            fit.model.predict_quantiles(fit.X_new, [0.25, 0.75], kind=kind), expected
        )


@pytest.mark.parametrize("quantiles", [[], [0.5, 1.0], 90, [[0.5]], "median", [np.nan], None])
def test_predict_quantiles_invalid_probabilities_raise(quantiles):
    fit = get_fitted_case("linear")
    with pytest.raises(ValueError, match="strictly between 0 and 1"):
        fit.model.predict_quantiles(fit.X_new, quantiles)


@parametrize_estimators("multinomial")
def test_predict_exceedance_matches_simulation(name):
    fit = get_fitted_case(name)
    table = fit.model.predict_exceedance(fit.X_new, 0.5)
    simulated = stack_chains(fit.model.sample_predictive(fit.X_new, random_state=1) > 0.5).mean(
        axis=0
    )
    assert_allclose(table.probability, simulated.ravel(), atol=4.5 * np.sqrt(0.5 / DRAWS))
    assert table.lower.between(0, table.upper).all()
    assert list(table.index.get_level_values(0).unique()) == list(fit.X_new.index)
    assert_allclose(fit.model.predict_exceedance(fit.X_new, -1e9), 1)


@parametrize_estimators("factors")
def test_marginal_effects_match_finite_differences(name):
    fit = get_fitted_case(name)
    X = fit.X_new.fillna({PRICE: 0.0})
    effects = fit.model.marginal_effects(X)

    def compute_mean(**columns):
        return fit.model.sample_mean(X.assign(**columns)).mean(axis=2)

    slope = (compute_mean(**{PRICE: X[PRICE] + 1e-6}) - compute_mean()) / 1e-6
    assert effects.coords["feature"] == [PRICE, "kind[<i>]"]
    assert_allclose(effects["effect"][..., 0], slope, atol=1e-4)
    assert_allclose(
        effects["effect"][..., 1], compute_mean(kind="<i>") - compute_mean(kind="a"), atol=1e-10
    )


@parametrize_estimators("factors", "multinomial", *ORDINAL, *SERIES)
def test_bayesian_r2_matches_simulation(name):
    fit = get_fitted_case(name)
    first, second = (
        stack_chains(fit.model.sample_predictive(fit.X, random_state=k)) for k in (1, 2)
    )
    residual_variance = ((first - second) ** 2 / 2).mean(axis=(0, 1))
    expected = 1 - residual_variance / first.var(axis=1, ddof=1).mean(axis=0)
    assert_allclose(fit.model.bayesian_r2(fit.X).mean("r2"), expected, atol=0.06)


@parametrize_estimators(*SERIES)
def test_criteria_and_loo_match_log_likelihood(name):
    fit = get_fitted_case(name)
    density = stack_chains(fit.model.log_likelihood(fit.X, fit.y))
    is_observed = ~np.isnan(density[0])
    lppd = special.logsumexp(density[:, is_observed], axis=0, b=1 / DRAWS)
    penalties = [
        2 * (lppd - density[:, is_observed].mean(axis=0)).sum(),
        density[:, is_observed].var(axis=0, ddof=1).sum(),
    ]
    assert_allclose([fit.model.waic1_, fit.model.waic_], -2 * (lppd.sum() - penalties), atol=0.2)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "LOO is unreliable")
        result = fit.model.loo(fit.X, fit.y)
    assert_array_equal(np.isnan(result.pointwise), ~is_observed)
    assert result.looic == pytest.approx(fit.model.waic_, abs=0.25 * fit.model.p_waic_)


@parametrize_estimators()
def test_log_score_and_compare_pipeline_match_estimator(name):
    fit = get_fitted_case(name)
    density = stack_chains(fit.model.log_likelihood(fit.X_new, fit.y_new))
    expected = np.nanmean(special.logsumexp(density, axis=0, b=1 / DRAWS))
    pipeline = make_pipeline(FunctionTransformer(), fit.model)
    assert log_score(pipeline, fit.X_new, fit.y_new) == pytest.approx(expected)
    table = compare([fit.model, pipeline])
    assert_allclose(
        table.iloc[1][["waic", "dic", "bic"]], [fit.model.waic_, fit.model.dic_, fit.model.bic_]
    )
    assert_array_equal(table[["diff", "diff_se"]], 0)
    with pytest.raises(NotFittedError):
        clone(fit.model).predict_exceedance(fit.X_new, 0)


@pytest.mark.parametrize("name", sorted(SERIES))
def test_loo_and_bayesian_r2_time_series_raise(name):
    fit = get_fitted_case(name)
    with pytest.raises(ValueError, match="TimeSeriesSplit"):
        fit.model.loo(fit.X, fit.y)
    with pytest.raises(TypeError, match="R²"):
        fit.model.bayesian_r2(fit.X_new)


@pytest.mark.parametrize(
    "names",
    [
        ["linear", "laplace", "student", "multilevel normal", "custom"],
        ["autoregression", "dlm"],
        ["probit", "multilevel logit"],
        ["poisson", "negative binomial", "zip", "multilevel poisson"],
    ],
)
def test_compare_different_estimators_of_one_outcome_are_ranked(names):
    table = compare({name: get_fitted_case(name).model for name in names})
    assert sorted(table.index) == sorted(names)
    assert table["diff"].is_monotonic_increasing
    with pytest.raises(ValueError, match="different observations"):
        compare([get_fitted_case(names[0]).model, get_fitted_case("logit").model])


def test_compare_autoregressions_uses_common_periods():
    y = np.random.default_rng(0).normal(size=60)
    y[1] = 8  # which only the shorter model has to predict
    short, long = (bayesreg.AutoRegressor(lags=k, random_state=0).fit(y) for k in (1, 3))
    table = compare({"short": short, "long": long})
    assert table.waic["long"] == pytest.approx(long.waic_)
    assert table.waic["short"] < short.waic_ - 15
    assert table.dic["short"] == pytest.approx(table.waic["short"], abs=3)
    assert "57 rows" in repr(table)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array, pd.DataFrame])
def test_marginal_effects_linear_model_in_any_units_equal_coefficients(container):
    rng = np.random.default_rng(0)
    Z = np.column_stack([rng.normal(size=(50, 3)), rng.integers(2, size=50)])
    X = container(Z * [1e9, 1e-9, 1, 1] + [0, 0, 1e6, 0])
    model = bayesreg.BayesianLinearRegression(n_draws=100, random_state=0)
    model.fit(X, rng.normal(Z.sum(axis=1), 0.5))
    assert_allclose(model.marginal_effects(X)["effect"], model.posterior_["coef"], rtol=1e-5)


@parametrize_estimators()
def test_to_arviz_exports_draws_and_observations(name):
    arviz = pytest.importorskip("arviz")
    fit = get_fitted_case(name)
    data = fit.model.to_arviz(*((fit.X_new, fit.y_new) if name in SERIES else (fit.X, fit.y)))
    for parameter, draws in fit.model.posterior_.items():
        assert not draws.size or np.array_equal(data.posterior[parameter], draws)
    assert name == "custom" or PRICE in data.posterior.coords["feature"]
    assert np.isfinite(data.log_likelihood["y"]).all()
    assert data.posterior_predictive["y"].shape[2:] == data.observed_data["y"].shape
    if name == "linear":
        assert_allclose(
            arviz.summary(data, round_to=8)["mean"], fit.model.summary()["mean"], atol=1e-6
        )
        expected_loo, actual_loo = arviz.loo(data, reff=1), fit.model.loo(fit.X, fit.y)
        assert (
            expected_loo.elpd if hasattr(expected_loo, "elpd") else expected_loo.elpd_loo
        ) == pytest.approx(actual_loo.elpd, abs=0.01)


@pytest.fixture
def axes():
    pytest.importorskip("matplotlib")
    from matplotlib.figure import Figure

    return iter(Figure(dpi=20).subplots(8))


@parametrize_estimators()
def test_displays_every_estimator_match_its_results(name, axes):
    fit = get_fitted_case(name)
    label = fit.model.summary().sd.idxmax()
    intervals = plot.IntervalDisplay.from_estimator(fit.model, ax=next(axes))
    assert (intervals.table.lower < intervals.table["median"]).all()
    plot.DensityDisplay.from_estimator(fit.model, label, ax=next(axes))
    check = plot.PredictiveCheckDisplay.from_estimator(
        fit.model, fit.X_new, fit.y_new, n_replicates=5, ax=next(axes)
    )
    assert check.replicated.shape == (5, len(check.observed))
    if name in SERIES:
        forecast = plot.ForecastDisplay.from_estimator(
            fit.model, fit.X_new, history=fit.y, ax=next(axes)
        )
        assert_array_equal(np.append(forecast.history[0], forecast.times), np.arange(N + N_NEW))
        assert_array_equal(forecast.bands["95%"], fit.model.predict_interval(fit.X_new))
    elif name == "factors":
        table = plot.LoadingsDisplay.from_estimator(fit.model, ax=next(axes)).tables["component 0"]
        assert_allclose(table["median"].abs(), 0.5**0.5, atol=0.3)
    else:
        curve = plot.CurveDisplay.from_estimator(fit.model, fit.X, fit.y, n_points=5, ax=next(axes))
        mean, lower, upper = list(curve.curves.values())[-1].T
        assert ((lower < mean) & (mean < upper)).all()
        assert mean[-1] > mean[0]
    if name == "dlm":
        panels = [next(axes) for _ in range(3)]  # the price and both categories
        paths = plot.PathDisplay.from_estimator(fit.model, ax=panels).paths
        assert_allclose(paths[f"coef[{PRICE}]"][:, 0], fit.model.coef_[:, 0])
    if name.startswith("multilevel"):
        groups = plot.GroupEffectsDisplay.from_estimator(fit.model, ax=[next(axes), next(axes)])
        assert groups.tables["group effect"]["median"].is_monotonic_decreasing
    assert not any(map(is_mathtext, intervals.figure_.findobj(lambda x: hasattr(x, "get_text"))))


def is_mathtext(text):
    return "$" in text.get_text().replace(r"\$", "")


@parametrize_estimators()
def test_to_arviz_outcome_dtype_is_integer_only_if_discrete(name):
    fit = get_fitted_case(name)
    exported = fit.model.to_arviz(fit.X_new, fit.y_new)
    is_discrete = CASES[name].is_discrete
    for group in "observed_data", "posterior_predictive":
        assert exported[group]["y"].dtype.kind == ("i" if is_discrete else "f")


@pytest.mark.parametrize("estimator", [x for x, case in REGRESSIONS.items() if case.log_density])
def test_log_likelihood_every_regression_matches_scipy(estimator):
    X, y = simulate_regression(estimator, 200)
    model = estimator(n_draws=20, random_state=0, criteria=False).fit(X, y)
    draws = {name: model.posterior_.stacked(name)[:, None] for name in model.posterior_}
    for prefix in [name.removesuffix("coef") for name in draws if name.endswith("coef")]:
        intercept, coef = draws.pop(f"{prefix}intercept"), draws.pop(f"{prefix}coef")[:, 0]
        draws[f"{prefix}eta"] = intercept + np.einsum("rp,d...p->dr...", X, coef)
    if hasattr(estimator, "quantile"):  # its sigma is fixed
        draws["sigma"] = model._family_.sigma
    expected = REGRESSIONS[estimator].log_density(y, **draws)
    assert_allclose(model.log_likelihood(X, y).reshape(expected.shape), expected, atol=1e-8)


def test_summary_default_names_hook_applies_only_without_name(monkeypatch):
    model = get_fitted_case("linear").model
    monkeypatch.setattr(type(model), "_get_default_summary_names", lambda self: ["sigma"])
    assert list(model.summary().index) == ["sigma"]
    assert list(model.summary("intercept").index) == ["intercept"]
