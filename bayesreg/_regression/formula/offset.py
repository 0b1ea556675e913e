"""A formula's offset, a known addition to the main predictor, in any family."""

from dataclasses import replace
from typing import cast

import numpy as np
from numpy import ndarray
from scipy import special

from bayesreg._inputs.table import Table
from bayesreg._regression.data import RegressionData, RowInputs
from bayesreg._regression.links import IDENTITY, LOG
from bayesreg._regression.model import RegressionModel
lazy from bayesreg._regression.estimator import RegressionEstimator


def specify_with_offset(
    estimator: RegressionEstimator, table: Table, data: RegressionData, rows: ndarray | slice
) -> RegressionModel:
    """``data`` holds those ``rows`` of ``table``, without its offset."""
    if table.offset is None:
        return estimator._specify_model(table, data)
    offset, link = table.offset[rows], estimator._family_.link
    if link is IDENTITY:  # the linear model's samplers and default priors read y alone
        model = estimator._specify_model(table, replace(data, y=data.y - offset))
        return replace(model, checksum=data.compute_checksum())
    model = estimator._specify_model(table, data)
    main, *others = model.predictors
    if main.classes is not None:
        raise ValueError(
            f"{type(estimator).__name__} takes no offset() in `formula`: the same addition to "
            "every class's predictor changes no probability. Remove it."
        )
    weights = data.observation_counts * (1 if data.offset is None else np.exp(data.offset))
    weights /= weights.sum()
    typical = special.logsumexp(offset, b=weights) if link is LOG else weights @ offset
    main = replace(main, initial_intercepts=main.initial_intercepts - typical)
    offset = offset if data.offset is None else data.offset + offset
    data = replace(cast(RegressionData, model.data), offset=offset)
    return replace(model, data=data, predictors=[main, *others])


def add_offset(inputs: RowInputs, table: Table) -> RowInputs:
    if table.offset is None:
        return inputs
    return replace(inputs, offset=table.offset + (0 if inputs.offset is None else inputs.offset))
