"""The vectorised diagnostics and random variates, for each supported instruction set."""

import numpy as np
import pytest
from arviz_stats.base import array_stats
from numpy.testing import assert_allclose
from scipy import signal, stats

from bayesreg._kernels import simd
from bayesreg._kernels.cpu import get_supported_variants


@pytest.mark.parametrize("variant", get_supported_variants())
@pytest.mark.parametrize("n_draws", [9, 1000, 1001])
def test_diagnostics_each_variant_matches_arviz(variant, n_draws):
    rng, diagnostics = np.random.default_rng(0), simd.load("diagnostics", variant)
    noise = rng.normal(size=(4, n_draws))
    columns = [
        noise,
        signal.lfilter([1], [1, -0.9], noise),
        signal.lfilter([1], [1, 0.5], noise),
        noise * [[1], [1], [1], [4]],
        1e9 + rng.standard_cauchy(noise.shape),
        np.round(2 * noise),
    ]
    draws = np.stack([*columns, np.ones_like(noise), np.where(noise > 1, np.nan, noise)], axis=-1)
    rhat, bulk, tail = diagnostics.compute_rank_diagnostics(draws)
    assert np.isnan([rhat[-2:], bulk[-2:], tail[-2:]]).all()
    assert_allclose(rhat[:-2], [array_stats.rhat(x) for x in columns], rtol=1e-3)
    assert_allclose(bulk[:-2], [array_stats.ess(x, method="bulk") for x in columns], rtol=1e-6)
    expected = [array_stats.ess(x, method="mean") for x in columns]
    assert_allclose(diagnostics.compute_mean_ess(draws)[:-2], expected, rtol=1e-6)
    if n_draws == 1000:  # with an odd length, ArviZ's quantile counts the middle draws too
        expected = [array_stats.ess(x, method="tail", prob=(0.05, 0.95)) for x in columns]
        assert_allclose(tail[:-2], expected, rtol=1e-6)


@pytest.mark.parametrize("variant", get_supported_variants())
def test_variates_each_variant_matches_distribution(variant):
    rng, variates = np.random.default_rng(0), simd.load("variates", variant)
    normal = variates.draw_standard_normal(rng, 4001, 67)
    assert stats.kstest(normal.ravel(), "norm").pvalue > 1e-5
    assert np.abs(np.corrcoef(normal.T) - np.eye(67)).max() < 5.7 / np.sqrt(len(normal))
    assert not np.isin(variates.draw_standard_normal(rng, 10, 10), normal).any()
    points, radii = np.empty((50_000, 3)), np.empty(50_000)
    variates.draw_student(rng, 5.0, points, radii)
    assert np.allclose(radii, (points**2).sum(axis=1))
    assert stats.kstest(radii / 3, stats.f(3, 5).cdf).pvalue > 1e-5


@pytest.mark.parametrize("name", ["unknown_name", "__wrapped__", "dotted.name"])
def test_simd_getattr_unknown_name_raises_attribute_error(name):
    """pickle probes every module in sys.modules with getattr."""
    assert not hasattr(simd, name)
