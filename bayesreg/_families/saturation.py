"""A limit on the noise of a model whose coefficients can fit its continuous outcomes exactly."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from bayesreg._regression.model import RegressionModel

MIN_SATURATED_NOISE_SD = 0.1  # on the scale of eta


def limit_saturated_noise(
    model: RegressionModel, arguments: Mapping[str, Any], row_count: float, **limit: float
) -> RegressionModel:
    """Give the first auxiliary parameter's default prior a ``floor`` or a ``ceiling``.

    ``row_count`` counts the rows that inform it. With no more of them than coefficients, the data
    can't rule out a tiny noise, and that region is a funnel that stalls the samplers.
    """
    noise, *others = model.auxiliary
    is_saturated = min(row_count, model.data.shape[0]) <= len(model.predictors[0].names) + 1
    if not is_saturated or arguments[f"{noise.name}_prior"] is not None:
        return model
    return replace(model, auxiliary=[replace(noise, **limit), *others])  # type: ignore[arg-type]
