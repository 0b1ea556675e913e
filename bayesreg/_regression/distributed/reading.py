"""Reads a regression's Dask data on the workers, and leaves it there."""

import copy
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier
lazy import pandas as pd

from bayesreg._inference.context import SamplerContext
from bayesreg._inputs import partitions
from bayesreg._inputs.partitions import Partitions, build_task, compute, offset_row, persist
from bayesreg._inputs.table import Table
from bayesreg._inputs.vectors import check_weight_sum, is_pandas, read_nonnegative, read_vector
from bayesreg._regression.data import RegressionData, to_dense
from bayesreg._regression.distributed.chunks import ClusterChunks, Source

MAX_LABEL_COUNT = 1000  # that a partition reports: more than any model takes


class PartitionMetadata(NamedTuple):
    """What must be known of every partition before any can be read."""

    row_count: int
    first_row: Any = None  # it carries the column labels and dtypes
    labels: Any = None  # the distinct ones, in order of first appearance
    column_labels: Any = None  # see `list_partition_labels`
    error: Exception | None = None


def read_partitions(
    estimator: Any, X: Any, y: Any, sample_weight: Any, row_inputs: dict[str, Any]
) -> tuple[Table, ClusterChunks]:
    """Fit the estimator's columns, classes and family. Returns a few rows, and all of them."""
    if y is None or np.isscalar(y):
        read_vector(y, "`y`", None)  # raises
    blocks = Partitions(X, {"y": y, "sample_weight": sample_weight} | row_inputs).blocks
    has_labels = is_classifier(estimator) and not estimator._has_row_input_
    describe = build_task(_describe_partition, copy.copy(estimator), has_labels)
    metadata = compute(describe(*block) for block in blocks)
    offsets = np.cumsum([0, *(each.row_count for each in metadata)]).tolist()
    _raise_first([each.error for each in metadata], offsets)
    if not (nonempty := [k for k, each in enumerate(metadata) if each.row_count]):
        raise ValueError("`X` has 0 sample(s). Give at least one row.")
    first_rows = [metadata[k].first_row for k in nonempty]
    rows = partitions.build_schema_rows(first_rows, [metadata[k].column_labels for k in nonempty])
    table = estimator._fit_table(rows, **{name: getattr(estimator, name) for name in row_inputs})
    if is_classifier(estimator):
        labels = [metadata[k].labels for k in nonempty] if has_labels else [[0, 1]]
        estimator._fit_classes(np.concatenate(labels))
    estimator._family_ = estimator._build_family()

    read = build_task(_read_partition, copy.copy(estimator), sparse.issparse(table.values))
    tasks = persist([read(*blocks[k]) for k in nonempty])
    counts = compute(map(build_task(_count_rows), tasks))
    lengths, sizes, weight_sums, is_weighted, errors = zip(*counts, strict=True)
    _raise_first(errors, [offsets[k] for k in nonempty])
    if not any(sizes):
        names = " or ".join(f"`{name}`" for name in ["sample_weight", *row_inputs])
        raise ValueError(f"{names} is zero in every row. Give some row a non-zero value.")
    check_weight_sum(sum(weight_sums), sum(lengths), table.values.shape[1])
    tasks = [task for task, length in zip(tasks, lengths, strict=True) if length]
    dimensions = table.values.shape[1], estimator._family_.build_kernel().n_predictors
    source = Source(tasks, [n for n in lengths if n], *dimensions, any(is_weighted), passes=2)
    return table, ClusterChunks(source, SamplerContext(random_state=0))


def _raise_first(errors: Any, offsets: list[int]) -> None:
    """Workers return their errors, so that the earliest partition's wins, and not the fastest."""
    for error, first_row in zip(errors, offsets, strict=False):
        if error is not None:
            raise offset_row(error, first_row)


def _describe_partition(
    model: Any, has_labels: bool, X: Any, inputs: dict[str, Any]
) -> PartitionMetadata:
    try:
        if (X := partitions.read_block(X, inputs)) is None:
            return PartitionMetadata(0)
        labels = None
        if has_labels:
            labels = model._read_labels(inputs["y"], Table(X, {}, getattr(X, "index", None), 0.0))
            labels = labels[~pd.Series(labels).duplicated().to_numpy()][:MAX_LABEL_COUNT]
        first_row = (X.iloc[:1] if is_pandas(X) else X[:1]).copy()
        return PartitionMetadata(X.shape[0], first_row, labels, partitions.list_partition_labels(X))
    except (TypeError, ValueError) as error:
        return PartitionMetadata(0, error=error)


def _read_partition(model: Any, is_sparse: bool, X: Any, inputs: dict[str, Any]) -> Any:
    inputs = dict(inputs)
    try:
        table = model._columns_.read(partitions.read_block(X, inputs))
        if (weights := inputs.pop("sample_weight")) is not None:
            weights = read_nonnegative(weights, "`sample_weight`", table.n_rows, table.index)
        row_inputs = model._read_inputs(table, inputs.get(model._row_input_name))
        y = model._encode_y(inputs["y"], table, row_inputs)
        data = RegressionData.from_inputs(table.values, y, weights, row_inputs, model._family_)[0]
    except (TypeError, ValueError) as error:
        return error
    if is_sparse:
        return vars(replace(data, X=sparse.csr_array(data.X)))
    values = to_dense(data.X)
    # Spilling keeps only a contiguous layout, and the layout decides how sums round.
    return vars(replace(data, X=values if values.flags.forc else np.ascontiguousarray(values)))


def _count_rows(fields: Any) -> tuple[int, float, float, bool, Exception | None]:
    if isinstance(fields, Exception):
        return 0, 0.0, 0.0, False, fields
    data = RegressionData(**fields)
    is_weighted = data.nonunit_weights is not None
    return len(data.y), data.observation_counts.sum(), data.weights.sum(), is_weighted, None
