from typing import Any

from numpy import ndarray

class PatternImputer:
    def __init__(self, patterns: Any) -> None: ...

def compute_missing_covariances(precision: ndarray, missing: ndarray) -> ndarray: ...
def marginalize_regression(
    precision: ndarray, missing: ndarray, coef: ndarray, sigma: ndarray
) -> tuple[ndarray, ndarray]: ...
