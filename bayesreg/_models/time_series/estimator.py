"""The base class of the time series models: reading a series, and forecasting it."""

from collections.abc import Callable
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from numpy import ndarray
from sklearn.base import RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted
lazy import pandas as pd

from bayesreg._analysis.criteria import compute_checksum
from bayesreg._analysis.distribution import Normal
from bayesreg._analysis.posterior import Posterior
from bayesreg._analysis.predictive import Predictive
from bayesreg._base import scoring
from bayesreg._base.compaction import DroppedAttribute, check_not_compact
from bayesreg._base.estimator import BayesianEstimator
from bayesreg._inputs.arguments import check_count, check_flag
from bayesreg._inputs.table import Table
from bayesreg._inputs.vectors import is_pandas, read_numbers
from bayesreg._models.time_series.forecast import Forecast, ForecastSubset, expand_rows
from bayesreg._models.time_series.in_sample import RESIDUAL_DRAWS, InSamplePredictive
from bayesreg._models.time_series.periods import Periods, TimeSeries
from bayesreg._models.time_series.splits import find_split_gap
from bayesreg._runtime.limits import check_factorization_size, check_size


def _is_series(data: Any) -> bool:
    """Whether ``data`` has one value per row."""
    shape = data.shape if hasattr(data, "shape") else np.asarray(data, dtype=object).shape
    return len(shape) == 1 or shape[1:] == (1,)


def _build_empty_X(series: Any) -> Any:
    """Return an X without columns, with the length and index of ``series``."""
    if is_pandas(series):
        return pd.DataFrame(index=series.index)
    return np.empty((len(series if hasattr(series, "__len__") else np.asarray(series)), 0))


class SeriesEstimator(RegressorMixin, BayesianEstimator):
    """A subclass calls ``_read_series`` in ``_build_model``, and implements ``_build_forecast``
    and ``_predict_in_sample``.
    """

    _min_columns: ClassVar[int] = 0
    _is_exchangeable: ClassVar[bool] = False
    _has_lagged_effects: ClassVar[bool] = False  # whether X in one period affects later periods

    fitted_values_ = DroppedAttribute()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.regressor_tags.poor_score = True  # its forecasts are not for the training rows
        return tags

    def _build_forecast(self, X: ndarray) -> Forecast:
        raise NotImplementedError

    def _build_forecast_with_gap(self, X: ndarray, gap: int) -> Forecast:
        """The first ``gap`` rows of ``X`` are unknown. They hold zeros, which it may overwrite."""
        return self._build_forecast(X)

    def _predict_in_sample(self, series: TimeSeries, draws: slice) -> tuple[Normal, ndarray]:
        """Return each training period's distribution, given the observed values before it.

        Its arrays are finite, in the units of y, and (draw, period) for the stacked ``draws``.
        Also return a mask (period) that is False where the periods before determine no forecast,
        as at the start of the series.
        """
        raise NotImplementedError

    def _compact(self) -> None:
        """Drop what prediction does not need from this shallow copy. Mutate no shared object."""
        self.__dict__.pop("fitted_values_", None)

    def fit(self, X: Any = None, y: Any = None) -> Self:
        """Draw from the posterior, as ``fit(y)`` or ``fit(X, y)``.

        Parameters
        ----------
        X : array-like of shape (n_periods, n_features), optional
            The regressors, in time order.
        y : array-like of shape (n_periods,)
            The series, with NaN where it was not observed.

        $returns_self
        """
        return self._fit(X, y)

    def _read_series(self, X: Any, y: Any) -> TimeSeries:
        series, self._periods_ = self._parse_series(X, y, self._fit_table)
        return series

    def _parse_series(
        self, X: Any, y: Any, read_table: Callable[[Any], Table]
    ) -> tuple[TimeSeries, Periods]:
        if y is None and X is not None and _is_series(X):
            X, y = None, X
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None. Call "
                "fit(y) with one series, or fit(X, y)."
            )
        index = y.index if is_pandas(y) else None
        if X is None:
            y = read_numbers(y, "`y`", None, allow_nan=True)
            if not len(y):
                raise ValueError("`y` is empty. Give at least one period.")
            X = np.empty((len(y), 0))
        table = read_table(X)
        values = read_numbers(y, "`y`", table.n_rows, table.index, allow_nan=True)
        if np.isnan(values).all():
            raise ValueError("`y` has no observed value: it is NaN in every row. Check its source.")
        index = index if table.index is None else table.index
        periods, labels, row_periods = Periods.from_index(len(values), index)
        check_factorization_size(*table.values.shape)
        X = table.to_dense()
        if len(labels) > len(values):
            X = self._expand_regressors(X, row_periods, labels)
            values = expand_rows(values, row_periods, np.nan)
        observed = np.flatnonzero(~np.isnan(values))
        return TimeSeries(X, values, observed, labels, row_periods, table.eps), periods

    def _read_training_data(
        self, X: Any, y: Any, draws: slice
    ) -> tuple[InSamplePredictive, ndarray]:
        """Return the rows' one-step distributions, and y with NaN where there is no forecast."""
        check_not_compact(self, "The in-sample fit")
        if self.n_features_in_ and (X is None or y is None):
            raise ValueError("This model has regressors. Pass both `X` and `y`, as given to `fit`.")
        series, periods = self._parse_series(X, y, self._read_table)
        checksum = compute_checksum(series.y)
        expected = self._criteria_.checksum if hasattr(self, "_criteria_") else checksum
        if (periods.length, checksum) != (self._periods_.length, expected):
            raise ValueError(
                f"`y` differs from the series of {self._periods_.length:,} periods that was given "
                "to `fit`. Pass that series, with its index. For later periods, use "
                "`log_likelihood(X, y)`."
            )
        draw_count = len(range(np.prod(self.posterior_.shape))[draws])
        description = f"{draw_count:,} draws for each of {periods.length:,} periods"
        check_size(2 * draw_count * periods.length, description, "Lower `n_draws`.")
        normal, has_forecast = self._predict_in_sample(series, draws)
        rows = series.row_periods
        normal = normal if len(rows) == periods.length else normal.take(rows)
        predictive = InSamplePredictive(normal, has_forecast[rows])
        predictive.index = next((data.index for data in (X, y) if is_pandas(data)), None)
        predictive.n_threads = self._get_thread_count()
        return predictive, np.where(has_forecast, series.y, np.nan)[rows]

    def _expand_regressors(self, X: ndarray, row_periods: ndarray, labels: Any) -> ndarray:
        """Insert zeros for the absent periods, where no result may depend on X."""
        if self._has_lagged_effects and self.n_features_in_:
            label = labels[int((row_periods != np.arange(len(row_periods))).argmax())]
            raise ValueError(
                f"The index has no row for the period {label}, but {type(self).__name__} needs "
                "`X` in every period, since it affects later periods through the lags. Add the "
                "absent rows with `asfreq` or `reindex`, fill in `X`, and leave NaN in `y`. To "
                "treat the rows as consecutive periods, pass arrays."
            )
        return expand_rows(X, row_periods, 0.0)

    def _require_no_regressors(self) -> None:
        if self.n_features_in_:
            raise ValueError(
                "This model has regressors, so a forecast needs their future values. Pass "
                "those as `X` to `predict`, a row for each period."
            )

    def _build_predictive(self, X: Any, y_index: Any = None, **row_inputs: Any) -> Any:
        if isinstance(X, Integral):
            self._require_no_regressors()
            return self._build_forecast(np.empty((check_count(X, "steps"), 0)))
        if not self.n_features_in_ and np.ndim(X) == 1:
            X = _build_empty_X(X)
        table = self._read_table(X)
        periods, index = self._periods_, y_index if table.index is None else table.index
        if y_index is not None and len(y_index) != table.n_rows:
            index = table.index  # `read_numbers` reports the mismatch
        row_periods = self._locate_rows(table.n_rows, index)
        X, gap, period_count = table.to_dense(), int(row_periods[0]), int(row_periods[-1]) + 1
        if period_count == table.n_rows:
            return self._build_forecast(X)
        if period_count > gap + table.n_rows:
            labels = periods.build_next_labels(period_count)
            X = self._expand_regressors(X, row_periods - gap, labels[gap:])
        X = expand_rows(X, np.arange(gap, period_count), 0.0)
        forecast = self._build_forecast_with_gap(X, gap) if gap else self._build_forecast(X)
        return ForecastSubset(forecast, row_periods)

    def _locate_rows(self, row_count: int, index: Any) -> ndarray:
        """Return each later row's period index, where 0 is the period after the training data."""
        periods = self._periods_
        row_periods = periods.locate_rows(row_count, index)
        # Trading days are consecutive, even if the training data happened to span no holiday.
        if self._has_lagged_effects and getattr(periods.step, "freqstr", None) == "B":
            row_periods = np.arange(row_count)
        if row_periods[-1] < row_count:
            return row_periods + find_split_gap(periods.length, row_count)
        return row_periods

    def _read_observations(
        self, X: Any, y: Any, row_inputs: dict[str, Any]
    ) -> tuple[Predictive, ndarray]:
        check_is_fitted(self)
        row_inputs = dict(row_inputs)
        if check_flag(row_inputs.pop("in_sample", False), "in_sample") and not row_inputs:
            return self._read_training_data(X, y, slice(None))
        if not self.n_features_in_:
            y = X if y is None else y
            if y is None or np.isscalar(y):
                raise ValueError(f"`y` must hold the later periods' observed values; got {y!r}.")
            X = _build_empty_X(y) if X is None or X is y else X
        if is_pandas(y) and isinstance(X, Integral) and len(y) == X:
            self._require_no_regressors()
            X = _build_empty_X(y)
        y_index = y.index if is_pandas(y) else None
        forecast = self._prepare_predictive(X, row_inputs, y_index=y_index)
        return forecast, read_numbers(y, "`y`", forecast.n_rows, forecast.index, allow_nan=True)

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Forecast the periods right after the training data, or those in ``X``'s time index.

        Parameters
        ----------
        X : array-like of shape (n_periods, n_features), or int
            The regressors in those periods. A model without any also takes the number of periods,
            as does every other method that takes ``X``.
        return_std : bool, default=False
            Whether to return the predictive standard deviations too.

        Returns
        -------
        forecast : ndarray of shape (n_periods,)
            The point forecasts.
        sd : ndarray of shape (n_periods,)
            If ``return_std``: from both the parameters and the future innovations.
        """
        return self._predict(X, return_std)

    def forecast(self, steps: int, *, return_std: bool = False) -> Any:
        """Forecast the next periods of a model without regressors.

        Parameters
        ----------
        steps : int
            The number of periods.
        return_std : bool, default=False
            Whether to return the predictive standard deviations too.

        Returns
        -------
        ndarray or pandas.Series of shape (steps,), or two of them
            As from :meth:`predict`. After a fit to pandas data, on :meth:`forecast_index`.
        """
        check_is_fitted(self)
        self._require_no_regressors()
        result = self._predict(check_count(steps, "steps"), return_std)
        if not self._periods_.from_pandas:
            return result
        index = self.forecast_index(steps)
        if return_std:
            means, sds = result
            return pd.Series(means, index, name="forecast"), pd.Series(sds, index, name="sd")
        return pd.Series(result, index, name="forecast")

    def forecast_index(self, steps: int) -> Any:
        """Return the labels of the next periods.

        Parameters
        ----------
        steps : int
            The number of periods.

        Returns
        -------
        pandas.Index
            The training index continued, if it has a frequency; else the periods' positions.
        """
        check_is_fitted(self)
        return self._periods_.build_next_labels(check_count(steps, "steps"))

    def compute_residuals(self, X: Any = None, y: Any = None) -> pd.DataFrame:
        """Return the one-step-ahead forecast errors in the training periods.

        Each forecast uses the observed values before its period, and the whole fit's parameters.

        Parameters
        ----------
        X, y : array-like
            The data that were given to :meth:`fit`, in the same way.

        Returns
        -------
        pandas.DataFrame
            For each row: the predictive mean ``forecast`` and its ``sd``; the ``residual``, which
            is y minus that forecast; and its ``normal_score``, the standard normal quantile of
            P(outcome <= y). If the model is right, the scores are independent and standard normal.
            The first periods, which have no forecast, are NaN, as is the error of a missing y.
        """
        check_is_fitted(self)
        step = max(int(np.prod(self.posterior_.shape)) // RESIDUAL_DRAWS, 1)
        predictive, outcome = self._read_training_data(X, y, slice(None, None, step))
        forecast, sd = np.where(
            predictive.has_forecast, [predictive.mean(), predictive.sd()], np.nan
        )
        columns = {"forecast": forecast, "sd": sd, "residual": outcome - forecast}
        columns["normal_score"] = predictive.compute_normal_scores(outcome)
        return pd.DataFrame(columns, predictive.index)

    def estimate_intervention(
        self, X: Any, y: Any = None, *, random_state: Any = None
    ) -> Posterior:
        """Compare later periods with the forecast, to estimate the effect of an intervention.

        The model must be fitted to the periods before the intervention only. The difference is
        its causal effect if the model would have continued to hold without it, and if it did not
        affect the regressors.

        Parameters
        ----------
        X : array-like of shape (n_periods, n_features)
            The regressors from the intervention on. A model without any takes ``y`` alone.
        y : array-like of shape (n_periods,)
            The observed values. Periods with NaN are omitted.
        random_state : int, RandomState or Generator, optional
            By default a seeded model repeats its draws, and an unseeded one does not.

        Returns
        -------
        Posterior
            For each period: ``counterfactual``, a joint path from :meth:`sample_predictive`;
            ``effect``, which is y minus that; and its running sum ``cumulative_effect``. The last
            sum is also ``total_effect``.
        """
        forecast, outcome = self._read_observations(X, y, {})
        if not len(rows := np.flatnonzero(~np.isnan(outcome))):
            raise ValueError("`y` has no observed value: it is NaN in every row. Check its source.")
        paths = self._split_chains(forecast.sample(self._build_rng(random_state, 1))[:, rows])
        effect = outcome[rows] - paths
        cumulative = effect.cumsum(axis=-1)
        draws = {"counterfactual": paths, "effect": effect, "cumulative_effect": cumulative}
        labels = next((data.index for data in (X, y) if is_pandas(data)), None)
        labels = self.forecast_index(len(outcome)) if labels is None else labels
        dims = dict.fromkeys(draws, ("time",))
        return Posterior(
            draws | {"total_effect": cumulative[..., -1]}, dims, {"time": labels[rows]}
        )

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return the R² of the forecasts for the periods right after the training data.

        Parameters
        ----------
        X : array-like of shape (n_periods, n_features)
            The regressors. A model without any also takes ``score(y)``.
        y : array-like of shape (n_periods,)
            The observed values. Periods with NaN are skipped.
        sample_weight : array-like of shape (n_periods,), optional
            The periods' weights.

        $returns_r2
        """
        return scoring.score(self, X, y, sample_weight)
