"""Checks on constructor and method arguments."""

from collections.abc import Collection, Iterable, Iterator
from inspect import isabstract
from numbers import Integral, Real
from typing import Any

import numpy as np

REGRESSION_PRIORS_HINT = " Only the regression estimators take bounds and priors by name."


def check_count(value: Any, name: str, minimum: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise ValueError(f"`{name}` must be an integer of at least {minimum}; got {value!r}.")
    return int(value)


def check_flag(value: Any, name: str) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"`{name}` must be True or False; got {value!r}.")
    return bool(value)


def check_level(value: Any) -> float:
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise ValueError(f"`level` must lie strictly between 0 and 1, like 0.95; got {value!r}.")
    return float(value)


def check_choice(value: Any, name: str, choices: Collection[Any]) -> Any:
    if not any(value is x or (isinstance(value, str) and value == x) for x in choices):
        raise ValueError(f"`{name}` must be one of {list(choices)}; got {value!r}.")
    return value


def check_prior[Kind](prior: Any, name: str, kind: type[Kind] | Any) -> Kind:
    """Return ``prior`` if it is an instance of ``kind``: a prior class or a tuple of them."""
    if not isinstance(prior, kind):
        allowed = sorted(_find_prior_names(kind if isinstance(kind, tuple) else [kind]))
        is_regression_only = name.endswith("coef_prior") and "TruncatedNormal" not in allowed
        raise TypeError(
            f"`{name}` must be None or an instance of {', '.join(allowed)} from "
            f"bayesreg.priors; got {prior!r}.{REGRESSION_PRIORS_HINT * is_regression_only}"
        )
    return prior


def _find_prior_names(kinds: Iterable[type]) -> Iterator[str]:
    for kind in kinds:
        if kind.__module__ == "bayesreg.priors" and not isabstract(kind):
            yield kind.__name__
        yield from _find_prior_names(kind.__subclasses__())
