"""Draws of new rows, with new factor scores, under a factor model's priors."""

from typing import Any

from numpy import ndarray
from sklearn.base import clone

from bayesreg._inference.context import SamplerContext
from bayesreg._inference.prior_draws import draw_values
from bayesreg._runtime.limits import check_size
lazy from bayesreg._models.factor.estimator import FactorAnalysis


def sample_prior(
    self: FactorAnalysis, X: Any, y: Any, row_inputs: dict[str, Any], context: SamplerContext
) -> ndarray:
    """Before ``fit``, the default priors follow ``X``."""
    if row_inputs:
        raise TypeError(f"{type(self).__name__} takes no argument `{min(row_inputs)}` here.")
    model = self if hasattr(self, "priors_") else clone(self)
    priors = self.priors_ if model is self else model._build_model(X, None).priors
    (n, p), k = model._read_table(X).values.shape, model.n_components_
    count, rng = context.n_chains * context.n_draws, context.rng
    check_size(count * n * p, f"{count:,} draws of {n:,} rows", "Pass fewer rows.", copies=3)
    # Broadcasting validates the priors of an estimator that is not fitted.
    shapes = {"mean_prior": (p,), "loadings_prior": (k, p), "noise_sd_prior": (p,)}
    for name, shape in shapes.items():
        for key in vars(priors[name]):
            priors[name]._read_array(key, shape, name, positive=key != "loc")
    mean, loadings, noise_sd = (
        draw_values(priors[name], rng, (count, *shape)) for name, shape in shapes.items()
    )
    common = mean[:, None] + rng.standard_normal((count, n, k)) @ loadings
    return rng.normal(common, noise_sd[:, None])
