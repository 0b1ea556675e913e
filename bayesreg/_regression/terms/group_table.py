"""The table of a fitted model's group effects."""

from collections.abc import Sequence

import numpy as np
lazy import pandas as pd

from bayesreg._analysis.posterior import Posterior
from bayesreg._inputs.table import Columns
from bayesreg._regression.terms.group import GroupBasis
from bayesreg._regression.terms.group_prediction import split_effects


def select_bases(bases: Sequence[GroupBasis], name: str | None) -> list[GroupBasis]:
    if not (selected := [basis for basis in bases if name in (None, basis.name)]):
        names = [basis.name for basis in bases]
        raise ValueError(
            f"`name` must be one of the model's group terms, {names}; got {name!r}."
            if bases
            else "The model has no group effects. Add a GroupEffect to `terms`, or see `summary()`."
        )
    return selected


def tabulate_effects(
    bases: Sequence[GroupBasis], posterior: Posterior, schema: Columns, level: float, method: str
) -> pd.DataFrame:
    """By level, then by column if there are slopes, then by class; first by name for several."""
    tables = {}
    for basis in bases:
        draws = np.stack(split_effects(basis, posterior), axis=-1)
        draws = np.moveaxis(draws, 2, -1) if draws.ndim == 5 else draws
        effects = Posterior({"effect": draws.reshape(*draws.shape[:2], -1)})
        table = effects.credible_interval(level=level, method=method)
        for name in ("sd", "median", "mean"):
            table.insert(0, name, getattr(effects, name)("effect"))
        names = [schema.labels[schema.special_columns[key]] for key in basis.levels.keys]
        axes = [pd.DataFrame(dict(zip(names, basis.levels.list_columns(), strict=True)))]
        if len(bases) > 1:
            axes = [pd.DataFrame({"level": basis.levels.list_labels()})]
        if basis.slope_columns or any(other.slope_columns for other in bases):
            dims = posterior.dims.get(f"{basis.name}_slope")
            slopes = list(posterior.coords[dims[-1]]) if dims else []
            axes.append(pd.DataFrame({"term": ["intercept"] * basis.has_intercept + slopes}))
        if draws.ndim == 5:
            axes.append(pd.DataFrame({"class": list(posterior.coords["class"])}))
        rows = np.indices([len(axis) for axis in axes]).reshape(len(axes), -1)
        labels = [axis[c].iloc[r] for axis, r in zip(axes, rows, strict=True) for c in axis]
        index = pd.MultiIndex.from_arrays(labels) if len(labels) > 1 else pd.Index(labels[0])
        tables[basis.name] = table.set_axis(index)
    return pd.concat(tables, names=["name"]) if len(bases) > 1 else tables[bases[0].name]
