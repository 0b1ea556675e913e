"""Wrappers that batch the calls of user functions and validate their results."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy import ndarray

from bayesreg._models.custom.parameters import ParameterLayout


class ResultError(ValueError):
    """A user function returned the wrong type or shape."""


@dataclass
class UserFunction:
    """Returns one value for each draw and row. Its first argument after the draws is X."""

    function: Callable[..., Any]
    name: str
    layout: ParameterLayout
    accepts_single: bool = True
    accepts_batch: bool = False

    def __call__(self, values: ndarray, *data: Any) -> ndarray:
        """Evaluate the draws ``values`` (m, dim), and return (m, ...)."""
        if not self.accepts_single:
            return self._call(values, data)
        if self.accepts_batch and len(values) > 1:
            # A branch that only some draws reach may be written for one draw.
            with suppress(RuntimeError, ResultError):
                return self._call(values, data)
        return np.array([self._call(draw, data) for draw in values])

    def infer_call_mode(self, probes: ndarray, *data: Any) -> None:
        """Set ``accepts_single`` and ``accepts_batch``, from the distinct draws ``probes``.

        A batch must reproduce the single-draw results: a function that is written for one draw may
        run on a batch without an error, and reduce over the draws.
        """
        try:
            single_results = np.array([self._call(draw, data) for draw in probes])
        except (RuntimeError, ResultError) as error:
            self.accepts_single = False
            try:
                single_results = np.concatenate([self._call(draw[None], data) for draw in probes])
            except RuntimeError, ResultError:
                raise error from error.__cause__
        try:
            self.accepts_batch = self._results_match(self._call(probes, data), single_results)
        except RuntimeError, ResultError:
            self.accepts_batch = False
        if not self.accepts_single and not self.accepts_batch:
            raise ValueError(
                f"`{self.name}` fails on a single draw, and its result for a batch differs from "
                "that for the same draws in batches of one. Check the axes of its sums."
            )

    def _results_match(self, batch: ndarray, single_results: ndarray) -> bool:
        return np.allclose(batch, single_results, rtol=1e-9, atol=1e-12, equal_nan=True)

    def _call(self, values: ndarray, data: tuple[Any, ...]) -> ndarray:
        batch = values.shape[:-1]
        try:
            result = self.function(self.layout.split_by_name(values, (1,) * len(batch)), *data)
        except Exception as error:
            draws = f"a batch of {len(values)} draws" if batch else self.layout.format_draw(values)
            raise RuntimeError(
                f"`{self.name}` raised {type(error).__name__}: {error} (called with {draws}). "
                "Its own traceback is above."
            ) from error
        return self._read_result(result, batch, data)

    def _to_floats(self, result: Any) -> ndarray:
        with suppress(ValueError):
            if (array := np.asarray(result)).dtype.kind in "biuf":
                return array.astype(float, copy=False)
        raise ResultError(f"`{self.name}` must return real numbers; got {result!r:.80}.")

    def _read_result(self, result: Any, batch: tuple[int, ...], data: tuple[Any, ...]) -> ndarray:
        result, shape = self._to_floats(result), (*batch, len(data[0]))
        if result.shape != shape:
            raise ResultError(
                f"`{self.name}` must return one value for each row, in the shape {shape}; got the "
                f"shape {result.shape}. Don't sum over the rows, and check what broadcasts."
            )
        return result


class UserPrior(UserFunction):
    """Returns a term or a tuple of terms. All their entries are summed, for each draw."""

    def _read_result(self, result: Any, batch: tuple[int, ...], data: tuple[Any, ...]) -> ndarray:
        total = np.zeros(batch)
        for term in map(self._to_floats, result if isinstance(result, tuple | list) else [result]):
            if term.shape[: len(batch)] != batch:
                raise ResultError(
                    f"`{self.name}` must keep a batch's {batch[0]} draws on the first axis of each "
                    f"term; got the shape {term.shape}."
                )
            total += term.reshape(*batch, -1).sum(axis=-1)
        return total


class UserGradient(UserFunction):
    """Returns a dict with an entry for each parameter, in that parameter's shape."""

    def _read_result(self, result: Any, batch: tuple[int, ...], data: tuple[Any, ...]) -> ndarray:
        shapes, out = self.layout.shapes, np.empty((*batch, self.layout.dim))
        if not isinstance(result, Mapping) or result.keys() != shapes.keys():
            raise ResultError(
                f"`{self.name}` must return a dict with the keys {list(shapes)}; "
                f"got {result!r:.80}."
            )
        for name, shape in shapes.items():
            gradient = self._to_floats(result[name])
            if gradient.shape not in (batch + shape, batch + (shape or (1,))):
                raise ResultError(
                    f"`{self.name}` must return the shape {batch + shape} for {name!r}; got the "
                    f"shape {gradient.shape}."
                )
            out[..., self.layout.slices[name]] = gradient.reshape(*batch, -1)
        return out


class UserSimulator(UserFunction):
    """Returns random values, so a batch that reuses one noise draw is undetectable."""

    def _results_match(self, batch: ndarray, single_results: ndarray) -> bool:
        return not self.accepts_single


def wrap_function(function: Any, name: str, layout: ParameterLayout, *mode: bool) -> UserFunction:
    """Wrap the argument ``name``. ``mode`` is ``accepts_single`` and ``accepts_batch``."""
    if not callable(function):
        raise TypeError(f"`{name}` must be a function; got {function!r}.")
    kinds = {"log_prior_fn": UserPrior, "simulate_fn": UserSimulator, "gradient_fn": UserGradient}
    return kinds.get(name, UserFunction)(function, name, layout, *mode)
