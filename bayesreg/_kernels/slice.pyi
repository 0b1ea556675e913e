from numpy import ndarray
from numpy.random import Generator

from bayesreg._kernels.chain import Chain, Target

class SliceChain(Chain):
    directions: ndarray
    def __init__(
        self, generator: Generator, target: Target, start: ndarray, directions: ndarray
    ) -> None: ...
