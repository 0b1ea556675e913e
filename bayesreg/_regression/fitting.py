"""Fits a RegressionModel: builds its designs, runs a sampler, and names the draws."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, cast

import numpy as np
from numpy import ndarray

from bayesreg._analysis.criteria import Criteria
from bayesreg._analysis.posterior import Posterior
from bayesreg._base.estimator import FitResult
from bayesreg._inference.context import SamplerContext
from bayesreg._regression.criteria import compute_regression_criteria
from bayesreg._regression.data import Chunks, RegressionData, to_dense
from bayesreg._regression.distributed.chunks import ClusterChunks
from bayesreg._regression.distributed.criteria import compute_cluster_criteria
from bayesreg._regression.likelihood import Likelihood
from bayesreg._regression.links import IDENTITY
from bayesreg._regression.merging import expand_criteria, merge_equal_rows
from bayesreg._regression.misspecification import check_specification
from bayesreg._regression.model import RegressionModel, WorkingDraws, WorkingModel
from bayesreg._regression.naming import NamedDraws
from bayesreg._regression.predictor import Predictor, PredictorSpec, build_predictor
from bayesreg._regression.priors.named import NAMED_PRIORS, NamedPrior, has_independent_priors
from bayesreg._regression.priors.search import fit_default_variances
from bayesreg._regression.samplers.table import select_sampler
from bayesreg._regression.terms.group_criteria import compute_group_criteria
from bayesreg._regression.terms.smooth_criteria import append_smooth_columns
from bayesreg._runtime.limits import check_size
from bayesreg.priors import ShrinkagePrior


def fit_regression(
    model: RegressionModel,
    context: SamplerContext,
    with_criteria: bool,
    sample: Callable[[WorkingModel, SamplerContext], WorkingDraws] | None = None,
    with_checks: bool = True,
) -> FitResult:
    """``sample`` replaces the sampler that the table selects."""
    merged, inverse = merge_equal_rows(model)
    working, row_order = _build_working_model(merged, context)
    draws = (sample or select_sampler(working).sample)(working, context)
    # These come first, because the group effects are converted in place.
    warnings = check_specification(working, draws, model.data.shape[0]) if with_checks else []
    criteria = None
    if with_criteria:
        criteria = _compute_criteria(merged, working, draws, row_order, context)
        if inverse is not None:
            criteria = expand_criteria(
                criteria, inverse, cast(RegressionData, model.data).nonunit_weights
            )
    posterior, priors = _name_draws(working, draws, context), _describe_priors(working)
    result = draws.result
    if isinstance(model.data, ClusterChunks):
        result = replace(result, info=result.info | {"passes": model.data.source.passes})
    return FitResult(posterior, result, priors, lambda: cast(Criteria, criteria), warnings)


def resolve_priors(model: RegressionModel, context: SamplerContext) -> dict[str, Any]:
    """The ``priors_`` of a fit, without sampling."""
    working = _build_working_model(merge_equal_rows(model)[0], context)[0]
    fit_default_variances(working.likelihood, working.predictors, working.auxiliary)
    return _describe_priors(working)


def _build_working_model(
    model: RegressionModel, context: SamplerContext
) -> tuple[WorkingModel, ndarray | None]:
    """Also returns the order of the rows, if they were sorted by group."""
    data, specs, groups, row_order = model.data, list(model.predictors), model.groups, None
    has_constraints = any(map(has_independent_priors, specs))
    if specs[0].shift:
        data = data.derive(_shift_outcome, specs[0].shift)
    if isinstance(data, ClusterChunks):
        _check_distributable(model, has_constraints)
        chunks: Chunks = ClusterChunks(data.source, context, data.steps)
    elif groups:
        codes = max(groups, key=lambda group: group.effect_count).codes
        row_order = codes.astype(np.min_scalar_type(codes.max())).argsort(kind="stable")  # radix
        groups = [group.take(row_order) for group in groups]
        specs[0] = replace(specs[0], group_codes=[x.codes for x in groups if not x.basis.predictor])
        chunks = Chunks([data.take(row_order)], context)
    elif model.smooths or has_constraints:
        check_size(math.prod(data.shape), "`X` as a dense array", "Use fewer rows or columns.")
        chunks = Chunks([replace(data, X=to_dense(data.X))], context)
    else:
        chunks = Chunks.split(data, context, sum(len(spec.initial_intercepts) for spec in specs))
    if named := [k for k, spec in enumerate(specs) if isinstance(spec.coef_prior, NAMED_PRIORS)]:
        unnamed = [replace(x, coef_prior=None) if k in named else x for k, x in enumerate(specs)]
        likelihood, defaults = _build_predictors(model, unnamed, chunks)
        fit_default_variances(likelihood, defaults, model.auxiliary)
        for k in named:
            specs[k] = replace(specs[k], coef_prior=NamedPrior(specs[k], defaults[k]))
    likelihood, predictors = _build_predictors(model, specs, chunks)
    return WorkingModel(likelihood, predictors, model.auxiliary, groups, model.smooths), row_order


def _build_predictors(
    model: RegressionModel, specs: list[PredictorSpec], chunks: Chunks
) -> tuple[Likelihood, list[Predictor]]:
    predictors: list[Predictor] = []
    for spec in specs:
        with_y = model.family.link is IDENTITY and not predictors
        predictors.append(build_predictor(spec, chunks, with_y))
        chunks = predictors[-1].chunks
    return Likelihood(model.family, chunks, model.data.shape[0]), predictors


def _shift_outcome(data: RegressionData, shift: float) -> RegressionData:
    return replace(data, y=data.y - shift)


def _check_distributable(model: RegressionModel, has_constraints: bool) -> None:
    """Reject the models whose samplers need all rows in one process."""
    (row_count, column_count), hint = model.data.shape, "Call X.compute() to fit in memory"
    if row_count <= column_count + 1:
        raise ValueError(
            f"Dask input requires n_samples > n_features + 1; got n_samples={row_count:,}, "
            f"n_features={column_count:,}. {hint}."
        )
    if has_constraints:
        raise ValueError(
            "With Dask input, an intercept's prior or a prior by name must be normal, and no "
            f"coefficient can be bounded. {hint}, or give Normal priors."
        )
    for spec in model.predictors:
        if isinstance(spec.coef_prior, ShrinkagePrior) and not model.family.is_gaussian:
            raise ValueError(
                "With Dask input, only the linear model supports a shrinkage prior. "
                f"{hint}, or give a normal `{spec.prefix}coef_prior`."
            )


def _compute_criteria(
    model: RegressionModel,
    working: WorkingModel,
    draws: WorkingDraws,
    row_order: ndarray | None,
    context: SamplerContext,
) -> Criteria:
    checksum = model.data.compute_checksum() if model.checksum is None else model.checksum
    size = sum(predictor.dim for predictor in working.predictors) + len(working.auxiliary)
    points = np.ascontiguousarray(draws.result.draws[..., :size]).reshape(-1, size)
    if working.smooths:
        working, points = append_smooth_columns(working, draws, points)
    if isinstance(model.data, ClusterChunks):
        return compute_cluster_criteria(working.likelihood, points, checksum)
    if row_order is None:
        return compute_regression_criteria(
            working.likelihood, points, checksum, model.data.nonunit_weights
        )
    return compute_group_criteria(working, draws, points, row_order, context, checksum)


def _name_draws(working: WorkingModel, draws: WorkingDraws, context: SamplerContext) -> Posterior:
    """The posterior in the user's units."""
    named, states = NamedDraws(), draws.result.draws
    family, size = working.family, sum(predictor.dim for predictor in working.predictors)
    coordinates = states[..., size : size + len(working.auxiliary)].copy()
    for predictor in working.predictors:
        spec, values = predictor.spec, predictor.to_original_scale(states[..., : predictor.dim])
        predictor.add_null_space_draws(values[..., 1:], context)
        if spec.intercept_index is None:
            named.add_copies(f"{spec.prefix}intercept", values[..., 0], spec.classes)
        else:
            coordinates[..., spec.intercept_index] += values[..., 0, 0]
        features = {f"{spec.prefix}feature": spec.names}
        named.add_copies(f"{spec.prefix}coef", values[..., 1:], spec.classes, features)
        states = states[..., predictor.dim :]
    classes = working.predictors[0].spec.classes  # a multinomial has no other predictor
    for group, effects, factors in zip(
        working.groups, draws.effects, draws.covariance_factors, strict=True
    ):
        group.name_draws(named, effects, factors, classes)
    for smooth, smooth_draws in zip(working.smooths, draws.smooths, strict=True):
        smooth.name_draws(named, smooth_draws, classes)
    axes, states = family.describe_auxiliary_axes(), states[..., len(working.auxiliary) :]
    for name, values in family.report_auxiliary(coordinates).items():
        named.add(name, values, axes.get(name))
    for predictor in working.predictors:
        if predictor.has_shrinkage:
            states = predictor.prior.name_scales(named, states)
    return Posterior(named.draws, named.dims, named.coords)


def _describe_priors(working: WorkingModel) -> dict[str, Any]:
    priors: dict[str, Any] = {}
    for predictor in working.predictors:
        priors |= predictor.describe_priors()
    for group in working.groups:
        priors |= group.priors
    priors |= {f"{x.basis.name}_sd_prior": x.sd_prior for x in working.smooths}
    priors |= {f"{x.name}_prior": x.prior for x in working.auxiliary if x.prior is not None}
    return priors | working.family.describe_priors()
