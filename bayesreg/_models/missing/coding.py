"""A coding of categorical columns that is independent of the order of their categories.

The covariate model's ridges act on single indicators, so they depend on the reference category.
They are therefore defined with the most frequent category as the reference.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy import ndarray
from scipy import sparse

from bayesreg._inputs.table import IndicatorBlock

type Swaps = list[tuple[slice, int]]  # a block of indicators, and that of its new reference


def find_reference_swaps(X: Any, weights: ndarray, blocks: Sequence[IndicatorBlock]) -> Swaps:
    """Among equally frequent categories, the first to occur in ``X`` becomes the reference."""
    swaps = []
    for block in (block for block in blocks if block.has_reference and block.size > 1):
        codes = X[:, block.columns] @ np.arange(1.0, block.size + 1)
        codes, counts = codes[codes == codes].astype(int), weights[codes == codes]
        if mode := int(codes[np.bincount(codes, counts)[codes].argmax()]):
            swaps.append((block.columns, block.start + mode - 1))
    return swaps


def swap_references(X: ndarray, swaps: Swaps, total: float = 0.0) -> ndarray:
    """Recode indicators that sum to ``total`` with the reference. This is its own inverse."""
    X = X.copy() if swaps else X
    for columns, index in swaps:
        X[:, index] = total - X[:, columns].sum(axis=1)
    return X


def compute_regularized_covariance(
    X: Any, center: ndarray, weights: ndarray, blocks: Sequence[IndicatorBlock]
) -> ndarray:
    """Return the covariance of dense or sparse ``X``, plus one uncorrelated pseudo-observation."""
    n_rows, swaps = weights.sum(), find_reference_swaps(X, weights, blocks)
    if sparse.issparse(X):
        cov = (X.T * weights @ X).toarray() / n_rows - np.outer(center, center)
    else:
        rows = (X - center) * np.sqrt(weights / n_rows)[:, None]
        cov = rows.T @ rows
    min_variance = (2.0**-40 * center) ** 2 + 1e-200  # for a constant column
    ridge = np.abs(cov.diagonal()) / n_rows + min_variance
    for columns, index in swaps:
        ridge[index] = abs(cov[columns, columns].sum()) / n_rows + 1e-9  # it may have no rows
    return cov + swap_references(swap_references(np.diag(ridge), swaps).T, swaps)
