"""X: arrays, sparse matrices and data frames, with their column names and categories."""

import itertools
import math
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy import ndarray
from scipy import sparse
lazy import pandas as pd

from bayesreg._inputs.categories import find_categories, find_category_codes
from bayesreg._inputs.errors import RowError
from bayesreg._inputs.saved import serializable
from bayesreg._inputs.vectors import (
    MAX_MAGNITUDE,
    check_finite,
    is_pandas,
    reject_dask,
    to_floats,
    to_plain_array,
)
from bayesreg._runtime.limits import check_size
from bayesreg._runtime.threads import split_range

LIST_CHUNK_ROWS = 2**17  # rows converted between checks for Ctrl-C
NAN_HINT = (
    "Drop those rows, fill them with an imputer such as sklearn.impute.SimpleImputer, or use "
    "MissingDataRegressor."
)


@dataclass(frozen=True)
class IndicatorBlock:
    """The consecutive model columns that code one categorical column."""

    start: int
    size: int
    has_reference: bool  # whether the first category has no indicator

    @property
    def columns(self) -> slice:
        return slice(self.start, self.start + self.size)


@dataclass(frozen=True)
class Table:
    """X as float64. ``values`` may be a view of the caller's array, so never write to it."""

    values: Any  # (n, p) float64: an ndarray in any order, or a CSR array
    special_columns: dict[str, ndarray]  # unconverted, by the parameter that names them: "group"
    index: Any  # X's pandas index, or None
    eps: ndarray | float  # the machine epsilon of each column's input dtype
    special_categories: dict[str, Any] = field(default_factory=dict)  # in order, if categorical
    # By input column index: a Series of the values that are not categories, by row index.
    unseen_categories: dict[int, Any] = field(default_factory=dict)
    offset: ndarray | None = None  # from a formula

    @property
    def n_rows(self) -> int:
        return self.values.shape[0]

    def to_dense(self) -> ndarray:
        if not sparse.issparse(self.values):
            return self.values
        size = math.prod(self.values.shape)
        check_size(size, "`X` as a dense array", "Use fewer rows or columns.")
        return self.values.toarray()


def as_two_dimensional(X: Any, name: str = "X") -> Any:
    """Return an ndarray, a CSR array or a pandas DataFrame, with at least one row."""
    if sparse.issparse(X):
        if X.ndim == 2 and not (X := sparse.csr_array(X)).has_canonical_format:
            X = X.copy()  # SciPy would later sort and merge the entries in the caller's arrays
            X.sum_duplicates()
    elif not isinstance(X, ndarray) and not is_pandas(X):
        X = _convert_container(X, name)
    check_two_dimensional(X, name)
    if not X.shape[0]:
        raise ValueError(f"`{name}` has 0 sample(s) (shape={X.shape}). Give at least one row.")
    if is_pandas(X):
        return _convert_dictionary_columns(X)
    return np.asarray(X) if isinstance(X, np.matrix) else X


def check_two_dimensional(X: Any, name: str = "X") -> None:
    if X.ndim != 2:
        raise ValueError(
            f"`{name}` must be 2-dimensional, rows by columns; got {X.ndim} dimension(s). Reshape "
            f"your data: {name}.reshape(-1, 1) or df[['name']] gives a single column."
        )


def _convert_dictionary_columns(X: Any) -> Any:
    """Convert the Arrow dictionary columns of a pandas DataFrame to pandas categoricals."""
    for j, dtype in enumerate(X.dtypes):
        if hasattr(getattr(dtype, "pyarrow_dtype", None), "index_type"):
            X = X.copy(deep=False)
            X.isetitem(j, _decode_dictionary(X.iloc[:, j].array.__arrow_array__()))
    return X


def _decode_dictionary(column: Any) -> pd.Categorical:
    """Convert a chunked Arrow dictionary array, keeping its category order."""
    array = column.combine_chunks()
    categories = array.dictionary.drop_null().unique().to_pandas()
    values = array.dictionary_decode().to_pandas(integer_object_nulls=True)
    return pd.Categorical(values, categories, ordered=array.type.ordered)


def _convert_series(column: Any) -> Any:
    """Convert a narwhals Series to pandas, keeping its category order and time zone."""
    if column.dtype == nw.Enum:
        return pd.Categorical(column.to_list(), column.dtype.categories, ordered=True)
    if column.dtype == nw.Categorical:
        if column.implementation.is_pyarrow():
            return _decode_dictionary(column.to_native())
        return pd.Categorical(column.to_list())  # polars orders these lexically
    if time_zone := getattr(column.dtype, "time_zone", None):
        return pd.to_datetime(column.to_numpy(), utc=True).tz_convert(time_zone)
    return column.to_numpy()


def _convert_container(X: Any, name: str) -> Any:
    reject_dask(X, f"`{name}`")
    if nw.dependencies.is_into_dataframe(X):
        frame = nw.from_native(X, eager_only=True)
        columns = {label: _convert_series(frame[label]) for label in frame.columns}
        return pd.DataFrame(columns, copy=False)
    try:
        if isinstance(X, list) and len(X) > LIST_CHUNK_ROWS:
            chunks = [np.asarray(X[rows]) for rows in split_range(len(X), LIST_CHUNK_ROWS)]
            if all(chunk.dtype.kind in "biuf" for chunk in chunks):
                return np.concatenate(chunks)
        array = np.asarray(X)
    except ValueError:
        raise ValueError(f"`{name}`'s rows differ in length. Give each the same columns.") from None
    # NumPy turns the numbers in a list into text if any entry is text.
    return np.asarray(X, dtype=object) if array.dtype.kind in "SU" else array


@serializable
@dataclass
class Columns:
    """The mapping from X's columns to the model's: special columns and dummy coding."""

    labels: list[Any]  # of the input columns; x0, x1, ... for an array
    has_labels: bool = False  # whether X was a data frame
    special_columns: dict[str, int] = field(default_factory=dict)  # name to input column index
    categories: dict[int, ndarray] = field(default_factory=dict)
    names: list[str] = field(default_factory=list)  # of the model's columns
    sources: list[int] = field(default_factory=list)  # each model column's input column index
    # The categories of ordered columns that are coded as one number.
    ordinal_categories: dict[int, ndarray] = field(default_factory=dict)
    derived_count: int = (
        0  # of the last input columns, which a formula added: they have no position
    )

    @classmethod
    def from_table(
        cls,
        X: Any,
        special_columns: Mapping[str, Any] | None = None,
        full_coding_count: float = 0,
        ordinal_coding: bool = False,
        feature_columns: Sequence[tuple[str, Any]] | None = None,
        symmetric_coding: bool = False,
        allow_nan: bool = False,
        derived_count: int = 0,
    ) -> Columns:
        """``X`` comes from ``as_two_dimensional``; ``special_columns`` maps names to columns.

        The first ``full_coding_count`` categorical columns keep their reference category, unless
        a constant column already serves as the intercept. With ``ordinal_coding``, an ordered
        categorical column becomes one numeric column. ``feature_columns`` has pairs of an argument
        and a column; they replace the default, which is every column that is not special. With
        ``symmetric_coding``, every categorical column keeps all its categories. A missing value is
        a category of its own, unless ``allow_nan``.
        """
        is_frame = is_pandas(X)
        self = cls(list(X.columns) if is_frame else [f"x{j}" for j in range(X.shape[1])], is_frame)
        self.derived_count = derived_count
        for argument, column in (special_columns or {}).items():
            if column is not None:
                self._check_unreserved(index := self.get_index(column, argument), argument)
                self.special_columns[argument] = index
        features = set(range(X.shape[1])).difference(self.special_columns.values())
        if feature_columns is not None:
            features = {self.get_index(column, argument) for argument, column in feature_columns}
        dtypes = list(X.dtypes) if is_frame else [X.dtype] * X.shape[1]
        for j, (label, dtype) in enumerate(zip(self.labels, dtypes, strict=True)):
            if j not in features:
                continue
            names, title = [str(label)], f"`X`'s column {label!r}"
            if ordinal_coding and getattr(dtype, "ordered", False):
                self.ordinal_categories[j] = np.asarray(X.iloc[:, j].cat.categories)
            elif dtype.kind in "OUT" and (
                (levels := find_categories(get_column(X, j), title, not allow_nan)) is not None
            ):
                self.categories[j] = levels
                is_full = len(self.categories) <= full_coding_count and not _has_constant_column(X)
                names = [f"{label}[{x}]" for x in levels[not (is_full or symmetric_coding) :]]
            self.names += names
            self.sources += [j] * len(names)
        if len(set(self.names)) < len(self.names):
            duplicate = Counter(self.names).most_common(1)[0][0]
            raise ValueError(f"`X` has two columns named {duplicate!r}. Rename one.")
        return self

    def check_labels(self, X: Any) -> None:
        """Require the column labels of ``fit``. scikit-learn compares only string labels."""
        if not (self.has_labels and is_pandas(X)) or X.shape[1] != len(self.labels):
            return
        for j, (label, expected) in enumerate(zip(X.columns, self.labels, strict=True)):
            if str(label) != str(expected):
                raise ValueError(
                    "The feature names should match those that were passed during fit: `X`'s "
                    f"column {j} is {label!r}, but was {expected!r}. Select or rename the columns."
                )

    def get_index(self, column: Any, argument: str) -> int:
        """Return the input column index for a label or a position."""
        if isinstance(column, Integral) and not isinstance(column, bool):
            if column in self.labels and self.labels.index(column) != column:
                raise ValueError(
                    f"`{argument}` names the column {column}, which is the label of `X`'s column "
                    f"at position {self.labels.index(column)}, but a number means a position. "
                    "Give the columns text labels, as with X.rename(columns=str)."
                )
            if -(count := len(self.labels) - self.derived_count) <= int(column) < count:
                return int(column) % count
        elif isinstance(column, str | tuple):
            if column in self.labels:
                return self.labels.index(column)
        else:
            raise TypeError(
                f"`{argument}` must name columns of `X` by label or position; got a "
                f"{type(column).__name__}. Values for each row go into `X` or to `fit`."
            )
        listed = ", ".join(map(repr, self.labels[:20])) + ", ..." * (len(self.labels) > 20)
        raise ValueError(
            f"`{argument}` names the column {column!r}, which is not in `X`. Its "
            f"{len(self.labels)} columns are {listed}."
        )

    def _check_unreserved(self, index: int, argument: str) -> None:
        for name, reserved in self.special_columns.items():
            if index == reserved and index not in self.sources:
                label = self.labels[index]
                raise ValueError(f"`{argument}` names {label!r}, which is in use as `{name}`.")

    def select(self, columns: Any, argument: str, has_intercept: bool = True) -> list[int]:
        """Return the model column indices for the input ``columns``; all of them for None.

        Reference categories are left out, except for the first one if not ``has_intercept``.
        """
        if columns is None:
            return self.select_indices(dict.fromkeys(self.sources), argument, has_intercept)
        listed = [columns] if np.isscalar(columns) else columns
        indices = [self.get_index(column, argument) for column in listed]
        return self.select_indices(indices, argument, has_intercept)

    def select_indices(
        self, indices: Iterable[int], argument: str, has_intercept: bool
    ) -> list[int]:
        """As ``select``, for input column indices."""
        selected: dict[int, None] = {}
        for index in indices:
            self._check_unreserved(index, argument)
            found = range(bisect_left(self.sources, index), bisect_right(self.sources, index))
            if found and found[0] in selected:
                raise ValueError(
                    f"`{argument}` names the column {self.labels[index]!r} twice. List it once."
                )
            selected |= dict.fromkeys(found)
        blocks = self.find_indicator_blocks(list(selected))
        references = [block.start for block in blocks if not block.has_reference]
        dropped = set(references[not has_intercept :])
        return [k for index, k in enumerate(selected) if index not in dropped]

    def find_indicator_blocks(self, selected: Sequence[int] | None = None) -> list[IndicatorBlock]:
        """Return the categorical columns' indicators, indexed within the ``selected`` columns."""
        if not self.categories:
            return []
        sources = self.sources if selected is None else [self.sources[k] for k in selected]
        blocks, start = [], 0
        for source, members in itertools.groupby(sources):
            size = len(list(members))
            if source in self.categories:
                blocks.append(IndicatorBlock(start, size, size < len(self.categories[source])))
            start += size
        return blocks

    def read(
        self,
        X: Any,
        allow_nan: bool = False,
        name: str = "X",
        indexed: bool = True,
        allow_unseen: bool = False,
    ) -> Table:
        """Convert ``X``, a result of ``as_two_dimensional`` with the fitted columns.

        ``indexed`` is false if X was another library's frame, whose pandas index means nothing.
        With ``allow_unseen``, an unseen category is coded as the average one, or else as missing.
        """
        is_frame, unseen = is_pandas(X), {}
        dtypes = list(X.dtypes) if is_frame else [X.dtype]
        feature_indices = sorted({*self.sources, *self.categories})
        is_numeric = all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes)
        if is_numeric and not (self.categories or self.ordinal_categories) and not np.ma.isMA(X):
            if not sparse.issparse(X) and any(dtype != np.float64 for dtype in dtypes):
                check_size(X.size, f"`{name}` as float64", "Use fewer rows or columns.")
            values = X.to_numpy(dtype=float) if is_frame else X.astype(float, copy=False)
            values = values[:, feature_indices] if len(feature_indices) < X.shape[1] else values
        else:
            check_size(X.shape[0] * len(self.names), f"`{name}` as numbers", "Use fewer columns.")
            values = np.empty((X.shape[0], len(self.names)), order="F")
            for j in feature_indices:
                start, column = bisect_left(self.sources, j), get_column(X, j)
                block, rows = self._convert_column(column, j, allow_nan, allow_unseen, name)
                values[:, start : start + block.shape[1]] = block
                if len(rows):
                    unseen[j] = pd.Series(np.asarray(column)[rows], rows)
        self._check_finite(values, allow_nan, name)
        eps = np.array([_get_precision(dtype) for dtype in dtypes])
        special = {key: to_plain_array(get_column(X, j)) for key, j in self.special_columns.items()}
        index = X.index if is_frame and indexed else None
        categories = {
            key: dtypes[j].categories
            for key, j in self.special_columns.items()
            if is_frame and dtypes[j].name == "category"
        }
        eps = eps[self.sources] if is_frame else eps[0]
        return Table(values, special, index, eps, categories, unseen)

    def _convert_column(
        self, column: Any, j: int, allow_nan: bool, allow_unseen: bool, name: str
    ) -> tuple[ndarray, ndarray]:
        """Return the column's model columns, and the indices of its rows of unseen categories."""
        title = f"`{name}`'s column {self.labels[j]!r}"
        levels = self.ordinal_categories.get(j, self.categories.get(j))
        if levels is None:
            if column.dtype.name == "category":
                raise ValueError(f"{title} is categorical, but held numbers in `fit`. Convert it.")
            return to_floats(column, title)[:, None], np.empty(0, int)
        codes, missing = find_category_codes(column, levels, title)
        unseen = np.flatnonzero((codes < 0) & ~(missing & allow_nan))
        if len(unseen) and not allow_unseen:
            raise RowError(
                f"{title} has {np.asarray(column)[unseen[:1]].tolist()[0]!r} in row ",
                unseen[0],
                f", which is not among its categories {levels[:20].tolist()}. Drop the row, or "
                "give that value a category before `fit`, with pandas.Categorical.",
            )
        if j not in self.categories:
            is_numeric = levels.dtype.kind in "iuf" and (levels[1:] > levels[:-1]).all()
            return np.where(missing, np.nan, levels[codes] if is_numeric else codes)[
                :, None
            ], unseen
        indicated = np.arange(len(levels) - self.sources.count(j), len(levels))
        unknown = np.nan if allow_nan else 1 / len(levels)  # the average category
        return np.where(codes[:, None] < 0, unknown, codes[:, None] == indicated), unseen

    def _check_finite(self, values: Any, allow_nan: bool, name: str) -> None:
        flat = values.data if sparse.issparse(values) else values.ravel(order="K")
        if np.vdot(flat, flat) < MAX_MAGNITUDE**2:  # fast path; false for NaN too
            return
        values = values.tocsc() if sparse.issparse(values) else values
        hint = {"nan_hint": NAN_HINT} if name == "X" else {}
        for j, label in enumerate(self.names):
            check_finite(get_column(values, j), f"`{name}`'s column {label!r}", allow_nan, **hint)


def get_column(X: Any, j: int) -> Any:
    if is_pandas(X):
        return X.iloc[:, j]
    return X[:, [j]].toarray().ravel() if sparse.issparse(X) else X[:, j]


def _has_constant_column(X: Any) -> bool:
    numeric = pd.DataFrame(X).infer_objects().select_dtypes("number")
    return len(X) > 1 and ((numeric.min() == numeric.max()) & (numeric.min() != 0)).any()


def _get_precision(dtype: Any) -> float:
    is_reduced = dtype.kind == "f" and getattr(dtype, "itemsize", 8) < 8
    return float(np.finfo(f"f{dtype.itemsize}").eps) if is_reduced else 2.0**-52
