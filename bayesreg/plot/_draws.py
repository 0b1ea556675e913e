"""The draws themselves, with a panel for each entry."""

from itertools import chain, compress, islice
from typing import Any, Self

import numpy as np
from numpy import ndarray
lazy from scipy.stats import rankdata

from bayesreg._analysis import intervals, marginals, regions
from bayesreg._analysis.posterior import Names
from bayesreg._inputs.arguments import check_choice, check_level
from bayesreg.plot._base import Display, get_posterior
from bayesreg.plot._style import GUIDE_STYLE, add_legend, escape

DEFAULT_PANELS, MAX_PANELS = 9, 48
RANK_BINS = 20


def _select_panel_draws(estimator: Any, name: Names) -> dict[str, ndarray]:
    """By label, draws of shape (chain, draw)."""
    posterior = get_posterior(estimator)
    names, labels = posterior._select_entries(name)
    if name is None:
        by_size = sorted(names, key=lambda parameter: posterior[parameter].size)
        varying = (compress(posterior.labels(x), np.ravel(posterior.sd(x))) for x in by_size)
        selected = set(islice(chain.from_iterable(varying), DEFAULT_PANELS))
        labels = [label for label in labels if label in selected]
    if not 0 < len(labels) <= MAX_PANELS:
        raise ValueError(
            f"`name` has {len(labels):,} entries, but the display takes 1 to {MAX_PANELS} panels. "
            f"Name single entries, such as {labels[:2]}, or use IntervalDisplay."
        )
    return {label: posterior[label] for label in labels}


class DensityDisplay(Display):
    """Marginal densities, with the credible region shaded and the median marked.

    Parameters
    ----------
    draws : dict from str to ndarray
        Each panel's draws.
    level : float, default=0.95
        The shaded probability.
    method : {"hpd", "equal_tailed"}, default="hpd"
        The kind of region. One of highest density may have several intervals.
    """

    def __init__(
        self, draws: dict[str, ndarray], *, level: float = 0.95, method: str = "hpd"
    ) -> None:
        self.draws, self.level = draws, check_level(level)
        self.method = check_choice(method, "method", ("hpd", "equal_tailed"))

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        name: Names = None,
        *,
        level: float = 0.95,
        method: str = "hpd",
        ax: Any = None,
        color: Any = "C0",
    ) -> Self:
        """Plot the marginal densities of a fitted model.

        $parameters_posterior
        name : str or list of str, optional
            The parameters or entries; by default up to nine entries, of the smallest parameters.
        level : float, default=0.95
            The shaded probability.
        method : {"hpd", "equal_tailed"}, default="hpd"
            The kind of region.
        $ax_and_color

        $returns_display
        """
        draws = _select_panel_draws(estimator, name)
        return cls(draws, level=level, method=method).plot(ax, color=color)

    def _count_panels(self) -> int:
        return len(self.draws)

    def _draw(self, axes: Any, color: Any) -> None:
        for ax, (label, draws) in zip(axes, self.draws.items(), strict=True):
            sorted_draws = np.sort(np.asarray(draws, float), axis=None)
            grid, density = marginals.estimate_density(sorted_draws)
            if self.method == "hpd":
                segments = regions.compute_hpd_region(sorted_draws, self.level)
            else:
                segments = intervals.compute_equal_tailed(sorted_draws, self.level)[None]
            for segment in segments:
                x = np.linspace(segment[0], segment[1], 200)
                height = np.interp(x, grid, density)
                area = ax.fill_between(x, height, color=color, alpha=0.25, linewidth=0)
            ax.plot(grid, density, color=color, linewidth=1.4)
            median = np.median(sorted_draws)
            line = ax.vlines(median, 0, np.interp(median, grid, density), color, linewidth=1)
            ax.set(xlabel=escape(label), yticks=[], ylim=(0, None))
            ax.locator_params(axis="x", nbins=6)
            ax.spines["left"].set_visible(False)
            if ax is axes[0]:
                kind = "HPD region" if self.method == "hpd" else "interval"
                add_legend(ax, {f"{100 * self.level:.6g}% {kind}": area, "median": line})


class TraceDisplay(Display):
    """Each chain's draws in order, or the histogram of their ranks among all the chains.

    Chains that have converged overlap, and their ranks are uniform (Vehtari et al., 2021).

    Parameters
    ----------
    draws : dict from str to ndarray of shape (n_chains, n_draws)
        Each panel's draws.
    kind : {"trace", "rank"}, default="trace"
        Which to draw.
    """

    def __init__(self, draws: dict[str, ndarray], *, kind: str = "trace") -> None:
        self.draws, self.kind = draws, check_choice(kind, "kind", ("trace", "rank"))

    @classmethod
    def from_estimator(
        cls, estimator: Any, name: Names = None, *, kind: str = "trace", ax: Any = None
    ) -> Self:
        """Plot the chains of a fitted model, each in its own colour.

        $parameters_posterior
        name : str or list of str, optional
            As in :meth:`DensityDisplay.from_estimator`.
        kind : {"trace", "rank"}, default="trace"
            Which to draw.
        ax : optional
            As in :meth:`plot`.

        $returns_display
        """
        return cls(_select_panel_draws(estimator, name), kind=kind).plot(ax)

    def _count_panels(self) -> int:
        return len(self.draws)

    def _draw(self, axes: Any, color: Any) -> None:
        for ax, (label, draws) in zip(axes, self.draws.items(), strict=True):
            (_draw_trace if self.kind == "trace" else _draw_ranks)(ax, draws)
            ax.set_title(escape(label), fontsize="medium")


def _draw_trace(ax: Any, draws: ndarray) -> None:
    for k, values in enumerate(draws):
        ax.plot(values, color=f"C{k}", linewidth=0.4, alpha=0.6)
    ax.set(xlabel="draw", xlim=(0, draws.shape[1]))


def _draw_ranks(ax: Any, draws: ndarray) -> None:
    relative_ranks = (rankdata(draws).reshape(draws.shape) - 0.5) / draws.size
    edges = np.linspace(0, 1, RANK_BINS + 1)
    counts = np.array([np.histogram(values, edges)[0] for values in relative_ranks])
    heights = 0.85 * counts / counts.max()
    style = {"align": "edge", "alpha": 0.7, "edgecolor": "white", "linewidth": 0.5}
    for k, row in enumerate(heights):
        ax.bar(edges[:-1], row, 1 / RANK_BINS, k, color=f"C{k}", **style)
        ax.axhline(k + row.mean(), **GUIDE_STYLE | {"color": "0.2", "zorder": 2})
    ax.set_yticks(np.arange(len(draws)) + heights.mean() / 2, range(len(draws)))
    ax.set(xlabel="relative rank", ylabel="chain", xlim=(0, 1))
    ax.spines["left"].set_visible(False)
    ax.tick_params(axis="y", length=0)
