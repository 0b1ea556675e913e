"""Factor analysis."""

import math
from functools import partial
from typing import Any, Self

import numpy as np
from numpy import ndarray
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted
lazy import pandas as pd

from bayesreg._analysis.posterior import Posterior
from bayesreg._analysis.predictive import Predictive
from bayesreg._base.estimator import BayesianEstimator, FitResult, define_estimator
from bayesreg._inference.context import SamplerContext
from bayesreg._inputs.arguments import check_choice, check_count
from bayesreg._models.factor.component_count import maximize_likelihood, select_component_count
from bayesreg._models.factor.predictive import FactorPredictive, compute_factor_criteria
from bayesreg._models.factor.prior_predictive import sample_prior
from bayesreg._models.factor.sampler import FactorModel, compute_moments, sample_factors
from bayesreg._runtime.limits import check_factorization_size
from bayesreg.priors import Exponential, Normal, PositivePrior


@define_estimator
class FactorAnalysis(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BayesianEstimator):
    """Bayesian factor analysis.

    A row is ``mean + f @ loadings + e``, with independent standard normal scores ``f`` and noise
    ``e ~ Normal(0, noise_sd)``. The sampler works from the data's cross-products with the scores
    integrated out, and expands the parameters to move all loadings at once. The draws are then
    aligned in rotation, sign and order, so that the loadings' summaries are interpretable.
    DIC, WAIC and BIC use each row's marginal likelihood.

    Parameters
    ----------
    n_components : int, optional
        The number of factors, at most the number of columns. By default it is chosen by BIC,
        from 1 up to the most that the columns identify: see ``n_components_evidence_``.
    rotation : {"varimax", "promax", None}, default="varimax"
        "varimax" keeps the factors independent and gives each few large loadings. "promax" lets
        them correlate. None gives the principal axes. All are taken on standardised columns.
    mean_prior : Normal, optional
        By default centred on each column's mean, with five times its sd.
    loadings_prior : Normal, optional
        On all (n_components, n_features) unrotated loadings, with no constraint. By default
        centred on zero, with each column's sd over the square root of ``n_components``.
    noise_sd_prior : prior on a positive parameter, optional
        By default exponential, with each column's sd as its mean.
    $common

    Attributes
    ----------
    posterior_ : Posterior
        Draws of ``mean`` (n_features), ``loadings`` (n_components, n_features) and ``noise_sd``
        (n_features); with "promax" also ``factor_corr`` (n_components, n_components).
    n_components_ : int
        The number of factors.
    components_ : ndarray of shape (n_components, n_features)
        The posterior mean of the loadings.
    mean_, noise_variance_ : ndarray of shape (n_features,)
        Posterior means.
    priors_ : dict
        The priors that were used.
    sampler_info_ : dict
        The sampler, the thinning and the worst diagnostics.

    Notes
    -----
    Each column is assumed to have a measurement error of 1e-6 times its sd. That keeps the
    posterior proper for duplicate or constant columns.

    Examples
    --------
    >>> import numpy as np
    >>> from bayesreg import FactorAnalysis
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(rng.normal(size=(300, 2)).repeat(4, axis=1), 0.6)
    >>> model = FactorAnalysis(random_state=0).fit(X)
    >>> model.n_components_
    2
    >>> scores, sd = model.transform(X, return_std=True)
    >>> scores.shape
    (300, 2)
    """

    n_components: int | None = None
    rotation: str | None = "varimax"
    mean_prior: Normal | None = None
    loadings_prior: Normal | None = None
    noise_sd_prior: PositivePrior | None = None

    _has_linear_predictor = False
    _ordinal_coding = True

    _sample_prior = sample_prior

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Draw from the posterior.

        $parameters_X
        y : None
            Ignored.
        $sample_weight

        $returns_self
        """
        return self._fit(X, y, sample_weight=sample_weight)

    def _build_model(self, X: Any, y: Any, sample_weight: Any = None, **_: Any) -> FactorModel:
        check_choice(self.rotation, "rotation", ("varimax", "promax", None))
        table = self._fit_table(X)
        if not (p := table.values.shape[1]):
            raise ValueError("`X` has no column left after coding its categories. Add columns.")
        check_factorization_size(p, p)
        X, weights = table.to_dense(), self._read_fit_weights(table, sample_weight)
        n, center, scale, correlation = compute_moments(X, weights)
        if self.n_components is None:
            self._check_posterior_size(3 * p)
            start, self._evidence_ = select_component_count(correlation, n, scale)
        elif check_count(self.n_components, "n_components") <= p:
            self._check_posterior_size(p * (self.n_components + 2))
            start = maximize_likelihood(correlation, n, int(self.n_components))
        else:
            raise ValueError(
                f"`n_components` is {self.n_components}, but `X` has only {p} feature(s). Lower "
                "it, or use None to select it from the data."
            )
        self.n_components_ = k = start.loadings.shape[1]
        self._check_posterior_size(p * (k + 2))
        defaults = {
            "mean_prior": (Normal, Normal(center, 5 * scale)),
            "loadings_prior": (Normal, Normal(0.0, scale / math.sqrt(k))),
            "noise_sd_prior": (PositivePrior, Exponential(scale)),
        }
        priors = {name: self._resolve_prior(name, *default) for name, default in defaults.items()}
        return FactorModel(X, weights, n, center, scale, correlation, start, priors)

    def _sample(self, model: FactorModel, context: SamplerContext) -> FitResult:
        draws, result = sample_factors(model, self.rotation, context)
        dims = {
            "mean": ("feature",),
            "loadings": ("component", "feature"),
            "noise_sd": ("feature",),
            "factor_corr": ("component", "other_component"),
        }
        posterior = Posterior(draws, dims, {"feature": self._columns_.names})
        self.components_, self.mean_ = posterior.mean("loadings"), posterior.mean("mean")
        self.noise_variance_ = np.square(posterior.stacked("noise_sd")).mean(axis=0)
        criteria = partial(compute_factor_criteria, posterior, model.X, model.weights, context)
        return FitResult(posterior, result, model.priors, criteria)

    @property
    def n_components_evidence_(self) -> pd.DataFrame:
        """For each number of factors tried: the maximum log-likelihood, BIC and its probability."""
        check_is_fitted(self)
        if not hasattr(self, "_evidence_"):
            raise AttributeError("`n_components` was given. Fit with None to compare counts.")
        return pd.DataFrame(self._evidence_).rename_axis("n_components")

    @property
    def _n_features_out(self) -> int:
        return self.n_components_

    def _build_predictive(self, X: Any, **row_inputs: Any) -> FactorPredictive:
        return FactorPredictive(self.posterior_, self._read_table(X).to_dense())

    def _read_observations(
        self, X: Any, y: Any, row_inputs: dict[str, Any]
    ) -> tuple[Predictive, ndarray]:
        predictive: Any = self._prepare_predictive(X, row_inputs)
        return predictive, predictive.values

    def transform(self, X: Any, return_std: bool = False) -> Any:
        """Return the posterior means of the rows' factor scores.

        $parameters_X
        return_std : bool, default=False
            Whether to return the scores' posterior sds too, which count both the noise in a row
            and the uncertainty about the parameters.

        Returns
        -------
        ndarray of shape (n_samples, n_components), or a pair of them
            The means, or the means and the sds.
        """
        predictive: Any = self._prepare_predictive(X, {})
        means = predictive.compute_score_means()
        return (means, predictive.compute_score_sds()) if return_std else means

    def sample_scores(self, X: Any, *, random_state: Any = None) -> ndarray:
        """Draw the rows' factor scores from their posterior.

        $parameters_X
        random_state : int, RandomState or Generator, optional
            By default a seeded model repeats its draws, and an unseeded one does not.

        Returns
        -------
        ndarray of shape (n_chains, n_draws, n_samples, n_components)
            One set of scores for each draw and row.
        """
        predictive: Any = self._prepare_predictive(X, {})
        rng = self._build_rng(random_state, stream=0)
        sample_block = partial(predictive.sample_scores, rng=rng)
        return self._split_chains(predictive.collect_draws(sample_block, threads=False))

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Reconstruct the rows from their factors, averaged over the posterior.

        $parameters_X
        return_std : bool, default=False
            Whether to return also the sd of a new measurement with the same factor scores.

        Returns
        -------
        ndarray of shape (n_samples, n_features), or a pair of them
            The reconstruction, or that and the sds.
        """
        return self._predict(X, return_std)

    def score_samples(self, X: Any) -> ndarray:
        """Return each row's log posterior predictive density.

        $parameters_X

        Returns
        -------
        ndarray of shape (n_samples,)
            The log densities, with the scores integrated out.
        """
        predictive: Any = self._prepare_predictive(X, {})
        return predictive.compute_log_predictive(predictive.values)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return the mean of :meth:`score_samples`.

        $parameters_X
        y : None
            Ignored.
        $sample_weight

        Returns
        -------
        float
            The mean log predictive density.
        """
        predictive: Any = self._prepare_predictive(X, {})
        weights = self._read_normalized_weights(predictive, sample_weight)
        return float(predictive.compute_log_predictive(predictive.values) @ weights)
