from numpy import ndarray

from bayesreg._kernels.family import Kernel

class VaryingKernel(Kernel):
    def __init__(self, base: Kernel, indices: ndarray, limits: ndarray, is_scale: bool) -> None: ...
