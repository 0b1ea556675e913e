"""Small simulated problems for the transport sampler, built from plain arrays."""

import numpy as np
from scipy.special import expit, ndtr

from bayesreg._inference.context import SamplerContext
from bayesreg._kernels.simd import families
from bayesreg._regression.samplers.transport.problem import GroupDesign, TransportProblem
from bayesreg._regression.samplers.transport.sampler import sample_transport

STUDENT_DF = 4.0
KERNELS = {
    "gaussian": lambda: families.gaussian.GaussianKernel(1, 1),
    "laplace": lambda: families.laplace.LaplaceKernel(0.0),
    "student": lambda: families.student_t.StudentTKernel(STUDENT_DF),
    "logit": families.logit.LogitKernel,
    "probit": families.probit.ProbitKernel,
    "poisson": families.poisson.PoissonKernel,
    "negative_binomial": lambda: families.negative_binomial.NegativeBinomialKernel(1, 1),
    "zip": lambda: families.zero_part.ZeroPartKernel(families.poisson.PoissonKernel(), False),
    "multinomial": lambda: families.multinomial.MultinomialKernel(2),
}
LOADINGS = {"zip": [[1.0], [0.0]], "multinomial": [[1.0, 0.0], [0.5, 0.8]]}
AUXILIARY_SHAPE = 8.0  # every auxiliary parameter has a gamma prior with this shape and mean 1


def simulate_response(rng, family, eta, auxiliary=1.0):
    """Return y and the response statistics, for eta (predictor, row)."""
    first, size = eta[0], eta.shape[1]
    y = 1.0 * {
        "gaussian": lambda: rng.normal(first, auxiliary),
        "laplace": lambda: rng.laplace(first, auxiliary),
        "student": lambda: first + auxiliary * rng.standard_t(STUDENT_DF, size),
        "logit": lambda: rng.random(size) < expit(first),
        "probit": lambda: rng.random(size) < ndtr(first),
        "poisson": lambda: rng.poisson(np.exp(first)),
        "negative_binomial": lambda: rng.poisson(rng.gamma(auxiliary, np.exp(first) / auxiliary)),
        "zip": lambda: rng.poisson(np.exp(first)) * (rng.random(size) > expit(eta[1])),
        "multinomial": lambda: np.add([*eta, 0 * first], rng.gumbel(size=(3, size))).argmax(0),
    }[family]()  # fmt: skip
    is_count = family in ("poisson", "negative_binomial", "zip")
    return y, np.log(np.maximum(y, 1)) if is_count else np.ones(size)


def build_group(
    codes, slope=None, *, family="", sd_scale=1.0, concentration=2.0, covariance=None, count=None
):
    """Return a group whose sds are half-normal with ``sd_scale``."""
    codes = np.asarray(codes, np.intp)
    columns = np.array(
        [np.ones(len(codes))] + ([] if slope is None else list(np.atleast_2d(slope)))
    )
    sd_prior = np.tile([1, 0.5 / sd_scale**2, 0, 0, 0], (len(columns), 1))
    loadings = np.array(LOADINGS.get(family, [[1.0]]))
    count = count or codes.max() + 1
    return GroupDesign(codes, count, columns, loadings, sd_prior, concentration, covariance)


def build_problem(family, response, design, groups, coef_mean=0.0, coef_sd=2.0):
    """Return a problem with ``design`` for every predictor, and independent normal priors."""
    kernel, (y, statistics) = KERNELS[family](), response
    coef_count = kernel.n_predictors * len(design)
    return TransportProblem(
        build_kernel=KERNELS[family],
        is_gaussian=family == "gaussian",
        is_location_scale=family in ("gaussian", "laplace", "student"),
        y=y,
        response_statistics=statistics,
        weights=np.ones(len(y)),
        offset=None,
        designs=[design] * kernel.n_predictors,
        prior_factor=np.eye(coef_count) / coef_sd,
        prior_shift=np.ones(coef_count) * coef_mean / coef_sd,
        build_mixtures=None,
        auxiliary_prior=np.tile(
            [AUXILIARY_SHAPE, 0, AUXILIARY_SHAPE, 0, 0], (kernel.n_auxiliary, 1)
        ),
        start=np.zeros(coef_count + kernel.n_auxiliary),
        groups=groups,
    )


def sample_draws(problem, layout=None, draw_count=2000):
    draws, result = sample_transport(problem, SamplerContext(draw_count, 4, 0), layout)
    assert result.converged
    return draws
