"""The states' paths, which the simulation smoother draws when they are first needed."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy import ndarray

from bayesreg._analysis.posterior import DeferredDraws
from bayesreg._inputs.saved import serializable
from bayesreg._kernels.simd import kalman
from bayesreg._models.dlm.filtering import (
    InitialPrior,
    KalmanFilter,
    ParameterDraws,
    condition_directions,
)
from bayesreg._models.dlm.layout import Standardization, StateLayout
from bayesreg._runtime.limits import check_size
from bayesreg._runtime.threads import single_threaded_blas, thread_map


@dataclass(frozen=True)
class Smoothed:
    """The results of one pass of the smoother. All but ``states`` are in the user's units."""

    states: ndarray  # (draw, state), in the period after the last
    means: dict[str, ndarray]  # (period, path), by component
    paths: dict[str, ndarray]  # (draw, period, path), if they were kept


@serializable
@dataclass(eq=False)
class Smoother:
    """A standardized series and the parameters' draws. A seed makes every pass the same."""

    layout: StateLayout
    scaling: Standardization
    X: ndarray
    y: ndarray
    row_periods: ndarray
    prior: InitialPrior
    draws: ParameterDraws
    intercepts: ndarray | None  # (draw,)
    seed: int
    n_threads: int

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @property
    def path_counts(self) -> dict[str, int]:
        periods = self.layout.periods
        return self.layout.sd_counts | ({"season": len(periods)} if periods else {})

    @cached_property
    def with_paths(self) -> Smoothed:
        draw_count, value_count = len(self.draws.log_sds), sum(self.path_counts.values())
        subject = f"{draw_count:,} draws of {value_count:,} paths over {len(self.y):,} periods"
        check_size(draw_count * value_count * len(self.y), subject, "Refit with a lower `n_draws`.")
        return self._smooth(keeps_paths=True)

    @cached_property
    def without_paths(self) -> Smoothed:
        return vars(self).get("with_paths") or self._smooth(keeps_paths=False)

    def compute_fitted_values(self) -> ndarray:
        """Return the smoothed mean of y in each training row."""
        layout, scaling, means = self.layout, self.scaling, self.without_paths.means
        static = list(layout.static_columns)
        fitted = self.X[:, static] @ self.draws.static_coefs[:, : len(static)].mean(axis=0)
        fitted *= scaling.y_scale
        if self.intercepts is not None:
            fitted += scaling.center + scaling.y_scale * self.intercepts.mean()
        loadings = {"slope": 0, "coef": (self.X * scaling.x_scales)[:, layout.drifting_columns]}
        for name, mean in means.items():
            fitted += np.sum(mean * loadings.get(name, 1), axis=1)
        return fitted[self.row_periods]

    def _smooth(self, keeps_paths: bool) -> Smoothed:
        layout, prior, n = self.layout, self.prior, len(self.draws.log_sds)
        if self.intercepts is not None:  # the paths are conditional on the stored draws
            _, coupling, directions = condition_directions(prior.directions, 1)
            prior = replace(prior, directions=np.pad(directions, (1, 0)))
        kalman_filter = KalmanFilter(layout, self.X, self.y, prior)
        blocks, states = kalman_filter.split_draws(n), np.empty((n, layout.state_count))
        seeds = np.random.SFC64(self.seed).random_raw((len(blocks), 4 * kalman.BATCH_DRAWS))
        shapes = {name: (len(self.y), count) for name, count in self.path_counts.items()}
        paths = {name: np.empty((n, *shape)) for name, shape in shapes.items() if keeps_paths}
        scales = self.scaling.compute_sd_scales(layout)[layout.sd_indices]
        origins = np.zeros(len(scales))
        origins[1 : 1 + layout.has_level] = self.scaling.center

        def smooth_block(k: int) -> dict[str, ndarray]:
            draws = self.draws.take(block := blocks[k])
            inputs, size = kalman_filter.build_inputs(draws), len(draws.log_sds)
            if self.intercepts is not None:
                deviations = self.intercepts[block, None] - inputs.means[:, :1]
                inputs.means[:, 1:] += deviations * coupling
                inputs.means[:, 0] = self.intercepts[block]
            named = {
                name: paths[name][block] if keeps_paths else np.empty((size, *shape))
                for name, shape in shapes.items()
            }
            waves = np.empty((layout.harmonics.is_drifting.sum(), size, len(self.y)))
            direct = [x for name, x in named.items() if name != "season" or not layout.periods]
            outputs = [None, *(path for x in direct for path in np.moveaxis(x, 2, 0)), *waves]
            space = kalman_filter.space
            states[block] = space.draw_paths(inputs, seeds[k], outputs, origins, scales)
            if layout.periods:
                self._sum_harmonics(kalman_filter, draws, waves, named["season"])
            return {name: path.sum(axis=0) for name, path in named.items()}

        means = {name: np.zeros(shape) for name, shape in shapes.items()}
        with single_threaded_blas():
            for sums in thread_map(smooth_block, range(len(blocks)), self.n_threads):
                for name, total in sums.items():
                    means[name] += total / n
        for path in paths.values():
            path.flags.writeable = False
        return Smoothed(states, means, paths)

    def _sum_harmonics(
        self, kalman_filter: KalmanFilter, draws: ParameterDraws, waves: ndarray, out: ndarray
    ) -> None:
        """Fill ``out`` (draw, period, season). ``waves`` has the drifting harmonics' states."""
        layout, start = self.layout, len(self.layout.static_columns)
        seasons = layout.harmonics.seasons[~layout.harmonics.is_drifting]
        for season in range(len(layout.periods)):
            indices = start + np.flatnonzero(seasons == season)
            coefs = self.scaling.y_scale * draws.static_coefs[:, indices]
            out[..., season] = coefs @ kalman_filter.static_design[indices]
        design = kalman_filter.design[:, layout.coefs.stop :]
        out[..., np.argmin(layout.periods)] += np.einsum("jdt,tj->dt", waves, design)


@serializable
@dataclass(eq=False)
class DeferredPath(DeferredDraws):
    smoother: Smoother
    name: str
    shape: tuple[int, ...]

    def load(self) -> ndarray:
        return self.smoother.with_paths.paths[self.name].reshape(self.shape)
