"""Draws of a term's effects from its prior, in the user's units."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy import ndarray
from numpy.random import Generator
from scipy import sparse
lazy from scipy.sparse.linalg import splu

from bayesreg._inference.prior_draws import draw_correlation_factors, draw_values
from bayesreg._regression.naming import build_class_factor
from bayesreg._regression.terms.adjacency import read_adjacency
from bayesreg._regression.terms.group import GroupBasis
from bayesreg._regression.terms.smooth_basis import SmoothBasis
from bayesreg._regression.terms.spatial import build_scaled_precision
from bayesreg._regression.terms.specification import list_group_columns, resolve_name
from bayesreg.terms import SpatialEffect
lazy from bayesreg._regression.estimator import RegressionEstimator


def draw_smooth(
    basis: SmoothBasis, priors: Mapping[str, Any], rng: Generator, count: int, copy_count: int
) -> ndarray:
    """Return its coefficients (draw, copy, coefficient)."""
    sds = draw_values(priors[f"{basis.name}_sd_prior"], rng, (count, len(basis.columns)))
    precisions = np.maximum(sds, 1e-100) ** -2 @ basis.penalties[:-1] + basis.penalties[-1]
    noise = rng.standard_normal((count, copy_count, precisions.shape[1]))
    return build_class_factor(copy_count) @ noise / np.sqrt(precisions[:, None])


def draw_group(
    basis: GroupBasis, model: RegressionEstimator, rng: Generator, count: int, copy_count: int
) -> dict[str, ndarray]:
    """Return the effects (draw, copy, level, ...) by key, and set ``basis.covariance_factors``."""
    name, priors, start = basis.name, model.priors_, int(basis.has_intercept)
    size = start + len(basis.slope_columns) + bool(basis.complemented_columns)
    factors = draw_values(priors[f"{name}_sd_prior"], rng, (count, size))[..., None]
    if (corr_prior := priors.get(f"{name}_corr_prior")) is None:
        factors = factors * np.eye(size)
    else:
        factors = factors * draw_correlation_factors(corr_prior, rng, count, size)
        factors[:, 0] -= priors[f"{name}_effect_at"] @ factors[:, start:]
    basis.covariance_factors = factors
    noise = rng.standard_normal((count, copy_count, size, len(basis.levels)))
    if basis.level_variance:
        noise = _correlate_levels(noise, basis, model, rng)
    effects = np.einsum("kc,scjl->skjl", build_class_factor(copy_count), factors[:, None] @ noise)
    values = [effects[:, :, 0]] * start + [effects[:, :, start:].mT] * (size > start)
    return dict(zip(basis.effect_keys, values, strict=True))


def _correlate_levels(
    noise: ndarray, basis: GroupBasis, model: RegressionEstimator, rng: Generator
) -> ndarray:
    schema, title = model._columns_, f"the term {basis.name!r}"

    def get_name(term: Any) -> str:
        column = schema.labels[schema.get_index(list_group_columns(term)[0], "group")]
        return resolve_name(term, str(column))

    groups = model._read_terms().groups
    terms = [x for x in groups if isinstance(x, SpatialEffect) or x.cov is not None]
    term = {get_name(x): x for x in terms}[basis.name]
    if not isinstance(term, SpatialEffect):
        return noise @ np.linalg.cholesky(basis.levels.read_covariance(term.cov, title)[1]).T
    _, indices, weights = read_adjacency(term.adjacency, basis.levels.column_labels[0], None, title)
    field = _draw_field(weights, rng, noise[..., 0].size)[:, indices].reshape(noise.shape)
    mixing = draw_values(model.priors_[f"{basis.name}_mixing_prior"], rng, (len(noise), 1, 1, 1))
    return np.sqrt(1 - mixing) * noise + np.sqrt(mixing) * field


def _draw_field(weights: sparse.csr_array, rng: Generator, count: int) -> ndarray:
    """Draws (count, level) of the scaled intrinsic autoregression, from noise on its edges."""
    precision, components = build_scaled_precision(weights)
    edges, identity = sparse.triu(-precision, 1, "coo"), sparse.eye_array(len(components)).tocsr()
    differences = sparse.diags_array(np.sqrt(edges.data)) @ (
        identity[edges.row] - identity[edges.col]
    )
    factor = sparse.vstack([differences, identity[components < 0]])
    members = sparse.csr_array(np.arange(components.max() + 1)[:, None] == components, dtype=float)
    anchors = np.bincount(members.argmax(axis=1), minlength=len(components))
    solver = splu((precision + sparse.diags_array(1.0 * anchors)).tocsc())
    field = solver.solve(factor.T @ rng.standard_normal((factor.shape[0], count)))
    return (field - members.T @ (members @ field / members.sum(axis=1)[:, None])).T
