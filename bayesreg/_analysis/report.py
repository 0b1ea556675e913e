"""Tables that print at a readable precision, with their notes. Importing this imports pandas."""

import html
import math
import shutil
import sys
import textwrap
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

DECIMALS = {"ess_bulk": 0, "ess_tail": 0, "rhat": 3, "pareto_k": 2, "prior": 3, "likelihood": 3}
CRITERIA = ("waic", "waic1", "dic", "bic", "looic", "kfoldic", "p_waic", "p_loo")
DECIMALS |= dict.fromkeys([*CRITERIA, "se", "diff", "diff_se"], 1)
PARAMETER_UNIT_COLUMNS = ("mean", "median", "mode", "sd", "lower", "upper", "mcse")


class Report(pd.DataFrame):
    """A DataFrame that prints ``attrs["notes"]`` below itself. Derived frames are plain."""

    def _find_hidden_rows(self) -> Any:
        """Mask a summary's constant entries, such as the zeros outside an equation."""
        if {"sd", "rhat"} <= set(self.columns) and self["sd"].any():
            return (self["sd"] == 0).to_numpy()
        return np.zeros(len(self), bool)

    def _collect_notes(self) -> list[str]:
        n = self._find_hidden_rows().sum()
        hidden = f"Constant entries are in the table, but not printed ({n:,} of {len(self):,})."
        return [hidden] * bool(n) + list(self.attrs.get("notes", ()))

    def _format_cells(self) -> pd.DataFrame:
        """As text; only the rows that pandas will show are formatted."""
        cells = pd.DataFrame(self)[~self._find_hidden_rows()].astype(object)
        max_rows = pd.get_option("display.max_rows")
        is_truncated = max_rows and len(cells) > max_rows
        half = (max_rows or 0) // 2 + 1
        for i in [*range(half), *range(-half, 0)] if is_truncated else range(len(cells)):
            row = list(zip(self.columns, cells.iloc[i].tolist(), strict=True))
            sd = dict(row).get("sd")
            cells.iloc[i] = [_format_cell(value, column, sd) for column, value in row]
        return cells

    def __repr__(self) -> str:
        rows = {name: pd.get_option(f"display.{name}") for name in ("max_rows", "min_rows")}
        notes = [textwrap.fill(f"Note: {note}", 80) for note in self._collect_notes()]
        on_terminal = getattr(sys.stdout, "isatty", bool)()
        width = shutil.get_terminal_size().columns if on_terminal else None
        table = self._format_cells().to_string(show_dimensions="truncate", line_width=width, **rows)
        return "\n".join([table, *notes])

    def _repr_html_(self) -> str:
        cells, max_rows = self._format_cells(), pd.get_option("display.max_rows")
        table = cells.to_html(max_rows=max_rows, show_dimensions="truncate", border=0)
        notes = "".join(f"<p>Note: {html.escape(x)}</p>" for x in self._collect_notes())
        return disable_mathjax(table + notes)


def disable_mathjax(markup: str) -> str:
    """Keep a notebook from reading the text between two dollar signs as mathematics."""
    return f'<div class="tex2jax_ignore mathjax_ignore">{markup}</div>'


def build_report(table: Any, notes: Iterable[str] = ()) -> Report:
    out = Report(table)
    out.attrs["notes"] = list(notes)
    return out


def _format_cell(value: Any, column: Any, sd: Any) -> Any:
    """A number in a parameter's units ends where the third digit of its sd does."""
    if isinstance(column, tuple) and value != value:  # an entry that one of several models lacks
        return ""
    if not isinstance(value, float) or not math.isfinite(value):
        return value
    if column in DECIMALS:
        return f"{value:.{DECIMALS[column]}f}"
    has_parameter_unit = column in PARAMETER_UNIT_COLUMNS or str(column).endswith("%")
    if not (has_parameter_unit and isinstance(sd, float) and 0 < sd < math.inf):
        return f"{value:.4g}"
    exponent = math.floor(math.log10(sd)) - 2
    if -7 <= exponent <= 4:
        return f"{value:z.{max(-exponent, 0)}f}"
    digits = math.floor(math.log10(abs(value) or sd)) - exponent
    return f"{value:.{min(max(digits, 0), 15)}e}"
