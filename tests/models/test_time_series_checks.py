"""In-sample residuals, interventions and gaps in cross-validation, for both time series models."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.signal import lfilter
from sklearn.base import clone
from sklearn.model_selection import TimeSeriesSplit, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from bayesreg import DLM, AutoRegressor, log_score, plot
from bayesreg._models.autoregression.gap import sample_gap_term
from bayesreg.plot import InterventionDisplay, OneStepResidualDisplay

DAYS = pd.date_range("2024-01-01", periods=300, name="day")


@pytest.fixture(params=[AutoRegressor, DLM])
def model(request):
    return request.param(n_draws=100, random_state=0)


def simulate_series(model, rng, n):
    """Return a series from ``model``'s own family, with persistent forecast errors."""
    if isinstance(model, DLM):
        return rng.normal(rng.normal(0, 0.5, n).cumsum())
    return lfilter([1], [1, -0.6], rng.normal(size=n))


def test_compute_residuals_true_model_gives_independent_normal_scores(model):
    y = pd.Series(simulate_series(model, np.random.default_rng(0), 300), DAYS).drop(DAYS[50])
    y.iloc[100] = np.nan
    table = model.fit(y).compute_residuals(y)
    assert table.index.equals(y.index)
    assert_array_equal(np.flatnonzero(table.forecast.isna()), [0])
    assert_allclose(table.residual, y - table.forecast)
    assert_allclose(table.normal_score, table.residual / table.sd, atol=0.15)
    scores = table.normal_score.dropna()
    assert stats.kstest(scores, "norm").pvalue > 1e-4
    assert abs(scores.autocorr()) < 4 / 300**0.5


def test_compute_residuals_extreme_outlier_has_finite_score():
    y = np.random.default_rng(0).normal(size=3000)
    y[100] = 1e6
    scores = AutoRegressor(random_state=0).fit(y).compute_residuals(y).normal_score
    assert 45 < scores[100] < 60  # the outlier sets sigma to 1e6 / sqrt(3000)


def test_log_likelihood_in_sample_reproduces_waic(model):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 1))
    y = simulate_series(model, rng, 60) + X[:, 0]
    densities = model.fit(X, y).log_likelihood(X, y, in_sample=True).reshape(400, -1)
    assert np.nansum(densities.var(axis=0, ddof=1)) == pytest.approx(model.p_waic_, abs=0.01)
    ax = Figure().subplots()
    check = plot.PredictiveCheckDisplay.from_estimator(model, X, y, in_sample=True, ax=ax)
    assert_array_equal(check.observed, y[~np.isnan(densities[0])])


def test_compute_residuals_other_data_raises(model):
    X, y = np.random.default_rng(0).normal(size=(2, 30, 1))
    model.fit(X, y[:, 0])
    for arguments in [(X[1:], y[1:, 0]), (X, y[::-1, 0])]:
        with pytest.raises(ValueError, match="differs from the series"):
            model.compute_residuals(*arguments)
    with pytest.raises(ValueError, match="Pass both"):
        model.compute_residuals(y[:, 0])


def test_residual_display_omitted_season_shows_at_its_lag():
    y = pd.Series(np.random.default_rng(0).normal(3 * (DAYS.day_of_week == 0)), DAYS).drop(
        DAYS[::9]
    )
    model = AutoRegressor(random_state=0).fit(y)
    display = OneStepResidualDisplay.from_estimator(model, y, max_lag=10, ax=Figure().subplots(3))
    assert display.autocorrelations_.argmax() + 1 == 7
    assert_array_equal(display.times, DAYS[1:])


@pytest.mark.parametrize(
    ("frequency", "count"), [("MS", 169), ("MS", 40), ("D", 200), ("D", 30), ("h", 100)]
)
def test_residual_display_date_labels_do_not_overlap(frequency, count):
    dates = pd.date_range("1969", periods=count, freq=frequency).to_numpy()
    display = OneStepResidualDisplay(dates, np.sin(range(count)), 10).plot()
    display.figure_.draw_without_rendering()
    boxes = [label.get_window_extent() for label in display.figure_.axes[0].get_xticklabels()]
    assert len(boxes) > 1
    assert all(left.x1 < right.x0 for left, right in pairwise(boxes))


def test_estimate_intervention_intervals_cover_no_effect_and_known_effect(model):
    rng, count, effect = np.random.default_rng(0), 100, np.linspace(1, 3, 12)
    is_covered = np.empty((count, 2), bool)
    for k in range(count):
        y = simulate_series(model, rng, 92)
        null = model.set_params(criteria=False).fit(y[:80]).estimate_intervention(y[80:])
        shifted = model.estimate_intervention(y[80:] + effect)
        assert_allclose(shifted["cumulative_effect"] - effect.cumsum(), null["cumulative_effect"])
        total = shifted.quantile("total_effect", [0.1, 0.9]) - effect.sum()
        last = null.quantile("effect", [0.1, 0.9])[-1]
        is_covered[k] = [lower < 0 < upper for lower, upper in (total, last)]
    # Independent draws for each period would cover about 50% of the totals.
    assert_allclose(is_covered.mean(axis=0), 0.8, atol=4 * 0.4 / count**0.5)


def test_estimate_intervention_missing_periods_are_omitted(model):
    y = pd.Series(simulate_series(model, np.random.default_rng(0), 50), DAYS[:50])
    later = y[40:].drop(DAYS[43]).mask(lambda values: values.index == DAYS[45])
    result = model.fit(y[:40]).estimate_intervention(later)
    assert result.coords["time"].equals(later.dropna().index)
    paths = model.sample_predictive(10)[..., [0, 1, 2, 4, 6, 7, 8, 9]]
    assert_allclose(result["total_effect"], later.sum() - paths.sum(axis=-1))
    axes = Figure().subplots(3)
    display = InterventionDisplay.from_estimator(model, later, history=y[:40], ax=axes)
    assert_array_equal(display.times, later.dropna().index)
    assert_allclose(
        display.cumulative_effect[-1, 1:], result.quantile("total_effect", [0.025, 0.975])
    )
    with pytest.raises(ValueError, match="no observed value"):
        model.estimate_intervention(later * np.nan)
    with pytest.raises(ValueError, match="observed values; got 3"):
        model.estimate_intervention(3)
    with pytest.raises(ValueError, match="after the training data"):
        model.estimate_intervention(y[30:])


@pytest.mark.parametrize(
    "index", [None, DAYS[:60], pd.RangeIndex(60), pd.Index(list(map(hex, range(60))))]
)
@pytest.mark.parametrize("column_count", [0, 1])
def test_cross_validate_gap_scores_the_later_periods(model, index, column_count):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, column_count))
    y = simulate_series(model, rng, 60) + X.sum(axis=1)
    frame = pd.DataFrame(X, DAYS[:60])
    reference = clone(model).fit(frame[:50], y[:50])
    expected = reference.predict(frame[54:])
    if not column_count:
        assert_allclose(expected, reference.predict(10)[4:])
    data = (X, y) if index is None else (pd.DataFrame(X, index), pd.Series(y, index))
    scoring = {"log": log_score, "error": "neg_mean_absolute_error"}
    cv = TimeSeriesSplit(2, test_size=6, gap=4)
    scores = cross_validate(model, *data, cv=cv, scoring=scoring, error_score="raise")
    assert scores["test_error"][1] == pytest.approx(-np.abs(y[54:] - expected).mean())
    assert scores["test_log"][1] == pytest.approx(log_score(reference, frame[54:], y[54:]))


def test_cross_validate_gap_in_pipeline_equals_labelled_forecast(model):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"price": rng.normal(size=60)}, DAYS[:60])
    y, cv = X.price + simulate_series(model, rng, 60), TimeSeriesSplit(2, test_size=6, gap=4)
    scaler = StandardScaler()
    scores = cross_validate(make_pipeline(scaler, model), X, y, cv=cv, error_score="raise")
    labelled = make_pipeline(scaler.set_output(transform="pandas"), model).fit(X[:50], y[:50])
    assert scores["test_score"][1] == pytest.approx(labelled.score(X[54:], y[54:]))


@pytest.mark.parametrize("correlation", [-0.5, 0.0, 0.9])
def test_sample_gap_term_matches_dense_conditional(correlation):
    statistics = {"correlation": correlation, "last": 1.0, "variance": 4.0}
    draws = sample_gap_term(statistics, -2.0, (20_000, 3), np.random.default_rng(0))
    cov = 4 * correlation ** np.abs(np.subtract.outer(range(5), range(5)))
    gain = np.linalg.solve(cov[::4, ::4], cov[::4, 1:4]).T
    assert_allclose(draws.mean(axis=0), gain @ [1, -2], atol=5 * 2 / 20_000**0.5)
    assert_allclose(np.cov(draws.T), cov[1:4, 1:4] - gain @ cov[::4, 1:4], atol=5 * 4 / 100)


def test_predict_gap_with_unknown_regressors_adds_their_variance():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(2000, 1)))
    y = lfilter([1], [1, -0.8], 3 * X[0] + rng.normal(size=2000))
    model = AutoRegressor(random_state=0).fit(X[:1997], y[:1997])
    _, sd = model.predict(X[1999:], return_std=True)
    assert_allclose(sd**2, 1 + (0.8**2 + 0.8**4) * (1 + 3**2), rtol=0.2)
