"""The effect of a category that ``fit`` did not see, drawn from its prior."""

import math
import zlib
from typing import Any

import numpy as np
from numpy import ndarray

from bayesreg._inputs.table import Table
from bayesreg._regression.naming import build_class_factor
from bayesreg._regression.predictive import LinearPredictor, draw_normal_scores
from bayesreg._regression.priors.named import list_entries
from bayesreg._runtime.limits import check_size
from bayesreg.priors import Normal
lazy from bayesreg._regression.estimator import RegressionEstimator


def build_linear_predictors(model: RegressionEstimator, table: Table) -> list[LinearPredictor]:
    """The model's predictors, with a further column and coefficient for each unseen category.

    ``table`` codes such a row as the average category, so the coefficient is the departure from it.
    """
    predictors, columns = model._build_all_predictors(table.values), model._columns_
    if not table.unseen_categories:
        return predictors
    prefixes = [
        key.removesuffix("coef_prior") for key in model.priors_ if key.endswith("coef_prior")
    ]
    copy_count = len(predictors) - len(prefixes) + 1  # a multinomial has one for each free class
    prefixes = prefixes[:1] * copy_count + prefixes[1:]
    class_factor = np.eye(len(predictors))
    class_factor[:copy_count, :copy_count] = build_class_factor(copy_count)
    for j, values in table.unseen_categories.items():
        codes, labels = values.factorize(use_na_sentinel=False)
        subject = f"{len(labels):,} unseen categories of `X`'s column {columns.labels[j]!r}"
        check_size(table.n_rows * len(labels), subject, "Pass fewer rows at once.")
        indicators = np.zeros((table.n_rows, len(labels)))
        indicators[values.index, codes] = 1
        shape = len(predictors), len(predictors[0].intercept)
        seeds = [[model._prediction_seed_, j, zlib.crc32(ascii(x).encode())] for x in labels]
        scores = np.stack([class_factor @ draw_normal_scores(x, shape) for x in seeds], axis=-1)
        # The hook selects each predictor's columns, so a mask shows which of them code column j.
        masks = model._build_all_predictors(np.equal(columns.sources, j)[None])
        for k, (each, mask) in enumerate(zip(predictors, masks, strict=True)):
            if not (coef := mask.coef[:, mask.X[0] != 0]).size:
                continue
            effects = np.pad(coef, [(0, 0), (len(columns.categories[j]) - coef.shape[1], 0)])
            names = model.posterior_.coords[f"{prefixes[k]}feature"]
            entries = list_entries(model.priors_, prefixes[k], names)
            indices = np.flatnonzero(mask.X[0]).tolist()
            mean, sd = _compute_prior_moments(
                effects,
                [(prior, is_default) for own, prior, is_default in entries if {*indices} <= {*own}],
                model.priors_.get(f"{prefixes[k]}category_sd"),
            )
            predictors[k] = each._replace(
                X=np.hstack([each.X, indicators]),
                coef=np.hstack([each.coef, mean + sd * scores[k]]),
            )
    return predictors


def _compute_prior_moments(
    effects: ndarray, priors: list[tuple[Any, bool]], default_sd: float | None
) -> tuple[ndarray | float, ndarray | float]:
    """The mean and sd of a new effect less the average of ``effects`` (draw, category).

    ``priors`` has the prior that all of them share, if one does, and whether it is the default.
    """
    (prior, is_default), count = priors[0] if priors else (None, False), effects.shape[1]
    sd: Any = default_sd if is_default else None
    if sd is None and isinstance(prior, Normal) and np.size(prior.loc) == np.size(prior.scale) == 1:
        mean, scale = prior._get_mean_and_factor(1, "coef_prior")
        return mean - effects.mean(axis=1, keepdims=True), scale
    if sd is None:  # the prior has no entry for a new category
        sd = effects.std(axis=1, ddof=int(count > 1), keepdims=True)
    return 0.0, sd * math.sqrt(1 + 1 / count)
