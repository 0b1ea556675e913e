"""The beta-binomial family: successes out of trials, with more variance than a binomial's."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy import ndarray
from numpy.random import Generator
from scipy import special
from sklearn.base import RegressorMixin

from bayesreg._analysis.distribution import Distribution
from bayesreg._analysis.predictive import Predictive
from bayesreg._base.estimator import define_estimator
from bayesreg._base.scoring import compute_observed_r2
from bayesreg._families.binomial import BinomialFamily, read_successes, read_trials
from bayesreg._families.cdfs import MAX_SUMMED_COUNT, compute_beta_cdf
from bayesreg._inputs.table import Table
from bayesreg._inputs.vectors import check_values, read_numbers
from bayesreg._kernels.family import Kernel
from bayesreg._kernels.simd import arrays
from bayesreg._kernels.simd.families import beta_binomial
from bayesreg._regression.auxiliary import AuxiliaryParameter
from bayesreg._regression.data import RowInputs
from bayesreg._regression.distributed.prediction import dispatch_dask
from bayesreg._regression.estimator import RegressionEstimator
from bayesreg._regression.links import LOGIT
from bayesreg.priors import HalfCauchy

NODE_COUNT = 12
MAX_PRECISION_RATIO = 1e8  # to the trials; above it the distribution is binomial to that accuracy


@dataclass(frozen=True)
class BetaBinomialDistribution(Distribution):
    a: ndarray  # the shapes of the success probability's beta distribution
    b: ndarray
    trials: ndarray
    is_discrete = True

    def mean(self) -> ndarray:
        return self.trials * (self.a / (self.a + self.b))

    def variance(self) -> ndarray:
        precision = self.a + self.b
        return self.mean() * (self.b / precision) * (precision + self.trials) / (precision + 1)

    def cdf(self, y: ndarray) -> ndarray:
        trials = np.broadcast_to(self.trials[0], self.a.shape[1:])
        k = np.clip(np.floor(y), -1, trials)
        # The failures are beta-binomial too, so work in the tail with fewer terms.
        is_upper = k > trials - k - 1
        k = np.where(is_upper, trials - k - 1, k)
        a, b = np.where(is_upper, self.b, self.a), np.where(is_upper, self.a, self.b)
        is_large = k > MAX_SUMMED_COUNT
        summed = np.where(is_large, -1.0, k)
        out = beta_binomial.sum_probabilities(summed, trials.copy(), a.T.copy(), b.T.copy()).T
        if len(rows := np.flatnonzero(is_large)):
            out[:, rows] = _integrate_cdf(k[rows], trials[rows], a[:, rows], b[:, rows])
        return np.clip(np.where(is_upper, 1 - out, out), 0, 1)

    def sample(self, rng: Generator) -> ndarray:
        return rng.binomial(self.trials.astype(np.int64), rng.beta(self.a, self.b)).astype(float)


def _integrate_cdf(k: ndarray, trials: ndarray, a: ndarray, b: ndarray) -> ndarray:
    """P(count <= k) is P(B < U), for B ~ Beta(a, b) and U ~ Beta(k + 1, trials - k).

    The more concentrated of the two has a nearly normal logit, and takes Gauss-Hermite nodes.
    """
    c, d = k + 1, trials - k
    is_swapped = 1 / a + 1 / b < 1 / c + 1 / d  # P(B < U) = P(1 - U < 1 - B)
    a, b, c, d = (np.where(is_swapped, *pair) for pair in ((d, a), (c, b), (b, c), (a, d)))
    sd, total, weight_sum = np.sqrt(1 / c + 1 / d), np.zeros(a.shape), np.zeros(a.shape)
    for node, weight in zip(*np.polynomial.hermite_e.hermegauss(NODE_COUNT), strict=True):
        step = sd * node
        log_ratio = c * step - (c + d) * np.log1p(c / (c + d) * np.expm1(step))
        weights = weight * np.exp(log_ratio + node * node / 2)
        total += weights * compute_beta_cdf(a, b, c * np.exp(step), d)
        weight_sum += weights
    return total / weight_sum


@dataclass(frozen=True)
class BetaBinomialFamily(BinomialFamily):
    link = LOGIT

    @property
    def has_mean_per_trial(self) -> bool:
        return False

    @property
    def auxiliary_names(self) -> tuple[str, ...]:
        return ("precision",)

    def build_kernel(self) -> Kernel:
        return beta_binomial.BetaBinomialKernel(1, 1)

    def build_distribution(
        self, eta: ndarray, log_parameters: ndarray, row_values: ndarray
    ) -> Distribution:
        precision = np.exp(np.clip(log_parameters[0], -50, 300))
        precision = np.minimum(precision, MAX_PRECISION_RATIO * (row_values + 1))
        eta = np.clip(eta[0], -250, 250)
        a, b = precision * arrays.expit(eta), precision * arrays.expit(-eta)
        return BetaBinomialDistribution(a, b, row_values)

    def resolve_auxiliary(self, arguments: Mapping[str, Any]) -> list[AuxiliaryParameter]:
        return [AuxiliaryParameter.resolve("precision", arguments, HalfCauchy(3.0), 5.0)]

    def compute_balance(self, intercepts: ndarray) -> float:
        probability = special.expit(intercepts.item())
        return 4 * probability * (1 - probability)


@define_estimator
class BetaBinomialRegressor(RegressorMixin, RegressionEstimator):
    """Overdispersed successes: y ~ Binomial(trials, p), with a beta-distributed p in each row.

    p has the mean m = logistic(eta), for eta = intercept + X @ coef, and the variance
    m (1 - m) / (1 + precision). So two trials of one row correlate at 1 / (1 + precision). On
    binomial data the posterior of ``precision`` has a long right tail: read its lower bound.

    $sampler

    Parameters
    ----------
    precision_prior : prior on a positive parameter, optional
        The default is ``HalfCauchy(3)``, under which the correlation is flat near zero.
    $trials
    $predictor
    $terms
    $common

    Attributes
    ----------
    posterior_ : Posterior
        Draws of ``intercept``, ``coef`` (n_features) and ``precision``.
    $means
    $attributes

    Examples
    --------
    >>> import numpy as np
    >>> from bayesreg import BetaBinomialRegressor
    >>> rng = np.random.default_rng(0)
    >>> treated = np.arange(1000) % 2
    >>> y = rng.binomial(20, rng.beta(2 + 4 * treated, 8 - 4 * treated))
    >>> model = BetaBinomialRegressor(random_state=0).fit(treated[:, None], y, trials=20)
    >>> model.predict([[0], [1]], trials=1).round(1)
    array([0.2, 0.6])
    """

    precision_prior: Any = None
    trials: str | int | None = None

    _row_input_name = "trials"
    _is_discrete = True

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = True
        return tags

    def _build_family(self) -> BetaBinomialFamily:
        return BetaBinomialFamily()

    def _read_inputs(self, table: Table, values: Any) -> RowInputs:
        return read_trials(self, table, values)

    def _encode_y(self, y: Any, rows: Table | Predictive, inputs: RowInputs) -> ndarray:
        if (trials := inputs.get_values(slice(None))) is not None:
            return read_successes(y, rows, trials)
        y = read_numbers(y, "`y`", rows.n_rows, rows.index)
        hint = "Give `trials` if it counts successes, or use BetaRegressor for proportions."
        check_values((y == 0) | (y == 1), y, "`y`", "0 or 1 without `trials`", hint)
        return y

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, trials: Any = None) -> Self:
        """Draw from the posterior.

        $parameters_fit_X
        y : array-like of shape (n_samples,)
            The counts of successes.
        $sample_weight
        trials : int or array-like of shape (n_samples,), optional
            Each row's number of trials, unless that is a column of ``X``. With the default of one,
            the data say nothing about ``precision``.

        $returns_self
        """
        return self._fit(X, y, sample_weight=sample_weight, trials=trials)

    @dispatch_dask
    def predict(
        self, X: Any, return_std: bool = False, *, trials: Any = None, average_group: bool = False
    ) -> Any:
        """Predict the posterior mean of the number of successes.

        $parameters_X
        return_std : bool, default=False
            Whether to return the sd of a new count too.
        trials : int or array-like of shape (n_samples,), optional
            Each row's number of trials, unless that is a column of ``X``; 1 gives the probability.
        $average_group

        $returns_mean_and_sd
        """
        return self._predict(X, return_std, trials=trials, average_group=average_group)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None, trials: Any = None) -> float:
        """Give the coefficient of determination of ``predict``.

        $parameters_X
        y : array-like of shape (n_samples,)
            Their counts of successes.
        $sample_weight
        trials : int or array-like of shape (n_samples,), optional
            As in :meth:`predict`.

        $returns_r2
        """
        predictive = self._prepare_predictive(X, {"trials": trials})
        counts = read_numbers(
            self._resolve_outcome(X, y), "`y`", predictive.n_rows, predictive.index
        )
        return compute_observed_r2(counts[:, None], predictive, sample_weight)
