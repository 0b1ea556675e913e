"""Forest plots of credible intervals."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
lazy import pandas as pd

from bayesreg._analysis.posterior import Names, Posterior
from bayesreg.plot._base import Display, get_posterior
from bayesreg.plot._style import GUIDE_STYLE, escape, format_band

MAX_LABELS = 50


def build_interval_table(
    posterior: Posterior, name: Names, level: float, method: str
) -> pd.DataFrame:
    table = posterior.credible_interval(name, level=level, method=method)
    if table.empty:
        raise ValueError(
            f"`name` is {name!r}, which has no entries. Choose from {list(posterior)}."
        )
    names, _ = posterior._select_entries(name)
    quartiles = posterior._map_names(
        lambda parameter: posterior.quantile(parameter, [0.25, 0.5, 0.75]), names
    )
    table[["first_quartile", "median", "third_quartile"]] = quartiles.reshape(-1, 3)
    return table


def draw_intervals(ax: Any, table: pd.DataFrame, color: Any, reference: float | None) -> None:
    """The first row goes on top. Too many rows to label become a caterpillar plot."""
    rows, is_unlabelled = np.arange(len(table)), len(table) > MAX_LABELS
    if reference is not None:
        ax.axvline(reference, **GUIDE_STYLE)
    if is_unlabelled:
        ax.hlines(rows, table.lower, table.upper, color, linewidth=0.7, alpha=0.45)
        ax.plot(table["median"], rows, ".", color=color, markersize=2.5)
        ax.set_yticks([])
    else:
        ax.hlines(rows, table.lower, table.upper, color, linewidth=1.2)
        ax.hlines(rows, table.first_quartile, table.third_quartile, color, linewidth=3.5)
        ax.plot(table["median"], rows, "o", color=color, markerfacecolor="white", markersize=5.5)
        ax.set_yticks(rows, [escape(label) for label in table.index])
    format_row_axis(ax, len(table))


def format_row_axis(ax: Any, n_rows: int) -> None:
    margin = 0.6 + 0.01 * n_rows
    ax.set_ylim(n_rows - 1 + margin, -margin)
    ax.spines["left"].set_visible(False)
    ax.tick_params(axis="y", length=0)


def compute_rows_height(n_rows: int) -> float:
    return 4.5 if n_rows > MAX_LABELS else 1.0 + (0.3 if n_rows < 12 else 0.21) * n_rows


def _format_caption(n_rows: int, level: float, method: str) -> str:
    quartiles = ", quartiles" * (n_rows <= MAX_LABELS)
    return f"median{quartiles} and {format_band(level, method)}"


@dataclass(eq=False, repr=False)
class IntervalDisplay(Display):
    """Each coefficient's median, quartiles and credible interval.

    Parameters
    ----------
    table : pandas.DataFrame
        By label: ``lower``, ``first_quartile``, ``median``, ``third_quartile`` and ``upper``.
    xlabel, ylabel : str
        The axes' titles.
    reference : float or None
        Where to draw a reference line.
    """

    table: pd.DataFrame
    _: KW_ONLY
    xlabel: str = ""
    ylabel: str = ""
    reference: float | None = 0.0

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        name: Names = None,
        *,
        level: float = 0.95,
        method: str = "equal_tailed",
        sort: bool = False,
        reference: float | None = 0.0,
        ax: Any = None,
        color: Any = "C0",
    ) -> Self:
        """Plot the intervals of a fitted model.

        $parameters_posterior
        name : str or list of str, optional
            The parameters; by default ``coef``, or all of them in a model without any.
        $level
        method : {"equal_tailed", "hpd", "simultaneous"}, default="equal_tailed"
            The kind of interval.
        sort : bool, default=False
            Whether to put the largest median on top.
        reference : float or None, default=0.0
            Where to draw a reference line.
        $ax_and_color

        $returns_display
        """
        posterior = get_posterior(estimator)
        if name is None and "coef" in posterior and posterior["coef"].size:
            name = "coef"
        table = build_interval_table(posterior, name, level, method)
        names, _ = posterior._select_entries(name)
        caption = _format_caption(len(table), level, method)
        if len(names) == 1 and posterior[names[0]].ndim > 2:
            table.index = [label[len(names[0]) + 1 : -1] for label in table.index]
            caption = f"{names[0]}: {caption}"
        if (varies := table.lower < table.upper).any():  # not the entries that the model fixes
            table = table[varies]
        table = table.sort_values("median", ascending=False) if sort else table
        return cls(table, xlabel=caption, reference=reference).plot(ax, color=color)

    def _get_figure_size(self, n_rows: int, n_columns: int) -> tuple[float, float]:
        return 6.0, compute_rows_height(len(self.table))

    def _draw(self, axes: Any, color: Any) -> None:
        draw_intervals(axes[0], self.table, color, self.reference)
        axes[0].set_xlabel(escape(self.xlabel))
        if self.ylabel:
            axes[0].set_ylabel(escape(self.ylabel))


class _PanelsDisplay(Display):
    """Intervals for the same rows, in panels side by side."""

    def __init__(self, tables: dict[str, pd.DataFrame], *, caption: str = "") -> None:
        self.tables, self.caption = tables, caption

    def _count_panels(self) -> int:
        return len(self.tables)

    def _count_rows(self) -> int:
        return len(next(iter(self.tables.values())))

    def _get_figure_size(self, n_rows: int, n_columns: int) -> tuple[float, float]:
        panel_height = compute_rows_height(self._count_rows())
        return max(6.0, 1.2 + 2.4 * n_columns), n_rows * panel_height + 0.3

    def _draw(self, axes: Any, color: Any) -> None:
        for k, (ax, (title, table)) in enumerate(zip(axes, self.tables.items(), strict=True)):
            draw_intervals(ax, table, color, 0.0)
            ax.set_title(escape(title), fontsize="medium")
            subplot = ax.get_subplotspec()
            if k and subplot is not None and not subplot.is_first_col():
                ax.tick_params(labelleft=False)
        if len(axes) > 1 and len(axes) == len(axes[0].figure.axes):
            axes[0].figure.supxlabel(escape(self.caption), fontsize="medium")
        else:
            axes[0].set_xlabel(escape(self.caption))


class GroupEffectsDisplay(_PanelsDisplay):
    """A multilevel model's group effects in order, with a further panel for each varying slope.

    Parameters
    ----------
    tables : dict from str to pandas.DataFrame
        By panel title, tables as in :class:`IntervalDisplay`, with the same rows.
    caption : str
        The description of the markers.
    """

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
        """Plot the group effects of a fitted multilevel model.

        $parameters_posterior
        name : str, optional
            The group term, if the model has several.
        level, method : optional
            As in :meth:`IntervalDisplay.from_estimator`.
        $ax_and_color

        $returns_display
        """
        posterior = get_posterior(estimator)
        suffixes = (key.rpartition("_") for key in posterior)
        names = list(dict.fromkeys(x for x, _, suffix in suffixes if suffix in ("effect", "slope")))
        if not (name in names or (name is None and len(names) == 1)):
            raise ValueError(
                f"This display is for one group term of a multilevel model: `name` must be one of "
                f"{names}; got {name!r}. The posterior has {list(posterior)}."
            )
        name, panels = name or names[0], {}
        for key in filter(posterior.__contains__, [f"{name}_effect", f"{name}_slope"]):
            draws, axes = posterior[key], [posterior.coords[dim] for dim in posterior.dims[key]]
            level_axis = len(axes) - 1 - key.endswith("_slope")  # a class precedes it
            draws, levels = np.moveaxis(draws, 2 + level_axis, -1), axes.pop(level_axis)
            for index in np.ndindex(draws.shape[2:-1]):
                labels = [f" of {axis[k]}" for axis, k in zip(axes, index, strict=True)]
                title = f"{name} {key.rpartition('_')[2]}{''.join(reversed(labels))}"
                if np.ptp(values := draws[:, :, *index]):  # not the reference class
                    panels[title] = values
        order = np.argsort(-np.median(next(iter(panels.values())), axis=(0, 1)))
        tables = _build_panel_tables(panels, levels, level, method)
        tables = {title: table.iloc[order] for title, table in tables.items()}
        return cls(tables, caption=_format_caption(len(order), level, method)).plot(ax, color=color)

    def _draw(self, axes: Any, color: Any) -> None:
        super()._draw(axes, color)
        n_groups = self._count_rows()
        axes[0].set_ylabel(f"{n_groups:,} groups, in order" if n_groups > MAX_LABELS else "group")


class LoadingsDisplay(_PanelsDisplay):
    """A factor model's loadings, with a panel for each factor.

    Parameters
    ----------
    tables : dict from str to pandas.DataFrame
        By panel title, tables as in :class:`IntervalDisplay`, with the same rows.
    caption : str
        The description of the markers.
    """

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        *,
        standardize: bool = True,
        level: float = 0.95,
        method: str = "equal_tailed",
        ax: Any = None,
        color: Any = "C0",
    ) -> Self:
        """Plot the loadings of a fitted factor model.

        $parameters_posterior
        standardize : bool, default=True
            Whether to divide by each column's implied sd, so that all are on one scale.
        level, method : optional
            As in :meth:`IntervalDisplay.from_estimator`.
        $ax_and_color

        $returns_display
        """
        posterior = _get_posterior_with(estimator, "loadings", "a factor model")
        loadings = posterior["loadings"]
        if standardize:
            mixed = posterior["factor_corr"] @ loadings if "factor_corr" in posterior else loadings
            variance = (loadings * mixed).sum(axis=2) + posterior["noise_sd"] ** 2
            loadings = loadings / np.sqrt(variance)[:, :, None]
        panels = {
            f"component {x}": loadings[:, :, k] for k, x in enumerate(posterior.coords["component"])
        }
        tables = _build_panel_tables(panels, posterior.coords["feature"], level, method)
        description = _format_caption(loadings.shape[-1], level, method)
        caption = f"{'standardised ' * standardize}loading: {description}"
        return cls(tables, caption=caption).plot(ax, color=color)

    def _draw(self, axes: Any, color: Any) -> None:
        super()._draw(axes, color)
        limits = np.array([ax.get_xlim() for ax in axes])
        for ax in axes:
            ax.set_xlim(limits.min(), limits.max())


def _get_posterior_with(estimator: Any, name: str, kind: str) -> Posterior:
    posterior = get_posterior(estimator)
    if name not in posterior:
        raise ValueError(f"This display is for {kind}, with `{name}`; got {list(posterior)}.")
    return posterior


def _build_panel_tables(
    panels: dict[str, Any], labels: Any, level: float, method: str
) -> dict[str, pd.DataFrame]:
    posterior = Posterior(panels)
    return {
        title: build_interval_table(posterior, title, level, method).set_axis(list(labels))
        for title in panels
    }
