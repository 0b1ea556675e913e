from typing import Any

from numpy import ndarray
from numpy.random import Generator

from bayesreg._kernels.shrinkage_mixture import ScaleMixture

class ShrinkageUpdate:
    n_recorded: int
    def __init__(
        self,
        generator: Generator,
        mixtures: list[ScaleMixture],
        model: Any,
        gram: ndarray,
        previous: ShrinkageUpdate | None = None,
    ) -> None: ...

def get_prior_locations(mixture: ScaleMixture) -> tuple[ndarray, ndarray]: ...
