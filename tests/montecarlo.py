"""Comparing draws with a known distribution, to within their Monte Carlo error."""

import numpy as np
from arviz_stats.base import array_stats

SIGMAS = 4.5


def assert_mean(series, truth, label=""):
    """``series`` is (chain, draw)."""
    ess = min(array_stats.ess(series / series.std(), method="mean"), series.size)
    assert ess > series.size / 40, f"{label}: too few effective draws to test anything"
    allowed = SIGMAS * series.std() / np.sqrt(ess)
    assert abs(series.mean() - truth) < allowed, f"{label}: {series.mean()} is not {truth}"


def assert_matches_grid(draws, axes, log_density):
    """Each array in ``draws`` against its marginal of ``log_density(*mesh)`` on ``axes``."""
    log_mass = log_density(*np.meshgrid(*axes, indexing="ij", sparse=True))
    mass = np.exp(log_mass - log_mass.max())
    mass /= mass.sum()
    for k, (x, axis) in enumerate(zip(draws, axes, strict=True)):
        marginal = np.moveaxis(mass, k, 0).reshape(len(axis), -1).sum(axis=1)
        assert max(marginal[0], marginal[-1]) < 1e-4, f"axis {k} of the grid is too short"
        mean = marginal @ axis
        assert_mean(x, mean, f"mean {k}")
        assert_mean((x - mean) ** 2, marginal @ (axis - mean) ** 2, f"variance {k}")
        # The mass up to a cell's upper edge, with the midpoint rule's leading error taken out.
        below = np.cumsum(marginal)[:-1] + np.diff(marginal) / 24
        for level in (0.05, 0.5, 0.95):
            cell = np.abs(below - level).argmin()
            assert_mean(1.0 * (x <= axis[cell : cell + 2].mean()), below[cell], f"cdf {k}")
