"""A spatial term's Markov random field, laid out as in ``transport_field.pxd``."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse

from bayesreg._inference.sparse_cholesky import CholeskyPattern
from bayesreg._regression.samplers.transport.problem import GroupDesign, TransportDraws
from bayesreg._regression.terms.spatial import FieldPrior

# It makes the factor exist in a component without rows. The smallest eigenvalue under the
# constraints is about 1 / level_count, so a prior variance changes by 1e-10 * level_count at most.
DIAGONAL_JITTER = 1e-10


class FieldLayout:
    """The prior and the sparse factor of the unknowns (copy, level)."""

    def __init__(self, design: FieldPrior, copy_count: int) -> None:
        level_count, is_constrained = len(design.components), design.components >= 0
        identity = sparse.eye_array(level_count)
        self.precision = precision = sparse.csr_array(design.precision + DIAGONAL_JITTER * identity)
        self.row_starts = precision.indptr.astype(np.int32)
        self.column_indices = precision.indices.astype(np.int32)
        self.component_count = int(design.components.max()) + 1
        self.components = np.tile(np.maximum(design.components, 0), copy_count).astype(np.int32)
        self.constraints = np.kron(np.eye(copy_count), is_constrained)
        prior = sparse.kron(sparse.eye_array(copy_count), precision, format="coo")
        coupling = sparse.kron(1 + np.eye(copy_count), identity, format="coo")
        self.pattern = pattern = CholeskyPattern(sparse.csr_array(prior + coupling))
        self.prior_values = np.zeros(pattern.value_count)
        self.prior_values[pattern.locate_entries(prior.row, prior.col)] = prior.data
        indices = np.arange(pattern.size).reshape(copy_count, level_count)
        self.positions = pattern.locate_entries(indices[:, None], indices[None])
        self.factor_size = self.constraints.size + pattern.value_count

    def estimate_cost(self, order: int) -> float:
        """Return the approximate nanoseconds of a factorisation with ``order`` dense columns."""
        return 2 * len(self.pattern.targets) + self.pattern.value_count * (2 + order / 4)


def merge_fields(groups: Sequence[GroupDesign], draws: TransportDraws) -> TransportDraws:
    """Add each field to the independent effects before it, and put their sds side by side."""
    effects, factors = list(draws.effects), list(draws.covariance_factors)
    for index, group in enumerate(groups):
        if group.field is not None:
            effects[index] = effects[index] + effects.pop(index + 1)
            factors[index] = np.concatenate([factors[index], factors.pop(index + 1)], axis=-1)
    return replace(draws, effects=effects, covariance_factors=factors)
