from typing import Any

from numpy import ndarray

class Target:
    dim: int
    def compute_log_densities(self, points: ndarray) -> ndarray: ...
    def compute_gradients(self, points: ndarray) -> tuple[ndarray, ndarray]: ...

class PythonTarget(Target):
    def __init__(self, dim: int, density: Any) -> None: ...

class Chain:
    size: int
    def advance(self, out: ndarray, thinning: int, n_steps: int, timeout: float) -> int: ...
