"""The one-step-ahead predictive distribution of the training periods, and its residuals."""

import numpy as np
from numpy import ndarray
from scipy.special import log_ndtr, logsumexp, ndtri_exp

from bayesreg._analysis.distribution import Normal
from bayesreg._analysis.predictive import Predictive

RESIDUAL_DRAWS = 200  # each residual's Monte Carlo error is then a few hundredths of its sd


class InSamplePredictive(Predictive):
    """Each training row's distribution (draw, row), given the observed values before it."""

    def __init__(self, normal: Normal, has_forecast: ndarray) -> None:
        super().__init__(*normal.loc.shape[::-1])
        self.normal, self.has_forecast = normal, has_forecast

    def get_distribution(self, rows: slice) -> Normal:
        return self.normal.take(rows)

    def log_density(self, y: ndarray, rows: slice) -> ndarray:
        return self.normal.take(rows).log_density(y[rows])

    def compute_normal_scores(self, y: ndarray) -> ndarray:
        """Return ndtri(P(outcome <= y)), from the log of the nearer tail to avoid underflow."""

        def compute_block(rows: slice) -> ndarray:
            normal = self.normal.take(rows)
            z = (y[rows] - normal.loc) / normal.scale
            signs = np.copysign(1.0, z.mean(axis=0))
            return -signs * ndtri_exp(logsumexp(log_ndtr(-signs * z), axis=0, b=1 / len(z)))

        return self.map_blocks(compute_block)
