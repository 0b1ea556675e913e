"""A fitted regression's predictive distribution for new rows, in any family and with any terms."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, cast

import numpy as np
from numpy import ndarray
from numpy.random import Generator
from scipy import special

from bayesreg._analysis.distribution import MAX_MEDIAN_RATIO, Distribution, Normal, winsorize_draws
from bayesreg._analysis.posterior import Posterior
from bayesreg._analysis.predictive import Predictive
from bayesreg._analysis.quantiles import compute_variance
from bayesreg._regression.approximations.prediction import (
    apply_to_nodes,
    integrate_density,
    map_rows,
)
from bayesreg._regression.data import RowInputs
from bayesreg._regression.family import Family
from bayesreg._regression.links import IDENTITY
from bayesreg._regression.naming import build_class_factor
from bayesreg._regression.terms.group_prediction import GroupPrediction

MAX_LOG_EFFECT_VARIANCE = 2 * math.log(MAX_MEDIAN_RATIO)  # bounds exp(effect)'s mean / median

MixtureFunction = Callable[[ndarray, Distribution], ndarray]  # of the components and their weights


class LinearPredictor(NamedTuple):
    """One predictor's columns of the new rows, and its draws."""

    X: Any  # (row, p)
    intercept: ndarray  # (draw,)
    coef: ndarray  # (draw, p)


def draw_normal_scores(seed: list[int], shape: tuple[int, int]) -> ndarray:
    """Stratified samples (sample, draw): each is a permutation of the same normal quantiles."""
    scores = special.ndtri((np.arange(shape[1]) + 0.5) / shape[1])
    return np.random.default_rng(seed).permuted(np.broadcast_to(scores, shape), axis=1)


def _apply_with_winsorized_scale(
    function: MixtureFunction, weights: ndarray, mixture: Any
) -> ndarray:
    return function(weights, replace(mixture, scale=winsorize_draws(mixture.scale)))


@dataclass
class RegressionPredictive(Predictive):
    """An unseen level's effects are integrated out for one row, and sampled for several."""

    family: Family
    predictors: Sequence[LinearPredictor]
    log_parameters: ndarray  # (draw, auxiliary parameter)
    inputs: RowInputs = field(default_factory=RowInputs)
    groups: Sequence[GroupPrediction] = ()
    average_group: bool = False  # whether unseen levels have effects of zero
    seed: int = 0

    def __post_init__(self) -> None:
        width = len(self.predictors) + sum(len(group.columns) - 1 for group in self.groups)
        super().__init__(self.predictors[0].X.shape[0], len(self.log_parameters), width)

    @classmethod
    def from_posterior(
        cls,
        family: Family,
        posterior: Posterior,
        predictors: Sequence[LinearPredictor],
        **fields: Any,
    ) -> RegressionPredictive:
        log_parameters = np.empty((math.prod(posterior.shape), len(family.auxiliary_names)))
        if family.auxiliary_names:
            log_parameters[:] = family.recover_auxiliary(posterior).reshape(log_parameters.shape)
        return cls(family, predictors, log_parameters, **fields)

    def select_predictor(self, index: int, family: Family) -> RegressionPredictive:
        """One predictor with its terms, as the only one of a ``family`` without parameters."""
        groups = [replace(group, predictor=0) for group in self.groups if group.predictor == index]
        predictors, log_parameters = [self.predictors[index]], self.log_parameters[:, :0]
        return RegressionPredictive(
            family, predictors, log_parameters, RowInputs(), groups, self.average_group, self.seed
        )

    @property
    def trials(self) -> ndarray | None:
        return self.inputs.trials

    @property
    def _main_groups(self) -> list[GroupPrediction]:
        return [group for group in self.groups if not group.predictor]

    def compute_eta(self, rows: slice | ndarray) -> ndarray:
        """As (predictor, draw, row), without the main predictor's effects of unseen levels.

        The other predictors have theirs at normal scores, which is valid for one row at a time.
        """
        eta = self._compute_seen_eta(rows)
        for index, group in enumerate(self.groups, 1):
            if group.predictor and not self.average_group and (group.codes[rows] < 0).any():
                scores = draw_normal_scores([self.seed, index], (1, self.n_draws)).T
                eta[group.predictor] += np.sqrt(group.compute_unseen_variance(rows)) * scores
        return eta

    def _compute_seen_eta(self, rows: slice | ndarray) -> ndarray:
        products = [each.coef @ each.X[rows].T for each in self.predictors]
        eta = np.ascontiguousarray(products[0])[None] if len(products) == 1 else np.array(products)
        for values, each in zip(eta, self.predictors, strict=True):
            values += each.intercept[:, None]
        for group in self.groups:
            group.add_seen_effects(eta, rows)
        if self.inputs.offset is not None:
            eta[0] += self.inputs.offset[rows]
        return eta

    def _has_unseen(self, rows: slice | ndarray = slice(None)) -> bool:
        return not self.average_group and any((g.codes[rows] < 0).any() for g in self._main_groups)

    def _compute_unseen_variance(self, rows: slice | ndarray) -> ndarray:
        return sum((g.compute_unseen_variance(rows) for g in self._main_groups), np.zeros((1, 1)))

    def _sample_eta(self, rows: slice, seed: int) -> ndarray:
        eta = self._compute_seen_eta(rows)
        for group in () if self.average_group else self.groups:
            group.add_sampled_effects(eta, rows, seed)
        return eta

    @cached_property
    def _normal_scores(self) -> ndarray:
        """A stratified sample: each draw gets one of ``n_draws`` permuted normal quantiles."""
        count = self._main_groups[0].copy_count
        scores = draw_normal_scores([self.seed], (count, self.n_draws))
        return (build_class_factor(count) @ scores)[..., None]

    def _stratify_eta(self, rows: slice | ndarray) -> ndarray:
        """With the unseen levels' effects at the normal scores; valid for one row at a time."""
        eta, scores = self.compute_eta(rows), self._normal_scores
        eta[: len(scores)] += np.sqrt(self._compute_unseen_variance(rows)) * scores
        return eta

    def build_distribution(
        self, eta: ndarray, rows: slice | ndarray, log_parameters: ndarray | None = None
    ) -> Distribution:
        log_parameters = self.log_parameters if log_parameters is None else log_parameters
        values = self.inputs.get_values(rows)
        values = np.ones((1, 1)) if values is None else values[None]
        return self.family.build_distribution(eta, log_parameters.T[..., None], values)

    def get_distribution(self, rows: slice | ndarray) -> Distribution:
        if not self._has_unseen(rows):
            return self.build_distribution(self.compute_eta(rows), rows)
        if not self.family.is_gaussian:
            return self.build_distribution(self._stratify_eta(rows), rows)
        noise = self.build_distribution(self.compute_eta(rows), rows)
        return Normal(noise.mean(), np.sqrt(noise.variance() + self._compute_unseen_variance(rows)))

    def sample(self, rng: Generator) -> ndarray:
        seed = int(rng.integers(2**63)) if self.groups else 0
        return self.collect_draws(
            lambda rows: self.build_distribution(self._sample_eta(rows, seed), rows).sample(rng),
            threads=False,
        )

    def sample_replicates(self, rows: slice, draws: ndarray, rng: Generator) -> ndarray:
        eta = self._sample_eta(rows, self.seed)[:, draws]
        return self.build_distribution(eta, rows, self.log_parameters[draws]).sample(rng)

    def evaluate_log_density(
        self, y: ndarray, rows: slice | ndarray, eta: ndarray, log_parameters: ndarray
    ) -> ndarray:
        """At eta (draw, predictor, row)."""
        statistics = self.family.compute_response_statistics(y[rows], self.inputs.get_values(rows))
        return self.family.compute_log_density(y[rows], statistics, eta, log_parameters)

    def log_density(self, y: ndarray, rows: slice | ndarray) -> ndarray:
        if self.family.is_gaussian and self._has_unseen(rows):
            return cast(Normal, self.get_distribution(rows)).log_density(y[rows])
        if self._has_unseen(rows) and self._main_groups[0].copy_count > 1:  # too many dimensions
            eta = self._stratify_eta(rows).swapaxes(0, 1)
            return self.evaluate_log_density(y, rows, eta, self.log_parameters)
        eta = self.compute_eta(rows).swapaxes(0, 1)
        values = self.evaluate_log_density(y, rows, eta, self.log_parameters)
        if self._has_unseen(rows):
            sd = np.sqrt(self._compute_unseen_variance(rows))
            unseen, row_values = np.flatnonzero(sd.any(axis=0)), self.inputs.get_values(rows)
            values[:, unseen] = self.family.compute_marginal_log_density(
                y[rows][unseen],
                None if row_values is None else row_values[unseen],
                np.ascontiguousarray(eta[..., unseen]),
                self.log_parameters,
                sd[:, unseen],
            )
        return values

    def _with_unit_row_values(self) -> RegressionPredictive:
        """The regression function is that of one trial, and doesn't need the noise sd."""
        if not self.family.has_mean_per_trial:
            return self
        predictive = replace(self, inputs=RowInputs(offset=self.inputs.offset))
        predictive.n_threads = self.n_threads
        return predictive

    def compute_means(self, rows: slice) -> ndarray:
        eta = self._sample_eta(rows, self.seed)
        return self._with_unit_row_values().build_distribution(eta, rows).mean()

    def mean(self) -> ndarray:
        if self.family.link is not IDENTITY:
            return Predictive.mean(self._with_unit_row_values())
        each, ones = self.predictors[0], np.ones(self.n_draws)
        eta = (each.X @ (ones @ each.coef / self.n_draws) + each.intercept.mean())[None, None]
        for group in self._main_groups:
            effects = [effect.mean(axis=0, keepdims=True) for effect in group.effects]
            replace(group, effects=effects).add_seen_effects(eta, slice(None))
        return eta[0, 0] if self.inputs.offset is None else eta[0, 0] + self.inputs.offset

    def sd(self) -> ndarray:
        if self.family.link is not IDENTITY or self.groups or len(self.predictors) > 1:
            return super().sd()
        # All rows share the noise variance, and cubature nodes would miss its pole at df = 2.
        noise_variance = self.get_distribution(slice(0, 1)).winsorize().variance().mean()
        variance = self.map_mixture(lambda weights, parts: compute_variance(weights, parts.mean()))
        return np.sqrt(noise_variance + variance)

    def map_winsorized(self, function: MixtureFunction) -> ndarray:
        if self.family.link is IDENTITY and len(self.predictors) > 1:  # sigma may have a log link
            function = partial(_apply_with_winsorized_scale, function)
        has_moments = self.family.has_quadratic_variance and not self.family.link.latent_variance
        if not (has_moments and self._has_unseen()):
            return super().map_winsorized(function)
        weights = np.full(self.n_draws, 1 / self.n_draws)
        return self.map_blocks(lambda rows: function(weights, self._match_moments(rows)))

    def _match_moments(self, rows: slice) -> Normal:
        """The outcome's winsorised mean and sd over the unseen levels' effects."""
        eta, variance = self.compute_eta(rows), self._compute_unseen_variance(rows)
        if self.family.link is IDENTITY:  # a heavy-tailed prior can leave the sd without moments
            noise = self.build_distribution(eta, rows).winsorize().variance()
            return Normal(eta[0], np.sqrt(noise + winsorize_draws(np.sqrt(variance)) ** 2))
        # For a log-normal mean M and V(m) = a m + b m^2, E V(M) = V(r E M) / r, with r below.
        ratio = 1 + winsorize_draws(
            np.expm1(variance := np.minimum(variance, MAX_LOG_EFFECT_VARIANCE)), MAX_MEDIAN_RATIO**2
        )
        eta[0] += variance / 2
        mean = self.build_distribution(eta, rows).winsorize().mean()
        eta[0] += np.log(ratio)
        within = self.build_distribution(eta, rows).winsorize().variance() / ratio
        return Normal(mean, np.sqrt(within + mean * mean * (ratio - 1)))

    def decompose_variance(self, weights: ndarray) -> tuple[ndarray, ndarray]:
        """For the average group, that of the marginal R² (Nakagawa et al., 2017)."""
        if not (self.average_group and self.groups):
            return super().decompose_variance(weights)
        if len(self.predictors) > 1:
            raise ValueError(
                "The marginal R² of `average_group=True` is defined only for a family with one "
                "linear predictor. Omit `average_group`."
            )
        no_offset = replace(self, inputs=RowInputs())

        def get_eta_distribution(rows: slice) -> Normal:
            return Normal(
                no_offset.compute_eta(rows)[0], np.sqrt(self._compute_unseen_variance(rows))
            )

        fixed_variance, group_variance = self._decompose_variance(get_eta_distribution, weights)
        return fixed_variance, group_variance + self._compute_link_variance(weights)

    def _compute_link_variance(self, weights: ndarray) -> ndarray | float:
        """The observation-level variance on the scale of eta, for each draw."""
        if self.family.link is IDENTITY:
            return self.sum_rows(lambda rows: self.get_distribution(rows).variance(), weights)
        if self.family.link.latent_variance:
            return self.family.link.latent_variance

        def compute_population_mean(rows: slice) -> ndarray:
            eta = self.compute_eta(rows) + self._compute_unseen_variance(rows) / 2
            return self.build_distribution(eta, rows).mean()

        # The log-normal approximation, at the mean over the rows and all groups.
        mean = np.maximum(self.sum_rows(compute_population_mean, weights), 1e-150)
        outcome = self.build_distribution(np.log(mean)[None, :, None], slice(0, 1))
        return np.log1p(outcome.variance()[:, 0] / mean**2)

    def map_mixture(self, function: MixtureFunction) -> ndarray:
        weights = np.full(self.n_draws, 1 / self.n_draws)
        return map_rows(
            self,
            partial(apply_to_nodes, self, function),
            lambda rows: function(weights, self.get_distribution(rows)),
        )

    def compute_log_predictive(self, y: ndarray) -> ndarray:
        return map_rows(
            self, partial(integrate_density, self, y), partial(self.compute_log_mean_density, y)
        )
