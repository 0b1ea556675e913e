"""The regression function along one column."""

import textwrap
from dataclasses import KW_ONLY, dataclass, replace
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy import ndarray

from bayesreg._base.model_selection import unwrap
from bayesreg._inputs.arguments import check_count
from bayesreg.inspection._input import ModelInput
from bayesreg.plot._base import Display, get_outcome_name, has_outcome, resolve_outcome
from bayesreg.plot._grid import CurveGrid
from bayesreg.plot._style import add_legend, draw_band, draw_points, escape, format_band

MAX_LISTED_COLUMNS = 12
CATEGORY_WIDTH = 0.6  # that its curves' points share
MAX_BAND_MARGIN = 0.5  # of the y axis beyond the curves and the data, relative to their range


@dataclass(eq=False, repr=False)
class CurveDisplay(Display):
    """The outcome's mean along one column, with its band, that of new observations, and the data.

    Parameters
    ----------
    x : ndarray of shape (n_points,)
        The column's values, or 0, 1, ... for its categories.
    curves : dict from str to ndarray of shape (n_points, 3)
        By label: each curve's posterior mean, and its band's lower and upper ends.
    observation_band : ndarray of shape (n_points, 2), optional
        The band of new observations.
    data : pair of ndarray, optional
        The observed points.
    data_curves : ndarray of shape (n_samples,), optional
        The index of the curve that each of them belongs to, or -1.
    categories : list, optional
        The labels of ``x``, if the column is categorical.
    fixed : dict, optional
        The values at which the other columns are held, by label.
    band_label, observation_label, xlabel, ylabel : str
        What the bands are, and the axes' titles.
    """

    x: ndarray
    curves: dict[Any, ndarray]
    _: KW_ONLY
    observation_band: ndarray | None = None
    data: tuple[ndarray, ndarray] | None = None
    data_curves: ndarray | None = None
    categories: list[Any] | None = None
    fixed: dict[Any, Any] | None = None
    band_label: str = "interval"
    observation_label: str = "new observations"
    xlabel: Any = ""
    ylabel: Any = ""

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: Any = None,
        *,
        column: Any = None,
        by: Any = None,
        values: Any = None,
        outcome: Any = None,
        level: float = 0.95,
        method: str = "equal_tailed",
        observations: bool = True,
        n_points: int = 100,
        ax: Any = None,
        color: Any = "C0",
        **row_inputs: Any,
    ) -> Self:
        """Plot a fitted model along one column, with the others at their typical values.

        Those are a number's median, and the most frequent category, and are printed below the
        axes. A classifier's curves are its probabilities. A multilevel model's curve is the average
        group's, and its band of new observations includes the variation between groups.

        Parameters
        ----------
        estimator : estimator, Pipeline or search
            The fitted model. A Pipeline is drawn against the column that goes into it.
        X : array-like of shape (n_samples, n_features)
            The data, which give the column's range and the others' typical values.
        y : array-like of shape (n_samples,), optional
            The outcomes, to draw as points; as proportions, if they count successes. By default
            those that a formula names, if ``X`` has them.
        column : str or int, optional
            The column; by default the first numeric predictor. A categorical one gets a point and
            an interval for each category.
        by : str or int, optional
            A column that gets a curve for each of its categories; if it is continuous, for its
            10th, 50th and 90th percentiles.
        values : dict, optional
            By column: the value to hold it at, or the list of values of ``column`` or ``by``.
        outcome : str or int, optional
            Which of several outcomes; by default the first, or all of a classifier's classes.
            With ``by``, a classifier needs one.
        level : float, default=0.95
            The bands' probability.
        method : {"equal_tailed", "hpd", "simultaneous"}, default="equal_tailed"
            The kind of band around the curve. That of new observations is equal-tailed.
        observations : bool, default=True
            Whether to draw a regressor's band of new observations, unless there is ``by``. A
            quantile regressor has none, because it doesn't model the noise at each point.
        n_points : int, default=100
            The number of points along the curve.
        $ax_and_color
        **row_inputs : array-like of shape (n_samples,)
            The model's ``trials``, ``exposure`` or ``y_sd``. The curve is for their median.
            ``average_group=False`` draws a multilevel model's most frequent group.

        $returns_display
        """
        model, inner = unwrap(estimator, X)
        if not model._is_exchangeable:
            raise TypeError("A time series has no regression curve. Use ForecastDisplay.")
        source = ModelInput.read(estimator, X, row_inputs)
        grid = CurveGrid.build(source, column, by, values, check_count(n_points, "n_points", 2))
        if getattr(model, "_group_bases_", ()):
            row_inputs.setdefault("average_group", not grid.sets_group)
        inputs = {name: np.sort(np.ravel(v))[np.size(v) // 2] for name, v in row_inputs.items()}
        rows, classes = unwrap(estimator, grid.rows)[1], getattr(model, "classes_", None)
        band = model.predict_interval(rows, level=level, kind="mean", method=method, **inputs)
        predictive = model._prepare_predictive(rows, inputs)
        curve = np.concatenate([predictive.mean()[..., None], band], axis=-1)
        curve_label, observation_label = "mean", "new observations"
        if (quantile := getattr(model, "quantile", None)) is not None:
            curve_label, observations = f"{quantile:.6g} quantile", False
        if is_average := inputs.pop("average_group", None):
            curve_label, observation_label = "average group", "new observations in any group"
            predictive = replace(predictive, average_group=False)  # unseen levels
        elif is_average is not None and not grid.sets_group:
            curve_label = _format_group_label(model, predictive)
        observation_band = None
        if observations and classes is None and by is None:
            observation_band = predictive.compute_quantiles((0.5 - level / 2, 0.5 + level / 2))
        points, trials = _read_points(source, inner, y, row_inputs)

        curves, ylabel = {curve_label: curve}, get_outcome_name(model, y)
        if curve.ndim == 3:
            k, outcome_label = resolve_outcome(model, outcome, curve.shape[1])
            if classes is None:
                curves, ylabel = {"mean": curve[:, k]}, outcome_label
                observation_band = None if observation_band is None else observation_band[:, k]
                points = None if points is None else points[:, k]
            else:
                selected = range(len(classes)) if outcome is None else [k]
                curves, points = {classes[k]: curve[:, k] for k in selected}, None
                ylabel = "probability" if by is None else f"P({ylabel} = {outcome_label})"
        elif trials is not None:
            points = None if points is None else points / np.where(trials > 0, trials, np.nan)
            ylabel = "probability"
        elif classes is not None:
            ylabel = f"P({ylabel} = {classes[1]})"
        if by is not None:
            if len(curves) > 1:
                raise ValueError(f"`by` draws one class. Set `outcome` to one of {list(curves)}.")
            parts = np.split(next(iter(curves.values())), len(grid.by_levels))
            labels = (f"{grid.by_label} = {_format_value(x)}" for x in grid.by_levels)
            curves = dict(zip(labels, parts, strict=True))
        display = cls(
            grid.x,
            curves,
            observation_band=observation_band,
            data=None if points is None else (grid.data_x, points.reshape(len(points), -1)[:, 0]),
            data_curves=grid.data_curves,
            categories=grid.categories,
            fixed=grid.fixed | ({} if is_average else grid.fixed_groups) | inputs,
            band_label=format_band(level, method),
            observation_label=observation_label,
            xlabel=grid.label,
            ylabel=ylabel,
        )
        return display.plot(ax, color=color)

    def _draw(self, axes: Any, color: Any) -> None:
        ax, entries, count = axes[0], {}, len(self.curves)
        colors = [f"C{k}" for k in range(count)] if count > 1 else [color]
        width = 0.0 if self.categories is None else CATEGORY_WIDTH / count
        shifts = width * (np.arange(count) - (count - 1) / 2)
        for (label, curve), shift, each in zip(self.curves.items(), shifts, colors, strict=True):
            band = self._draw_band(ax, self.x + shift, curve[:, 1:], each, is_outer=False)
            style = "-" if self.categories is None else "o"
            (line,) = ax.plot(self.x + shift, curve[:, 0], style, color=each, lw=1.8, zorder=3)
            entries[label if count > 1 else f"{label}, {self.band_label}"] = (band, line)
        if self.observation_band is not None:
            band = self._draw_band(ax, self.x, self.observation_band, color, is_outer=True)
            entries[self.observation_label] = band
        if self.data is not None:
            x, y = self.data
            x = x + np.random.default_rng(0).uniform(-0.3 * width, 0.3 * width, len(x))
            owners = np.full(len(x), -1) if self.data_curves is None else self.data_curves
            for k, each in enumerate(colors):
                if (is_own := owners == k).any():
                    draw_points(ax, x[is_own] + shifts[k], y[is_own], each, len(x))
            if (is_other := owners < 0).any():
                entries["data"] = draw_points(ax, x[is_other], y[is_other], count=len(x))
            self._limit_y_axis(ax, y)
        if self.categories is not None:
            labels = [escape(label) for label in self.categories]
            is_crowded = sum(len(label) + 2 for label in labels) > 60
            ax.set_xticks(self.x, labels, rotation=90 * is_crowded)
            ax.set_xlim(-0.5, len(labels) - 0.5)
        ax.set(xlabel=escape(self.xlabel), ylabel=escape(self.ylabel))
        if self.fixed:
            position = {"xycoords": ax.xaxis.label, "textcoords": "offset points", "va": "top"}
            font = {"ha": "center", "fontsize": "small", "color": "0.35"}
            ax.annotate(escape(_format_fixed(self.fixed)), (0.5, 0), (0, -3), **position, **font)
        add_legend(ax, entries)

    def _limit_y_axis(self, ax: Any, observed: ndarray) -> None:
        """Crop a band that would flatten the curves, as under a log link far from the data."""
        values = np.concatenate([observed, *(curve[:, 0] for curve in self.curves.values())])
        low, high = np.nanmin(values), np.nanmax(values)
        margin, (bottom, top) = MAX_BAND_MARGIN * (high - low), ax.get_ylim()
        if 0 < 4 * margin < (top - bottom) - (high - low):
            padding = ax.margins()[1] * (high - low)
            bottom, top = ax.dataLim.y0 - padding, ax.dataLim.y1 + padding
            ax.set_ylim(max(bottom, low - margin), min(top, high + margin))

    def _draw_band(self, ax: Any, x: ndarray, ends: ndarray, color: Any, is_outer: bool) -> Any:
        if self.categories is None:
            return draw_band(ax, x, ends, color, 0.12 if is_outer else 0.3)
        width, alpha = (10, 0.15) if is_outer else (2.5, 1)
        return ax.vlines(x, *ends.T, color, linewidth=width, alpha=alpha, zorder=3 * (not is_outer))


def _read_points(source: ModelInput, X: Any, y: Any, row_inputs: dict[str, Any]) -> tuple[Any, Any]:
    """The outcomes or None, and the trials or None. ``X`` is the last step's input."""
    model = source.model
    if not has_outcome(model, X, y):
        predictive, points = model._prepare_predictive(X, row_inputs), None
    else:
        predictive, points = model._read_observations(X, y, row_inputs)
        if model._has_censored_outcome and points.ndim == 2:  # only observed values are drawn
            points = np.where(points[:, 0] == points[:, 1], points[:, 0], np.nan)
    return points, getattr(predictive, "trials", None)


def _format_value(value: Any) -> str:
    is_fractional = isinstance(value, Real) and value % 1 != 0
    return f"{value:.4g}" if is_fractional else str(value).removesuffix(".0")


def _format_fixed(fixed: dict[Any, Any]) -> str:
    pairs = [f"{label}\xa0=\xa0{_format_value(value)}" for label, value in fixed.items()]
    if len(pairs) > MAX_LISTED_COLUMNS:
        pairs[MAX_LISTED_COLUMNS - 1 :] = [f"and {len(pairs) - MAX_LISTED_COLUMNS + 1:,} more"]
    return textwrap.fill(f"at {', '.join(pairs)}", 75)


def _format_group_label(model: Any, predictive: Any) -> str:
    labels = (
        basis.levels.list_labels()[code]
        if (code := group.codes[0]) >= 0
        else group.unseen_labels[0]
        for basis, group in zip(model._group_bases_, predictive.groups, strict=True)
    )
    return f"group {', '.join(map(str, labels))}"
