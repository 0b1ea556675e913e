"""Functions that interpret and check a fitted model.

As in :mod:`sklearn.inspection`, they take an estimator or a Pipeline that ends in one. They change
the columns that you pass, so interactions, polynomials and splines follow. See :doc:`/inspection`.
"""

from bayesreg._analysis.kfold import KFoldResult
from bayesreg.inspection._cross_validation import kfold, stacking_weights
from bayesreg.inspection._marginal import contrasts, marginal_effects, marginal_means
from bayesreg.inspection._partial_effect import partial_effect
from bayesreg.inspection._residuals import quantile_residuals
from bayesreg.inspection._sensitivity import prior_sensitivity
from bayesreg.inspection._table import summarize_models
from bayesreg.inspection._variance import variance_components

__all__ = [
    "KFoldResult",
    "contrasts",
    "kfold",
    "marginal_effects",
    "marginal_means",
    "partial_effect",
    "prior_sensitivity",
    "quantile_residuals",
    "stacking_weights",
    "summarize_models",
    "variance_components",
]
