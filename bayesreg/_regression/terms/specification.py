"""Reads an estimator's ``terms``."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesreg._inputs.table import Columns
from bayesreg.terms import GroupEffect, Linear, Spline, TensorSpline, Term


class PresetGroupEffect(GroupEffect):
    """The term of a ``Multilevel*`` estimator, whose arguments and keys have their own names."""


def build_preset_terms(estimator: Any) -> list[GroupEffect]:
    if estimator.group is None:
        raise ValueError(
            "`group` is None. Set it to the label or position of `X`'s column of group labels."
        )
    slopes = () if estimator.slopes is None else estimator.slopes
    priors = {"sd_prior": estimator.group_sd_prior, "corr_prior": estimator.group_corr_prior}
    return [PresetGroupEffect(estimator.group, slopes, name="group", **priors)]


def list_terms(terms: Any) -> Sequence[Any]:
    terms = () if terms is None else [terms] if isinstance(terms, Term) else terms
    if not isinstance(terms, list | tuple) or not all(isinstance(x, Term) for x in terms):
        raise TypeError(
            "`terms` must be a list of objects from bayesreg.terms, such as "
            f"[GroupEffect('subject')]; got {terms!r}."
        )
    return terms


def list_columns(columns: Any) -> list[Any]:
    return [] if columns is None else [columns] if np.isscalar(columns) else list(columns)


def list_group_columns(term: GroupEffect) -> list[Any]:
    is_nested = isinstance(term.group, tuple | list) and not isinstance(term, PresetGroupEffect)
    columns = list(term.group) if is_nested else [term.group]
    if not columns or any(column is None for column in columns):
        raise ValueError(f"{term!r} has no grouping column. Set `group` to a column of `X`.")
    return columns


def list_smooth_columns(term: Spline | TensorSpline) -> list[Any]:
    """The columns in which it is smooth."""
    if isinstance(term, Spline):
        return [term.column]
    if len(columns := list_columns(term.columns)) != 2:
        raise ValueError(f"`columns` of {term!r} must be two columns. For one, use Spline.")
    return columns


def _list_named_columns(term: Any) -> list[tuple[str, Any]]:
    """The columns that it reads as numbers, each with the argument that names it."""
    if isinstance(term, GroupEffect):
        return [("slopes", column) for column in list_columns(term.slopes)]
    if isinstance(term, Spline):
        return [("Spline.column", term.column), *[("Spline.by", term.by)] * (term.by is not None)]
    return [(f"{type(term).__name__}.columns", column) for column in list_columns(term.columns)]


def resolve_name(term: Any, stem: str) -> str:
    """The prefix of the term's keys. By default it is ``stem``, after that of its parameter."""
    if term.name is None:
        return f"{term.parameter}_{stem}" if term.parameter else stem
    if not (isinstance(term.name, str) and term.name):
        raise ValueError(f"`name` of {term!r} must be a non-empty string or None.")
    return term.name


@dataclass(frozen=True)
class Terms:
    linears: Mapping[str | None, Linear]  # by parameter
    groups: Sequence[GroupEffect]
    smooths: Sequence[Spline | TensorSpline]

    @classmethod
    def from_argument(cls, terms: Any, presets: Sequence[GroupEffect]) -> Terms:
        linears, groups, smooths = {}, list(presets), []
        for term in list_terms(terms):
            if not (term.parameter is None or (isinstance(term.parameter, str) and term.parameter)):
                raise TypeError(f"`parameter` of {term!r} must be None or a name, such as 'sigma'.")
            if isinstance(term, GroupEffect):
                groups.append(term)
            elif not isinstance(term, Linear):
                smooths.append(term)
            elif term.parameter in linears:
                raise ValueError(
                    "`terms` has 2 Linear terms for one predictor. List all columns in one."
                )
            else:
                linears[term.parameter] = term
        return cls(linears, groups, smooths)

    def __iter__(self) -> Iterator[Any]:
        return itertools.chain(self.linears.values(), self.groups, self.smooths)

    @property
    def linear(self) -> Linear | None:
        """That of the main predictor."""
        return self.linears.get(None)

    @property
    def has_penalties(self) -> bool:
        """Whether some coefficients have a prior whose variance is a parameter."""
        return bool(self.groups or self.smooths)

    def list_feature_columns(self) -> list[tuple[str, Any]] | None:
        """With a ``Linear`` term on the main predictor, only the columns of terms are read."""
        if self.linear is None or any(x.columns is None for x in self.linears.values()):
            return None
        return [each for term in self for each in _list_named_columns(term)]

    def merge_priors(self, arguments: Mapping[str, Any], parameter: str | None) -> dict[str, Any]:
        """The estimator's ``arguments``, with the prior of that predictor's ``Linear`` term."""
        key, linear = (
            f"{parameter}_coef_prior" if parameter else "coef_prior",
            self.linears.get(parameter),
        )
        if linear is None or linear.prior is None:
            return dict(arguments)
        if arguments[key] is not None:
            raise ValueError(f"`{key}` and Linear's `prior` are both set. Keep one of them.")
        return {**arguments, key: linear.prior}

    def select_columns(
        self,
        schema: Columns,
        parameter: str | None,
        default: Any = None,
        argument: str = "",
        has_intercept: bool = True,
    ) -> list[int] | None:
        """The model's columns that have a coefficient in that predictor; None for all.

        ``default``, the value of ``argument``, applies if the predictor has no ``Linear`` term.
        """
        if linear := self.linears.get(parameter):
            if argument and default is not None:
                raise ValueError(f"`{argument}` and a Linear term are both set. Keep one of them.")
            default, argument = linear.columns, "Linear.columns"
        implied, cyclic = [], set()
        for term in [*self.smooths, *(self.groups if parameter else ())]:
            if term.parameter == parameter:
                indices = [schema.get_index(x, name) for name, x in _list_named_columns(term)]
                if getattr(term, "period", None) is not None:
                    cyclic.add(indices.pop(0))
                implied += indices
        if default is not None:
            listed = [schema.get_index(column, argument) for column in list_columns(default)]
        elif cyclic or linear or argument:
            listed = sorted(set(schema.sources) - cyclic.difference(implied))
        else:
            return None
        listed += [index for index in dict.fromkeys(implied) if index not in listed]
        return schema.select_indices(listed, argument or "terms", has_intercept)

    def name_group_columns(self) -> dict[str, Any]:
        """Each distinct grouping column, by the name under which a ``Table`` holds it."""
        columns: dict[str, Any] = {}
        for term in self.groups:
            for column in list_group_columns(term):
                is_scalar = isinstance(column, str) or not hasattr(column, "__len__")
                if not (is_scalar and column in columns.values()):
                    is_preset = isinstance(term, PresetGroupEffect)
                    argument = f"GroupEffect({column!r})" if is_scalar else "GroupEffect.group"
                    columns["group" if is_preset else argument] = column
        return columns
