"""The transport sampler against quadrature, and at the extremes of its inputs."""

from dataclasses import replace

import numpy as np
import pytest
from montecarlo import assert_matches_grid, assert_mean
from regression.samplers.transport_problems import (
    AUXILIARY_SHAPE,
    build_group,
    build_problem,
    sample_draws,
    simulate_response,
)
from scipy import stats
from scipy.special import log_expit, logsumexp

from bayesreg._inference.context import SamplerContext
from bayesreg._regression.samplers.transport.sampler import TransportSampler, sample_transport
from bayesreg._runtime.threads import single_threaded_blas


@pytest.fixture(autouse=True)
def limit_blas_threads():
    with single_threaded_blas():
        yield


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def simulate_problem(rng, family, codes, sds, sigma=1.0, intercept=0.0):
    """Return a model with random intercepts and one slope, whose true value is 0.5."""
    design = np.array([np.ones(len(codes[0])), rng.normal(size=len(codes[0]))])
    eta = intercept + 0.5 * design[1]
    for levels, sd in zip(codes, sds, strict=True):
        eta += rng.normal(0, sd, levels.max() + 1)[levels]
    response = simulate_response(rng, family, np.array([eta, 0 * eta]), sigma)
    groups = [build_group(levels, family=family, sd_scale=3) for levels in codes]
    return build_problem(family, response, design, groups, coef_sd=10)


def get_log_sd(draws, index):
    return np.log(draws.covariance_factors[index][..., 0, 0])


@pytest.mark.parametrize("layout", ["joint", "separate"])
def test_gaussian_crossed_with_known_precisions_matches_quadrature(rng, layout):
    codes = [rng.integers(45, size=120), rng.integers(50, size=120)]  # large enough for LAPACK
    problem = simulate_problem(rng, "gaussian", codes, [1.5, 1.2])
    covariance = 0.5 ** np.abs(np.subtract.outer(*[np.arange(codes[1].max() + 1)] * 2))
    problem = replace(
        problem,
        weights=rng.uniform(0.5, 2, 120),
        offset=rng.normal(0, 0.3, 120),
        auxiliary_prior=np.empty((0, 5)),
        start=np.ones(2),
        groups=[problem.groups[0], replace(problem.groups[1], level_covariance=covariance)],
    )
    design, residuals = problem.designs[0], problem.y - problem.offset
    kernels = [np.equal.outer(codes[0], codes[0]), covariance[np.ix_(codes[1], codes[1])]]
    fixed = np.diag(1 / problem.weights) + 100 * design.T @ design

    @np.vectorize
    def compute_log_density(*log_sds):
        variances = np.exp(2 * np.array(log_sds))
        factor = np.linalg.cholesky(fixed + np.tensordot(variances, kernels, 1))
        log_likelihood = stats.multivariate_normal.logpdf(
            residuals, cov=stats.Covariance.from_cholesky(factor)
        )
        return log_likelihood + sum(log_sds) - variances.sum() / 18

    draws = sample_draws(problem, layout)
    log_sds = [get_log_sd(draws, 0), get_log_sd(draws, 1)]
    axes = [np.linspace(x.min() - 0.4, x.max() + 0.3, 40) for x in log_sds]
    assert_matches_grid(log_sds, axes, compute_log_density)


def test_gaussian_with_frequency_weights_matches_quadrature(rng):
    codes, weights = np.arange(12).repeat(3), rng.integers(1, 4, 36)
    problem = simulate_problem(rng, "gaussian", [codes], [1.5])
    rows = np.arange(36).repeat(weights)
    design, same_level = problem.designs[0][:, rows], np.equal.outer(codes[rows], codes[rows])

    @np.vectorize
    def compute_log_density(log_sd, log_sigma):
        sd, sigma = np.exp([log_sd, log_sigma])
        covariance = sigma**2 * np.eye(len(rows)) + sd**2 * same_level + 100 * design.T @ design
        factor = stats.Covariance.from_cholesky(np.linalg.cholesky(covariance))
        log_prior = log_sd - sd**2 / 18 + AUXILIARY_SHAPE * (log_sigma - sigma)
        return stats.multivariate_normal.logpdf(problem.y[rows], cov=factor) + log_prior

    draws = sample_draws(replace(problem, weights=1.0 * weights))
    series = [get_log_sd(draws, 0), draws.log_auxiliary[..., 0]]
    axes = [np.linspace(x.min() - 0.2, x.max() + 0.2, 40) for x in series]
    assert_matches_grid(series, axes, compute_log_density)


def test_logit_with_weighted_pairs_and_large_sd_matches_quadrature(rng):
    codes, weights = np.arange(150).repeat(2), np.tile([1.0, 2.0], 150)
    y, trials = simulate_response(rng, "logit", rng.normal(-1, 4, 150)[codes][None])
    problem = build_problem(
        "logit", (y, trials), np.ones((1, 300)), [build_group(codes, sd_scale=3)]
    )
    patterns, counts = np.unique(y.reshape(-1, 2) @ [1, 2], return_counts=True)
    nodes = np.linspace(-7, 7, 281)

    def compute_log_density(intercept, log_sd):
        eta = intercept[..., None] + np.exp(log_sd)[..., None] * nodes
        total = log_sd - np.exp(2 * log_sd) / 18 - intercept**2 / 8
        for successes, count in zip(patterns, counts, strict=True):
            terms = successes * log_expit(eta) + (3 - successes) * log_expit(-eta) - nodes**2 / 2
            total = total + count * logsumexp(terms, axis=-1)
        return total

    draws = sample_draws(replace(problem, weights=weights))
    series = [draws.coefficients[..., 0], get_log_sd(draws, 0)]
    axes = [np.linspace(x.min() - 0.3, x.max() + 0.3, 70) for x in series]
    assert_matches_grid(series, axes, compute_log_density)


def test_three_correlated_columns_without_information_follow_lkj():
    group = build_group([0, 1], np.ones((2, 2)), concentration=2.0)
    problem = build_problem("logit", np.ones((2, 2)), np.empty((0, 2)), [group])
    factors = sample_draws(replace(problem, weights=np.zeros(2))).covariance_factors[0]
    factors = factors / np.linalg.norm(factors, axis=-1, keepdims=True)
    for i, j in [(1, 0), (2, 0), (2, 1)]:  # each has the variance 1 / (2 * concentration + q - 1)
        assert_mean((factors @ factors.mT)[..., i, j] ** 2, 1 / 6)


ROWS = np.arange(400)
EXTREMES = {
    "sd of zero": ("poisson", [ROWS // 5], [0]),
    "binary singletons": ("logit", [ROWS[:100]], [4]),
    "observation-level effect": ("poisson", [ROWS, ROWS // 10], [1, 1]),
    "large groups": ("laplace", [np.arange(3000) // 1000], [1]),
    "tiny sigma": ("student", [ROWS // 20, ROWS % 9], [1, 1], 1e-4),
    "huge counts": ("poisson", [ROWS // 20, ROWS % 9], [1, 1], 1.0, 18.0),
}


@pytest.mark.parametrize("name", EXTREMES)
def test_extreme_design_converges_and_covers_the_slope(rng, name):
    slopes = sample_draws(simulate_problem(rng, *EXTREMES[name]), None, 1000).coefficients[..., 1]
    assert abs(slopes.mean() - 0.5) < 4.5 * slopes.std()


def test_gaussian_with_sigma_below_the_precision_of_sums_of_squares_matches_chi_squared(rng):
    problem = simulate_problem(rng, "gaussian", [ROWS // 20], [1], sigma=1e-6)
    columns = np.column_stack([problem.designs[0][1], np.eye(20)[ROWS // 20]])
    (residual_sum,) = np.linalg.lstsq(columns, problem.y)[1]
    draws = sample_draws(problem)
    assert_mean(residual_sum * np.exp(-2 * draws.log_auxiliary[..., 0]), 400 - 21 - AUXILIARY_SHAPE)


def test_gaussian_observation_level_effect_is_exchangeable_with_sigma(rng):
    """Both sds have the same prior, and its density at zero is positive."""
    problem = simulate_problem(rng, "gaussian", [ROWS[:60]], [1])
    draws = sample_draws(replace(problem, auxiliary_prior=problem.groups[0].sd_prior), None, 5000)
    assert_mean(1.0 * (get_log_sd(draws, 0) > draws.log_auxiliary[..., 0]), 0.5)


def test_narrow_prior_far_from_start_keeps_its_sd(rng):
    problem = simulate_problem(rng, "logit", [ROWS // 10], [1])
    problem = replace(problem, prior_factor=np.diag([0.1, 1e9]), prior_shift=np.array([0, 7e8]))
    assert_mean((1e9 * (sample_draws(problem).coefficients[..., 1] - 0.7)) ** 2, 1)


def test_weakly_connected_design_switches_to_the_joint_layout(rng):
    fine = np.arange(120).repeat(6)
    coarse = (fine // 2 + (rng.random(720) < 0.03)) % 60
    problem = simulate_problem(rng, "gaussian", [fine, coarse], [1, 1], sigma=0.05)
    context = SamplerContext(random_state=0)
    assert TransportSampler(problem, context).layout == "separate"
    info = sample_transport(problem, context)[1].info
    assert info["converged"]
    assert info["thinning"] < 8


def test_draws_are_views_and_independent_of_the_thread_count(rng):
    problem = simulate_problem(rng, "zip", [ROWS // 10, ROWS % 7], [1, 0.5], intercept=2.0)
    (draws, first), (_, second) = (
        sample_transport(problem, SamplerContext(500, 2, 1, thread_count))
        for thread_count in (1, 2)
    )
    np.testing.assert_array_equal(first.draws, second.draws)
    assert first.info["route"] == "transport"
    assert [effects.shape for effects in draws.effects] == [(2, 500, 1, 1, 40), (2, 500, 1, 1, 7)]
    assert all(np.shares_memory(effects, first.draws) for effects in draws.effects)
