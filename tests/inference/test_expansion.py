"""The audited expansion, on densities whose derivatives are known."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from bayesreg._inference.density import Approximation, Density
from bayesreg._inference.expansion import AuditedExpansion


class LogGammas(Density):
    """Independent logs of gamma variables, rotated and scaled to a curvature of one."""

    has_gradient = True

    def __init__(self, shapes):
        super().__init__(np.zeros(len(shapes)))
        rotation = np.linalg.qr(np.random.default_rng(0).normal(size=(self.dim, self.dim)))[0]
        self.shapes, self.mixing = np.array(shapes), rotation / np.sqrt(shapes)

    def compute_log_densities(self, points):
        return self.compute_gradients(points)[0]

    def compute_gradients(self, points):
        logs = points @ self.mixing
        return (logs - np.expm1(logs)) @ self.shapes, -np.expm1(logs) * self.shapes @ self.mixing.T


def build_expansion(density):
    mode = Approximation(density.start, np.eye(density.dim))
    return AuditedExpansion.build_if_accurate(density, mode)


@pytest.mark.parametrize("shapes", [[500.0], [1e4] * 7, [1e6] * 11 + [60.0], [200.0, 300, 1e5]])
def test_expansion_error_bounds_every_proposal(shapes):
    density = LogGammas(shapes)
    expansion = build_expansion(density)
    points = np.random.default_rng(1).standard_t(20, size=(20_000, density.dim))
    values, error = expansion(points)
    assert (np.abs(values - density.compute_log_densities(points)) <= error).all()
    assert np.median(error) < 0.05
    assert_allclose(expansion.center, -0.5 * density.mixing.sum(axis=1), atol=0.01)


def test_expansion_skewed_density_is_rejected():
    assert build_expansion(LogGammas([1.0, 1e4])) is None


def test_expansion_skewed_tail_is_still_probed():
    assert build_expansion(LogGammas([1e4] * 2)).has_light_tails
    assert not build_expansion(LogGammas([30.0, 1e4])).has_light_tails
