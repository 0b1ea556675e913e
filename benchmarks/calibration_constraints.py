"""The simulator for bounds and priors by name; see ``calibration_models.py``."""

import numpy as np
from calibration_models import FAMILIES, MAX_COUNT, Case, Draws, draw_columns, draw_prior
from numpy.random import Generator

from bayesreg.priors import Gamma, HalfNormal, HalfStudentT, Normal, StudentT, TruncatedNormal
from bayesreg.terms import GroupEffect

COEF_PRIORS = {
    0: HalfNormal(0.7),
    1: Gamma(0.5, 2.0),
    2: Normal(0.1, 0.5),
    3: TruncatedNormal(0.5, 0.5, -0.6, 0.0),
}
INTERCEPT, GROUP_SD = StudentT(4.0, 0.3, 0.7), HalfStudentT(5.0, 0.5)
AUXILIARY_PRIORS = {
    "normal": {"sigma": HalfStudentT(3.0, 0.5)},
    "laplace": {"sigma": Gamma(3.0, 6.0)},
    "negative binomial": {"shape": Gamma(3.0, 0.5)},
}
LEVEL_COUNTS = {"first": 4, "second": 3}


def simulate_named_priors(rng: Generator, family: str, n: int, has_groups: bool = False) -> Case:
    """The first two columns are nearly collinear. The groups are crossed."""
    estimator, simulate, log_density = FAMILIES[family]
    X = draw_columns(rng, n, len(COEF_PRIORS))
    X[:, 1] = X[:, 0] + 0.1 * X[:, 1]
    priors = {"intercept": INTERCEPT} | AUXILIARY_PRIORS.get(family, {})
    truth = {name: draw_prior(rng, prior) for name, prior in priors.items()}
    truth["coef"] = np.array([draw_prior(rng, prior) for prior in COEF_PRIORS.values()])
    codes = {name: np.arange(n) % count for name, count in LEVEL_COUNTS.items() if has_groups}
    for name in codes:
        truth[f"{name}_sd"] = draw_prior(rng, GROUP_SD)
        truth[f"{name}_effect"] = rng.normal(0, truth[f"{name}_sd"], LEVEL_COUNTS[name])

    def compute_eta(draws: Draws) -> np.ndarray:
        effects = sum(draws[f"{name}_effect"][..., own] for name, own in codes.items())
        return np.asarray(draws["intercept"])[..., None] + draws["coef"] @ X.T + effects

    inputs = {"trials": np.ones(n, int)} if family == "logit" else {}
    y = simulate(rng, compute_eta(truth), truth | inputs)

    def compute_derived(draws: Draws) -> Draws:
        parameters = {name: x[:, None] for name, x in draws.items()} | inputs
        return {"log_likelihood": log_density(y, compute_eta(draws), parameters).sum(axis=1)}

    terms = [
        GroupEffect(j, sd_prior=GROUP_SD, name=name) for j, name in enumerate(codes, X.shape[1])
    ]
    arguments = {f"{name}_prior": prior for name, prior in priors.items()}
    model = estimator(coef_prior=COEF_PRIORS, terms=terms, **arguments)
    data = np.column_stack([X, *codes.values()]), y
    return Case(model, data, truth, compute_derived, inputs, is_usable=abs(y).max() < MAX_COUNT)
