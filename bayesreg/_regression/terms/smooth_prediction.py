"""A smooth term's contribution to the linear predictor of new rows."""

import numpy as np

from bayesreg._analysis.posterior import Posterior
from bayesreg._inputs.table import Table
from bayesreg._regression.data import to_dense
from bayesreg._regression.predictive import LinearPredictor
from bayesreg._regression.terms.smooth_basis import SmoothBasis


def add_smooth_columns(
    predictors: list[LinearPredictor], basis: SmoothBasis, posterior: Posterior, table: Table
) -> None:
    """Extend its predictor in place. A class's predictor is against the last class."""
    design, coef = basis.build_design(table.to_dense()), posterior.stacked(f"{basis.name}_coef")
    copies = [coef] if coef.ndim == 2 else (coef[:, :-1] - coef[:, -1:]).swapaxes(0, 1)
    for index, values in enumerate(copies, basis.predictor):
        X, intercept, own = predictors[index]
        X = np.hstack([to_dense(X), design])
        predictors[index] = LinearPredictor(X, intercept, np.hstack([own, values]))
