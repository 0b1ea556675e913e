from collections.abc import Sequence
from typing import Any

from numpy import ndarray

from bayesreg._kernels.family import Kernel
from bayesreg._kernels.log_density import LogDensity

class Likelihood(LogDensity):
    def __init__(
        self,
        kernel: Kernel,
        designs: Sequence[Any],
        y: ndarray,
        response_statistics: ndarray,
        weights: ndarray,
        offset: ndarray | None,
    ) -> None: ...
    def compute_moments(self, draws: ndarray) -> ndarray: ...

class GroupedLikelihood(Likelihood):
    def compute_grouped_moments(
        self, draws: ndarray, columns: Sequence[tuple[int, ndarray, ndarray, ndarray]]
    ) -> ndarray: ...
