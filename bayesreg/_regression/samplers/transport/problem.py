"""The inputs and outputs of the transport sampler."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy import ndarray
from numpy.random import Generator
from scipy.sparse import csr_array

from bayesreg._kernels.family import Kernel
from bayesreg._kernels.shrinkage_mixture import ScaleMixture
from bayesreg._regression.terms.spatial import FieldPrior


@dataclass(frozen=True)
class GroupDesign:
    """One grouping factor. It adds ``loadings[k, c] * columns.T @ effect[c, :, code]`` to
    predictor k for each copy c. The copies are independent given their common covariance."""

    codes: ndarray  # (row,): the level of each row; a level may have no row
    level_count: int
    columns: ndarray  # (q, row): ones and slope columns, already scaled
    loadings: ndarray  # (predictor, copy)
    sd_prior: ndarray  # (q, 5), in the form of scale_prior.pxd
    concentration: float | None  # of the LKJ prior; None for independent effects
    level_covariance: ndarray | None  # cov(effects) = kron(covariance, level_covariance)
    field: FieldPrior | None = None


@dataclass(frozen=True)
class SmoothDesign:
    """A smooth. It adds ``loadings[k, c] * splines @ expansion.T @ coef[c]`` to predictor k.

    A component's prior precision is ``(1 / sd**2, 1) @ penalties``. Those that are not ``active``
    are zero, which ``revision.py`` allows only where their prior variance is negligible.
    """

    splines: csr_array  # (row, B-spline), with bands of four consecutive entries in each row
    expansion: ndarray  # (component, B-spline)
    penalties: ndarray  # (sd + 1, component)
    loadings: ndarray  # (predictor, copy)
    sd_prior: ndarray  # (sd, 5)
    active: ndarray  # indices of components
    initial_sd: ndarray | None = None


@dataclass(frozen=True)
class Constraints:
    """The coefficients with bounds or other non-normal priors, which the normal prior omits."""

    indices: ndarray = field(default_factory=lambda: np.empty(0, np.intp))
    priors: ndarray = field(default_factory=lambda: np.empty((0, 8)))  # of priors/independent.py
    scales: ndarray = field(default_factory=lambda: np.empty(0))  # of a large value of each


@dataclass(frozen=True)
class TransportProblem:
    """A regression's likelihood and priors, in working coordinates."""

    build_kernel: Callable[[], Kernel]
    is_gaussian: bool  # with no auxiliary parameter, sigma is 1 and `weights` are the precisions
    is_location_scale: bool  # the first auxiliary parameter is the scale; y has an sd near 1
    y: ndarray
    response_statistics: ndarray
    weights: ndarray
    offset: ndarray | None  # added to the first predictor
    designs: Sequence[ndarray]  # (coefficient, row) for each predictor
    prior_factor: ndarray  # the log prior is -|prior_factor @ coef - prior_shift|^2 / 2
    prior_shift: ndarray
    build_mixtures: Callable[[Generator], list[ScaleMixture]] | None  # one chain's
    auxiliary_prior: ndarray  # (auxiliary, 5)
    start: ndarray  # the coefficients, then the log auxiliary parameters
    groups: Sequence[GroupDesign]
    smooths: Sequence[SmoothDesign] = ()
    constraints: Constraints = field(default_factory=Constraints)
    # For a predictor without an intercept, the auxiliary coordinate that the kernel adds to it.
    auxiliary_intercepts: Mapping[int, int] = field(default_factory=dict)
    has_shape: bool = False  # the first auxiliary parameter's reciprocal adds to eta's variance


@dataclass(frozen=True)
class TransportDraws:
    """Mostly views of one array. Each has the leading axes (chain, draw)."""

    coefficients: ndarray
    log_auxiliary: ndarray
    mixture_records: ndarray
    effects: list[ndarray]  # (copy, q, level) for each group
    covariance_factors: list[ndarray]  # lower triangular (q, q); with a field, two sds (1, 2)
    smooth_coefs: list[ndarray]  # (copy, active component) for each smooth
    smooth_sds: list[ndarray]
    active_components: list[ndarray]  # this and the next have no leading axes
    degrees_of_freedom: Sequence[float] = ()  # effective, of each smooth
