"""The bands around the residual display's binned percentiles."""

import numpy as np
import pytest

from bayesreg import plot

figures = pytest.importorskip("matplotlib.figure")


def test_residual_display_normal_residuals_percentiles_lie_in_bands():
    rng, axes = np.random.default_rng(0), figures.Figure(dpi=20).subplots(2)
    codes = np.arange(200).repeat(rng.integers(30, 200, 200))
    plot.ResidualDisplay(codes, rng.normal(size=len(codes)), categories=[*range(200)]).plot(axes)
    ends = np.array([band.get_segments() for band in axes[0].collections[1:]])[..., 1]
    percentiles = np.array([x.get_ydata() for x in axes[0].lines if x.get_marker() == "D"])
    is_covered = (ends[..., 0] < percentiles) & (percentiles < ends[..., 1])
    assert is_covered.mean() == pytest.approx(0.95, abs=4 * np.sqrt(0.95 * 0.05 / is_covered.size))
