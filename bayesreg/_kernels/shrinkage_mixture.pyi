from numpy import ndarray

class ScaleMixture:
    def __init__(
        self,
        kind: int,
        dim: int,
        index: ndarray,
        loc: ndarray,
        scale: ndarray,
        df: ndarray,
        slab_precision: ndarray,
        global_prior: ndarray | None,
        slab_prior: ndarray | None,
        log_global: float,
    ) -> None: ...
