"""One term's contribution to its linear predictor."""

from typing import Any

import numpy as np
from numpy import ndarray

from bayesreg._analysis.posterior import Posterior
from bayesreg._base.model_selection import unwrap
from bayesreg._inputs.arguments import check_flag
from bayesreg._inputs.table import Table
from bayesreg._regression.predictive import LinearPredictor
from bayesreg._regression.terms.group_prediction import GroupPrediction
from bayesreg._regression.terms.smooth_basis import SmoothBasis
from bayesreg._regression.terms.smooth_prediction import add_smooth_columns
from bayesreg._runtime.limits import check_size


def partial_effect(model: Any, name: str, X: Any, *, center: bool = False) -> Posterior:
    """Compute one term's contribution to its linear predictor, at each row.

    A smooth includes its line, which is in ``coef``, and the coefficients of its ``by`` column. So
    the intercept, the terms and the other coefficients add up to the predictor.

    Parameters
    ----------
    model : estimator, Pipeline or search
        The fitted regression.
    name : str
        The term's name, such as ``"age_spline"``, or that of a group term.
    X : array-like of shape (n_samples, n_features)
        The rows. The effect of a level that ``fit`` did not see is drawn from its distribution.
    center : bool, default=False
        Whether to subtract each draw's mean over the rows. That removes the uncertainty that the
        term shares with the intercept, as plots of a curve do.

    Returns
    -------
    Posterior
        ``"effect"`` (row), on the scale of the link; for a multinomial (row, class).

    Examples
    --------
    >>> from bayesreg import BayesianLinearRegression, datasets
    >>> from bayesreg.inspection import partial_effect
    >>> crashes = datasets.load_mcycle()
    >>> model = BayesianLinearRegression(formula="accel ~ s(times)", random_state=0).fit(crashes)
    >>> effect = partial_effect(model, "times_spline", crashes, center=True)
    >>> round(crashes.times[effect.mean("effect").argmin()])
    21
    """
    model, X = unwrap(model, X)
    smooths, groups = (getattr(model, key, []) for key in ("_smooth_bases_", "_group_bases_"))
    if not (bases := [basis for basis in [*smooths, *groups] if basis.name == name]):
        names = [basis.name for basis in [*smooths, *groups]]
        raise ValueError(
            f"`name` must be one of the model's smooths and group terms, {names}; got {name!r}. "
            "For a column's linear effect, see `summary()` or `marginal_effects`."
        )
    (basis,), table, draw_count = bases, model._read_table(X), np.prod(model.posterior_.shape)
    check_size(int(draw_count) * table.n_rows, f"The draws of {table.n_rows:,} rows", "Pass fewer.")
    if isinstance(basis, SmoothBasis):
        copies = select_smooth(model, basis, table.to_dense())
        effect = np.array([each.coef @ each.X.T for each in copies])
    else:
        group = GroupPrediction.from_table(basis, model.posterior_, model._columns_, table, False)
        effect = np.zeros((basis.predictor + group.copy_count, draw_count, table.n_rows))
        group.add_seen_effects(effect, slice(None))
        group.add_sampled_effects(effect, slice(None), model._prediction_seed_)
        effect = effect[basis.predictor :]
    if check_flag(center, "center"):
        effect -= effect.mean(axis=2, keepdims=True)
    effect = expand_classes(model, effect)
    coords = {"row": list(range(table.n_rows) if table.index is None else table.index)}
    if effect.ndim == 3:
        coords["class"] = model.classes_.tolist()
    return Posterior({"effect": model._split_chains(effect)}, {"effect": tuple(coords)}, coords)


def select_smooth(model: Any, basis: SmoothBasis, values: ndarray) -> list[LinearPredictor]:
    """The smooth and its lines, for each copy of its predictor. ``values`` are coded columns."""
    has_line = basis.period is None and (basis.by_categories or not basis.by_columns)
    columns = [*(basis.columns if has_line else []), *basis.by_columns]
    masked = np.zeros_like(values)
    masked[:, columns] = values[:, columns]
    predictors = model._build_all_predictors(masked)
    add_smooth_columns(predictors, basis, model.posterior_, Table(values, {}, None, 0.0))
    return predictors if _is_multinomial(model) else [predictors[basis.predictor]]


def expand_classes(model: Any, effect: ndarray) -> ndarray:
    """From (copy, draw, row) to (draw, row), or (draw, row, class) against the reference class."""
    if not _is_multinomial(model):
        return effect[0]
    effect = np.stack([*effect, np.zeros_like(effect[0])], axis=-1)
    labels = model.classes_.tolist()
    return effect - effect[..., [-1 if model.reference is None else labels.index(model.reference)]]


def _is_multinomial(model: Any) -> bool:
    return "class" in model.posterior_.dims["coef"]
