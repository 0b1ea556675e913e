"""The Dask DataFrame of two-dimensional predictions. Import this module lazily: it needs Dask."""

from typing import Any

import dask.dataframe as dd


class PredictionFrame(dd.DataFrame):
    """Also accepts ``predict_proba(X)[:, 1]``, scikit-learn's idiom for selecting a column."""

    def __getitem__(self, key: Any) -> Any:
        is_positional = isinstance(key, tuple) and isinstance(key[0], slice)
        return self.iloc[key] if is_positional else super().__getitem__(key)
