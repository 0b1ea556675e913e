"""The gap of the cross-validation split that is being scored.

scikit-learn passes a scorer the test rows without their positions. For rows without a usable index,
only the call stack shows that ``TimeSeriesSplit(gap=...)`` omitted periods before them.
"""

import sys
import traceback

import numpy as np


def find_split_gap(training_count: int, test_count: int) -> int:
    """Return the number of rows between a split's training and test rows of these counts, or 0."""
    for frame, _ in traceback.walk_stack(sys._getframe()):
        caller = frame.f_globals.get("__name__"), frame.f_code.co_name
        if caller == ("sklearn.model_selection._validation", "_fit_and_score"):
            train, test = (np.asarray(frame.f_locals[name]) for name in ("train", "test"))
            if (train.shape, test.shape) != ((training_count,), (test_count,)):
                return 0
            is_contiguous = all((np.diff(rows.astype(int)) == 1).all() for rows in (train, test))
            return max(int(test[0]) - int(train[-1]) - 1, 0) if is_contiguous else 0
    return 0
