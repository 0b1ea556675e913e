"""Writes groups_summaries.json: the multilevel posteriors as NumPyro's NUTS finds them.

Run it with a Python that has NumPyro and pandas; it does not use bayesreg.

The data come from the R package lme4 (Bates, Maechler, Bolker and Walker, 2015):
groups_sleepstudy.csv is `sleepstudy` (Belenky et al., 2003), and groups_cbpp.csv is `cbpp`
(Lesnoff et al., 2004) with its periods dummy-coded.
"""

import json
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
from numpyro.diagnostics import effective_sample_size
from numpyro.infer import MCMC, NUTS

HERE = Path(__file__).parent
numpyro.enable_x64()


def linear_predictor(X, labels, slopes, intercept_sd, coef_sd, effect_sd):
    codes = np.unique(labels, return_inverse=True)[1]
    Z = np.column_stack([np.ones(len(X)), X[:, slopes]])
    q = Z.shape[1]
    intercept = numpyro.sample("intercept", dist.Normal(0, intercept_sd))
    coef = numpyro.sample(
        "coef", dist.Normal(0, coef_sd).compute_quadratic_approximation([X.shape[1]])
    )
    sd = numpyro.sample("_sd", dist.HalfNormal(effect_sd).compute_quadratic_approximation([q]))
    root = numpyro.sample("_root", dist.LKJCholesky(q, 2.0)) if slopes else jnp.eye(1)
    standard = numpyro.sample(
        "_standard", dist.Normal().compute_quadratic_approximation([codes.max() + 1, q])
    )
    effects = standard @ root.T * sd
    numpyro.deterministic("group_sd", sd[0])
    numpyro.deterministic("group_effect", effects[:, 0])
    if slopes:
        numpyro.deterministic("slope_sd", sd[1:])
        numpyro.deterministic("group_slope", effects[:, 1:])
        numpyro.deterministic("group_corr", (root @ root.T)[np.tril_indices(q, -1)])
    return intercept + X @ coef + (effects[codes] * Z).sum(axis=1)


def sleep_slopes(data):
    X = data[["Days"]].to_numpy(float)
    eta = linear_predictor(X, data.Subject, [0], 500.0, 50.0, 50.0)
    sigma = numpyro.sample("sigma", dist.HalfCauchy(25.0))
    numpyro.sample("y", dist.Normal(eta, sigma), obs=data.Reaction.to_numpy())


def herd_predictor(data, slopes):
    X = data[["period_2", "period_3", "period_4"]].to_numpy(float)
    return linear_predictor(X, data.herd, slopes, 5.0, 2.5, 1.0)


def herd_poisson(data):
    mean = data["size"].to_numpy() * jnp.exp(herd_predictor(data, []))
    numpyro.sample("y", dist.Poisson(mean), obs=data.incidence.to_numpy())


def herd_logit_slopes(data):
    outcome = dist.Binomial(data["size"].to_numpy(), logits=herd_predictor(data, [0, 1]))
    numpyro.sample("y", outcome, obs=data.incidence.to_numpy())


def summarise(model, data):
    mcmc = MCMC(
        NUTS(lambda: model(data), target_accept_prob=0.95),
        num_warmup=1000,
        num_samples=40000,
        progress_bar=False,
    )
    mcmc.run(jax.random.key(0), extra_fields=["diverging"])
    assert not mcmc.get_extra_fields()["diverging"].any()
    summaries = {}
    for name, draws in mcmc.get_samples().items():
        if not name.startswith("_"):
            draws = np.asarray(draws).reshape(len(draws), -1)
            squares = (draws - draws.mean(axis=0)) ** 2
            summary = {}
            for statistic, values in {"mean": draws, "variance": squares}.items():
                summary[statistic] = values.mean(axis=0)
                ess = effective_sample_size(values[None])
                summary[f"{statistic}_mcse"] = values.std(axis=0) / np.sqrt(ess)
            summaries[name] = {k: [float(f"{x:.6g}") for x in v] for k, v in summary.items()}
    return summaries


if __name__ == "__main__":
    sleep, herds = (pd.read_csv(HERE / f"groups_{name}.csv") for name in ("sleepstudy", "cbpp"))
    cases = {sleep_slopes: sleep, herd_poisson: herds, herd_logit_slopes: herds}
    results = {model.__name__: summarise(model, data) for model, data in cases.items()}
    (HERE / "groups_summaries.json").write_text(json.dumps(results) + "\n")
