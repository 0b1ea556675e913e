from typing import Any

from numpy import ndarray
from numpy.random import Generator

from bayesreg._kernels.chain import Chain

class SurChain(Chain):
    def __init__(
        self,
        generator: Generator,
        patterns: Any,
        grams: ndarray | None,
        bounds: ndarray,
        prior_precision: ndarray,
        prior_natural_mean: ndarray,
        prior_df: float,
        prior_scatter: ndarray,
        coef: ndarray,
        precision: ndarray,
    ) -> None: ...
