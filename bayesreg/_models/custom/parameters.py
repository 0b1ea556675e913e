"""The shapes and bounds of a custom model's parameters, and their unconstraining transform."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy import ndarray
from numpy.typing import ArrayLike
from scipy.special import expit, log_expit

from bayesreg._inputs.arguments import check_count
from bayesreg._inputs.saved import serializable


@serializable
@dataclass(frozen=True, eq=False)
class Parameter:
    """A parameter of a :class:`CustomModel`.

    Parameters
    ----------
    shape : int, "feature" or a tuple of them, default=()
        A scalar by default. "feature" is an axis with an entry for each column of ``X``.
    lower, upper : float or array-like, default=-inf and inf
        Its bounds, which it never reaches. They broadcast to ``shape``.
    start : float or array-like, optional
        Where the search for the mode begins. By default 0, or 1 inside a single bound, or midway
        between two; other magnitudes are then tried too, if needed.

    Examples
    --------
    >>> from bayesreg import Parameter
    >>> parameters = {"coef": Parameter("feature"), "sigma": Parameter(lower=0)}
    """

    shape: int | str | tuple[int | str, ...] = ()
    lower: ArrayLike = -math.inf
    upper: ArrayLike = math.inf
    start: ArrayLike | None = None


def as_read_only(array: ndarray) -> ndarray:
    view = array.view()
    view.flags.writeable = False
    return view


class ParameterLayout:
    """All parameters in one vector: logs for those with one bound, and logits for two."""

    def __init__(self, parameters: Any, n_features: int) -> None:
        if not isinstance(parameters, Mapping) or not parameters:
            raise TypeError(
                "`parameters` must be a dict from names to Parameter objects, such as "
                f"{{'sigma': Parameter(lower=0)}}; got {parameters!r}."
            )
        self.shapes: dict[str, tuple[int, ...]] = {}
        self.dims: dict[str, tuple[str, ...]] = {}
        self.slices: dict[str, slice] = {}
        self.dim = 0
        blocks = [self._add_parameter(*item, n_features) for item in parameters.items()]
        self.lower, self.upper, start = np.hstack(blocks)
        has_lower, has_upper = np.isfinite(self.lower), np.isfinite(self.upper)
        self.is_bounded, self.is_log = has_lower | has_upper, has_lower ^ has_upper
        self._log_indices = np.flatnonzero(self.is_log)
        self._logit_indices = np.flatnonzero(has_lower & has_upper)
        self._bound = np.where(has_lower, self.lower, self.upper)
        self._sign = np.where(has_lower, 1.0, -1.0)[self._log_indices]
        self._width = (self.upper - self.lower)[self._logit_indices]
        below = np.where(has_lower, start - self.lower, 1)
        log_ratio = np.log(below / np.where(has_upper, self.upper - start, 1))
        unconstrained = np.where(has_lower, log_ratio, np.where(has_upper, -log_ratio, start))
        self.start = np.where(np.isnan(start), 0, unconstrained)

    def _add_parameter(self, name: Any, parameter: Any, n_features: int) -> ndarray:
        """Assign a slice to a parameter, and return its lower bounds, upper bounds and start."""
        argument = f"parameters[{name!r}]"
        if not isinstance(name, str) or not isinstance(parameter, Parameter):
            raise TypeError(f"`{argument}` must be a Parameter with a str key; got {parameter!r}.")
        axes: Any = parameter.shape
        axes = axes if isinstance(axes, tuple | list) else (axes,)
        sizes = (n_features if axis == "feature" else axis for axis in axes)
        self.shapes[name] = shape = tuple(check_count(size, f"{argument}.shape") for size in sizes)
        self.dims[name] = tuple(
            "feature" if axis == "feature" and axis not in axes[:k] else f"{name}_dim_{k}"
            for k, axis in enumerate(axes)
        )
        self.slices[name] = slice(self.dim, self.dim + math.prod(shape))
        self.dim = self.slices[name].stop
        values = np.empty((3, *shape))
        try:
            values[0], values[1], values[2] = parameter.lower, parameter.upper, parameter.start
        except TypeError, ValueError:
            raise ValueError(
                f"`{argument}`: its bounds and start must be numbers, or arrays of shape {shape}."
            ) from None
        lower, upper, start = values
        if not (lower < upper).all():
            raise ValueError(f"`{argument}`: `lower` must be less than `upper`; got {parameter}.")
        if parameter.start is not None and not ((lower < start) & (start < upper)).all():
            raise ValueError(f"`{argument}`: `start` must lie inside the bounds; got {parameter}.")
        return values.reshape(3, -1)

    def constrain(self, points: ndarray) -> ndarray:
        """Return the parameter values at the unconstrained ``points`` (..., dim)."""
        logs, logits, values = self._log_indices, self._logit_indices, points.copy()
        if len(logs):
            values[..., logs] = self._bound[logs] + self._sign * np.exp(points[..., logs])
        if len(logits):
            # The distance to the nearer bound is precise at both bounds.
            distance = self._width * expit(-np.abs(points[..., logits]))
            above_lower, below_upper = self.lower[logits] + distance, self.upper[logits] - distance
            values[..., logits] = np.where(points[..., logits] < 0, above_lower, below_upper)
        return values

    def is_inside_bounds(self, values: ndarray) -> ndarray:
        """Whether each row of ``values`` is strictly inside the bounds, after rounding."""
        return ((self.lower < values) & (values < self.upper)).all(axis=1)

    def compute_log_jacobians(self, points: ndarray) -> ndarray:
        """Up to a constant."""
        total = points[:, self._log_indices].sum(axis=1)
        if len(self._logit_indices):
            logits = points[:, self._logit_indices]
            total += (log_expit(logits) + log_expit(-logits)).sum(axis=1)
        return total

    def transform_gradients(self, points: ndarray, gradients: ndarray) -> ndarray:
        """Apply the chain rule to ``gradients`` in the values, and add the log Jacobian's."""
        logs, logits, gradients = self._log_indices, self._logit_indices, gradients.copy()
        gradients[:, logs] = gradients[:, logs] * self._sign * np.exp(points[:, logs]) + 1
        if len(logits):
            up, down = expit(points[:, logits]), expit(-points[:, logits])
            gradients[:, logits] = gradients[:, logits] * self._width * up * down + down - up
        return gradients

    def split_by_name(self, values: ndarray, scalar_shape: tuple[int, ...] = ()) -> dict[str, Any]:
        """Return read-only views of ``values`` (..., dim); scalars get ``scalar_shape``."""
        values, batch = as_read_only(values), values.shape[:-1]
        return {
            name: values[..., self.slices[name]].reshape(batch + (shape or scalar_shape))[()]
            for name, shape in self.shapes.items()
        }

    def format_draw(self, values: ndarray) -> str:
        """Format one draw for an error message."""
        return ", ".join(
            f"{name}={np.array2string(np.asarray(value), precision=4, threshold=8)}"
            for name, value in self.split_by_name(values).items()
        )

    def format_entries(self, mask: ndarray) -> str:
        """Format the first five entries that ``mask`` (dim,) selects, for an error message."""
        entries = ((name, i) for name, shape in self.shapes.items() for i in np.ndindex(shape))
        labels = [f"`{name}{list(index) or ''}`" for name, index in entries]
        selected = [labels[k] for k in np.flatnonzero(mask)]
        return ", ".join(selected[:5]) + ", ..." * (len(selected) > 5)
