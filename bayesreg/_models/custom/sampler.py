"""The sampler selection and the criteria of a custom model."""

import numpy as np
from numpy import ndarray

from bayesreg._analysis import criteria
from bayesreg._inference.context import SamplerContext
from bayesreg._inference.convergence import SamplerResult
from bayesreg._inference.selection import sample_density
from bayesreg._inference.variance_components import MAX_BOUNDARY_MODE_DIM, sample_boundary_modes
from bayesreg._models.custom.density import CustomDensity
from bayesreg._models.custom.mode import find_custom_mode

MAX_SLICE_DIM = 3  # above it, NUTS with finite differences replaces slice sampling


@np.errstate(all="ignore")
def infer_call_modes(density: CustomDensity, rng: np.random.Generator) -> None:
    """Probe each function with a few draws near the start, in the support of the prior."""
    layout, (X, y) = density.layout, density.data
    # A batch size that equals the length of another axis could hide a transposed result.
    lengths = {*X.shape, *y.shape, *(size for shape in layout.shapes.values() for size in shape)}
    count = min(set(range(3, len(lengths) + 4)) - lengths)
    offsets = rng.normal(0, 0.01, (count, layout.dim)) * (np.arange(count) > 0)[:, None]
    probes = layout.constrain(layout.start + offsets)
    density.prior.infer_call_mode(probes)
    if not (is_valid := np.isfinite(density.prior(probes)))[0]:
        density.check_start()
    probes[~is_valid] = probes[0]
    arguments = {"mean_fn": (X,), "simulate_fn": (X, rng.spawn(1)[0])}
    for name, function in density.functions.items():
        if function is not density.prior:
            function.infer_call_mode(probes, *arguments.get(name, (X, y)))


def sample_custom(density: CustomDensity, context: SamplerContext) -> SamplerResult:
    """Slice sampling makes a dozen calls for each dimension, so it is the last resort."""
    density.check_start()
    mode = find_custom_mode(density, density.layout, density.compute_log_priors)
    if density.has_gradient:
        density.check_gradient(mode, context.rng)
    is_log = density.layout.is_log
    has_scales = is_log.sum() > 1 and density.dim <= MAX_BOUNDARY_MODE_DIM
    if has_scales and (result := sample_boundary_modes(density, mode, is_log, context)):
        return result
    batched = density.likelihood.accepts_batch and density.prior.accepts_batch
    if not density.has_gradient and density.dim > MAX_SLICE_DIM and batched:
        density.use_differences(mode)
        result = sample_density(density, context, mode=mode)
        if result.converged or result.info["route"] == "slice":
            return result
        density.has_gradient = False
    return sample_density(density, context, mode=mode)


def compute_custom_criteria(density: CustomDensity, draws: ndarray) -> criteria.Criteria:
    """Merge blocks of draws, not of rows, so that each draw needs only one call."""
    draws, weights = draws.reshape(-1, density.dim), density.weights
    blocks = (density.compute_pointwise(draws[b]) for b in density.get_blocks(len(draws), 8))
    return criteria.merge_criteria(
        (criteria.compute_partial_moments(block, weights) for block in blocks),
        density.compute_pointwise(draws.mean(axis=0, keepdims=True))[0],
        checksum=criteria.compute_checksum(density.data[1], density.sample_weight),
        weights=None if density.sample_weight is None else weights,
        row_indices=density.row_indices,
    )
