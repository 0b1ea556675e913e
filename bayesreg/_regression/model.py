"""A regression as a value: a family, data, predictors with their priors, and terms."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy import ndarray

from bayesreg._inference.convergence import SamplerResult
from bayesreg._inputs.arguments import check_flag
from bayesreg._inputs.table import Columns, IndicatorBlock, Table
from bayesreg._regression.auxiliary import AuxiliaryParameter
from bayesreg._regression.data import RegressionData
from bayesreg._regression.distributed.chunks import Data
from bayesreg._regression.family import Family, FamilyDefaults
from bayesreg._regression.likelihood import Likelihood
from bayesreg._regression.links import IDENTITY
from bayesreg._regression.predictor import Predictor, PredictorSpec
from bayesreg._regression.terms.group import GroupTerm
from bayesreg._regression.terms.smooth import SmoothDraws, SmoothTerm


@dataclass(frozen=True)
class Features:
    """The columns of a linear predictor."""

    names: Sequence[str]
    eps: ndarray | float  # the relative precision in which they arrived
    blocks: Sequence[IndicatorBlock] = ()
    columns: list[int] | None = None  # their indices in the data; None for all
    schema: Columns | None = None

    @classmethod
    def select(cls, schema: Columns, table: Table, columns: list[int] | None = None) -> Features:
        blocks = schema.find_indicator_blocks(columns)
        if columns is None:
            return cls(schema.names, table.eps, blocks, None, schema)
        eps = np.broadcast_to(table.eps, len(schema.names))[columns]
        return cls([schema.names[j] for j in columns], eps, blocks, columns, schema)


@dataclass(frozen=True)
class RegressionModel:
    family: Family
    data: Data
    predictors: Sequence[PredictorSpec]
    auxiliary: Sequence[AuxiliaryParameter]
    groups: Sequence[GroupTerm] = ()
    smooths: Sequence[SmoothTerm] = ()
    checksum: int | None = None  # of the outcomes, if ``data.y`` is recoded

    @property
    def parameter_count(self) -> int:
        counts = [len(spec.initial_intercepts) * (len(spec.names) + 1) for spec in self.predictors]
        terms: list[GroupTerm | SmoothTerm] = [*self.groups, *self.smooths]
        counts += [self.predictors[x.basis.predictor].copy_count * x.effect_count for x in terms]
        return sum(counts) + len(self.auxiliary)


@dataclass(frozen=True)
class WorkingModel:
    """A model in the samplers' coordinates. Penalties or constraints need one dense chunk."""

    likelihood: Likelihood
    predictors: Sequence[Predictor]
    auxiliary: Sequence[AuxiliaryParameter]
    groups: Sequence[GroupTerm]
    smooths: Sequence[SmoothTerm] = ()

    @property
    def family(self) -> Family:
        return self.likelihood.family

    @property
    def data(self) -> RegressionData:
        """The only chunk of a model with penalties."""
        return self.likelihood.chunks.items[0]

    @property
    def has_penalties(self) -> bool:
        return bool(self.groups or self.smooths)

    @property
    def has_constraints(self) -> bool:
        return any(predictor.has_independent_priors for predictor in self.predictors)

    @property
    def has_shrinkage(self) -> bool:
        return any(predictor.has_shrinkage for predictor in self.predictors)


@dataclass(frozen=True)
class WorkingDraws:
    """What a sampler returns. The arrays of the groups have the chains joined."""

    result: SamplerResult  # of the coefficients, log auxiliary parameters and shrinkage scales
    effects: Sequence[ndarray] = ()  # for each group (draw, copy, column, level)
    covariance_factors: Sequence[ndarray] = ()  # of each group's effects (draw, column, column)
    compute_moments: Callable[[slice], ndarray] | None = None  # replaces the criteria's own pass
    smooths: Sequence[SmoothDraws] = ()


def build_predictor_spec(
    family: Family,
    defaults: FamilyDefaults,
    features: Features,
    arguments: Mapping[str, Any],
    prefix: str = "",
) -> PredictorSpec:
    """``arguments`` holds ``fit_intercept``, and the priors by their prefixed names."""
    return PredictorSpec(
        has_intercept=check_flag(arguments.get(f"fit_{prefix}intercept", True), "fit_intercept"),
        intercept_prior=arguments.get(f"{prefix}intercept_prior"),
        coef_prior=arguments[f"{prefix}coef_prior"],
        initial_intercepts=defaults.intercepts,
        prior_scale=defaults.prior_scale,
        shift=defaults.shift,
        count_outcomes=None if family.link is IDENTITY else family.count_outcomes,
        caps_leverage=not family.is_gaussian,
        balance=family.compute_balance(defaults.intercepts),
        prefix=prefix,
        **vars(features),
    )


def build_regression_model(
    family: Family,
    data: Data,
    features: Features,
    arguments: Mapping[str, Any],
    defaults: FamilyDefaults | None = None,
) -> RegressionModel:
    """The model with one predictor, under the priors in ``arguments`` or else the defaults."""
    defaults = defaults or family.compute_defaults(data, arguments)
    spec = build_predictor_spec(family, defaults, features, arguments)
    if family.intercept_index is not None:
        spec = replace(spec, has_intercept=True, intercept_prior=None)  # until the prior is built
        spec = replace(
            spec, intercept_index=family.intercept_index, has_prior_at_zero=family.has_prior_at_zero
        )
    return RegressionModel(family, data, [spec], defaults.auxiliary)
