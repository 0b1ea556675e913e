"""Predictions of a custom model."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy import ndarray
from numpy.random import Generator

from bayesreg._analysis.distribution import Distribution
from bayesreg._analysis.predictive import Predictive
from bayesreg._models.custom.user_functions import UserFunction
from bayesreg._runtime.threads import split_range

MAX_BLOCK_ENTRIES = 2**20  # draws times rows: large, since a function may need a call for each draw
POOLED_REPEATS = 4  # simulations for each draw and row, where all draws are pooled
PER_DRAW_REPEATS = 256  # for a separate estimate under each draw
OUTPUTS = {"mean_fn": "Predictive means", "simulate_fn": "Predictive draws, sds and intervals"}


class CustomPredictive(Predictive):
    """``values`` (draw, dim) holds the draws. ``seed`` makes simulated estimates reproducible."""

    def __init__(
        self, functions: Mapping[str, UserFunction], values: ndarray, X: ndarray, seed: int
    ) -> None:
        super().__init__(len(X), len(values))
        self.functions, self.values, self.X, self.seed = functions, values, X, seed

    def get_blocks(self) -> list[slice]:
        return split_range(self.n_rows, max(MAX_BLOCK_ENTRIES // self.n_draws, 1))

    def evaluate(self, name: str, *data: object, draws: slice = slice(None)) -> ndarray:
        if name not in self.functions:
            raise ValueError(f"{OUTPUTS[name]} require `{name}`. Set it, and refit.")
        with np.errstate(all="ignore"):
            result = self.functions[name](self.values[draws], *data)
        if name in OUTPUTS and np.isnan(result).any():
            index = np.isnan(result).any(axis=1).argmax()
            draw = self.functions[name].layout.format_draw(self.values[draws][index])
            raise ValueError(f"`{name}` returned NaN for {draw}. Check it on these rows of `X`.")
        return result

    def simulate(self, rows: slice, repeats: int, reduce: Callable[[ndarray], ndarray]) -> ndarray:
        """Apply ``reduce`` to simulations (draw, repeat, row), in batches of draws."""
        X, rng = np.tile(self.X[rows], (repeats, 1)), np.random.default_rng([self.seed, rows.start])
        batches = split_range(self.n_draws, max(MAX_BLOCK_ENTRIES // len(X), 1))
        simulations = (self.evaluate("simulate_fn", X, rng, draws=b) for b in batches)
        return np.concatenate([reduce(y.reshape(len(y), repeats, -1)) for y in simulations])

    def _simulate_pooled(self, rows: slice) -> Any:
        return self.simulate(rows, POOLED_REPEATS, lambda y: y.reshape(-1, y.shape[2]))

    def get_distribution(self, rows: slice) -> Distribution:
        return SimulatedDistribution(self, rows)

    def log_density(self, y: ndarray, rows: slice) -> ndarray:
        return self.evaluate("log_likelihood_fn", self.X[rows], y[rows])

    def sd(self) -> ndarray:
        return self.map_blocks(lambda rows: self._simulate_pooled(rows).std(axis=0))

    def compute_quantiles(self, levels: tuple[float, ...]) -> ndarray:
        quantile: Any = partial(np.quantile, q=levels, axis=0, method="inverted_cdf")
        return self.map_blocks(lambda rows: quantile(self._simulate_pooled(rows)).T)


@dataclass(frozen=True)
class SimulatedDistribution(Distribution):
    """Its mean is exact; its variance and distribution function are estimated by simulation."""

    source: CustomPredictive
    rows: slice

    def mean(self) -> ndarray:
        return self.source.evaluate("mean_fn", self.source.X[self.rows])

    def variance(self) -> ndarray:
        return self.source.simulate(self.rows, PER_DRAW_REPEATS, lambda y: y.var(axis=1, ddof=1))

    def cdf(self, y: ndarray) -> ndarray:
        return self.source.simulate(self.rows, PER_DRAW_REPEATS, lambda x: (x <= y).mean(axis=1))

    def sample(self, rng: Generator) -> ndarray:
        return self.source.evaluate("simulate_fn", self.source.X[self.rows], rng)
