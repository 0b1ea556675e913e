"""The blocks of unknowns that are updated jointly, laid out as in ``transport_factor.pxd``."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy import ndarray
from scipy import sparse

from bayesreg._regression.samplers.transport.field import FieldLayout
from bayesreg._regression.samplers.transport.gram import Gram
from bayesreg._regression.samplers.transport.model import (
    GroupUnknowns,
    SmoothUnknowns,
    TransportModel,
)
from bayesreg._regression.samplers.transport.ridge import find_ridge_index, straighten_ridge

TUNING_DTYPE = np.dtype([  # the struct `Tuning` of transport_binding.pxd
    ("theta_step_count", float),
    ("theta_independence_probability", float),
    ("remainder_independence_probability", float),
    ("combined_probability", float),
    ("reference_df", float),
])  # fmt: skip
MIN_INDEPENDENCE_ACCEPTANCE = 0.45
MIN_COMBINED_ACCEPTANCE = 0.8  # of the remaining z, to propose them together with theta
MAX_THETA_REJECTION = 0.2  # the probability that all independence proposals of a sweep fail
MAX_FIELD_PARENT_SIZE = 100  # of the groups that are always in a field's block
REFERENCE_INFLATION = 1.15  # a reference that is too narrow makes the chain stick in the tails


@dataclass(frozen=True)
class Stage:
    """One nested group, which is eliminated level by level."""

    start: int
    panel_start: int
    width: int
    level_count: int
    sparse_count: int
    ancestors: ndarray
    field: FieldLayout | None


class Block:
    """The ``nested`` groups (finest first), the ``dense`` groups, all smooths and coefficients.

    The chains point at its arrays, so they are changed in place.
    """

    def __init__(
        self, model: TransportModel, nested: Sequence[GroupUnknowns], dense: Sequence[GroupUnknowns]
    ) -> None:
        groups: list[GroupUnknowns | SmoothUnknowns] = [*nested, *dense, *model.smooths]
        self.model = model
        self.group_indices = np.array([model.terms.index(group) for group in groups], np.intp)
        ranges = [np.arange(group.start, group.start + group.size) for group in groups]
        self.indices = np.concatenate([*ranges, model.coef_order])
        self.order = len(self.indices) - sum(group.size for group in nested) + 1
        self.auxiliary_gram = np.zeros((len(model.auxiliary_prior), len(self.indices)))
        self.stages: list[Stage] = []
        self.dense_start = self.dense_panel_start = 0
        for index, group in enumerate(nested):
            sparse_count = sum(later.width for later in nested[index:])
            ancestors = np.array([group.find_ancestors(p) for p in nested[index + 1 :]], np.int32)
            starts = self.dense_start, self.dense_panel_start
            self.stages.append(
                Stage(*starts, group.width, group.level_count, sparse_count, ancestors, group.field)
            )
            self.dense_start += group.size
            self.dense_panel_start += group.size * (sparse_count + self.order)
        self.factor_size = self.dense_panel_start + self.order**2
        self.factor_size += sum(group.field.factor_size for group in nested if group.field)
        self.ridge_index = find_ridge_index(model, nested)
        self.has_level_update = bool(nested) and nested[0].basis is None
        self.theta_indices = np.concatenate(
            [*(group.theta_indices for group in groups), model.auxiliary_indices]
        )
        count = len(self.theta_indices)
        self.center, self.scale = np.zeros(count), np.eye(count)
        self.slice_step_count = (count + 1) // 2
        self.tuning = np.array((self.slice_step_count, 0, 0, 0, 3 + count), TUNING_DTYPE)

    def index_gram(self, gram: Gram) -> None:
        """Allocate ``gram`` and ``coupling``, and map the entries of ``gram.pairs`` to them."""
        size = self.model.size
        local = np.full(size, -1)
        local[self.indices] = np.arange(len(self.indices))
        self._inside_pairs = [
            pair for pair in gram.pairs if min(local[[pair.first.start, pair.second.start]]) >= 0
        ]
        bases, strides, columns = self._compute_addresses()
        self._positions = []
        for pair in self._inside_pairs:
            first, second = (local[indices] for indices in pair.get_indices(in_basis=True))
            earlier, later = np.minimum(first, second), np.maximum(first, second)
            self._positions.append(bases[earlier] + strides[earlier] * columns[later])
        self.gram = np.zeros(self.factor_size)
        self._index_coupling(gram, local < 0)

    def _compute_addresses(self) -> ndarray:
        """Entry (i, j), for i <= j, is at ``bases[i] + strides[i] * columns[j]`` in ``gram``."""
        addresses = bases, strides, columns = np.empty((3, len(self.indices)), np.intp)
        column = 0
        for stage in self.stages:
            size = stage.width * stage.level_count
            span, offsets = slice(stage.start, stage.start + size), np.arange(size)
            bases[span], strides[span] = stage.panel_start + offsets - column * size, size
            columns[span] = column + offsets // stage.level_count
            column += stage.width
        span, offsets = slice(self.dense_start, None), np.arange(self.order - 1)
        bases[span] = self.dense_panel_start + offsets - column * self.order
        strides[span], columns[span] = self.order, column + offsets
        return addresses

    def _index_coupling(self, gram: Gram, is_outside: ndarray) -> None:
        self._outside_pairs, entries = [], []
        for pair in gram.pairs:
            for transpose, term in enumerate([pair.second, pair.first]):
                if is_outside[term.start] and not (transpose and pair.first is pair.second):
                    indices = np.reshape(np.broadcast_arrays(*pair.get_indices()), (2, -1))
                    self._outside_pairs.append(pair)
                    entries.append(indices[::-1] if transpose else indices)
        self.row_starts = np.zeros(len(is_outside) + 1, np.int32)
        self.column_indices, self.coupling = np.empty(0, np.int32), np.empty(0)
        if entries:
            rows, columns = np.hstack(entries)
            shape = len(is_outside), len(is_outside)
            matrix = sparse.csr_array((np.arange(len(rows)), (rows, columns)), shape)
            self.row_starts = matrix.indptr.astype(np.int32)
            self.column_indices = matrix.indices.astype(np.int32)
            self._coupling_order, self.coupling = matrix.data, np.zeros(len(rows))

    def update_gram(self, auxiliary_gram: ndarray) -> None:
        """``auxiliary_gram`` (auxiliary, unknown) is for all unknowns."""
        self.auxiliary_gram[:] = auxiliary_gram[:, self.indices]
        for pair, positions in zip(self._inside_pairs, self._positions, strict=True):
            self.gram[positions] = pair.rotate_values()
        if self._outside_pairs:
            values = np.concatenate([pair.values.ravel() for pair in self._outside_pairs])
            self.coupling[:] = values[self._coupling_order]

    def fit_reference(self, thetas: ndarray, inflation: float = REFERENCE_INFLATION) -> None:
        """Set the reference distribution of theta from draws (chain, draw, theta)."""
        count = len(self.theta_indices)
        thetas = straighten_ridge(self.model, self.ridge_index, thetas)
        draws = thetas[..., self.theta_indices].reshape(math.prod(thetas.shape[:2]), count)
        self.center[:] = draws.mean(axis=0)
        draws -= self.center
        covariance = draws.T @ draws / len(draws)
        variances = covariance.diagonal() + 1e-14
        covariance *= len(draws) / (len(draws) + 3 * count)  # shrinks the correlations
        np.fill_diagonal(covariance, variances)
        self.scale[:] = inflation * np.linalg.cholesky(covariance)

    def set_independence_probability(
        self, probability: float, theta_acceptance: float = 1, remainder_acceptance: float = 1
    ) -> None:
        """Use independence proposals with this ``probability``, where their acceptance is high."""
        for_theta = theta_acceptance > MIN_INDEPENDENCE_ACCEPTANCE
        for_remainder = remainder_acceptance > MIN_INDEPENDENCE_ACCEPTANCE
        self.tuning["theta_independence_probability"] = probability * for_theta
        self.tuning["remainder_independence_probability"] = probability * for_remainder
        self.tuning["theta_step_count"] = self.slice_step_count
        self.tuning["combined_probability"] = 0
        if for_theta and theta_acceptance < 1:
            step_count = math.log(MAX_THETA_REJECTION) / math.log1p(-theta_acceptance)
            self.tuning["theta_step_count"] = max(1, step_count)
            if remainder_acceptance > MIN_COMBINED_ACCEPTANCE:
                self.tuning["combined_probability"] = probability

    def estimate_factorization_cost(self) -> float:
        """Return the approximate nanoseconds of one factorisation."""
        cost = 300 + self.order**2 * (1.5 + self.order / 60)
        for stage in self.stages:
            column_count = stage.sparse_count + self.order
            per_column = 0.6 + 0.1 * stage.width + stage.sparse_count - stage.width
            per_unknown = 4 + column_count * per_column + self.order**2 / 25
            cost += stage.width * stage.level_count * per_unknown
            cost += stage.field.estimate_cost(self.order) if stage.field else 0
        return cost


def find_nested_sequences(groups: Sequence[GroupUnknowns]) -> list[list[GroupUnknowns]]:
    """Partition ``groups`` so that each is nested in the next. A field ends its sequence.

    The sequences with a field are first, and then the largest.
    """
    sequences: list[list[GroupUnknowns]] = []
    for group in sorted(
        groups, key=lambda x: (-np.count_nonzero(np.bincount(x.codes)), x.is_spatial)
    ):
        for sequence in sequences:
            if sequence[-1].find_ancestors(group) is not None:
                sequence.append(group)
                break
        else:
            sequences.append([group])
    sequences.sort(key=lambda sequence: -sum(each.size * each.is_separable for each in sequence))
    return sorted(sequences, key=lambda sequence: not sequence[-1].is_spatial)


def build_layouts(model: TransportModel) -> dict[str, list[Block]]:
    """Return one joint block, and a separate block for each nested sequence."""
    sequences = find_nested_sequences(model.groups) or [[]]

    def build_block(sequence: list[GroupUnknowns], dense: list[GroupUnknowns]) -> Block:
        if all(group.is_separable for group in sequence):
            return Block(model, sequence, dense)
        return Block(model, [], sequence + dense)

    others = [group for sequence in sequences[1:] for group in sequence]
    joint = [build_block(sequences[0], others)]
    # A field is confounded with the groups that contain its regions.
    is_confounded = (
        sequences[0]
        and sequences[0][-1].field is not None
        and all(
            not group.is_spatial and sequences[0][-2].find_ancestors(group) is not None
            for group in others
        )
    )
    if not others or (is_confounded and sum(x.size for x in others) <= MAX_FIELD_PARENT_SIZE):
        return {"joint": joint, "separate": joint}
    separate = [build_block(sequence, []) for sequence in sequences]
    # A field cannot be among the dense unknowns, so a block has at most one.
    return {"joint": separate if sequences[1][-1].is_spatial else joint, "separate": separate}


def estimate_sweep_cost(model: TransportModel, gram: Gram, blocks: Sequence[Block]) -> float:
    """Return the approximate nanoseconds of one sweep."""
    term_cost = 0.2 * len(model.origin) + sum(group.width for group in model.groups)
    term_cost += sum(len(smooth.band_codes) for smooth in model.smooths)
    pass_cost = 0 if model.is_gaussian else len(model.y) * (3 * len(model.designs) + term_cost)
    entry_count = sum(p.first.width * p.second.width * len(p.first_levels) for p in gram.pairs)
    cost = 0.0
    for block in blocks:
        step_count, factorization_cost = block.slice_step_count, block.estimate_factorization_cost()
        cost += step_count * factorization_cost + (step_count + 3) * pass_cost
        if len(blocks) > 1:
            cost += factorization_cost + entry_count + 3 * model.size
    return cost
