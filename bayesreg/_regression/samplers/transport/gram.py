"""The Gram matrix A'WA of the design A of all terms, by pairs of terms."""

import itertools

import numpy as np
from numpy import ndarray

from bayesreg._regression.samplers.transport.model import TransportModel, Unknowns


def sum_by_code(codes: ndarray, count: int, columns: ndarray, weights: ndarray) -> ndarray:
    """Return the weighted sums (column, code) of ``columns`` (column, row)."""
    if count == 1:
        return (columns @ weights)[:, None]
    return np.array([np.bincount(codes, column * weights, count) for column in columns])


class TermPair:
    """The entries for two terms. A cell is a pair of levels that occurs in some row."""

    values: ndarray  # (first's width, second's width, cell)

    def __init__(self, first: Unknowns, second: Unknowns) -> None:
        self.first, self.second = first, second
        if second is first or second.level_count == 1:
            self.cells, self.first_levels = first.codes, np.arange(first.level_count)
            self.second_levels = self.first_levels * (second is first)
        else:
            keys = first.codes.astype(np.int64) * second.level_count + second.codes
            keys, self.cells = np.unique(keys, return_inverse=True)
            self.first_levels, self.second_levels = np.divmod(keys, second.level_count)

    def update_values(self, weights: ndarray) -> None:
        """Set ``values`` from W (predictor, predictor, row)."""
        first, second, count = self.first, self.second, len(self.first_levels)
        copies = first.loadings.shape[1], second.loadings.shape[1]
        values = np.empty((copies[0], len(first.columns), copies[1], len(second.columns), count))
        for a, b in np.ndindex(copies):
            loadings = np.outer(first.loadings[:, a], second.loadings[:, b]).ravel()
            row_weights = np.dot(loadings, weights.reshape(len(loadings), -1))
            if count == 1:
                values[a, :, b, :, 0] = (first.columns * row_weights) @ second.columns.T
                continue
            for j, column in enumerate(first.columns):
                values[a, j, b] = sum_by_code(
                    self.cells, count, second.columns, column * row_weights
                )
        self.values = values.reshape(first.width, second.width, count)

    def get_indices(self, in_basis: bool = False) -> tuple[ndarray, ndarray]:
        """Return the row and column indices of ``values``, or of ``rotate_values()``."""
        first_levels, second_levels = self.first_levels, self.second_levels
        if in_basis and self._is_dense_in_basis:
            shape = self.first.level_count, self.second.level_count
            first_levels, second_levels = np.indices(shape).reshape(2, -1)
        rows, columns = self.first.get_indices(first_levels), self.second.get_indices(second_levels)
        return rows[:, None], columns[None]

    @property
    def _is_dense_in_basis(self) -> bool:
        if self.first is self.second:
            return self.first.basis is not None and self.first.width > 1
        return self.first.basis is not None or self.second.basis is not None

    def rotate_values(self) -> ndarray:
        """Return the entries for the terms' unknowns, which are coordinates in their bases."""
        first, second = self.first, self.second
        if not self._is_dense_in_basis:
            return self.values if first.basis is None else self.values @ first.basis**2
        dense = np.zeros((first.width, second.width, first.level_count, second.level_count))
        dense[:, :, self.first_levels, self.second_levels] = self.values
        if first.basis is not None:
            dense = first.basis.T @ dense
        if second.basis is not None:
            dense = dense @ second.basis
        return dense.reshape(first.width, second.width, -1)


class Gram:
    """The surrogate log-likelihood ``linear @ u - u @ gram @ u / 2``, for u without bases.

    The chains point at ``linear``, whose last entry is the Gaussian family's sum of squares, and
    at ``coef_gram``, which has each predictor's coefficients' block on its diagonal.
    """

    def __init__(self, model: TransportModel) -> None:
        self.terms: list[Unknowns] = [*model.terms, *model.coef_terms]
        pairs = itertools.combinations_with_replacement(self.terms, 2)
        self.pairs = list(itertools.starmap(TermPair, pairs))
        self.linear, self.coef_gram = np.zeros(model.size + 1), np.zeros((len(model.origin),) * 2)

    def multiply_transposed(self, values: ndarray) -> ndarray:
        """Return A' ``values``, for values (predictor, row)."""
        out = np.empty(len(self.linear) - 1)
        for term in self.terms:
            out[term.span] = np.ravel([
                sum_by_code(term.codes, term.level_count, term.columns, np.dot(loading, values))
                for loading in term.loadings.T
            ])  # fmt: skip
        return out

    def update_values(self, weights: ndarray) -> None:
        """Set the Gram matrix from W (predictor, predictor, row), and update the bases."""
        for pair in self.pairs:
            pair.update_values(weights)
            term = pair.first
            if term is not pair.second:
                continue
            if term.start < len(self.coef_gram):
                self.coef_gram[term.span, term.span] = pair.values[..., 0]
            elif term.basis is not None and term.width == 1:
                # A rotation keeps the prior's identity matrix, and this one diagonalises the rest.
                scaled = term.basis * np.sqrt(pair.values[0, 0])[:, None]
                term.basis[:] = term.basis @ np.linalg.eigh(scaled.T @ scaled)[1]
