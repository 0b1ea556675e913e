"""Writes horseshoe.json: small data sets, and NumPyro's posterior summaries for them.

Run it with a Python that has NumPyro. It uses nothing from bayesreg.
"""

import json
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.diagnostics import effective_sample_size
from numpyro.infer import MCMC, NUTS

numpyro.enable_x64()


def model(X, y, logit):
    """Linear with the plain horseshoe, or logistic with a slab of scale 2 and 4 degrees."""
    p = X.shape[1]
    global_scale = numpyro.sample("global_scale", dist.HalfCauchy(0.1))
    sd = global_scale * numpyro.sample("local_scale", dist.HalfCauchy(jnp.ones(p)))
    if logit:
        slab_squared = numpyro.sample("slab_squared", dist.InverseGamma(2.0, 2.0 * 2.0**2))
        sd = sd / jnp.sqrt(1 + sd**2 / slab_squared)
        numpyro.deterministic("slab_scale", jnp.sqrt(slab_squared))
    coef = numpyro.deterministic("coef", sd * numpyro.sample("z", dist.Normal(jnp.zeros(p))))
    eta = numpyro.sample("intercept", dist.Normal(0.0, 3.0)) + X @ coef
    if logit:
        numpyro.sample("y", dist.Bernoulli(logits=eta), obs=y)
    else:
        numpyro.sample("y", dist.Normal(eta, numpyro.sample("sigma", dist.Gamma(4.0, 4.0))), obs=y)


def summarize(values):
    """The mean and its Monte Carlo error."""
    error = values.std(axis=0) / np.sqrt(effective_sample_size(values[None]))
    return {"mean": values.mean(axis=0).round(6).tolist(), "error": error.round(6).tolist()}


def case(n, p, logit):
    rng = np.random.default_rng(n)
    X = (rng.normal(size=(n, p)) + 0.5 * rng.normal(size=(n, 1)) + 0.3).round(2)
    eta = 0.5 + X[:, :3] @ [1.5, -1.0, 0.5]
    y = 1.0 * (eta > rng.logistic(size=n)) if logit else rng.normal(eta).round(2)
    run = MCMC(
        NUTS(model, target_accept_prob=0.98), num_warmup=1000, num_samples=20000, progress_bar=False
    )
    run.run(jax.random.key(0), X, y, logit)
    draws = {name: np.asarray(values) for name, values in run.get_samples().items()}
    quantities = {
        "intercept": draws["intercept"],
        "coef": draws["coef"],
        "abs coef": np.abs(draws["coef"]),
    }
    for name in ("global_scale", "local_scale", "slab_scale" if logit else "sigma"):
        quantities[f"log {name}"] = np.log(draws[name])
    return {
        "X": X.tolist(),
        "y": y.tolist(),
        "divergences": int(run.get_extra_fields()["diverging"].sum()),
        "summaries": {name: summarize(values) for name, values in quantities.items()},
    }


if __name__ == "__main__":
    cases = {"linear": case(20, 30, False), "logit": case(50, 12, True)}
    Path(__file__).with_suffix(".json").write_text(json.dumps(cases) + "\n")
