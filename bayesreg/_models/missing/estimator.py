"""Linear regression with missing values in the outcome, the predictors or both."""

import math
from typing import Any, Self

import numpy as np
from numpy import ndarray
from scipy import sparse
from sklearn.base import RegressorMixin
from sklearn.utils.validation import check_is_fitted
lazy import pandas as pd

from bayesreg._analysis.criteria import Criteria
from bayesreg._analysis.posterior import Posterior
from bayesreg._analysis.predictive import Predictive
from bayesreg._base import predictions, scoring
from bayesreg._base.estimator import BayesianEstimator, FitResult, define_estimator
from bayesreg._families.gaussian import GaussianFamily
from bayesreg._inference.context import SamplerContext
from bayesreg._inputs.arguments import check_count
from bayesreg._inputs.outcomes import check_integer_weights, check_observed
from bayesreg._inputs.vectors import read_numbers
from bayesreg._models.missing.coding import compute_regularized_covariance
from bayesreg._models.missing.covariates import compute_location_scale
from bayesreg._models.missing.predictive import JointModel, MissingDataPredictive
from bayesreg._models.missing.prior_predictive import sample_prior
from bayesreg._models.missing.sampler import MissingDataModel, sample_missing_data
from bayesreg._regression.data import RegressionData, RowInputs
from bayesreg._regression.distributed.prediction import dispatch_dask
from bayesreg._regression.fitting import fit_regression
from bayesreg._regression.model import Features, build_regression_model
from bayesreg._regression.predictive import LinearPredictor, RegressionPredictive
from bayesreg._runtime.limits import check_size
from bayesreg.priors import GaussianPrior, Normal, PositivePrior, WishartPrecision

MAX_COVARIANCE_COLUMNS = 2000  # of a complete X; with more, new rows must be complete too


@define_estimator
class MissingDataRegressor(RegressorMixin, BayesianEstimator):
    """Linear regression with NaN in ``y``, in ``X`` or in both.

    ``y`` is Normal(``intercept + X @ coef``, ``sigma``). The columns of ``X`` that have missing
    values are jointly normal, with means that are linear in the complete columns. Missing values
    are integrated over, not imputed once, and no row is dropped. This assumes
    that they are **missing at random**: whether a value is missing may depend on what is observed
    in its row, but not on the value itself.

    With a complete ``X`` the posterior is that of :class:`BayesianLinearRegression` on the rows
    that have an outcome. Otherwise a Gibbs sampler draws the missing values' part of the
    cross-products for each pattern of missingness, and the parameters given those. DIC and WAIC
    use the density of each observed ``y`` given the observed part of its row.

    Predictions take NaN in any column. One that was complete in ``fit`` is then taken as normal,
    with the mean and covariances that it had there.

    Parameters
    ----------
    fit_intercept : bool, default=True
        Whether ``y`` has an intercept. The incomplete columns always do.
    intercept_prior : Normal, optional
        On the intercept at ``X = 0``.
    coef_prior : Normal or MultivariateNormal, optional
        On the coefficients.
    sigma_prior : a prior on a positive parameter, optional
        On the errors' standard deviation. The defaults for these three are those of
        :class:`BayesianLinearRegression`.
    covariate_prior : WishartPrecision, optional
        On the covariance of the incomplete columns, in their order in ``X``, given the complete
        ones. For q incomplete columns, the default has q + 2 degrees of freedom and follows the
        covariance of their residuals on the complete columns.
    $common

    Attributes
    ----------
    posterior_ : Posterior
        Draws of ``intercept``, ``coef`` (n_features) and ``sigma``.
    $means
    incomplete_ : ndarray of bool, of shape (n_features,)
        Which columns had missing values in ``fit``.
    covariate_posterior_ : Posterior
        Draws of the model of the q incomplete columns given the others: ``intercept`` (q),
        ``coef`` (q, n_features - q) and ``cov`` (q, q). They pair with those of ``posterior_``.
    $attributes

    Examples
    --------
    >>> import numpy as np
    >>> from bayesreg import MissingDataRegressor
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(500, 2))
    >>> y = X @ [2.0, -1.0] + rng.normal(size=500)
    >>> X[:100, 0] = y[80:130] = np.nan
    >>> model = MissingDataRegressor(random_state=0).fit(X, y)
    >>> model.coef_.round().tolist()
    [2.0, -1.0]
    >>> model.predict(X).shape
    (500,)
    >>> model.impute(X, y, n_imputations=5).shape
    (5, 500, 2)
    """

    fit_intercept: bool = True
    intercept_prior: Normal | None = None
    coef_prior: GaussianPrior | None = None
    sigma_prior: PositivePrior | None = None
    covariate_prior: WishartPrecision | None = None

    _allow_nan = True
    predict_interval = dispatch_dask(predictions.predict_interval)
    predict_quantiles = dispatch_dask(predictions.predict_quantiles)
    score = scoring.score

    _sample_prior = sample_prior

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Draw from the posterior.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The predictors, with NaN for missing values. Categorical columns are dummy-coded.
        y : array-like of shape (n_samples,)
            The outcome, with NaN for missing values.
        sample_weight : array-like of shape (n_samples,), optional
            How many times each row counts: an integer where ``X`` has missing values.

        $returns_self
        """
        return self._fit(X, y, sample_weight=sample_weight)

    def _build_model(self, X: Any, y: Any, sample_weight: Any = None, **_: Any) -> MissingDataModel:
        table = self._fit_table(X)
        y = read_numbers(y, "`y`", table.n_rows, table.index, allow_nan=True)
        X, weights = table.values, self._read_fit_weights(table, sample_weight)
        covariate_prior = self._resolve_prior("covariate_prior", WishartPrecision, None)
        if _has_nan(X):
            X = table.to_dense()
            check_integer_weights(weights, np.isnan(X).any(axis=1))
        if weights is None:
            weights = np.ones(len(y))
        elif not weights.all():
            rows = np.flatnonzero(weights)
            X, y, weights = X[rows], y[rows], weights[rows]
        if not (observed := y == y).any():
            raise ValueError("`y` has no observed value: every row of positive weight is NaN.")
        family, features = GaussianFamily(), Features.select(self._columns_, table)
        data = RegressionData.from_inputs(X, y, weights * observed, RowInputs(), family)[0]
        regression, p = build_regression_model(family, data, features, vars(self)), X.shape[1]

        if _has_nan(X):
            check_observed(missing := np.isnan(X), self._columns_.names, "X")
            mask, center = missing.any(axis=0), compute_location_scale(X, weights)[0]
            check_size(2 * p * p * self.n_chains, f"A model of {p:,} columns", "Drop columns.")
        else:
            mask, center = np.zeros(p, bool), weights @ X / weights.sum()
        self._check_posterior_size((p + 2) * (1 + mask.sum()))
        self.incomplete_, self._column_means_, self._complete_cov_ = mask, center, None
        if mask.any() or p <= MAX_COVARIANCE_COLUMNS:
            blocks = self._columns_.find_indicator_blocks(np.flatnonzero(~mask).tolist())
            complete = X[:, ~mask] if mask.any() else X, center[~mask]
            self._complete_cov_ = compute_regularized_covariance(*complete, weights, blocks)
        return MissingDataModel(X, y, weights, mask, center, regression, covariate_prior)

    def _sample(self, model: MissingDataModel, context: SamplerContext) -> FitResult:
        if not model.incomplete.any():
            shape = (context.n_chains, context.n_draws, 0)
            self._store_covariates(np.empty((*shape, 1 + len(model.center))), np.empty((*shape, 0)))
            return fit_regression(model.regression, context, self.criteria, with_checks=False)
        draws, covariate_draws, result, priors = sample_missing_data(model, context)
        self._store_covariates(*covariate_draws)

        def compute_criteria() -> Criteria:
            rows = model.y == model.y
            predictive = self._build_joint_predictive(model.X[rows])
            return predictive.compute_criteria(model.y[rows], model.weights[rows], context)

        posterior = Posterior(draws, {"coef": ("feature",)}, {"feature": self._columns_.names})
        return FitResult(posterior, result, priors, compute_criteria)

    def _store_covariates(self, coef: ndarray, cov: ndarray) -> None:
        """``coef`` applies to a constant and the centred complete columns."""
        center, mask, names = self._column_means_, self.incomplete_, np.array(self._columns_.names)
        intercept = np.tensordot(coef, np.append(1, -center[~mask]), 1) + center[mask]
        columns, features = names[mask].tolist(), names[~mask].tolist()
        draws = {"intercept": intercept, "coef": coef[..., 1:].copy(), "cov": cov}
        dims = {"intercept": ("column",), "coef": ("column", "feature"), "cov": ("column", "other")}
        coords = {"column": columns, "other": columns, "feature": features}
        self.covariate_posterior_ = Posterior(draws, dims, coords)

    def _build_predictive(self, X: Any, **row_inputs: Any) -> Predictive:
        table, posterior = self._read_table(X), self.posterior_
        if _has_nan(table.values):
            return self._build_joint_predictive(table.to_dense())
        linear = LinearPredictor(table.values, *map(posterior.stacked, ("intercept", "coef")))
        return RegressionPredictive.from_posterior(GaussianFamily(), posterior, [linear])

    def _build_joint_predictive(self, X: ndarray) -> MissingDataPredictive:
        columns = self._column_means_, self.incomplete_, self._complete_cov_
        model = JointModel.from_posteriors(self.posterior_, self.covariate_posterior_, *columns)
        return MissingDataPredictive(X, model)

    @dispatch_dask
    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Predict the posterior mean of the outcome, given the observed part of each row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows, with NaN for missing values.
        return_std : bool, default=False
            Whether to return the sd of a new observation too.

        $returns_mean_and_sd
        """
        return self._predict(X, return_std)

    def impute(
        self, X: Any, y: Any = None, *, n_imputations: int | None = None, random_state: Any = None
    ) -> Any:
        """Impute the missing values of ``X``. For those of ``y``, see :meth:`sample_predictive`.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows. They are not changed.
        y : array-like of shape (n_samples,), optional
            Their outcomes, with NaN for those that are missing. Give them if the result will be
            analysed together with them; else it understates how ``y`` depends on ``X``.
        n_imputations : int, optional
            How many random completions to draw, each under another draw of the parameters. By
            default there is one completion, with each value's posterior predictive mean.
        random_state : int, RandomState or Generator, optional
            By default a seeded model repeats its draws, and an unseeded one does not.

        Returns
        -------
        ndarray of shape (n_samples, n_features) or (n_imputations, n_samples, n_features)
            For a pandas ``X``, a DataFrame or a list of them. Categorical columns are dummy-coded.
        """
        check_is_fitted(self)
        table, draws = self._read_table(X), None
        predictive = self._build_joint_predictive(table.to_dense())
        predictive.index = table.index
        y = np.full(table.n_rows, np.nan) if y is None else self._read_y(y, predictive)
        if n_imputations is not None:
            count = check_count(n_imputations, "n_imputations")
            check_size(count * predictive.X.size, "The imputations", "Lower `n_imputations`.")
            draws = np.arange(count) * predictive.n_draws // count
        copies: Any = predictive.impute(y, draws, self._build_rng(random_state, stream=2))
        if table.index is not None:
            columns = self._columns_.names if self._columns_.categories else X.columns
            copies = [pd.DataFrame(copy, table.index, columns) for copy in copies]
        return copies[0] if draws is None else copies


def _has_nan(X: Any) -> bool:
    return math.isnan((X.data if sparse.issparse(X) else X).sum())
