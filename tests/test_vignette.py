"""Each model of the LaplacesDemon vignette converges on its example's data under vague priors."""

import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest
from sklearn.base import clone

from bayesreg.priors import GammaPrecision, Normal, WishartPrecision

EXAMPLES = Path(__file__).parents[1] / "examples"

WIDE_NORMAL = Normal(0, 31.62)
VAGUE_GAMMA = GammaPrecision(0.001, 0.001)
COEFFICIENT_PRIORS = {"intercept_prior": WIDE_NORMAL, "coef_prior": WIDE_NORMAL}
LINEAR_PRIORS = {**COEFFICIENT_PRIORS, "sigma_prior": VAGUE_GAMMA}

PRIORS = {
    "autoregression": {
        "intercept_prior": WIDE_NORMAL,
        "ar_prior": WIDE_NORMAL,
        "sigma_prior": VAGUE_GAMMA,
    },
    "dlm": {**LINEAR_PRIORS, "state_sd_prior": VAGUE_GAMMA},
    "eight_schools": {"intercept_prior": WIDE_NORMAL, "group_sd_prior": VAGUE_GAMMA},
    "factors": {
        "mean_prior": WIDE_NORMAL,
        "loadings_prior": WIDE_NORMAL,
        "noise_sd_prior": VAGUE_GAMMA,
    },
    "laplace": LINEAR_PRIORS,
    "linear": LINEAR_PRIORS,
    "logit": COEFFICIENT_PRIORS,
    "missing_data": LINEAR_PRIORS,
    "missing_response": LINEAR_PRIORS,
    "multinomial": COEFFICIENT_PRIORS,
    "poisson": COEFFICIENT_PRIORS,
    "probit": COEFFICIENT_PRIORS,
    # A covariance takes no gamma, so it gets a Wishart with as few degrees of freedom as outcomes.
    "sur": {**COEFFICIENT_PRIORS, "cov_prior": WishartPrecision(2, np.eye(2))},
    "zip": {
        **COEFFICIENT_PRIORS,
        "zero_intercept_prior": WIDE_NORMAL,
        "zero_coef_prior": WIDE_NORMAL,
    },
}


@pytest.mark.parametrize("name", PRIORS)
def test_example_vignette_priors_converge(name, monkeypatch):
    plt.switch_backend("agg")
    monkeypatch.setattr(plt, "show", lambda: plt.close("all"))
    example = runpy.run_path(str(EXAMPLES / f"plot_{name}.py"))
    data = [example[variable] for variable in ("X", "y") if variable in example]

    model = clone(example["model"]).set_params(**PRIORS[name]).fit(*data)

    assert {argument: model.priors_[argument] for argument in PRIORS[name]} == PRIORS[name]
    assert model.sampler_info_["converged"]
    table = model.summary().query("sd > 0")
    assert table["rhat"].max(skipna=False) < 1.02
    assert table[["ess_bulk", "ess_tail"]].to_numpy().min() > 300
