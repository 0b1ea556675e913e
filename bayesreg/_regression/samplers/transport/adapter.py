"""Runs the transport sampler on a regression model."""

import math
from dataclasses import replace

import numpy as np
from numpy import ndarray

from bayesreg._inference.context import SamplerContext
from bayesreg._regression.auxiliary import rescale_prior_coefficients, stack_prior_coefficients
from bayesreg._regression.links import IDENTITY
from bayesreg._regression.model import WorkingDraws, WorkingModel
from bayesreg._regression.naming import build_class_factor
from bayesreg._regression.priors.search import fit_default_variances
from bayesreg._regression.samplers.shrinkage import ChainInputs
from bayesreg._regression.samplers.transport.problem import (
    Constraints,
    GroupDesign,
    SmoothDesign,
    TransportProblem,
)
from bayesreg._regression.samplers.transport.sampler import sample_transport
from bayesreg._regression.terms.smooth import SmoothDraws, SmoothTerm
from bayesreg._regression.terms.spatial import SpatialTerm
from bayesreg._regression.varying import VaryingFamily

# In units, per observation. It keeps sigma above 1e-7 sqrt(n), below which the rounding error of
# the Gram matrix / sigma^2 is comparable to the effects' prior precision.
SIGMA_FLOOR = 1e-7
MIN_RELATIVE_UNIT = 1e-8  # of y's scale


def sample(model: WorkingModel, context: SamplerContext) -> WorkingDraws:
    is_location_scale = model.family.link is IDENTITY
    fit_default_variances(model.likelihood, model.predictors, model.auxiliary)
    inputs, unit = ChainInputs(model), 1.0
    if is_location_scale:
        main = slice(model.predictors[0].dim)
        inputs.start[main], unit = _fit_location_and_scale(model, inputs.start[main])
        inputs.start[inputs.dim :][:1] = 0
    units = [unit] + [1.0] * (len(model.predictors) - 1)  # of each predictor's eta
    draws, result = sample_transport(_build_problem(model, inputs, units), context)

    log_auxiliary = draws.log_auxiliary.copy()
    log_auxiliary[..., :1] += math.log(unit)
    states = np.concatenate([draws.coefficients, log_auxiliary, draws.mixture_records], axis=-1)
    effects, factors, smooths = [], [], []
    for index, group in enumerate(model.groups):
        unit, values = units[group.basis.predictor], draws.covariance_factors[index]
        effects.append(_restore_effects(draws.effects[index], unit))
        factors.append(unit * values.reshape(-1, *values.shape[2:]))
    for index, smooth in enumerate(model.smooths):
        unit, active = units[smooth.basis.predictor], draws.active_components[index]
        coefs, sds = _restore_effects(draws.smooth_coefs[index], unit), draws.smooth_sds[index]
        smooths.append(SmoothDraws(active, coefs, unit * sds, draws.degrees_of_freedom[index]))
    return WorkingDraws(replace(result, draws=states), effects, factors, smooths=smooths)


def _restore_effects(values: ndarray, unit: float) -> ndarray:
    """Join the chains, and convert independent copies in ``unit`` to the predictors', in place."""
    values = values.reshape(-1, *values.shape[2:])
    if values.shape[1] > 1:
        for draw in values:
            draw[:] = np.tensordot(build_class_factor(len(draw)), draw, 1)
    if unit != 1:
        values *= unit
    return values


def _fit_location_and_scale(model: WorkingModel, start: ndarray) -> tuple[ndarray, float]:
    """Starting coefficients, and the scale of the residuals that they leave to noise and groups."""
    data, spec = model.data, model.predictors[0].spec
    design, candidates = data.designs[0], [start]
    if len(data.y) > 2 * len(start):
        weighted = design * data.weights
        candidates.append(np.linalg.lstsq(weighted @ design.T, weighted @ data.y)[0])
    residuals = np.abs(data.y - np.array(candidates) @ design)
    if model.family.is_gaussian:
        scales = np.sqrt(np.average(residuals**2, axis=1, weights=data.weights))
    else:  # an outlier can spoil least squares
        scales = 1.5 * np.median(residuals, axis=1)
    best, scale = candidates[scales.argmin()], scales.min() or spec.prior_scale
    if not model.auxiliary:  # the groups may differ by more than these outcomes happen to
        scale = max(scale, np.median(data.response_statistics))
    return best, max(scale, MIN_RELATIVE_UNIT * spec.prior_scale)


def _build_problem(
    model: WorkingModel, inputs: ChainInputs, units: list[float]
) -> TransportProblem:
    """With y, sigma and the effects in ``units``. The coefficients keep their units."""
    data, family, auxiliary, unit = model.data, model.family, list(model.auxiliary), units[0]
    is_location_scale, weights = family.link is IDENTITY, data.weights
    if is_location_scale and auxiliary:
        floor = auxiliary[0].floor + SIGMA_FLOOR * max(weights.sum(), 10) * unit
        if isinstance(family, VaryingFamily) and family.indices[0] == 0:
            family = family.rescale_sigma(unit, floor)
        else:
            auxiliary[0] = replace(auxiliary[0], floor=floor)
    elif is_location_scale:  # the noise sds are known
        weights = weights * (unit / data.response_statistics) ** 2
    auxiliary_prior = stack_prior_coefficients(auxiliary)
    auxiliary_prior[:1] = rescale_prior_coefficients(auxiliary_prior[:1], unit)
    predictor_count = family.build_kernel().n_predictors
    loadings = [
        np.eye(predictor_count, each.copy_count, -index) @ build_class_factor(each.copy_count)
        for index, each in enumerate(model.predictors)
    ]
    main, *others = data.designs
    scaled = replace(data, designs=(main / unit, *others)) if unit != 1 else data
    intercepts = [each.spec.intercept_index for each in model.predictors]
    prior_factor, prior_shift, constraints = _split_prior(model, inputs)
    return TransportProblem(
        build_kernel=family.build_kernel,
        is_gaussian=family.is_gaussian,
        is_location_scale=is_location_scale and predictor_count == 1,
        y=data.y / unit,
        response_statistics=family.rescale_statistics(data.response_statistics, unit),
        weights=weights,
        offset=data.offset,
        designs=scaled.get_designs(predictor_count),
        prior_factor=prior_factor,
        prior_shift=prior_shift,
        constraints=constraints,
        build_mixtures=inputs.build_mixtures if model.has_shrinkage else None,
        auxiliary_prior=auxiliary_prior,
        start=inputs.start,
        groups=[
            GroupDesign(
                group.codes,
                len(group.basis.levels),
                group.columns,
                loadings[k := group.basis.predictor],
                rescale_prior_coefficients(group.sd_prior, units[k] / group.scale),
                group.concentration,
                group.level_covariance,
                group.field if isinstance(group, SpatialTerm) else None,
            )
            for group in model.groups
        ],
        smooths=[
            _build_smooth_design(x, data.X, loadings[x.basis.predictor], units[x.basis.predictor])
            for x in model.smooths
        ],
        auxiliary_intercepts={k: index for k, index in enumerate(intercepts) if index is not None},
        has_shape=any(each.name in ("shape", "precision") for each in auxiliary[:1]),
    )


def _split_prior(model: WorkingModel, inputs: ChainInputs) -> tuple[ndarray, ndarray, Constraints]:
    """The normal prior without the rows that approximate other priors, and those priors."""
    factor, shift = inputs.normal_prior[0].T, inputs.normal_prior[1]
    entries = [
        (offset + index, row_offset + row, prior)
        for each, offset, row_offset in zip(
            model.predictors, inputs.offsets, inputs.row_offsets, strict=True
        )
        for index, row, prior in each.list_independent_priors()
    ]
    if not entries:
        return factor, shift, Constraints()
    indices, rows, priors = map(np.array, zip(*entries, strict=True))
    constraints = Constraints(indices, priors, 1 / np.abs(factor[rows, indices]))
    return np.delete(factor, rows, axis=0), np.delete(shift, rows), constraints


def _build_smooth_design(
    smooth: SmoothTerm, X: ndarray, loadings: ndarray, unit: float
) -> SmoothDesign:
    penalties = smooth.penalties.copy()
    penalties[-1] *= unit**2
    return SmoothDesign(
        smooth.basis.build_splines(X),
        smooth.expansion,
        penalties,
        loadings,
        rescale_prior_coefficients(smooth.sd_prior_coefficients, unit / smooth.scale),
        smooth.initial_components,
    )
