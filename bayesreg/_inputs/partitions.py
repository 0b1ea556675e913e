"""Dask arrays and frames, as aligned partitions that the input layer reads on the workers."""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
lazy import dask
lazy import dask.array as da
lazy import distributed
lazy import pandas as pd
lazy from dask.dataframe.dask_expr import expr

from bayesreg._inputs.categories import MAX_CATEGORIES, is_text, list_distinct_texts
from bayesreg._inputs.contrasts import replace_column
from bayesreg._inputs.errors import RowError
from bayesreg._inputs.table import as_two_dimensional, check_two_dimensional, get_column
from bayesreg._inputs.vectors import check_rows, is_dask, is_pandas, to_plain_array


def build_task(function: Callable[..., Any], *args: Any) -> Any:
    """Return ``function`` as a Dask delayed, with its first arguments bound to ``args``.

    Dask would search plain arguments for collections, and rebuild those that are dataclasses.
    """
    return dask.delayed(functools.partial(function, *args), pure=False)


def compute(tasks: Iterable[Any]) -> list[Any]:
    return list(dask.compute(*tasks))


def persist(tasks: Sequence[Any]) -> Sequence[Any]:
    """Persist the results on the cluster, which spills them to disk and recomputes lost ones.

    Without a cluster they would exhaust this process's memory, so each pass recomputes them.
    """
    client = getattr(dask.base.get_scheduler(), "__self__", None)  # a client's is `client.get`
    return client.persist(list(tasks)) if isinstance(client, distributed.Client) else tasks


class Partitions:
    """X and its per-row inputs. ``blocks`` has each partition's X and inputs."""

    def __init__(self, X: Any, inputs: Mapping[str, Any]) -> None:
        check_two_dimensional(X)
        self.lengths = _get_lengths(X)
        # Simplify all frames or none: a filter pushed into the reader may drop whole files.
        collections = [each for each in (X, *inputs.values()) if is_dask(each)]
        self._can_simplify = all(_is_array(x) or _preserves_row_order(x) for x in collections)
        blocks = self._split_blocks(X)
        columns = {name: self._align(each, name, blocks) for name, each in inputs.items()}
        self.blocks = [
            (block, {name: column[k] for name, column in columns.items()})
            for k, block in enumerate(blocks)
        ]

    def _align(self, values: Any, name: str, x_blocks: list[Any]) -> list[Any]:
        """Return the part of ``values`` that belongs to each of ``x_blocks``."""
        if values is None or np.isscalar(values):
            return [values] * len(x_blocks)
        if not is_dask(values):
            if self.lengths is None:
                raise TypeError(
                    f"`{name}` must be a Dask collection too, because the lengths of `X`'s "
                    "partitions are unknown. Take both from the same Dask DataFrame."
                )
            values = da.from_array(to_plain_array(values), chunks=-1, name=False)
        if not values.ndim:
            raise TypeError(f"`{name}` is a single lazy number. Call .compute() on it.")
        if self.lengths is not None and _get_lengths(values) is not None:
            check_rows(values, f"`{name}`", sum(self.lengths))
            values = values.rechunk({0: self.lengths})
        if len(blocks := self._split_blocks(values)) != len(x_blocks):
            reason = f"it has {len(blocks)} partitions, and `X` has {len(x_blocks)}"
            raise _build_alignment_error(name, reason)
        if find_disk_shuffles(blocks[0]) != find_disk_shuffles(x_blocks[0]):
            raise ValueError(
                f"`{name}` and `X` do not come from the same Dask shuffle, so their rows are in "
                "different orders. Pass columns of one Dask DataFrame, or call .persist() on it "
                "before converting its columns to arrays."
            )
        return blocks

    def _split_blocks(self, data: Any) -> list[Any]:
        """Return one delayed object for each partition.

        The graph is not optimised: that would merge files by the number of columns read, and give
        X and y a shuffle each, with different row orders.
        """
        if _is_array(data):
            data = data.rechunk(dict.fromkeys(range(1, data.ndim), -1))
            return list(data.to_delayed(optimize_graph=False).ravel())
        return (data.simplify() if self._can_simplify else data).to_delayed(optimize_graph=False)


def find_disk_shuffles(block: Any) -> set[str]:
    """Return the names of the disk shuffles in the graph. Their row order is nondeterministic."""
    names = {str(key[0]) for key in block.dask if isinstance(key, tuple)}
    return {name for name in names if name.startswith("diskshuffle-")}


def _get_lengths(data: Any) -> tuple[int, ...] | None:
    return data.chunks[0] if _is_array(data) and not np.isnan(data.shape[0]) else None


def _is_array(data: Any) -> bool:
    return hasattr(type(data), "chunks")  # a frame may have a column of that name


def _preserves_row_order(frame: Any) -> bool:
    """Whether every step after reading works partition by partition."""
    steps = frame.expr.walk()
    return all(isinstance(step, expr.Blockwise) for step in steps if step.dependencies())


def _build_alignment_error(name: str, reason: str) -> ValueError:
    return ValueError(
        f"`{name}` is not partitioned as `X` is: {reason}. Take both from the same Dask DataFrame, "
        "or give arrays with known chunk sizes, as .to_dask_array(lengths=True) does."
    )


def read_block(X: Any, inputs: Mapping[str, Any]) -> Any:
    """Check one partition's alignment, and return its two-dimensional X, or None if it is empty."""
    for name, values in inputs.items():
        if np.ndim(values) and len(values) != X.shape[0]:
            reason = f"a partition has {len(values)} rows, not {X.shape[0]}"
            raise _build_alignment_error(name, reason)
        if is_pandas(X) and is_pandas(values) and not X.index.equals(values.index):
            raise _build_alignment_error(name, "their partitions have different pandas indexes")
    return as_two_dimensional(X) if X.shape[0] else None


def offset_row(error: Exception, start_index: int) -> Exception:
    """Convert a ``RowError``'s index within a partition to an index within the whole input."""
    if isinstance(error, RowError):
        return RowError(error.prefix, start_index + error.row, error.suffix)
    return error


def list_partition_labels(X: Any) -> dict[int, list[Any]]:
    """By column index: a text column's distinct values, and None if it or a categorical has NaN."""
    labels = {}
    for j, dtype in enumerate(X.dtypes if is_pandas(X) else [X.dtype] * X.shape[1]):
        if dtype.kind in "OUT":
            column = get_column(X, j)
            texts = list_distinct_texts(column)[: MAX_CATEGORIES + 1] if is_text(column) else []
            if texts or dtype.name == "category" or pd.isna(column).all():
                labels[j] = texts + [None] * bool(pd.isna(column).any())
    return labels


def build_schema_rows(first_rows: Sequence[Any], labels: Sequence[dict[int, list[Any]]]) -> Any:
    """Return copies of the first row that have all partitions' categories and ``labels``.

    Categories are sorted if they differ between partitions.
    """
    row, merged = first_rows[0], defaultdict[int, dict[Any, None]](dict)
    for j, own in (item for each in labels for item in each.items()):
        merged[j] |= dict.fromkeys(own)
    # Each label occurs twice, so that its column is not rejected as an id.
    indices = np.zeros(2 * max(map(len, merged.values()), default=0) or 1, int)
    rows = row.iloc[indices] if is_pandas(row) else row[indices]
    for j, distinct in merged.items():
        values: Any = np.resize(np.array(list(distinct), object), len(indices))
        if get_column(row, j).dtype.name == "category":
            levels = [each.dtypes.iloc[j].categories for each in first_rows]
            if not all(each.equals(levels[0]) for each in levels):
                levels[0] = levels[0].append(levels[1:]).unique().sort_values()
            values = pd.Categorical.from_codes(np.full(len(indices), -len(distinct)), levels[0])
        rows = replace_column(rows, j, values)
    return rows
