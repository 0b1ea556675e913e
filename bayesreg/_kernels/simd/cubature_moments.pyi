from numpy import ndarray

def compute_node_moments(
    values: ndarray, weights: ndarray, step: float, probe: float, skewness: float
) -> ndarray: ...
