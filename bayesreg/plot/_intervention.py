"""The effect of an intervention on a time series."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from numpy import ndarray
lazy import pandas as pd

from bayesreg._analysis.intervals import get_interval_method
from bayesreg._inputs.arguments import check_level
from bayesreg._inputs.vectors import is_pandas, read_numbers
from bayesreg.plot._base import Display, get_name
from bayesreg.plot._series import format_time_axis, locate_periods, unwrap_series_model
from bayesreg.plot._style import DATA_COLOR, GUIDE_STYLE, add_legend, draw_band, escape, format_band


@dataclass(eq=False, repr=False)
class InterventionDisplay(Display):
    """A series beside its forecast from before an intervention, their difference, and its sum.

    Parameters
    ----------
    times : ndarray of shape (n_periods,)
        The observed periods from the intervention on, as numbers or dates.
    actual : ndarray of shape (n_periods,)
        Their values.
    counterfactual, effect, cumulative_effect : ndarray of shape (n_periods, 3)
        The posterior median, and the band's lower and upper ends.
    history : pair of ndarray, optional
        The earlier periods and their values.
    band_label : str
        The bands' legend entry.
    xlabel, ylabel : str
        The axes' titles.
    """

    times: ndarray
    actual: ndarray
    counterfactual: ndarray
    effect: ndarray
    cumulative_effect: ndarray
    _: KW_ONLY
    history: tuple[ndarray, ndarray] | None = None
    band_label: str = "interval"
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
        level: float = 0.95,
        method: str = "equal_tailed",
        ax: Any = None,
        color: Any = "C0",
    ) -> Self:
        """Plot the result of a time series model's ``estimate_intervention``.

        Parameters
        ----------
        estimator : estimator, Pipeline or search
            The model, fitted to the periods before the intervention.
        X : array-like of shape (n_periods, n_features)
            The regressors from the intervention on. A model without any takes ``y`` alone.
        y : array-like of shape (n_periods,)
            The observed values in those periods.
        history : array-like, optional
            The training series, or its last part.
        level : float, default=0.95
            The bands' probability.
        method : {"equal_tailed", "hpd", "simultaneous"}, default="equal_tailed"
            The kind of band. A simultaneous one covers its panel's whole path.
        $ax_and_color

        $returns_display
        """
        level, compute_interval = check_level(level), get_interval_method(method)
        model, X = unwrap_series_model(estimator, X)
        posterior, y = model.estimate_intervention(X, y), X if y is None else y
        actual = read_numbers(y, "`y`", None, allow_nan=True)
        X = pd.DataFrame(index=y.index) if is_pandas(y) and not is_pandas(X) else X
        times, past, xlabel = locate_periods(model, X, len(actual), history)
        counterfactual, effect, cumulative = (
            np.column_stack([np.median(draws, axis=0), compute_interval(draws, level)])
            for draws in map(posterior.stacked, ("counterfactual", "effect", "cumulative_effect"))
        )
        is_observed = ~np.isnan(actual)
        display = cls(times[is_observed], actual[is_observed], counterfactual, effect, cumulative)
        display.history, display.band_label = past, format_band(level, method)
        display.xlabel, display.ylabel = xlabel, get_name(history, get_name(y, "y"))
        return display.plot(ax, color=color)

    def _count_panels(self) -> int:
        return 3

    def _count_columns(self) -> int:
        return 1

    def _get_figure_size(self, n_rows: int, n_columns: int) -> tuple[float, float]:
        return 6.8, 6.4

    def _draw(self, axes: Any, color: Any) -> None:
        is_single_period = len(self.times) == 1
        style = "o" if is_single_period else "-"
        paths = self.counterfactual, self.effect, self.cumulative_effect
        titles = escape(self.ylabel), "effect", "cumulative effect"
        for ax, title, path in zip(axes, titles, paths, strict=True):
            if is_single_period:
                band = ax.vlines(self.times, *path[:, 1:].T, color, linewidth=9, alpha=0.25)
            else:
                band = draw_band(ax, self.times, path[:, 1:], color, 0.25)
            (line,) = ax.plot(self.times, path[:, 0], style, color=color, linewidth=1.6)
            ax.axvline(
                self.times[0] if self.history is None else self.history[0][-1], **GUIDE_STYLE
            )
            ax.set_ylabel(title)
            format_time_axis(ax, self.times)
        (data,) = axes[0].plot(self.times, self.actual, style, color=DATA_COLOR, linewidth=1)
        if self.history is not None:
            axes[0].plot(*self.history, color=DATA_COLOR, linewidth=1)
        for ax in axes[1:]:
            ax.axhline(0, **GUIDE_STYLE)
            ax.set_xlim(axes[0].get_xlim())
        axes[-1].set_xlabel(escape(self.xlabel))
        add_legend(axes[0], {"data": data, f"median, {self.band_label}": (band, line)})
