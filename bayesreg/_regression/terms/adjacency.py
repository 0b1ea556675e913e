"""Reads the ``adjacency`` of a spatial term."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy import ndarray
from scipy import sparse
lazy import pandas as pd

from bayesreg._inputs.vectors import encode_labels, find_label_indices, is_pandas, read_labels
from bayesreg._regression.terms.levels import align_frame_columns, find_level_indices

SYMMETRY_TOLERANCE = 1e-6  # relative, for weights that were rounded to float32


def read_adjacency(
    adjacency: Any, present: ndarray, categories: ndarray | None, term: str
) -> tuple[ndarray, ndarray, sparse.csr_array]:
    """Return all regions' labels in order, the indices of the ``present`` ones, and the weights."""
    name = f"`adjacency` of {term}"
    if isinstance(adjacency, Mapping) or (is_pandas(adjacency) and adjacency.ndim == 1):
        labels, weights = _read_mapping(dict(adjacency.items()), name)
    elif is_pandas(adjacency):
        weights = _read_matrix(adjacency.iloc[:, align_frame_columns(adjacency, name)], name)
        labels = read_labels(adjacency.index, f"The index of {name}", None)
    else:
        weights = _read_matrix(adjacency, name)
        labels = _infer_labels(weights.shape[0], present, categories, name)
    order = encode_labels(labels, name)[1].argsort()
    indices = find_level_indices(present, labels, name, term)
    if categories is not None:
        ranks = find_label_indices(labels[order], categories, name)
        order = order[np.where(ranks < 0, len(categories), ranks).argsort(kind="stable")]
    labels, weights = labels[order], weights[order][:, order]
    return labels, order.argsort()[indices], _check_weights(weights, labels.tolist(), name)


def _read_mapping(adjacency: dict[Any, Any], name: str) -> tuple[ndarray, sparse.csr_array]:
    indices, pairs = {label: index for index, label in enumerate(adjacency)}, []
    for label, neighbours in adjacency.items():
        if isinstance(neighbours, str) or not isinstance(neighbours, Iterable):
            raise TypeError(
                f"{name} must map each level to a list of its neighbours, which is empty for an "
                f"island; got {neighbours!r} for {label!r}."
            )
        for neighbour in neighbours:
            if not (np.ndim(neighbour) == 0 and neighbour in indices):
                raise ValueError(
                    f"{name} lacks the level {neighbour!r}, which it lists as a neighbour of "
                    f"{label!r}. Add it as a key, or remove it from the lists."
                )
            pairs.append((indices[label], indices[neighbour]))
    rows, columns = np.array(list(set(pairs)), int).reshape(-1, 2).T
    weights = sparse.csr_array((np.ones(len(rows)), (rows, columns)), (len(indices),) * 2)
    return read_labels(pd.Series(list(adjacency)), f"The keys of {name}", None), weights


def _read_matrix(matrix: Any, name: str) -> sparse.csr_array:
    try:
        matrix = matrix if sparse.issparse(matrix) else np.asarray(matrix, float)
    except TypeError, ValueError:
        raise TypeError(
            f"{name} must be a square numeric matrix without missing values, or a mapping from "
            f"each level to its neighbours; got a {type(matrix).__name__} that is neither."
        ) from None
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise ValueError(
            f"{name} must be a square matrix, or a mapping from each level to its neighbours; got "
            f"the shape {matrix.shape}."
        )
    return sparse.csr_array(matrix, dtype=float, copy=True)


def _infer_labels(size: int, present: ndarray, categories: ndarray | None, name: str) -> ndarray:
    """The levels of the rows of a matrix without labels."""
    for labels in (categories, present):
        if labels is not None and len(labels) == size:
            return np.asarray(labels)
    is_numeric = present.dtype.kind in "iuf"
    if is_numeric and present.min() == 0 and np.isin(present, np.arange(size)).all():
        return np.arange(size)
    raise ValueError(
        f"{name} has {size:,} rows and no labels, but the column has {len(present):,} levels, so "
        "their rows are unknown. Pass a DataFrame with the levels as its index and columns, or a "
        "mapping, or give the column a categorical dtype with one category for each row."
    )


def _check_weights(weights: sparse.csr_array, labels: list[Any], name: str) -> sparse.csr_array:
    """Return them without the diagonal, on which the field does not depend."""
    entries = weights.tocoo()
    is_kept = (entries.row != entries.col) & (entries.data != 0)
    rows, columns, values = entries.row[is_kept], entries.col[is_kept], entries.data[is_kept]
    if not len(values):
        raise ValueError(f"{name} has no pair of neighbours. Use a GroupEffect instead.")
    transposed, is_valid = weights[columns, rows], np.isfinite(values) & (values > 0)
    requirement = "must be finite and non-negative"
    if is_valid.all():
        is_valid = np.abs(values - transposed) <= SYMMETRY_TOLERANCE * values
        requirement = "must be symmetric"
    if not is_valid.all():
        index = is_valid.argmin()
        first, second = labels[rows[index]], labels[columns[index]]
        raise ValueError(
            f"{name} {requirement}, but its weight is {values[index]:g} from {first!r} to "
            f"{second!r}, and {transposed[index]:g} in reverse. Give neighbours a weight of 1 in "
            "both directions, and other pairs 0; do not standardise the rows."
        )
    values = (values + transposed) / values.max()
    return sparse.csr_array((values, (rows, columns)), weights.shape)
