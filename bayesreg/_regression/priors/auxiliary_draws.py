"""Draws from the priors of a family's auxiliary coordinates."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy import ndarray

from bayesreg._inference.context import SamplerContext
from bayesreg._inference.density import Density
from bayesreg._inference.prior_draws import draw_values
from bayesreg._inference.selection import sample_density
from bayesreg._kernels.log_density import RegressionPrior
from bayesreg._regression.family import Family
from bayesreg.priors import Exponential, PositivePrior


class _KernelPrior(Density):
    """The kernel's joint prior. The coordinates that have their own get a stand-in."""

    has_gradient = True

    def __init__(self, family: Family, has_own_prior: list[bool]) -> None:
        super().__init__(np.zeros(len(has_own_prior)))
        self._family = family
        self._scale_priors = np.outer(has_own_prior, Exponential()._build_coefficients(1, ""))

    def build_target(self) -> RegressionPrior:
        kernel = self._family.build_kernel()
        return RegressionPrior(np.empty((0, 0)), np.empty(0), self._scale_priors, kernel)

    def compute_log_densities(self, points: ndarray) -> ndarray:
        return self.build_target().compute_log_densities(np.ascontiguousarray(points))

    def compute_gradients(self, points: ndarray) -> tuple[ndarray, ndarray]:
        return self.build_target().compute_gradients(np.ascontiguousarray(points))


def draw_auxiliary(family: Family, priors: Mapping[str, Any], context: SamplerContext) -> ndarray:
    """Return (draw, coordinate), without the floors that keep an exact fit proper."""
    own = [priors.get(f"{name}_prior") for name in family.auxiliary_names]
    in_kernel = family.describe_priors().keys()
    has_own_prior = [
        isinstance(prior, PositivePrior) and f"{name}_prior" not in in_kernel
        for name, prior in zip(family.auxiliary_names, own, strict=True)
    ]
    coordinates = np.empty((context.n_chains * context.n_draws, len(own)))
    if not all(has_own_prior):
        result = sample_density(_KernelPrior(family, has_own_prior), context)
        if not result.converged:
            raise ValueError(
                f"The chains on the prior of {', '.join(map(repr, in_kernel))} have not converged. "
                "Give a narrower prior."
            )
        coordinates[:] = result.draws.reshape(coordinates.shape)
    for k in np.flatnonzero(has_own_prior):
        coordinates[:, [k]] = np.log(draw_values(own[k], context.rng, (len(coordinates), 1)))
    return coordinates
