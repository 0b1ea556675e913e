"""The binomial families: two classes, or successes out of trials."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy import ndarray
from numpy.random import Generator
from scipy import special

from bayesreg._analysis.distribution import Distribution
from bayesreg._analysis.predictive import Predictive
from bayesreg._base.estimator import define_estimator
from bayesreg._families.cdfs import compute_beta_cdf
from bayesreg._inputs.table import Table
from bayesreg._inputs.vectors import check_values, read_counts, read_weights
from bayesreg._kernels.family import Kernel
from bayesreg._kernels.simd import arrays
from bayesreg._kernels.simd.families import logit, probit
from bayesreg._regression.approximations.likelihood_bounds import SmoothFamily
from bayesreg._regression.classification import ClassifierRegression
from bayesreg._regression.data import RowInputs
from bayesreg._regression.estimator import RegressionEstimator
from bayesreg._regression.family import Family
from bayesreg._regression.links import LOGIT, PROBIT
from bayesreg._regression.terms.specification import build_preset_terms


@dataclass(frozen=True)
class BinomialDistribution(Distribution):
    probability: ndarray
    trials: ndarray
    is_discrete = True

    def mean(self) -> ndarray:
        return self.probability * self.trials

    def variance(self) -> ndarray:
        return self.mean() * (1 - self.probability)

    def is_binary(self) -> bool:
        return bool((self.trials <= 1).all())

    def cdf(self, y: ndarray) -> ndarray:
        k = np.floor(y)
        below = 1 - self.probability
        if not self.is_binary():
            a, b = np.maximum(self.trials - k, 1), np.abs(k) + 1
            below = compute_beta_cdf(a, b, below, self.probability)
        return np.where(k >= self.trials, 1.0, np.where(k < 0, 0.0, below))

    def sample(self, rng: Generator) -> ndarray:
        if (self.trials == 1).all():
            return (rng.random(self.probability.shape) < self.probability).astype(float)
        return rng.binomial(self.trials.astype(np.int64), self.probability).astype(float)


class BinomialFamily(Family):
    """The response statistic is the number of trials."""

    def compute_response_statistics(self, y: ndarray, row_values: ndarray | None) -> ndarray:
        return np.ones(len(y)) if row_values is None else row_values

    def compute_log_constant(self, y: ndarray, response_statistics: ndarray) -> ndarray | float:
        failures = response_statistics - y
        if not (y * failures).any():
            return 0.0
        return -np.log1p(response_statistics) - special.betaln(y + 1, failures + 1)

    def estimate_eta(self, total: Any, exposure: Any) -> Any:
        return self.link.function(np.minimum((total + 0.5) / (exposure + 1), 1 - 1e-16))

    def count_outcomes(self, y: ndarray, response_statistics: ndarray) -> ndarray:
        return np.array([y, response_statistics - y])

    def compute_balance(self, intercepts: ndarray) -> float:
        outcome = self.build_distribution(intercepts[None], np.empty(0), np.ones(1))
        return 4 * outcome.variance().item()


@dataclass(frozen=True)
class LogitFamily(BinomialFamily, SmoothFamily):
    link = LOGIT

    def build_kernel(self) -> Kernel:
        return logit.LogitKernel()

    def build_distribution(
        self, eta: ndarray, log_parameters: ndarray, row_values: ndarray
    ) -> Distribution:
        return BinomialDistribution(arrays.expit(eta[0]), row_values)

    def compute_taylor_coefficients(
        self, y: ndarray, response_statistics: ndarray, eta: ndarray, radius: ndarray
    ) -> tuple[ndarray, ndarray, ndarray]:
        p, trials = arrays.expit(eta), response_statistics
        h = p * arrays.expit(-eta)
        # The fifth derivative is at most 0.13 and at most h, and log h has a slope under one.
        fifth = np.minimum(h * np.exp(np.minimum(radius, 700)), 0.13)
        fourth = np.minimum(np.abs(h * (1 - 6 * h)) + radius * fifth, 1 / 8)
        return -trials * h, trials * h * (2 * p - 1), trials * fourth


@dataclass(frozen=True)
class ProbitFamily(BinomialFamily, SmoothFamily):
    link = PROBIT

    def build_kernel(self) -> Kernel:
        return probit.ProbitKernel()

    def build_distribution(
        self, eta: ndarray, log_parameters: ndarray, row_values: ndarray
    ) -> Distribution:
        return BinomialDistribution(arrays.ndtr(eta[0]), row_values)

    def compute_taylor_coefficients(
        self, y: ndarray, response_statistics: ndarray, eta: ndarray, radius: ndarray
    ) -> tuple[ndarray, ndarray, ndarray]:
        totals, ones = np.zeros((3, len(y))), np.ones(len(y))
        for count, sign in ((y, 1), (response_statistics - y, -1)):
            x = sign * eta
            first = self.build_kernel().evaluate_pointwise(
                ones, ones, x[None, None], np.empty((1, 0)), True
            )[1][0, 0]
            shifted = x + first
            second = -first * shifted
            third = -second * shifted - first * (1 + second)
            fourth = -third * (shifted + first) - 2 * second * (1 + second)
            # The fourth derivative of log Phi is at most 0.19 in size, and the fifth 0.26.
            totals[0] += count * second
            totals[1] += count * sign * third
            totals[2] += count * np.minimum(np.abs(fourth) + 0.26 * radius, 0.19)
        return totals[0], totals[1], totals[2]


def read_trials(estimator: RegressionEstimator, table: Table, values: Any) -> RowInputs:
    trials = estimator._read_row_input(table, "trials", values)
    if trials is None:
        return RowInputs(missing_name="trials" if estimator._has_row_input_ else None)
    is_integer = (trials == np.round(trials)) & (trials < 2**53)
    hint = "Round it, or use `sample_weight`."
    check_values(is_integer, trials, "`trials`", "a whole number", hint)
    return RowInputs(trials=trials)


def read_successes(y: Any, rows: Table | Predictive, trials: ndarray) -> ndarray:
    y = read_counts(y, rows.n_rows, rows.index)
    counts = np.round(y)
    is_integer = np.abs(y - counts) <= 1e-6 * counts  # the rounding of proportions * trials
    expected = "a whole number of successes when `trials` is given"
    hint = "If `y` holds proportions, pass (y * trials).round()."
    check_values(is_integer, y, "`y`", expected, hint)
    hint = "Check that `y` counts the successes."
    check_values(counts <= trials, y, "`y`", "at most `trials`", hint)
    return counts


@define_estimator
class BinomialRegression(ClassifierRegression):
    """Reads y as two labels or, with trials, as successes."""

    trials: str | int | None = None

    _row_input_name = "trials"

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def _read_inputs(self, table: Table, values: Any) -> RowInputs:
        return read_trials(self, table, values)

    def _fit_outcome(self, y: Any, table: Table, inputs: RowInputs) -> ndarray:
        if getattr(y, "shape", ())[1:] == (2,):
            raise ValueError(
                "`y` should be a 1d array, but has two columns. If they count successes and "
                "failures, give the first as `y` and their sum as `trials`."
            )
        if inputs.trials is None:
            return super()._fit_outcome(y, table, inputs)
        self._fit_classes(np.array([0, 1]))
        return self._encode_y(y, table, inputs)

    def _fit_classes(self, labels: ndarray) -> ndarray:
        codes = super()._fit_classes(labels)
        if len(self.classes_) > 2:
            raise ValueError(
                f"Only binary classification is supported, but `y` has {len(self.classes_)} "
                f"classes: {self.classes_[:5].tolist()}. Use MultinomialLogit, or give `trials` "
                "if `y` counts successes."
            )
        return codes

    def _encode_y(self, y: Any, rows: Table | Predictive, inputs: RowInputs) -> ndarray:
        if (trials := inputs.get_values(slice(None))) is None:
            return super()._encode_y(y, rows, inputs)
        return read_successes(y, rows, trials)

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, trials: Any = None) -> Self:
        """Draw from the posterior.

        $parameters_fit_X
        y : array-like of shape (n_samples,)
            Any two labels, of which the larger is the success; with trials, counts of successes.
        $sample_weight
        trials : array-like of shape (n_samples,), optional
            Each row's number of trials.

        $returns_self
        """
        return self._fit(X, y, sample_weight=sample_weight, trials=trials)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None, trials: Any = None) -> float:
        """Give the accuracy of ``predict``; with trials, over all of them.

        $parameters_X
        y : array-like of shape (n_samples,)
            Their labels, or successes.
        $sample_weight
        trials : array-like of shape (n_samples,), optional
            Each row's number of trials, unless that is a column of ``X``.

        Returns
        -------
        float
            The fraction that is predicted correctly.
        """
        predictive: Any = self._prepare_predictive(X, {"trials": trials})
        y = self._resolve_outcome(X, y)
        if predictive.inputs.trials is None and not self._has_row_input_:
            return super().score(X, y, sample_weight)
        successes, trials = self._read_y(y, predictive), predictive.inputs.trials
        correct = np.where(self.predict(X) == self.classes_[1], successes, trials - successes)
        weights = read_weights(sample_weight, len(correct), predictive.index)
        return float(np.average(correct, weights=weights) / np.average(trials, weights=weights))


@define_estimator
class BayesianLogit(BinomialRegression):
    """Logistic regression: y ~ Binomial(trials, logistic(eta)), eta = intercept + X @ coef.

    Without trials, y holds any two labels. The default prior keeps the posterior proper when the
    classes separate. Predictive draws and intervals count successes, the second of ``classes_``.

    $sampler

    Parameters
    ----------
    $trials
    $predictor
    $terms
    $common

    Attributes
    ----------
    posterior_ : Posterior
        Draws of ``intercept`` and ``coef`` (n_features).
    classes_ : ndarray of shape (2,)
        The labels; [0, 1] with trials.
    $means
    $attributes

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from bayesreg import BayesianLogit
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> model = BayesianLogit(random_state=0).fit(X[:, :2], y)
    >>> round(model.score(X[:, :2], y), 1)
    0.9
    """

    def _build_family(self) -> Family:
        return LogitFamily()


@define_estimator
class ProbitBinomial(BinomialRegression):
    """Probit regression: y ~ Binomial(trials, Phi(eta)), with eta = intercept + X @ coef.

    Phi is the standard normal distribution function. Without trials, y holds any two labels.
    Predictive draws and intervals count successes, the second of ``classes_``.

    $sampler

    Parameters
    ----------
    $trials
    $predictor
    $terms
    $common

    Attributes
    ----------
    posterior_ : Posterior
        Draws of ``intercept`` and ``coef`` (n_features).
    classes_ : ndarray of shape (2,)
        The labels; [0, 1] with trials.
    $means
    $attributes

    Examples
    --------
    >>> from bayesreg import ProbitBinomial
    >>> dose, deaths = [[1], [2], [3], [4]], [7, 31, 69, 93]
    >>> model = ProbitBinomial(random_state=0).fit(dose, deaths, trials=[100] * 4)
    >>> model.predict_proba([[2.5]]).round(1)
    array([[0.5, 0.5]])
    """

    def _build_family(self) -> Family:
        return ProbitFamily()


@define_estimator
class MultilevelLogit(BinomialRegression):
    """Logistic regression with group effects: y ~ Binomial(trials, logistic(eta)).

    Here eta = intercept + X @ coef + group_effect[group], and the effects are Normal(0, group_sd).
    ``slopes`` lets coefficients vary by group as well. Without trials, y holds any two labels.
    It is :class:`BayesianLogit` with one group term in front of ``terms``; see :doc:`/groups`.

    Every method that predicts takes ``average_group=True``, for effects of zero.

    Parameters
    ----------
    $groups
    $trials
    $predictor
    $terms
    $common

    Attributes
    ----------
    $group_attributes
    classes_ : ndarray of shape (2,)
        The labels; [0, 1] with trials.
    $means
    $attributes

    Examples
    --------
    >>> from bayesreg import MultilevelLogit
    >>> clinics, cured = [["a"], ["b"], ["c"], ["d"]], [18, 42, 61, 82]
    >>> model = MultilevelLogit(group=0, random_state=0).fit(clinics, cured, trials=[100] * 4)
    >>> model.predict_proba([["a"], ["new"]]).round(1)
    array([[0.8, 0.2],
           [0.5, 0.5]])
    """

    group: str | int | None = None
    slopes: Any = None
    group_sd_prior: Any = None
    group_corr_prior: Any = None

    _get_preset_terms = build_preset_terms

    def _build_family(self) -> Family:
        return LogitFamily()
