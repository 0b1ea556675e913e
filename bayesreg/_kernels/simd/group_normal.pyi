from typing import Any

from numpy import ndarray
from numpy.random import Generator

from bayesreg._kernels.chain import Target

class GroupMarginal(Target):
    def __init__(self, model: Any) -> None: ...
    def compute_cov_factors(self, thetas: ndarray) -> ndarray: ...
    def draw(
        self, generator: Generator | None, thetas: ndarray, coefficients: ndarray, effects: ndarray
    ) -> None: ...

def compute_row_moments(
    rows: Any, draws: Any, y: ndarray, y_sd: ndarray, sigma: ndarray, row_slice: slice
) -> ndarray: ...
