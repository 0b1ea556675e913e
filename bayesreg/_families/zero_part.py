"""What zero-inflated and hurdle models share: a logistic regression for the zeros."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self, cast

import numpy as np
from numpy import ndarray
from numpy.random import Generator
from sklearn.utils.validation import check_is_fitted

from bayesreg._analysis.distribution import Distribution
from bayesreg._base.estimator import define_estimator
from bayesreg._families.binomial import LogitFamily
from bayesreg._families.counts import CountRegression
from bayesreg._inputs.table import Table
from bayesreg._kernels.family import Kernel
from bayesreg._kernels.simd import arrays
from bayesreg._kernels.simd.families import zero_part
from bayesreg._regression.data import RowInputs
from bayesreg._regression.distributed.chunks import Data
from bayesreg._regression.distributed.prediction import dispatch_dask
from bayesreg._regression.family import Family, FamilyDefaults
from bayesreg._regression.links import LOG, LOGIT
from bayesreg._regression.model import Features, RegressionModel, build_predictor_spec
from bayesreg._regression.predictive import LinearPredictor
from bayesreg._regression.terms.specification import Terms, list_columns


@dataclass(frozen=True)
class ZeroMixture(Distribution):
    """Zero with the probability ``zero_weight``, and otherwise a draw from ``inner``."""

    inner: Distribution
    zero_weight: ndarray

    def mean(self) -> ndarray:
        return (1 - self.zero_weight) * self.inner.mean()

    def variance(self) -> ndarray:
        between = self.zero_weight * self.inner.mean() ** 2
        return (1 - self.zero_weight) * (self.inner.variance() + between)

    def winsorize(self) -> Self:
        return replace(self, inner=self.inner.winsorize())

    def cdf(self, y: ndarray) -> ndarray:
        return self.zero_weight * (y >= 0) + (1 - self.zero_weight) * self.inner.cdf(y)

    def sample(self, rng: Generator) -> ndarray:
        values = self.inner.sample(rng)
        return values * (rng.random(values.shape) >= self.zero_weight)


class DiscreteZeroMixture(ZeroMixture):
    is_discrete = True


class ContinuousZeroMixture(ZeroMixture):
    is_positive = True

    def cdf_below(self, y: ndarray) -> ndarray:
        return self.cdf(y) * (y > 0)


class ZeroPartFamily(Family):
    """Zeros, whose log odds are the second predictor, mixed with the ``inner`` family."""

    link = LOG
    predictor_names = ("", "zero")
    excludes_zero = False  # whether ``inner`` is never zero

    @property
    @abstractmethod
    def inner(self) -> Family: ...

    @property
    def auxiliary_names(self) -> tuple[str, ...]:
        return self.inner.auxiliary_names

    def build_kernel(self) -> Kernel:
        return zero_part.ZeroPartKernel(self.inner.build_kernel(), self.excludes_zero)

    def build_distribution(
        self, eta: ndarray, log_parameters: ndarray, row_values: ndarray
    ) -> Distribution:
        inner = self.inner.build_distribution(eta[:1], log_parameters, row_values)
        mixture = DiscreteZeroMixture if inner.is_discrete else ContinuousZeroMixture
        return mixture(inner, arrays.expit(eta[1]))

    def compute_response_statistics(self, y: ndarray, row_values: ndarray | None) -> ndarray:
        return np.log(y + (y == 0))

    def compute_log_constant(self, y: ndarray, response_statistics: ndarray) -> ndarray:
        return (y > 0) * self.inner.compute_log_constant(y, response_statistics)

    def compute_defaults(self, data: Data, arguments: Mapping[str, Any]) -> FamilyDefaults:
        return self.inner.compute_defaults(data, arguments)

    def estimate_eta(self, total: Any, exposure: Any) -> Any:
        return self.inner.estimate_eta(total, exposure)

    def count_outcomes(self, y: ndarray, response_statistics: ndarray) -> ndarray:
        return self.inner.count_outcomes(y, response_statistics)


@define_estimator
class ZeroPartRegression(CountRegression):
    """Selects the columns and priors of a ``ZeroPartFamily``'s two predictors."""

    count_features: Any = None
    zero_features: Any = None
    zero_intercept_prior: Any = None
    zero_coef_prior: Any = None

    _full_coding_count = np.inf

    def _list_feature_columns(self) -> list[tuple[str, Any]] | None:
        columns = super()._list_feature_columns()
        zero_columns = [("zero_features", x) for x in list_columns(self.zero_features)]
        return None if columns is None else columns + zero_columns

    def _select_coef_columns(self, terms: Terms) -> list[int] | None:
        return terms.select_columns(
            self._columns_, None, self.count_features, "count_features", self.fit_intercept
        )

    def _select_zero_columns(self, terms: Terms, data: Data) -> list[int] | None:
        return terms.select_columns(self._columns_, "zero", self.zero_features, "zero_features")

    def _compute_zero_intercept_prior(self, data: Data) -> tuple[float, float]:
        """The default's mean and sd."""
        return 0.0, 2.5

    def _specify_model(self, table: Table, data: Data) -> RegressionModel:
        model = super()._specify_model(table, data)
        schema, terms = self._columns_, self._read_terms()
        self._zero_columns_ = self._select_zero_columns(terms, data)
        features = Features.select(schema, table, self._zero_columns_)
        mean, sd = self._compute_zero_intercept_prior(data)
        defaults = FamilyDefaults(np.array([mean]), cast(float, LOGIT.prior_scale))
        arguments = terms.merge_priors(vars(self), "zero")
        zero = build_predictor_spec(LogitFamily(), defaults, features, arguments, "zero_")
        zero = replace(zero, count_outcomes=_count_zeros, intercept_sd=sd / defaults.prior_scale)
        return replace(model, predictors=[*model.predictors, zero])

    def _build_linear_predictors(self, X: Any) -> list[LinearPredictor]:
        draws = map(self.posterior_.stacked, ["zero_intercept", "zero_coef"])
        return [
            *super()._build_linear_predictors(X),
            LinearPredictor(X[:, self._zero_columns_], *draws),
        ]

    def _predict_zero_weight(self, X: Any) -> ndarray:
        check_is_fitted(self)
        whole = self._assemble_predictive(self._read_table(X), RowInputs(), average_group=False)
        predictive = whole.select_predictor(1, LogitFamily())
        predictive.n_threads = self._get_thread_count()
        return predictive.mean()


@dispatch_dask
def predict_structural_zero(self: ZeroPartRegression, X: Any) -> ndarray:
    """Give the probability that a row is a structural zero, before its count is seen.

    $parameters_X

    Returns
    -------
    ndarray of shape (n_samples,)
        The probability, averaged over the posterior.
    """
    return self._predict_zero_weight(X)


def _count_zeros(y: ndarray, response_statistics: ndarray) -> ndarray:
    return np.array([y == 0, y > 0])
