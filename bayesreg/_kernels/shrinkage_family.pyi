from collections.abc import Sequence

from numpy import ndarray
from numpy.random import Generator

from bayesreg._kernels.cached_likelihood import CachedLeastSquares, CachedLikelihood
from bayesreg._kernels.chain import Target
from bayesreg._kernels.family import Kernel
from bayesreg._kernels.nuts import Nuts
from bayesreg._kernels.shrinkage_mixture import ScaleMixture

class CachedFamily(CachedLikelihood):
    def __init__(
        self,
        kernel: Kernel,
        columns: ndarray,
        coef_starts: ndarray,
        column_starts: ndarray,
        y: ndarray,
        response_statistics: ndarray,
        weights: ndarray,
        offset: ndarray,
        is_location_scale: bool,
    ) -> None: ...

class ShrinkageFamilyChain(Nuts):
    def __init__(
        self,
        generator: Generator,
        likelihood: Target,
        data: CachedFamily,
        gaussian_prior: CachedLeastSquares,
        mixtures: Sequence[ScaleMixture],
        scale_priors: ndarray,
        flat_directions: ndarray,
        start: ndarray,
    ) -> None: ...
    def set_curvature(self, curvature: ndarray) -> None: ...
