"""Joint-distribution tests (Geweke, 2004) of the transport chain.

Alternately drawing the data given the parameters and stepping the chain leaves the prior invariant.
"""

from dataclasses import replace

import numpy as np
import pytest
from montecarlo import assert_mean
from regression.samplers.transport_problems import (
    AUXILIARY_SHAPE,
    build_group,
    build_problem,
    simulate_response,
)
from scipy import stats

from bayesreg._inference.context import SamplerContext
from bayesreg._kernels.shrinkage_mixture import ScaleMixture
from bayesreg._regression.samplers.transport.sampler import TransportSampler
from bayesreg.priors import MIXING

STEP_COUNT, SWEEPS_PER_STEP = 4000, 3
COEF_MEAN, COEF_SD, SD_SCALE, CONCENTRATION = 0.2, 0.4, 0.5, 1.5
FINE = np.array([0, 0, 1, 2, 2, 2, 3, 5, 5, 3])  # level 4 has no row
COARSE, CROSSED = FINE // 2, np.arange(10) % 3
SLOPE = np.linspace(-1, 1.2, 10)
DESIGN = np.array([np.ones(10), np.cos(np.arange(10))])
OFFSET = 0.3 * np.sin(np.arange(10))
COVARIANCE = 1.3 * 0.6 ** np.abs(np.subtract.outer(np.arange(6), np.arange(6)))
STRUCTURES = {
    "nested and crossed slopes": [
        {"codes": FINE, "slope": SLOPE},
        {"codes": CROSSED, "slope": SLOPE, "concentration": None},
        {"codes": COARSE, "slope": SLOPE},
    ],
    "three nested": [{"codes": COARSE}, {"codes": np.arange(10)}, {"codes": FINE}],
    "known covariance": [{"codes": FINE, "covariance": COVARIANCE}, {"codes": CROSSED}],
    "known covariance with slopes": [
        {"codes": FINE, "slope": SLOPE, "covariance": COVARIANCE},
        {"codes": CROSSED},
    ],
}


def compute_eta(problem, draws):
    """Return eta (draw, predictor, row), without the sampler's code."""
    coefs = draws.coefficients.reshape(len(draws.coefficients), len(problem.designs), -1)
    eta = coefs @ DESIGN
    eta[:, 0] += OFFSET
    for group, effects in zip(problem.groups, draws.effects, strict=True):
        eta += group.loadings @ (effects[..., group.codes] * group.columns).sum(axis=2)
    return eta


def run_successive_conditional(family, structure, layout, **changes):
    """Return the problem, the draws, and the data from which each draw was made."""
    rng = np.random.default_rng(0)
    options = {"family": family, "sd_scale": SD_SCALE, "concentration": CONCENTRATION}
    groups = [build_group(**options | each) for each in STRUCTURES[structure]]
    response = simulate_response(rng, family, np.zeros((2, 10)))
    problem = build_problem(family, response, DESIGN, groups, COEF_MEAN, COEF_SD)
    problem = replace(problem, offset=OFFSET, **changes)
    sampler = TransportSampler(problem, SamplerContext(n_chains=1, random_state=0), layout)
    # A surrogate of the first y only defines coordinates, so it stays valid.
    sampler.warm_up(sampler.start_chains())
    (chain,), model = sampler.chains, sampler.model
    if family == "poisson":  # the first y may give weights that are far from typical
        sampler.set_surrogate(sampler.base_eta, np.full((1, 1, 10), 1.5), np.zeros((1, 10)))
    chain.has_line_updates = not problem.is_location_scale
    for block in sampler.blocks:
        block.set_independence_probability(0.5, 0.7, 0.9)  # enables every kind of update
    states, responses = np.empty((STEP_COUNT + 1, chain.size)), np.empty((STEP_COUNT, 10))
    chain.advance(states[:1], 1, 0, 60.0)
    for step in range(STEP_COUNT):
        draws = sampler.split_states(states[step : step + 1])[1]
        auxiliary = np.exp(draws.log_auxiliary.sum())
        y, statistics = simulate_response(rng, family, compute_eta(problem, draws)[0], auxiliary)
        responses[step] = y
        model.y[:], model.response_statistics[:] = y[model.row_order], statistics[model.row_order]
        if problem.is_location_scale or family == "poisson":  # centre the surrogate on the new y
            residuals = (
                np.log(model.y + 0.7) if family == "poisson" else model.y
            ) - sampler.base_eta
            sampler.gram.linear[:-1] = sampler.gram.multiply_transposed(
                sampler.weights[0] * residuals
            )
            sampler.gram.linear[-1] = np.sum(residuals**2)
        chain.is_stale = True
        chain.advance(states[step + 1 : step + 2], SWEEPS_PER_STEP, 0, 60.0)
    return problem, sampler.split_states(states[1:])[1], responses


def assert_distribution(series, distribution, label):
    for probability in (0.15, 0.5, 0.85):
        assert_mean(1.0 * (series[None] < distribution.ppf(probability)), probability, label)


def assert_group_priors(problem, draws):
    correlation_prior = stats.beta(CONCENTRATION, CONCENTRATION, -1, 2)
    for group, effects, factors in zip(
        problem.groups, draws.effects, draws.covariance_factors, strict=True
    ):
        sds = np.linalg.norm(factors, axis=-1)
        for sd in sds.T:
            assert_distribution(sd, stats.halfnorm(0, SD_SCALE), "sd")
        if len(group.columns) > 1 and group.concentration:
            assert_distribution(factors[:, 1, 0] / sds[:, 1], correlation_prior, "correlation")
        whitened = np.linalg.solve(factors[:, None], effects)
        if group.level_covariance is not None:
            whitened = whitened @ np.linalg.inv(np.linalg.cholesky(group.level_covariance)).T
        squares = np.sum(whitened**2, axis=(1, 2, 3))
        assert_distribution(squares, stats.chi2(whitened[0].size), "effects")


def assert_predictive_fit(family, problem, draws, responses):
    """A draw fits the data behind it no better and no worse than it fits its own replicate."""
    rng, eta = np.random.default_rng(1), compute_eta(problem, draws)
    auxiliary = np.exp(draws.log_auxiliary.sum(axis=1)).repeat(10)
    replicates = simulate_response(rng, family, np.hstack(eta), auxiliary)[0].reshape(-1, 10)
    gaps = np.sum(np.arctan(eta[:, 0]) * (np.arctan(responses) - np.arctan(replicates)), axis=1)
    assert_mean(gaps[None], 0, "association of y and eta")


@pytest.mark.parametrize(
    ("family", "structure", "layout"),
    [
        *(
            (family, "nested and crossed slopes", layout)
            for family in ("gaussian", "logit", "negative_binomial", "student", "multinomial")
            for layout in ("joint", "separate")
        ),
        ("zip", "nested and crossed slopes", "separate"),
        ("poisson", "three nested", "joint"),
        ("laplace", "three nested", "joint"),
        ("probit", "known covariance", "joint"),
        ("gaussian", "known covariance", "separate"),
        ("poisson", "known covariance with slopes", "separate"),
    ],
)
def test_chain_with_resimulated_data_keeps_the_prior(family, structure, layout):
    problem, draws, responses = run_successive_conditional(family, structure, layout)
    for coef in draws.coefficients.T:
        assert_distribution(coef, stats.norm(COEF_MEAN, COEF_SD), "coefficient")
    for value in np.exp(draws.log_auxiliary.T):
        assert_distribution(
            value, stats.gamma(AUXILIARY_SHAPE, 0, 1 / AUXILIARY_SHAPE), "auxiliary"
        )
    assert_group_priors(problem, draws)
    assert_predictive_fit(family, problem, draws, responses)


@pytest.mark.parametrize(("family", "layout"), [("gaussian", "joint"), ("zip", "separate")])
def test_chain_with_shrinkage_and_resimulated_data_keeps_the_prior(family, layout):
    """Each predictor's slope is Laplace, or normal with a learned sd."""
    count = 2 if family == "zip" else 1

    def build_mixtures(_):
        def build_mixture(kind, index, global_prior):
            loc, scale, df, slab = np.array([[COEF_MEAN], [COEF_SD], [1.0], [0.0]])
            indices = np.array([index], np.intp)
            return ScaleMixture(
                MIXING.index(kind), 2 * count, indices, loc, scale, df, slab, global_prior, None, 0
            )

        ridge = build_mixture("ridge", 1, np.array([[1, 0.5, 0, 0, 0]]))
        return [ridge, build_mixture("laplace", 3, None)] if count == 2 else [ridge]

    problem, draws, responses = run_successive_conditional(
        family,
        "known covariance",
        layout,
        build_mixtures=build_mixtures,
        prior_factor=np.eye(2 * count)[::2] / COEF_SD,
        prior_shift=np.full(count, COEF_MEAN / COEF_SD),
    )
    (global_scale,), coefs = draws.mixture_records.T, draws.coefficients.T
    assert_distribution(global_scale, stats.halfnorm(), "global scale")
    assert_distribution(coefs[0], stats.norm(COEF_MEAN, COEF_SD), "intercept")
    assert_distribution((coefs[1] - COEF_MEAN) / global_scale, stats.norm(0, COEF_SD), "ridge")
    for coef in coefs[3:]:
        assert_distribution(coef, stats.laplace(COEF_MEAN, COEF_SD), "lasso")
    assert_group_priors(problem, draws)
    assert_predictive_fit(family, problem, draws, responses)
