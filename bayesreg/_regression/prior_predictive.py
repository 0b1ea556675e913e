"""The prior predictive of a regression: predictions from draws of its priors."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy import ndarray
from numpy.random import Generator
from sklearn.base import is_classifier
from sklearn.utils import get_tags

from bayesreg._analysis.posterior import Posterior
from bayesreg._base.estimator import BayesianEstimator
from bayesreg._inference.context import SamplerContext
from bayesreg._inference.prior_draws import draw_values
from bayesreg._inputs.table import Table
from bayesreg._inputs.vectors import is_dask
from bayesreg._regression.data import ZERO_EXPOSURE_OFFSET, RowInputs
from bayesreg._regression.fitting import resolve_priors
from bayesreg._regression.formula.building import has_outcome
from bayesreg._regression.model import RegressionModel
from bayesreg._regression.naming import NamedDraws, build_class_factor
from bayesreg._regression.priors.auxiliary_draws import draw_auxiliary
from bayesreg._regression.priors.named import list_entries
from bayesreg._regression.terms.prior_draws import draw_group, draw_smooth
from bayesreg._regression.terms.smooth import SmoothDraws
from bayesreg._regression.varying import VaryingFamily
from bayesreg.priors import Normal
lazy from bayesreg._regression.estimator import RegressionEstimator


@dataclass(frozen=True)
class Copies:
    """The copies of a predictor: one, or one for each class but the reference."""

    count: int = 1
    reference: int | None = None

    def draw(self, prior: Any, rng: Generator, shape: tuple[int, int], is_coupled: bool) -> ndarray:
        """Return (draw, copy, entry). A default prior ``is_coupled`` over the classes."""
        values = draw_values(prior, rng, (shape[0], self.count, shape[1]))
        if not is_coupled or self.count == 1:
            return values
        mean = np.asarray(prior.mean if hasattr(prior, "mean") else prior.loc)
        return mean + build_class_factor(self.count) @ (values - mean)

    def expand(self, values: ndarray) -> ndarray:
        """From (draw, copy, ...) to the layout of ``posterior_``."""
        return values[:, 0] if self.reference is None else np.insert(values, self.reference, 0, 1)


ONE_COPY = Copies()


def sample_prior(
    self: RegressionEstimator, X: Any, y: Any, row_inputs: dict[str, Any], context: SamplerContext
) -> ndarray:
    if is_dask(X):
        raise TypeError(
            "`sample_prior_predictive` needs `X` in memory. Pass X.compute() or some rows."
        )
    if y is None and hasattr(self, "posterior_"):
        model, posterior = copy.copy(self), self.posterior_
        model._group_bases_ = list(map(copy.copy, self._group_bases_))
        prefixes = [x.removesuffix("coef_prior") for x in self.priors_ if x.endswith("coef_prior")]
        names = {prefix: posterior.coords[f"{prefix}feature"] for prefix in prefixes}
        copies = ONE_COPY
        if (labels := posterior.coords.get("class")) is not None:
            is_free = posterior["intercept"].any(axis=(0, 1)) | posterior["coef"].any(
                axis=(0, 1, 3)
            )
            copies = Copies(len(labels) - 1, int(is_free.argmin()))
    else:
        model, specified = _specify_priors(self, X, y, row_inputs, context)
        names = {spec.prefix: spec.names for spec in specified.predictors}
        classes = specified.predictors[0].classes
        copies = ONE_COPY if classes is None else Copies(len(classes.labels) - 1, classes.reference)
    draws = _draw_parameters(model, names, copies, context)
    coords = {f"{prefix}feature": each for prefix, each in names.items()}
    return sample_given_draws(model, draws, X, row_inputs, context, coords)


def sample_given_draws(
    estimator: BayesianEstimator,
    draws: Mapping[str, ndarray],
    X: Any,
    row_inputs: dict[str, Any],
    context: SamplerContext,
    coords: Mapping[str, Sequence[str]] | None = None,
) -> ndarray:
    """Draw outcomes as if ``posterior_`` held those ``draws`` (chains joined) and ``coords``."""
    model, shape = copy.copy(estimator), (context.n_chains, context.n_draws)
    model.posterior_ = Posterior({k: x.reshape(shape + x.shape[1:]) for k, x in draws.items()})
    model.posterior_.coords.update(coords or {})
    return model._prepare_predictive(X, row_inputs).sample(context.rng)


def draw_coefficients(
    priors: Mapping[str, Any],
    prefix: str,
    names: Sequence[str],
    context: SamplerContext,
    copies: Copies = ONE_COPY,
) -> tuple[ndarray, ndarray]:
    """Return one predictor's intercept (draw, copy) and coefficients (draw, copy, column)."""
    rng, count = context.rng, context.n_chains * context.n_draws
    coef = np.empty((count, copies.count, len(names)))
    for indices, prior, is_default in list_entries(priors, prefix, names):
        coef[..., indices] = copies.draw(prior, rng, (count, len(indices)), is_default)
    point = priors.get(f"{prefix}intercept_at")
    intercept = np.zeros(coef.shape[:2]) if point is None else -(coef @ point)
    if (prior := priors.get(f"{prefix}intercept_prior")) is not None:
        if point is not None:  # the default, which has a mean for each copy
            prior = Normal(np.reshape(prior.loc, (-1, 1)), prior.scale)
        intercept += copies.draw(prior, rng, (count, 1), point is not None)[..., 0]
    return intercept, coef


def _draw_parameters(
    model: RegressionEstimator,
    names: Mapping[str, Sequence[str]],
    copies: Copies,
    context: SamplerContext,
) -> dict[str, ndarray]:
    """All that prediction reads, as (draw, ...). ``names`` has each predictor's, by its prefix."""
    priors, rng, count = model.priors_, context.rng, context.n_chains * context.n_draws
    family, varying, draws = model._family_, model._varying_parameters_, dict[str, ndarray]()
    coordinates = draw_auxiliary(family, priors, context)
    intercept_indices: dict[str, int | None] = {
        x.prefix: family.auxiliary_names.index(x.name) for x in varying
    }
    intercept_indices[""] = family.intercept_index
    for prefix, own_names in names.items():
        intercept, coef = draw_coefficients(priors, prefix, own_names, context, copies)
        if (index := intercept_indices.get(prefix)) is not None:
            coordinates[:, index] += intercept[:, 0]
        draws |= {
            f"{prefix}intercept": copies.expand(intercept),
            f"{prefix}coef": copies.expand(coef),
        }
    for basis in model._group_bases_:
        effects = draw_group(basis, model, rng, count, copies.count)
        draws |= {key: copies.expand(values) for key, values in effects.items()}
    for smooth in model._smooth_bases_:
        coef = draw_smooth(smooth, priors, rng, count, copies.count)
        draws[f"{smooth.name}_coef"] = copies.expand(coef)
    return draws | (VaryingFamily(family, varying) if varying else family).report_auxiliary(
        coordinates
    )


def _specify_priors(
    estimator: RegressionEstimator, X: Any, y: Any, inputs: dict[str, Any], context: SamplerContext
) -> tuple[RegressionEstimator, RegressionModel]:
    """Return a copy with all that ``fit`` sets before it samples, and with ``priors_``."""
    if y is not None or has_outcome(estimator, X):
        return _specify_copy(estimator, X, y, inputs, context)
    if is_classifier(estimator) and get_tags(estimator).classifier_tags.multi_class:
        raise ValueError(
            f"{type(estimator).__name__} is not fitted, so its classes are unknown. Pass `y`, with "
            "a label for each row of `X`."
        )
    # A default follows the outcome if it differs between two placeholders.
    (model, specified), (other, _) = (
        _specify_copy(estimator, X, None, inputs, context, period) for period in (2, 3)
    )
    priors = model.priors_
    missing = {k for k, x in priors.items() if k.endswith("_prior") and x != other.priors_[k]}
    for spec in specified.predictors:
        if f"{spec.prefix}ridge_weight" in priors and spec.names:
            missing.add(f"{spec.prefix}coef_prior")
        if {f"{spec.prefix}intercept_at", f"{spec.prefix}intercept_prior"} <= priors.keys():
            missing.add(f"{spec.prefix}intercept_prior")
    origins, other_origins = (
        x._family_.report_auxiliary(np.zeros((1, len(x._family_.auxiliary_names))))
        for x in (model, other)
    )
    for name, origin in origins.items():  # its coordinates may be in units of the outcome
        if not np.array_equal(origin, other_origins[name]):
            missing.add(f"{name}_prior")
    if fixed := [
        x for x in missing if x.removesuffix("_prior") in origins and x not in vars(model)
    ]:
        raise ValueError(
            f"The prior of `{fixed[0].removesuffix('_prior')}` follows the outcome, and the "
            "estimator is not fitted. Pass `y`, or call `fit` first."
        )
    if missing:
        raise ValueError(
            f"The defaults of {', '.join(f'`{x}`' for x in sorted(missing))} follow the data, and "
            "the estimator is not fitted. Set those priors for every coefficient and term, pass "
            "`y`, or call `fit` first."
        )
    return model, specified


def _specify_copy(
    estimator: RegressionEstimator,
    X: Any,
    y: Any,
    inputs: dict[str, Any],
    context: SamplerContext,
    period: int = 0,
) -> tuple[RegressionEstimator, RegressionModel]:
    model = object.__new__(type(estimator))
    model.__dict__ = {k: v for k, v in vars(estimator).items() if not k.endswith("_")}
    y, overrides = model._fit_formula(X, np.zeros(0) if period else y)
    model.__dict__.update(overrides)
    if period:
        model.__dict__["_fit_outcome"] = partial(_fit_placeholder, model, period)
    name = model._row_input_name
    specified = model._build_model(X, y, **({name: inputs.get(name)} if name else {}))
    model._check_posterior_size(specified.parameter_count)
    model.priors_, model._prediction_seed_ = resolve_priors(specified, context), 0
    for smooth in specified.smooths:  # with all of its components
        size, sds = len(smooth.expansion), np.ones((1, 1, len(smooth.basis.columns)))
        draws = SmoothDraws(np.arange(size), np.zeros((1, 1, size)), sds, 0.0)
        smooth.name_draws(NamedDraws(), draws, None)
    return model, specified


def _fit_placeholder(
    model: RegressionEstimator, period: int, y: Any, table: Table, inputs: RowInputs
) -> ndarray:
    """Stand in for ``_fit_outcome``, with outcomes that every family accepts."""
    if is_classifier(model):
        model._fit_classes(np.array([0, 1]))
    else:
        model._family_ = model._build_family()
    rows = np.arange(table.n_rows)
    values = 1.0 * (rows % period == period - 2)
    if not model._is_discrete:  # between zero and one, and on no lattice
        values = (values + (2 + rows) ** -0.5) / (1 + period)
    if model._row_input_name == "entry" and inputs.family_values is not None:
        values += inputs.family_values[:, 0]
    if inputs.trials is not None:
        values *= inputs.trials > 0
    if inputs.offset is not None:
        values *= inputs.offset > ZERO_EXPOSURE_OFFSET
    return (
        values if is_classifier(model) else type(model)._fit_outcome(model, values, table, inputs)
    )
