"""Size limits, checked before allocation so that a request does not exhaust the memory."""

import numpy as np

MAX_ARRAY_SIZE = 2**30  # float64 values: 8 GiB
MAX_UNCHECKED_SIZE = 2**23


def check_size(size: float, description: str, hint: str, copies: int = 1) -> None:
    """Raise ValueError unless ``copies`` float64 arrays of ``size`` values can be allocated."""
    if size > MAX_ARRAY_SIZE:
        reason = f"; the limit is {MAX_ARRAY_SIZE * 8 // 2**30} GiB"
    elif size > MAX_UNCHECKED_SIZE and not _can_allocate(int(size) * copies):
        reason = f", and up to {copies} times that temporarily" * (copies > 1)
        reason += ", which is more memory than this process can allocate"
    else:
        return
    raise ValueError(f"{description} would take {size * 8 / 2**30:,.1f} GiB{reason}. {hint}")


def check_factorization_size(n_rows: int, n_columns: int, n_predictors: int = 1) -> None:
    """Check the memory for factorising a design: about four matrices of the result's size."""
    rank = min(n_columns, n_rows)
    size = 4 * rank * max(n_columns, n_predictors**2 * rank)
    check_size(size, f"The matrices for {n_columns:,} columns", "Use fewer columns.")


def _can_allocate(size: int) -> bool:
    try:
        np.empty(size)  # reserves the address space without touching its pages
    except MemoryError:
        return False
    return True
