"""Checks of a fit against its outcomes: residuals, the frequencies of counts, and calibration."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from numpy import ndarray
from scipy import special
lazy import pandas as pd

from bayesreg._analysis.intervals import compute_equal_tailed
from bayesreg._base.model_selection import unwrap
from bayesreg._inputs.arguments import check_count, check_level
from bayesreg._inputs.table import Columns, as_two_dimensional, get_column
from bayesreg._inputs.vectors import is_pandas, to_floats
from bayesreg.inspection._residuals import quantile_residuals
from bayesreg.plot._base import Display, get_outcome_name, resolve_outcome
from bayesreg.plot._checks import simulate_replicates
from bayesreg.plot._style import GUIDE_STYLE, add_legend, draw_band, draw_points, escape

RESIDUAL_QUANTILES = (0.1, 0.5, 0.9)
MIN_BIN_ROWS = 30
MAX_BIN_COUNT = 12
MAX_BARS = 30


def _assign_bins(values: ndarray, count: int) -> ndarray:
    """Number up to ``count`` bins of about equal size from 0. Tied values share a bin."""
    edges = np.quantile(values, np.arange(1, count) / count)
    keys = edges.searchsorted(values) + edges.searchsorted(values, "right")
    if len(distinct := np.unique(values)) <= count:
        keys = distinct.searchsorted(values)
    elif np.bincount(keys)[1::2].max(initial=0) < len(values) / count:
        keys //= 2  # no value fills a bin of its own
    return np.unique(keys, return_inverse=True)[1]


def _compute_order_intervals(ranks: ndarray, counts: Any) -> ndarray:
    """The 95% intervals (rank, 2) of the order statistics of ``counts`` standard normal values."""
    shapes = ranks[:, None], (counts + 1 - ranks)[:, None]  # a uniform one has a beta distribution
    return special.ndtri(special.betaincinv(*shapes, [0.025, 0.975]))


@dataclass(eq=False, repr=False)
class ResidualDisplay(Display):
    """Quantile residuals against the prediction or a column, and against normal quantiles.

    If the model is right, about 95% of the binned percentiles on the left, and of the points on the
    right, lie in their bands.

    Parameters
    ----------
    x : ndarray of shape (n_samples,)
        The predictions, the column's values, or 0, 1, ... for its categories.
    residuals : ndarray of shape (n_samples,)
        From :func:`~bayesreg.inspection.quantile_residuals`.
    categories : list, optional
        The labels of ``x``, if the column is categorical.
    xlabel : str
        The title of ``x``.
    """

    x: ndarray
    residuals: ndarray
    _: KW_ONLY
    categories: list[Any] | None = None
    xlabel: Any = "prediction"

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: Any = None,
        *,
        column: Any = None,
        outcome: Any = None,
        random_state: Any = None,
        ax: Any = None,
        color: Any = "C0",
        **row_inputs: Any,
    ) -> Self:
        """Plot a fitted model's randomised quantile residuals, in two panels.

        Parameters
        ----------
        estimator : estimator, Pipeline or search
            The fitted model.
        X : array-like of shape (n_samples, n_features)
            The rows; for a time series, those of ``fit``.
        y : array-like of shape (n_samples,), optional
            Their outcomes, unless a formula names them. Missing ones are left out.
        column : str or int, optional
            A column of ``X`` to draw the residuals against. By default they are drawn against
            the predicted mean, or a time series' row numbers.
        outcome : str or int, optional
            Which of several outcomes or unordered classes; by default the first.
        random_state : int, RandomState or Generator, optional
            By default a fitted model repeats its residuals.
        $ax_and_color
        **row_inputs : array-like of shape (n_samples,)
            The model's ``trials``, ``exposure`` or ``y_sd``.

        $returns_display
        """
        model, inner = unwrap(estimator, X)
        residuals = quantile_residuals(model, inner, y, random_state=random_state, **row_inputs)
        categories = None
        if column is not None:
            x, categories, xlabel = _read_column(X, column)
        elif model._is_exchangeable:
            x, xlabel = model._prepare_predictive(inner, row_inputs).mean(), "prediction"
        else:
            x, xlabel = np.arange(len(residuals)), "row"
        if residuals.ndim == 2:
            k, name = resolve_outcome(model, outcome, residuals.shape[1])
            residuals, x = residuals[:, k], x[:, k] if x.ndim == 2 else x
            xlabel = f"{xlabel}, for {name}"
        elif x.ndim == 2:  # the probabilities of ordered classes
            x, xlabel = x @ np.arange(x.shape[1]), "predicted index of the class"
        if not (is_kept := np.isfinite(x) & ~np.isnan(residuals)).any():
            raise ValueError("`y` or `column` is missing in every row. Give at least one row.")
        display = cls(x[is_kept], residuals[is_kept], categories=categories, xlabel=xlabel)
        return display.plot(ax, color=color)

    def _count_panels(self) -> int:
        return 2

    def _get_figure_size(self, n_rows: int, n_columns: int) -> tuple[float, float]:
        return 8.0, 3.4

    def _draw(self, axes: Any, color: Any) -> None:
        self._draw_trend(axes[0], color)
        count, ranks = len(self.residuals), np.arange(1, len(self.residuals) + 1)
        expected = special.ndtri((ranks - 0.5) / count)
        shown = np.unique(expected.searchsorted(np.linspace(expected[0], expected[-1], 200)))
        ends = _compute_order_intervals(ranks[shown], count)
        band = draw_band(axes[1], expected[shown], ends, color, 0.25)
        axes[1].axline((0, 0), slope=1, **GUIDE_STYLE)
        draw_points(axes[1], expected, np.sort(self.residuals), count=min(count, 500))
        axes[1].set(xlabel="normal quantile", ylabel="sorted residual")
        add_legend(axes[1], {"95% pointwise band": band})

    def _draw_trend(self, ax: Any, color: Any) -> None:
        x, count = self.x, int(np.clip(len(self.x) // MIN_BIN_ROWS, 2, MAX_BIN_COUNT))
        bins = _assign_bins(x, count if self.categories is None else len(self.categories))
        table = pd.DataFrame({"x": x, "residual": self.residuals}).groupby(bins)
        if self.categories is not None:
            x = x + np.random.default_rng(0).uniform(-0.2, 0.2, len(x))
            ax.set_xticks(range(len(self.categories)), [escape(each) for each in self.categories])
        draw_points(ax, x, self.residuals)
        style = {"linewidth": 1.8} if self.categories is None else {"marker": "D", "linestyle": ""}
        centers, sizes = table.x.median().to_numpy(), table.size().to_numpy()
        for level in RESIDUAL_QUANTILES:
            ends = _compute_order_intervals(1 + level * (sizes - 1), sizes)
            if self.categories is None:
                band = draw_band(ax, centers, ends, color, 0.25)
            else:
                band = ax.vlines(centers, *ends.T, color, linewidth=20, alpha=0.25)
            ax.axhline(special.ndtri(level), **GUIDE_STYLE)
            (line,) = ax.plot(centers, table.residual.quantile(level), c=color, **style)
        ax.set(xlabel=escape(self.xlabel), ylabel="quantile residual")
        add_legend(ax, {"10th, 50th and 90th percentiles": line, "95% band": band})


def _read_column(X: Any, column: Any) -> tuple[ndarray, list[Any] | None, Any]:
    """Its values or codes, its categories if it has some, and its label."""
    X = as_two_dimensional(X)
    labels = list(X.columns) if is_pandas(X) else [f"x{j}" for j in range(X.shape[1])]
    j = Columns(labels).get_index(column, "column")
    values = pd.Series(get_column(X, j)).infer_objects()
    if values.dtype.kind in "iuf":
        return to_floats(values, "`column`"), None, labels[j]
    values = pd.Categorical(values)
    return np.where(values.codes < 0, np.nan, values.codes), values.categories.tolist(), labels[j]


@dataclass(eq=False, repr=False)
class RootogramDisplay(Display):
    """How often each count occurs, hanging from how often the model expects it.

    The scale is the square root (Kleiber and Zeileis, 2016). A bar that ends below the band is a
    count that occurs more often than the model allows. Zero always has a bar of its own.

    Parameters
    ----------
    table : pandas.DataFrame
        By the smallest count of each bar, in rows: ``observed``, ``expected``, and the ``lower``
        and ``upper`` ends of its predictive interval. The last bar has all larger counts too.
    level : float
        The intervals' probability.
    xlabel : str
        The outcome's name.
    """

    table: pd.DataFrame
    _: KW_ONLY
    level: float = 0.95
    xlabel: Any = "y"

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: Any = None,
        *,
        max_count: int | None = None,
        level: float = 0.95,
        n_replicates: int = 400,
        random_state: Any = None,
        ax: Any = None,
        color: Any = "C0",
        **row_inputs: Any,
    ) -> Self:
        """Plot the hanging rootogram of a fitted model of counts.

        Parameters
        ----------
        estimator : estimator, Pipeline or search
            The fitted model.
        X : array-like of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples,), optional
            Their counts, unless a formula names them.
        max_count : int, optional
            Where the last bar starts; by default above the 99th percentile of ``y``.
        $level
        n_replicates : int, default=400
            How many data sets to simulate, at most one for each draw.
        random_state : int, RandomState or Generator, optional
            By default a fitted model repeats its data sets.
        $ax_and_color
        **row_inputs : array-like of shape (n_samples,)
            The model's ``trials`` or ``exposure``.

        $returns_display
        """
        model, X = unwrap(estimator, X)
        level, (predictive, counts) = check_level(level), model._read_observations(X, y, row_inputs)
        has_labels = hasattr(model, "classes_") and getattr(predictive, "trials", None) is None
        is_count = counts.ndim == 1 and (counts == np.abs(np.round(counts))).all()
        if has_labels or model._is_discrete is False or not is_count:
            raise ValueError(
                f"A rootogram needs a model of counts and an integer `y`, and this "
                f"{type(model).__name__} has none. Use CalibrationDisplay for classes, or else "
                "ResidualDisplay."
            )
        if max_count is None:
            max_count = int(np.quantile(counts, 0.99, method="higher")) + 1
        width = -(-check_count(max_count, "max_count") // MAX_BARS)
        starts = np.append(0, np.arange(1, max_count + width, width, dtype=float))
        replicated = simulate_replicates(model, predictive, n_replicates, random_state)
        observed, *simulated = (
            np.bincount(starts.searchsorted(values, "right") - 1, minlength=len(starts))
            for values in (counts, *replicated)
        )
        lower, upper = compute_equal_tailed(np.array(simulated), level).T
        columns = {"observed": observed, "expected": np.mean(simulated, axis=0)}
        table = pd.DataFrame(columns | {"lower": lower, "upper": upper}, starts.astype(np.int64))
        return cls(table, level=level, xlabel=get_outcome_name(model, y)).plot(ax, color=color)

    def _draw(self, axes: Any, color: Any) -> None:
        ax, roots, x = axes[0], np.sqrt(self.table), np.arange(len(self.table))
        bars = ax.bar(x, roots.observed, 0.8, roots.expected - roots.observed, color="0.8")
        band = ax.bar(x, roots.upper - roots.lower, 1, roots.expected - roots.upper, color=color)
        for patch in (*bars, *band):
            patch.sticky_edges.y.clear()
        for patch in band:
            patch.set_alpha(0.25)
        (line,) = ax.plot(x, roots.expected, "o-", color=color, markersize=4, linewidth=1.2)
        ax.axhline(0, color="0.3", linewidth=0.8)
        starts, last = self.table.index, len(x) - 1
        step = last * len(str(starts[last])) * int(1 + (starts[last] > last)) // 30 + 1
        ticks = range(0, last - step + 1, step)
        ranges = (dict.fromkeys([starts[k], starts[k + 1] - 1]) for k in ticks)
        labels = ["\u2013".join(map(str, ends)) for ends in ranges]
        ax.set_xticks([*ticks, last], [*labels, f"{starts[last]}+"])
        ax.set(xlabel=escape(self.xlabel), ylabel="square root of the frequency")
        interval = f"{100 * self.level:.6g}% interval of a bar's end"
        add_legend(ax, {"observed": bars, "expected": line, interval: band})


@dataclass(eq=False, repr=False)
class CalibrationDisplay(Display):
    """How often a class occurs among the rows that were given about the same probability of it.

    Parameters
    ----------
    tables : dict from class to pandas.DataFrame
        For each bin of rows: the mean ``predicted`` probability, the ``observed`` fraction, and
        the ``lower`` and ``upper`` ends of its Jeffreys interval.
    level : float
        The intervals' probability.
    """

    tables: dict[Any, pd.DataFrame]
    _: KW_ONLY
    level: float = 0.95

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: Any = None,
        *,
        outcome: Any = None,
        n_bins: int | None = None,
        level: float = 0.95,
        ax: Any = None,
        color: Any = "C0",
        **row_inputs: Any,
    ) -> Self:
        """Plot a fitted classifier's calibration. Held-out rows are the stricter test.

        Parameters
        ----------
        estimator : estimator, Pipeline or search
            The fitted classifier.
        X : array-like of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples,), optional
            Their classes or counts of successes, unless a formula names them.
        outcome : label, optional
            Which of more than two classes; by default each gets a panel.
        n_bins : int, optional
            The number of bins, which hold equally many rows; by default from 3 to 12.
        $level
        $ax_and_color
        **row_inputs : array-like of shape (n_samples,)
            The model's ``trials``.

        $returns_display
        """
        model, X = unwrap(estimator, X)
        level, (predictive, codes) = check_level(level), model._read_observations(X, y, row_inputs)
        trials = getattr(predictive, "trials", None)
        if trials is None and not hasattr(model, "classes_"):
            raise TypeError(
                f"A calibration plot needs a classifier; got {type(model).__name__}. Use "
                "ResidualDisplay, or RootogramDisplay for counts."
            )
        probabilities, name = predictive.mean(), get_outcome_name(model, y)
        if probabilities.ndim == 1:
            label = "success" if trials is not None else f"{name} = {model.classes_[1]}"
            events = {label: (probabilities, codes)}
        else:
            first, count = (
                resolve_outcome(model, outcome, len(model.classes_))[0],
                len(model.classes_),
            )
            events = {
                f"{name} = {model.classes_[k]}": (probabilities[:, k], codes == k)
                for k in (range(count) if outcome is None else [first])
            }
        trials = np.ones(len(codes)) if trials is None else trials
        if n_bins is None:
            n_bins = int(np.clip(trials.sum() // MIN_BIN_ROWS, 3, MAX_BIN_COUNT))
        options = trials, check_count(n_bins, "n_bins"), level
        tables = {label: _tabulate_calibration(a, b, *options) for label, (a, b) in events.items()}
        return cls(tables, level=level).plot(ax, color=color)

    def _count_panels(self) -> int:
        return len(self.tables)

    def _get_figure_size(self, n_rows: int, n_columns: int) -> tuple[float, float]:
        return (4.4, 4.0) if len(self.tables) == 1 else (2.8 * n_columns, 2.7 * n_rows + 0.2)

    def _draw(self, axes: Any, color: Any) -> None:
        for ax, (label, table) in zip(axes, self.tables.items(), strict=True):
            bars = ax.vlines(table.predicted, table.lower, table.upper, color, linewidth=1.2)
            (points,) = ax.plot(table.predicted, table.observed, "o", color=color, markersize=5)
            low, high = table.min(axis=None), table.max(axis=None)
            ax.plot([low, high], [low, high], **GUIDE_STYLE)
            ax.set(xlabel=escape(f"predicted P({label})"), ylabel="observed fraction")
            if ax is axes[0]:
                add_legend(ax, {f"bins, with {100 * self.level:.6g}% intervals": (bars, points)})


def _tabulate_calibration(
    probabilities: ndarray, successes: ndarray, trials: ndarray, bin_count: int, level: float
) -> pd.DataFrame:
    bins = _assign_bins(probabilities, bin_count)
    sums = np.array([np.bincount(bins, x) for x in (trials, successes, probabilities * trials)])
    totals, observed, expected = sums[:, sums[0] > 0]
    tails = [[0.5 - level / 2], [0.5 + level / 2]]
    lower, upper = special.betaincinv(observed + 0.5, totals - observed + 0.5, tails)
    columns = {"predicted": expected / totals, "observed": observed / totals}
    ends = {"lower": lower * (observed > 0), "upper": np.where(observed < totals, upper, 1)}
    return pd.DataFrame(columns | ends)
