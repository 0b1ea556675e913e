"""The behaviour that both time series models share."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.metrics import r2_score
from sklearn.model_selection import TimeSeriesSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from bayesreg import DLM, AutoRegressor, log_score

MONTHS = pd.date_range("2020-01-01", periods=48, freq="MS", name="month")


@pytest.fixture(params=[AutoRegressor, DLM])
def model(request):
    return request.param(n_draws=100, random_state=0)


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"price": rng.normal(size=48)}, MONTHS)
    y = 10 + 3 * X.price + rng.normal(0, 0.3, 48)
    y.iloc[[5, 42]] = np.nan
    return X, y


def test_check_estimator_either_model_passes(model):
    order_reason = "rows are periods: a forecast depends on how many rows come before it"
    check_estimator(
        model.set_params(n_chains=1),
        on_skip=None,
        expected_failed_checks={
            "check_methods_sample_order_invariance": order_reason,
            "check_methods_subset_invariance": order_reason,
            "check_supervised_y_no_nan": "NaN in y marks a missing value",
            "check_regressor_data_not_an_array": "it predicts the training rows' index",
            "check_estimators_empty_data_messages": "X may have no columns",
        },
    )


def test_fit_any_series_container_gives_same_forecast(model, data):
    y = data[1]
    expected = clone(model).fit(y.to_numpy()).forecast(3)
    for arguments in [(y,), (y.to_frame(),), (list(y),), (None, y), (data[0][[]], y)]:
        assert_array_equal(model.fit(*arguments).forecast(3), expected)
        assert_array_equal(model.predict(np.empty((3, 0))), expected)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(3), expected)
    assert model.fitted_values_.shape == (48,)


@pytest.mark.parametrize(
    "index",
    [
        MONTHS,
        pd.DatetimeIndex(MONTHS.to_numpy()),
        pd.date_range("2021-02-10", periods=48, freq="D", tz="Europe/Paris"),
        pd.period_range("2000Q1", periods=48, freq="Q"),
        pd.timedelta_range(0, periods=48, freq="15min"),
        pd.Index(np.arange(1780, 2020, 5)),
        pd.period_range("2020", periods=48, freq="15min"),
        pd.Index(np.arange(1700.0, 1748.0)),
    ],
)
def test_forecast_regular_index_continues_the_labels(index, data):
    y = pd.Series(data[1].to_numpy(), index)
    model = DLM(n_draws=100, random_state=0).fit(y.iloc[:44])
    assert model.forecast(4).index.equals(index[44:])
    assert model.log_likelihood(y.iloc[44:]).shape == (4, 100, 4)
    with pytest.raises(ValueError, match="after the training data"):
        model.score(y.iloc[43:])


def test_predict_polars_frame_equals_array(model, data):
    X, y = (values.to_numpy() for values in data)
    expected = model.fit(X[:40], y[:40]).predict(X[40:])
    frame = pl.DataFrame(X)
    assert_array_equal(model.fit(frame[:40], pl.Series(y[:40])).predict(frame[40:]), expected)


def test_predict_rows_not_after_training_data_raises(model, data):
    X, y = data
    model.fit(X[:40], y[:40])
    for rows in (X[:40], X[39:], X[40:].shift(1, "D")):
        with pytest.raises(ValueError, match="right after the training data"):
            model.predict(rows)
    with pytest.raises(ValueError, match="time order"):
        model.fit(X[::-1], y[::-1])
    X = X.set_axis(MONTHS + pd.to_timedelta(np.arange(48) % 5, "D"))
    model.fit(X[:40], y.to_numpy()[:40]).predict(X[42:])
    with pytest.raises(ValueError, match="right after the training data"):
        model.predict(X[39:])


def test_cross_val_score_time_series_split_scores_forecasts(model, data):
    X, y = data
    pipeline, cv = make_pipeline(StandardScaler(), model), TimeSeriesSplit(2, test_size=8)
    scores = cross_val_score(pipeline, X, y, cv=cv, error_score="raise")
    forecast, observed = pipeline.fit(X[:40], y[:40]).predict(X[40:]), y[40:].notna()
    assert_allclose(scores[1], r2_score(y[40:][observed], forecast[observed]))
    assert scores.min() > 0.9
    assert cross_val_score(pipeline, X, y, cv=cv, scoring=log_score, error_score="raise").min() > -2
    assert np.isfinite(cross_val_score(model, y, cv=cv, error_score="raise")).all()
    assert np.isfinite(cross_val_score(model, y, cv=cv, scoring=log_score)).all()


def test_fit_and_forecast_invalid_input_raises(model, data):
    X, y = data
    with pytest.raises(ValueError, match="no observed value"):
        model.fit(y * np.nan)
    with pytest.raises(ValueError, match="empty"):
        model.fit([])
    with pytest.raises(ValueError, match="finite"):
        model.fit([1, 2, np.inf])
    with pytest.raises(ValueError, match="future values"):
        model.fit(X, y).forecast(2)
    with pytest.raises(ValueError, match="`X` to `predict`"):
        model.forecast(X)
    with pytest.raises(ValueError, match="`steps`"):
        model.fit(y).forecast(0)
    with pytest.raises(ValueError, match="TimeSeriesSplit"):
        model.loo(X, y)


def test_posterior_midnight_timestamps_are_labelled_as_dates(data):
    posterior = DLM(n_draws=100, random_state=0).fit(data[1]).posterior_
    assert_array_equal(posterior["level[2020-02-01]"], posterior["level"][..., 1])
