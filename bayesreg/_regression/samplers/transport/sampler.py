"""The warm-up and the runs of the transport chains (``transport_chain.pyx``)."""

import itertools
from dataclasses import replace
from typing import Any, Literal, override

import numpy as np
from numpy import ndarray

from bayesreg._inference.context import SamplerContext
from bayesreg._inference.convergence import (
    MAX_THINNING,
    Sampler,
    SamplerResult,
    sample_until_converged,
)
from bayesreg._kernels.scale_prior import compute_log_priors
from bayesreg._kernels.simd import diagnostics, transport_chain
from bayesreg._kernels.transport_shrinkage import ShrinkageUpdate
from bayesreg._regression.samplers.transport.blocks import build_layouts, estimate_sweep_cost
from bayesreg._regression.samplers.transport.field import merge_fields
from bayesreg._regression.samplers.transport.gram import Gram
from bayesreg._regression.samplers.transport.model import TransportModel
from bayesreg._regression.samplers.transport.problem import (
    SmoothDesign,
    TransportDraws,
    TransportProblem,
)
from bayesreg._regression.samplers.transport.revision import revise_smooth
from bayesreg._regression.samplers.transport.ridge import straighten_ridge
from bayesreg._regression.samplers.transport.surrogate import (
    compute_auxiliary_weights,
    compute_irls_weights,
    fit_weights,
)

type Layout = Literal["joint", "separate"]

MAX_IRLS_ITERATIONS = 40
IRLS_TOLERANCE = 0.2  # in eta
# Window lengths are sweeps of each of four chains; fewer chains run longer.
COORDINATEWISE_WINDOWS = (5, 5) + (10,) * 12  # after the third, only while theta drifts
MULTIVARIATE_WINDOWS = (20, 40)
FINAL_WINDOW = 20
MAX_TRANSIENT_SD_RATIO = 1.7  # of theta in the last adaptation window to theta in the final one
INDEPENDENCE_PROBABILITY = 0.9  # the other updates explore the tails
ROBUST_INDEPENDENCE_PROBABILITY = 0.5  # after a run that did not converge
MAX_JOINT_COST_RATIO = 2  # of a sweep, relative to the separate layout
MAX_JOINT_FACTOR_SIZE = 2**23  # for a switch to the joint layout; each chain stores two factors
MONITORED_LEVEL_COUNT = 16  # of each group, and as many components of each smooth
MAX_SMOOTH_REVISIONS = 6


def sample_transport(
    problem: TransportProblem, context: SamplerContext, layout: Layout | None = None
) -> tuple[TransportDraws, SamplerResult]:
    """Sample until the stopping rule passes. By default the layout is chosen by its cost."""
    for _ in range(MAX_SMOOTH_REVISIONS + 1):
        sampler = TransportSampler(problem, context, layout)
        thetas = sampler.start_chains()
        if not (problem.smooths and (smooths := sampler.revise_smooths(thetas))):
            break
        problem = replace(problem, smooths=smooths)
    sampler.warm_up(thetas)
    result = sample_until_converged(sampler, context, select_monitored=sampler.select_monitored)
    thinning = sampler.thinning * (context.diagnostic_length // context.n_draws)
    info = result.info | {"thinning": thinning}
    thetas, draws = sampler.split_states(result.draws)
    if problem.smooths:
        draws = replace(draws, degrees_of_freedom=sampler.compute_degrees_of_freedom(thetas))
    return merge_fields(problem.groups, draws), replace(result, info=info)


def _is_drifting(thetas: ndarray) -> bool:
    """Whether the two halves of a window (chain, draw, theta) have clearly different means."""
    first, second = (half.mean(axis=(0, 1)) for half in np.array_split(thetas, 2, axis=1))
    return bool((np.abs(first - second) > thetas.std(axis=(0, 1))).any())


class TransportSampler(Sampler):
    """Chains that share one surrogate, and one reference distribution for each block's theta."""

    def __init__(
        self, problem: TransportProblem, context: SamplerContext, layout: Layout | None = None
    ) -> None:
        build_mixtures = problem.build_mixtures or (lambda _: [])
        mixtures = [build_mixtures(rng) for rng in context.chain_rngs]
        self.context, self.model = context, (model := TransportModel(problem, mixtures[0]))
        self.log_auxiliary = model.auxiliary_center.copy()
        self.gram, self.layouts = Gram(model), build_layouts(model)
        self.shrinkages = [
            ShrinkageUpdate(rng, own, model, self.gram.coef_gram) if own else None
            for rng, own in zip(context.chain_rngs, mixtures, strict=True)
        ]
        joint_cost, separate_cost = (
            estimate_sweep_cost(model, self.gram, blocks) for blocks in self.layouts.values()
        )
        self.cost_ratio = joint_cost / separate_cost
        default: Layout = "separate" if self.cost_ratio > MAX_JOINT_COST_RATIO else "joint"
        is_joint_small = self.layouts["joint"][0].factor_size <= MAX_JOINT_FACTOR_SIZE
        self.may_switch = layout is None and default == "separate" and is_joint_small
        self.thinning = self.thinning_divisor = 1
        self._set_layout(layout or default)
        self.chains[0].set_state(np.ones(model.theta_count), np.zeros(model.size))
        self.base_eta = self.chains[0].compute_predictors()  # at u = 0

    def _set_layout(self, layout: Layout) -> None:
        self.layout, self.blocks = layout, self.layouts[layout]
        for block in self.blocks:
            block.index_gram(self.gram)
        self.chains = [
            transport_chain.TransportChain(rng, self.model, self.blocks, self.gram.linear, update)
            for rng, update in zip(self.context.chain_rngs, self.shrinkages, strict=True)
        ]
        if self.model.smooths:
            self._spare_chain = transport_chain.TransportChain(
                np.random.default_rng(0),
                self.model,
                self.blocks,
                self.gram.linear,
                self.shrinkages[0],
            )

    def set_surrogate(self, eta: ndarray, weights: ndarray, derivatives: ndarray) -> None:
        """Use the quadratic with this curvature, and these derivatives at ``eta``."""
        model, self.weights = self.model, weights
        self.linear = linear = derivatives + np.einsum("kln,ln->kn", weights, eta - self.base_eta)
        self.gram.linear[:-1] = self.gram.multiply_transposed(linear)
        self.gram.update_values(weights)
        if self.model.is_gaussian:
            self.gram.linear[-1] = linear[0] @ (self.model.y - self.base_eta[0])
        self.auxiliary_gram = np.zeros((len(model.auxiliary_prior), model.size))
        if len(self.auxiliary_gram) and not model.has_sigma:
            coupling = compute_auxiliary_weights(model, eta, weights)
            self.auxiliary_gram[:] = [self.gram.multiply_transposed(each) for each in coupling]
            for group in model.groups:
                if group.basis is not None:
                    part = self.auxiliary_gram[:, group.span]
                    part[:] = (part.reshape(-1, group.level_count) @ group.basis).reshape(
                        part.shape
                    )
        for block in self.blocks:
            block.update_gram(self.auxiliary_gram)

    def _choose_initial_theta(self) -> tuple[ndarray, ndarray]:
        """Return theta, with sds near 0.5 unless their prior excludes that, and its scales."""
        model, log_sds = self.model, np.linspace(-30, 30, 121)
        theta = np.zeros(model.theta_count)
        for group in model.terms:
            for index, prior in enumerate(group.initial_sd_prior, group.theta_start):
                values = compute_log_priors(prior[None], log_sds[:, None]) - (log_sds + 1) ** 2
                theta[index] = np.exp(log_sds[values.argmax()] / 3)
        for smooth in model.smooths:
            if smooth.design.initial_sd is not None:
                theta[smooth.theta_indices] = np.cbrt(smooth.design.initial_sd)
        if model.has_sigma:
            theta[model.auxiliary_indices[0]] = np.exp(self.log_auxiliary[0] / 3)
        scales = np.where(theta > 0, theta / 2, 0.4)  # only the cube roots are set so far
        theta[model.auxiliary_indices[model.has_sigma :]] = self.log_auxiliary[model.has_sigma :]
        return theta, scales

    def _run_irls(self, theta: ndarray) -> ndarray:
        """Return the unknowns near their mode given ``theta``."""
        chain, eta = self.chains[0], self.base_eta
        unknowns = self.model.initial_unknowns
        for _ in range(1 if self.model.is_gaussian else MAX_IRLS_ITERATIONS):
            self.set_surrogate(eta, *compute_irls_weights(self.model, eta, self.log_auxiliary))
            chain.set_state(theta, unknowns)
            unknowns = self.model.compute_unknowns(chain.maximize_surrogate()[None])[0]
            previous_eta, eta = eta, chain.compute_predictors()
            if np.abs(eta - previous_eta).max() < IRLS_TOLERANCE:
                break
        return unknowns

    def start_chains(self) -> ndarray:
        """Start near the mode, and run until theta stops drifting. Return the last thetas."""
        theta, scales = self._choose_initial_theta()
        unknowns = self._run_irls(theta)
        for block in self.blocks:
            block.center[:] = straighten_ridge(self.model, block.ridge_index, theta)[
                block.theta_indices
            ]
            block.scale[:] = np.diag(scales[block.theta_indices])
        for chain, rng in zip(self.chains, self.context.chain_rngs, strict=True):
            jitter = rng.uniform(-0.5, 0.5, len(theta))
            chain.set_state(theta + scales * jitter, unknowns)
        for index, sweep_count in enumerate(COORDINATEWISE_WINDOWS):
            thetas = self._adapt_surrogate(sweep_count, is_coordinatewise=True)
            if index >= 2 and not _is_drifting(thetas):
                break
            for block in self.blocks:
                block.fit_reference(thetas[:, sweep_count // 2 :], inflation=2)
        return thetas

    def _move_to_median(self, thetas: ndarray) -> tuple[ndarray, ndarray]:
        """Return the median theta, and put a spare chain at the surrogate's mean given that."""
        theta, chain = np.median(thetas, axis=(0, 1)), self._spare_chain
        chain.set_state(theta, self.model.initial_unknowns)
        for _ in range(1 if len(self.blocks) == 1 else 5):
            parameters = chain.maximize_surrogate()
        return theta, parameters

    def revise_smooths(self, thetas: ndarray) -> list[SmoothDesign] | None:
        """Return the smooths with which to start again, if one needs that."""
        model, (theta, parameters) = self.model, self._move_to_median(thetas)
        change = self._spare_chain.compute_predictors() - self.base_eta
        derivatives = self.linear - np.einsum("kln,ln->kn", self.weights, change)
        multiplier = theta[model.auxiliary_indices[0]] ** -6 if model.has_sigma else 1.0
        surrogate = multiplier * self.weights, multiplier * derivatives
        revisions = []
        for smooth in model.smooths:
            sds, coefs = theta[smooth.theta_indices] ** 3, parameters[smooth.span]
            noise_df = model.weight_sum * bool(len(model.auxiliary_prior) and smooth.loadings[0, 0])
            revisions.append(revise_smooth(smooth, sds, coefs, *surrogate, noise_df))
        designs, is_required = zip(*revisions, strict=True)
        return list(designs) if any(is_required) else None

    def compute_degrees_of_freedom(self, thetas: ndarray) -> list[float]:
        """Return each smooth's part of the trace of the surrogate's influence matrix."""
        model, theta = self.model, self._move_to_median(thetas)[0]
        count = sum(smooth.size for smooth in model.smooths) + len(model.origin)
        free = slice(-count - 1, -len(model.constraints) - 1)
        factor = np.tril(self._spare_chain.compute_dense_factor()[free, free])
        variances, traces = np.square(np.linalg.inv(factor)).sum(axis=0), []
        for smooth in model.smooths:
            own, variances = np.split(variances, [smooth.size])
            precisions = np.append(theta[smooth.theta_indices] ** -6, 1) @ smooth.penalties
            traces.append(float(np.sum(1 - own.reshape(-1, len(precisions)) * precisions)))
        return traces

    def warm_up(self, thetas: ndarray) -> None:
        """Adapt everything over the chains' pooled draws, after ``start_chains``."""
        for sweep_count in MULTIVARIATE_WINDOWS:
            for block in self.blocks:
                block.fit_reference(thetas)
            thetas = self._adapt_surrogate(sweep_count)
        latest = self._adapt_proposals(thetas, INDEPENDENCE_PROBABILITY)
        if (thetas.std(axis=(0, 1)) > MAX_TRANSIENT_SD_RATIO * latest.std(axis=(0, 1))).any():
            # A chain has only just left a minor mode, to which the reference was fitted too.
            thetas = self._adapt_surrogate(MULTIVARIATE_WINDOWS[-1])
            self._adapt_proposals(thetas, INDEPENDENCE_PROBABILITY)

    def _run_window(self, sweep_count: int, is_coordinatewise: bool = False) -> ndarray:
        sweep_count *= -(-4 // len(self.chains))
        for chain in self.chains:
            chain.is_coordinatewise, chain.learning_rate = is_coordinatewise, 3 / (sweep_count + 5)
        states = self.context.advance(self.chains, sweep_count, 1, "warm-up")
        for chain in self.chains:
            chain.is_coordinatewise, chain.learning_rate = False, 0
        return states

    def _adapt_surrogate(self, sweep_count: int, is_coordinatewise: bool = False) -> ndarray:
        """Run one window and refit the surrogate to it. Return its thetas (chain, draw, theta)."""
        is_exact = self.model.is_gaussian
        for chain in self.chains:
            chain.moments = np.zeros((0 if is_exact else 4, *self.base_eta.shape))
        states = self._run_window(sweep_count, is_coordinatewise)
        if len(self.model.constraints):
            self.model.fit_constraint_precisions(self.split_states(states)[1].coefficients)
        if not is_exact:
            moments = np.zeros((4, *self.base_eta.shape))
            for chain in self.chains:
                moments += np.asarray(chain.moments) / states[..., 0].size
                chain.moments = np.zeros((0, 1, 1))
            log_auxiliary = self.split_states(states)[1].log_auxiliary.mean(axis=(0, 1))
            self.model.auxiliary_center[:] = log_auxiliary
            self.set_surrogate(*fit_weights(self.model, moments, self.weights, log_auxiliary))
            self._restore_states(states[:, -1])
        return states[..., : self.model.theta_count].copy()

    def _adapt_proposals(self, thetas: ndarray, probability: float) -> ndarray:
        """Fit the references, keep the proposals that are accepted often, and return new thetas."""
        for block in self.blocks:
            block.fit_reference(thetas)
            block.set_independence_probability(0.6)
        for chain in self.chains:
            np.asarray(chain.acceptance)[:] = 0
        latest = self._run_window(FINAL_WINDOW)[..., : self.model.theta_count]
        totals = np.sum([chain.acceptance for chain in self.chains], axis=0)
        for block, (sums, counts) in zip(self.blocks, totals.mT, strict=True):
            block.fit_reference(np.hstack([thetas, latest]))
            block.set_independence_probability(probability, *sums / (counts + 1))
        return latest

    def _get_boundaries(self) -> list[int]:
        """Return where the records of the mixtures, coefficients and auxiliary parameters start."""
        mixture_count = self.shrinkages[0].n_recorded if self.shrinkages[0] else 0
        return list(itertools.accumulate([self.model.theta_count, mixture_count, self.model.size]))

    def _restore_states(self, states: ndarray) -> None:
        theta, _, parameters, _ = np.split(states, self._get_boundaries(), axis=-1)
        unknowns = self.model.compute_unknowns(parameters)
        for index, chain in enumerate(self.chains):
            chain.set_state(theta[index], unknowns[index])

    def split_states(self, states: ndarray) -> tuple[ndarray, TransportDraws]:
        """Return views of theta and of the draws."""
        model, shape = self.model, states.shape[:-1]
        theta, records, parameters, rest = np.split(states, self._get_boundaries(), axis=-1)
        orders = [len(group.columns) for group in model.groups]
        ends = np.cumsum([len(model.auxiliary_prior), *(q * q for q in orders)])
        log_auxiliary, *factors, _ = np.split(rest, ends, axis=-1)
        return theta, TransportDraws(
            parameters[..., : len(model.origin)],
            log_auxiliary,
            records,
            [
                parameters[..., group.span].reshape(*shape, -1, q, group.level_count)
                for group, q in zip(model.groups, orders, strict=True)
            ],
            [factor.reshape(*shape, q, q) for factor, q in zip(factors, orders, strict=True)],
            [parameters[..., x.span].reshape(*shape, -1, len(x.columns)) for x in model.smooths],
            [theta[..., smooth.theta_indices] ** 3 for smooth in model.smooths],
            [smooth.design.active for smooth in model.smooths],
        )

    def select_monitored(self, states: ndarray) -> ndarray:
        """Return all but the effects, and the effects of levels from the smallest to the largest.

        With thousands of effects the diagnostics would cost more than the draws, and the largest
        R-hat would exceed its limit by chance.
        """
        start = self._get_boundaries()[1]
        indices = [np.arange(start + len(self.model.origin))]
        for group in self.model.groups:
            order = np.bincount(group.codes, minlength=group.level_count).argsort(kind="stable")
            ranks = np.linspace(0, len(order) - 1, min(MONITORED_LEVEL_COUNT, len(order)))
            indices.append(start + group.get_indices(order[ranks.round().astype(int)]).ravel())
        for smooth in self.model.smooths:
            step = -(-smooth.size // MONITORED_LEVEL_COUNT)
            indices.append(start + smooth.start + np.arange(0, smooth.size, step))
        return states.take(np.concatenate(indices), axis=-1)

    @override
    def run(self, length: int, thinning: int) -> ndarray:
        self.thinning = -(-thinning // self.thinning_divisor)
        return self.context.advance(self.chains, length, self.thinning)

    def _is_joint_cheaper(self, states: ndarray) -> bool:
        """Whether the joint layout would cost less than the thinning that this one needs."""
        ess = np.fmin.reduce(diagnostics.compute_mean_ess(self.select_monitored(states)))
        return bool(self.cost_ratio * ess < self.thinning * states[..., 0].size)

    @override
    def adapt(self, states: ndarray) -> None:
        """Change to more robust updates. They mix faster, so the requested thinning is divided."""
        thetas = states[:, states.shape[1] // 4 :, : self.model.theta_count]
        if self.may_switch and self._is_joint_cheaper(states):
            self.may_switch = False
            self.thinning_divisor *= 8 * self.thinning  # the next run is not thinned
            self._set_layout("joint")
            self.blocks[0].update_gram(self.auxiliary_gram)
            self._restore_states(states[:, -1])
            self.blocks[0].fit_reference(thetas)
            thetas = self._adapt_surrogate(MULTIVARIATE_WINDOWS[-1], is_coordinatewise=True)
        if not self.model.is_location_scale:
            self.thinning_divisor = max(self.thinning_divisor, 2)
            for chain in self.chains:
                chain.has_line_updates = True
        self.max_thinning = MAX_THINNING * self.thinning_divisor
        for block in self.blocks:
            block.fit_reference(thetas)
        self._adapt_surrogate(MULTIVARIATE_WINDOWS[-1])
        self._adapt_proposals(thetas, ROBUST_INDEPENDENCE_PROBABILITY)

    @override
    def get_info(self) -> dict[str, Any]:
        return {"route": "transport"}
