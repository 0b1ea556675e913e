"""The normal family: linear regression, with or without group effects."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy import ndarray

from bayesreg._analysis.distribution import Normal
from bayesreg._base.estimator import define_estimator
from bayesreg._families.continuous import ContinuousRegression, LocationScaleFamily
from bayesreg._inputs.table import Table
from bayesreg._inputs.vectors import check_values
from bayesreg._kernels.family import Kernel
from bayesreg._kernels.simd.families import gaussian
from bayesreg._regression.auxiliary import compute_sigma_floor
from bayesreg._regression.data import RowInputs
from bayesreg._regression.distributed.chunks import Data
from bayesreg._regression.family import Family, FamilyDefaults
from bayesreg._regression.terms.specification import build_preset_terms


@dataclass(frozen=True)
class GaussianFamily(LocationScaleFamily):
    is_gaussian = True

    def build_kernel(self) -> Kernel:
        return gaussian.GaussianKernel(1, 1)

    def build_distribution(
        self, eta: ndarray, log_parameters: ndarray, row_values: ndarray
    ) -> Normal:
        return Normal(eta[0], np.exp(log_parameters[0]))

    def estimate_location_scale(
        self, data: Data, mean: float, sd: float, arguments: Mapping[str, Any]
    ) -> tuple[float, float, float]:
        return mean, sd, compute_sigma_floor(mean, sd)


@dataclass(frozen=True)
class KnownNoiseFamily(GaussianFamily):
    """Each row's noise sd is known, and is its response statistic."""

    @property
    def auxiliary_names(self) -> tuple[str, ...]:
        return ()

    def build_distribution(
        self, eta: ndarray, log_parameters: ndarray, row_values: ndarray
    ) -> Normal:
        return Normal(eta[0], row_values)

    def compute_response_statistics(self, y: ndarray, row_values: ndarray | None) -> ndarray:
        assert row_values is not None
        return row_values

    def compute_log_density(
        self, y: ndarray, response_statistics: ndarray, eta: ndarray, log_parameters: ndarray
    ) -> ndarray:
        return Normal(eta[:, 0], response_statistics).log_density(y)

    def compute_defaults(
        self, data: Any, arguments: Mapping[str, Any], moments: tuple[float, float] | None = None
    ) -> FamilyDefaults:
        if arguments["sigma_prior"] is not None:
            raise ValueError("With `y_sd` there is no sigma. Leave `sigma_prior` as None.")
        mean, sd = data.compute_mean_and_sd()
        # The groups may differ by more than these outcomes happen to.
        sd = max(sd, np.average(data.response_statistics**-2, weights=data.weights) ** -0.5)
        return replace(super().compute_defaults(data, arguments, (mean, sd)), auxiliary=())


@define_estimator
class BayesianLinearRegression(ContinuousRegression):
    """Linear regression: y ~ Normal(eta, sigma), with eta = intercept + X @ coef.

    Under normal priors, sigma is drawn from its marginal posterior and the coefficients exactly
    given it, so the draws are all but independent. X may have more columns than rows.

    Parameters
    ----------
    $predictor
    $terms
    $sigma_prior
    $common

    Attributes
    ----------
    posterior_ : Posterior
        Draws of ``intercept``, ``coef`` (n_features) and ``sigma``.
    $means
    $attributes

    Examples
    --------
    >>> import numpy as np
    >>> from bayesreg import BayesianLinearRegression
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(5000, 2))
    >>> y = X @ [2.0, -1.0] + rng.normal(size=5000)
    >>> BayesianLinearRegression(random_state=0).fit(X, y).coef_.round(1)
    array([ 2., -1.])
    """

    sigma_prior: Any = None

    def _build_family(self) -> Family:
        return GaussianFamily()


@define_estimator
class MultilevelNormal(ContinuousRegression):
    """Partial pooling: y ~ Normal(intercept + X @ coef + group_effect[group], sigma).

    The effects are Normal(0, group_sd), and ``slopes`` lets coefficients vary by group as well.
    The noise has the sd ``sigma``, which is in ``posterior_`` too, unless ``y_sd`` gives each
    row's. Otherwise it is :class:`BayesianLinearRegression` with one group term in front of
    ``terms``; see :doc:`/groups`.

    Every method that predicts takes ``average_group=True``, for effects of zero.

    Parameters
    ----------
    $groups
    y_sd : str or int, optional
        The column of X that holds each row's known noise sd, if ``fit`` doesn't get it.
    $predictor
    $terms
    $sigma_prior
    $common

    Attributes
    ----------
    $group_attributes
    $means
    $attributes

    Examples
    --------
    >>> from bayesreg import MultilevelNormal
    >>> schools = [[name] for name in "ABCDEFGH"]
    >>> effect, sd = [28, 8, -3, 7, -1, 1, 18, 12], [15, 10, 16, 11, 9, 11, 10, 18]
    >>> model = MultilevelNormal(group=0, random_state=0).fit(schools, effect, y_sd=sd)
    >>> model.predict([["A"], ["a new school"]]).round(-1)
    array([10., 10.])
    """

    group: str | int | None = None
    slopes: Any = None
    group_sd_prior: Any = None
    group_corr_prior: Any = None
    y_sd: str | int | None = None
    sigma_prior: Any = None

    _row_input_name = "y_sd"
    _get_preset_terms = build_preset_terms

    def _build_family(self) -> Family:
        return KnownNoiseFamily() if self._has_row_input_ else GaussianFamily()

    def _read_inputs(self, table: Table, values: Any) -> RowInputs:
        y_sd = self._read_row_input(table, "y_sd", values)
        if y_sd is None:
            return RowInputs(missing_name="y_sd" if self._has_row_input_ else None)
        if not self._has_row_input_:
            raise ValueError("The model was fitted without `y_sd`, and has a sigma. Leave it out.")
        check_values(y_sd > 1e-100, y_sd, "`y_sd`", "positive", "Correct or drop that row.")
        return RowInputs(family_values=y_sd)

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, y_sd: Any = None) -> Self:
        """Draw from the posterior.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The group labels and any predictors. Other categorical columns are dummy-coded.
        y : array-like of shape (n_samples,)
            The outcome.
        $sample_weight
        y_sd : array-like of shape (n_samples,), optional
            Each row's known noise sd, as in a meta-analysis.

        $returns_self
        """
        return self._fit(X, y, sample_weight=sample_weight, y_sd=y_sd)

    def predict(
        self, X: Any, return_std: bool = False, *, y_sd: Any = None, average_group: bool = False
    ) -> Any:
        """Predict the posterior mean of the outcome.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows. Their groups may be new.
        return_std : bool, default=False
            Whether to return the sd of a new observation too.
        y_sd : float or array-like of shape (n_samples,), optional
            Each row's noise sd. ``return_std`` requires it if ``fit`` got one.
        $average_group

        $returns_mean_and_sd
        """
        return self._predict(X, return_std, y_sd=y_sd, average_group=average_group)
