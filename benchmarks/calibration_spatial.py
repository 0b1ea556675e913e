"""The simulator for spatial terms, on a map with two connected components and an island."""

from typing import Any

import numpy as np
from calibration_models import FAMILIES, MAX_COUNT, Case, Draws, draw_prior
from numpy import ndarray
from numpy.random import Generator
from scipy import linalg, stats

from bayesreg.priors import Beta, HalfNormal, Normal
from bayesreg.terms import SpatialEffect

SD, MIXING, INTERCEPT, COEF = HalfNormal(0.8), Beta(1.0, 1.0), Normal(0.5, 0.7), Normal(0.1, 0.5)
LATTICE_SHAPES = (4, 3), (1, 1), (4, 1)


def build_map() -> tuple[ndarray, ndarray]:
    """Return the adjacency matrix, and a factor of the field's covariance."""
    blocks, factors = [], []
    for shape in LATTICE_SHAPES:
        points = np.indices(shape).reshape(2, -1).T
        blocks.append(weights := 1.0 * (np.abs(points[:, None] - points).sum(axis=2) == 1))
        values, vectors = np.linalg.eigh(np.diag(weights.sum(axis=1)) - weights)
        factor = vectors[:, 1:] / np.sqrt(values[1:]) if len(points) > 1 else np.ones((1, 1))
        factors.append(factor / stats.gmean(np.linalg.norm(factor, axis=1)))
    return linalg.block_diag(*blocks), linalg.block_diag(*factors)


def simulate_map(
    rng: Generator, family: str, replicate_count: int, varying: str | None = None, **priors: Any
) -> Case:
    """A term on the main predictor, and on the parameter ``varying``. Region 1 has no row."""
    estimator, simulate, log_density = FAMILIES[family]
    adjacency, factor = build_map()
    codes = np.delete(np.arange(len(adjacency)), 1).repeat(replicate_count)
    x, terms = rng.normal(size=len(codes)), []
    priors = {"intercept": INTERCEPT, "coef": COEF} | priors
    truth = {key: draw_prior(rng, p, 1 if key == "coef" else None) for key, p in priors.items()}
    for parameter in dict.fromkeys([None, varying]):
        name = parameter or "map"
        terms.append(SpatialEffect(1, adjacency, SD, MIXING, parameter, name=f"{name}_r"))
        sd, mixing = draw_prior(rng, SD), rng.beta(MIXING.a, MIXING.b)
        field, noise = factor @ rng.normal(size=factor.shape[1]), rng.normal(size=len(factor))
        effects = sd * (np.sqrt(1 - mixing) * noise + np.sqrt(mixing) * field)
        truth |= {f"{name}_r_sd": sd, f"{name}_r_mixing": mixing, f"{name}_r_effect": effects}

    def compute_predictors(draws: Draws) -> tuple[ndarray, dict[str, Any]]:
        parameters: dict[str, Any] = {key: draws[key][:, None] for key in priors}
        if varying:
            parameters[varying] = parameters[varying] * np.exp(
                draws[f"{varying}_r_effect"][:, codes]
            )
        eta = parameters["intercept"] + draws["coef"] * x + draws["map_r_effect"][:, codes]
        return eta, parameters | {"trials": 1}

    def compute_derived(draws: Draws) -> Draws:
        return {
            "log_likelihood": log_density(y, *compute_predictors(draws)).sum(axis=1),
            "component_sum": draws["map_r_effect"][:, -4:].sum(axis=1),
            "island": draws["map_r_effect"][:, -5],
        }

    eta, parameters = compute_predictors({key: np.array([value]) for key, value in truth.items()})
    y = simulate(rng, eta[0], {key: np.squeeze(value) for key, value in parameters.items()})
    model = estimator(terms=terms, **{f"{key}_prior": prior for key, prior in priors.items()})
    is_usable = np.abs(y).max() < MAX_COUNT and np.ptp(y) > 0
    return Case(
        model, (np.column_stack([x, codes]), y), truth, compute_derived, is_usable=is_usable
    )
