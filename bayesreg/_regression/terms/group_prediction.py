"""A group term's contribution to the linear predictor of new rows."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy import ndarray

from bayesreg._analysis.posterior import Posterior
from bayesreg._inputs.table import Columns, Table
from bayesreg._regression.naming import build_class_factor
from bayesreg._regression.terms.group import GroupBasis
from bayesreg._regression.terms.levels import reject_unknown_levels

MAX_TRANSPOSED_SIZE = 2**26


def split_effects(basis: GroupBasis, posterior: Posterior) -> list[ndarray]:
    """The draws (chain, draw, [class,] level) of the effect, and of each slope."""
    effects = [posterior[f"{basis.name}_effect"]] if basis.has_intercept else []
    if basis.slope_columns:
        effects += list(np.moveaxis(posterior[f"{basis.name}_slope"], -1, 0))
    return effects


@dataclass(frozen=True)
class GroupPrediction:
    name: str
    columns: ndarray  # (q, row)
    effects: Sequence[ndarray]  # for each column (draw, level), or (draw, class, level)
    covariance_factors: ndarray  # (draw, q, q)
    codes: ndarray  # each row's level, or -1 for an unseen level
    unseen_labels: ndarray
    predictor: int = 0

    @classmethod
    def from_table(
        cls,
        basis: GroupBasis,
        posterior: Posterior,
        schema: Columns,
        table: Table,
        is_average: bool,
    ) -> GroupPrediction:
        """For the average group, the labels are not read, and every level counts as unseen."""
        effects = [x.reshape(-1, *x.shape[2:]) for x in split_effects(basis, posterior)]
        if table.n_rows > 2 * len(basis.levels) and effects[0].size < MAX_TRANSPOSED_SIZE:
            effects = list(map(np.asfortranarray, effects))  # a level's draws become contiguous
        slopes = basis.select_slopes(
            table.to_dense() if basis.slope_columns else np.empty((table.n_rows, 0))
        )
        columns = np.vstack([np.ones((int(basis.has_intercept), table.n_rows)), slopes.T])
        codes = labels = np.full(table.n_rows, -1)
        if not is_average:
            codes, labels = basis.levels.find_codes(table, schema)
            if basis.level_variance:
                argument = "adjacency" if f"{basis.name}_mixing" in posterior else "cov"
                reject_unknown_levels(codes, labels, basis.name, argument)
        factors = basis.covariance_factors * np.sqrt(basis.level_variance or 1)
        return cls(basis.name, columns, effects, factors, codes, labels, basis.predictor)

    @property
    def copy_count(self) -> int:
        return self.effects[0].shape[1] - 1 if self.effects[0].ndim == 3 else 1

    def add_seen_effects(self, eta: ndarray, rows: slice | ndarray) -> None:
        """Add to ``eta`` (predictor, draw, row). A class's predictor is against the last class."""
        codes = self.codes[rows]
        for effect, column in zip(self.effects, self.columns[:, rows] * (codes >= 0), strict=True):
            values = effect[..., codes] * column
            if values.ndim == 2:
                eta[self.predictor] += values
            else:
                eta += (values[:, :-1] - values[:, -1:]).swapaxes(0, 1)

    def compute_unseen_variance(self, rows: slice | ndarray) -> ndarray:
        """The variance (draw, row) of what unseen levels add to eta."""
        columns = self.columns[:, rows] * (self.codes[rows] < 0)
        first, *others = self.covariance_factors.transpose(2, 0, 1)
        return sum(((factor @ columns) ** 2 for factor in others), (first @ columns) ** 2)

    def add_sampled_effects(self, eta: ndarray, rows: slice | ndarray, seed: int) -> None:
        """Draw each unseen level's effects from a stream of its label, so its rows share them."""
        labels, factors, count = self.unseen_labels[rows], self.covariance_factors, self.copy_count
        is_unseen = self.codes[rows] < 0
        for label in set(labels[is_unseen].tolist()):
            texts = [label] if self.name == "group" else [label, self.name]  # factors share labels
            keys = [zlib.crc32(str(text).encode()) for text in texts]
            noise = np.random.default_rng([seed, *keys]).standard_normal(
                (count, *factors.shape[:2])
            )
            effects = np.einsum(
                "kc,sij,csj->ksi", build_class_factor(count), factors, noise, optimize=count > 1
            )
            members = np.flatnonzero(is_unseen & (labels == label))
            copies = slice(self.predictor, self.predictor + count)
            eta[copies, :, members] += effects @ self.columns[:, rows][:, members]
