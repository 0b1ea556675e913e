"""A spatial term: a group term with the BYM2 prior (Riebler et al., 2016)."""

from dataclasses import dataclass, replace
from typing import override

import numpy as np
from numpy import ndarray
from scipy import sparse
lazy from scipy.sparse.csgraph import connected_components, laplacian

from bayesreg._inference.sparse_cholesky import CholeskyPattern
from bayesreg._inputs.arguments import check_prior
from bayesreg._inputs.table import Table
from bayesreg._regression.naming import ClassCoding, NamedDraws
from bayesreg._regression.terms.adjacency import read_adjacency
from bayesreg._regression.terms.group import GroupTerm
from bayesreg._regression.terms.levels import Levels
from bayesreg.priors import Beta
from bayesreg.terms import SpatialEffect


@dataclass(frozen=True)
class FieldPrior:
    """A Markov random field that has the fraction ``mixing`` of a group's variance."""

    precision: sparse.csr_array  # (level, level), at sd = 1
    components: ndarray  # (level,): the field sums to zero in each; -1 for an island
    mixing_shapes: tuple[float, float]  # of the beta prior


@dataclass(frozen=True)
class SpatialTerm(GroupTerm):
    field: FieldPrior

    @override
    def name_draws(
        self, named: NamedDraws, effects: ndarray, factors: ndarray, classes: ClassCoding | None
    ) -> None:
        """``factors`` (draw, 1, 2) are the sds of the independent effects and of the field."""
        sd = np.linalg.norm(factors, axis=2, keepdims=True)
        super().name_draws(named, effects, sd, classes)
        mixing = np.square(factors / sd)[:, 0, 1]
        named.add(f"{self.basis.name}_mixing", mixing.reshape(named.draws["coef"].shape[:2]))


def build_spatial_term(term: SpatialEffect, group: GroupTerm, table: Table) -> SpatialTerm:
    """Extend ``group``, which has independent effects for the levels that have rows."""
    name, levels = group.basis.name, group.basis.levels
    if len(levels.keys) > 1:
        raise ValueError(
            f"`group` of the SpatialEffect {name!r} must be one column; got {term.group!r}. Join "
            "them into one column of labels."
        )
    categories = table.special_categories.get(levels.keys[0])
    labels, indices, weights = read_adjacency(
        term.adjacency, levels.column_labels[0], categories, f"the term {name!r}"
    )
    prior = Beta(1.0, 1.0) if term.mixing_prior is None else term.mixing_prior
    check_prior(prior, argument := f"SpatialEffect({term.group!r}).mixing_prior", Beta)
    levels = Levels(levels.keys, [labels], np.arange(len(labels))[:, None])
    extended = replace(
        group,
        basis=replace(group.basis, levels=levels, level_variance=1.0),
        codes=indices[group.codes],
        priors=group.priors | {f"{name}_mixing_prior": prior},
    )
    field = FieldPrior(*build_scaled_precision(weights), prior._get_shapes(argument))
    return SpatialTerm(**vars(extended), field=field)


def build_scaled_precision(weights: sparse.csr_array) -> tuple[sparse.csr_array, ndarray]:
    """Return the intrinsic autoregression's precision, and each level's connected component.

    In each component the marginal variances have a geometric mean of 1, and an island is standard
    normal (Freni-Sterrantino, Ventrucci and Rue, 2018).
    """
    components = connected_components(weights, directed=False)[1]
    _, roots, sizes = np.unique(components, return_index=True, return_counts=True)
    precision, is_island = sparse.csr_array(laplacian(weights)), sizes[components] == 1

    def average_by_component(values: ndarray) -> ndarray:
        return (np.bincount(components, values) / sizes)[components]

    # A prior on one level of each component makes the field proper. Centring cancels it.
    anchors = np.bincount(roots, minlength=len(components)).astype(float)
    factor = CholeskyPattern(precision + sparse.diags_array(anchors))
    means = factor.solve(1 / sizes[components])
    variances = factor.compute_inverse_diagonal() - 2 * means + average_by_component(means)
    scales = np.exp(average_by_component(np.log(np.where(is_island, 1, variances))))
    precision = sparse.diags_array(scales) @ precision + sparse.diags_array(1.0 * is_island)
    indices = np.where(sizes > 1, np.cumsum(sizes > 1) - 1, -1)
    return sparse.csr_array(precision), indices[components]
