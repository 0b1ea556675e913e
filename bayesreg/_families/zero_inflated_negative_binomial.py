"""The zero-inflated negative binomial family."""

from dataclasses import dataclass
from typing import Any

from bayesreg._base.estimator import define_estimator
from bayesreg._families.negative_binomial import NegativeBinomialFamily
from bayesreg._families.zero_part import ZeroPartFamily, ZeroPartRegression, predict_structural_zero
from bayesreg._regression.family import Family


@dataclass(frozen=True)
class ZeroInflatedNegativeBinomialFamily(ZeroPartFamily):
    @property
    def inner(self) -> Family:
        return NegativeBinomialFamily()


@define_estimator
class ZINBRegressor(ZeroPartRegression):
    """Zero-inflated negative binomial regression.

    A row is a structural zero with the probability logistic(zero_intercept + Z @ zero_coef).
    Otherwise y is a count, which can be zero too, with the mean
    m = exposure * exp(intercept + X @ coef) and the variance m + m^2 / shape. See :doc:`/amounts`.

    $sampler

    Parameters
    ----------
    shape_prior : prior on a positive parameter, optional
        The default is ``HalfCauchy(3)``, under which 1 / shape is flat near zero, the Poisson.
    $zero_part
    $exposure
    $predictor
    $terms
    $common

    Attributes
    ----------
    posterior_ : Posterior
        Draws of ``intercept``, ``coef``, ``zero_intercept``, ``zero_coef`` and ``shape``. Each part
        has coefficients for its own columns only.
    $means
    $attributes

    Examples
    --------
    >>> import numpy as np
    >>> from bayesreg import ZINBRegressor
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(2000, 1))
    >>> y = rng.poisson(rng.gamma(2, np.exp(2 + 0.3 * X[:, 0]))) * (rng.random(2000) > 0.3)
    >>> model = ZINBRegressor(zero_features=[], random_state=0).fit(X, y)
    >>> model.predict_structural_zero([[0.0]]).round(1), round(model.posterior_.mean("shape"))
    (array([0.3]), 2)
    """

    shape_prior: Any = None

    predict_structural_zero = predict_structural_zero

    def _build_family(self) -> Family:
        return ZeroInflatedNegativeBinomialFamily()
