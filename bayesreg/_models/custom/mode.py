"""The mode search for a custom model, whose parameters may have any scale, or no mode at all."""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from bayesreg._inference.density import Approximation, Density, compute_conditional_sd
from bayesreg._inference.mode import find_mode
from bayesreg._models.custom.parameters import ParameterLayout

type LogDensities = Callable[[ndarray], ndarray]

MAX_RESTARTS = 4
MAX_STALLED_STEPS = 40  # Newton steps that gain nothing, or that reach the support's boundary
MAX_GRID_SWEEPS = 6
MAX_PROFILED_COORDINATES = 3
MAX_LOG_DISTANCE = 256  # in a log or logit coordinate; exp overflows at 710
UNIT_SCALE_RANGE = (1e-3, 1e2)  # magnitudes for which the default start is adequate
AXIS_STEPS = 4.0 ** np.arange(-35, 36)
AXIS_OFFSETS = np.r_[0, AXIS_STEPS, -AXIS_STEPS]
LOG_START_SHIFTS = (0, 3, 6)
MAX_SD_RATIO = 1e11  # marginal over conditional; beyond it, curvature is rounding error
MAGNITUDES = 3.0 ** np.arange(-30, 31)


class _SearchStalled(Exception):
    """Newton's method has exceeded ``MAX_STALLED_STEPS``."""


class _SearchDensity(Density):
    """``density`` on the coordinates ``free``, for one Newton search. Records the best point."""

    def __init__(self, density: Density, start: ndarray, scale: ndarray, free: ndarray) -> None:
        super().__init__(start[free], scale[free])
        self.density, self.free, self.has_gradient = density, free, density.has_gradient
        self.best_value, self.best_point, self.stalled_steps = -np.inf, start, 0

    def embed(self, points: ndarray) -> ndarray:
        full_points = np.tile(self.best_point, (len(points), 1))
        full_points[:, self.free] = points
        return full_points

    def compute_log_densities(self, points: ndarray) -> ndarray:
        return self.density.compute_log_densities(self.embed(points))

    def compute_gradients(self, points: ndarray) -> tuple[ndarray, ndarray]:
        values, gradients = self.density.compute_gradients(self.embed(points))
        return values, gradients[:, self.free]

    def compute_quadratic_approximation(
        self, point: ndarray, basis: ndarray
    ) -> tuple[float, ndarray, ndarray]:
        value, gradient, covariance_factor = super().compute_quadratic_approximation(point, basis)
        if improved := value > self.best_value + 1e-3:
            self.best_value, self.best_point = value, self.embed(point[None])[0]
        self.stalled_steps += not (improved and np.isfinite(gradient).all())
        if self.stalled_steps > MAX_STALLED_STEPS:
            raise _SearchStalled
        return value, gradient, covariance_factor


class _SearchResult(NamedTuple):
    approximation: Approximation
    log_density: float  # at its center
    is_quadratic: bool  # whether the log density agrees with it one sd from the center

    @property
    def log_mass(self) -> float:
        """Laplace's approximation. Unlike the density, it is low in the neck of a funnel."""
        return self.log_density + np.linalg.slogdet(self.approximation.covariance_factor)[1]


@np.errstate(all="ignore")
def find_custom_mode(
    density: Density, layout: ParameterLayout, log_prior: LogDensities
) -> Approximation:
    """Search from the start and, unless that suffices, from a grid over all magnitudes.

    Raises ValueError if the posterior has no mode. ``log_prior`` includes the Jacobian.
    """
    all_axes, default_start = np.ones(density.dim, bool), layout.start == 0
    result = _search_locally(density, layout.start, np.ones(density.dim), all_axes)
    normal = result.approximation
    magnitude = np.hypot(normal.center, np.linalg.norm(normal.covariance_factor, axis=1))
    magnitude = np.where(layout.is_bounded, np.exp(normal.center), magnitude)[default_start]
    if not result.is_quadratic or (magnitude != magnitude.clip(*UNIT_SCALE_RANGE)).any():
        start = _find_grid_start(density, layout, log_prior)
        other = _search_locally(density, *_search_axes(density, start, all_axes), all_axes)
        if other.log_mass + 2 * other.is_quadratic > result.log_mass + 1 + result.is_quadratic:
            result = other
    if not result.is_quadratic:
        point = result.approximation.center
        if marginal_mode := _find_funnel_mode(density, layout, point):
            return marginal_mode
        is_flat = _find_flat_sides(density.compute_log_densities, layout, point).any(axis=1)
        _reject_improper(layout, is_flat, point)
        _check_profiles(density, log_prior, layout, result)
        _check_resolution(density, log_prior, layout, point)
        limits = np.where(layout.is_bounded, MAX_LOG_DISTANCE, AXIS_STEPS[-1] ** 2)
        _reject_improper(layout, np.abs(point) > limits, point)
    return result.approximation


def _search_locally(
    density: Density, start: ndarray, scale: ndarray, free: ndarray
) -> _SearchResult:
    """Newton's method with restarts. If it finds no mode, it returns widths along the axes."""
    for _ in range(MAX_RESTARTS):
        search = _SearchDensity(density, start, scale, free)
        with suppress(_SearchStalled, np.linalg.LinAlgError):
            mode = find_mode(search)
            sd = compute_conditional_sd(mode.covariance_factor)
            steps = np.vstack([mode.covariance_factor.T, np.diag(30 * sd)])
            points = mode.center + np.vstack([0 * steps[0], steps, -steps])
            values = search.compute_log_densities(points)
            near_drop, far_drop = (values[0] - values[1:]).reshape(2, 2, -1).swapaxes(0, 1)
            if far_drop.min() > 1 and near_drop.min() > -0.1:
                is_quadratic = near_drop.min() > 0.1 and near_drop.min(axis=0).max() < 2
                is_quadratic &= (MAX_SD_RATIO * sd > np.abs(mode.covariance_factor).T).all()
                return _SearchResult(mode, values[0], is_quadratic)
        start, scale = _search_axes(density, search.best_point, free)
    value = density.compute_log_densities(start[None])[0]
    return _SearchResult(Approximation(start[free], np.diag(scale[free])), value, False)


def _evaluate_axis(
    function: LogDensities, point: ndarray, axis: int, coordinates: ndarray
) -> ndarray:
    points = np.tile(point, (len(coordinates), 1))
    points[:, axis] = coordinates
    return function(points)


def _measure_widths(values: ndarray) -> ndarray:
    """Each side's longest step that loses under 1, from the log density at ``AXIS_OFFSETS``."""
    is_within = np.logical_and.accumulate(values[1:].reshape(2, -1) >= values[0] - 1, axis=1)
    return AXIS_STEPS[np.maximum(is_within.sum(axis=1) - 1, 0)]


def _search_axes(density: Density, point: ndarray, free: ndarray) -> tuple[ndarray, ndarray]:
    """Return a new start and scale, from steps of every size along each axis in turn."""
    point, widths = point.copy(), np.ones(len(point))
    for axis in np.flatnonzero(free).tolist():
        coordinates = point[axis] + AXIS_OFFSETS
        values = _evaluate_axis(density.compute_log_densities, point, axis, coordinates)
        widths[axis] = _measure_widths(values).max()
        if values.max() > values[0] + 0.1:
            point[axis] = coordinates[values.argmax()]
    return point, widths


def _find_grid_start(density: Density, layout: ParameterLayout, log_prior: LogDensities) -> ndarray:
    """Choose values for the coordinates without a ``start``, beginning at the prior's mode."""
    free, is_bounded = layout.start == 0, layout.is_bounded
    prior_mode = _search_magnitudes(log_prior, layout.start, free, is_bounded)
    # A vague prior has its mode at too large a magnitude, where the likelihood may be flat.
    is_log = free & layout.is_log
    shifts = LOG_START_SHIFTS if is_log.sum() > 1 else [0]
    starts = [prior_mode - shift * is_log for shift in shifts]
    function = density.compute_log_densities
    points = [_search_magnitudes(function, x, free, is_bounded) for x in starts]
    points.append(layout.start)
    return points[function(np.array(points)).argmax()]


def _search_magnitudes(
    function: LogDensities, point: ndarray, free: ndarray, is_bounded: ndarray
) -> ndarray:
    """Coordinate ascent on a grid of every magnitude, which is the same in any units."""
    point = point.copy()
    for _ in range(MAX_GRID_SWEEPS):
        previous = point.copy()
        for axis in np.flatnonzero(free).tolist():
            grid = np.log(MAGNITUDES) if is_bounded[axis] else np.r_[-MAGNITUDES[::-1], MAGNITUDES]
            values = _evaluate_axis(function, point, axis, np.r_[grid, point[axis]])
            # A maximum at an end of the grid, as under a flat prior, does not indicate a scale.
            if values.max() > values[[0, -2, -1]].max() + 0.1:
                point[axis] = grid[values.argmax()]
        if (point == previous).all():
            break
    return point


def _find_funnel_mode(
    density: Density, layout: ParameterLayout, point: ndarray
) -> Approximation | None:
    """Maximise Laplace's marginal for the coordinates that have diverged to a bound at ``point``.

    A centered hierarchical model is proper, although its joint density is unbounded at sd = 0.
    """
    # The divergence stops when the sd reaches the rounding error of the other coordinates.
    free = ~layout.is_bounded | (np.exp(point) > 1e-12 * np.abs(point).max())
    if free.all() or not free.any():
        return None
    point, best = point.copy(), None
    for log_magnitude in np.log(MAGNITUDES[::-2]):
        point[~free] = log_magnitude
        result = _search_locally(density, *_search_axes(density, point, free), free)
        point[free] = result.approximation.center
        if best is None or result.log_mass > best.log_mass:
            covariance_factor = np.eye(density.dim)
            covariance_factor[np.ix_(free, free)] = result.approximation.covariance_factor
            best, mode = result, Approximation(point.copy(), covariance_factor)
        elif best.is_quadratic and result.log_mass < best.log_mass - 3:
            return mode
    return None


def _check_resolution(
    density: Density, log_prior: LogDensities, layout: ParameterLayout, point: ndarray
) -> None:
    """Raise if the likelihood has a peak at ``point`` that is as narrow as the rounding error."""
    steps = np.diag(1e-14 * np.maximum(np.abs(point), layout.is_bounded) + 1e-100)
    points = point + np.vstack([0 * point, steps, -steps])
    values = density.compute_log_densities(points) - log_prior(points)
    if (is_narrow := values[1:].reshape(2, -1).max(axis=0) < values[0] - 1).any():
        raise ValueError(
            f"The posterior of {layout.format_entries(is_narrow)} is narrower than its rounding "
            f"error (at {layout.format_draw(layout.constrain(point))}). If the model fits `y` "
            "exactly, give its scale parameter a positive `lower`; otherwise center the data."
        )


def _find_flat_sides(function: LogDensities, layout: ParameterLayout, point: ndarray) -> ndarray:
    """(dim, 2): whether ``function`` fails to decrease, upwards and downwards along each axis."""
    values = (_evaluate_axis(function, point, k, x + AXIS_OFFSETS) for k, x in enumerate(point))
    limits = np.where(layout.is_bounded, MAX_LOG_DISTANCE, AXIS_STEPS[-1])
    return np.array([_measure_widths(row) for row in values]) >= limits[:, None]


def _check_profiles(
    density: Density, log_prior: LogDensities, layout: ParameterLayout, result: _SearchResult
) -> None:
    """Raise if the profile posterior of a parameter with a flat prior fails to decrease."""
    point, is_flat = result.approximation.center, np.zeros(density.dim, bool)
    flat_prior = _find_flat_sides(log_prior, layout, point)
    if density.dim == 1 or not flat_prior.any():
        return
    # A ridge runs along the coordinates whose marginal sd most exceeds their conditional sd.
    widths = _search_axes(density, point, np.ones(density.dim, bool))[1]
    covariance_factor = np.diag(widths)
    with suppress(np.linalg.LinAlgError):
        for _ in range(4):
            covariance_factor = density.compute_quadratic_approximation(point, covariance_factor)[2]
    sd_ratio = np.linalg.norm(covariance_factor, axis=1) / widths * flat_prior.any(axis=1)
    for axis in np.argsort(-sd_ratio)[:MAX_PROFILED_COORDINATES]:
        distances = 100.0 ** np.arange(1, 5) * widths[axis]
        if layout.is_bounded[axis]:
            distances = 4.0 ** np.arange(3)
        is_flat[axis] = any(
            _is_profile_flat(density, result, widths, axis, sign * distances)
            for sign in np.array([1, -1])[flat_prior[axis]]
        )
    _reject_improper(layout, is_flat, point)


def _is_profile_flat(
    density: Density, result: _SearchResult, widths: ndarray, axis: int, offsets: ndarray
) -> bool:
    """Whether the other coordinates can compensate for each of the ``offsets`` along ``axis``."""
    point, free = result.approximation.center.copy(), np.arange(density.dim) != axis
    for coordinate in point[axis] + offsets:
        point[axis] = coordinate
        if not np.isfinite(density.compute_log_densities(point[None])[0]):
            return False
        profile = _search_locally(density, point, widths, free)
        if not profile.log_density > result.log_density - 1:
            return False
        point[free] = profile.approximation.center
    return True


def _reject_improper(layout: ParameterLayout, is_flat: ndarray, point: ndarray) -> None:
    if not is_flat.any():
        return
    raise ValueError(
        f"The posterior is improper in {layout.format_entries(is_flat)}: the density does not "
        f"decrease with the distance from {layout.format_draw(layout.constrain(point))}. Add a "
        "proper prior to `log_prior_fn`, or remove unidentified entries from `parameters`."
    )
