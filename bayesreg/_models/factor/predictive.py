"""Factor scores, reconstructions and log densities of new rows."""

from functools import cached_property, partial

import numpy as np
from numpy import ndarray
from numpy.random import Generator

from bayesreg._analysis.criteria import Criteria, compute_checksum, compute_criteria
from bayesreg._analysis.distribution import LOG_SQRT_2PI, Normal
from bayesreg._analysis.posterior import Posterior
from bayesreg._analysis.predictive import Predictive
from bayesreg._inference.context import SamplerContext
from bayesreg._kernels.lapack import solve_upper
from bayesreg._kernels.simd import factor_filter


def _factorize_covariance(cov: ndarray) -> ndarray:
    """Return F with F @ F.T = ``cov``, for a stack of matrices that may be singular."""
    values, vectors = np.linalg.eigh(cov)
    return vectors * np.sqrt(np.maximum(values, 0))[:, None]


class FactorPredictive(Predictive):
    """A row's outcome is a new measurement of its features, from the same factor scores.

    Its log density is that of the row itself, with the scores integrated out.
    """

    def __init__(self, posterior: Posterior, values: ndarray) -> None:
        self.values, self.center = values, posterior.stacked("mean")
        self.noise_sd, self.loadings = posterior.stacked("noise_sd"), posterior.stacked("loadings")
        super().__init__(len(values), *self.center.shape)
        self.origin = self.center.mean(axis=0)  # subtracted first, to avoid cancellation
        # The filter requires independent factors; oblique ones are `mixing` times those.
        self.mixing, self.orthogonal = None, self.loadings.mT
        if "factor_corr" in posterior:
            self.mixing = _factorize_covariance(posterior.stacked("factor_corr"))
            self.orthogonal = self.orthogonal @ self.mixing
        self.orthogonal = np.ascontiguousarray(self.orthogonal)
        self.filter = factor_filter.FactorFilter(self.center, self.orthogonal, self.noise_sd)

    @cached_property
    def weights(self) -> ndarray:
        weights = self.filter.compute_score_weights()
        return weights if self.mixing is None else weights @ self.mixing.mT

    @cached_property
    def score_factor(self) -> ndarray:
        factor = _factorize_covariance(self.filter.score_cov)
        return factor if self.mixing is None else self.mixing @ factor

    @cached_property
    def offsets(self) -> ndarray:
        """(draw, 1, k): the scores' mean for a row at the origin."""
        return (self.origin - self.center)[:, None] @ self.weights

    def condition_scores(self, rows: slice) -> ndarray:
        """Return the scores' mean under each draw, as (draw, row, k)."""
        return (self.values[rows] - self.origin) @ self.weights + self.offsets

    def compute_score_means(self) -> ndarray:
        return (self.values - self.origin) @ self.weights.mean(axis=0) + self.offsets.mean(axis=0)

    def compute_score_sds(self) -> ndarray:
        within = np.square(self.score_factor).sum(axis=2).mean(axis=0)
        between = self.map_blocks(lambda rows: self.condition_scores(rows).var(axis=0))
        return np.sqrt(within + between)

    def sample_scores(self, rows: slice, rng: Generator) -> ndarray:
        means = self.condition_scores(rows)
        return means + rng.standard_normal(means.shape) @ self.score_factor.mT

    @cached_property
    def outcome_sd(self) -> ndarray:
        common_variance = np.square(self.score_factor.mT @ self.loadings).sum(axis=1)
        return np.sqrt(common_variance + self.noise_sd**2)[:, None]

    def get_distribution(self, rows: slice) -> Normal:
        loc = self.center[:, None] + self.condition_scores(rows) @ self.loadings
        return Normal(loc, self.outcome_sd)

    def mean(self) -> ndarray:
        projection = np.tensordot(self.weights, self.loadings, ([0, 2], [0, 1])) / self.n_draws
        shift = (self.offsets @ self.loadings).mean(axis=0)
        return (self.values - self.origin) @ projection + shift + self.origin

    def sample(self, rng: Generator) -> ndarray:
        def sample_block(rows: slice) -> ndarray:
            common = self.center[:, None] + self.sample_scores(rows, rng) @ self.loadings
            return Normal(common, self.noise_sd[:, None]).sample(rng)

        return self.collect_draws(sample_block, threads=False)

    def log_density(self, y: ndarray, rows: slice) -> ndarray:
        return self.filter.log_densities(self.values[rows])


def compute_factor_criteria(
    posterior: Posterior, X: ndarray, weights: ndarray | None, context: SamplerContext
) -> Criteria:
    """The point estimate is the posterior mean of the features' mean and covariance."""
    checksum, indices = compute_checksum(X, weights), None
    if weights is not None and not weights.all():
        indices = np.flatnonzero(weights)
        X, weights = X[indices], weights[indices]
    predictive, p = FactorPredictive(posterior, X), X.shape[1]
    stacked, noise_sd = predictive.orthogonal.mT.reshape(-1, p), predictive.noise_sd
    noise = np.einsum("dj,dj->j", noise_sd, noise_sd)
    factor = np.linalg.cholesky((stacked.T @ stacked + np.diag(noise)) / predictive.n_draws)
    whitened = solve_upper(factor.T, (X - predictive.origin).T, transposed=True)
    constant = np.log(factor.diagonal()).sum() + p * LOG_SQRT_2PI
    at_mean = -0.5 * np.einsum("ji,ji->i", whitened, whitened) - constant
    log_density = partial(predictive.log_density, X)
    return compute_criteria(
        log_density, at_mean, context, checksum=checksum, weights=weights, row_indices=indices
    )
