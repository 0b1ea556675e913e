"""The Kalman filter of a standardized series, given draws of everything but the states."""

from dataclasses import dataclass, replace

import numpy as np
from numpy import ndarray
from scipy.linalg import solve_triangular
from scipy.special import expit

from bayesreg._analysis.criteria import CRITERIA_BLOCK_SIZE
from bayesreg._inputs.saved import serializable
from bayesreg._kernels.simd import kalman
from bayesreg._models.dlm.layout import StateLayout
from bayesreg._runtime.threads import split_range

MAX_UPDATES_PER_CALL = 2**24  # of covariance entries, in one kernel call: some milliseconds


@serializable
@dataclass(frozen=True)
class InitialPrior:
    """The first period's states: Normal(mean + static_coefs @ couplings, D' D + slope's part)."""

    mean: ndarray
    directions: ndarray  # D
    couplings: ndarray  # (static coefficient, state)
    slope_sd: float = 0.0  # of a damped slope, which is not in D


@serializable
@dataclass(frozen=True)
class ParameterDraws:
    """Arrays (draw, ...) in standardized units. None where the model lacks the parameter."""

    log_sds: ndarray  # of the noise, then in the order of `StateLayout.sd_counts`
    static_coefs: ndarray
    dampings: ndarray | None = None  # (draw, 1)
    dfs: ndarray | None = None  # (draw, 1)
    log_weights: ndarray | None = None  # (draw, period): the t noise's precision times sigma^2

    def take(self, draws: slice | ndarray) -> ParameterDraws:
        return replace(self, **{key: x[draws] for key, x in vars(self).items() if x is not None})

    def compute_mean(self) -> ParameterDraws:
        """The sds are averaged as they are reported, and not as logs."""
        arrays = {key: x for key, x in vars(self).items() if x is not None}
        arrays["log_sds"] = np.exp(self.log_sds)
        means = {key: x.mean(axis=0, dtype=float, keepdims=True) for key, x in arrays.items()}
        return replace(self, **means | {"log_sds": np.log(means["log_sds"])})


@dataclass(frozen=True)
class KernelInputs:
    """See ``FilterBatch`` in ``kalman.pyx``."""

    log_sds: ndarray
    means: ndarray
    covs: ndarray | None
    dampings: ndarray | None
    dfs: ndarray | None
    offsets: ndarray | None
    weights: ndarray | None


def split_points(points: ndarray, layout: StateLayout) -> tuple[ndarray, ndarray | None]:
    """A sampler's point holds the log sds, and then the log odds against a damped slope's factor.

    That coordinate resembles a log sd: it is negative, and its left tail is flat in the likelihood.
    """
    return (points[:, :-1], expit(-points[:, -1:])) if layout.is_damped else (points, None)


def condition_directions(directions: ndarray, count: int) -> tuple[ndarray, ndarray, ndarray]:
    """Split the normal distribution with the covariance D' D after ``count`` variables.

    Return their precision matrix, the others' regression coefficients on them, and the others' D.
    """
    if not count:
        return np.empty((0, 0)), directions[:0], directions
    upper = np.linalg.qr(directions, mode="r")
    inverse = solve_triangular(upper[:count, :count], np.eye(count))
    return inverse @ inverse.T, inverse @ upper[:count, count:], upper[count:, count:]


class KalmanFilter:
    """``phase`` is the index of the first period within the whole series."""

    def __init__(
        self, layout: StateLayout, X: ndarray, y: ndarray, prior: InitialPrior, phase: int = 0
    ) -> None:
        self.layout, self.X, self.y, self.prior = layout, X, y, prior
        self.sd_indices = layout.sd_indices
        self.design, self.static_design = layout.build_designs(X, phase)
        self.space = kalman.StateSpace(
            y, self.design, prior.directions, layout.has_intercept, layout.has_slope,
            layout.season_count, phase, prior.slope_sd,
        )  # fmt: skip

    def build_inputs(self, draws: ParameterDraws) -> KernelInputs:
        log_weights, coefs = draws.log_weights, draws.static_coefs
        return KernelInputs(
            log_sds=draws.log_sds.take(self.sd_indices, axis=1),
            means=self.prior.mean + coefs @ self.prior.couplings,
            covs=None,
            dampings=None if draws.dampings is None else np.ascontiguousarray(draws.dampings),
            dfs=None if draws.dfs is None else np.ascontiguousarray(draws.dfs),
            offsets=coefs @ self.static_design if coefs.size else None,
            weights=None if log_weights is None else np.exp(log_weights, dtype=float),
        )

    def move_inputs(self, inputs: KernelInputs, points: ndarray) -> KernelInputs:
        """Return ``inputs`` with the sds and the damping of a sampler's ``points``."""
        log_sds, dampings = split_points(points, self.layout)
        return replace(inputs, log_sds=log_sds.take(self.sd_indices, axis=1), dampings=dampings)

    def split_draws(self, draw_count: int, holds_periods: bool = True) -> list[slice]:
        """Return blocks for one kernel call each. ``holds_periods``: into arrays (draw, period)."""
        size = MAX_UPDATES_PER_CALL // (self.design.size * self.design.shape[1])
        size = min(size, CRITERIA_BLOCK_SIZE // len(self.y)) if holds_periods else size
        return split_range(draw_count, max(size // kalman.BATCH_DRAWS, 1) * kalman.BATCH_DRAWS)
