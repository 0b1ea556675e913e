"""The smooth terms of a fitted regression."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from numpy import ndarray
lazy from matplotlib.colors import CenteredNorm
lazy from scipy.spatial import KDTree

from bayesreg import stats
from bayesreg._base.model_selection import unwrap
from bayesreg._inputs.arguments import check_count
from bayesreg._regression.terms.margin import space_points
from bayesreg._regression.terms.smooth_basis import SmoothBasis
from bayesreg.inspection._partial_effect import expand_classes, select_smooth
from bayesreg.plot._base import Display
from bayesreg.plot._style import DATA_COLOR, GUIDE_STYLE, add_legend, draw_band, escape

MAX_MARK_COUNT = 2000  # of a rug, or of the points on a surface
LEGEND_CHARACTER_COUNT = 50  # in one line above a panel; a handle is as wide as 6
MAX_SURFACE_POINTS = 50  # along each column
UNIFORM_POINT_FRACTION = 0.7  # the other points follow the data, so a skewed column is resolved
MAX_DATA_DISTANCE = 0.12  # of a drawn part of a surface from the nearest row, in the axes' lengths


@dataclass(eq=False, repr=False)
class PartialEffectDisplay(Display):
    """Each smooth's contribution to its predictor: a curve with bands and a rug, or contours.

    Parameters
    ----------
    panels : dict from str to dict
        By the term's name. Each has ``columns`` (their names), ``grids`` (their values), ``data``
        (row, column), and ``effects``. For a curve, that maps each label to an array (point, 5):
        the mean, and the ends of the pointwise and the simultaneous band. For a surface, it is the
        mean (second column, first column). Both are NaN far from the data.
    level : float, default=0.95
        The bands' probability.
    """

    panels: dict[str, dict[str, Any]]
    _: KW_ONLY
    level: float = 0.95

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        name: Any = None,
        *,
        level: float = 0.95,
        n_points: int = 200,
        ax: Any = None,
        color: Any = "C0",
    ) -> Self:
        """Plot smooths on the scale of the link, each with a mean of zero over the rows of X.

        The simultaneous band holds the whole curve with the probability ``level``. A smooth with
        a numeric ``by`` is drawn as that column's coefficient, and is not centred.

        Parameters
        ----------
        estimator : estimator, Pipeline or search
            The fitted model. Its smooths are drawn against the columns that reach it.
        X : array-like of shape (n_samples, n_features)
            The data, which give the range and the rug.
        name : str or list of str, optional
            The smooths' names; all of them by default.
        level : float, default=0.95
            The bands' probability.
        n_points : int, default=200
            The number of points along a curve.
        $ax_and_color

        $returns_display
        """
        model, X = unwrap(estimator, X)
        bases = {basis.name: basis for basis in getattr(model, "_smooth_bases_", ())}
        names = list(bases) if name is None else [name] if isinstance(name, str) else list(name)
        if not names or not bases.keys() >= set(names):
            raise ValueError(
                f"`name` must be among the model's smooths, {list(bases)}; got {name!r}. For other "
                "terms, use CurveDisplay or GroupEffectsDisplay."
            )
        values, count = model._read_table(X).to_dense(), check_count(n_points, "n_points", 2)
        panels: dict[str, dict[str, Any]] = {}
        for each in names:
            panels |= _compute_panels(model, bases[each], values, count, level)
        return cls(panels, level=level).plot(ax, color=color)

    def _count_panels(self) -> int:
        return len(self.panels)

    def _get_figure_size(self, n_rows: int, n_columns: int) -> tuple[float, float]:
        return (6.0, 3.8) if len(self.panels) == 1 else (4.2 * n_columns, 3.2 * n_rows)

    def _draw(self, axes: Any, color: Any) -> None:
        for ax, (name, panel) in zip(axes, self.panels.items(), strict=True):
            ax.set_xlabel(escape(panel["columns"][0]))
            if len(panel["columns"]) == 1:
                self._draw_curves(ax, name, panel, color)
                continue
            mean = panel["effects"]
            filled = ax.contourf(*panel["grids"], mean, 12, cmap="RdBu_r", norm=CenteredNorm())
            ax.contour(filled, colors="0.4", linewidths=0.4)
            ax.scatter(*panel["data"].T, s=3, color=DATA_COLOR, alpha=0.5, linewidth=0)
            ax.figure.colorbar(filled, ax=ax, label=escape(name))
            ax.set_ylabel(escape(panel["columns"][1]))

    def _draw_curves(self, ax: Any, name: str, panel: dict[str, Any], color: Any) -> None:
        (x,), curves, entries = panel["grids"], panel["effects"], {}
        for index, (label, curve) in enumerate(curves.items()):
            shade = color if len(curves) == 1 else f"C{index}"
            outer = draw_band(ax, x, curve[:, 3:], shade, 0.12)
            inner = draw_band(ax, x, curve[:, 1:3], shade, 0.25)
            (entries[label],) = ax.plot(x, curve[:, 0], color=shade)
        if len(curves) == 1:
            entries = {f"{100 * self.level:.6g}% pointwise": inner, "simultaneous": outer}
        rug = panel["data"][:, 0]
        style = {"color": DATA_COLOR, "alpha": 0.4, "markeredgewidth": 0.6}
        ax.plot(rug, np.zeros_like(rug), "|", transform=ax.get_xaxis_transform(), ms=12, **style)
        ax.axhline(0, **GUIDE_STYLE)
        ax.set_ylabel(escape(name))
        add_legend(ax, entries, max(LEGEND_CHARACTER_COUNT // (max(map(len, entries)) + 6), 1))


def _compute_panels(
    model: Any, basis: SmoothBasis, values: ndarray, count: int, level: float
) -> dict[str, dict[str, Any]]:
    """One panel; for a multinomial's surface, one for each class but the reference."""
    data, schema = values[:, basis.columns], model._columns_
    count = count if len(basis.columns) == 1 else min(count, MAX_SURFACE_POINTS)
    grids = [space_points(x, count, UNIFORM_POINT_FRACTION) for x in data.T]
    points = np.column_stack([each.ravel() for each in np.meshgrid(*grids)])
    is_centered = bool(basis.by_categories or not basis.by_columns)
    means = [each.X.mean(axis=0) * is_centered for each in select_smooth(model, basis, values)]
    settings = [("", np.ones(len(basis.by_columns)), data)]
    if basis.by_categories:
        binary_labels = [f"{schema.names[basis.by_columns[0]]} = {value}" for value in (0, 1)]
        labels = schema.categories.get(schema.sources[basis.by_columns[0]], binary_labels)
        indicators = np.eye(len(labels))[:, -len(basis.by_columns) :]
        codes = basis.compute_multipliers(values).argmax(axis=1)
        settings = [(str(labels[k]), indicators[k], data[codes == k]) for k in np.unique(codes)]
    draws = {}
    for label, by, own_data in settings:
        rows = np.zeros((len(points), values.shape[1]))
        rows[:, basis.columns], rows[:, basis.by_columns] = points, by
        copies = zip(select_smooth(model, basis, rows), means, strict=True)
        effect = expand_classes(model, np.array([x.coef @ (x.X - mean).T for x, mean in copies]))
        start, stop = grids[0].searchsorted([own_data.min(), own_data.max()])
        span = slice(max(start - 1, 0), stop + 1)  # a category is drawn over its own range
        if effect.ndim == 2:
            draws[label] = effect, span
            continue
        for each, own in zip(model.classes_, np.moveaxis(effect, 2, 0), strict=True):
            draws |= {f"{label} {each}".strip(): (own, span)} if own.any() else {}
    names = [schema.names[j] for j in basis.columns]
    panel = {"columns": names, "grids": grids, "data": data[:: -(-len(data) // MAX_MARK_COUNT)]}
    if len(names) == 1:
        curves = {label: _summarize_curve(*each, level) for label, each in draws.items()}
        return {basis.name: panel | {"effects": curves}}
    lengths = np.maximum(np.ptp(data, axis=0), 1e-300)
    is_near = KDTree(data / lengths).query(points / lengths)[0] < MAX_DATA_DISTANCE
    surfaces = {key: np.where(is_near, x.mean(axis=0), np.nan) for key, (x, _) in draws.items()}
    return {
        f"{basis.name} {label}".strip(): panel | {"effects": mean.reshape(count, count)}
        for label, mean in surfaces.items()
    }


def _summarize_curve(draws: ndarray, span: slice, level: float) -> ndarray:
    summary, draws = np.full((draws.shape[1], 5), np.nan), draws[:, span]
    bands = [band(draws, level, axis=0) for band in (stats.equal_tailed, stats.simultaneous_band)]
    summary[span] = np.column_stack([draws.mean(axis=0), *bands])
    return summary
