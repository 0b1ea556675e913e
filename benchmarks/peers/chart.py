"""The bar chart of bayesreg's speed relative to the fastest peer."""

from statistics import geometric_mean


def draw_ratios(ratios: dict[str, float], path: str) -> None:
    from matplotlib.figure import Figure

    names = sorted(ratios, key=ratios.__getitem__)
    figure = Figure(figsize=(7, 1.2 + 0.22 * len(names)), layout="constrained")
    ax = figure.subplots()
    bars = ax.barh(names, [ratios[name] - 1 for name in names], left=1, color="#2f6f9f")
    ax.bar_label(bars, [f"{ratios[name]:.1f}" for name in names], padding=3, fontsize=9)
    mean = geometric_mean(ratios.values())
    ax.axvline(mean, color="0.4", linestyle="--", zorder=0, label=f"geometric mean, {mean:.1f}")
    ax.set(xscale="log", xlim=(1, 2 * max(ratios.values())), ylim=(-0.7, len(names) - 0.3))
    ax.set_xlabel("effective draws per second, over the fastest peer's")
    ax.xaxis.set_major_formatter("{x:g}")
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(loc="lower right", frameon=False)
    figure.savefig(path, dpi=100)
