"""The zero-inflated Poisson family."""

from dataclasses import dataclass

from bayesreg._base.estimator import define_estimator
from bayesreg._families.poisson import PoissonFamily
from bayesreg._families.zero_part import ZeroPartFamily, ZeroPartRegression, predict_structural_zero
from bayesreg._regression.family import Family


@dataclass(frozen=True)
class ZeroInflatedPoissonFamily(ZeroPartFamily):
    @property
    def inner(self) -> Family:
        return PoissonFamily()


@define_estimator
class ZIPRegressor(ZeroPartRegression):
    """Zero-inflated Poisson regression.

    A row is a structural zero with the probability logistic(zero_intercept + Z @ zero_coef).
    Otherwise y ~ Poisson(exposure * exp(intercept + X @ coef)), which can be zero too.

    $sampler

    Parameters
    ----------
    $zero_part
    $exposure
    $predictor
    $terms
    $common

    Attributes
    ----------
    posterior_ : Posterior
        Draws of ``intercept``, ``coef``, ``zero_intercept`` and ``zero_coef``. Each part has
        coefficients for its own columns only.
    $means
    $attributes

    Examples
    --------
    >>> import numpy as np
    >>> from bayesreg import ZIPRegressor
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(2000, 1))
    >>> y = rng.poisson(np.exp(1.5 + 0.3 * X[:, 0])) * (rng.random(2000) > 0.3)
    >>> model = ZIPRegressor(zero_features=[], random_state=0).fit(X, y)
    >>> model.predict_structural_zero([[0.0]]).round(1)
    array([0.3])
    """

    predict_structural_zero = predict_structural_zero

    def _build_family(self) -> Family:
        return ZeroInflatedPoissonFamily()
