"""The ordinal families: ordered classes, as intervals of a latent logistic or normal variable."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self, cast

import numpy as np
from numpy import ndarray
from sklearn.utils.validation import check_is_fitted
lazy import pandas as pd

from bayesreg._analysis.criteria import compute_checksum
from bayesreg._analysis.intervals import get_interval_method
from bayesreg._base import predictions
from bayesreg._base.estimator import define_estimator
from bayesreg._families.censored import Noise
from bayesreg._families.multinomial import CategoricalDistribution, count_classes, recode_classes
from bayesreg._inference.context import SamplerContext
from bayesreg._inputs import class_order, vectors
from bayesreg._inputs.arguments import check_level, check_prior
from bayesreg._inputs.table import Table
from bayesreg._kernels.family import Kernel
from bayesreg._kernels.simd import arrays
from bayesreg._kernels.simd.families import ordinal
from bayesreg._regression.auxiliary import AuxiliaryParameter
from bayesreg._regression.classification import ClassifierRegression
from bayesreg._regression.distributed.chunks import Data
from bayesreg._regression.distributed.prediction import dispatch_dask
from bayesreg._regression.family import Family, FamilyDefaults
from bayesreg._regression.links import LOGIT, PROBIT
from bayesreg._regression.model import RegressionModel
from bayesreg._regression.predictive import RegressionPredictive
from bayesreg.priors import Normal

LOCATION_SD = 5.0  # of the cutpoints' mean under the default prior, in the link's units
SPREAD_DF = 3.0
ORDER_HINT = "pd.Categorical(y, categories=[lowest, ..., highest], ordered=True)"


@dataclass(frozen=True)
class OrdinalDistribution(CategoricalDistribution):
    def cdf(self, y: ndarray) -> ndarray:
        is_below = np.arange(self.probabilities.shape[-1]) <= y[:, None]
        return np.minimum(np.einsum("drk,rk->dr", self.probabilities, 1.0 * is_below), 1)


@dataclass(frozen=True)
class OrdinalFamily(Family):
    """The coordinates are minus the cutpoint nearest the median, and inner classes' log widths.

    Those are nearly independent and normal in the posterior.
    """

    labels: tuple[str, ...]
    counts: tuple[float, ...]  # of each class in the training data
    prior: Normal | None = None

    noise: ClassVar[Noise]
    intercept_index = 0

    @property
    def auxiliary_names(self) -> tuple[str, ...]:
        return ("location", *(f"width {k}" for k in range(1, len(self.labels) - 1)))

    @property
    def term_parameters(self) -> tuple[str, ...]:
        return ()

    @property
    def has_prior_at_zero(self) -> bool:
        return self.prior is not None

    def _estimate_cdf(self) -> ndarray:
        cumulative = np.cumsum(np.add(self.counts, 0.5))
        return cumulative[:-1] / cumulative[-1]

    @property
    def _anchor(self) -> int:
        return int(np.abs(self._estimate_cdf() - 0.5).argmin())

    def report_auxiliary(self, coordinates: ndarray) -> dict[str, ndarray]:
        widths = np.exp(np.minimum(coordinates[..., 1:], 200))
        anchor = self._anchor  # summed outwards, so that a huge outer width leaves the rest intact
        below = np.cumsum(widths[..., :anchor][..., ::-1], axis=-1)[..., ::-1]
        above = np.cumulative_sum(widths[..., anchor:], axis=-1, include_initial=True)
        return {"cutpoints": np.concatenate([-below, above], axis=-1) - coordinates[..., :1]}

    def recover_auxiliary(self, values: Mapping[str, ndarray]) -> ndarray:
        cutpoints = values["cutpoints"]
        log_widths = np.log(np.maximum(np.diff(cutpoints), 1e-100))
        return np.concatenate([-cutpoints[..., [self._anchor]], log_widths], axis=-1)

    def compute_plug_in(self, coordinates: ndarray) -> ndarray:
        cutpoints = self.report_auxiliary(coordinates)["cutpoints"]
        return self.recover_auxiliary({"cutpoints": cutpoints.mean(axis=0)})

    def describe_auxiliary_axes(self) -> dict[str, dict[str, Any]]:
        return {"cutpoints": {"cutpoint": [f"{a}|{b}" for a, b in itertools.pairwise(self.labels)]}}

    def describe_priors(self) -> dict[str, Any]:
        return {"cutpoints_prior": self.prior}

    def build_kernel(self) -> Kernel:
        count, unit = len(self.labels) - 1, cast(float, self.link.prior_scale)
        if self.prior is None:  # normal deviations from their mean, with their sd integrated out
            loc, scale = np.zeros(count), np.full(count, LOCATION_SD * unit * math.sqrt(count))
            power = (SPREAD_DF + count - 1) / 2
        else:
            (loc, scale), power = self.prior._get_mean_and_factor(count, "cutpoints_prior"), 0.0
        moments = np.array([loc, scale], float)
        return ordinal.OrdinalKernel(self.noise, self._anchor, *moments, power, SPREAD_DF * unit**2)

    def build_distribution(
        self, eta: ndarray, log_parameters: ndarray, row_values: ndarray
    ) -> OrdinalDistribution:
        cutpoints = self.report_auxiliary(log_parameters[..., 0].T)["cutpoints"]
        compute_cdf = arrays.expit if self.noise is Noise.LOGISTIC else arrays.ndtr
        probabilities, below = np.empty((len(self.labels), *eta.shape[1:])), np.zeros(())
        for out, cutpoint in zip(probabilities, cutpoints.T, strict=False):
            cdf = compute_cdf(cutpoint[:, None] - eta[0])
            np.subtract(cdf, below, out=out)
            below = cdf
        probabilities[-1] = 1 - below
        return OrdinalDistribution(np.moveaxis(np.abs(probabilities, out=probabilities), 0, -1))

    def compute_log_constant(self, y: ndarray, response_statistics: ndarray) -> float:
        return 0.0

    def compute_defaults(self, data: Data, arguments: Mapping[str, Any]) -> FamilyDefaults:
        starts = self.recover_auxiliary({"cutpoints": self.link.function(self._estimate_cdf())})
        pairs = zip(self.auxiliary_names, np.exp(starts), strict=True)
        auxiliary = [AuxiliaryParameter(name, None, start) for name, start in pairs]
        return FamilyDefaults(np.zeros(1), cast(float, self.link.prior_scale), auxiliary)

    def estimate_eta(self, total: Any, exposure: Any) -> Any:
        return np.zeros_like(total)

    def count_outcomes(self, y: ndarray, response_statistics: ndarray) -> ndarray:
        """Rows separate if all are in the lowest class that occurs, or all in the highest."""
        observed = np.flatnonzero(self.counts)
        return np.array([y > observed[0], y < observed[-1]])

    def compute_balance(self, intercepts: ndarray) -> float:
        """The Fisher information under the logit, relative to that of two even classes."""
        return min((1 - np.sum((np.array(self.counts) / sum(self.counts)) ** 3)) / 0.75, 1.0)


@dataclass(frozen=True)
class OrdinalLogitFamily(OrdinalFamily):
    link = LOGIT
    noise = Noise.LOGISTIC


@dataclass(frozen=True)
class OrdinalProbitFamily(OrdinalFamily):
    link = PROBIT
    noise = Noise.NORMAL


class OrdinalPredictive(RegressionPredictive):
    def __post_init__(self) -> None:
        super().__post_init__()
        self.width += self.log_parameters.shape[1]  # a probability for each class

    def compute_quantiles(self, levels: tuple[float, ...]) -> ndarray:
        """As indices of classes."""
        return (self.mean()[:, :-1].cumsum(axis=1)[..., None] < levels).sum(axis=1)


@define_estimator
class OrdinalRegression(ClassifierRegression):
    """Reads y as ordered classes, and gives predictions on their scale."""

    fit_intercept: ClassVar[bool] = True  # type: ignore[misc]  # the cutpoints take its place
    intercept_prior: ClassVar[Any] = None  # type: ignore[misc]
    cutpoints_prior: Any = None

    _family_class: ClassVar[type[OrdinalFamily]]
    _predictive_class = OrdinalPredictive

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True  # on the checks' clusters, which have no order
        return tags

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Draw from the posterior.

        $parameters_fit_X
        y : array-like of shape (n_samples,)
            The classes: integers, or an ordered categorical.
        $sample_weight

        $returns_self
        """
        return self._fit(X, y, sample_weight=sample_weight)

    def _build_family(self) -> Family:
        prior = self.cutpoints_prior
        prior = prior if prior is None else check_prior(prior, "cutpoints_prior", Normal)
        labels = tuple(map(str, self.classes_.tolist()))
        return self._family_class(labels, (1.0,) * len(labels), prior)

    def _build_model(
        self, X: Any, y: Any, sample_weight: Any = None, **fit_inputs: Any
    ) -> RegressionModel:
        class_order.reject_encoded_text()
        self._category_order = class_order.read_category_order(y)
        model = super()._build_model(X, y, sample_weight)
        del self._category_order
        return model

    def _read_labels(self, y: Any, table: Table) -> ndarray:
        labels = vectors.read_labels(y, "`y`", table.n_rows, table.index)
        if self._category_order is None and labels.dtype.kind == "f":
            hint = f"Unknown label type: continuous. Use a regressor, or pass {ORDER_HINT}."
            vectors.check_values(labels == np.round(labels), labels, "`y`", "an integer", hint)
        return labels

    def _fit_classes(self, labels: ndarray) -> ndarray:
        distinct, codes = vectors.encode_labels(labels, "`y`")
        if len(distinct) < 2:
            raise ValueError(
                f"`y` has only one class, {distinct.tolist()[0]!r}. Give rows of another class too."
            )
        if self._category_order is None and isinstance(distinct[0], str | bytes):
            raise ValueError(
                f"`y` has text labels with no order, such as {distinct.tolist()[:5]}. Pass "
                f"{ORDER_HINT}, or use MultinomialLogit if they have none."
            )
        classes = distinct if self._category_order is None else self._category_order
        if len(classes) > ordinal.MAX_CLASS_COUNT:
            raise ValueError(
                f"`y` has {len(classes):,} classes; the limit is {ordinal.MAX_CLASS_COUNT}. Merge "
                "neighbouring ones, or use a regressor if `y` is a quantity."
            )
        is_boxed = classes.dtype == object and not isinstance(classes[0], str)
        self.classes_ = np.array(classes.tolist()) if is_boxed else classes
        self._family_ = self._build_family()
        return vectors.find_label_indices(distinct, self.classes_, "`y`")[codes].astype(float)

    def _specify_model(self, table: Table, data: Data) -> RegressionModel:
        counts = data.sum(count_classes, len(self.classes_))[0]
        self._family_ = replace(cast(OrdinalFamily, self._family_), counts=tuple(counts.tolist()))
        checksum = data.derive(recode_classes, self._rank_classes()).compute_checksum()
        return replace(super()._specify_model(table, data), checksum=checksum)

    def _rank_classes(self) -> ndarray:
        """Each class's code in any other classifier, so that `compare` accepts the pair."""
        observed = np.flatnonzero(cast(OrdinalFamily, self._family_).counts)
        ranks = np.full(len(self.classes_), -1)
        ranks[observed] = vectors.encode_labels(self.classes_[observed], "`y`")[1]
        return ranks

    def _compute_outcome_checksum(self, outcome: ndarray) -> int:
        return compute_checksum(self._rank_classes()[outcome.astype(int)])

    def _predict(self, X: Any, return_std: bool, **row_inputs: Any) -> Any:
        check_is_fitted(self)
        class_order.reject_probability_scorer(self.classes_)
        return super()._predict(X, return_std, **row_inputs)

    def _sample_prior(  # type: ignore[override]
        self, X: Any, y: Any, row_inputs: dict[str, Any], context: SamplerContext
    ) -> ndarray:
        indices = super()._sample_prior(X, y, row_inputs, context)
        classes = self.classes_ if y is None else class_order.read_category_order(y)
        return (np.unique(y) if classes is None else classes)[indices]

    @dispatch_dask
    def predict_interval(
        self,
        X: Any,
        *,
        level: float = 0.95,
        kind: str = "observation",
        method: str = "equal_tailed",
        **row_inputs: Any,
    ) -> ndarray:
        """Return intervals for new rows.

        $parameters_X
        level : float, default=0.95
            The intervals' probability. A range of classes covers at least that.
        kind : {"observation", "mean"}, default="observation"
            For a new observation, or for each class's probability.
        method : {"equal_tailed", "hpd", "simultaneous"}, default="equal_tailed"
            As in :meth:`credible_interval`.
        **row_inputs : bool
            ``average_group``, as in :meth:`predict`.

        Returns
        -------
        ndarray of shape (n_samples, 2), or (n_samples, n_classes, 2)
            The lowest and the highest class, or the ends for each probability.
        """
        if kind == "observation" and method != "equal_tailed":
            rng = np.random.default_rng(self._prediction_seed_)
            draws = 1.0 * self._prepare_predictive(X, row_inputs).sample(rng)
            ends = get_interval_method(method)(draws, check_level(level))
            ends = np.column_stack([np.ceil(ends[:, 0] - 1e-9), ends[:, 1] + 1e-9])
            return self.classes_.take(ends.astype(int), mode="clip")
        options: dict[str, Any] = {"level": level, "kind": kind, "method": method}
        ends = predictions.predict_interval(self, X, **options, **row_inputs)
        return ends if kind == "mean" else self.classes_[ends]

    @dispatch_dask
    def predict_quantiles(
        self, X: Any, quantiles: Any, *, kind: str = "observation", **row_inputs: Any
    ) -> ndarray:
        """Return quantiles of the posterior predictive distribution, for new rows.

        $parameters_X
        quantiles : float or array-like of shape (n_quantiles,)
            Probabilities strictly between 0 and 1.
        kind : {"observation", "mean"}, default="observation"
            Of a new observation, or of each class's probability.
        $row_inputs

        Returns
        -------
        ndarray of shape (n_samples, n_quantiles), or (n_samples, n_classes, n_quantiles)
            Classes, or probabilities.
        """
        values = predictions.predict_quantiles(self, X, quantiles, kind=kind, **row_inputs)
        return values if kind == "mean" else self.classes_[values]

    def sample_predictive(self, X: Any, *, random_state: Any = None, **row_inputs: Any) -> ndarray:
        """Draw new observations.

        $parameters_X
        random_state : int, RandomState or Generator, optional
            By default a seeded model repeats its draws, and an unseeded one does not.
        $row_inputs

        Returns
        -------
        ndarray of shape (n_chains, n_draws, n_samples)
            One of ``classes_`` for each draw and row.
        """
        indices = predictions.sample_predictive(self, X, random_state=random_state, **row_inputs)
        return self.classes_[indices]

    def predict_exceedance(
        self, X: Any, threshold: Any, *, level: float = 0.95, **row_inputs: Any
    ) -> pd.DataFrame:
        """Return the probability that each row's class is above a threshold.

        $parameters_X
        threshold : label or array-like of shape (n_samples,)
            A class; or any number, if the classes are increasing numbers.
        $level
        $row_inputs

        Returns
        -------
        pandas.DataFrame
            For each row: the ``probability``, and the ``lower`` and ``upper`` ends of its interval.
        """
        check_is_fitted(self)
        classes, labels = self.classes_, np.ravel(threshold)
        if classes.dtype.kind in "biuf" and (classes[:-1] < classes[1:]).all():
            indices = (
                classes.searchsorted(vectors.read_numbers(labels, "`threshold`", None), "right") - 1
            )
        elif (indices := vectors.find_label_indices(labels, classes, "`threshold`")).min() < 0:
            raise ValueError(f"`threshold` must be among {classes.tolist()}; got {threshold!r}.")
        indices = indices.reshape(np.shape(threshold))
        return predictions.predict_exceedance(self, X, indices, level=level, **row_inputs)


@define_estimator
class OrdinalLogit(OrdinalRegression):
    """Proportional odds regression: P(y <= class k) = logistic(cutpoints[k] - eta).

    Here eta = X @ coef, with no intercept, and exp(coef) multiplies the odds of a higher class. See
    :doc:`/ordinal`.

    $sampler

    Parameters
    ----------
    $cutpoints_prior
    $coef_prior
    $terms
    $common

    Attributes
    ----------
    $ordinal_attributes
    $attributes

    Examples
    --------
    >>> from bayesreg import OrdinalLogit
    >>> from bayesreg.datasets import load_wine_ratings
    >>> wine = load_wine_ratings()
    >>> model = OrdinalLogit(random_state=0).fit(wine[["temp", "contact"]], wine.rating)
    >>> model.predict(wine.loc[[0, 2], ["temp", "contact"]])
    array([2, 3])
    """

    _family_class = OrdinalLogitFamily


@define_estimator
class OrdinalProbit(OrdinalRegression):
    """Ordered probit regression: P(y <= class k) = Phi(cutpoints[k] - eta).

    Here eta = X @ coef, with no intercept, is the mean of a latent normal variable whose sd is 1.
    See :doc:`/ordinal`.

    $sampler

    Parameters
    ----------
    $cutpoints_prior
    $coef_prior
    $terms
    $common

    Attributes
    ----------
    $ordinal_attributes
    $attributes

    Examples
    --------
    >>> import numpy as np
    >>> from bayesreg import OrdinalProbit
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(500, 1))
    >>> y = np.digitize(rng.normal(X[:, 0]), [-1, 2])
    >>> OrdinalProbit(random_state=0).fit(X, y).posterior_.mean("cutpoints").round()
    array([-1.,  2.])
    """

    _family_class = OrdinalProbitFamily
