"""Validation of user-supplied arrays of draws."""

from typing import Any

import numpy as np
from numpy import ndarray


def read_draws(draws: Any, axis: int | tuple[int, int] | None, name: str = "`draws`") -> ndarray:
    """Return finite numbers or booleans as (chain, draw, ...), possibly a view of ``draws``."""
    values = np.ma.filled(draws.astype(float), np.nan) if np.ma.isMA(draws) else np.asarray(draws)
    if values.dtype.kind not in "biuf" or not values.ndim:
        raise TypeError(
            f"{name} must be an array of numbers; got {type(draws).__name__} of {values.dtype}."
        )
    if axis is None:
        axis = 0 if values.ndim == 1 else (0, 1)
        if values.ndim > 1 and values.shape[0] > values.shape[1]:
            raise ValueError(
                f"{name} has the shape {values.shape}, which as (chain, draw, ...) means more "
                "chains than draws. Pass `axis=0` if each row is a draw, or else `axis=(0, 1)`."
            )
    if np.shape(axis) not in ((), (2,)):
        raise ValueError(f"`axis` must be the draws' axis, or (chain, draw); got {axis!r}.")
    values = np.moveaxis(values, axis, range(np.size(axis)))
    values = values if np.ndim(axis) else values[None]
    if values.shape[0] * values.shape[1] < 2 or not values.size:
        raise ValueError(f"{name} must hold at least two draws; got the shape {np.shape(draws)}.")
    if not np.isfinite([values.min(), values.max()]).all():
        chain, draw = np.argwhere(~np.isfinite(values))[0, :2]
        raise ValueError(
            f"{name} must be finite; draw {draw} of chain {chain} has NaN or infinity. Check for a "
            "division by 0, or the log of a negative number."
        )
    return values


def check_quantiles(levels: Any, name: str) -> ndarray:
    values = np.asarray(levels)
    if values.dtype.kind not in "iuf" or not ((values >= 0) & (values <= 1)).all():
        raise ValueError(f"`{name}` must hold probabilities from 0 to 1, like 0.9; got {levels!r}.")
    return values.astype(float)
