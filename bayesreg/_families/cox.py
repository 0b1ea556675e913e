"""Proportional hazards, with a log baseline hazard that is piecewise linear in log time."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from numbers import Integral
from typing import Any, ClassVar, cast

import numpy as np
from numpy import ndarray
from scipy import linalg

from bayesreg._base.estimator import define_estimator
from bayesreg._families.event_times import EventTime, LogTime, compute_log_time
from bayesreg._families.survival import SurvivalRegression, TimeFamily, read_log_entry
from bayesreg._inputs import vectors
from bayesreg._inputs.arguments import check_count
from bayesreg._inputs.errors import RowError
from bayesreg._inputs.table import Table
from bayesreg._kernels.family import Kernel
from bayesreg._kernels.simd.families import cox
from bayesreg._regression.auxiliary import AuxiliaryParameter
from bayesreg._regression.data import RegressionData
from bayesreg._regression.distributed.chunks import Data
from bayesreg._regression.family import Family, FamilyDefaults
from bayesreg._regression.links import Link

# Of log(t * baseline(t)), which has no unit; in the order of `CoxKernel`'s prior.
BASELINE_PRIOR = {"level_sd": 10.0, "rise_loc": 4.0, "rise_sd": 10.0, "df": 8.0, "scale": 0.4}
LOG_HAZARD = Link(np.log, 1.0, math.pi**2 / 6)
MIN_DEFAULT_KNOTS, MAX_DEFAULT_KNOTS = 3, 12
MAX_STRATUM_COUNT = 100
BIN_COUNT = 2048  # of log time, for quantiles that weights and partitions leave unchanged
MIN_LOG_SPAN = 1e-6  # of the times, below which one knot serves
ZERO_TIME_POSITION = -1e4  # stands for log(0) in the first segment
MIN_SLOPE = 1e-12
MIN_TIE_FRACTION, MIN_TIE_COUNT = 0.05, 5  # of the events at one time, if times are rounded
QUADRATURE_NODE_COUNT = 6  # in each segment, for the mean


@dataclass(frozen=True)
class PiecewiseLogTime(LogTime):
    """In a segment the cumulative hazard is exp(eta) * (base + scale * expm1(slope * x)).

    Here x is the log time less that of the segment's knot. The tables are (draw, 1, segment), over
    all strata.
    """

    eta: ndarray
    first_segment: ndarray  # of each row's stratum
    log_knots: ndarray  # (1, 1, knot)
    base: ndarray
    scale: ndarray
    slope: ndarray

    @property
    def shape(self) -> tuple[int, ...]:
        return self.eta.shape

    def variance(self) -> ndarray:
        """That of a Weibull time with the mean slope."""
        slope = np.maximum(self.slope.mean(axis=2), 0.1)
        return np.broadcast_to(math.pi**2 / 6 / slope**2, self.shape)

    def _integrate_baseline(self, log_time: ndarray) -> ndarray:
        knots = self.log_knots[0, 0]
        segment = knots.searchsorted(log_time, "right")
        index, x = self.first_segment[0] + segment, log_time - knots[np.maximum(segment - 1, 0)]
        growth = np.expm1(np.minimum(self.slope[:, 0, index] * x, 300))
        return self.base[:, 0, index] + self.scale[:, 0, index] * growth

    def _compute_risk(self) -> ndarray:
        return np.exp(np.clip(self.eta, -300, 300))

    def compute_hazard(self, log_time: ndarray) -> ndarray:
        return self._compute_risk() * self._integrate_baseline(log_time)

    @np.errstate(divide="ignore")
    def invert_hazard(self, hazard: ndarray) -> ndarray:
        knots, target = self.log_knots[0, 0], hazard / self._compute_risk()
        segment = np.zeros(target.shape, np.int16)
        for k in range(len(knots)):
            segment += target > self.base[:, 0, self.first_segment[0] + k + 1]
        index = segment + self.first_segment + np.arange(len(target))[:, None] * self.base.shape[2]
        growth = (target - self.base.take(index)) / self.scale.take(index)
        x = np.log1p(np.maximum(growth, -1 + 1e-16)) / self.slope.take(index)
        return np.append(knots[0], knots).take(segment) + x

    def compute_time_moment(self, order: int) -> ndarray:
        """Gauss-Legendre quadrature of S(t) up to the last knot. Then the time is exponential."""
        knots, risk = self.log_knots[0, 0], self._compute_risk()
        edges = np.append(knots[0] - np.array([20, 10, 5, 2, 1]) / self.slope[0, 0, 0], knots)
        nodes, weights = np.polynomial.legendre.leggauss(QUADRATURE_NODE_COUNT)
        total = np.zeros(self.shape)
        for start, stop in itertools.pairwise(edges):
            times = np.exp(log_times := start + (stop - start) * (nodes + 1) / 2)
            masses = weights * times**order  # normalised, so that a constant S is exact
            masses *= (math.exp(order * stop) - math.exp(order * start)) / masses.sum()
            for log_time, mass in zip(log_times, masses, strict=True):
                total += mass * np.exp(-risk * self._integrate_baseline(log_time[None]))
        end = math.exp(knots[-1])
        rate = risk * self.scale[:, 0, self.first_segment[0] + len(knots)]
        wait = np.minimum(end / rate, 1e150)
        tail = wait if order == 1 else 2 * wait * (end + wait)
        return math.exp(order * edges[0]) + total + np.exp(-self.compute_hazard(knots[-1:])) * tail


@lru_cache(16)
def build_contrasts(knots: tuple[float, ...]) -> tuple[ndarray, ndarray]:
    """Orthonormal contrasts (knot, knot - 1) that diagonalise the roughness, and their penalties.

    The roughness sums the squared changes of slope, each times the harmonic mean of its segments'
    widths. So the slope may change quickly where events are dense, and with equal spacing the terms
    are second differences. The contrasts' weights are nearly independent in the posterior, which
    the samplers that update one coordinate at a time need.
    """
    if (count := len(knots)) == 1:
        return np.zeros((1, 0)), np.zeros(0)
    widths = np.diff(np.log(knots))
    slopes = np.diff(np.eye(count), axis=0) / widths[:, None]
    changes = np.diff(slopes, axis=0) * (2 / (1 / widths[1:] + 1 / widths[:-1]))[:, None]
    helmert = linalg.helmert(count).T
    _, singular, directions = np.linalg.svd(np.vstack([changes, np.zeros(count)]) @ helmert)
    contrasts = np.ascontiguousarray(helmert @ directions.T)
    # The same signs in every process.
    return contrasts * np.copysign(1, 0.5 ** np.arange(count) @ contrasts), singular**2


@dataclass(frozen=True)
class CoxFamily(TimeFamily):
    """The coordinates and the response statistics are as in ``_kernels/simd/families/cox.pyx``."""

    strata: tuple[str, ...] = ()
    knots: tuple[float, ...] = (1.0,)
    initial_slope: float = 1.0  # the Weibull shape before the first knot
    tied_times: tuple[float, ...] = ()  # an event at one of these lies in the matching interval
    tie_intervals: tuple[tuple[float, float], ...] = ()

    link = LOG_HAZARD
    intercept_index = 0

    @property
    def _shape(self) -> tuple[int, int]:
        return len(self.strata) or 1, len(self.knots)

    @property
    def auxiliary_names(self) -> tuple[str, ...]:
        return tuple(f"baseline {k}" for k in range(math.prod(self._shape)))

    @property
    def term_parameters(self) -> tuple[str, ...]:
        return ()

    def _compute_deviations(self, coordinates: ndarray) -> ndarray:
        """Of g from the mean level, as (..., stratum, knot)."""
        blocks = coordinates.reshape(*coordinates.shape[:-1], *self._shape)
        levels = blocks[..., :1].copy()
        levels[..., 0, :] = -levels[..., 1:, :].sum(axis=-2)
        return levels + blocks[..., 1:] @ build_contrasts(self.knots)[0].T

    def report_auxiliary(self, coordinates: ndarray) -> dict[str, ndarray]:
        values = self._compute_deviations(coordinates) + coordinates[..., :1, None]
        return {"log_baseline": (values if self.strata else values[..., 0, :]) - np.log(self.knots)}

    def recover_auxiliary(self, values: Mapping[str, ndarray]) -> ndarray:
        g = values["log_baseline"] + np.log(self.knots)
        g = g if self.strata else g[..., None, :]
        levels, mean = g.mean(axis=-1, keepdims=True), g.mean(axis=(-2, -1), keepdims=True)
        weights = (g - levels) @ build_contrasts(self.knots)[0]
        blocks = np.concatenate([levels - mean, weights], axis=-1)
        blocks[..., :1, :1] = mean
        return blocks.reshape(*g.shape[:-2], -1)

    def compute_plug_in(self, coordinates: ndarray) -> ndarray:
        return coordinates.mean(axis=0)

    def describe_auxiliary_axes(self) -> dict[str, dict[str, Any]]:
        strata = {"stratum": list(self.strata)} if self.strata else {}
        return {"log_baseline": strata | {"knot": list(range(len(self.knots)))}}

    def build_kernel(self) -> Kernel:
        basis, prior = build_contrasts(self.knots), BASELINE_PRIOR.values()
        return cox.CoxKernel(np.log(self.knots), *basis, self._shape[0], self.initial_slope, prior)

    def build_distribution(
        self, eta: ndarray, log_parameters: ndarray, row_values: ndarray
    ) -> EventTime:
        log_knots, g = np.log(self.knots), self._compute_deviations(log_parameters[..., 0].T)
        slope = np.ones((*g.shape[:2], len(log_knots) + 1))
        slope[..., 0], slope[..., 1:-1] = self.initial_slope, np.diff(g) / np.diff(log_knots)
        slope[np.abs(slope) < MIN_SLOPE] = MIN_SLOPE
        scale = np.exp(np.concatenate([g[..., :1], g], axis=-1)) / slope
        increments = np.zeros_like(scale)
        increments[..., 0] = scale[..., 0]
        increments[..., 2:] = scale[..., 1:-1] * np.expm1(slope[..., 1:-1] * np.diff(log_knots))
        tables = (x.reshape(len(g), 1, -1) for x in (increments.cumsum(axis=-1), scale, slope))
        strata = row_values[..., 1].astype(int) if self.strata else np.zeros((1, 1), int)
        rows = read_log_entry(row_values), eta[0] + log_parameters[0], strata * slope.shape[-1]
        return EventTime(PiecewiseLogTime(*rows, log_knots[None, None], *tables))

    def compute_response_statistics(self, y: ndarray, row_values: ndarray | None) -> ndarray:
        strata = np.zeros(len(y)) if row_values is None else row_values[:, 1]
        return self.locate_times(self.describe_censoring(y, row_values), strata)

    def _widen_ties(self, censoring: ndarray) -> tuple[ndarray, ndarray | float]:
        """Replace tied events by intervals. Also return the widths, which are 1 in other rows."""
        if not self.tied_times:
            return censoring, 1.0
        lower, upper, entry = censoring.T
        index = np.searchsorted(self.tied_times[:-1], lower)
        start, stop = np.array(self.tie_intervals)[index].T
        start, is_tied = np.maximum(start, entry), np.take(self.tied_times, index) == lower
        is_event = is_tied & (lower == upper) & (start < stop)
        lower = np.where(is_tied & (upper == np.inf), stop, lower)  # censored after the events
        bounds = np.where(is_event, start, lower), np.where(is_event, stop, upper)
        return np.column_stack([*bounds, entry]), np.where(is_event, stop - start, 1)

    def locate_times(self, censoring: ndarray, strata: ndarray) -> ndarray:
        """The response statistics, from the bounds and entry times (row, 3)."""
        censoring, widths = self._widen_ties(censoring)
        (lower, upper, entry), log_knots = censoring.T, np.log(self.knots)
        log_times, statistics = compute_log_time(censoring), np.empty((len(strata), 8))
        statistics[:, 7] = -np.log(widths)  # a tied event has its interval's mean density
        segments = log_knots.searchsorted(log_times, "right")
        positions = np.maximum(
            log_times - log_knots[np.maximum(segments - 1, 0)], ZERO_TIME_POSITION
        )
        is_absent = np.column_stack([lower < 0, (upper == lower) | (upper == np.inf), entry == 0])
        indices = segments + (len(log_knots) + 1) * strata[:, None]
        statistics[:, :6:2] = np.where(is_absent, -1, indices)
        statistics[:, 1:6:2], statistics[:, 6] = np.where(is_absent, 0, positions), lower == upper
        return statistics

    def count_outcomes(self, y: ndarray, response_statistics: ndarray) -> ndarray:
        has_upper_bound = (response_statistics[:, 2] >= 0) | (response_statistics[:, 6] > 0)
        return np.array([response_statistics[:, 1] > ZERO_TIME_POSITION, has_upper_bound])

    def compute_log_constant(self, y: ndarray, response_statistics: ndarray) -> ndarray:
        return response_statistics[:, 7]

    def estimate_eta(self, total: Any, exposure: Any) -> Any:
        return np.zeros_like(total)

    def compute_balance(self, intercepts: ndarray) -> float:
        """Only ranks inform the coefficients, as with classes. This value has the least bias."""
        return 0.6

    def compute_defaults(self, data: Data, arguments: Mapping[str, Any]) -> FamilyDefaults:
        """The start is a Weibull hazard with the initial slope, and the observed event count."""
        event_count, exposure = data.sum(_sum_exposure, self)
        g = self.initial_slope * np.log(np.divide(self.knots, self.knots[-1]))
        g = np.maximum(g, -50) + math.log(self.initial_slope * event_count / exposure)
        values = np.tile(g - np.log(self.knots), (len(self.strata), 1) if self.strata else 1)
        starts = np.exp(self.recover_auxiliary({"log_baseline": values}))
        pairs = zip(self.auxiliary_names, starts, strict=True)
        auxiliary = [AuxiliaryParameter(name, None, start) for name, start in pairs]
        return FamilyDefaults(np.zeros(1), cast(float, self.link.prior_scale), auxiliary)


def _sum_exposure(data: RegressionData, family: CoxFamily) -> tuple[float, float]:
    _, upper, entry = cast(ndarray, data.censoring).T
    end, start = ((x / family.knots[-1]) ** family.initial_slope for x in (data.y, entry))
    risk = data.weights * (1 if data.offset is None else np.exp(data.offset))
    return data.weights @ (upper < np.inf), risk @ (end - start + 1e-9)


def _find_time_range(data: RegressionData) -> tuple[list[float], list[float], float, float]:
    """The first positive event time, the last time, and the numbers of events and of those at 0."""
    lower, upper, _ = cast(ndarray, data.censoring).T
    last = np.where(upper < np.inf, upper, lower).max()
    first = data.y[(upper < np.inf) & (data.y > 0)].min(initial=np.inf)
    return [first], [last], data.weights @ (upper < np.inf), data.weights @ (upper == 0)


def _find_bins(times: ndarray, first: float, span: float) -> ndarray:
    positions = np.log(np.maximum(times, first) / first) * (BIN_COUNT / span)
    return positions.round().astype(int)


def _bin_event_times(data: RegressionData, first: float, span: float) -> tuple[ndarray]:
    is_event = cast(ndarray, data.censoring)[:, 1] < np.inf
    bins = _find_bins(data.y[is_event], first, span)
    return (np.bincount(bins, data.weights[is_event], BIN_COUNT + 1),)


def _bin_observed_times(
    data: RegressionData, first: float, span: float
) -> tuple[ndarray, list[ndarray], list[ndarray]]:
    """Each bin's weight, lowest time and highest time. Time zero has a bin of its own."""
    lower, upper, _ = cast(ndarray, data.censoring).T
    times, weights = lower[lower == upper], data.weights[lower == upper]
    bins = _find_bins(times, first, span) + (times > 0)
    lowest, highest = np.full(BIN_COUNT + 2, np.inf), np.zeros(BIN_COUNT + 2)
    np.minimum.at(lowest, bins, times)
    np.maximum.at(highest, bins, times)
    return np.bincount(bins, weights, BIN_COUNT + 2), [lowest], [highest]


def find_ties(family: CoxFamily, data: Data) -> CoxFamily:
    """If the times are rounded, the family that puts a tied event after the previous event time.

    That is the likelihood of grouped times (Prentice and Gloeckler, 1978). Read as exact, such
    times would shrink the coefficients.
    """
    firsts, lasts, event_count, _ = data.sum(_find_time_range)
    first = min(*firsts, max(lasts))
    span = max(math.log(max(lasts) / first), MIN_LOG_SPAN)
    counts, lows, highs = data.sum(_bin_observed_times, first, span)
    lowest, highest = np.min(lows, axis=0)[counts > 0], np.max(highs, axis=0)[counts > 0]
    counts = counts[counts > 0] * (lowest == highest)
    # A single time shows no grid of rounding.
    if len(counts) < 2 or counts.max() < max(MIN_TIE_FRACTION * event_count, MIN_TIE_COUNT):
        return family
    stops, is_tied = np.where(highest > 0, highest, first / 2), counts >= 2
    intervals = itertools.compress(itertools.pairwise([0.0, *stops.tolist()]), is_tied)
    times = tuple(highest[is_tied].tolist())
    return replace(family, tied_times=times, tie_intervals=tuple(intervals))


def _relocate_times(data: RegressionData, old: CoxFamily, new: CoxFamily) -> RegressionData:
    strata = data.response_statistics[:, 0] // (len(old.knots) + 1)
    return replace(
        data, response_statistics=new.locate_times(cast(ndarray, data.censoring), strata)
    )


def place_knots(family: CoxFamily, data: Data, knots: Any) -> CoxFamily:
    """The family with the estimator's ``knots``: None, their number, or their times."""
    firsts, lasts, event_count, zero_count = data.sum(_find_time_range)
    stratum_count = len(family.strata) or 1
    max_count = min(cox.MAX_COORDINATE_COUNT // stratum_count, cox.MAX_KNOT_COUNT)
    if knots is None:
        knots = round(2 + math.cbrt(event_count / stratum_count))
        knots = min(max(knots, MIN_DEFAULT_KNOTS), MAX_DEFAULT_KNOTS, max_count)
    count = check_count(knots, "knots", 2) if np.isscalar(knots) else len(knots)
    if count > max_count:
        raise ValueError(
            f"`knots` must be at most {max_count} with {stratum_count} strata; got {count:,}."
        )
    if isinstance(knots, Integral):
        last = max(lasts)
        first = min(*firsts, last, *(stop for _, stop in family.tie_intervals))
        times = np.array([first])
        if (span := math.log(last / first)) > MIN_LOG_SPAN:
            cumulative = np.cumsum(data.sum(_bin_event_times, first, span)[0])
            inner = cumulative.searchsorted(np.arange(1, count - 1) / (count - 1) * cumulative[-1])
            times = first * np.exp(np.unique([0, *inner, BIN_COUNT]) * (span / BIN_COUNT))
    else:
        times = vectors.read_numbers(knots, "`knots`", None)
        if not (len(times) and (np.diff(times, prepend=0) > MIN_LOG_SPAN * times).all()):
            raise ValueError(f"`knots` must be positive, increasing times; got {knots!r}.")
    # Events that crowd into the first segment show a steep hazard, and few could precede them.
    # Before a tied first knot lies a whole interval's share of them.
    rise = 1 if times[0] in family.tied_times else 2
    slope = 1.0 if zero_count or len(times) == 1 else max(rise / math.log(times[1] / times[0]), 1.0)
    return replace(family, knots=tuple(times.tolist()), initial_slope=slope)


@define_estimator
class BayesianCox(SurvivalRegression):
    """Proportional hazards regression: the hazard at time t is baseline(t) * exp(eta).

    Here eta = X @ coef, with no intercept, so exp(coef) is a hazard ratio. The log of the baseline
    is piecewise linear in log time, under a prior whose smoothness is learned. See
    :doc:`/survival`.

    $sampler

    Parameters
    ----------
    $entry
    strata : str or int, optional
        The column of X whose values, at most 100, each have their own baseline.
    knots : int or array-like, optional
        The baseline's knots, at most 24: their times, or their number, to put them at quantiles of
        the event times. By default there are 3 to 12, by the number of events.
    $coef_prior
    $terms
    $common

    Attributes
    ----------
    posterior_ : Posterior
        Draws of ``coef`` (n_features), and of ``log_baseline`` at the knots for X = 0: (n_knots),
        or (n_strata, n_knots). ``summary()`` shows the baseline only by name.
    knots_ : ndarray of shape (n_knots,)
        The knots' times.
    strata_ : ndarray of shape (n_strata,)
        With ``strata``, their labels.
    coef_ : ndarray of shape (n_features,)
        The posterior mean of the coefficients.
    $attributes

    Examples
    --------
    >>> import numpy as np
    >>> from bayesreg import BayesianCox
    >>> from bayesreg.datasets import load_lung
    >>> lung = load_lung()
    >>> y = np.column_stack([lung.time, np.where(lung.died, lung.time, np.inf)])
    >>> model = BayesianCox(strata="sex", random_state=0).fit(lung[["ecog", "sex"]], y)
    >>> np.exp(model.coef_).round(1)
    array([1.6])
    """

    fit_intercept: ClassVar[bool] = True  # type: ignore[misc]  # the baseline takes its place
    intercept_prior: ClassVar[Any] = None  # type: ignore[misc]
    strata: str | int | None = None
    knots: Any = None

    @property
    def knots_(self) -> ndarray:
        return np.array(self._family_.knots)

    def _build_family(self) -> Family:
        return CoxFamily(tuple(map(str, getattr(self, "strata_", ()))))

    def _fit_table(self, X: Any, **special_columns: Any) -> Table:
        table = super()._fit_table(X, strata=self.strata, **special_columns)
        if self.strata is None:
            return table
        labels = vectors.read_labels(table.special_columns["strata"], "`strata`", None)
        categories = table.special_categories.get("strata")
        distinct = vectors.encode_labels(labels, "`strata`")[0]
        self.strata_ = distinct if categories is None else np.asarray(categories)
        if len(self.strata_) > MAX_STRATUM_COUNT:
            raise ValueError(
                f"`strata` has {len(self.strata_):,} values; the limit is {MAX_STRATUM_COUNT}. "
                "Merge them, or use the column in a GroupEffect term."
            )
        return table

    def _read_strata(self, table: Table) -> ndarray | int:
        if "strata" not in table.special_columns:
            return 0
        labels = vectors.read_labels(table.special_columns["strata"], "`strata`", None)
        codes = vectors.find_label_indices(labels, self.strata_, "`strata`")
        if (codes < 0).any():
            row = int(codes.argmin())
            prefix = f"`strata` has {labels[row : row + 1].tolist()[0]!r} in row "
            hint = "Give the column a categorical dtype with all strata in `fit`."
            raise RowError(prefix, row, f", which has no baseline. {hint}")
        return codes

    def _fit_family(self, data: Data) -> Data:
        old = self._family_.measure_censoring(data)
        self._family_ = place_knots(find_ties(old, data), data, self.knots)
        return data.derive(_relocate_times, old, self._family_)

    def _get_default_summary_names(self) -> list[str]:
        names = [name for name in super()._get_default_summary_names() if name != "log_baseline"]
        return names if any(self.posterior_[name].size for name in names) else ["log_baseline"]
