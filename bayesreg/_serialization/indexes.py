"""A pandas index or date offset as plain values, because its own pickle changes with pandas."""

import sys
from contextlib import suppress
from typing import Any

lazy import pandas as pd


def encode_pandas(value: Any) -> tuple[Any, ...] | None:
    """Return the arguments of ``decode_pandas``, or None if they would not be exact."""
    if "pandas" not in sys.modules:
        return None
    with suppress(AttributeError, LookupError, TypeError, ValueError):
        if isinstance(value, pd.offsets.BaseOffset):
            arguments = "offset", *_encode_offset(value)
            return arguments if decode_pandas(*arguments) == value else None
        if isinstance(value, pd.Index):
            arguments = _encode_index(value)
            decoded = decode_pandas(*arguments)
            expected, actual = ((type(x), str(x.dtype), x.names) for x in (value, decoded))
            return arguments if actual == expected and decoded.equals(value) else None
    return None


def decode_pandas(kind: str, *arguments: Any) -> Any:
    if kind == "offset":
        class_name, multiple, normalize, keywords = arguments
        return getattr(pd.offsets, class_name)(multiple, normalize, **keywords)
    values, name, time_zone, frequency = arguments
    frequency = frequency and decode_pandas("offset", *frequency)
    if kind == "periods":
        return pd.PeriodIndex.from_ordinals(values, freq=frequency, name=name)
    index = pd.Index(values, name=name)
    index = index if time_zone is None else index.tz_localize("UTC").tz_convert(time_zone)
    return index if frequency is None else type(index)(index, freq=frequency)


def _encode_offset(offset: Any) -> tuple[Any, ...]:
    keywords = {key: x for key, x in offset.kwds.items() if key != "calendar"}  # it is derived
    return type(offset).__name__, offset.n, offset.normalize, keywords


def _encode_index(index: Any) -> tuple[Any, ...]:
    frequency = getattr(index, "freq", None)
    frequency = None if frequency is None else _encode_offset(frequency)
    if isinstance(index, pd.PeriodIndex):
        return "periods", index.asi8, index.name, None, frequency
    if isinstance(index, pd.RangeIndex):
        return "index", range(index.start, index.stop, index.step), index.name, None, None
    if getattr(index, "tz", None) is not None:
        return "index", index.tz_convert(None).to_numpy(), index.name, str(index.tz), frequency
    return "index", index.to_numpy(), index.name, None, frequency
