"""What the families with a continuous outcome share."""

import math
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy import ndarray
from sklearn.base import RegressorMixin

from bayesreg._analysis.distribution import LOG_SQRT_2PI
from bayesreg._base import scoring
from bayesreg._regression.auxiliary import AuxiliaryParameter, compute_sigma_floor
from bayesreg._regression.distributed.chunks import Data
from bayesreg._regression.distributed.prediction import dispatch_dask
from bayesreg._regression.estimator import RegressionEstimator
from bayesreg._regression.family import Family, FamilyDefaults
from bayesreg._regression.links import IDENTITY
from bayesreg.priors import Exponential


class LocationScaleFamily(Family):
    """The outcome is eta plus noise of the scale sigma."""

    link = IDENTITY
    noise_power = 1.0

    @property
    def auxiliary_names(self) -> tuple[str, ...]:
        return ("sigma",)

    def compute_log_constant(self, y: ndarray, response_statistics: ndarray) -> ndarray | float:
        return -LOG_SQRT_2PI

    def estimate_location_scale(
        self, data: Data, mean: float, sd: float, arguments: Mapping[str, Any]
    ) -> tuple[float, float, float]:
        """Starting values that outliers don't move, and the floor on sigma."""
        sample = data.sample_y()
        location = float(np.median(sample))
        scale = float(np.median(np.abs(sample - location))) or sd
        return location, scale, compute_sigma_floor(location, scale, 1e-8)

    def compute_defaults(
        self, data: Data, arguments: Mapping[str, Any], moments: tuple[float, float] | None = None
    ) -> FamilyDefaults:
        """``moments`` replaces the mean and sd of ``data.y``."""
        mean, sd = moments or data.compute_mean_and_sd()
        location, scale, floor = self.estimate_location_scale(data, mean, sd, arguments)
        has_intercept = arguments["fit_intercept"]
        # With no intercept, the noise may have to cover y's level too.
        default = Exponential(sd if has_intercept else math.hypot(mean, sd))
        sigma = AuxiliaryParameter.resolve("sigma", arguments, default, scale, floor)
        auxiliary = [sigma, *self.resolve_auxiliary(arguments)]
        return FamilyDefaults(np.array([location]), sd, auxiliary, location * bool(has_intercept))


class ContinuousRegression(RegressorMixin, RegressionEstimator):
    score = scoring.score

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Draw from the posterior.

        $parameters_fit_X
        y : array-like of shape (n_samples,)
            The outcome.
        $sample_weight

        $returns_self
        """
        return self._fit(X, y, sample_weight=sample_weight)

    @dispatch_dask
    def predict(self, X: Any, return_std: bool = False, *, average_group: bool = False) -> Any:
        """Predict the posterior mean of the outcome.

        $parameters_X
        return_std : bool, default=False
            Whether to return the sd of a new observation too.
        $average_group

        $returns_mean_and_sd
        """
        return self._predict(X, return_std, average_group=average_group)
