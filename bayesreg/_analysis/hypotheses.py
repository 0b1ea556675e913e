"""The posterior probability and odds of a statement about the parameters."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy import ndarray

from bayesreg._inputs.saved import serializable
from bayesreg._kernels.simd import diagnostics

RULE_OF_THREE = 3.0  # 0 events in n independent draws bound the probability by 3 / n (95%)


@serializable
@dataclass(frozen=True)
class Hypothesis:
    """How probable a statement is. Each attribute is an array if the statement has entries.

    Attributes
    ----------
    probability : float
        The fraction of the draws in which it holds.
    mcse : float
        That fraction's Monte Carlo standard error; 1 / ESS if all the draws agree.
    odds : float
        ``probability / (1 - probability)``, or a bound on that if all the draws agree.
    odds_mcse : float
        The odds' Monte Carlo standard error; NaN for a bound.
    bound : {"", ">", "<"}
        Whether the true odds are above or below ``odds``, with 95% confidence; empty if ``odds``
        is an estimate.
    """

    probability: Any
    mcse: Any
    odds: Any
    odds_mcse: Any
    bound: Any

    def __repr__(self) -> str:
        fields = np.broadcast_arrays(*vars(self).values())
        lines = []
        for entry in np.ndindex(fields[0].shape):
            probability, mcse, odds, odds_mcse, bound = (field[entry] for field in fields)
            line = f"probability {probability:.4g} ± {mcse:.2g}, odds {odds:.4g} ± {odds_mcse:.2g}"
            if bound:
                draws = "every" if bound == ">" else "no"
                line = f"true in {draws} draw: odds {bound} {odds:.4g}"
            lines.append(f"{list(entry)} {line}" if entry else line)
        return "\n".join(lines if len(lines) <= 60 else [*lines[:5], "...", *lines[-5:]])


def summarize_hypothesis(is_true: ndarray, compute_ess: Callable[[], float]) -> Hypothesis:
    """From booleans (chain, draw, ...). ``compute_ess`` is called only if all the draws agree."""
    if is_true.dtype != bool:
        raise TypeError(
            f"A hypothesis must be true or false in each draw; got values of type {is_true.dtype}. "
            "Write a comparison, such as `> 0`."
        )
    columns = is_true.reshape(*is_true.shape[:2], -1).astype(float)
    n_draws = is_true.shape[0] * is_true.shape[1]
    probability = columns.mean(axis=(0, 1))
    ess = np.nan_to_num(diagnostics.compute_mean_ess(columns), nan=n_draws)
    mcse = np.sqrt(probability * (1 - probability) / ess)
    bound = np.select([probability == 1, probability == 0], [">", "<"], "")
    bounded_probability = probability
    if (is_unanimous := bound != "").any():
        n_effective = compute_ess()
        upper_bound = -np.expm1(-RULE_OF_THREE / n_effective)
        mcse = np.where(is_unanimous, 1 / n_effective, mcse)
        bounded_probability = np.where(is_unanimous, np.abs(probability - upper_bound), probability)
    odds_mcse = np.where(is_unanimous, np.nan, mcse / (1 - bounded_probability) ** 2)
    fields = (probability, mcse, bounded_probability / (1 - bounded_probability), odds_mcse, bound)
    shape = is_true.shape[2:]
    return Hypothesis(*(x.reshape(shape) if shape else x.item() for x in fields))


def evaluate_hypothesis(statement: Callable[[Any], Any], posterior: Any) -> ndarray:
    """``statement(posterior)``, which must not test a continuous quantity for equality."""
    compared_values = []

    class EqualityRecordingArray(ndarray):
        def __eq__(self, other: Any) -> Any:
            values = np.asarray(self)
            equal = values == np.asarray(other)
            if values.dtype.kind == "f" and not equal.any() and (values % 1).any():
                compared_values.append(other)
            return equal

        def __ne__(self, other: Any) -> Any:
            return ~(self == other)

    views = {name: draws.view(EqualityRecordingArray) for name, draws in posterior.items()}
    is_true = np.asarray(statement(type(posterior)(views, posterior.dims, posterior.coords)))
    if compared_values and (is_true.all() or not is_true.any()):
        raise ValueError(
            "A continuous parameter equals any one value with probability 0, whatever the data. "
            "See whether `credible_interval` holds the value, ask about a range such as "
            "`abs(x) < 0.1`, or fit the model without the parameter and use `bayesreg.compare`."
        )
    return is_true
