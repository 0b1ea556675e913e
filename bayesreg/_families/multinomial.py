"""The multinomial family: any number of unordered classes."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self, cast

import numpy as np
from numpy import ndarray
from numpy.random import Generator

from bayesreg._analysis.distribution import Distribution
from bayesreg._base.estimator import define_estimator
from bayesreg._inputs.table import Table
from bayesreg._kernels.family import Kernel
from bayesreg._kernels.simd.families import multinomial
from bayesreg._regression.classification import ClassifierRegression
from bayesreg._regression.data import RegressionData
from bayesreg._regression.distributed.chunks import Data
from bayesreg._regression.family import Family, FamilyDefaults
from bayesreg._regression.links import LOGIT
from bayesreg._regression.model import RegressionModel
from bayesreg._regression.naming import ClassCoding
from bayesreg._regression.predictive import LinearPredictor

MAX_CLASS_COUNT = 200


@dataclass(frozen=True)
class CategoricalDistribution(Distribution):
    """Its mean and variance are those of each class's indicator; a draw is a class's index."""

    probabilities: ndarray  # (draw, row, class)
    is_discrete = True

    def mean(self) -> ndarray:
        return self.probabilities

    def variance(self) -> ndarray:
        return self.probabilities * (1 - self.probabilities)

    def cdf(self, y: ndarray) -> ndarray:
        raise ValueError(
            "Classes have no order, so a new observation has no interval or tail probability. "
            "Use `predict_proba`, or `predict_interval` with kind='mean'."
        )

    def sample(self, rng: Generator) -> ndarray:
        levels = rng.random((*self.probabilities.shape[:2], 1))
        return (self.probabilities[..., :-1].cumsum(axis=-1) <= levels).sum(axis=-1)


@dataclass(frozen=True)
class MultinomialFamily(Family):
    """Each class but the last has a copy of the linear predictor."""

    class_count: int

    link = LOGIT
    is_log_concave = True

    def build_kernel(self) -> Kernel:
        return multinomial.MultinomialKernel(self.class_count - 1)

    def build_distribution(
        self, eta: ndarray, log_parameters: ndarray, row_values: ndarray
    ) -> Distribution:
        odds = np.concatenate([eta, np.zeros_like(eta[:1])])
        odds -= odds.max(axis=0)
        np.exp(odds, out=odds)
        odds /= odds.sum(axis=0)
        return CategoricalDistribution(np.moveaxis(odds, 0, -1))

    def compute_log_constant(self, y: ndarray, response_statistics: ndarray) -> float:
        return 0.0

    def compute_defaults(self, data: Data, arguments: Mapping[str, Any]) -> FamilyDefaults:
        log_counts = np.log(data.sum(count_classes, self.class_count)[0] + 0.5)
        return FamilyDefaults(log_counts[:-1] - log_counts[-1], cast(float, LOGIT.prior_scale))

    def count_outcomes(self, y: ndarray, response_statistics: ndarray) -> ndarray:
        return y == np.arange(self.class_count)[:, None]

    def compute_balance(self, intercepts: ndarray) -> float:
        classes = self.build_distribution(intercepts[:, None, None], np.empty(0), np.ones(1))
        # Among many classes each is a rare event, whose estimates are hardly inflated.
        return classes.variance().sum() * 3 * self.class_count / (self.class_count**2 - 1)


@define_estimator
class MultinomialLogit(ClassifierRegression):
    """Softmax regression: class k has a probability proportional to exp(eta[k]).

    Here eta[k] = intercept[k] + X @ coef[k], and the reference class has eta = 0. The default
    priors treat all classes alike, so neither their names nor the reference change a prediction.
    A prior that you give holds independently for each class other than the reference. Predictive
    draws are positions in ``classes_``.

    $sampler

    Parameters
    ----------
    reference : label, optional
        The class against which the others are reported; by default the last of ``classes_``.
    $predictor
    $terms
    $common

    Attributes
    ----------
    posterior_ : Posterior
        Draws of ``intercept`` (n_classes) and ``coef`` (n_classes, n_features).
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    $means
    $attributes

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from bayesreg import MultinomialLogit
    >>> X, y = load_iris(return_X_y=True)
    >>> MultinomialLogit(random_state=0).fit(X, y).predict(X[[0, 50, 100]])
    array([0, 1, 2])
    """

    reference: Any = None

    def _build_family(self) -> Family:
        return MultinomialFamily(len(self.classes_))

    def _bound_fit_size(self, row_count: float, column_count: int) -> tuple[int, float]:
        return column_count, row_count * super()._bound_fit_size(row_count, column_count)[1]

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Draw from the posterior.

        $parameters_fit_X
        y : array-like of shape (n_samples,)
            The labels.
        $sample_weight

        $returns_self
        """
        return self._fit(X, y, sample_weight=sample_weight)

    def _fit_classes(self, labels: ndarray) -> ndarray:
        codes = super()._fit_classes(labels)
        if len(self.classes_) > MAX_CLASS_COUNT:
            raise ValueError(
                f"`y` has {len(self.classes_):,} classes; the limit is {MAX_CLASS_COUNT}. Merge "
                "the rare ones, or use a regressor if `y` is a quantity."
            )
        self._class_order = np.argsort(np.unique(codes, return_index=True)[1])
        return codes

    def _specify_model(self, table: Table, data: Data) -> RegressionModel:
        labels = self.classes_.tolist()
        if self.reference is not None and self.reference not in labels:
            raise ValueError(f"`reference` must be one of {labels}; got {self.reference!r}.")
        reference = len(labels) - 1 if self.reference is None else labels.index(self.reference)
        # The sampler takes the classes in their order in the data, which renaming doesn't change.
        order = self.__dict__.pop("_class_order")
        if self.coef_prior is not None or self.intercept_prior is not None:
            order = np.append(order[order != reference], reference)
        model = super()._specify_model(table, data.derive(recode_classes, np.argsort(order)))
        spec = replace(model.predictors[0], classes=ClassCoding(labels, order, reference))
        return replace(model, predictors=[spec], checksum=data.compute_checksum())

    def _build_linear_predictors(self, X: Any) -> list[LinearPredictor]:
        X, intercept, coef = super()._build_linear_predictors(X)[0]
        return [
            LinearPredictor(X, intercept[:, k] - intercept[:, -1], coef[:, k] - coef[:, -1])
            for k in range(len(self.classes_) - 1)
        ]


def recode_classes(data: RegressionData, codes: ndarray) -> RegressionData:
    return replace(data, y=codes[data.y.astype(int)].astype(float))


def count_classes(data: RegressionData, class_count: int) -> tuple[ndarray]:
    return (np.bincount(data.y.astype(int), data.weights, class_count),)
