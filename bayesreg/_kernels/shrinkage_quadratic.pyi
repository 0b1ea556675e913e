from numpy import ndarray
from numpy.random import Generator

from bayesreg._kernels.shrinkage_mixture import ScaleMixture

def update_scales(
    mixtures: list[ScaleMixture],
    generator: Generator,
    grams: ndarray,
    gradients: ndarray,
    coefs: ndarray,
    sweep_count: int,
) -> tuple[ndarray, ndarray]: ...
