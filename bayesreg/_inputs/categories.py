"""The categories of a categorical or text column, and the text that is rejected as neither."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy import ndarray
lazy import pandas as pd

from bayesreg._inputs.errors import warn_user
from bayesreg._inputs.vectors import find_label_indices, is_missing

MAX_CATEGORIES = 5000
MAX_AMBIGUOUS_COUNT = 10  # of distinct texts that are categories, even if unique or partly numeric
MAX_DISTINCT_FRACTION = 0.9  # of the rows; a text column with more distinct values is an id
MAX_UNIQUE_CATEGORICAL_ROWS = 50

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*+\.?"
_TIME = r"\d\d?:\d\d(:\d\d[\d.]*+)? ?([ap]m|z|utc|[-+][\d:]++)?"
_DATE = (
    r"\d{1,4}(?P<mark>[-/.])\d\d?(?P=mark)\d{1,4}|(19|20)\d\d[-/][01]\d|[01]\d/(19|20)\d\d|"
    rf"(\d\d?[-/ ]?)?{_MONTH}[-/ ]?(\d\d?,? )?\d{{2,4}}"
)
_NUMBER = r"[-+\u2212($€£¥₹ ]*+[.,]?\d([\d.,' \xa0\u202f]|_\d{3})*+(e[-+]?\d++)?[%$€£¥₹) ]*+"
# By what the text resembles: its pattern, and the function that converts it.
TEXT_FORMATS = {
    "dates": (rf"({_DATE})([ t]{_TIME})?|{_TIME}", "pandas.to_datetime, then to a number of days"),
    "numbers": (_NUMBER, "pandas.to_numeric, or read_csv's `decimal`, `thousands` or `na_values`"),
}


def is_text(column: Any) -> bool:
    """Whether a Series or an array holds only strings and missing values."""
    if column.dtype.kind not in "OUT" or column.dtype.name == "category":
        return False
    return pd.api.types.infer_dtype(column) == "string"


def list_distinct_texts(column: Any) -> list[str]:
    """In order of first appearance, without missing values."""
    return pd.Series(column).dropna().unique().tolist()


def find_categories(column: Any, title: str, has_missing_level: bool) -> ndarray | None:
    """Return the categories, or None for a column of another kind.

    With ``has_missing_level``, a column that has missing values gets a last category of NaN.
    """
    if column.dtype.name == "category":
        levels = np.asarray(column.dtype.categories)
        is_id = len(levels) >= len(column) > MAX_UNIQUE_CATEGORICAL_ROWS and column.is_unique
    elif is_text(column):
        texts = list_distinct_texts(column)
        _check_text_format(texts[:MAX_CATEGORIES], title)
        is_id = len(texts) > max(MAX_DISTINCT_FRACTION * len(column), MAX_AMBIGUOUS_COUNT)
        levels = np.array(sorted(texts), object)
    else:
        return None
    if len(levels) > MAX_CATEGORIES or is_id:
        raise ValueError(
            f"{title} has {len(levels):,} categories in {len(column):,} rows. Drop it if it is an "
            "id, or use it in a GroupEffect term."
        )
    if not (has_missing_level and pd.isna(column).any()):
        return levels
    if levels.dtype.kind in "fmM":
        return np.append(levels, np.array([None], levels.dtype))
    return np.append(levels.astype(object), np.nan)


def _check_text_format(texts: list[str], title: str) -> None:
    """Reject numbers and dates that were read as text, whose dummy coding would be an accident."""
    for kind, (pattern, conversion) in TEXT_FORMATS.items():
        regex = re.compile(pattern, re.IGNORECASE)
        matches = [text for text in texts if regex.fullmatch(text.strip())]
        is_majority = len(matches) > max(len(texts) / 2, MAX_AMBIGUOUS_COUNT)
        if is_majority or (matches and len(matches) == sum(bool(x.strip()) for x in texts)):
            others = sorted(set(texts).difference(matches))[:3]
            exceptions = f", besides {others}" if others else ""
            raise ValueError(
                f"{title} holds text that looks like {kind}, such as {matches[0]!r}{exceptions}. "
                f"Convert it with {conversion}. If these are categories, use .astype('category')."
            )


def find_category_codes(column: Any, levels: ndarray, title: str) -> tuple[ndarray, ndarray]:
    """Return each row's index in ``levels`` or -1, and whether its value is missing."""
    has_missing_level = bool(is_missing(levels[-1:]).any())
    known = levels[:-1] if has_missing_level else levels
    if column.dtype.name == "category":
        input_codes, distinct = column.cat.codes.to_numpy(), column.cat.categories
    else:
        input_codes, distinct = pd.factorize(column)
    indices = find_label_indices(distinct, known, title)  # an input code of -1 is a missing value
    return np.append(indices, len(known) if has_missing_level else -1)[input_codes], input_codes < 0


def warn_unseen_categories(unseen: Mapping[Any, Any], treatment: str) -> None:
    """``unseen`` maps column labels to a Series of the values that are not categories."""
    listed = "; ".join(
        f"{values.drop_duplicates().iloc[:3].tolist()} in the column {label!r}"
        for label, values in unseen.items()
    )
    warn_user(f"`X` has categories that `fit` did not see: {listed}. They are {treatment}.")
