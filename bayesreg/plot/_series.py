"""Forecasts and time-varying parameters."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from numpy import ndarray
lazy import pandas as pd
lazy from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

from bayesreg._analysis.intervals import get_interval_method
from bayesreg._analysis.posterior import Posterior
from bayesreg._base.compaction import check_not_compact
from bayesreg._base.model_selection import unwrap
from bayesreg._inputs.arguments import check_level
from bayesreg._inputs.vectors import is_pandas, read_numbers
from bayesreg._models.time_series.time_index import parse_index
from bayesreg.plot._base import Display, get_name, get_posterior
from bayesreg.plot._style import DATA_COLOR, GUIDE_STYLE, add_legend, draw_band, escape, format_band


def unwrap_series_model(estimator: Any, X: Any) -> tuple[Any, Any]:
    model, X = unwrap(estimator, X)
    if not hasattr(model, "forecast_index"):
        raise TypeError(f"{type(model).__name__} is not a time series. Use CurveDisplay.")
    return model, X


def convert_times(labels: Any) -> ndarray | None:
    """Numbers or dates that matplotlib can plot; None for other labels."""
    if (index := parse_index(pd.Index(labels))) is None:
        return None
    index = index.to_timestamp() if isinstance(index, pd.PeriodIndex) else index
    if isinstance(index, pd.DatetimeIndex):
        return index.tz_localize(None).to_numpy()
    return index.to_numpy() if index.dtype.kind in "iuf" else None


def _compute_history_times(history: Any, n_periods: int, times: ndarray) -> ndarray:
    """The history's own labels if they lead up to ``times``; else even steps back from there."""
    labels = convert_times(history.index) if is_pandas(history) and n_periods else None
    is_comparable = labels is not None and (labels.dtype.kind == "M") == (times.dtype.kind == "M")
    if labels is not None and is_comparable and labels[-1] < times[0]:
        return labels
    return times[0] - (times[1] - times[0]) * np.arange(n_periods, 0, -1)


def locate_periods(
    model: Any, X: Any, row_count: int, history: Any
) -> tuple[ndarray, tuple[ndarray, ndarray] | None, Any]:
    """Return the times of the later rows ``X``, the history's times and values, and their name."""
    history_values = np.empty(0)
    if history is not None:
        history_values = read_numbers(history, "`history`", None, allow_nan=True)
    labels = model.forecast_index(row_count + 1)  # one more shows the step
    times = convert_times(labels)
    times = np.arange(len(labels)) + len(history_values) if times is None else times
    before = _compute_history_times(history, len(history_values), times)
    if is_pandas(X) and model._periods_.step is not None:  # X may omit periods
        row_periods = model._periods_.locate_rows(len(X), X.index)
        next_times = convert_times(model.forecast_index(int(row_periods[-1]) + 1))
        times = times if next_times is None else next_times[row_periods]
    elif is_pandas(X) and is_pandas(history):  # their own labels also locate uneven periods
        both = convert_times(history.index.append(X.index))
        if both is not None and (both[1:] > both[:-1]).all():
            before, times = both[: len(history_values)], both[len(history_values) :]
    past = (before, history_values) if len(history_values) else None
    return times[:row_count], past, get_name(labels, "time")


def format_time_axis(ax: Any, times: ndarray, is_narrow: bool = False) -> None:
    if times.dtype.kind == "M":
        if is_narrow:  # the default locator ignores the panel's width
            ax.xaxis.set_major_locator(AutoDateLocator(minticks=2, maxticks=6))
        ax.xaxis.set_major_formatter(ConciseDateFormatter(ax.xaxis.get_major_locator()))
    elif times.dtype.kind in "iu":
        ax.locator_params(axis="x", integer=True)


@dataclass(eq=False, repr=False)
class ForecastDisplay(Display):
    """A forecast's fan of intervals, after the series so far.

    Parameters
    ----------
    times : ndarray of shape (n_periods,)
        The forecast periods, as numbers or dates.
    forecast : ndarray of shape (n_periods,)
        The point forecasts.
    bands : dict from str to ndarray of shape (n_periods, 2)
        By label, from the narrowest.
    history : pair of ndarray, optional
        The earlier periods and their values.
    actual : ndarray of shape (n_periods,), optional
        The observed values.
    xlabel, ylabel : str
        The axes' titles.
    """

    times: ndarray
    forecast: ndarray
    bands: dict[str, ndarray]
    _: KW_ONLY
    history: tuple[ndarray, ndarray] | None = None
    actual: ndarray | None = None
    xlabel: Any = ""
    ylabel: Any = ""

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: Any = None,
        *,
        history: Any = None,
        levels: Any = (0.5, 0.8, 0.95),
        method: str = "equal_tailed",
        ax: Any = None,
        color: Any = "C0",
    ) -> Self:
        """Plot the forecast of a fitted time series model.

        Parameters
        ----------
        estimator : estimator, Pipeline or search
            The fitted model.
        X : array-like of shape (n_periods, n_features), or int
            The regressors in the next periods, or the number of periods if there are none.
        y : array-like of shape (n_periods,), optional
            The observed values in those periods.
        history : array-like, optional
            The training series, or its last part.
        levels : sequence of float, default=(0.5, 0.8, 0.95)
            The intervals' probabilities.
        method : {"equal_tailed", "hpd", "simultaneous"}, default="equal_tailed"
            The kind of interval. A simultaneous band covers the whole path.
        $ax_and_color

        $returns_display
        """
        model, X = unwrap_series_model(estimator, X)
        forecast = np.asarray(model.predict(X))
        kind = " jointly" * (method == "simultaneous")
        bands = {
            f"{100 * level:.6g}%{kind}": model.predict_interval(X, level=level, method=method)
            for level in np.sort(np.ravel(levels))
        }
        times, past, xlabel = locate_periods(model, X, len(forecast), history)
        actual = None if y is None else read_numbers(y, "`y`", len(forecast), allow_nan=True)
        titles = {"xlabel": xlabel, "ylabel": get_name(history, get_name(y, "y"))}
        display = cls(times, forecast, bands, history=past, actual=actual, **titles)
        return display.plot(ax, color=color)

    def _get_figure_size(self, n_rows: int, n_columns: int) -> tuple[float, float]:
        return 6.8, 3.6

    def _draw(self, axes: Any, color: Any) -> None:
        ax, entries, layers = axes[0], {}, []
        if self.history is not None:
            (entries["data"],) = ax.plot(*self.history, color=DATA_COLOR, linewidth=1)
            ax.axvline(self.history[0][-1], **GUIDE_STYLE)
        is_single_period = len(self.times) == 1
        (entries["forecast"],) = ax.plot(
            self.times, self.forecast, "o" if is_single_period else "-", color=color, linewidth=1.8
        )
        keys = {}
        for label, ends in reversed(self.bands.items()):
            if is_single_period:
                layers.append(ax.vlines(self.times, *ends.T, color, linewidth=9, alpha=0.18))
            else:
                layers.append(draw_band(ax, self.times, ends, color, 0.18))
            keys[label] = tuple(layers)  # a narrow band lies on all the wider ones
        entries |= dict(reversed(keys.items()))
        if self.actual is not None:
            points = self.times, self.actual
            entries["actual"] = ax.scatter(*points, 12, DATA_COLOR, linewidths=0, zorder=3)
        ax.set(xlabel=escape(self.xlabel), ylabel=escape(self.ylabel))
        format_time_axis(ax, self.times)
        add_legend(ax, entries)


@dataclass(eq=False, repr=False)
class PathDisplay(Display):
    """A parameter that changes with time, such as a DLM's level, with its band.

    Parameters
    ----------
    times : ndarray of shape (n_periods,)
        The periods, as numbers or dates.
    paths : dict from str to ndarray of shape (n_periods, 3)
        By panel title: the posterior mean, and the band's lower and upper ends.
    band_label : str
        The bands' legend entry.
    """

    times: ndarray
    paths: dict[str, ndarray]
    _: KW_ONLY
    band_label: str = "interval"

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        name: str | None = None,
        *,
        level: float = 0.95,
        method: str = "equal_tailed",
        ax: Any = None,
        color: Any = "C0",
    ) -> Self:
        """Plot the paths of a fitted dynamic model, each in its own panel.

        $parameters_posterior
        name : str, optional
            The parameter; by default all that have the axis "time".
        level : float, default=0.95
            The bands' probability.
        method : {"equal_tailed", "hpd", "simultaneous"}, default="equal_tailed"
            The kind of band. A simultaneous one covers its panel's whole path.
        $ax_and_color

        $returns_display
        """
        posterior = get_posterior(estimator)
        dynamic = (name for name, dims in posterior.dims.items() if dims[:1] == ("time",))
        path_names = [name for name in dynamic if all(posterior._get_shape(name))]
        if not (path_names or isinstance(estimator, Posterior)):
            check_not_compact(unwrap(estimator)[0], "`PathDisplay`")
        if not path_names or name not in (None, *path_names):
            raise ValueError(
                f"`name` must be a parameter that changes with time, of {path_names}; got {name!r}."
            )
        level, interval = check_level(level), get_interval_method(method)
        paths = {}
        for parameter in path_names if name is None else [name]:
            draws, dims = posterior.stacked(parameter), posterior.dims[parameter][1:]
            for entry in np.ndindex(draws.shape[2:]):
                labels = [str(posterior.coords[dim][k]) for dim, k in zip(dims, entry, strict=True)]
                path = draws[:, :, *entry]
                title = f"{parameter}[{', '.join(labels)}]" if labels else parameter
                paths[title] = np.column_stack([path.mean(axis=0), interval(path, level)])
        times = convert_times(posterior.coords["time"])
        times = np.arange(len(posterior.coords["time"])) if times is None else times
        band_label = format_band(level, method)
        return cls(times, paths, band_label=band_label).plot(ax, color=color)

    def _count_panels(self) -> int:
        return len(self.paths)

    def _count_columns(self) -> int:
        return 1 if len(self.paths) <= 4 else 2

    def _get_figure_size(self, n_rows: int, n_columns: int) -> tuple[float, float]:
        return 3.4 + 3.4 * n_columns, 1.4 + 1.7 * n_rows

    def _draw(self, axes: Any, color: Any) -> None:
        for ax, (title, path) in zip(axes, self.paths.items(), strict=True):
            band = draw_band(ax, self.times, path[:, 1:], color, 0.25)
            (line,) = ax.plot(self.times, path[:, 0], color=color, linewidth=1.6)
            ax.set_ylabel(escape(title))
            format_time_axis(ax, self.times)
        axes[-1].set_xlabel("time")
        add_legend(axes[0], {f"mean, {self.band_label}": (band, line)})
