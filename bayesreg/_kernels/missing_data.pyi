from typing import Any

from numpy import ndarray
from numpy.random import Generator

from bayesreg._kernels.chain import Chain

class MissingDataChain(Chain):
    def __init__(
        self,
        generator: Generator,
        labelled: Any,
        unlabelled: Any,
        prior_precision: ndarray,
        prior_natural_mean: ndarray,
        constraint: ndarray | None,
        sigma_prior: ndarray,
        prior_df: float,
        prior_scatter: ndarray,
        coef: ndarray,
        sigma: float,
        slopes: ndarray,
        precision: ndarray,
    ) -> None: ...
