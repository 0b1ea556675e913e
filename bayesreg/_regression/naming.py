"""Collects a regression's draws under their keys in the posterior."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy import ndarray

MAX_COPIED_SIZE = 2**24  # a larger view stays a view, so that memory stays near that of the draws


def build_class_factor(copy_count: int) -> ndarray:
    """A factor of the correlations between contrasts of exchangeable classes with the last one."""
    return np.linalg.cholesky(0.5 + 0.5 * np.eye(copy_count))


@dataclass(frozen=True)
class ClassCoding:
    """How the copies of a multinomial's predictor map to its classes."""

    labels: Sequence[Any]
    order: ndarray  # the class of each copy; the last class has no copy, and eta = 0
    reference: int  # the class that is reported as zero

    def expand(self, values: ndarray) -> ndarray:
        """From (chain, draw, copy, ...) to (chain, draw, class, ...)."""
        expanded = np.zeros((*values.shape[:2], len(self.labels), *values.shape[3:]))
        expanded[:, :, self.order[:-1]] = values
        if self.order[-1] != self.reference:
            expanded -= expanded[:, :, [self.reference]]
        return expanded


class NamedDraws:
    def __init__(self) -> None:
        self.draws: dict[str, ndarray] = {}
        self.dims: dict[str, tuple[str, ...]] = {}
        self.coords: dict[str, Any] = {}

    def add(self, name: str, values: ndarray, axes: Mapping[str, Any] | None = None) -> None:
        """``values`` is (chain, draw, ...), and ``axes`` has the labels of each further axis."""
        if name in self.draws:
            raise ValueError(
                f"`terms` gives the key {name!r} in `posterior_` twice. Give a term another `name`."
            )
        # Contiguous, as after a pickle, so that sums round alike.
        self.draws[name] = values if values.size > MAX_COPIED_SIZE else np.ascontiguousarray(values)
        if axes:
            self.dims[name] = tuple(axes)
            self.coords |= axes

    def add_copies(
        self, name: str, values: ndarray, classes: ClassCoding | None, axes: Mapping[str, Any] = {}
    ) -> None:
        """``values`` is (chain, draw, copy, ...). Without ``classes`` there is one copy."""
        if classes is None:
            self.add(name, values[:, :, 0], axes)
        else:
            self.add(name, classes.expand(values), {"class": classes.labels, **axes})
