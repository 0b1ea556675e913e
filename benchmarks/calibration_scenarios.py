"""The calibration scenarios: every estimator, prior and sampler, in its difficult regimes.

A scenario's name seeds its replications, so renaming it changes them.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import calibration_models as models
import numpy as np
from calibration_amounts import AMOUNT_SIMULATORS
from calibration_autoregression import simulate_lag_list
from calibration_censored import BASELINE_PRIOR, simulate_censored, simulate_cox, simulate_ordinal
from calibration_constraints import simulate_named_priors
from calibration_series import simulate_components
from calibration_smooths import simulate_linear_scale, simulate_own_basis, simulate_smooths
from calibration_spatial import simulate_map
from numpy.random import Generator

from bayesreg import priors
from bayesreg._inference.selection import MAX_MIXTURE_DIM
from bayesreg._regression.approximations.likelihood_bounds import MIN_BOUND_ROWS
from bayesreg._regression.samplers.transport.sampler import sample_transport
from bayesreg.priors import (
    Exponential,
    Gamma,
    GammaPrecision,
    HalfCauchy,
    HalfNormal,
    MultivariateNormal,
    Normal,
)


@dataclass(frozen=True)
class Scenario:
    """``patches`` select a slower sampler, which a small problem would not otherwise use."""

    simulate: Callable[[Generator], models.Case]
    patches: dict[str, Any] = field(default_factory=dict)


def build_scenario(simulate: Callable[..., models.Case], *args: Any, **kwargs: Any) -> Scenario:
    return Scenario(lambda rng: simulate(rng, *args, **kwargs))


regression = partial(build_scenario, models.simulate_regression)
multilevel = partial(build_scenario, models.simulate_multilevel)
maps = partial(build_scenario, simulate_map)
smooths = partial(build_scenario, simulate_smooths)
terms = partial(build_scenario, models.simulate_terms)
dlm = partial(build_scenario, models.simulate_dlm)
components = partial(build_scenario, simulate_components)

SD, WIDE, DF = HalfNormal(1.0), Normal(0.0, 31.62), Gamma(4.0, 0.5)
NEAR_ZERO = Gamma(0.5, 2.0)  # a tenth of its mass is below 0.004
CORRELATED = MultivariateNormal(np.array([1.0, -1.0]), np.array([[1.0, 0.8], [0.8, 2.0]]))
MODERATE = {"intercept": Normal(0.0, 0.5), "coef": Normal(0.0, 0.4)}
NUTS = {"bayesreg._inference.selection._sampler_override": ("nuts",)}
SLICE = {"bayesreg._inference.selection._sampler_override": ("slice",)}
TERM_PRIORS = {
    "normal": {"sigma": SD},
    "logit": {},
    "negative binomial": {"shape": Gamma(3.0, 0.5)},
    "student": {"sigma": Gamma(3.0, 3.0), "df": DF},
}


def build_term_scenario(family: str, layout: str) -> Scenario:
    target = "bayesreg._regression.samplers.transport.adapter.sample_transport"
    simulate = terms(family, 32, **TERM_PRIORS[family]).simulate
    return Scenario(simulate, {target: partial(sample_transport, layout=layout)})


def build_cox_scenario(*args: Any) -> Scenario:
    patches = {"bayesreg._families.cox.BASELINE_PRIOR": BASELINE_PRIOR}
    return Scenario(build_scenario(simulate_cox, *args).simulate, patches)


SCENARIOS = {
    "linear, 4 rows": regression("normal", 4, 1, sigma=Exponential(1.0)),
    "linear, wide priors": regression(
        "normal", 10, 3, intercept=WIDE, coef=WIDE, sigma=HalfCauchy(5.0)
    ),
    "linear, joint prior": regression("normal", 10, 2, coef=CORRELATED, sigma=GammaPrecision(1, 1)),
    "linear, tiny sigma": regression("normal", 10, 2, sigma=NEAR_ZERO),
    "linear, 6 x 7": regression("normal", 6, 7, sigma=SD),
    "linear, 6 x 8 (wide)": regression("normal", 6, 8, sigma=SD),
    "Laplace, 10 rows": regression("laplace", 10, 1, sigma=SD),
    "Laplace, saturated": regression("laplace", 5, 1, sigma=Gamma(3.0, 3.0)),
    "Laplace, screened": regression("laplace", MIN_BOUND_ROWS, 1, sigma=SD),
    "Student, 20 rows": regression("student", 20, 1, sigma=SD, df=DF),
    "Student, saturated": regression("student", 5, 1, sigma=Gamma(3.0, 3.0), df=DF),
    "logit, 10 rows": regression("logit", 10, 2),
    "logit, wide priors": regression("logit", 10, 1, intercept=WIDE, coef=WIDE),
    "logit, rare events": regression("logit", 200, 1, intercept=Normal(-5.0, 1.0)),
    "logit, unscreened": regression("logit", MIN_BOUND_ROWS - 1, 1, **MODERATE),
    "logit, screened": regression("logit", MIN_BOUND_ROWS, 1, **MODERATE),
    "logit, 3 x 5 (wide)": regression("logit", 3, 5, trials=5),
    "logit, mixture limit": regression("logit", 30, MAX_MIXTURE_DIM - 1, coef=Normal(0, 0.5)),
    "logit, past that limit": regression("logit", 30, MAX_MIXTURE_DIM, coef=Normal(0, 0.5)),
    "probit, trials": regression("probit", 10, 2, trials=6),
    "probit, screened": regression("probit", MIN_BOUND_ROWS, 1, **MODERATE),
    "multinomial": build_scenario(models.simulate_multinomial, 15, 1, 3, Normal(0.2, 1.0)),
    "Poisson, wide priors": regression("poisson", 10, 1, intercept=Normal(0, 5), coef=Normal(0, 3)),
    "Poisson, screened": regression("poisson", MIN_BOUND_ROWS, 1, **MODERATE),
    "Poisson, NUTS": Scenario(regression("poisson", 10, 1).simulate, NUTS),
    "Poisson, slice": Scenario(regression("poisson", 10, 1).simulate, SLICE),
    "negative binomial": regression("negative binomial", 20, 1, shape=HalfCauchy(3.0)),
    "negative binomial, plateau": regression(
        "negative binomial", 30, 1, shape=GammaPrecision(0.1, 0.1)
    ),
    "gamma, 10 rows": regression("gamma", 10, 1, shape=Gamma(4.0, 2.0)),
    "gamma, saturated": regression("gamma", 5, 3, shape=Gamma(3.0, 0.1)),
    "ZIP": build_scenario(
        models.simulate_zero_inflated, 20, 1, Normal(-1.0, 1.0), MODERATE["coef"]
    ),
    "ZIP, plateau": build_scenario(
        models.simulate_zero_inflated, 40, 0, Normal(-5.0, 10.0), MODERATE["coef"]
    ),
    **{name: Scenario(simulate) for name, simulate in AMOUNT_SIMULATORS.items()},
    "linear, lasso": regression("normal", 10, 3, coef=priors.Laplace(0.1, 0.5), sigma=SD),
    "linear, t prior": regression("normal", 10, 3, coef=priors.StudentT(3, 0.1, 0.5), sigma=SD),
    "linear, horseshoe": regression("normal", 10, 3, coef=priors.Horseshoe(0.3), sigma=SD),
    "linear, wide horseshoe": regression(
        "normal", 4, 7, coef=priors.Horseshoe(0.2, slab_scale=1.0), sigma=Gamma(3.0, 3.0)
    ),
    "linear, learned ridge": regression("normal", 10, 3, coef=priors.LearnedRidge(SD), sigma=SD),
    "logit, horseshoe": regression("logit", 15, 2, coef=priors.Horseshoe(0.3, slab_scale=2.0)),
    "Poisson, lasso": regression("poisson", 10, 2, coef=priors.Laplace(0.0, 0.3)),
    "Student, learned ridge": regression(
        "student", 10, 2, coef=priors.LearnedRidge(SD), sigma=Gamma(3.0, 3.0), df=DF
    ),
    "ZIP, lasso": build_scenario(
        models.simulate_zero_inflated, 12, 1, Normal(-1.0, 1.0), priors.Laplace(0.0, 0.2)
    ),
    "multinomial, t prior": build_scenario(
        models.simulate_multinomial, 10, 1, 3, priors.StudentT(4, 0.0, 0.5)
    ),
    "groups, known sds": multilevel("known", 8, 8, HalfCauchy(1.0)),
    "groups, tiny sd": multilevel("normal", 4, 12, NEAR_ZERO),
    "groups, slopes": multilevel("normal", 4, 16, SD, slopes=2),
    "groups, vague sds": multilevel("normal", 10, 12, models.VAGUE_PRIOR),
    "groups, logit": multilevel("logit", 4, 20, SD),
    "groups, Poisson": multilevel("poisson", 4, 12, NEAR_ZERO),
    "groups, Poisson slopes": multilevel("poisson", 3, 12, HalfNormal(0.5), slopes=1),
    "groups, logit slopes": multilevel("logit", 3, 9, SD, slopes=1),
    **{
        f"terms, {family}, {layout}": build_term_scenario(family, layout)
        for family in TERM_PRIORS
        for layout in ("joint", "separate")
    },
    "terms, Poisson horseshoe": terms("poisson", 24, coef=priors.Horseshoe(0.3, slab_scale=1.0)),
    "terms, Laplace, covariance": terms("laplace", 24, True, sigma=Gamma(3.0, 3.0)),
    "spline, normal": smooths("normal", 20, sigma=SD),
    "spline, logit": smooths("logit", 40),
    "spline, negative binomial": smooths("negative binomial", 24, shape=Gamma(3.0, 0.5)),
    **{
        f"spline, {x}": build_scenario(simulate_own_basis, x, 30)
        for x in ("by", "cyclic", "tensor")
    },
    "map, normal": maps("normal", 1, sigma=SD),
    "map, Poisson": maps("poisson", 1),
    "map, negative binomial": maps("negative binomial", 1, shape=Gamma(3.0, 0.5)),
    "map, mean and sigma": maps("normal", 4, "sigma", sigma=Gamma(3.0, 3.0)),
    "sigma, linear": build_scenario(simulate_linear_scale, "normal", 15, "sigma", sigma=SD),
    "sigma, terms": smooths("normal", 40, "sigma", sigma=Gamma(3.0, 3.0)),
    "shape, linear": build_scenario(simulate_linear_scale, "gamma", 15, "shape", shape=DF),
    "shape, terms": smooths("gamma", 32, "shape", shape=DF),
    "ordinal, logit": build_scenario(simulate_ordinal, "logit", 12, 4),
    "ordinal, probit": build_scenario(simulate_ordinal, "probit", 20, 6),
    "ordinal, groups": build_scenario(simulate_ordinal, "logit", 24, 4, 4),
    **{
        f"censored, {name}": build_scenario(simulate_censored, name, 15)
        for name in ("tobit", "weibull", "lognormal", "loglogistic")
    },
    "censored, tobit, groups": build_scenario(simulate_censored, "tobit", 24, 4),
    "Cox": build_cox_scenario(20),
    "Cox, strata, frailty": build_cox_scenario(32, 2, 4),
    "SUR": build_scenario(models.simulate_sur, 10, [[0], [0, 1]]),
    "SUR, gaps": build_scenario(models.simulate_sur, 10, [[0], [1], [0, 1]], missing=0.3),
    "missing X and y": build_scenario(models.simulate_missing_data, 40, 0.2),
    "one factor": build_scenario(models.simulate_factors, 10, 3, 1, SD),
    "two factors": build_scenario(models.simulate_factors, 30, 5, 2, Gamma(4.0, 5.0)),
    "AR(2)": build_scenario(models.simulate_autoregression, 12),
    "AR(2), gaps": build_scenario(models.simulate_autoregression, 16, missing=0.25),
    "AR, lag list": build_scenario(simulate_lag_list, 20, [1, 2, 7]),
    "AR, lag list, gaps": build_scenario(simulate_lag_list, 30, [1, 2, 7], 0.25),
    "AR, lag list, long": build_scenario(simulate_lag_list, 150, [1, 2, 7], 0.1),
    "DLM, tiny drift": dlm(10, ("level",), NEAR_ZERO),
    "DLM, vague sds": dlm(12, ("level",), models.VAGUE_PRIOR),
    "DLM, regression": dlm(12, ("coef",), HalfNormal(0.5)),
    "DLM, trend, seasons": dlm(12, ("level", "slope", "season"), HalfNormal(0.5)),
    "DLM, damped trend": components(12, is_damped=True),
    "DLM, constant columns": components(20, coef_prior=Normal(0.3, 1.0)),
    "DLM, horseshoe": components(12, coef_prior=priors.Horseshoe(0.3, slab_scale=1.0)),
    "DLM, harmonics": components(16, periods=(2.5, 9.5)),
    "DLM, t noise": components(14, df_prior=Gamma(4.0, 1.0)),
    "bounds, linear": build_scenario(simulate_named_priors, "normal", 8),
    "bounds, linear, groups": build_scenario(simulate_named_priors, "normal", 24, True),
    "bounds, logit": build_scenario(simulate_named_priors, "logit", 15),
    "bounds, Laplace": build_scenario(simulate_named_priors, "laplace", 12),
    "bounds, counts, groups": build_scenario(simulate_named_priors, "negative binomial", 24, True),
    "bounds, 6 x 8 (wide)": regression(
        "normal", 6, 8, coef=priors.TruncatedNormal(0.2, 1, -0.3, 1.5), sigma=priors.HalfStudentT()
    ),
    "custom": build_scenario(models.simulate_custom, 10),
}
