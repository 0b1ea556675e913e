from collections.abc import Sequence
from typing import Any

from numpy import ndarray
from numpy.random import Generator

from bayesreg._kernels.chain import Chain
from bayesreg._kernels.transport_shrinkage import ShrinkageUpdate

class TransportChain(Chain):
    is_stale: bool
    is_coordinatewise: bool
    has_line_updates: bool
    learning_rate: float
    moments: ndarray
    step_counts: ndarray
    acceptance: ndarray
    def __init__(
        self,
        generator: Generator,
        model: Any,
        blocks: Sequence[Any],
        linear: ndarray,
        shrinkage: ShrinkageUpdate | None,
    ) -> None: ...
    def set_state(self, theta: ndarray, u: ndarray) -> None: ...
    def maximize_surrogate(self) -> ndarray: ...
    def compute_dense_factor(self) -> ndarray: ...
    def compute_predictors(self) -> ndarray: ...
