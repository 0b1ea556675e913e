"""What the families for counts, and for amounts with zeros, share: a log link and an exposure."""

from typing import Any, Self

import numpy as np
from numpy import ndarray
from numpy.random import Generator
from scipy import special
from sklearn.base import RegressorMixin

from bayesreg._analysis.distribution import LOG_SQRT_2PI
from bayesreg._analysis.predictive import Predictive
from bayesreg._base.estimator import define_estimator
from bayesreg._base.scoring import compute_observed_r2
from bayesreg._inputs.table import Table
from bayesreg._inputs.vectors import check_values, read_counts, read_numbers
from bayesreg._regression.data import ZERO_EXPOSURE_OFFSET, RegressionData, RowInputs
from bayesreg._regression.distributed.chunks import Data
from bayesreg._regression.distributed.prediction import dispatch_dask
from bayesreg._regression.estimator import RegressionEstimator
from bayesreg._regression.family import Family
from bayesreg._regression.links import LOG

MAX_LOG_RATE = 345  # its square is still finite


def compute_rate(eta: ndarray) -> ndarray:
    return np.exp(np.minimum(eta, MAX_LOG_RATE))


def compute_offset(exposure: ndarray) -> ndarray:
    return np.log(exposure, out=np.full(len(exposure), ZERO_EXPOSURE_OFFSET), where=exposure > 0)


def draw_poisson(rng: Generator, rate: ndarray) -> ndarray:
    """NumPy rejects huge rates. Above 1e15 the relative sd is under 1e-7, and is ignored."""
    return np.where(rate < 1e15, rng.poisson(np.minimum(rate, 1e15)), np.round(rate))


def count_positive_rows(data: Data) -> tuple[float, float]:
    """The weighted numbers of rows with y > 0 and with y = 0. The first must not be zero."""
    counts = data.sum(_sum_weights_by_sign)
    if not counts[0]:
        raise ValueError(
            "`y` is zero in every row, so the size of a positive outcome can't be estimated. Add "
            "rows with a positive `y`, or use BayesianPoisson for counts."
        )
    return counts


def _sum_weights_by_sign(data: RegressionData) -> tuple[float, float]:
    return data.weights @ (data.y > 0), data.weights @ (data.y == 0)


class CountFamily(Family):
    """The response statistic is log y, or 0 for a zero."""

    link = LOG

    def compute_response_statistics(self, y: ndarray, row_values: ndarray | None) -> ndarray:
        return np.log(y + (y == 0))

    def compute_log_constant(self, y: ndarray, response_statistics: ndarray) -> ndarray | float:
        """y log y - y - log y!, by Stirling's series where the terms would cancel."""
        large = np.maximum(y, 1e4)
        stirling = -0.5 * response_statistics - LOG_SQRT_2PI - 1 / (12 * large)
        return np.where(y < 1e4, y * (response_statistics - 1) - special.gammaln(y + 1), stirling)

    def estimate_eta(self, total: Any, exposure: Any) -> Any:
        return np.log((total + 0.5) / exposure)

    def count_outcomes(self, y: ndarray, response_statistics: ndarray) -> ndarray:
        return y[None]


@define_estimator
class CountRegression(RegressorMixin, RegressionEstimator):
    """The log of the exposure is an offset."""

    exposure: str | int | None = None

    _row_input_name = "exposure"
    _is_discrete = True

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = True
        return tags

    def _read_inputs(self, table: Table, values: Any) -> RowInputs:
        exposure = self._read_row_input(table, "exposure", values)
        if exposure is not None:
            return RowInputs(offset=compute_offset(exposure))
        if self._has_row_input_:
            raise ValueError(
                "The model was fitted with `exposure`, so this needs it too. Pass `exposure=` "
                "(1 gives the rate), or name its column of `X` in the constructor."
            )
        return RowInputs()

    def _encode_y(self, y: Any, rows: Table | Predictive, inputs: RowInputs) -> ndarray:
        if self._is_discrete:
            y = read_counts(y, rows.n_rows, rows.index)
        else:
            y = read_numbers(y, "`y`", rows.n_rows, rows.index)
            hint = "Correct that row, or use StudentTRegressor for amounts of either sign."
            check_values(y >= 0, y, "`y`", "non-negative", hint)
        if inputs.offset is not None:
            is_possible = (y == 0) | (inputs.offset > ZERO_EXPOSURE_OFFSET)
            hint = "Correct or drop that row."
            check_values(is_possible, y, "`y`", "zero where `exposure` is zero", hint)
        return y

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, exposure: Any = None) -> Self:
        """Draw from the posterior.

        $parameters_fit_X
        y : array-like of shape (n_samples,)
            The counts or amounts. They may be fractional, but not negative.
        $sample_weight
        exposure : array-like of shape (n_samples,), optional
            The time, area or population over which each y arose. Predictions then need one.

        $returns_self
        """
        return self._fit(X, y, sample_weight=sample_weight, exposure=exposure)

    @dispatch_dask
    def predict(
        self, X: Any, return_std: bool = False, *, exposure: Any = None, average_group: bool = False
    ) -> Any:
        """Predict the posterior mean of the outcome.

        Draws of a row's mean are clipped at 10 times their median; see :ref:`point-predictions`.

        $parameters_X
        return_std : bool, default=False
            Whether to return the sd of a new observation too.
        exposure : float or array-like of shape (n_samples,), optional
            Each row's exposure. It is required if ``fit`` got one.
        $average_group

        $returns_mean_and_sd
        """
        return self._predict(X, return_std, exposure=exposure, average_group=average_group)

    def score(
        self, X: Any, y: Any = None, sample_weight: Any = None, exposure: Any = None
    ) -> float:
        """Give the coefficient of determination of ``predict``.

        $parameters_X
        y : array-like of shape (n_samples,)
            Their outcomes.
        $sample_weight
        exposure : float or array-like of shape (n_samples,), optional
            As in :meth:`predict`.

        $returns_r2
        """
        predictive = self._prepare_predictive(X, {"exposure": exposure})
        counts = read_numbers(
            self._resolve_outcome(X, y), "`y`", predictive.n_rows, predictive.index
        )
        return compute_observed_r2(counts[:, None], predictive, sample_weight)
