"""Several models' parameters side by side."""

from typing import Any

lazy import pandas as pd

from bayesreg._base.model_selection import name_models, unwrap
lazy from bayesreg._analysis.report import build_report


def summarize_models(
    models: Any, name: Any = None, *, level: float = 0.95, exponentiate: bool = False
) -> pd.DataFrame:
    """Tabulate several models' parameters side by side.

    Parameters
    ----------
    models : dict or list
        Fitted estimators, or Pipelines or searches that end in one; a dict's keys name them.
    name : str or list of str, optional
        The parameters, or entries such as ``"coef[age]"``; by default those of each ``summary``.
    level : float, default=0.95
        The probability of the equal-tailed intervals.
    exponentiate : bool, default=False
        As in an estimator's ``summary``.

    Returns
    -------
    pandas.DataFrame
        A row for each entry, and the columns ``mean``, ``lower`` and ``upper`` under each model's
        name. They are NaN, and printed blank, where a model lacks the entry.
    """
    models = {key: unwrap(entry)[0] for key, entry in name_models(models, "models").items()}
    names = None if name is None else [name] if isinstance(name, str) else list(name)
    tables, notes, found = {}, dict[str, list[str]](), set[str]()
    for key, model in models.items():
        selected = names and [x for x in names if _has_entry(model.posterior_, x)]
        table = model.summary(selected, level=level, exponentiate=exponentiate)
        tables[key] = pd.DataFrame(table)[["mean", "lower", "upper"]]
        found.update(selected or ())
        for note in table.attrs["notes"]:
            notes.setdefault(note, []).append(str(key))
    for missing in set(names or ()) - found:
        raise KeyError(f"`name` has {missing!r}, which no model has. See their `summary()`.")
    joined = pd.concat(tables.values(), axis=1, keys=pd.Index(tables, tupleize_cols=False))
    parameters = joined.index.astype(str).str.partition("[", expand=False).str[0]
    joined = joined.iloc[pd.factorize(parameters)[0].argsort(kind="stable")]
    return build_report(joined, [f"{', '.join(keys)}: {note}" for note, keys in notes.items()])


def _has_entry(posterior: Any, name: str) -> bool:
    try:
        posterior[name]
    except KeyError:
        return False
    return True
