"""Joint-distribution tests (Geweke, 2004) of the chains for shrinkage priors.

Alternately draw the data given the parameters, and step the chain. That leaves the prior invariant.
"""

import runpy
from pathlib import Path

import numpy as np
import pytest
from montecarlo import assert_mean
from scipy.special import expit

from bayesreg._families.binomial import LogitFamily
from bayesreg._kernels.cached_likelihood import CachedLeastSquares
from bayesreg._kernels.shrinkage_family import CachedFamily, ShrinkageFamilyChain
from bayesreg._kernels.shrinkage_linear import ShrinkageLinearChain
from bayesreg._kernels.shrinkage_mixture import ScaleMixture
from bayesreg._regression.data import RegressionData
from bayesreg.priors import (
    MIXING,
    Gamma,
    HalfNormal,
    Horseshoe,
    Laplace,
    LearnedRidge,
    StudentT,
)

SIMULATORS = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/calibration_models.py"))
draw_prior = SIMULATORS["draw_prior"]

STEPS = 8000
TRIALS = 2
SHRINKAGE = {
    "lasso": Laplace(0.2, 0.5),
    "t": StudentT(6, 0.2, 0.5),
    "ridge": LearnedRidge(HalfNormal(0.7), 1.0),
    "slab": Horseshoe(0.5, slab_scale=0.8, slab_df=8),
}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def advance_chain(chain):
    out = np.empty((1, chain.size))
    chain.advance(out, 1, 0, 60.0)
    return out[0]


def assert_same_distribution(chain, direct):
    """Each column's median and tails; ``direct`` holds as many independent draws."""
    for k, (chain_values, direct_values) in enumerate(
        zip(np.transpose(chain), np.transpose(direct), strict=True)
    ):
        for threshold in np.quantile(direct_values, [0.1, 0.5, 0.9]):
            differences = 1.0 * (chain_values < threshold) - (direct_values < threshold)
            assert_mean(differences[None], 0, f"quantity {k}")


def compute_squared_error(y, eta):
    """It ties the parameters to the data: a chain that ignored those would fail."""
    return np.sum((y - TRIALS * expit(eta)) ** 2)


def build_shrinkage_problem(rng, prior, n):
    """An intercept and three columns, the intercept's standard normal prior, and the scales."""
    form = prior._build_mixture(3, "")
    numbers = (
        np.resize(each, 3) for each in (form.loc, form.column_scale, form.df, form.slab**-2.0)
    )
    mixture = ScaleMixture(
        MIXING.index(form.mixing), 4, np.arange(1, 4, dtype=np.intp), *numbers, form.global_prior,
        form.slab_prior, 0,
    )  # fmt: skip
    columns = np.vstack([np.ones(n), rng.normal(0.3, 1, (3, n))])
    return columns, CachedLeastSquares(np.eye(4, 1), np.zeros(1)), mixture


@pytest.mark.parametrize("n", [2, 4], ids=["wide", "tall"])
@pytest.mark.parametrize("name", SHRINKAGE)
def test_shrinkage_linear_chain_resampled_data_preserves_prior(rng, name, n):
    prior, noise = SHRINKAGE[name], Gamma(8.0, 6.0)
    columns, gaussian_prior, mixture = build_shrinkage_problem(rng, prior, n)
    state, prior_coefficients, chain_values, direct = (
        np.zeros(5),
        noise._build_coefficients(1, ""),
        [],
        [],
    )
    for _ in range(STEPS // 2):
        y = state[:4] @ columns + np.exp(state[4]) * rng.normal(size=n)
        state = advance_chain(
            ShrinkageLinearChain(
                rng,
                CachedLeastSquares(columns, y),
                gaussian_prior,
                mixture,
                n,
                prior_coefficients,
                state,
                1,
            )
        )
        differences = (y - state[:4] @ columns) / np.exp(state[4])
        chain_values.append([*state[:5], state[1:4] @ state[1:4], differences @ differences])
        coef = draw_prior(rng, prior, 3)
        direct.append(
            [rng.normal(), *coef, np.log(draw_prior(rng, noise)), coef @ coef, rng.chisquare(n)]
        )
    assert_same_distribution(chain_values, direct)


@pytest.mark.parametrize("name", [*SHRINKAGE, "horseshoe"])
def test_shrinkage_family_chain_resampled_data_preserves_prior(rng, name):
    prior, kernel = SHRINKAGE.get(name, Horseshoe(0.5)), LogitFamily().build_kernel()
    columns, gaussian_prior, mixture = build_shrinkage_problem(rng, prior, 5)
    y, state, chain_values, direct = np.ones(5), np.zeros(4), [], []
    outcomes = y, TRIALS * np.ones(5), np.ones(5), np.zeros(5)
    rows = RegressionData(None, *outcomes[:3], None, outcomes[3], (columns,))
    fit = CachedFamily(
        kernel, columns, np.array([0, 4], np.intp), np.zeros(1, np.intp), *outcomes, False
    )
    chain = ShrinkageFamilyChain(
        rng, rows.build_likelihood(kernel), fit, gaussian_prior, [mixture], np.empty((0, 5)),
        np.empty((0, 4)),
        state,
    )  # fmt: skip
    chain.set_curvature(0.4 * columns @ columns.T)
    for _ in range(STEPS // 2):
        y[:] = rng.binomial(TRIALS, expit(state @ columns))
        state = advance_chain(chain)[:4]
        chain_values.append(
            [*state, state[1:] @ state[1:], compute_squared_error(y, state @ columns)]
        )
        coef = np.append(rng.normal(), draw_prior(rng, prior, 3))
        y_direct = rng.binomial(TRIALS, expit(coef @ columns))
        direct.append([*coef, coef[1:] @ coef[1:], compute_squared_error(y_direct, coef @ columns)])
    assert_same_distribution(chain_values, direct)
