"""Fits a formula to a table: learns its transforms and its coding, and builds its terms."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
lazy import pandas as pd

from bayesreg._inputs.arguments import check_flag
from bayesreg._inputs.meta_estimators import SPECIAL_COLUMN_PARAMETERS
from bayesreg._inputs.table import Columns
from bayesreg._regression.formula.design import (
    FittedFormula,
    append_columns,
    label_outputs,
    read_frame,
)
from bayesreg._regression.formula.expressions import (
    Categorized,
    Expression,
    is_categorical,
    suggest_name,
)
from bayesreg._regression.terms.specification import (
    list_columns,
    list_group_columns,
    list_smooth_columns,
    list_terms,
    resolve_name,
)
from bayesreg._runtime.limits import check_size
from bayesreg.terms import GroupEffect, Linear, Spline, TensorSpline
lazy from bayesreg._regression.estimator import RegressionEstimator
lazy from bayesreg._regression.formula import syntax


def fit_formula(self: RegressionEstimator, X: Any, y: Any) -> tuple[Any, dict[str, Any]]:
    """Set ``_formula_``. Return the outcome, and the arguments that express the formula."""
    if self.formula is None:
        if self.sd_prior is not None:
            raise ValueError("`sd_prior` is for the terms of a `formula`. Set it on each term.")
        return y, {}
    frame, own_terms = read_frame(X), list_terms(self.terms)
    outcome, sums = _parse_strings(self, own_terms, tuple(frame.columns))
    arguments: dict[str, Any] = {}
    has_intercept = check_flag(vars(self).get("fit_intercept", True), "fit_intercept")
    if "fit_intercept" in vars(self):
        has_intercept = arguments["fit_intercept"] = has_intercept and sums[None].has_intercept
    builder = _Builder(frame, outcome, sums.values())
    built = [
        term
        for parameter, each in sums.items()
        for term in builder.build_terms(each, parameter, has_intercept or parameter is not None)
    ]
    self._formula_ = builder.formula
    _assign_sd_priors(built, self.sd_prior)
    arguments["terms"] = _merge_terms(built, own_terms)
    if y is not None:
        self._formula_.outcome = None  # it may differ from y, so other methods need y too
    elif outcome is None:
        raise ValueError(
            "This estimator requires y to be passed, but the target y is None. Pass it, or name "
            "its column in `formula`, as in 'y ~ x'."
        )
    return self._formula_.read_outcome(frame, y), arguments


def has_outcome(model: RegressionEstimator, X: Any) -> bool:
    """Whether the formula names an outcome, and X has values of it."""
    if model.formula is None:
        return False
    frame = read_frame(X)
    outcome, _ = _parse_strings(model, list_terms(model.terms), tuple(frame.columns))
    return outcome is not None and all(
        label in frame.columns and frame[label].notna().any() for label in outcome.columns
    )


def _parse_strings(
    model: RegressionEstimator, own_terms: Sequence[Any], labels: tuple[str, ...]
) -> tuple[Expression | None, dict[str | None, syntax.Sum]]:
    """Return the outcome, and the right-hand sides by parameter; None is the main predictor."""
    strings = [model.formula] if isinstance(model.formula, str) else model.formula
    if not (isinstance(strings, list | tuple) and strings) or {*map(type, strings)} - {
        str,
        np.str_,
    }:
        raise TypeError(f"`formula` must be a string or a list of strings; got {model.formula!r}.")
    columns = [
        getattr(model, name, None) for name in {*SPECIAL_COLUMN_PARAMETERS, *model._row_inputs}
    ]
    columns += [x for term in own_terms for x in list_columns(getattr(term, "group", None))]
    positions = [x for x in columns if isinstance(x, int) and -len(labels) <= x < len(labels)]
    reserved = frozenset(
        [*(x for x in columns if isinstance(x, str)), *(labels[j] for j in positions)]
    )
    outcome, main = syntax.parse_formula(strings[0], labels, reserved)
    sums: dict[str | None, syntax.Sum] = {None: main}
    reserved = reserved.union(outcome.columns if outcome else (), main.list_reserved_columns())
    for text in strings[1:]:
        left, right = syntax.parse_formula(text, labels, reserved)
        if left is None or not left.is_column or left.label in sums:
            raise ValueError(
                f"`formula` {text!r} must start with a distribution parameter that no other "
                "string has, as in 'sigma ~ x'."
            )
        if not right.has_intercept or right.offsets:
            raise ValueError(
                f"`formula` {text!r} is invalid: only the first string takes `0 +` or offset()."
            )
        sums[left.label] = right
    return outcome, sums


class _Builder:
    """Evaluates each factor once, and collects the interactions of all predictors."""

    def __init__(self, frame: Any, outcome: Expression | None, sums: Iterable[syntax.Sum]) -> None:
        self.input, self.formula = frame, FittedFormula(list(frame.columns), outcome)
        self.labels: dict[Expression, list[str]] = {}  # of each factor's columns
        self.outputs: dict[str, Any] = {}
        operands: list[Expression] = []
        for each in sums:
            products = [*each.products, *(x for bar in each.bars for x in bar.slopes.products)]
            operands += [x for product in products if len(product) > 1 for x in product]
            products += [bar.group for bar in each.bars]
            products += [call.columns for call in each.smooths]
            for expression in itertools.chain(*products):
                self._add_factor(expression)
            for expression in each.offsets:
                self._evaluate(expression)
            self.formula.offsets += each.offsets
        if operands:
            features = [("formula", label) for x in operands for label in self.labels[x]]
            self.formula.operands = Columns.from_table(
                append_columns(frame, self.outputs), feature_columns=features, symmetric_coding=True
            )

    def _evaluate(self, expression: Expression) -> Any:
        outcome = self.formula.outcome
        if outcome and len(outcome.columns) == 1 and outcome.columns[0] in expression.columns:
            raise ValueError(
                f"`formula` has its outcome {outcome.columns[0]!r} among the predictors, in "
                f"{expression.label}. Remove that term."
            )
        result = self.formula.evaluate(expression, self.input)
        if not (expression.is_column or expression.is_categorized_column):
            self._check_rowwise(expression, label_outputs(expression, result))
        return result

    def _check_rowwise(self, expression: Expression, outputs: dict[str, Any]) -> None:
        """A row's value must not depend on other rows, or it would change with a prediction's."""
        first = next(iter(outputs.values()))
        order = first if isinstance(first, np.ndarray) else pd.factorize(first)[0]
        tolerance = 1e-9 * np.abs(order).max()
        for row in {int(order.argmin()), int(order.argmax())}:
            rows = slice(row, row + 1)
            result = self.formula.evaluate(expression, self.input.iloc[rows])
            result = result.values if isinstance(result, Categorized) else result
            actual, expected = np.asarray(result).ravel()[:1], np.asarray(first[rows])
            if first is order:
                is_equal = abs(actual[0] - expected[0]) <= tolerance
            else:
                is_equal = pd.Index(actual).equals(pd.Index(expected))
            if not is_equal:
                raise ValueError(
                    f"`formula`'s term {expression.label} depends on other rows, so it would "
                    "change at prediction. Use center() or scale(), or add it to `X` as a column."
                )

    def _add_factor(self, expression: Expression) -> None:
        if expression in self.labels:
            return
        result = self._evaluate(expression)
        outputs = {} if expression.is_column else label_outputs(expression, result)
        self.labels[expression] = list(outputs) or [expression.label]
        if isinstance(result, Categorized):
            outputs[expression.label] = categorical = _order_categories(expression, result)
            self.formula.categories[expression.label] = np.asarray(categorical.categories)
        if outputs:
            self.formula.factors.append(expression)
            self._register_labels(outputs, expression.columns)
            self.outputs |= outputs

    def _register_labels(self, labels: Iterable[str], sources: tuple[str, ...]) -> None:
        for label in labels:
            if label in self.input.columns:
                raise ValueError(f"`formula` derives a column {label!r}, which `X` has. Rename it.")
            self.formula.sources[label] = sources

    def _is_categorical(self, expression: Expression) -> bool:
        label = self.labels[expression][0]
        return is_categorical(self.input[label] if expression.is_column else self.outputs[label])

    def _code_products(self, products: Sequence[syntax.Product], has_intercept: bool) -> list[str]:
        """Return the columns' labels. A main effect stays one column, for the table reader."""
        factors = list(dict.fromkeys(itertools.chain(*products)))
        coding = [[(each, False) for each in product] for product in products]
        if any(self._is_categorical(x) for each in products if len(each) > 1 for x in each):
            indices = tuple(tuple(map(factors.index, product)) for product in products)
            kinds = tuple(map(self._is_categorical, factors))
            found = syntax.find_full_rank_coding(indices, kinds, has_intercept)
            coding = [[(factors[k], is_reduced) for k, is_reduced in each] for each in found]
        labels = []
        for each in coding:
            is_main = len(each) == 1 and (has_intercept or (each[0][0],) in products)
            labels += self.labels[each[0][0]] if is_main else self._add_interaction(each)
        return labels

    def _add_interaction(self, factors: Sequence[tuple[Expression, bool]]) -> list[str]:
        operands, indices = self.formula.operands, []
        assert operands is not None
        for expression, is_reduced in factors:
            sources = set(map(operands.labels.index, self.labels[expression]))
            indices.append([k for k, j in enumerate(operands.sources) if j in sources][is_reduced:])
        title = f"`formula`'s term {':'.join(each.label for each, _ in factors)}"
        size = math.prod(map(len, indices)) * max(len(self.input), 1000)
        check_size(size, title, "Use it in a group term, as in (1 | a:b).")
        # The first factor varies fastest, as in R.
        combinations = [list(each[::-1]) for each in itertools.product(*indices[::-1])]
        labels = [":".join(operands.names[k] for k in each) for each in combinations]
        self._register_labels(labels, tuple(x for each, _ in factors for x in each.columns))
        for label, each in zip(labels, combinations, strict=True):
            if self.formula.interactions.setdefault(label, each) != each:
                raise ValueError(f"`formula` derives two columns {label!r}. Rename those of `X`.")
        return labels

    def _get_label(self, expression: Expression) -> str:
        if len(labels := self.labels[expression]) > 1:
            raise ValueError(
                f"`formula`'s {expression.label} has {len(labels)} columns, but a smooth or a "
                "group takes one."
            )
        return labels[0]

    def build_terms(
        self, each: syntax.Sum, parameter: str | None, has_intercept: bool
    ) -> list[Any]:
        built: list[Any] = [Linear(self._code_products(each.products, has_intercept))]
        for bar in each.bars:
            group, intercept = tuple(map(self._get_label, bar.group)), bar.slopes.has_intercept
            slopes = self._code_products(bar.slopes.products, intercept)
            column = group if len(group) > 1 else group[0]
            built.append(GroupEffect(column, slopes, intercept, bar.is_correlated))
        for call in each.smooths:
            columns = list(map(self._get_label, call.columns))
            if call.function == "s":
                by = call.by and self._get_label(call.by)
                built.append(Spline(columns[0], by=by, **call.options))
            else:
                built.append(TensorSpline(columns, **call.options))
        return [replace(term, parameter=parameter) for term in built]


def _order_categories(expression: Expression, result: Categorized) -> pd.Categorical:
    categorical, first = pd.Categorical(result.values), result.first_levels
    levels = categorical.categories.tolist()
    if unknown := [level for level in first if level not in levels]:
        raise ValueError(
            f"`formula`'s term {expression.label} names the category {unknown[0]!r}, which is "
            f"not among {levels[:20]}."
        )
    order = dict.fromkeys([*map(levels.index, first), *range(len(levels))])
    return categorical.reorder_categories(categorical.categories[list(order)])


def _assign_sd_priors(built: Sequence[Any], sd_prior: Any) -> None:
    """Also number the terms that would share a name, as in (1 | g) + (0 + x | g)."""
    priors = {} if sd_prior is None else sd_prior
    if not isinstance(priors, Mapping):
        raise TypeError(f"`sd_prior` must be a dict from terms' names to priors; got {priors!r}.")
    names: list[str] = []
    for term in built:
        if isinstance(term, Linear):
            continue
        if isinstance(term, GroupEffect):
            default = resolve_name(term, ":".join(list_group_columns(term)))
        else:
            default = resolve_name(term, ":".join(list_smooth_columns(term)) + "_spline")
        candidates = itertools.chain([default], (f"{default}_{k}" for k in itertools.count(2)))
        term.name = next(name for name in candidates if name not in names)
        term.sd_prior = priors.get(term.name)
        names.append(term.name)
    for name in priors.keys() - names:
        raise ValueError(
            f"`sd_prior` has the key {name!r}, which names no term of `formula`. "
            + suggest_name(str(name), names)
        )


def _merge_terms(built: Sequence[Any], own_terms: Sequence[Any]) -> list[Any]:
    """A ``Linear`` in ``terms`` adds its columns to the formula's, and gives them all its prior."""
    columns = {term.parameter: term.columns for term in built if isinstance(term, Linear)}
    merged = [term for term in built if not isinstance(term, Linear)]
    for term in own_terms:
        if isinstance(term, Linear) and isinstance(term.parameter, str | None):
            listed = columns.pop(term.parameter, [])
            added = [column for column in list_columns(term.columns) if column not in listed]
            term = replace(term, columns=listed + added)
        merged.append(term)
    return [Linear(each, parameter=parameter) for parameter, each in columns.items()] + merged
