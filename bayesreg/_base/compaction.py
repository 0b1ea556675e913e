"""``compact``: a copy of a fitted estimator with only what prediction needs."""

import copy
from collections.abc import Collection
from typing import Any

from sklearn.utils.validation import check_is_fitted

from bayesreg._analysis.posterior import Posterior
lazy from bayesreg._base.estimator import BayesianEstimator

SHRINKAGE_SCALES = ("global_scale", "slab_scale", "local_scale")


def compact[Estimator: BayesianEstimator](self: Estimator) -> Estimator:
    """Return a copy with only what prediction needs, to save or to serve.

    It has no criteria, no derived quantities and no scales of a shrinkage prior. A time series
    model's has no paths and no in-sample fit. See :doc:`/saving`.

    Returns
    -------
    estimator
        It keeps every draw of the other parameters, and shares their memory with the original.
    """
    check_is_fitted(self)
    model = copy.copy(self)
    model._compact()
    # A custom model's functions may read a parameter of any name.
    scales = SHRINKAGE_SCALES if hasattr(model, "coef_prior") else ()
    names = [name for name in model.posterior_ if name.endswith(scales)]
    model.posterior_ = drop_parameters(model.posterior_, [*names, *model.posterior_._derived])
    model.__dict__.pop("_criteria_", None)
    model._is_compact_ = True
    return model


def drop_parameters(posterior: Posterior, names: Collection[str]) -> Posterior:
    """Return a new posterior without ``names``, and without the labels that only they use."""
    draws = {name: posterior[name] for name in posterior if name not in names}
    subset = Posterior(draws, posterior.dims, posterior.coords)
    subset._derived = tuple(name for name in posterior._derived if name in draws)
    return subset


def check_not_compact(model: Any, subject: str, error: type[Exception] = ValueError) -> None:
    """Raise if ``model`` comes from ``compact``, which drops what ``subject`` needs."""
    if getattr(model, "_is_compact_", False):
        raise error(
            f"{subject} is unavailable, because this {type(model).__name__} is a copy from "
            "`compact()`, which keeps only what prediction needs. Use the original model, or refit."
        )


class DroppedAttribute:
    """Declares a fitted attribute that ``_compact`` deletes, so that reading it names the cause.

    It has no ``__set__``, so an instance's own value takes precedence.
    """

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, model: Any, owner: type | None = None) -> Any:
        check_not_compact(model, f"`{self.name}`", AttributeError)
        raise AttributeError(f"{type(model).__name__!r} object has no attribute {self.name!r}")
