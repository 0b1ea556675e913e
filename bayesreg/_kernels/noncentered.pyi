from numpy import ndarray

from bayesreg._kernels.chain import Target

class NonCenteredTarget(Target):
    def __init__(
        self,
        inner: Target,
        origin: ndarray,
        axes: ndarray,
        singular: ndarray,
        effects: ndarray,
        noise_power: float,
    ) -> None: ...
    def to_centered(self, points: ndarray) -> ndarray: ...
