"""The interface between a likelihood family and the regression engine."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy import ndarray

from bayesreg._analysis.distribution import Distribution
from bayesreg._inference.density import Approximation, LikelihoodBound
from bayesreg._inputs.saved import serializable
from bayesreg._kernels.family import Kernel
from bayesreg._regression.auxiliary import AuxiliaryParameter
from bayesreg._regression.data import RegressionData
from bayesreg._regression.effect_quadrature import integrate_effect
from bayesreg._regression.links import IDENTITY, Link
lazy from bayesreg._regression.distributed.chunks import Data

MAX_POINTWISE_AUXILIARY = 3  # coordinates, up to which each row has a full Hessian


@dataclass(frozen=True)
class FamilyDefaults:
    """The default priors' location and scale, which follow the outcome."""

    intercepts: ndarray  # a typical eta, for each copy of the main predictor
    prior_scale: float  # a large change in eta
    auxiliary: Sequence[AuxiliaryParameter] = ()
    shift: float = 0.0  # is subtracted from y while sampling


@serializable
@dataclass(frozen=True)
class Family(ABC):
    """How a row's outcome depends on its linear predictors, eta, and on auxiliary parameters.

    Auxiliary parameters, such as sigma, are shared by all rows. The samplers move unconstrained
    coordinates, by default their logs. A family is a plain value that holds no data.
    """

    link: ClassVar[Link]
    is_gaussian: ClassVar[bool] = False  # whether normal priors on eta are conjugate
    is_log_concave: ClassVar[bool] = False  # in eta and the log auxiliary parameters jointly
    # If nonzero, link(y) - eta has about the sd: first auxiliary parameter ** noise_power.
    noise_power: ClassVar[float] = 0.0
    predictor_names: ClassVar[tuple[str, ...]] = ("",)  # a term's `parameter`, after the main one
    # The auxiliary coordinate that the kernel adds to the main eta, which then has no intercept.
    intercept_index: ClassVar[int | None] = None

    @property
    def auxiliary_names(self) -> tuple[str, ...]:
        """One for each coordinate, in the kernel's order. By default the keys in ``posterior_``."""
        return ()

    @property
    def term_parameters(self) -> tuple[str, ...]:
        """The auxiliary parameters that may have a predictor, which adds to their log."""
        return self.auxiliary_names

    @property
    def has_prior_at_zero(self) -> bool:
        """Whether the prior of ``intercept_index`` holds at X = 0, and not at the mean of X."""
        return False

    @property
    def has_quadratic_variance(self) -> bool:
        """Whether y's mean m is proportional to exp(eta), and its variance is a m + b m^2."""
        return True

    @property
    def has_mean_per_trial(self) -> bool:
        """Whether the regression function omits the rows' trials or other values."""
        return True

    def report_auxiliary(self, coordinates: ndarray) -> dict[str, ndarray]:
        """From (..., coordinate) to the values of the keys in ``posterior_``."""
        return {name: np.exp(coordinates[..., k]) for k, name in enumerate(self.auxiliary_names)}

    def recover_auxiliary(self, values: Mapping[str, ndarray]) -> ndarray:
        """The inverse of ``report_auxiliary``, for at least one coordinate."""
        return np.log(np.stack([values[name] for name in self.auxiliary_names], axis=-1))

    def describe_auxiliary_axes(self) -> dict[str, dict[str, Any]]:
        """The labels of each axis, for the keys that are arrays."""
        return {}

    def describe_priors(self) -> dict[str, Any]:
        """The priors of the kernel's ``evaluate_prior``, by argument name."""
        return {}

    def compute_plug_in(self, coordinates: ndarray) -> ndarray:
        """For DIC, the coordinates of the reported values' means over (draw, coordinate)."""
        values = self.report_auxiliary(np.clip(coordinates, -600, 600))
        return self.recover_auxiliary({name: x.mean(axis=0) for name, x in values.items()})

    @abstractmethod
    def build_kernel(self) -> Kernel:
        """The compiled log density and its gradient."""

    @abstractmethod
    def build_distribution(
        self, eta: ndarray, log_parameters: ndarray, row_values: ndarray
    ) -> Distribution:
        """For eta (predictor, draw, row) and ``log_parameters`` (parameter, draw, 1).

        ``row_values`` (1, row) holds the trials or known noise sds, and otherwise ones.
        """

    @abstractmethod
    def compute_log_constant(self, y: ndarray, response_statistics: ndarray) -> ndarray | float:
        """The part of the log density that the kernel omits."""

    def check_outcome(self, y: ndarray) -> None:  # noqa: B027
        """Raise ValueError for a finite ``y`` outside the support."""

    def compute_response_statistics(self, y: ndarray, row_values: ndarray | None) -> ndarray:
        """What the kernel gets besides y, such as log y: (row,), or (row, n_statistics)."""
        return y

    def summarize_outcome(self, y: ndarray) -> ndarray:
        """The kernel's y: one finite value a row. Further columns reach it as statistics."""
        return y

    def describe_censoring(self, y: ndarray, row_values: ndarray | None) -> ndarray | None:
        """If y may be censored, each row's lower bound, upper bound and entry time, as (row, 3)."""
        return None

    def rescale_statistics(self, response_statistics: ndarray, unit: float) -> ndarray:
        """Under the identity link, the statistics that the kernel needs for y / ``unit``."""
        return response_statistics

    def compute_defaults(self, data: Data, arguments: Mapping[str, Any]) -> FamilyDefaults:
        """``arguments`` holds the estimator's ``fit_intercept`` and priors, by name."""
        assert self.link.prior_scale is not None
        intercept = self.estimate_eta(*data.sum(RegressionData.sum_events_and_exposure))
        return FamilyDefaults(
            np.atleast_1d(intercept), self.link.prior_scale, self.resolve_auxiliary(arguments)
        )

    def resolve_auxiliary(self, arguments: Mapping[str, Any]) -> list[AuxiliaryParameter]:
        """The auxiliary parameters whose default priors don't depend on the data."""
        return []

    def estimate_eta(self, total: Any, exposure: Any) -> Any:
        """The finite eta that fits a ``total`` of y over that many trials or units of exposure."""
        return self.link.function(total / exposure)

    def count_outcomes(self, y: ndarray, response_statistics: ndarray) -> ndarray:
        """Each row's number of events of each kind (kind, row) whose absence separates the data."""
        return np.empty((0, len(y)))

    def compute_balance(self, intercepts: ndarray) -> float:
        """How far sampling noise inflates the estimates: 1 for two even classes, 0 for counts."""
        return 0.0

    @property
    def has_likelihood_bound(self) -> bool:
        """Whether it has a rigorous one. Otherwise an expansion's error is estimated."""
        return type(self).build_likelihood_bound is not Family.build_likelihood_bound

    def build_likelihood_bound(
        self, likelihood: Any, mode: Approximation
    ) -> LikelihoodBound | None:
        """A bounded approximation of the log-likelihood, if one saves time."""
        return None

    def compute_mode_search_power(self, coef_count: int, observation_count: float) -> float:
        """The power of the first auxiliary parameter that weights the search for the mode."""
        return 0.0

    def compute_log_density(
        self, y: ndarray, response_statistics: ndarray, eta: ndarray, log_parameters: ndarray
    ) -> ndarray:
        """As (draw, row), for eta (draw, predictor, row) and log_parameters (draw, parameter)."""
        y = self.summarize_outcome(y)
        values = self.build_kernel().evaluate_pointwise(
            y, response_statistics, np.ascontiguousarray(eta), log_parameters
        )[0]
        values += self.compute_log_constant(y, response_statistics)
        return values

    def compute_marginal_log_density(
        self,
        y: ndarray,
        row_values: ndarray | None,
        eta: ndarray,
        log_parameters: ndarray,
        effect_sd: ndarray,
    ) -> ndarray:
        """The log density with a Normal(0, ``effect_sd``) effect on eta[:, 0] integrated out."""
        kernel, statistics = self.build_kernel(), self.compute_response_statistics(y, row_values)
        y, shifted = self.summarize_outcome(y), eta.copy()

        def evaluate(first_eta: ndarray, with_derivative: bool) -> tuple[ndarray, ndarray]:
            shifted[:, 0] = first_eta
            values, gradients = kernel.evaluate_pointwise(
                y, statistics, shifted, log_parameters, with_derivative
            )
            return values, gradients[:, 0] if with_derivative else values

        saturated_eta = self.estimate_eta(y, 1.0 if row_values is None else row_values)
        unit = np.maximum(effect_sd, 1e-100) if self.link is IDENTITY else 1.0
        values = integrate_effect(evaluate, eta[:, 0], effect_sd, saturated_eta, unit)
        return values + self.compute_log_constant(y, statistics)

    def compute_derivatives(
        self, y: ndarray, response_statistics: ndarray, eta: ndarray, log_parameters: ndarray
    ) -> tuple[ndarray, ndarray, ndarray]:
        """Each row's log density (row,), gradient (c, row) and negative Hessian (c, c, row).

        The c coordinates are eta (predictor, row), then the log parameters. The Hessian only
        shapes a proposal, so finite differences of the gradient suffice. With many auxiliary
        coordinates, it has only the rows of eta.
        """
        k, c = len(eta), len(eta) + len(log_parameters)
        step_sizes = np.full(k if c - k > MAX_POINTWISE_AUXILIARY else c, 1e-5)
        if self.link is IDENTITY:
            step_sizes[0] *= np.exp(min(log_parameters[0], 300))
        steps = np.eye(len(step_sizes) + 1, c, -1) * np.append(0, step_sizes)[:, None]
        values, gradients = self.build_kernel().evaluate_pointwise(
            y, response_statistics, eta + steps[:, :k, None], log_parameters + steps[:, k:], True
        )
        return values[0], gradients[0], (gradients[0] - gradients[1:]) / step_sizes[:, None, None]
