from typing import Any

from numpy import ndarray
from numpy.random import Generator

from bayesreg._kernels.chain import Chain

class MissingValues:
    periods: ndarray
    y: Any  # a memoryview
    def __init__(
        self, y: ndarray, missing: ndarray, lags: ndarray, initial_mean: float, initial_sd: float
    ) -> None: ...
    def integrate(
        self, coefs: ndarray, sigma: ndarray, residuals: ndarray, values: ndarray | None = None
    ) -> ndarray: ...

class AutoregressionChain(Chain):
    def __init__(
        self,
        generator: Generator,
        imputation: MissingValues,
        X: ndarray,
        complete_factor: ndarray,
        prior: ndarray,
        sigma_prior: ndarray,
        log_sigma: float,
    ) -> None: ...
