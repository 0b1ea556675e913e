"""Posteriors with a boundary mode for each sd that can vanish while another compensates."""

import numpy as np
import pytest
from montecarlo import assert_mean

from bayesreg import CustomModel, MultilevelNormal, Parameter
from bayesreg.priors import GammaPrecision, Normal

SINGLETON_COUNT = 1000
GROUPS = np.append(np.arange(SINGLETON_COUNT + 1), SINGLETON_COUNT)  # only the last has two rows
Y = np.append(np.random.default_rng(0).normal(0, 200, SINGLETON_COUNT), [-50.0, 60.0])
SUM_OF_SQUARES = Y[:-2] @ Y[:-2]


def compute_log_likelihood(group_sd, sigma):
    def normal_logpdf(squares, variance, n=1):
        return -0.5 * (n * np.log(variance) + squares / variance)

    pair = normal_logpdf((Y[-1] + Y[-2]) ** 2 / 2, 2 * group_sd**2 + sigma**2)
    pair = pair + normal_logpdf((Y[-1] - Y[-2]) ** 2 / 2, sigma**2)
    return pair + normal_logpdf(SUM_OF_SQUARES, group_sd**2 + sigma**2, SINGLETON_COUNT)


def compute_log_prior(sd):
    """GammaPrecision(0.001, 0.001), as a density of the sd."""
    return -1.002 * np.log(sd) - 0.001 / sd**2


def assert_matches_quadrature(posterior):
    edges = np.linspace(-6, 6, 1201)
    sds = np.exp(edges[1:] - 0.005)
    logs = compute_log_likelihood(sds[:, None], sds) + np.add.outer(
        *[compute_log_prior(sds) + np.log(sds)] * 2
    )
    mass = np.exp(logs - logs.max())
    for name, other in [("group_sd", 1), ("sigma", 0)]:
        cdf = np.cumsum(mass.sum(axis=other)) / mass.sum()
        for cell in cdf.searchsorted([0.05, 0.5, 0.85]):
            assert_mean(1.0 * (np.log(posterior[name]) < edges[cell + 1]), cdf[cell], name)


@pytest.mark.parametrize("seed", range(4))
def test_multilevel_singleton_groups_match_quadrature(seed):
    vague = GammaPrecision(0.001, 0.001)
    model = MultilevelNormal(
        group=0,
        group_sd_prior=vague,
        sigma_prior=vague,
        intercept_prior=Normal(0, 1e-6),
        random_state=seed,
    )
    assert_matches_quadrature(model.fit(GROUPS[:, None], Y).posterior_)


@pytest.mark.parametrize("unit", [1e-6, 1.0, 1e6])
def test_custom_model_extra_parameter_in_any_unit_matches_quadrature(unit):
    model = CustomModel(
        parameters={
            "other": Parameter(),
            "group_sd": Parameter(lower=0),
            "sigma": Parameter(lower=0),
        },
        log_likelihood_fn=lambda p, X, y: y + compute_log_likelihood(p["group_sd"], p["sigma"]),
        log_prior_fn=lambda p: (
            compute_log_prior(p["group_sd"]),
            compute_log_prior(p["sigma"]),
            -0.5 * (p["other"] / unit - 3) ** 2,
        ),
        random_state=0,
    ).fit([[0.0]], [0.0])
    assert_matches_quadrature(model.posterior_)
    assert_mean(model.posterior_["other"] / unit, 3)
