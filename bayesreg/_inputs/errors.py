"""Errors and warnings about user input."""

import warnings
from pathlib import Path


def warn_user(message: str) -> None:
    """Emit a UserWarning attributed to the first caller outside this package."""
    warnings.warn(message, skip_file_prefixes=(str(Path(__file__).parents[1]),), stacklevel=2)


class RowError(ValueError):
    """An invalid value in one row. The message is ``prefix``, the row index, then ``suffix``.

    The parts are kept separate so that an index within a Dask partition can be offset.
    """

    def __init__(self, prefix: str, row: int, suffix: str) -> None:
        super().__init__(prefix, row, suffix)
        self.prefix, self.row, self.suffix = prefix, int(row), suffix

    def __str__(self) -> str:
        return f"{self.prefix}{self.row}{self.suffix}"
