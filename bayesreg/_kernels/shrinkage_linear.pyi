from numpy import ndarray
from numpy.random import Generator

from bayesreg._kernels.cached_likelihood import CachedLeastSquares
from bayesreg._kernels.chain import Chain
from bayesreg._kernels.shrinkage_mixture import ScaleMixture

class ShrinkageLinearChain(Chain):
    adapting: bool
    def __init__(
        self,
        generator: Generator,
        data: CachedLeastSquares,
        gaussian_prior: CachedLeastSquares,
        mixture: ScaleMixture,
        n: float,
        sigma_prior: ndarray,
        start: ndarray,
        period: int,
    ) -> None: ...
