from numpy import ndarray

from bayesreg._kernels.chain import Target
from bayesreg._kernels.family import Kernel

class LogDensity(Target): ...

class LogDensitySum(LogDensity):
    def __init__(self, left: LogDensity, right: LogDensity) -> None: ...

class RegressionPrior(LogDensity):
    def __init__(
        self, factor: ndarray, target: ndarray, scale_priors: ndarray, kernel: Kernel
    ) -> None: ...
