"""Draws in ArviZ's format."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy import ndarray
lazy import arviz


def build_data_tree(posterior: Any, observations: Mapping[str, ndarray], rows: Any = ()) -> Any:
    """An xarray ``DataTree`` of the posterior, and of groups that each hold one array ``y``."""
    outcome_name = "y"
    while outcome_name in posterior:
        outcome_name += "_"
    groups = {"posterior": posterior} | {key: {outcome_name: x} for key, x in observations.items()}
    dims = posterior.dims | ({outcome_name: ("row",)} if observations else {})
    coords = posterior.coords | ({"row": rows} if observations else {})
    names: dict[str, list[str]] = {}
    labels = {}
    for variable, axes in dims.items():
        names[variable] = []
        for axis in axes:
            name = axis  # xarray can't tell an axis from another, or a variable, of the same name
            while name in (*names[variable], *dims, "chain", "draw"):
                name += "_"
            names[variable].append(name)
            values = list(coords[axis])
            is_scalar = all(np.isscalar(x) or hasattr(x, "strftime") for x in values)
            labels[name] = values if is_scalar else [str(x) for x in values]
    copies = {key: {k: np.array(x) for k, x in groups[key].items() if x.size} for key in groups}
    return arviz.from_dict(copies, coords=labels, dims=names)
