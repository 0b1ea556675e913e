"""Seemingly unrelated regressions."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy import ndarray
from sklearn.base import RegressorMixin
from sklearn.utils import Tags

from bayesreg._analysis.posterior import Posterior
from bayesreg._analysis.predictive import Predictive
from bayesreg._base.estimator import BayesianEstimator, FitResult, define_estimator
from bayesreg._base.scoring import compute_observed_r2
from bayesreg._inference.context import SamplerContext
from bayesreg._inputs.arguments import check_prior
from bayesreg._inputs.outcomes import check_integer_weights, check_observed, read_outcomes
from bayesreg._models.sur.predictive import SurPredictive
from bayesreg._models.sur.prior_predictive import sample_prior
from bayesreg._models.sur.sampler import SurModel, sample_sur
from bayesreg._regression.auxiliary import compute_mean_and_sd
from bayesreg._regression.predictor import PredictorSpec
from bayesreg._runtime.limits import check_size
from bayesreg.priors import GaussianPrior, MultivariateNormal, Normal, WishartPrecision


@define_estimator
class SUR(RegressorMixin, BayesianEstimator):
    """Seemingly unrelated regressions: several outcomes whose errors are correlated.

    Outcome k is ``intercept[k] + X[:, equations[k]] @ coef[k, equations[k]] + e[k]``, and each
    row's errors ``e`` are Normal(0, ``cov``). A NaN in one outcome is integrated over, and the
    row's other outcomes still count; this assumes that it is missing at random. For DIC and WAIC,
    a row's observed outcomes are one observation.

    A Gibbs sampler draws all the coefficients together, then ``cov``. It works on cross-products,
    so a sweep's cost does not grow with the rows.

    Parameters
    ----------
    equations : list of lists or dict, optional
        The columns of ``X`` in each outcome's equation, by label or position: a list in the order
        of the outcomes, or a dict by outcome. By default every equation has every column.
    fit_intercept : bool, default=True
        Whether the equations have intercepts.
    intercept_prior : Normal, optional
        On the intercepts at ``X = 0``. Its arguments broadcast over the outcomes.
    coef_prior : Normal or MultivariateNormal, optional
        On each equation's coefficients, independently. It covers all the columns of ``X``, and an
        equation takes the part for its own. A ``Normal``'s arguments may also have the shape
        (n_outcomes, n_features). By default, for this and the intercepts, each equation has the
        priors that :class:`BayesianLinearRegression` would give it, and ``priors_`` has them by
        outcome.
    cov_prior : WishartPrecision, optional
        On ``cov``. The default has n_outcomes + 2 degrees of freedom and follows the
        covariance of a pilot fit's residuals; see :doc:`/systems`.
    $common

    Attributes
    ----------
    posterior_ : Posterior
        Draws of ``intercept`` (n_outcomes), ``coef`` (n_outcomes, n_features), which is zero
        outside an equation, and ``cov`` (n_outcomes, n_outcomes).
    intercept_, coef_, cov_ : ndarray
        Their posterior means.
    targets_ : list
        The outcomes' labels: those of ``y``'s columns, or ``y0``, ``y1``, ...
    equations_ : ndarray of bool, of shape (n_outcomes, n_features)
        Which columns are in each equation.
    $attributes

    Examples
    --------
    >>> import numpy as np
    >>> from bayesreg import SUR
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(500, 2))
    >>> Y = X * [2.0, -1.0] + rng.multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], 500)
    >>> Y[:50, 0] = np.nan
    >>> model = SUR(equations=[[0], [1]], random_state=0).fit(X, Y)
    >>> model.coef_.round().tolist()
    [[2.0, 0.0], [0.0, -1.0]]
    >>> model.predict_interval(X[:5]).shape
    (5, 2, 2)
    """

    equations: Any = None
    fit_intercept: bool = True
    intercept_prior: Normal | None = None
    coef_prior: GaussianPrior | None = None
    cov_prior: WishartPrecision | None = None

    _sample_prior = sample_prior

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Draw from the posterior.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The columns of all the equations.
        y : array-like of shape (n_samples, n_outcomes) or (n_samples,)
            The outcomes, with NaN for those that are missing.
        sample_weight : array-like of shape (n_samples,), optional
            How many times each row counts: an integer where some outcomes are missing.

        $returns_self
        """
        return self._fit(X, y, sample_weight=sample_weight)

    def _build_model(self, X: Any, y: Any, sample_weight: Any = None, **_: Any) -> SurModel:
        table = self._fit_table(X)
        Y, labels, self._y_is_vector_ = read_outcomes(y, table.n_rows, table.index)
        self._y_has_labels_ = labels is not None
        self.targets_ = labels or [f"y{k}" for k in range(Y.shape[1])]
        weights = self._read_fit_weights(table, sample_weight)
        self.equations_ = mask = self._read_equations()
        self._check_posterior_size(mask.size + len(mask) * (len(mask) + 1))
        width = int(mask.sum()) + 2 * len(mask)
        size, subject = max(table.n_rows, width * self.n_chains), f"{mask.sum():,} coefficients"
        check_size(width * size, f"A system of {subject}", "Give each equation fewer columns.")

        X, missing = table.to_dense(), np.isnan(Y)
        weights = np.ones(len(Y)) if weights is None else weights
        included = ~missing.all(axis=1) & (weights > 0)
        check_observed(missing[included], self.targets_, "y")
        check_integer_weights(weights, missing.any(axis=1) & included)
        if not included.all():
            X, Y, weights = X[included], Y[included], weights[included]

        specs, eps = [], np.broadcast_to(table.eps, X.shape[1])
        for columns, y, priors in zip(mask, Y.T, self._split_priors(), strict=True):
            mean, sd = compute_mean_and_sd(y[y == y], weights[y == y])
            blocks = self._columns_.find_indicator_blocks(np.flatnonzero(columns).tolist())
            spec = PredictorSpec(bool(self.fit_intercept), *priors, np.array([mean]), sd, blocks)
            specs.append(replace(spec, eps=eps[columns], shift=mean * spec.has_intercept))
        cov_prior = self._resolve_prior("cov_prior", WishartPrecision, None)
        return SurModel(X, Y, weights, mask, specs, cov_prior)

    def _sample(self, model: SurModel, context: SamplerContext) -> FitResult:
        draws, result, priors = sample_sur(model, self.targets_, context)
        priors |= {name: prior for name in priors if (prior := vars(self).get(name)) is not None}
        dims = {"intercept": ("target",), "coef": ("target", "feature"), "cov": ("target", "other")}
        coords = {"target": self.targets_, "other": self.targets_, "feature": self._columns_.names}
        posterior = Posterior(draws, dims, coords)
        self.cov_ = posterior.mean("cov")
        predictive = SurPredictive(model.X, posterior, self.equations_, self._y_is_vector_)
        criteria = partial(predictive.compute_criteria, model.Y, model.weights, context)
        return FitResult(posterior, result, priors, criteria)

    @property
    def _full_coding_count(self) -> float:
        return 1 if self.equations is None else math.inf

    def _read_equations(self) -> ndarray:
        equations, targets = self.equations, self.targets_
        mask = np.zeros((len(targets), len(self._columns_.names)), bool)
        if equations is None:
            equations = [None] * len(targets)
        elif isinstance(equations, Mapping):
            by_index = {self._get_target_index(key): value for key, value in equations.items()}
            if len(by_index) < max(len(equations), len(targets)):
                raise ValueError(
                    f"`equations` must have one entry for each of the outcomes {targets}; got "
                    f"entries for {list(equations)}."
                )
            equations = [by_index[k] for k in range(len(targets))]
        elif isinstance(equations, str) or not isinstance(equations, Sequence | ndarray):
            raise TypeError(
                "`equations` must be a list of column lists, or a dict of them by outcome; got "
                f"{equations!r}."
            )
        if len(equations) != len(targets):
            raise ValueError(
                f"`equations` has {len(equations)} entries, but `y` has {len(targets)} outcome(s). "
                "Give one list of columns for each outcome."
            )
        for target, row, columns in zip(targets, mask, equations, strict=True):
            row[self._columns_.select(columns, "equations", self.fit_intercept)] = True
            if not self.fit_intercept and not row.any():
                raise ValueError(
                    f"`equations` gives {target!r} no columns and no intercept. Add a column."
                )
        return mask

    def _get_target_index(self, key: Any) -> int:
        if key in self.targets_:
            return self.targets_.index(key)
        if isinstance(key, Integral) and 0 <= int(key) < len(self.targets_):
            return int(key)
        raise ValueError(f"`equations` names the outcome {key!r}, but `y` has {self.targets_}.")

    def _split_priors(self) -> Iterator[tuple[Any, Any]]:
        """Return each equation's part of ``intercept_prior`` and ``coef_prior``, or None."""
        mask = self.equations_
        intercepts: Iterable[Any] = [None] * len(mask)
        coefs: Iterable[Any] = [None] * len(mask)
        if self.intercept_prior is not None and self.fit_intercept:
            prior: Normal = check_prior(self.intercept_prior, "intercept_prior", Normal)
            loc, scale = prior._get_mean_and_factor(len(mask), "intercept_prior")
            intercepts = map(Normal, loc, scale, strict=True)
        if isinstance(self.coef_prior, Normal):
            loc = self.coef_prior._read_array("loc", mask.shape, "coef_prior")
            scale = self.coef_prior._read_array("scale", mask.shape, "coef_prior", positive=True)
            coefs = [Normal(loc[k, row], scale[k, row]) for k, row in enumerate(mask)]
        elif self.coef_prior is not None:
            joint: GaussianPrior = check_prior(self.coef_prior, "coef_prior", GaussianPrior)
            mean, factor = joint._get_mean_and_factor(mask.shape[1], "coef_prior")
            coefs = [MultivariateNormal(mean[row], factor[row] @ factor[row].T) for row in mask]
        return zip(intercepts, coefs, strict=True)

    def _build_predictive(self, X: Any, **row_inputs: Any) -> SurPredictive:
        X = self._read_table(X).to_dense()
        return SurPredictive(X, self.posterior_, self.equations_, self._y_is_vector_)

    def _read_y(self, y: Any, predictive: Predictive) -> ndarray:
        Y, labels, is_vector = read_outcomes(y, predictive.n_rows, predictive.index)
        compare_labels = self._y_has_labels_ and labels is not None and not is_vector
        if Y.shape[1] != len(self.targets_) or (compare_labels and labels != self.targets_):
            raise ValueError(
                f"`y` must have the outcomes {self.targets_}, in that order, as in `fit`; got "
                f"{labels or f'{Y.shape[1]} column(s)'}."
            )
        return Y

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Return the posterior predictive mean of each outcome.

        $parameters_X
        return_std : bool, default=False
            Whether to return the standard deviations of new observations too.

        Returns
        -------
        ndarray of shape (n_samples, n_outcomes), or a pair of them
            After a fit to a vector ``y``, there is no axis for the outcomes.
        """
        return self._predict(X, return_std)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the mean of the outcomes' R², each over the rows where it is observed.

        $parameters_X
        y : array-like of shape (n_samples, n_outcomes)
            Their outcomes, with NaN for those that are missing.
        $sample_weight

        $returns_r2
        """
        predictive, Y = self._read_observations(X, y, {})
        return compute_observed_r2(Y, predictive, sample_weight)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
