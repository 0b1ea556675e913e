"""Colours, labels and legends. Labels are escaped, so that none is parsed as mathtext."""

from typing import Any

import numpy as np
lazy import matplotlib

DATA_COLOR = "0.15"
GUIDE_STYLE = {"color": "0.6", "linewidth": 0.8, "linestyle": (0, (4, 3)), "zorder": 0}


def escape(label: Any) -> str:
    is_parsed = matplotlib.rcParams["text.parse_math"]
    return str(label).replace("$", r"\$") if is_parsed else str(label)


def format_band(level: float, method: str) -> str:
    names = {"equal_tailed": "interval", "hpd": "HPD interval", "simultaneous": "simultaneous band"}
    return f"{100 * level:.6g}% {names[method]}"


def add_legend(ax: Any, entries: dict[Any, Any], max_columns: int = 6) -> None:
    """Above the axes, where it can't cover anything."""
    style = {"loc": "lower left", "bbox_to_anchor": (0, 1), "borderaxespad": 0.2, "frameon": False}
    style |= {"fontsize": "small", "columnspacing": 1.2, "handlelength": 1.5}
    column_count = min(len(entries), max_columns)
    ax.legend([*entries.values()], [*map(escape, entries)], ncols=column_count, **style)


def draw_points(ax: Any, x: Any, y: Any, color: Any = DATA_COLOR, count: int | None = None) -> Any:
    """The more points the axes have (``count``, by default these), the smaller and fainter."""
    root = (count or len(x)) ** 0.5
    size, alpha = np.clip(250 / root, 2, 16), np.clip(12 / root, 0.1, 0.75)
    return ax.scatter(x, y, size, color=color, alpha=alpha, linewidths=0, rasterized=root > 70)


def draw_band(ax: Any, x: Any, ends: Any, color: Any, alpha: float) -> Any:
    return ax.fill_between(x, ends[:, 0], ends[:, 1], color=color, alpha=alpha, linewidth=0)
