"""Each family's kernel, in every build that this processor can run."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
import pytest
from cases import CASES, get_fitted_case
from cases_amounts import (
    compute_gamma_hurdle_log_density,
    compute_lognormal_hurdle_log_density,
    compute_ordered_beta_log_density,
    compute_poisson_hurdle_log_density,
)
from cases_censored import CENSORED_CASES
from numpy.testing import assert_allclose
from scipy import special, stats

from bayesreg._families import binomial, cdfs
from bayesreg._kernels import simd
from bayesreg._regression.data import RegressionData

N = 301  # more than a tile, and no multiple of a vector's length


@dataclass(frozen=True)
class KernelCase:
    name: str  # in ``CASES``
    max_eta: float = 10
    max_y: int | None = None  # if given, y is uniform on the integers up to it
    trials: int = 1
    family_fields: dict = field(default_factory=dict)
    log_density: Callable | None = None  # if the fields change that of the case
    y_step: float = 1  # multiplies those integers


def build_hurdle_case(distribution, log_density, y_step=1):
    return KernelCase("hurdle", 25, 6, 1, {"distribution": distribution}, log_density, y_step)


def build_ordered_beta_case(boundaries):
    def compute_log_density(y, eta, precision, cutpoints):
        lower = cutpoints[0] if 0 in boundaries else -np.inf
        upper = cutpoints[-1] if 1 in boundaries else np.inf
        return compute_ordered_beta_log_density(y, eta, precision, lower, upper)

    ones = (1.0,) * len(boundaries)
    fields = {"boundaries": boundaries, "cutpoint_means": ones, "cutpoint_sds": ones}
    return KernelCase(
        "beta", 30, 8, 1, fields, compute_log_density, 1 / 8 if 1 in boundaries else 0.1
    )


# The other families' cases, then the extreme inputs and other branches of some kernels.
KERNEL_CASES = {
    name: KernelCase(name)
    for name, case in CASES.items()
    if case.simulate and name not in CENSORED_CASES
} | {
    "logit tails": KernelCase("logit", 800),
    "logit trials": KernelCase("logit", 40, 7, trials=7),
    "probit tails": KernelCase("probit", 45),
    "probit trials": KernelCase("probit", 45, 10**6, trials=10**6),
    "multinomial tails": KernelCase("multinomial", 800, 3, family_fields={"class_count": 4}),
    "poisson tails": KernelCase("poisson", 30, 30),
    "zip tails": KernelCase("zip", 30, 3),
    "negative binomial table": KernelCase("negative binomial", 10, 20),
    "negative binomial large counts": KernelCase("negative binomial", 12, 10**5),
    "zinb tails": KernelCase("zinb", 30, 3),
    "hurdle tails": KernelCase("hurdle", 30, 3),
    "hurdle poisson": build_hurdle_case("poisson", compute_poisson_hurdle_log_density),
    "hurdle gamma": build_hurdle_case("gamma", compute_gamma_hurdle_log_density, 0.3),
    "hurdle lognormal": build_hurdle_case("lognormal", compute_lognormal_hurdle_log_density, 0.3),
    "beta tails": KernelCase("beta", 200),
    "beta zeros": build_ordered_beta_case((0,)),
    "beta zeros and ones": build_ordered_beta_case((0, 1)),
    "beta binomial tails": KernelCase("beta binomial", 200, 7, trials=7),
    "beta binomial many trials": KernelCase("beta binomial", 20, 5000, trials=5000),
    "tweedie estimated power": KernelCase("tweedie", 60, family_fields={"power": None}),
    "quantile 0.9": KernelCase("quantile", 100, family_fields={"quantile": 0.9}),
    "linear tails": KernelCase("linear", 1e3),
    "laplace tails": KernelCase("laplace", 250),
    "student estimated df": KernelCase("student", 1e6, family_fields={"df": None}),
    "student df 3": KernelCase("student", 1e6, family_fields={"df": 3.0}),
}


def build_inputs(name, max_eta=None, seed=0):
    """Return the family, its reference log density, y, the trials, eta and the log parameters."""
    kernel_case, rng = KERNEL_CASES[name], np.random.default_rng(seed)
    case = CASES[kernel_case.name]
    family = replace(get_fitted_case(kernel_case.name).model._family_, **kernel_case.family_fields)
    if kernel_case.max_y is None:
        y = case.simulate(rng, rng.normal(size=N)).astype(float)
    else:
        y = rng.integers(0, kernel_case.max_y + 1, N).astype(float)
        y[:2] = 0, kernel_case.max_y
        y *= kernel_case.y_step
    log_density = kernel_case.log_density or case.log_density

    def compute_log_density(y, trials, eta, log_parameters):
        values = {"trials": trials, "zero_eta": eta[-1]} | vars(family)
        values |= zip(family.auxiliary_names, np.exp(log_parameters), strict=True)
        values |= family.report_auxiliary(np.asarray(log_parameters))
        keys = list(inspect.signature(log_density).parameters)[2:]
        eta = np.vstack([eta, 0 * y]).T if case.outcome == "classes" else eta[0]
        return log_density(y, eta, **{key: values[key] for key in keys})

    kernel = family.build_kernel()
    log_size = rng.uniform(-4, np.log(max_eta or kernel_case.max_eta), (kernel.n_predictors, N))
    eta = rng.choice([-1, 1], log_size.shape) * np.exp(log_size)
    trials = np.full(N, float(kernel_case.trials))
    return family, compute_log_density, y, trials, eta, rng.uniform(-1, 3, kernel.n_auxiliary)


def evaluate_kernel(family, y, trials, eta, log_parameters):
    response_statistics = family.compute_response_statistics(y, trials)
    values, gradients = family.build_kernel().evaluate_pointwise(
        y, response_statistics, eta[None].copy(), log_parameters[None].copy(), True
    )
    return values[0] + family.compute_log_constant(y, response_statistics), gradients[0]


@pytest.mark.parametrize("name", KERNEL_CASES)
def test_kernel_density_in_tails_matches_scipy(name, variant):
    for seed in range(4):
        family, density, *inputs = build_inputs(name, seed=seed)
        assert_allclose(evaluate_kernel(family, *inputs)[0], density(*inputs), rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("name", KERNEL_CASES)
def test_kernel_gradient_every_family_matches_finite_differences(name, variant):
    family, _, y, trials, eta, log_parameters = build_inputs(name, max_eta=6)
    gradients, k = evaluate_kernel(family, y, trials, eta, log_parameters)[1], len(eta)
    for gradient, step in zip(gradients, 1e-5 * np.eye(len(gradients)), strict=True):
        up, down = (
            evaluate_kernel(family, y, trials, eta + m[:k, None], log_parameters + m[k:])[0]
            for m in (step, -step)
        )
        assert_allclose(gradient, (up - down) / 2e-5, rtol=1e-5, atol=1e-6 * (1 + y.max()))


@pytest.mark.parametrize(
    ("family", "log_cdf"),
    [(binomial.LogitFamily(), special.log_expit), (binomial.ProbitFamily(), special.log_ndtr)],
)
def test_binomial_kernel_tiny_log_probability_keeps_precision(family, log_cdf, variant):
    eta, ones = np.linspace(-40, 37, 1001), np.ones(1001)
    assert_allclose(
        evaluate_kernel(family, ones, ones, eta[None], np.empty(0))[0], log_cdf(eta), 1e-12
    )


def test_array_functions_every_build_match_numpy(variant):
    arrays, x = simd.load("arrays", variant), np.linspace(-37, 37, 999)
    assert_allclose(arrays.ndtr(x), special.ndtr(x), rtol=1e-12)
    assert_allclose(arrays.expit(19 * x), special.expit(19 * x), rtol=1e-14)
    rng = np.random.default_rng(0)
    Z, w = rng.normal(size=(3, N)), rng.random(N)
    assert_allclose(arrays.compute_weighted_gram(Z, w, Z[:2]), (Z * w) @ Z[:2].T)
    assert_allclose(arrays.compute_cubic_sums(Z, w)[:2, 1, 1:], (Z[:2] * w * Z[1]) @ Z[1:].T)
    assert (arrays.compute_column_extremes(Z.T) == [Z.min(axis=1), Z.max(axis=1)]).all()


def test_negative_binomial_kernel_huge_shape_equals_poisson(variant):
    _, poisson, y, trials, eta, _ = build_inputs("poisson tails", max_eta=4)
    family = build_inputs("negative binomial")[0]
    for log_shape in (40.0, 250.0, 1e4):
        values, gradients = evaluate_kernel(family, y, trials, eta, np.array([log_shape]))
        assert_allclose(values, poisson(y, trials, eta, []), atol=1e-9)
        assert_allclose(gradients[1], 0, atol=1e-9)


def test_poisson_kernel_billion_counts_keeps_precision(variant):
    y = np.array([1e9])
    value = evaluate_kernel(build_inputs("poisson")[0], y, y, np.log(y)[None], np.empty(0))[0]
    assert_allclose(value, -0.5 * np.log(2 * np.pi * y), atol=1e-5)


@pytest.mark.parametrize("name", ["logit", "logit trials", "probit", "probit trials", "poisson"])
def test_taylor_coefficients_any_step_bound_the_remainder(name):
    family, _, y, trials, eta, no_parameters = build_inputs(name, max_eta=9)
    value, gradient = evaluate_kernel(family, y, trials, eta, no_parameters)
    for step in (-3, -0.5, -0.05, 0.05, 0.5, 3):
        second, third, fourth = family.compute_taylor_coefficients(
            y, family.compute_response_statistics(y, trials), eta[0], np.full(N, abs(step))
        )
        series = value + step * (gradient[0] + step * (second / 2 + step * third / 6))
        remainder = evaluate_kernel(family, y, trials, eta + step, no_parameters)[0] - series
        assert (np.abs(remainder) <= fourth * step**4 / 24 + 1e-13 * np.abs(value) + 1e-14).all()


@pytest.mark.parametrize("name", ["logit trials", "multinomial", "zip", "student estimated df"])
def test_likelihood_weights_and_offset_match_pointwise_kernel(name, variant):
    family, _, y, trials, _, log_parameters = build_inputs(name)
    rng, kernel = np.random.default_rng(1), family.build_kernel()
    k = kernel.n_predictors
    designs = (rng.normal(size=(3, N)), rng.normal(size=(2, N)))[:k]
    data = RegressionData(
        None,
        y,
        family.compute_response_statistics(y, trials),
        rng.random(N),
        None,
        rng.normal(size=N),
        designs,
    )
    points = rng.normal(0, 0.5, (70, 1 + 2 * k + len(log_parameters)))
    eta = np.array([data.compute_eta(point, k) for point in points])
    pointwise = kernel.evaluate_pointwise(
        y, data.response_statistics, eta, points[:, 1 + 2 * k :].copy()
    )[0]
    likelihood = simd.load("likelihood", variant).Likelihood(
        kernel, designs, y, data.response_statistics, data.weights, data.offset
    )
    values, gradients = likelihood.compute_gradients(points)
    assert_allclose(values, pointwise @ data.weights)
    steps = 1e-6 * np.eye(points.shape[1])
    up, down = (
        likelihood.compute_log_densities(points[40] + steps),
        likelihood.compute_log_densities(points[40] - steps),
    )
    assert_allclose(gradients[40], (up - down) / 2e-6, rtol=1e-5, atol=1e-5)
    assert_allclose(likelihood.compute_gradients(points[40:41])[1][0], gradients[40])
    lppd = special.logsumexp(pointwise, axis=0) - np.log(70)
    expected = [lppd, pointwise.mean(axis=0), pointwise.var(axis=0, ddof=1)]
    assert_allclose(likelihood.compute_moments(points), expected)
    assert_allclose(simd.load("moments", variant).compute_row_moments(pointwise), expected)


@pytest.mark.parametrize(
    "name", [name for name in KERNEL_CASES if not name.startswith(("multinomial", "quantile"))]
)
def test_distribution_samples_match_moments_and_cdf(name):
    family, _, _, trials, eta, log_parameters = build_inputs(name, max_eta=1.5)
    n = 20_000
    if name.startswith("student"):
        log_parameters[1:] = np.maximum(log_parameters[1:], 2.5)
    elif name == "hurdle lognormal":  # whose sample moments converge slowly under a large sigma
        log_parameters[0] = -0.7
    distribution = family.build_distribution(
        np.tile(eta[:, None, :2], (1, n, 1)), log_parameters[:, None, None], trials[None, :2]
    )
    draws, mean, variance = (
        distribution.sample(np.random.default_rng(0)),
        distribution.mean()[0],
        distribution.variance()[0],
    )
    assert (np.abs(draws.mean(axis=0) - mean) < 4.5 * np.sqrt(variance / n)).all()
    if name != "student df 3":  # which has no fourth moment
        squares = (draws - mean) ** 2
        assert (np.abs(squares.mean(axis=0) - variance) < 4.5 * squares.std(axis=0) / n**0.5).all()
    for y in np.quantile(draws, [0.1, 0.6], axis=0, method="lower"):
        assert_allclose(distribution.cdf(y)[0], (draws <= y).mean(axis=0), atol=4.5 * 0.5 / n**0.5)


@pytest.mark.parametrize("mean", [0.01, 7, 150, 2000, 2e5])
def test_count_cdfs_any_mean_match_scipy(mean):
    y = np.floor(mean + np.linspace(-4, 4, 17) * np.sqrt(mean) - 0.5)
    rate = np.outer(np.geomspace(0.5, 2, 21), np.full(17, mean))
    assert_allclose(cdfs.compute_poisson_cdf(y, rate), stats.poisson.cdf(y, rate), atol=1e-6)
    shape = np.geomspace(1e-2, 1e7, 21)[:, None]
    expected = stats.nbinom.cdf(y, shape, shape / (shape + rate))
    assert_allclose(cdfs.compute_negative_binomial_cdf(y, rate, shape), expected, atol=1e-6)


def test_student_t_cdf_any_df_matches_scipy():
    t = np.tile(np.sinh(np.linspace(-25, 25, 1001)), (40, 1))
    df = np.geomspace(0.5, 1e5, 40)[:, None]
    assert_allclose(cdfs.compute_student_t_cdf(t, df), stats.t.cdf(t, df), atol=1e-6)
