"""A group term on the training rows: its design, its priors and its keys in the posterior."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy import ndarray

from bayesreg._inputs.arguments import check_flag, check_prior
from bayesreg._inputs.saved import serializable
from bayesreg._inputs.table import Columns, Table
from bayesreg._regression.data import RegressionData
from bayesreg._regression.family import Family
from bayesreg._regression.naming import ClassCoding, NamedDraws
from bayesreg._regression.terms.levels import Levels
from bayesreg._regression.terms.specification import (
    PresetGroupEffect,
    list_group_columns,
    resolve_name,
)
from bayesreg.priors import LKJ, Exponential, PositivePrior
from bayesreg.terms import GroupEffect

MAX_EFFECTS_PER_LEVEL = 100


@serializable
@dataclass
class GroupBasis:
    """What a fitted model keeps of a group term."""

    name: str
    levels: Levels
    has_intercept: bool
    slope_columns: list[int]  # among the model's columns
    complemented_columns: list[int]  # indicators whose reference category has the first slope
    level_variance: float | None  # the mean diagonal of a known covariance between the levels
    covariance_factors: ndarray  # (draw, column, column) of the effects, in the user's units
    predictor: int = 0  # the index of the linear predictor that it adds to

    def select_slopes(self, X: ndarray) -> ndarray:
        """The columns (row, slope) that have a slope for each level."""
        if not self.complemented_columns:
            return X[:, self.slope_columns]
        reference = 1 - X[:, self.complemented_columns].sum(axis=1)
        return np.column_stack([reference, X[:, self.slope_columns]])

    @property
    def effect_keys(self) -> list[str]:
        """The keys in ``posterior_`` that have an entry for each level."""
        has_key = {"effect": self.has_intercept, "slope": self.slope_columns}
        return [f"{self.name}_{suffix}" for suffix, is_present in has_key.items() if is_present]


@dataclass(frozen=True)
class GroupTerm:
    """A group term in the samplers' coordinates."""

    basis: GroupBasis
    is_preset: bool
    codes: ndarray  # each row's level
    columns: ndarray  # (q, row): ones if there is an intercept, then (slopes - center) / scale
    column_names: list[str]
    center: ndarray
    scale: ndarray
    sd_prior: ndarray  # (q, 5): the coefficients of the prior on the user's sds
    concentration: float | None  # None for independent effects
    level_covariance: ndarray | None
    priors: dict[str, Any]  # for ``priors_``

    @property
    def effect_count(self) -> int:
        return len(self.columns) * len(self.basis.levels)

    def take(self, rows: ndarray) -> GroupTerm:
        return replace(self, codes=self.codes[rows], columns=self.columns.take(rows, axis=1))

    def name_draws(
        self, named: NamedDraws, effects: ndarray, factors: ndarray, classes: ClassCoding | None
    ) -> None:
        """Convert ``effects`` (draw, copy, q, level) to the user's units in place, and add them."""
        basis, transform = self.basis, np.diag(1 / self.scale)
        transform[0] -= self.center / self.scale
        if basis.slope_columns:
            for draw in effects:
                draw[:] = transform @ draw
        basis.covariance_factors = factors = transform @ factors
        shape = named.draws["coef"].shape[:2]
        effects, factors = (x.reshape(shape + x.shape[1:]) for x in (effects, factors))
        sd = np.sqrt(np.einsum("csij,csij->csi", factors, factors))
        name, start = basis.name, int(basis.has_intercept)
        prefix, level_dim = ("", name) if self.is_preset else (f"{name}_", f"{name}_level")
        levels = {level_dim: basis.levels.list_labels()}
        if basis.has_intercept:
            named.add_copies(f"{name}_effect", effects[:, :, :, 0], classes, levels)
            named.add(f"{name}_sd", sd[..., 0])
        if basis.slope_columns:
            slopes = {"slope" if self.is_preset else f"{name}_column": self.column_names[start:]}
            named.add_copies(f"{name}_slope", effects[:, :, :, start:].mT, classes, levels | slopes)
            named.add(f"{prefix}slope_sd", sd[..., start:], slopes)
        if len(transform) > 1 and self.concentration is not None:
            directions = factors / sd[..., None]
            corr = np.clip(directions @ directions.mT, -1, 1)
            corr[..., np.eye(len(transform), dtype=bool)] = 1
            dims = [f"{prefix}term", f"{prefix}other_term"]
            named.add(f"{name}_corr", corr, dict.fromkeys(dims, self.column_names))


def build_group_term(
    term: GroupEffect,
    schema: Columns,
    table: Table,
    rows: ndarray | slice,
    data: RegressionData,
    predictor: int,
    prior_scale: float,
) -> GroupTerm:
    """``data`` holds the ``rows`` of ``table`` that have a positive weight."""
    is_preset = isinstance(term, PresetGroupEffect)
    indices = [schema.get_index(column, "group") for column in list_group_columns(term)]
    name = resolve_name(term, ":".join(str(schema.labels[j]) for j in indices))
    title = f"the term {name!r}"
    prefix = "group_" if is_preset else f"{type(term).__name__}({term.group!r})."  # of arguments

    keys = {index: key for key, index in schema.special_columns.items()}
    levels, codes = Levels.from_table(table, schema, [keys[j] for j in indices], rows, is_preset)
    if len(levels) < 2 and not is_preset:
        raise ValueError(
            f"The grouping factor of {title} has only one level, {levels.list_labels()[0]!r}, in "
            f"{len(codes):,} sample(s), so its effect is the intercept. Drop the term."
        )
    level_covariance = level_variance = None
    if term.cov is not None:
        levels, level_covariance = levels.read_covariance(term.cov, title)
        level_variance = float(level_covariance.diagonal().mean())

    start = int(check_flag(term.intercept, f"{prefix}intercept"))
    is_correlated = check_flag(term.correlated, f"{prefix}correlated")
    slopes_name = "slopes" if is_preset else f"{prefix}slopes"
    slope_columns = schema.select(
        () if term.slopes is None else term.slopes, slopes_name, start > 0
    )
    names = ["intercept"] * start + [schema.names[j] for j in slope_columns]
    complemented = []
    blocks = [] if start else schema.find_indicator_blocks(slope_columns)
    if blocks and all(block.has_reference for block in blocks):  # no category may lack an effect
        complemented = slope_columns[blocks[0].columns]
        source = schema.sources[complemented[0]]
        names.insert(0, f"{schema.labels[source]}[{schema.categories[source][0]}]")
    basis = GroupBasis(
        name,
        levels,
        bool(start),
        slope_columns,
        complemented,
        level_variance,
        np.empty(0),
        predictor,
    )
    if not 0 < len(names) <= MAX_EFFECTS_PER_LEVEL:
        raise ValueError(
            f"Each level of {title} must have 1 to {MAX_EFFECTS_PER_LEVEL} effects; got "
            f"{len(names)}. Change `slopes` or `intercept`."
        )
    if term.corr_prior is not None and not is_correlated:
        raise ValueError(f"`{prefix}corr_prior` has no use with correlated=False. Set it to None.")

    columns = np.ones((len(names), len(codes)))
    center, scale, default_sd = np.zeros(len(names)), np.ones(len(names)), np.ones(len(names))
    if slope_columns:
        slopes = basis.select_slopes(data.X)
        if (is_constant := np.ptp(slopes, axis=0) == 0).any():
            raise ValueError(
                f"`{slopes_name}` names the column {names[start + is_constant.argmax()]!r}, which "
                "is constant. Drop it."
            )
        mean = np.average(slopes, axis=0, weights=data.observation_counts) * start
        scale[start:] = np.sqrt(
            np.average((slopes - mean) ** 2, axis=0, weights=data.observation_counts)
        )
        # A user's prior applies at zero, and so does independence. Otherwise origins don't matter.
        if term.sd_prior is None and is_correlated:
            center[start:] = mean
        columns[start:] = ((slopes - center[start:]) / scale[start:]).T
        default_sd = 1 / scale
        default_sd[:start] = np.sqrt(1 + np.sum(((mean - center[start:]) / scale[start:]) ** 2))
    default_sd /= np.sqrt(level_variance or 1)

    default = Exponential(prior_scale * (default_sd if slope_columns else default_sd.item()))
    sd_prior = default if term.sd_prior is None else term.sd_prior
    corr_prior = LKJ(2.0) if term.corr_prior is None else term.corr_prior
    check_prior(sd_prior, f"{prefix}sd_prior", PositivePrior)
    check_prior(corr_prior, f"{prefix}corr_prior", LKJ)
    concentration = corr_prior._get_concentration(f"{prefix}corr_prior")
    priors = {f"{name}_sd_prior": sd_prior}
    if len(names) > 1 and is_correlated:
        priors |= {f"{name}_corr_prior": corr_prior, f"{name}_effect_at": center[start:]}
    return GroupTerm(
        basis,
        is_preset,
        codes,
        columns,
        names,
        center,
        scale,
        sd_prior._build_coefficients(len(names), f"{prefix}sd_prior"),
        concentration if is_correlated else None,
        level_covariance,
        priors,
    )


def check_distinct_terms(groups: Sequence[GroupTerm]) -> None:
    for index, group in enumerate(groups):
        for other in groups[:index]:
            names = other.basis.name, group.basis.name
            is_same_factor = set(group.basis.levels.keys) == set(other.basis.levels.keys)
            is_same_factor &= group.basis.predictor == other.basis.predictor
            is_same_factor &= np.array_equal(group.level_covariance, other.level_covariance)  # type: ignore[arg-type]
            if is_same_factor and (shared := set(group.column_names) & set(other.column_names)):
                raise ValueError(
                    f"`terms` has the same term twice: {names[0]!r} and {names[1]!r} both give "
                    f"each level {sorted(shared)}. Drop one, or set its `intercept` to False."
                )
            # A slope's sd is `{name}_slope_sd`, or `slope_sd` in a Multilevel estimator.
            reserved = [
                {x.basis.name, "slope" if x.is_preset else f"{x.basis.name}_slope"}
                for x in (group, other)
            ]
            if reserved[0] & reserved[1]:
                raise ValueError(
                    f"The names {names[0]!r} and {names[1]!r} in `terms` give the same keys in "
                    "`posterior_`. Give one of them another `name`."
                )


def check_sd_is_bounded(group: GroupTerm, family: Family, data: RegressionData) -> None:
    """Reject a prior on the sd with a heavier tail than a Cauchy's, if the likelihood has none."""
    power, quadratic, linear, _, cauchy = group.sd_prior[0]
    if group.basis.predictor or power <= -1 or quadratic or linear or cauchy:
        return
    counts, name = family.count_outcomes(data.y, data.response_statistics), group.basis.name
    if len(counts) and not np.prod([np.bincount(group.codes, x) for x in counts], axis=0).any():
        raise ValueError(
            f"`y` is completely separated by `{name}`, so the likelihood does not bound "
            f"`{name}_sd`, and `{name}_sd_prior`={group.priors[f'{name}_sd_prior']!r} has a "
            "heavier tail than HalfCauchy. Use None or HalfNormal(1)."
        )
