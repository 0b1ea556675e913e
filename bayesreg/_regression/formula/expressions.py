"""A formula's factors: a column, or Python code on columns, such as ``log(a)``."""

import ast
import difflib
import functools
import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy import ndarray
lazy import pandas as pd
lazy from formulaic.transforms import TRANSFORMS
lazy from formulaic.transforms.contrasts import TreatmentContrasts

from bayesreg._inputs.categories import is_text
from bayesreg._inputs.saved import serializable
from bayesreg._inputs.table import NAN_HINT
from bayesreg._inputs.vectors import check_values, to_floats

NUMPY_FUNCTIONS = "abs ceil cos expm1 floor log1p maximum minimum round sin sqrt tanh where"
FORMULAIC_FUNCTIONS = "I Treatment bs cc center cr exp log log10 log2 poly scale standardize"
CONSTANTS = ("bool", "contr", "float", "int", "np", "pi", "str")  # a column of that name wins
KEYWORD_LABELS = "break|class|def|del|from|global|import|pass|raise|return|try|with|yield"

type States = dict[int, dict[str, Any]]  # what each stateful call, such as `scale`, has learned


@serializable
@dataclass(frozen=True)
class Expression:
    label: str  # of its column: the column's own, or the source text
    code: str  # in which `_0`, `_1`, ... stand for the columns, so that no label is evaluated
    columns: tuple[str, ...]

    @classmethod
    def from_column(cls, label: str) -> Expression:
        return cls(label, "_0", (label,))

    @classmethod
    def from_node(cls, node: ast.expr, labels: Collection[str]) -> Expression:
        """``node`` comes from ``parse_code``, and ``labels`` are those of X."""
        source, resolver = ast.unparse(node), _NameResolver(labels)
        code = ast.unparse(resolver.visit(parse_code(source)))
        columns = tuple(resolver.columns)
        return cls(columns[0] if code == "_0" else source, code, columns)

    @property
    def is_column(self) -> bool:
        return self.code == "_0"

    @property
    def is_categorized_column(self) -> bool:
        return self.code.startswith(("C(_0)", "C(_0,"))

    def check_columns(self, labels: Collection[str]) -> None:
        for column in self.columns:
            if column not in labels:
                term = "" if self.is_column else f"'s term {self.label}"
                raise ValueError(
                    f"`formula`{term} names the column {column!r}, which is not in `X`. "
                    + suggest_name(column, labels)
                )

    def evaluate(self, frame: Any, states: States) -> Any:
        """Return a Series, a matrix or a ``Categorized``. An empty ``states`` is filled in."""
        self.check_columns(frame.columns)
        if self.is_column:
            return frame[self.label]
        columns = [frame[label] for label in self.columns]
        if not self.is_categorized_column:
            columns = list(map(_read_operand, columns))
        variables = {f"_{k}": column for k, column in enumerate(columns)}
        variables["_states"] = learned = defaultdict(dict, states)
        result = self._run_code(variables)
        states |= learned
        if isinstance(result, Categorized):
            return Categorized(self._read_result(result.values, frame), result.first_levels)
        return self._read_result(result, frame)

    def evaluate_constant(self) -> Any:
        """The value of an option, such as ``period=2 * pi``."""
        if self.columns:
            raise ValueError(f"`formula` needs a constant, such as 12, in place of {self.label}.")
        return self._run_code({})

    def _run_code(self, variables: dict[str, Any]) -> Any:
        try:
            with np.errstate(all="ignore"):
                return eval(_compile_code(self.code), build_namespace() | variables)
        except Exception as error:
            raise ValueError(
                f"`formula`'s term {self.label} failed with {type(error).__name__}: {error}"
            ) from error

    def _read_result(self, result: Any, frame: Any) -> Any:
        result = getattr(result, "__wrapped__", result)  # formulaic's FactorValues is a proxy
        if isinstance(result, dict):
            result = np.column_stack(list(result.values()))
        if getattr(result, "ndim", 0) not in (1, 2) or len(result) != len(frame) or not result.size:
            raise ValueError(
                f"`formula`'s term {self.label} must give a value for each row of `X`; got "
                f"{type(result).__name__} of shape {getattr(result, 'shape', ())}."
            )
        if result.ndim == 2:
            return np.asarray(result)
        return pd.Series(getattr(result, "array", result), frame.index, copy=False)


@dataclass(frozen=True)
class Categorized:
    """The result of ``C``."""

    values: Any
    first_levels: list[Any]  # the categories that come first, in this order


def is_categorical(column: Any) -> bool:
    return column.ndim == 1 and (column.dtype.name == "category" or is_text(column))


def quote_label(label: str) -> str:
    return label if label.isidentifier() else f"`{label}`"


def suggest_name(name: str, candidates: Iterable[str]) -> str:
    by_lowercase = {candidate.lower(): candidate for candidate in candidates}
    if nearest := difflib.get_close_matches(name.lower(), by_lowercase, 1):
        return f"Did you mean {by_lowercase[nearest[0]]!r}?"
    return f"Choose from {list(by_lowercase.values())[:40]}."


def parse_code(source: str) -> ast.expr:
    """Parse Python in which backticks quote a label, and ``^`` is a power as in R.

    A quoted label becomes a Name whose id keeps the backticks, so that ``ast.unparse`` shows them.
    """
    quoted: dict[str, str] = {}

    def replace_token(match: re.Match[str]) -> str:
        if match[0][0] in "^'\"":
            return "**" if match[0] == "^" else match[0]
        if match[0] == "as.factor":  # R's name, in which `as` is Python's keyword
            return "factor"
        quoted[alias := f"_quoted_{len(quoted)}"] = match[0]
        return f" {alias} "

    pattern = r""""(\\.|[^"\\])*+"|'(\\.|[^'\\])*+'|`[^`]*+`|\^|"""
    pattern += rf"(?<![\w.])({KEYWORD_LABELS}|as\.factor)\b"
    try:
        node = ast.parse(re.sub(pattern, replace_token, source).strip(), mode="eval").body
    except SyntaxError as error:
        raise ValueError(
            f"`formula`'s term {source} is not valid Python: {error.msg}. Quote a label that has "
            "spaces or symbols in backticks."
        ) from None
    for child in ast.walk(node):
        if isinstance(child, ast.Name):
            child.id = quoted.get(child.id, child.id)
    return node


class _NameResolver(ast.NodeTransformer):
    """Replaces columns by their placeholders, and gives each stateful call its own state."""

    def __init__(self, labels: Collection[str]) -> None:
        self.labels, self.columns, self.state_count = labels, dict[str, str](), 0

    def _add_column(self, label: str) -> ast.Name:
        return ast.Name(self.columns.setdefault(label, f"_{len(self.columns)}"))

    def visit_Name(self, node: ast.Name) -> ast.AST:
        if node.id in CONSTANTS and node.id not in self.labels:
            return node
        return self._add_column(node.id.strip("`"))

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        label = ast.unparse(node)  # R's labels have dots, as in Sepal.Length
        return self._add_column(label) if label in self.labels else self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        if not isinstance(function := node.func, ast.Name):
            return self.generic_visit(node)
        function.id = "C" if function.id == "factor" else function.id  # R's name
        functions = {k: x for k, x in build_namespace().items() if k not in CONSTANTS}
        if function.id not in functions:
            raise ValueError(
                f"`formula` calls {function.id}() in {ast.unparse(node)}, which is not a function "
                f"of columns. {suggest_name(function.id, functions)} NumPy's are under `np.`, and "
                "s(), te() and offset() must be terms of their own."
            )
        node.args = [self.visit(argument) for argument in node.args]
        node.keywords = [self.visit(keyword) for keyword in node.keywords]
        if getattr(functions[function.id], "__is_stateful_transform__", False):
            node.keywords.append(ast.keyword("_state", ast.Name(f"_states[{self.state_count}]")))
            self.state_count += 1
        return node


@functools.lru_cache(1024)
def _compile_code(code: str) -> Any:
    return compile(code, "<formula>", "eval")


@functools.cache
def build_namespace() -> dict[str, Any]:
    namespace = {name: getattr(np, name) for name in [*NUMPY_FUNCTIONS.split(), "pi"]}
    namespace |= {name: TRANSFORMS[name] for name in [*FORMULAIC_FUNCTIONS.split(), "contr", "np"]}
    return namespace | {"C": _categorize, "cbind": _bind_columns, "Surv": _build_survival_bounds}


def _read_operand(column: Any) -> Any:
    """Convert numbers to float64, so that no integer overflows, and no comparison hides a NaN."""
    if column.dtype.kind in "mM" or is_categorical(column):
        return column
    values = to_floats(column, title := f"`X`'s column {column.name!r}")
    check_values(values == values, values, title, "complete", NAN_HINT)
    return pd.Series(values, column.index, copy=False)


def _categorize(values: Any, contrasts: Any = None, *, levels: Any = ()) -> Categorized:
    if getattr(values, "ndim", 0) != 1:
        raise ValueError("C() takes one column.")
    if contrasts is None or contrasts is TreatmentContrasts:
        return Categorized(values, list(levels))
    if type(contrasts) is not TreatmentContrasts:
        raise ValueError("only contr.treatment(base) is supported. See bayesreg.inspection.")
    base = [] if contrasts == TreatmentContrasts() else [contrasts.base]
    return Categorized(values, list(dict.fromkeys([*base, *levels])))


def _bind_columns(*columns: Any) -> ndarray:
    return np.column_stack(columns)


def _build_survival_bounds(time: Any, event: Any, *others: Any) -> ndarray:
    if others:
        raise ValueError(
            "Surv takes a time and an event. For start-stop rows, write Surv(stop, event), and "
            "name the column of starts in the estimator's `entry`."
        )
    if not np.isin(event, [0, 1]).all():
        raise ValueError("`event` must be 0 or 1. Compare it, as in Surv(time, status == 2).")
    return np.column_stack([time, np.where(event, time, np.inf)])
