"""Posterior predictive checks and model comparisons."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from numpy import ndarray
lazy import pandas as pd

from bayesreg._analysis import intervals, marginals, outcomes
from bayesreg._base.model_selection import compare, unwrap
from bayesreg._inputs.arguments import check_count
from bayesreg._inputs.bounds import split_bounds
from bayesreg.plot._base import Display, get_outcome_name, resolve_outcome
from bayesreg.plot._intervals import compute_rows_height, format_row_axis
from bayesreg.plot._style import DATA_COLOR, GUIDE_STYLE, add_legend, escape

N_CURVES = 50
MAX_BARS = 40
CRITERION_LABELS = {"waic": "WAIC", "looic": "LOOIC", "kfoldic": "k-fold deviance"}


def simulate_replicates(model: Any, predictive: Any, count: int, random_state: Any) -> ndarray:
    rng = model._build_rng(model._prediction_seed_ if random_state is None else random_state, 0)
    return outcomes.sample_replicates(predictive, check_count(count, "n_replicates", 2), rng)


@dataclass(eq=False, repr=False)
class PredictiveCheckDisplay(Display):
    """The observed outcomes beside data sets that the model simulates for the same rows.

    It draws densities, or the frequencies of counts and classes, or the histogram of a statistic.

    Parameters
    ----------
    observed : ndarray of shape (n_samples,)
        The outcomes.
    replicated : ndarray of shape (n_replicates, n_samples)
        The simulated ones.
    statistic : callable, optional
        Maps one data set to a number.
    classes : sequence, optional
        The labels of the outcomes 0, 1, ...
    xlabel : str
        The outcome's name.

    Attributes
    ----------
    p_value_ : float
        With a ``statistic``: the fraction of the simulated data sets in which it is at least the
        observed one.
    """

    observed: ndarray
    replicated: ndarray
    _: KW_ONLY
    statistic: Callable[[ndarray], float] | None = None
    classes: Any = None
    xlabel: Any = "y"

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: Any = None,
        *,
        statistic: Callable[[ndarray], float] | None = None,
        outcome: Any = None,
        n_replicates: int = 400,
        random_state: Any = None,
        ax: Any = None,
        color: Any = "C0",
        **row_inputs: Any,
    ) -> Self:
        """Plot a posterior predictive check of a fitted model.

        Parameters
        ----------
        estimator : estimator, Pipeline or search
            The fitted model.
        X : array-like of shape (n_samples, n_features)
            The rows; for a time series, those after its training data.
        y : array-like of shape (n_samples,)
            Their outcomes. Missing ones are left out.
        statistic : callable, optional
            Maps one data set to a number, such as ``np.max`` or the fraction of zeros.
        outcome : str or int, optional
            Which of several outcomes; by default the first.
        n_replicates : int, default=400
            How many data sets to simulate, at most one for each draw. Fifty densities are drawn.
        random_state : int, RandomState or Generator, optional
            By default a fitted model repeats its data sets.
        $ax_and_color
        **row_inputs : array-like of shape (n_samples,)
            The model's ``trials``, ``exposure`` or ``y_sd``.

        $returns_display
        """
        model, X = unwrap(estimator, X)
        predictive, observed = model._read_observations(X, y, row_inputs)
        replicated = simulate_replicates(model, predictive, n_replicates, random_state)
        xlabel = get_outcome_name(model, y)
        if replicated.ndim == 3:
            k, xlabel = resolve_outcome(model, outcome, replicated.shape[2])
            observed, replicated = observed[:, k], replicated[..., k]
        if model._has_censored_outcome and not np.array_equal(*split_bounds(observed)):
            raise ValueError(
                "`y` is censored, and the simulated outcomes are not. Use SurvivalDisplay, or "
                "`bayesreg.inspection.quantile_residuals`."
            )
        observed = observed.reshape(len(observed), -1)[:, 0].astype(float)  # not a censoring flag
        if not (is_observed := ~np.isnan(observed)).any():
            raise ValueError("`y` is missing in every row. Give at least one outcome.")
        has_trials = getattr(predictive, "trials", None) is not None
        classes = None if has_trials else getattr(model, "classes_", None)
        data = observed[is_observed], replicated[:, is_observed]
        display = cls(*data, statistic=statistic, classes=classes, xlabel=xlabel)
        return display.plot(ax, color=color)

    def _draw(self, axes: Any, color: Any) -> None:
        ax = axes[0]
        ax.set_xlabel(escape(self.xlabel))
        if self.statistic is not None:
            self._draw_statistic(ax, color, self.statistic)
        elif (self.replicated == np.round(self.replicated)).all():
            self._draw_frequencies(ax, color)
        else:
            self._draw_densities(ax, color)

    def _draw_densities(self, ax: Any, color: Any) -> None:
        low, high = np.quantile(self.replicated, [0.002, 0.998])
        low, high = min(low, self.observed.min()), max(high, self.observed.max())
        robust_sd = np.ptp(np.quantile(self.observed, [0.25, 0.75])) / 1.349 or (high - low) / 6
        bandwidth = 0.9 * robust_sd * len(self.observed) ** -0.2  # common to all curves
        ends = low - 5 * bandwidth, high + 5 * bandwidth  # their reflections stay out of view
        for values in self.replicated[:N_CURVES]:
            curve = marginals.compute_binned_kde(np.sort(values), *ends, bandwidth)
            (simulated,) = ax.plot(*curve, color=color, linewidth=0.6, alpha=0.3)
        curve = marginals.compute_binned_kde(np.sort(self.observed), *ends, bandwidth)
        (data,) = ax.plot(*curve, color=DATA_COLOR, linewidth=2)
        ax.set(ylabel="density", xlim=(low - 2 * bandwidth, high + 2 * bandwidth), ylim=(0, None))
        add_legend(ax, {"data": data, "simulated data sets": simulated})

    def _draw_frequencies(self, ax: Any, color: Any) -> None:
        low, high = np.quantile(self.replicated, [0.001, 0.999])
        low, high = np.floor(min(low, self.observed.min())), max(high, self.observed.max())
        if self.classes is not None:
            low, high = 0, len(self.classes) - 1
        max_bars = min(MAX_BARS, max(2 * len(self.observed) ** 0.5, 12))
        width = 1 if self.classes is not None else np.ceil((high - low + 1) / max_bars)
        edges = np.arange(low - 0.5, high + width, width)
        centers = edges[:-1] + width / 2
        counts = np.array([np.histogram(values, edges)[0] for values in self.replicated])
        lower, upper = intervals.compute_equal_tailed(counts, 0.9).T
        data = ax.bar(centers, np.histogram(self.observed, edges)[0], 0.85 * width, color="0.8")
        bars = ax.vlines(centers, lower, upper, color, linewidth=1.4)
        (dots,) = ax.plot(centers, np.median(counts, axis=0), "o", color=color, markersize=4)
        if self.classes is None:
            ax.locator_params(axis="x", integer=True)
        else:
            ax.set_xticks(centers, [escape(label) for label in self.classes])
        ax.set_ylabel("rows")
        add_legend(ax, {"data": data, "simulated: median and 90% interval": (bars, dots)})

    def _draw_statistic(self, ax: Any, color: Any, statistic: Callable[[ndarray], float]) -> None:
        observed = statistic(self.observed)
        if np.ndim(observed) or not np.isfinite(observed):
            raise ValueError(f"`statistic` must return one finite number; got {observed!r}.")
        values = np.array([statistic(replicate) for replicate in self.replicated], float)
        self.p_value_ = float(np.mean(values >= observed))
        distinct, bins = np.unique(values), 25
        step = np.diff(distinct).min(initial=np.ptp(values) or 1)
        if np.ptp(values) < 1000 * step:  # on a lattice, equal bins must hold equally many points
            width = step * np.ceil((np.ptp(values) / step + 1) / bins)
            edges = np.arange(distinct[0] - step / 2, distinct[-1] + width, width)
        else:
            edges = np.linspace(distinct[0], distinct[-1], bins + 1)
        bars = ax.hist(values, edges, color=color, alpha=0.5, edgecolor="white", linewidth=0.5)[2]
        line = ax.axvline(observed, color=DATA_COLOR, linewidth=2)
        name = getattr(statistic, "__name__", "<").replace("_", " ")
        ax.set_xlabel(escape(f"{'statistic' if name.startswith('<') else name} of {self.xlabel}"))
        ax.set_ylabel("simulated data sets")
        add_legend(ax, {"data": line, f"simulated: {self.p_value_:.0%} are at least that": bars})


@dataclass(eq=False, repr=False)
class ComparisonDisplay(Display):
    """Each model's criterion minus the best model's, with one and two standard errors of that.

    Parameters
    ----------
    table : pandas.DataFrame
        From :func:`bayesreg.compare`.
    """

    table: pd.DataFrame

    @classmethod
    def from_estimators(cls, models: Any, *, ax: Any = None, color: Any = "C0") -> Self:
        """Plot a comparison of fitted models. A hollow point marks an unreliable criterion.

        Parameters
        ----------
        models : dict or list
            As in :func:`bayesreg.compare`.
        $ax_and_color

        $returns_display
        """
        return cls(compare(models)).plot(ax, color=color)

    def _get_figure_size(self, n_rows: int, n_columns: int) -> tuple[float, float]:
        return 6.0, 0.3 + compute_rows_height(len(self.table))

    def _draw(self, axes: Any, color: Any) -> None:
        ax, rows = axes[0], np.arange(len(self.table))
        diff, error = self.table["diff"].to_numpy(), self.table.diff_se.to_numpy()
        is_unreliable = np.broadcast_to(self.table.get("n_unreliable", 0), len(rows)) > 0
        ax.axvline(0, **GUIDE_STYLE)
        entries = {
            f"± {k} se": ax.hlines(rows, diff - k * error, diff + k * error, color, linewidth=width)
            for k, width in ((1, 3.5), (2, 1.2))
        }
        draw_points = partial(ax.plot, linestyle="", marker="o", color=color, markersize=7)
        draw_points(diff[~is_unreliable], rows[~is_unreliable])
        if is_unreliable.any():
            points = diff[is_unreliable], rows[is_unreliable]
            (entries["unreliable"],) = draw_points(*points, markerfacecolor="white")
        criterion = next(label for key, label in CRITERION_LABELS.items() if key in self.table)
        ax.set_yticks(rows, [escape(name) for name in self.table.index])
        ax.set_xlabel(f"{criterion} above the best model's")
        format_row_axis(ax, len(rows))
        add_legend(ax, entries)
