"""Order, repeats and absent periods in the index of a time series."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import TimeSeriesSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from bayesreg import DLM, AutoRegressor, log_score
from bayesreg._models.time_series.periods import Periods

DAYS = pd.date_range("2023-03-01", periods=48)
MONTHS = pd.date_range("2020-01-01", periods=48, freq="MS")
HOURS = pd.date_range("2023-03-25", periods=48, freq="h", tz="Europe/Paris")
TIME_INDEXES = {
    "years": pd.Index(range(1970, 2018)),
    "float years": pd.Index(np.arange(1970.0, 2018.0)),
    "nullable years": pd.Index(range(1780, 2020, 5), dtype="Int64"),
    "text years": pd.Index(range(1970, 2018)).astype(str),
    "decimal years": pd.Index(1949 + np.arange(48) / 12).round(11),
    "rounded decimal years": pd.Index(1949 + np.arange(5, 53) / 12).round(2),
    "decimal month middles": pd.Index(1958 + np.arange(0.5, 48) / 12).round(4),
    "decimal weeks": pd.Index(1991.1 + np.arange(48) * 7 / 365.25),
    "YYYYMM": MONTHS.strftime("%Y%m").astype(int),
    "YYYYMMDD": DAYS.strftime("%Y%m%d").astype(int),
    "text YYYYMM": MONTHS.strftime("%Y%m"),
    "year and month": pd.MultiIndex.from_arrays(
        [MONTHS.year, MONTHS.month], names=["Year", "Month"]
    ),
    "year and quarter": pd.MultiIndex.from_product(
        [np.arange(1959.0, 1971), [1.0, 2, 3, 4]], names=["year", "quarter"]
    ),
    "days": DAYS,
    "local days": DAYS.tz_localize("Europe/Paris"),
    "local hours": HOURS,
    "weeks": pd.date_range("2020", periods=48, freq="W-TUE"),
    "month starts": MONTHS,
    "month middles": MONTHS + pd.Timedelta(days=14),
    "quarter ends": pd.date_range("2000", periods=48, freq="QE"),
    "business month ends": pd.date_range("2000", periods=48, freq="BME"),
    "year ends": pd.date_range("1970", periods=48, freq="YE"),
    "date objects": pd.Index(DAYS.date),
    "categorical dates": pd.CategoricalIndex(DAYS),
    "ISO dates": DAYS.strftime("%Y-%m-%d"),
    "ISO months": MONTHS.strftime("%Y-%m"),
    "ISO with offsets": pd.Index([hour.isoformat() for hour in HOURS]),
    "text quarters": pd.period_range("2000", periods=48, freq="Q").astype(str),
    "Arrow dates": pd.Index(DAYS.date, dtype="date32[pyarrow]"),
    "Arrow timestamps": pd.Index(DAYS, dtype="timestamp[s][pyarrow]"),
    "monthly periods": MONTHS.to_period(),
    "daily periods": DAYS.to_period(),
    "15 minute periods": pd.period_range("2020", periods=48, freq="15min"),
    "durations": pd.timedelta_range(0, periods=48, freq="15min"),
    "one series of a panel": pd.MultiIndex.from_product([["store"], DAYS]),
}
parametrize_indexes = pytest.mark.parametrize("index", TIME_INDEXES.values(), ids=TIME_INDEXES)
VALUES = np.random.default_rng(0).normal(np.tile([0, 0, 3, 6.0], 12))
ABSENT = [7, 20, 21, 40, 44]
PRESENT = np.delete(np.arange(48), ABSENT)
YEAR_QUARTERS = 200_001 + 100 * (PRESENT // 4) + PRESENT % 4
UNEVEN_YEARS = 1990 + np.random.default_rng(0).uniform(0.5, 1, len(PRESENT)).cumsum()
MASKED = np.where(np.isin(np.arange(48), ABSENT), np.nan, VALUES)


@pytest.fixture(params=[AutoRegressor(lags=2), DLM(seasonal=4)], ids=["AutoRegressor", "DLM"])
def model(request):
    return clone(request.param).set_params(n_draws=50, random_state=0)


@parametrize_indexes
def test_fit_unordered_or_repeated_times_raises(model, index):
    y = pd.Series(VALUES, index)
    with pytest.raises(ValueError, match=r"index label .* of row 1 precedes"):
        model.fit(y.iloc[::-1])
    with pytest.raises(ValueError, match=r"index label .* of row 3 repeats"):
        model.fit(y.iloc[[0, 1, 2, 2, 3, 4]])


@pytest.mark.parametrize(
    "levels",
    [
        [MONTHS.year, MONTHS.month],
        [MONTHS.month, MONTHS.year],
        [MONTHS.year, MONTHS.month_name()],
        [HOURS.tz_convert(None).date, HOURS.tz_convert(None).hour],
    ],
)
def test_fit_multi_index_with_a_level_of_times_checks_the_order(model, levels):
    y = pd.Series(VALUES, pd.MultiIndex.from_arrays(levels))
    assert_array_equal(model.fit(y).forecast(2), clone(model).fit(VALUES).forecast(2))
    with pytest.raises(ValueError, match=r"precedes.*Sort by the level of times"):
        model.fit(y.iloc[::-1])
    with pytest.raises(ValueError, match="row 3 repeats"):
        model.fit(y.iloc[[0, 1, 2, *range(2, 48)]])


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("decimal years", [1953, 1953 + 1 / 12]),
        ("rounded decimal years", [1953 + 5 / 12, 1953.5]),
        ("YYYYMM", pd.period_range("2024-01", periods=2, freq="M")),
        ("year and quarter", pd.period_range("1971Q1", periods=2, freq="Q")),
    ],
)
def test_forecast_numeric_times_continues_the_calendar(model, name, expected):
    forecast = model.fit(pd.Series(VALUES, TIME_INDEXES[name]).iloc[PRESENT]).forecast(2)
    assert list(forecast.index) == list(expected)


def test_fit_missing_time_raises(model):
    with pytest.raises(ValueError, match="row 2 is missing"):
        model.fit(pd.Series(VALUES, DAYS.insert(2, pd.NaT)[:48].date))


@parametrize_indexes
@pytest.mark.filterwarnings("error")
def test_absent_periods_in_training_and_later_rows_equal_nan(model, index):
    y, expected = pd.Series(VALUES, index).iloc[PRESENT], clone(model).fit(MASKED[:40])
    model = pickle.loads(pickle.dumps(model.fit(y.iloc[:37])))
    later, rows = y.iloc[37:], PRESENT[37:] - 40
    assert_array_equal(model.forecast(3), expected.forecast(3))
    assert_array_equal(model.fitted_values_, expected.fitted_values_[PRESENT[:37]])
    assert_allclose(model.log_likelihood(later), expected.log_likelihood(MASKED[40:])[..., rows])
    assert model.score(later) == pytest.approx(expected.score(MASKED[40:]))


def test_predictions_for_nonconsecutive_rows_match_the_full_horizon(model):
    model.fit(pd.Series(VALUES[:40], DAYS[:40]))
    rows = [1, 2, 7]
    X = pd.DataFrame(index=DAYS[40:][rows])
    assert_allclose(model.predict(X, True), np.array(model.predict(8, True))[:, rows])
    assert_allclose(model.predict_interval(X), model.predict_interval(8)[rows], atol=1e-4)
    assert_array_equal(model.sample_mean(X), model.sample_mean(8)[..., rows])
    assert_array_equal(model.sample_predictive(X), model.sample_predictive(8)[..., rows])


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (["2023-04-09"], "after 2023-04-09"),
        (["2023-04-10 12:00"], "in steps of D"),
        (["2023-04-11", "2023-04-10"], "time order"),
        (["2023-04-10T00:00Z"], "after 2023-04-09"),
        (["2203-04-10"], "jumps from"),
    ],
)
def test_predict_invalid_later_times_raises(model, labels, message):
    model.fit(pd.Series(VALUES[:40], DAYS[:40]))
    with pytest.raises(ValueError, match=message):
        model.predict(pd.DataFrame(index=labels))


def test_fit_mistyped_year_raises(model):
    with pytest.raises(ValueError, match="jumps from 1923-03-01"):
        model.fit(pd.Series(VALUES, DAYS[1:].insert(0, pd.Timestamp("1923-03-01"))))


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    frequency=st.sampled_from(["D", "3D", "W", "MS", "ME", "QS", "YE", "h", "10min"]),
    absent=st.sets(st.integers(1, 78), max_size=3),
)
def test_periods_with_absent_labels_recover_the_date_range(frequency, absent):
    expected = pd.date_range("1990", periods=83, freq=frequency, tz="America/New_York")
    rows = np.delete(np.arange(80), list(absent))
    periods, labels, row_periods = Periods.from_index(len(rows), expected[rows])
    assert labels.append(periods.build_next_labels(3)).equals(expected)
    assert_array_equal(row_periods, rows)


def test_cross_validation_with_absent_periods_equals_nan():
    X = pd.DataFrame({"price": np.cos(np.arange(48))}, MONTHS)
    model = DLM(n_draws=50, random_state=0)
    expected = log_score(clone(model).fit(X[:40], MASKED[:40]), X[40:], MASKED[40:])
    y, cv = pd.Series(VALUES, MONTHS).iloc[PRESENT], TimeSeriesSplit(2, test_size=6)
    identity = StandardScaler(with_mean=False, with_std=False)  # it drops the index of X
    for estimator in (model, make_pipeline(identity, model)):
        scores = cross_val_score(estimator, X.iloc[PRESENT], y, cv=cv, scoring=log_score)
        assert scores[1] == pytest.approx(expected)


def test_autoregressor_absent_period_with_regressors_raises():
    X = pd.DataFrame({"price": np.cos(np.arange(48))}, MONTHS)
    with pytest.raises(ValueError, match=r"no row for the period 2020-08-01.*fill in `X`"):
        AutoRegressor().fit(X.iloc[PRESENT], VALUES[PRESENT])


@pytest.mark.parametrize(
    "index",
    [
        pd.bdate_range("2023", periods=50).delete([12, 44]),
        pd.bdate_range("2023", periods=49).delete(44),
        pd.bdate_range("2023", periods=50).delete([12, 44]).to_period("D"),
        pd.date_range("2023", periods=48, freq=pd.offsets.CDay(weekmask="1111110")).date,
        pd.date_range("2023-01-02", periods=49, freq="bh").delete(12),
    ],
)
def test_trading_times_are_consecutive_periods(index):
    X = pd.DataFrame({"price": np.cos(np.arange(48))}, index)
    model = AutoRegressor(n_draws=50, random_state=0)
    expected = clone(model).fit(X.to_numpy()[:40], VALUES[:40]).predict(X.to_numpy()[40:])
    assert_array_equal(model.fit(X.iloc[:40], VALUES[:40]).predict(X.iloc[40:]), expected)


def test_dlm_seasons_over_trading_days_with_a_holiday_raises():
    y = pd.Series(VALUES, pd.bdate_range("2023", periods=49).delete(12))
    with pytest.raises(ValueError, match=r"skips periods after 2023-01-06.*NaN"):
        DLM(seasonal=5).fit(y)


@pytest.mark.parametrize(
    "index",
    [
        PRESENT,
        PRESENT * 50,
        PRESENT[::-1],
        PRESENT + 2090,
        PRESENT + 200_001,
        YEAR_QUARTERS,
        UNEVEN_YEARS,
    ],
)
@pytest.mark.filterwarnings("ignore:The index skips")
def test_fit_numbers_without_a_calendar_are_consecutive_periods(model, index):
    expected = clone(model).fit(VALUES[PRESENT]).forecast(2)
    assert_array_equal(model.fit(pd.Series(VALUES[PRESENT], index)).forecast(2), expected)


def test_dlm_seasons_over_skipped_row_numbers_warns():
    with pytest.warns(UserWarning, match="skips periods after 6"):
        DLM(seasonal=4, n_draws=50, random_state=0).fit(pd.Series(MASKED).dropna())
