"""Metropolis-within-Gibbs for a dynamic linear model with static coefficients or t noise."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy import ndarray

from bayesreg._inference.context import SamplerContext
from bayesreg._inference.convergence import Sampler, SamplerResult, sample_until_converged
from bayesreg._inference.density import Approximation
from bayesreg._inference.mode import find_mode
from bayesreg._inference.profile_metropolis import MIN_SUBCHAINS
from bayesreg._models.dlm.conditionals import LogDensity, Subchains
from bayesreg._models.dlm.filtering import ParameterDraws, split_points
from bayesreg._models.dlm.priors import DynamicModel
from bayesreg._models.dlm.sampler import SdDensity

MAX_START_ROUNDS = 12
START_TOLERANCE = 3.0  # of the mode's change in one round, in its sds
WARM_UP_STAGES = (10, 14, 24)  # sweeps; the proposal is refitted after each
BLOCK_SIZES = (5, 5, 2)  # one Metropolis step for each block of a random partition, for each size
AUTOCORRELATION_LAG, MAX_AUTOCORRELATION = 4, 0.5  # the latter between recorded states
PROPOSAL_DF = 5
RANDOM_WALK_PROBABILITY = 0.2
MAX_COMPETING_CORRELATION = -0.25  # of two log sds, for a move that trades one for the other
MIN_OBSERVATIONS_PER_COEF = 6  # with fewer, the sds depend strongly on the static coefficients
MAX_UNCOLLAPSED_THINNING = 16  # integrating the coefficients out costs up to five times as much


def find_start(model: DynamicModel, context: SamplerContext) -> tuple[Subchains, Approximation]:
    """Stochastic EM: alternate the sds' conditional mode with draws of the other parameters."""
    chain = Subchains(model, context.rng, SdDensity(model, context).start[None])
    for round_index in range(MAX_START_ROUNDS):
        chain.update_coefs()
        chain.update_noise(step_count=0)
        density = SdDensity(model, context, chain.get_draws())
        starts = np.vstack([density.start, chain.points])
        density.start = starts[np.fmax(density.compute_log_densities(starts), -np.inf).argmax()]
        mode = find_mode(density)
        sds = np.linalg.norm(mode.covariance_factor, axis=1)
        is_stable = (np.abs(mode.center - chain.points) < START_TOLERANCE * sds).all()
        chain.points = mode.center[None].copy()
        if round_index and is_stable:
            break
    return chain, Approximation(mode.center, mode.covariance_factor / np.maximum(sds, 1)[:, None])


def _estimate_thinning(states: ndarray) -> int:
    """From the slowest coordinate of ``states`` (subchain, sweep, coordinate), as an AR(1)."""
    deviations, lag = states - states.mean(axis=(0, 1)), AUTOCORRELATION_LAG
    covariances = np.mean(deviations[:, lag:] * deviations[:, :-lag], axis=(0, 1))
    correlation = np.clip(np.max(covariances / (states.var(axis=(0, 1)) + 1e-300)), 0.1, 0.7)
    return math.ceil(lag * math.log(MAX_AUTOCORRELATION) / math.log(correlation))


class GibbsSampler(Sampler):
    """Each reported chain concatenates several independent subchains, which fill the SIMD lanes.

    The sds are proposed from a multivariate t that is fitted to earlier sweeps, given log df.
    """

    max_thinning = 32

    def __init__(self, model: DynamicModel, context: SamplerContext) -> None:
        self.context, (start, mode) = context, find_start(model, context)
        self.subchains_per_chain = max(MIN_SUBCHAINS // context.n_chains, 1)
        self.dim, self.has_df = len(mode.center), model.df_prior is not None
        noise = context.rng.standard_normal((self.subchains_per_chain * context.n_chains, self.dim))
        self.chains = Subchains(model, context.rng, mode.center + noise @ mode.covariance_factor.T)
        self.chains.coefs[:], self.chains.log_weights[:] = start.coefs, start.log_weights
        self.chains.start_shrinkage()
        static_count = model.layout.static_count
        self.is_collapsed = MIN_OBSERVATIONS_PER_COEF * static_count > len(model.series.observed)
        cov = np.eye(self.dim + self.has_df)
        cov[: self.dim, : self.dim] = mode.covariance_factor @ mode.covariance_factor.T
        self.center, self.precision = np.resize(mode.center, len(cov)), np.linalg.pinv(cov)
        self.competing, self.max_log_sds = list[int](), np.empty(0)
        for length in WARM_UP_STAGES:
            self._fit_proposal(
                states := self._run_subchains(length, 1, "warm-up")[:, length // 3 :]
            )
        if model.layout.has_student_noise:  # the weights slow the sds, by more if df is small
            self.initial_thinning = _estimate_thinning(states[..., : len(self.center)])

    def _fit_proposal(self, states: ndarray) -> None:
        draws = states.reshape(-1, states.shape[-1])[:, : len(self.center)]
        cov = np.atleast_2d(np.cov(draws.T))
        self.center = draws.mean(axis=0)
        self.precision = np.linalg.inv(cov + np.diag(0.05 * cov.diagonal() + 1e-12))
        if self.chains.model.layout.has_student_noise:  # the weights prevent long moves
            return
        count = len(self.chains.model.sd_priors)
        sds = np.sqrt(cov.diagonal()[:count] + 1e-12)
        correlations = cov[:count, :count] / np.outer(sds, sds)
        if correlations.min() < MAX_COMPETING_CORRELATION:
            self.competing = list(divmod(int(correlations.argmin()), count))
            self.max_log_sds = draws[:, self.competing].max(axis=0)

    def adapt(self, states: ndarray) -> None:
        self._fit_proposal(states)

    def run(self, length: int, thinning: int) -> ndarray:
        """Also keep the noise's ``log_weights`` of these states."""
        if thinning > MAX_UNCOLLAPSED_THINNING and self.chains.coefs.size:
            self.is_collapsed = True
        states = self._run_subchains(-(-length // self.subchains_per_chain), thinning, "sampling")

        def join(values: ndarray) -> ndarray:
            shape = self.context.n_chains, self.subchains_per_chain * values.shape[1]
            return values.reshape(*shape, values.shape[2])[:, :length]

        self.log_weights: ndarray = join(self.log_weights)
        return join(states).copy()

    def _run_subchains(self, length: int, thinning: int, stage: str) -> ndarray:
        """A state has the point, log df if it is estimated, the coefficients and their scales."""
        chains, states, self.acceptances = self.chains, [], list[float]()
        subchain_count, period_count = chains.log_weights.shape
        self.log_weights = np.empty((subchain_count, length, period_count), np.float16)
        for i in range(length):
            for _ in range(thinning):
                self._update_points(chains.build_log_density(self.is_collapsed))
                chains.update_coefs()
                chains.update_df_with_weights()
                chains.update_noise()
                self.context.progress.update(stage, (i + 1) / length)
            states.append(np.hstack([self._get_conditioning(), chains.coefs, chains.scales]))
            self.log_weights[:, i] = chains.log_weights
        return np.stack(states, axis=1)

    def _get_conditioning(self) -> ndarray:
        return np.hstack([self.chains.points, self.chains.log_dfs[:, : self.has_df]])

    def _update_points(self, compute_log_densities: LogDensity) -> None:
        rng, chains = self.context.rng, self.chains
        values = compute_log_densities(chains.points)
        for size in BLOCK_SIZES:
            for block in np.array_split(rng.permutation(self.dim), -(-self.dim // size)):
                # Whiten the block's deviations from its conditional mean under the proposal.
                inverse = np.linalg.inv(np.linalg.cholesky(self.precision[np.ix_(block, block)]))
                deviations = self._get_conditioning() - self.center
                old = deviations @ self.precision[:, block] @ inverse.T
                shape = len(old), 1
                new = rng.standard_normal(old.shape)
                new /= np.sqrt(rng.chisquare(PROPOSAL_DF, shape) / PROPOSAL_DF)
                is_walk = rng.random(shape) < RANDOM_WALK_PROBABILITY
                new = np.where(is_walk, old + new * rng.lognormal(-1, 1, shape), new)
                ratios = (PROPOSAL_DF + np.vecdot(new, new)) / (PROPOSAL_DF + np.vecdot(old, old))
                corrections = ~is_walk[:, 0] * (PROPOSAL_DF + len(block)) / 2 * np.log(ratios)
                points = chains.points.copy()
                points[:, block] += (new - old) @ inverse
                proposed = compute_log_densities(points)
                moved = chains.accept(proposed - np.maximum(values, -1e300) + corrections)
                chains.points[moved], values[moved] = points[moved], proposed[moved]
                self.acceptances.append(float(moved.mean()))
        if self.competing:
            points, corrections = self._propose_rotation()
            proposed = compute_log_densities(points)
            moved = chains.accept(proposed - np.maximum(values, -1e300) + corrections)
            chains.points[moved] = points[moved]

    def _propose_rotation(self) -> tuple[ndarray, ndarray]:
        """Propose a uniform angle for two competing sds, each relative to its largest draw.

        This keeps their total variance, so it reaches the boundary mode of either in one step.
        The log ratio of the sds then has the density 1 / (pi cosh), and the Jacobian is 1.
        """
        points = self.chains.points.copy()
        old = points[:, self.competing] - self.max_log_sds
        new = np.log(np.abs(self.context.rng.standard_normal(old.shape)))
        new += (np.logaddexp(*2 * old.T) - np.logaddexp(*2 * new.T))[:, None] / 2
        points[:, self.competing] = new + self.max_log_sds
        return points, old.sum(axis=1) - new.sum(axis=1)

    def get_info(self) -> dict[str, Any]:
        return {"route": "gibbs", "acceptance": float(np.mean(self.acceptances))}


def sample_gibbs(
    model: DynamicModel, context: SamplerContext
) -> tuple[SamplerResult, ParameterDraws, ndarray]:
    """Also return the draws of a shrinkage prior's scales, as its ``ScaleMixture`` records them."""
    sampler, layout = GibbsSampler(model, context), model.layout
    result = sample_until_converged(sampler, context)
    states = result.draws.reshape(-1, result.draws.shape[-1])
    ends = np.cumsum([sampler.dim, sampler.has_df, layout.static_count])
    points, log_dfs, coefs, scales = (x.copy() for x in np.split(states, ends, axis=1))
    log_sds, dampings = split_points(points, layout)
    draws = ParameterDraws(log_sds, coefs, dampings)
    if layout.has_student_noise:
        step = context.diagnostic_length // context.n_draws
        log_weights = sampler.log_weights[:, step - 1 :: step].reshape(len(states), -1).copy()
        dfs = np.exp(log_dfs) if sampler.has_df else np.full((len(states), 1), layout.fixed_df)
        draws = replace(draws, dfs=dfs, log_weights=log_weights)
    return result, draws, scales
