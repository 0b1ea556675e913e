"""Predictions and imputations for rows whose predictors may be missing."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy import ndarray
from numpy.random import Generator

from bayesreg._analysis.criteria import Criteria, compute_checksum, compute_criteria
from bayesreg._analysis.distribution import Normal
from bayesreg._analysis.posterior import Posterior
from bayesreg._analysis.predictive import Predictive
from bayesreg._families.gaussian import GaussianFamily
from bayesreg._inference.context import SamplerContext
from bayesreg._kernels.missing_patterns import compute_missing_covariances, marginalize_regression
from bayesreg._models.multivariate.missing_patterns import group_by_pattern
from bayesreg._regression.criteria import compute_regression_criteria
from bayesreg._regression.data import Chunks, RegressionData
from bayesreg._regression.likelihood import Likelihood
from bayesreg._runtime.limits import check_size


@dataclass(frozen=True)
class JointModel:
    """Draws of the model of y given x, and of the ``incomplete`` columns of x given the others.

    All coefficients apply to x - ``center``. The complete columns have the fixed covariance
    ``complete_cov``, which is used only if one of them is missing in a new row.
    """

    center: ndarray
    coef: ndarray  # (draw, 1 + column)
    sigma: ndarray
    incomplete: ndarray  # a mask
    covariate_coef: ndarray  # (draw, incomplete, 1 + complete)
    cov: ndarray
    complete_cov: ndarray | None

    @classmethod
    def from_posteriors(
        cls, outcome: Posterior, covariates: Posterior, center: ndarray, mask: ndarray, cov: Any
    ) -> JointModel:
        """``mask`` marks the incomplete columns, and ``cov`` is that of the complete ones."""
        intercept, coef, sigma = map(outcome.stacked, ("intercept", "coef", "sigma"))
        coef, sigma = np.column_stack([intercept + coef @ center, coef]), sigma.copy()
        means, effects, residual_cov = map(covariates.stacked, ("intercept", "coef", "cov"))
        means = means - center[mask] + np.tensordot(effects, center[~mask], 1)
        return cls(center, coef, sigma, mask, np.dstack([means, effects]), residual_cov, cov)

    def average_draws(self) -> JointModel:
        """Return the model whose only draw is the posterior mean."""
        names = ("coef", "sigma", "covariate_coef", "cov")
        ones = np.full((1, len(self.sigma)), 1 / len(self.sigma))
        means: dict[str, Any] = {name: np.tensordot(ones, vars(self)[name], 1) for name in names}
        return replace(self, **means)

    def compute_precision(self, newly_missing: ndarray) -> ndarray:
        """Return the joint precision's rows for the ``newly_missing``, then incomplete columns."""
        n_draws, n_incomplete = self.cov.shape[:2]
        new = newly_missing[~self.incomplete]
        order, n_new = np.argsort(new, kind="stable"), np.count_nonzero(new)
        shape = (n_draws, n_new + n_incomplete, self.coef.shape[1])
        check_size(np.prod(shape), "The model of the missing columns", "Lower `n_draws`.")
        out = np.zeros(shape)
        if n_incomplete:
            inverse = compute_missing_covariances(self.cov, np.arange(n_incomplete))
            covariate_coef = self.covariate_coef[..., np.append(0, 1 + order)]
            out[:, n_new:, -n_incomplete:] = inverse
            out[:, n_new:, :-n_incomplete] = -(inverse @ covariate_coef)
            if n_new:
                out[:, :n_new] = -(covariate_coef[..., -n_new:].mT @ out[:, n_new:])
        if n_new:
            if self.complete_cov is None:
                raise ValueError(
                    f"`X`'s column {newly_missing.argmax()} has NaN, but had none in `fit`, where "
                    "there were too many columns to keep their covariance. Impute it first."
                )
            sd = np.sqrt(self.complete_cov.diagonal())
            indicators = np.eye(len(sd))[:, new] / sd[new]
            rows = np.linalg.solve(self.complete_cov / sd / sd[:, None], indicators).T / sd
            out[:, :n_new, 1 : 1 + len(sd)] += rows[:, order]
        return out


class MissingDataPredictive(Predictive):
    """The outcomes of rows ``X``, with their missing entries integrated out."""

    def __init__(self, X: ndarray, model: JointModel) -> None:
        super().__init__(len(X), len(model.sigma))
        is_missing = np.isnan(X)
        self.model, self.X = model, X
        self.newly_missing = is_missing.any(axis=0) & ~model.incomplete
        # The complete columns, then the newly missing ones, then the incomplete ones.
        self.order = np.argsort(self.newly_missing + 2 * model.incomplete, kind="stable")
        self.n_complete = np.count_nonzero(~(self.newly_missing | model.incomplete))
        self.is_missing = is_missing[:, self.order[self.n_complete :]]
        self.coef = model.coef.take(np.append(0, 1 + self.order), axis=1)

    @cached_property
    def precision(self) -> ndarray:
        return self.model.compute_precision(self.newly_missing)

    def build_design(self, rows: slice | ndarray) -> ndarray:
        """Return a constant and the centred, ordered columns, with zero for NaN."""
        centered = (self.X[rows] - self.model.center)[:, self.order]
        centered[np.isnan(centered)] = 0
        return np.column_stack([np.ones(len(centered)), centered])

    def marginalize_patterns(self, rows: slice) -> Iterator[tuple[ndarray, ndarray, ndarray]]:
        """Yield each missingness pattern's indices in ``rows``, and its coef and sigma draws."""
        is_missing, coef, sigma = self.is_missing[rows], self.coef, self.model.sigma
        if len(complete := np.flatnonzero(~is_missing.any(axis=1))):
            yield complete, coef, sigma
        for missing, group in group_by_pattern(is_missing):
            yield group, *marginalize_regression(self.precision, missing, coef, sigma)

    def get_distribution(self, rows: slice) -> Normal:
        design = self.build_design(rows)
        loc, scale = np.empty((2, self.n_draws, len(design)))
        for group, coef, sigma in self.marginalize_patterns(rows):
            loc[:, group], scale[:, group] = coef @ design[group].T, sigma[:, None]
        return Normal(loc, scale)

    def log_density(self, y: ndarray, rows: slice) -> ndarray:
        return self.get_distribution(rows).log_density(y[rows])

    def mean(self) -> ndarray:
        design, out = self.build_design(slice(None)), np.empty(self.n_rows)
        for group, coef, _ in self.marginalize_patterns(slice(None)):
            out[group] = design[group] @ coef.mean(axis=0)
        return out

    def compute_criteria(self, y: ndarray, weights: ndarray, context: SamplerContext) -> Criteria:
        """For training rows with an outcome. Each pattern's rows follow a plain linear model."""
        design, moments = self.build_design(slice(None)), np.empty((3, self.n_rows))
        for group, coef, sigma in self.marginalize_patterns(slice(None)):
            data = RegressionData(design[group], y[group], np.zeros(len(group)), weights[group])
            chunks = Chunks.split(replace(data, designs=(data.X.T.copy(),)), context)
            likelihood = Likelihood(GaussianFamily(), chunks, len(group))
            draws = np.column_stack([coef, np.log(sigma)])
            part = compute_regression_criteria(likelihood, draws, 0, None)
            moments[:, group] = part.lppd, part.mean, part.variance
        plug_in = MissingDataPredictive(self.X, self.model.average_draws())
        at_mean = plug_in.log_density(y, slice(None))[0]
        frequencies = None if (weights == 1).all() else weights
        log_density, checksum = partial(self.log_density, y), compute_checksum(y, frequencies)
        return compute_criteria(
            log_density, at_mean, context, checksum=checksum, weights=frequencies, moments=moments
        )

    def impute(self, y: ndarray, draws: ndarray | None, rng: Generator) -> ndarray:
        """Return imputed copies (copy, row, column) of ``X``, given ``y`` where it is observed.

        There is one random copy for each index in ``draws`` or, for None, one with the means.
        """
        out = np.repeat(self.X[None], 1 if draws is None else len(draws), axis=0)
        if not self.is_missing.any():
            return out
        index, candidates = slice(None) if draws is None else draws, self.order[self.n_complete :]
        marginal = np.pad(self.precision[index], ((0, 0), (0, 0), (1, 0)))  # without y
        residual = np.insert(self.coef[index], 0, -1, axis=1) / self.model.sigma[index, None]
        for has_y in (False, True):
            rows = np.flatnonzero(((y == y) == has_y) & self.is_missing.any(axis=1))
            precision = marginal
            if has_y and len(rows):
                precision = marginal + residual[:, 2 + self.n_complete :, None] * residual[:, None]
            design = np.column_stack([np.nan_to_num(y[rows]), self.build_design(rows)])
            for missing, group in group_by_pattern(self.is_missing[rows]):
                cov, columns = compute_missing_covariances(precision, missing), candidates[missing]
                if draws is None:
                    mean_coef = np.tensordot(precision[:, missing], cov, ((0, 1), (0, 1)))
                    values = design[group] @ mean_coef / -len(cov)
                else:
                    noise = rng.standard_normal((len(cov), len(group), len(missing)))
                    values = noise @ np.linalg.cholesky(cov).mT
                    values -= design[group] @ (precision[:, missing].mT @ cov)
                out[:, rows[group, None], columns] = values + self.model.center[columns]
        return out
