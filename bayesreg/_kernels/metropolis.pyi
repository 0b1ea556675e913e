from numpy import ndarray
from numpy.random import Generator

def draw_from_histogram(
    generator: Generator,
    edges: ndarray,
    cumulative: ndarray,
    cell_log_density: ndarray,
    points: ndarray,
    log_density: ndarray,
) -> None: ...
def run_independence_chains(
    log_weight: ndarray, error: ndarray, log_u: ndarray
) -> tuple[ndarray, ndarray, int]: ...
