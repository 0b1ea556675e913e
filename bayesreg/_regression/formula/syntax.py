"""One formula string as a value: formulaic's parser, with lme4's bars and mgcv's smooths.

Import this module lazily: it imports formulaic.
"""

import ast
import functools
import itertools
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from formulaic import model_matrix
from formulaic.errors import FormulaicError
from formulaic.parser import DefaultOperatorResolver
from formulaic.parser.algos import tokenize, tokens_to_ast
from formulaic.parser.types import Factor, Operator, OrderedSet, Term, Token
lazy import pandas as pd

from bayesreg._regression.formula.expressions import Expression, parse_code, quote_label

# By function: the number of its columns, and its keyword arguments with their names in the term.
CALLS: dict[str, tuple[int, dict[str, str]]] = {
    "s": (1, {"k": "n_basis", "by": "by", "period": "period", "name": "name"}),
    "te": (2, {"k": "n_basis", "name": "name"}),
    "offset": (1, {}),
}
ZERO, ONE = (Term([Factor(digit, eval_method="literal")]) for digit in "01")

type Product = tuple[Expression, ...]


@dataclass(frozen=True)
class Call:
    """One of ``CALLS``."""

    function: str
    columns: Product
    by: Expression | None
    options: Mapping[str, Any]


@dataclass(frozen=True)
class Bar:
    """``(slopes | group)``, for one grouping factor."""

    slopes: Sum
    group: Product
    is_correlated: bool


@dataclass
class Sum:
    """The terms of a right-hand side. ``products`` has the columns of the smooths too."""

    has_intercept: bool = True
    products: list[Product] = field(default_factory=list)
    smooths: list[Call] = field(default_factory=list)
    offsets: list[Expression] = field(default_factory=list)
    bars: list[Bar] = field(default_factory=list)

    def list_reserved_columns(self) -> list[str]:
        """The columns that ``.`` leaves out: groups, offsets and cyclic columns."""
        cyclic = [call.columns for call in self.smooths if "period" in call.options]
        products = [*(bar.group for bar in self.bars), self.offsets, *cyclic]
        return [label for product in products for each in product for label in each.columns]


@functools.lru_cache(256)
def parse_formula(
    text: str, labels: tuple[str, ...], reserved: frozenset[str]
) -> tuple[Expression | None, Sum]:
    """Return both sides. ``.`` stands for the ``labels`` that are not ``reserved``."""
    parser = _Parser(text, dict.fromkeys(labels))
    left, right = parser.parse(labels[:1])
    if parser.has_dot:
        reserved = reserved.union(left.columns if left else (), right.list_reserved_columns())
        left, right = parser.parse([label for label in labels if label not in reserved])
    for each in parser.factors.values():  # those that are subtracted too
        if isinstance(each, Expression) and each != left:
            each.check_columns(parser.labels)
    return left, right


@functools.lru_cache(256)
def find_full_rank_coding(
    products: tuple[tuple[int, ...], ...], is_categorical: tuple[bool, ...], has_intercept: bool
) -> list[list[tuple[int, bool]]]:
    """Return products of factor indices, each with whether its reference category is dropped."""
    data = {f"f{k}": pd.Categorical([0, 1]) if x else [0, 1] for k, x in enumerate(is_categorical)}
    terms = [":".join(f"f{k}" for k in product) for product in products]
    formula = " + ".join([str(int(has_intercept)), *terms])
    structure = model_matrix(formula, pd.DataFrame(data), context={}).model_spec.structure
    scoped = (each.factors for term in structure for each in term.scoped_terms if each.factors)
    return [[(int(x.factor.expr[1:]), x.reduced) for x in factors] for factors in scoped]


class _Parser(DefaultOperatorResolver):
    """formulaic does the algebra on keys, and ``factors`` has what each key stands for."""

    def __init__(self, text: str, labels: Collection[str]) -> None:
        super().__init__()
        self.text, self.labels, self.has_dot = text, labels, False
        self.factors: dict[str, Expression | Call | list[Bar]] = {}
        self.dot_labels: Iterable[str] = ()

    @property
    def operators(self) -> list[Operator]:
        def build(symbol: str, precedence: int, function: Any, **options: Any) -> Operator:
            options = {"arity": 2, "associativity": "left"} | options
            return Operator(symbol, precedence=precedence, to_terms=function, **options)

        def is_in_parentheses(context: list[Any]) -> bool:
            return any(isinstance(each, Token) for each in context)

        prefix = {"arity": 1, "associativity": "right", "fixity": "prefix"}
        tilde = {"associativity": None, "structural": True, "accepts_context": lambda x: not x}
        bar = {"accepts_context": is_in_parentheses}
        return [
            *(x for x in super().operators if x.symbol in ("+", "*", "/", "in", ":")),
            build("~", -100, lambda left, right: (left, right), **tilde),
            build("~", -100, lambda right: right, **prefix | tilde),
            build("|", -50, lambda left, right: self._add_bars(left, "|", right), **bar),
            build("||", -50, lambda left, right: self._add_bars(left, "||", right), **bar),
            build("-", 100, _subtract_terms),
            build("-", 100, lambda right: _subtract_terms(OrderedSet(), right), **prefix),
            *(build(symbol, 500, self._expand_power) for symbol in ("**", "^")),
            build(".", 1000, self._expand_dot, arity=0, associativity=None, fixity="postfix"),
        ]

    def parse(self, dot_labels: Iterable[str]) -> tuple[Expression | None, Sum]:
        self.dot_labels = dot_labels
        try:
            tree = tokens_to_ast([self._read_token(token) for token in tokenize(self.text)], self)
            sides = None if tree is None else tree.to_terms(context={})
        except FormulaicError as error:
            message = re.sub(r"\x1b\[[\d;]*m", "", str(error))  # formulaic adds terminal colours
            raise ValueError(f"`formula` has a syntax error: {message}") from None
        except (AttributeError, TypeError) as error:  # formulaic's, for "(a]" or "(a - a) / b"
            raise self._build_error("has unmatched brackets, or an empty operand") from error
        if sides is None:
            raise self._build_error("is empty. Write '1' for the intercept alone")
        if not isinstance(sides, tuple):
            return None, self._build_sum(sides)
        left = [self.factors.get(x.expr) for term in sides[0] for x in term.factors]
        if len(left) != 1 or not isinstance(left[0], Expression):
            raise self._build_error("must have one name before ~. For arithmetic, write I(a / b)")
        return left[0], self._build_sum(sides[1])

    def _build_error(self, problem: str) -> ValueError:
        return ValueError(f"`formula` {self.text!r} {problem}.")

    def _read_token(self, token: Token) -> Token:
        if token.kind is Token.Kind.VALUE and token.token == ".":
            return token.copy_with_attrs(kind="operator")
        if token.kind is Token.Kind.NAME:
            return token.copy_with_attrs(token=self._add_column(token.token))
        if token.kind is not Token.Kind.PYTHON:
            return token
        node = parse_code(token.token)
        if isinstance(node, ast.Call) and ast.unparse(node.func) in CALLS:
            self.factors[key := ast.unparse(node)] = self._read_call(node)
        elif (expression := Expression.from_node(node, self.labels)).is_column:
            key = self._add_column(expression.label)
        else:
            self.factors[key := f"{{{expression.label}}}"] = expression
        return token.copy_with_attrs(token=key)

    def _add_column(self, label: str) -> str:
        self.factors[key := quote_label(label)] = Expression.from_column(label)
        return key

    def _read_call(self, node: ast.Call) -> Call:
        count, names = CALLS[function := ast.unparse(node.func)]
        if len(node.args) != count or not {x.arg for x in node.keywords} <= names.keys():
            raise ValueError(
                f"`formula`'s term {ast.unparse(node)} is invalid: {function}() takes {count} "
                f"column(s), and the keywords {list(names)}."
            )
        read = functools.partial(Expression.from_node, labels=self.labels)
        keywords = {names[str(x.arg)]: read(x.value) for x in node.keywords}
        by = keywords.pop("by", None)
        options = {name: each.evaluate_constant() for name, each in keywords.items()}
        options = {name: value for name, value in options.items() if value is not None}
        return Call(function, tuple(map(read, node.args)), by, options)

    def _expand_dot(self) -> OrderedSet[Term]:
        self.has_dot = True
        keys = map(self._add_column, self.dot_labels)
        return OrderedSet(Term([Factor(key, metadata={"is_dot": True})]) for key in keys)

    def _expand_power(self, terms: OrderedSet[Term], power: OrderedSet[Term]) -> OrderedSet[Term]:
        """formulaic's takes exponential time in the power, and accepts a ** 2 for a."""
        digits = "+".join(map(str, power))
        is_single = len(terms) == 1 and not next(iter(terms)).factors[0].metadata
        if not digits.isdecimal() or not int(digits) or is_single:
            raise self._build_error(
                "has a power that is not of the form (a + b) ** 2, which gives interactions. For "
                "a column's square, write I(a**2) or poly(a, 2)"
            )
        degrees = range(1, min(int(digits), len(terms)) + 1)
        subsets = (each for k in degrees for each in itertools.combinations(terms, k))
        return OrderedSet(functools.reduce(Term.__mul__, subset) for subset in subsets)

    def _add_bars(
        self, left: OrderedSet[Term], symbol: str, right: OrderedSet[Term]
    ) -> OrderedSet[Term]:
        key = f"({' + '.join(map(str, left))} {symbol} {' + '.join(map(str, right))})"
        slopes, groups = self._build_sum(left), self._build_sum(right)
        if not groups.products or any(x.smooths or x.offsets or x.bars for x in (slopes, groups)):
            raise self._build_error(
                f"has the invalid term {key}. Write (1 + x | g), with columns on both sides"
            )
        self.factors[key] = [Bar(slopes, group, symbol == "|") for group in groups.products]
        return OrderedSet([Term([Factor(key)])])

    def _build_sum(self, terms: Iterable[Term]) -> Sum:
        result = Sum()
        for term in terms:
            match [self.factors.get(x.expr) for x in term.factors if x.expr != "1"]:
                case _ if term in (ZERO, ONE):
                    result.has_intercept = term == ONE
                case [Call(function="offset") as call]:
                    result.offsets += call.columns
                case [Call() as call]:
                    result.smooths.append(call)
                    lines = () if "period" in call.options else call.columns
                    result.products += [(each,) for each in (*lines, call.by) if each]
                case [list() as bars]:
                    result.bars += bars
                case factors if all(isinstance(each, Expression) for each in factors):
                    result.products.append(tuple(factors))  # type: ignore[arg-type]
                case _:
                    raise self._build_error(
                        f"has the invalid term {term}. An interaction takes columns and their "
                        "transforms; for arithmetic, write I(2 * a), and for a curve in each "
                        "category, s(a, by=g)"
                    )
        distinct = {frozenset(product): product for product in result.products}
        result.products = sorted(distinct.values(), key=len)
        return result


def _subtract_terms(left: OrderedSet[Term], right: OrderedSet[Term]) -> OrderedSet[Term]:
    """The intercept is implicit, so ``- 1`` adds the term 0."""
    return (left - right) | OrderedSet([ZERO] if ONE in right else [])
