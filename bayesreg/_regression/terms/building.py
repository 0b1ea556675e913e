"""Adds an estimator's terms to its model: further predictors, groups and smooths."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, cast

import numpy as np
from numpy import ndarray

from bayesreg._inputs.table import Columns, Table
from bayesreg._regression.auxiliary import AuxiliaryParameter
from bayesreg._regression.data import RegressionData
from bayesreg._regression.links import IDENTITY
from bayesreg._regression.model import Features, RegressionModel
from bayesreg._regression.predictor import PredictorSpec
from bayesreg._regression.terms.group import (
    build_group_term,
    check_distinct_terms,
    check_sd_is_bounded,
)
from bayesreg._regression.terms.smooth import SmoothTerm, build_smooth_term, check_distinct_smooths
from bayesreg._regression.terms.spatial import build_spatial_term
from bayesreg._regression.terms.specification import Terms, resolve_name
from bayesreg._regression.varying import MAX_LOG_VALUE, VaryingFamily, VaryingParameter
from bayesreg.terms import SpatialEffect

LOG_PRIOR_SCALE = 1.0  # a large change in the log of a positive parameter
MIN_SIGMA_IN_STEPS = 0.05  # of the distance between neighbouring values of a y that has ties


def add_terms(
    model: RegressionModel,
    terms: Terms,
    schema: Columns,
    table: Table,
    rows: ndarray | slice,
    arguments: Mapping[str, Any],
) -> RegressionModel:
    """``model.data`` holds those ``rows`` of ``table``, and ``arguments`` are the estimator's."""
    family, spec = model.family, model.predictors[0]
    names: list[str | None] = [None, *family.predictor_names[1:]]
    for term in terms:
        if term.parameter not in (known := [*names, *family.term_parameters]):
            raise ValueError(
                f"`parameter` of {term!r} must be one of {known}, where None is the main "
                "predictor. This family takes terms on no other parameter."
            )
    used = {term.parameter for term in terms}
    if varying := [each for each in model.auxiliary if each.name in used]:
        names += [each.name for each in varying]
        model = _add_varying_parameters(model, varying, terms, schema, table, arguments)
    if not terms.has_penalties:
        return model
    if not (spec.has_intercept or spec.names):
        raise ValueError(
            "The model has no coefficient, and `fit_intercept` is False. Set it to True."
        )
    data, scales = cast(RegressionData, model.data), [x.prior_scale for x in model.predictors]
    if family.link is IDENTITY:  # with no intercept, the effects must reach y's level
        scales[0] = math.hypot(spec.initial_intercepts[0] - spec.shift, scales[0])
    groups = [
        build_group_term(x, schema, table, rows, data, k := names.index(x.parameter), scales[k])
        for x in terms.groups
    ]
    for index, term in enumerate(terms.groups):
        if isinstance(term, SpatialEffect):
            groups[index] = build_spatial_term(term, groups[index], table)
    check_distinct_terms(groups)
    for group in groups:
        check_sd_is_bounded(group, family, data)
    built: dict[int, SmoothTerm] = {}
    # The name and the coding of a smooth with `by` depend on the smooths without it.
    for index, term in sorted(enumerate(terms.smooths), key=lambda x: _has_by(x[1])):
        k, others = names.index(term.parameter), [smooth.basis for smooth in built.values()]
        built[index] = build_smooth_term(term, schema, data, k, scales[k], others)
    smooths = [built[index] for index in sorted(built)]
    check_distinct_smooths(smooths, [group.basis.name for group in groups])
    return replace(model, groups=groups, smooths=smooths)


def _has_by(term: Any) -> bool:
    return getattr(term, "by", None) is not None


def _add_varying_parameters(
    model: RegressionModel,
    varying: list[AuxiliaryParameter],
    terms: Terms,
    schema: Columns,
    table: Table,
    arguments: Mapping[str, Any],
) -> RegressionModel:
    specs, parameters, auxiliary = list(model.predictors), [], list(model.auxiliary)
    for each in varying:
        linear, index = terms.linears.get(each.name), model.auxiliary.index(each)
        name = resolve_name(replace(linear, parameter=None), each.name) if linear else each.name
        columns = cast(list[int], terms.select_columns(schema, each.name, ()))
        spec = PredictorSpec(
            has_intercept=True,
            intercept_prior=None,
            coef_prior=linear and linear.prior,
            initial_intercepts=np.zeros(1),
            prior_scale=LOG_PRIOR_SCALE,
            caps_leverage=True,
            prefix=f"{name}_",
            intercept_index=index,
            has_prior_at_zero=arguments.get(f"{each.name}_prior") is not None,
            **vars(Features.select(schema, table, columns)),
        )
        floor = each.floor
        if model.family.link is IDENTITY and not index:
            # The rows of one level or stretch can be fitted exactly if their outcomes are tied.
            steps = np.diff(model.data.find_distinct_y())
            if 0 < len(steps) < model.data.shape[0] - 1:
                floor = max(floor, MIN_SIGMA_IN_STEPS * steps.min())
        lower = math.log(floor) if floor else -MAX_LOG_VALUE
        upper = min(math.log(each.ceiling), MAX_LOG_VALUE)
        specs.append(spec)
        parameters.append(VaryingParameter(each.name, spec.prefix, columns, lower, upper))
        auxiliary[index] = replace(each, floor=0.0, ceiling=math.inf)  # now limits of each row
    family = VaryingFamily(model.family, parameters)
    return replace(model, family=family, predictors=specs, auxiliary=auxiliary)
