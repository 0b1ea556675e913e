"""A smooth term on the training rows: its components, its prior and its keys in the posterior."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy import ndarray
from scipy.linalg import block_diag, helmert

from bayesreg._inputs.arguments import check_prior
from bayesreg._inputs.table import Columns
from bayesreg._regression.data import RegressionData
from bayesreg._regression.naming import ClassCoding, NamedDraws
from bayesreg._regression.terms.margin import (
    Margin,
    build_margin,
    compute_gram,
    flatten_spectrum,
    remove_projection,
    select_knots,
)
from bayesreg._regression.terms.smooth_basis import SmoothBasis
from bayesreg._regression.terms.specification import list_smooth_columns, resolve_name
from bayesreg.priors import HalfCauchy, PositivePrior
from bayesreg.terms import Spline, TensorSpline

MIN_DISTINCT_VALUES = MIN_SPLINE_COUNT = 4
MAX_SPLINE_COUNT = 500  # in one column
MAX_COMPONENT_COUNT = 1500  # of one term
MAX_CURVE_COUNT = 50
MAX_DEFAULT_COUNTS = {1: 200, 2: 20}  # B-splines in each column, of a curve and of a surface
INITIAL_COUNTS = {1: 8, 2: 24}  # the components with which a default basis starts
TYPICAL_COMPONENT_COUNT = 30
MAX_SATURATION = 0.7  # of the degrees of freedom that a default basis has
MIN_LIMITING_SIZE = 1e-3  # of its typical component, relative to the largest


@dataclass(frozen=True)
class SmoothDraws:
    components: ndarray  # the indices of those that were sampled
    coefs: ndarray  # (draw, copy, component)
    sds: ndarray  # (chain, draw, sd)
    degrees_of_freedom: float


@dataclass(frozen=True)
class SmoothTerm:
    """A smooth in the samplers' coordinates, which have the units of eta."""

    basis: SmoothBasis
    column_names: list[str]
    expansion: ndarray  # (component, B-spline)
    penalties: ndarray  # (sd + 1, component): the prior precision is (1 / sd^2, 1) @ penalties
    initial_components: ndarray  # the sampler adds the others if they are not negligible
    rotation: ndarray | None  # from all components to the reported coefficients, if those differ
    scale: float  # the root mean square of a numeric `by`, and otherwise 1
    sd_prior: PositivePrior
    sd_prior_coefficients: ndarray
    can_saturate: bool  # whether a default basis has fewer B-splines than the data could use

    @property
    def effect_count(self) -> int:
        return len(self.initial_components)

    def name_draws(
        self, named: NamedDraws, draws: SmoothDraws, classes: ClassCoding | None
    ) -> None:
        basis, coefs = self.basis, draws.coefs / self.scale
        basis.expansion = self.expansion[draws.components] * self.scale
        basis.penalties = self.penalties[:, draws.components]
        basis.penalties[-1] *= self.scale**2
        if self.rotation is not None:  # orthogonal, among components with one prior
            coefs, basis.expansion = coefs @ self.rotation, self.rotation.T @ basis.expansion
        max_freedom = basis.degrees_of_freedom + len(self.expansion)  # with the lines in `coef`
        basis.degrees_of_freedom += draws.degrees_of_freedom / coefs.shape[1]
        if self.can_saturate and _is_saturated(basis, coefs, len(self.expansion)):
            warnings.warn(
                f"The smooth {basis.name!r} uses {basis.degrees_of_freedom:.0f} of its "
                f"{max_freedom:.0f} degrees of freedom, so its basis may limit the fit. Give "
                "it a larger `n_basis`, or a `period` if it is cyclic.",
                stacklevel=2,
            )
        coefs = coefs.reshape(*draws.sds.shape[:2], *coefs.shape[1:])
        axes = {f"{basis.name}_basis": list(range(coefs.shape[-1]))}
        named.add_copies(f"{basis.name}_coef", coefs, classes, axes)
        if len(basis.columns) == 1:
            named.add(f"{basis.name}_sd", draws.sds[..., 0] / self.scale)
        else:
            named.add(f"{basis.name}_sd", draws.sds, {f"{basis.name}_column": self.column_names})


def _is_saturated(basis: SmoothBasis, coefs: ndarray, component_count: int) -> bool:
    """With almost no noise a smooth uses its whole basis, but the roughest part is negligible."""
    if basis.degrees_of_freedom < MAX_SATURATION * component_count:
        return False
    parts = np.abs(coefs.mean(axis=0)).max(axis=0) * np.abs(basis.expansion).max(axis=1)
    return bool(np.median(parts) > MIN_LIMITING_SIZE * parts.max())


def build_smooth_term(
    term: Spline | TensorSpline,
    schema: Columns,
    data: RegressionData,
    predictor: int,
    prior_scale: float,
    others: Sequence[SmoothBasis],
) -> SmoothTerm:
    title, weights = type(term).__name__, data.weights / data.weights.sum()
    columns = [_select_numeric(x, schema, title) for x in list_smooth_columns(term)]
    column_names = [schema.names[j] for j in columns]
    name = resolve_name(term, ":".join(column_names) + "_spline")
    given_period, by = getattr(term, "period", None), getattr(term, "by", None)
    period = float(given_period) if isinstance(given_period, Real) else None
    if given_period is not None and not 0 < (period or 0) < math.inf:
        raise ValueError(f"`period` of {term!r} must be None or a positive number.")
    by_columns, category_count = [], 0
    if by is not None:
        by_columns, index = schema.select([by], "Spline.by"), schema.get_index(by, "Spline.by")
        category_count = len(schema.categories.get(index, ()))
        has_common_curve = any(
            (x.predictor, x.columns, x.by_columns) == (predictor, columns, []) for x in others
        )
        # As a number, an indicator would leave the rows where it is 0 with a straight line.
        if not (category_count or has_common_curve):
            category_count = 2 * np.array_equal(np.unique(data.X[:, by_columns]), [0, 1])
        if term.name is None and any(x.name == name for x in others):
            name += f"_{schema.labels[index]}"
        if category_count > MAX_CURVE_COUNT:
            raise ValueError(
                f"`by` of {term!r} has {category_count:,} categories; the limit is "
                f"{MAX_CURVE_COUNT}. Merge some, or use a GroupEffect with slopes."
            )
    if len({*columns, *by_columns}) < len(columns) + len(by_columns):
        raise ValueError(f"{term!r} names the same column twice. Name two different columns.")

    values = [data.X[:, j] for j in columns]
    curve_count = max(category_count, 1)
    size = max(data.observation_counts.sum(), len(weights))
    counts, can_saturate = _select_counts(term, values, column_names, period, curve_count, size)
    margins = [
        build_margin(x, weights, select_knots(x, count, period, term.n_basis is not None), period)
        for x, count in zip(values, counts, strict=True)
    ]
    if term.n_basis is None and len(margins) == 1:
        margins = [flatten_spectrum(margins[0])]
    knots, line_count = [x.knots for x in margins], len(columns) * (period is None and by is None)
    basis = SmoothBasis(
        name, predictor, columns, knots, period, by_columns, category_count,
        np.empty(0), line_count,
    )  # fmt: skip
    scale, rotation = 1.0, None
    if len(margins) == 2:
        gram = compute_gram(basis.build_shared_splines(data.X), weights)
        expansion, penalties, sizes = _build_surface(margins[0], margins[1], gram, prior_scale)
    else:
        if by is not None and not category_count:
            scale = math.sqrt(weights @ data.X[:, by_columns[0]] ** 2) or 1.0
        expansion, penalties, sizes = _build_curves(margins[0], by, curve_count, prior_scale)
        if term.n_basis is not None and by is None and period is None:
            rotation = margins[0].rotation
    initial = np.arange(len(sizes))
    if term.n_basis is None:
        count = INITIAL_COUNTS[len(columns)] * curve_count + np.count_nonzero(penalties[-1])
        initial = np.sort(np.argsort(-sizes, kind="stable")[:count])
    sd_prior = HalfCauchy(prior_scale / scale) if term.sd_prior is None else term.sd_prior
    check_prior(sd_prior, argument := f"{title}({column_names[0]!r}).sd_prior", PositivePrior)
    coefficients = sd_prior._build_coefficients(len(columns), argument)
    return SmoothTerm(
        basis, column_names, expansion / scale, penalties, initial, rotation, scale, sd_prior,
        coefficients, can_saturate,
    )  # fmt: skip


def _select_numeric(column: Any, schema: Columns, title: str) -> int:
    if (index := schema.get_index(column, f"{title}.column")) in schema.categories:
        raise ValueError(
            f"{title} needs a numeric column, but {schema.labels[index]!r} is categorical. Convert "
            "it to numbers, use a GroupEffect, or give it as a Spline's `by`."
        )
    return schema.select([column], f"{title}.column")[0]


def _select_counts(
    term: Spline | TensorSpline,
    values: list[ndarray],
    names: list[str],
    period: float | None,
    curve_count: int,
    observation_count: float,
) -> tuple[list[int], bool]:
    """The number of B-splines in each column, and whether a default is below what it could use."""
    distinct = [np.unique(x if period is None else x % period) for x in values]
    distinct_counts = [len(x) for x in distinct]
    for name, count in zip(names, distinct_counts, strict=True):
        if count < MIN_DISTINCT_VALUES:
            raise ValueError(
                f"{type(term).__name__} needs at least {MIN_DISTINCT_VALUES} distinct values, but "
                f"the column {name!r} has {count} in {len(values[0]):,} sample(s). Drop the term, "
                "or make the column categorical."
            )
    if term.n_basis is None:
        size = observation_count / curve_count
        max_count = min(MAX_DEFAULT_COUNTS[len(values)], MAX_COMPONENT_COUNT // curve_count)
        limit = min(max_count, max(int((5 * math.sqrt(size)) ** (1 / len(values))), 10))
        if period is None:  # two more B-splines than values put a knot at each
            return [min(x + 2, limit) for x in distinct_counts], max(distinct_counts) > limit
        # Cyclic knots are equally spaced, also in the part of the period that has no rows.
        gaps = np.sort(np.diff(distinct[0], append=distinct[0][0] + period))
        knots_per_value = period / (gaps[:-1].sum() + gaps[len(gaps) // 2])
        count = min(round(min(len(gaps), limit) * knots_per_value), max_count)
        return [count], count < round(len(gaps) * knots_per_value)
    given: Any = term.n_basis
    counts = list(given) if np.ndim(given) == 1 else [given] * len(values)
    if len(counts) != len(values) or not all(
        isinstance(x, Integral) and MIN_SPLINE_COUNT <= int(x) <= MAX_SPLINE_COUNT for x in counts
    ):
        raise ValueError(
            f"`n_basis` of {term!r} must be None, or an integer from {MIN_SPLINE_COUNT} to "
            f"{MAX_SPLINE_COUNT} for each column."
        )
    if (total := math.prod(counts) * curve_count) > MAX_COMPONENT_COUNT:
        raise ValueError(
            f"{term!r} has {total:,} coefficients; the limit is {MAX_COMPONENT_COUNT:,}. Lower "
            "`n_basis`, or leave it as None."
        )
    return counts, False


def _build_curves(
    margin: Margin, by: Any, curve_count: int, prior_scale: float
) -> tuple[ndarray, ndarray, ndarray]:
    """The expansion, the penalties and the components' sizes.

    With ``by``, the lines that ``coef`` lacks are components too, under a fixed weak prior.
    """
    departures = block_diag(*[margin.components] * curve_count)
    contrasts = helmert(curve_count) * curve_count**0.5 if curve_count > 1 else np.ones((1, 1))
    lines = np.kron(contrasts, margin.unpenalized[1:] if by is not None else departures[:0])
    is_line = np.arange(len(lines) + len(departures)) < len(lines)
    sizes = np.append(np.full(len(lines), np.inf), np.tile(margin.sizes, curve_count))
    return np.vstack([lines, departures]), np.array([~is_line, is_line / prior_scale**2]), sizes


def _build_surface(
    first: Margin, second: Margin, gram: ndarray, prior_scale: float
) -> tuple[ndarray, ndarray, ndarray]:
    """As ``_build_curves``. A product of functions has the sum of their penalties (Wood, 2006)."""
    functions = [
        np.vstack([x.unpenalized, x.components / x.sizes[:, None]]) for x in (first, second)
    ]
    own = np.meshgrid(*(np.append([0, 0], x.sizes**-2) for x in (first, second)), indexing="ij")
    products, penalties = np.kron(*functions), np.reshape([*own, 0 * own[0]], (3, -1))
    plane = [0, 1, len(functions[1])]
    penalties[2, len(functions[1]) + 1] = prior_scale**-2  # the product of the two lines
    expansion = remove_projection(np.delete(products, plane, 0), products[plane], gram)
    penalties = np.delete(penalties, plane, 1)
    return expansion, penalties, (penalties[:2].sum(axis=0) + 1e-300) ** -0.5


def check_distinct_smooths(smooths: Sequence[SmoothTerm], group_names: Sequence[str]) -> None:
    names, seen = set(group_names), dict[Any, str]()
    for basis in (smooth.basis for smooth in smooths):
        key = basis.predictor, frozenset(basis.columns), tuple(basis.by_columns), basis.period
        if key in seen:
            raise ValueError(f"`terms` has the smooth {seen[key]!r} twice. Drop one.")
        if basis.name in names:
            raise ValueError(
                f"Two of `terms` have the name {basis.name!r}. Give one another `name`."
            )
        seen[key] = basis.name
        names.add(basis.name)
