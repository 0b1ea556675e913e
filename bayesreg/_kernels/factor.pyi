from numpy import ndarray
from numpy.random import Generator

from bayesreg._kernels.chain import Chain

class FactorChain(Chain):
    def __init__(
        self,
        generator: Generator,
        n: float,
        scatter: ndarray,
        mean_prior: ndarray,
        loadings_prior: ndarray,
        noise_prior: ndarray,
        loadings: ndarray,
        noise_sd: ndarray,
        n_warmup: int,
    ) -> None: ...
