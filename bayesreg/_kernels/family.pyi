from numpy import ndarray

class Kernel:
    n_predictors: int
    n_auxiliary: int
    n_statistics: int
    def evaluate_pointwise(
        self,
        y: ndarray,
        response_statistics: ndarray,
        eta: ndarray,
        log_parameters: ndarray,
        with_gradient: bool = False,
    ) -> tuple[ndarray, ndarray]: ...
