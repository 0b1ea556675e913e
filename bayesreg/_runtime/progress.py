"""A progress bar that appears after a delay, in a terminal or a notebook.

tqdm's own options do not suffice: ``reset`` ignores ``delay``, and ``disable=None`` hides the bar
in a notebook without ipywidgets and raises if stderr is closed.
"""

import sys
import time
import warnings
from typing import Any

DISPLAY_DELAY_SECONDS = 2.0


def _is_interactive() -> bool:
    ipython = sys.modules.get("IPython")
    if ipython is not None and hasattr(ipython.get_ipython(), "kernel"):  # a notebook
        return True
    try:
        return sys.stderr.isatty()
    except AttributeError, ValueError:  # there is no stderr, or it is closed
        return False


class Progress:
    """Shows a fit's stage: always if ``verbose``, or after a delay if None and interactive."""

    def __init__(self, verbose: bool | None = False) -> None:
        self._enabled = _is_interactive() if verbose is None else bool(verbose)
        self._show_from = time.monotonic() + (0 if verbose else DISPLAY_DELAY_SECONDS)
        self._bar: Any = None
        self._stage = ""

    def update(self, stage: str, fraction: float) -> None:
        if not self._enabled or time.monotonic() < self._show_from:
            return
        if self._bar is None:
            with warnings.catch_warnings():  # a notebook without widgets gets the text bar
                warnings.filterwarnings("ignore", "IProgress")
                from tqdm.auto import tqdm

            self._bar = tqdm(total=1.0, leave=False, bar_format="{l_bar}{bar}| {remaining} left")
        if stage != self._stage or fraction < self._bar.n:
            self._stage = stage
            self._bar.reset()
            self._bar.set_description(stage)
        self._bar.update(fraction - self._bar.n)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
