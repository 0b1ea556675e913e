"""Survival curves, over the Kaplan-Meier estimate."""

import itertools
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from numpy import ndarray

from bayesreg._analysis.intervals import compute_equal_tailed
from bayesreg._analysis.survival import compute_kaplan_meier
from bayesreg._base.model_selection import unwrap
from bayesreg._inputs.arguments import check_count, check_level
from bayesreg._inputs.bounds import split_bounds
from bayesreg._inputs.table import Columns, as_two_dimensional, get_column
from bayesreg._inputs.vectors import check_values, encode_labels, is_pandas, read_labels
from bayesreg.plot._base import Display, get_name, has_outcome
from bayesreg.plot._style import DATA_COLOR, add_legend, draw_band, format_band

MAX_CURVE_COUNT = 10
MAX_AVERAGED_ROWS = 200  # for one curve
LAST_QUANTILE = 0.9  # without y, the time axis ends at the rows' median of this quantile


@dataclass(eq=False, repr=False)
class SurvivalDisplay(Display):
    """A model's survival curves with their bands, over the Kaplan-Meier estimates.

    Parameters
    ----------
    times : ndarray of shape (n_points,)
        The times.
    curves : dict from str to ndarray of shape (n_points, 3)
        By label: each curve's posterior mean, and its band's lower and upper ends.
    estimates : dict from str to ndarray of shape (n_steps, 2), optional
        By the same labels: the Kaplan-Meier estimate's times, and its value from each on.
    band_label : str
        What the bands are.
    """

    times: ndarray
    curves: dict[Any, ndarray]
    _: KW_ONLY
    estimates: dict[Any, ndarray] | None = None
    band_label: str = "interval"

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: Any = None,
        *,
        by: Any = None,
        level: float = 0.95,
        n_points: int = 50,
        sample_weight: Any = None,
        ax: Any = None,
        color: Any = "C0",
        **row_inputs: Any,
    ) -> Self:
        """Plot the survival curve that a fitted model gives the rows of ``X``, on average.

        That is what a Kaplan-Meier estimate of those rows measures, so a gap between the two shows
        lack of fit. With delayed entry, a row counts from its entry on. Of over 200 rows, a curve
        averages 200 that are evenly spaced in their predicted median.

        Parameters
        ----------
        estimator : estimator, Pipeline or search
            The fitted :class:`~bayesreg.SurvivalRegressor` or :class:`~bayesreg.BayesianCox`.
        X : array-like of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples, 2), optional
            Their observed or right-censored times, for the Kaplan-Meier estimate. By default a
            formula's outcome, if ``X`` has its columns.
        by : str, int or array-like of shape (n_samples,), optional
            A column of ``X``, or a label for each row. Each of its values gets a curve.
        level : float, default=0.95
            The pointwise bands' probability.
        n_points : int, default=50
            The number of points along a curve.
        $sample_weight
        $ax_and_color
        **row_inputs : array-like of shape (n_samples,)
            The model's ``entry``.

        $returns_display
        """
        model, inner = unwrap(estimator, X)
        if not hasattr(model, "predict_survival"):
            raise TypeError(
                f"{type(model).__name__} has no survival curve. Fit a SurvivalRegressor or a "
                "BayesianCox."
            )
        level, n_points = check_level(level), check_count(n_points, "n_points", 2)
        predictive = model._prepare_predictive(inner, row_inputs)
        weights, entry = model._read_weights(predictive, sample_weight), predictive.get_entry()
        groups = _split_rows(X, by, predictive.index, weights)
        order = model.predict(inner)
        groups = {label: rows[order[rows].argsort()] for label, rows in groups.items()}
        estimates = None
        if not has_outcome(model, inner, y):
            rows = _select_rows(np.concatenate(list(groups.values())), weights)[0]
            draws = predictive.get_distribution(rows).sample(np.random.default_rng(0))
            last_time = np.median(np.quantile(draws, LAST_QUANTILE, axis=0))
        else:
            bounds = np.column_stack(
                split_bounds(model._read_observations(inner, y, row_inputs)[1])
            )
            is_valid = (bounds[:, 0] == bounds[:, 1]) | np.isinf(bounds[:, 1])
            requirement = "its lower bound or inf for a Kaplan-Meier estimate"
            check_values(
                is_valid, bounds[:, 1], "`y`'s upper bound", requirement, "Omit the outcome."
            )
            last_time = bounds[weights > 0, 0].max()
            estimates = {
                label: compute_kaplan_meier(bounds[rows], weights[rows], entry[rows])
                for label, rows in groups.items()
            }
        times, curves = np.linspace(0, last_time, n_points), {}
        for label, members in groups.items():
            rows, row_weights = _select_rows(members, weights)
            draws = _average_curves(
                predictive.get_distribution(rows), entry[rows], row_weights, times
            )
            curves[label] = np.column_stack(
                [draws.mean(axis=0), compute_equal_tailed(draws, level)]
            )
        band_label = format_band(level, "equal_tailed")
        return cls(times, curves, estimates=estimates, band_label=band_label).plot(ax, color=color)

    def _draw(self, axes: Any, color: Any) -> None:
        ax, entries, has_many_curves = axes[0], {}, len(self.curves) > 1
        for k, (label, curve) in enumerate(self.curves.items()):
            curve_color = f"C{k}" if has_many_curves else color
            band = draw_band(ax, self.times, curve[:, 1:], curve_color, 0.2)
            (line,) = ax.plot(self.times, curve[:, 0], color=curve_color, linewidth=1.8)
            entries[label if has_many_curves else f"{label}, {self.band_label}"] = (band, line)
            if self.estimates:
                step_color = curve_color if has_many_curves else DATA_COLOR
                ax.step(*self.estimates[label].T, where="post", color=step_color, linewidth=0.8)
        if self.estimates:
            (entries["Kaplan-Meier"],) = ax.plot([], [], color=DATA_COLOR, linewidth=0.8)
        ax.set(xlabel="time", ylabel="survival", xlim=(0, self.times[-1]), ylim=(0, 1.02))
        add_legend(ax, entries)


def _split_rows(X: Any, by: Any, index: Any, weights: ndarray) -> dict[str, ndarray]:
    """The indices of the rows of positive weight, by the label of their curve."""
    if by is None:
        return {"model": np.flatnonzero(weights)}
    name = get_name(by, "")
    if np.isscalar(by):
        X = as_two_dimensional(X)
        columns = list(X.columns) if is_pandas(X) else [f"x{j}" for j in range(X.shape[1])]
        j = Columns(columns).get_index(by, "by")
        name, by = columns[j], get_column(X, j)
    labels, codes = encode_labels(read_labels(by, "`by`", len(weights), index), "`by`")
    if len(labels) > MAX_CURVE_COUNT:
        raise ValueError(
            f"`by` has {len(labels):,} values; the limit is {MAX_CURVE_COUNT}. Bin them, as "
            "pandas.qcut does."
        )
    return {
        f"{name} = {labels[code]}".removeprefix(" = "): np.flatnonzero(weights * (codes == code))
        for code in np.unique(codes[weights > 0])
    }


def _select_rows(rows: ndarray, weights: ndarray) -> tuple[ndarray, ndarray]:
    """A systematic sample of ``rows``, and its weights."""
    if len(rows) <= MAX_AVERAGED_ROWS:
        return rows, weights[rows]
    cumulative = np.cumsum(weights[rows])
    positions = (np.arange(MAX_AVERAGED_ROWS) + 0.5) * (cumulative[-1] / MAX_AVERAGED_ROWS)
    return rows[cumulative.searchsorted(positions)], np.ones(MAX_AVERAGED_ROWS)


def _average_curves(distribution: Any, entry: ndarray, weights: ndarray, times: ndarray) -> ndarray:
    """The product-limit estimate (draw, time) from the expected numbers at risk and of events."""
    previous, hazards = distribution.cdf(times[:1]), []
    for start, stop in itertools.pairwise(times):
        failed = distribution.cdf(np.array([stop]))
        exposure = weights * np.clip((stop - entry) / (stop - start), 0, 1)
        hazards.append((failed - previous) @ weights / ((1 - previous) @ exposure + 1e-300))
        previous = failed
    return np.cumprod(np.clip(1 - np.array([0 * hazards[0], *hazards]), 0, 1), axis=0).T
