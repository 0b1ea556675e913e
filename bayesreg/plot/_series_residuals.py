"""Checks of a time series model by its one-step-ahead residuals."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy import ndarray
from scipy.special import betaincinv, ndtri

from bayesreg._inputs.arguments import check_count
from bayesreg._inputs.vectors import is_pandas
from bayesreg._models.time_series.forecast import expand_rows
from bayesreg._models.time_series.periods import Periods
from bayesreg.plot._base import Display
from bayesreg.plot._series import convert_times, format_time_axis, unwrap_series_model
from bayesreg.plot._style import GUIDE_STYLE, add_legend, draw_band

BAND_ENDS = np.array([0.025, 0.975])
BAND_COLOR = "0.5"


@dataclass(eq=False, repr=False)
class OneStepResidualDisplay(Display):
    """The normal scores of one-step forecasts: over time, their autocorrelations, and a Q-Q plot.

    The bands hold 95% of each quantity if the scores are independent and standard normal.

    Parameters
    ----------
    times : ndarray of shape (n_periods,)
        The consecutive periods, as numbers or dates.
    scores : ndarray of shape (n_periods,)
        The ``normal_score`` from ``compute_residuals``, with NaN where there is none.
    max_lag : int
        The longest lag of the autocorrelations.

    Attributes
    ----------
    autocorrelations_ : ndarray of shape (max_lag,)
        At the lags from 1, each over the pairs of periods that both have a score.
    """

    times: ndarray
    scores: ndarray
    max_lag: int = 30

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: Any = None,
        *,
        max_lag: int = 30,
        ax: Any = None,
        color: Any = "C0",
    ) -> Self:
        """Plot the in-sample residuals of a fitted time series model.

        Parameters
        ----------
        estimator : estimator, Pipeline or search
            The fitted model.
        X, y : array-like
            The data that were given to ``fit``, in the same way.
        max_lag : int, default=30
            The longest lag of the autocorrelations. Let it span any season.
        $ax_and_color

        $returns_display
        """
        model, X = unwrap_series_model(estimator, X)
        table = model.compute_residuals(X, y)
        if table.normal_score.isna().all():
            raise ValueError("No observed period has a one-step forecast. Fit a longer series.")
        index = table.index if is_pandas(X) or is_pandas(y) else None
        _, labels, row_periods = Periods.from_index(len(table), index)
        scores = expand_rows(table.normal_score.to_numpy(), row_periods, np.nan)
        times = convert_times(labels)
        times = np.arange(len(scores)) if times is None else times
        max_lag = min(check_count(max_lag, "max_lag"), max(len(scores) - 1, 1))
        return cls(times, scores, max_lag).plot(ax, color=color)

    def _count_panels(self) -> int:
        return 3

    def _get_figure_size(self, n_rows: int, n_columns: int) -> tuple[float, float]:
        return 9.6, 3.0

    def _draw(self, axes: Any, color: Any) -> None:
        is_scored = ~np.isnan(self.scores)
        ends = np.tile(ndtri(BAND_ENDS), (len(self.times), 1))
        band = draw_band(axes[0], self.times, ends, BAND_COLOR, 0.2)
        axes[0].scatter(self.times, self.scores, 6, color, linewidths=0)
        axes[0].set(xlabel="time", ylabel="normal score")
        format_time_axis(axes[0], self.times, is_narrow=True)
        add_legend(axes[0], {"95% if the model is right": band})
        self._draw_autocorrelations(axes[1], color, is_scored)
        ranks, count = np.arange(1, is_scored.sum() + 1), is_scored.sum()
        expected = ndtri((ranks - 0.5) / count)
        ends = ndtri(betaincinv(ranks[:, None], ranks[::-1, None], BAND_ENDS))  # order statistics
        draw_band(axes[2], expected, ends, BAND_COLOR, 0.2)
        axes[2].scatter(expected, np.sort(self.scores[is_scored]), 6, color, linewidths=0)
        axes[2].set(xlabel="normal quantile", ylabel="sorted normal score")

    def _draw_autocorrelations(self, ax: Any, color: Any, is_scored: ndarray) -> None:
        lags = np.arange(1, self.max_lag + 1)
        centered = np.where(is_scored, self.scores - np.nanmean(self.scores), 0)
        variance = centered @ centered / is_scored.sum() or 1.0
        counts = np.maximum([np.sum(is_scored[lag:] & is_scored[:-lag]) for lag in lags], 1)
        products = np.array([centered[lag:] @ centered[:-lag] for lag in lags])
        self.autocorrelations_ = products / counts / variance
        draw_band(ax, lags, ndtri(BAND_ENDS) / np.sqrt(counts[:, None]), BAND_COLOR, 0.2)
        ax.axhline(0, **GUIDE_STYLE)
        ax.vlines(lags, 0, self.autocorrelations_, color, linewidth=1.6)
        ax.set(xlabel="lag", ylabel="autocorrelation")
        ax.locator_params(axis="x", integer=True)
