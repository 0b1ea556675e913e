"""The base class of the displays, and the reading of their common arguments."""

from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np
lazy from matplotlib import pyplot

from bayesreg._analysis.posterior import Posterior
from bayesreg._base.docstrings import substitute_docstrings
from bayesreg._base.model_selection import unwrap
from bayesreg._inputs.saved import serializable


@serializable
class Display(ABC):
    """A display implements ``_draw``, and may override the panel layout and the figure size."""

    ax_: Any
    figure_: Any

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        substitute_docstrings(cls)

    def plot(self, ax: Any = None, *, color: Any = "C0") -> Self:
        """Draw the display.

        Parameters
        ----------
        ax : matplotlib Axes, or an array with one for each panel, optional
            Where to draw; a new figure by default.
        color : color, default="C0"
            The model's colour, where one is enough.

        Returns
        -------
        self
            With ``ax_`` and ``figure_`` set. ``ax_`` is an array if there are several panels.
        """
        n_panels = self._count_panels()
        if ax is None:
            n_columns = self._count_columns()
            n_rows = -(-n_panels // n_columns)
            size = self._get_figure_size(n_rows, n_columns)
            figure = pyplot.figure(figsize=size, layout="constrained")
            figure.get_layout_engine().set(w_pad=0.08, h_pad=0.06)
            ax = [figure.add_subplot(n_rows, n_columns, k + 1) for k in range(n_panels)]
        axes = np.ravel(ax)
        if len(axes) < n_panels or not all(isinstance(panel, pyplot.Axes) for panel in axes):
            raise ValueError(
                f"`ax` must be {n_panels} matplotlib Axes, one for each panel; got {ax!r}. Pass "
                "that many, or None for a new figure."
            )
        axes = axes[:n_panels]
        for panel in axes:
            panel.spines[["top", "right"]].set_visible(False)
        self._draw(axes, color)
        self.ax_, self.figure_ = axes if n_panels > 1 else axes[0], axes[0].figure
        return self

    @abstractmethod
    def _draw(self, axes: Any, color: Any) -> None: ...

    def _count_panels(self) -> int:
        return 1

    def _count_columns(self) -> int:
        return 2 if self._count_panels() == 4 else min(self._count_panels(), 3)

    def _get_figure_size(self, n_rows: int, n_columns: int) -> tuple[float, float]:
        return (6.0, 3.8) if self._count_panels() == 1 else (2.8 * n_columns, 2.1 * n_rows + 0.3)


def get_posterior(model: Any) -> Posterior:
    return model if isinstance(model, Posterior) else unwrap(model)[0].posterior_


def get_name(values: Any, default: str) -> Any:
    name = getattr(values, "name", None)
    return default if name is None or (isinstance(name, str) and not name) else name


def has_outcome(model: Any, X: Any, y: Any) -> bool:
    """Whether ``y`` is given, or ``X`` has the columns of a formula's left-hand side."""
    outcome = model._formula_ and model._formula_.outcome
    return y is not None or bool(outcome and set(outcome.columns) <= set(getattr(X, "columns", ())))


def get_outcome_name(model: Any, y: Any) -> Any:
    outcome = model._formula_ and model._formula_.outcome
    return outcome.label if outcome and y is None else get_name(y, "y")


def resolve_outcome(model: Any, outcome: Any, n_outcomes: int) -> tuple[int, Any]:
    """The position and label of one of several outcomes, named by either; the first for None."""
    labels = model._get_outcome_labels(n_outcomes)
    if outcome is None or (outcome not in labels and outcome in range(n_outcomes)):
        return outcome or 0, labels[outcome or 0]
    if outcome not in labels:
        raise ValueError(f"`outcome` must be one of {labels}; got {outcome!r}.")
    return labels.index(outcome), outcome
