from numpy import ndarray
from numpy.random import Generator

from bayesreg._kernels.chain import Chain, Target

class Nuts(Chain):
    step_size: float
    total_acceptance: float
    transitions: int
    divergences: int
    gradient_calls: int
    def __init__(self, generator: Generator, target: Target, start: ndarray) -> None: ...
    def set_metric(self, dense: ndarray, diagonal: ndarray) -> None: ...
    def start_adapting(self, target_acceptance: float) -> None: ...
    def stop_adapting(self) -> None: ...
