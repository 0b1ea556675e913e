from typing import Any

from numpy import ndarray
from numpy.random import Generator

BATCH_DRAWS: int

class StateSpace:
    def __init__(
        self,
        y: ndarray,
        design: ndarray,
        directions: ndarray,
        has_intercept: bool,
        has_slope: bool,
        n_seasonal: int,
        phase: int,
        initial_slope_sd: float,
    ) -> None: ...
    def get_unobserved_directions(self) -> ndarray: ...
    def compute_log_likelihoods(
        self, inputs: Any, with_gradient: bool
    ) -> tuple[ndarray, ndarray]: ...
    def compute_grams(
        self, inputs: Any, columns: ndarray, couplings: ndarray
    ) -> tuple[ndarray, ndarray]: ...
    def forecast(
        self,
        inputs: Any,
        log_densities: ndarray | None = None,
        moments: ndarray | None = None,
        means: ndarray | None = None,
        covs: ndarray | None = None,
    ) -> None: ...
    def draw_paths(
        self,
        inputs: Any,
        seed: ndarray,
        paths: list[ndarray | None],
        origins: ndarray,
        scales: ndarray,
    ) -> ndarray: ...
    def simulate(
        self, sds: ndarray, dampings: ndarray | None, states: ndarray, generator: Generator
    ) -> ndarray: ...
