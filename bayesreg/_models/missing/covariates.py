"""The regression of the incomplete columns on the complete ones: a pilot fit, and its priors."""

from dataclasses import dataclass, replace

import numpy as np
from numpy import ndarray

from bayesreg._kernels.lapack import factorize_qr
from bayesreg._models.missing.coding import Swaps, swap_references
from bayesreg._models.multivariate import covariance
from bayesreg.priors import WishartPrecision

MIN_RELATIVE_SD = 1e-6  # over an incomplete column's sd, if the complete columns determine it
MIN_SINGULAR_VALUE = 1e-5  # in sds; a smaller one may be the rounding error of collinear columns
MIN_LEAST_SQUARES_ROWS = 10  # per complete column
MAX_SD_RATIO, MIN_RESIDUAL_DF = 0.3, 2.5  # to prefer least squares to a ridge with fewer rows


def compute_location_scale(X: ndarray, weights: ndarray) -> tuple[ndarray, ndarray]:
    """Return each column's observed mean and sd. A constant column's scale is its magnitude."""
    observed = X == X
    first, counts = X[observed.argmax(axis=0), np.arange(X.shape[1])], weights @ observed
    shifted = np.where(observed, X - first, 0)
    shift = weights @ shifted / counts
    center, sd = first + shift, np.sqrt(weights @ ((shifted - shift) * observed) ** 2 / counts)
    return center, np.where(sd > 2.0**-50 * np.abs(center), sd, np.abs(center) + (center == 0))


def _compute_prior_weight(size: int, n_rows: float) -> float:
    return max(1, (size - 1) ** 2 / n_rows)


def _fit_pilot_regression(
    column: ndarray, scale: float, z: ndarray, weights: ndarray, precisions: ndarray
) -> tuple[ndarray, float, bool]:
    """Return the coefficients, the residual sd, and whether a ridge replaced least squares."""
    counts = weights * (column == column)
    values, weighted, n_observed = np.where(counts > 0, column, 0), z.T * counts, counts.sum()
    gram = weighted @ z

    def fit_ridge(penalty: float) -> tuple[ndarray, float, float]:
        inverse = np.linalg.inv(gram + np.diag(penalty / precisions))
        coef, df = inverse @ (weighted @ values), float(np.vdot(inverse, gram))
        if n_observed - df <= 1:
            return coef, scale, df
        squares = counts @ (values - z @ coef) ** 2
        return coef, max(np.sqrt(squares / (n_observed - df)), MIN_RELATIVE_SD * scale), df

    coef, sd, df = fit_ridge(1e-12 * weights.sum())
    if n_observed >= MIN_LEAST_SQUARES_ROWS * len(precisions):
        return coef, sd, False
    ridge_coef, ridge_sd, _ = fit_ridge(_compute_prior_weight(len(precisions), weights.sum()))
    if sd < MAX_SD_RATIO * ridge_sd:  # but repeated rows can be fitted exactly by chance
        distinct = np.unique(np.column_stack([z, values / scale])[counts > 0].round(9), axis=0)
        if len(distinct) > df + MIN_RESIDUAL_DF:
            return coef, sd, False
    return ridge_coef, ridge_sd, True


@dataclass(frozen=True)
class CovariateBasis:
    """The centred columns as (1, complete) @ basis = z and incomplete = z @ pilot + sd * x.

    The coefficients of each incomplete column on the standardised complete ones have a normal prior
    around a pilot regression, worth ``max(1, columns² / rows)`` rows. In the basis, that prior's
    precision and the data's add up to the identity.
    """

    z: ndarray
    x: ndarray  # with NaN
    basis: ndarray
    pilot: ndarray
    sd: ndarray
    cov: ndarray  # the pilot's, of x
    default_prior: WishartPrecision

    @classmethod
    def from_data(cls, X: ndarray, mask: ndarray, weights: ndarray, swaps: Swaps) -> CovariateBasis:
        """``mask`` marks the incomplete columns. The priors are defined after the ``swaps``."""
        X = swap_references(X, swaps, total=1)
        center, scales = compute_location_scale(X, weights)
        n_rows, size, centered = weights.sum(), 1 + int(np.count_nonzero(~mask)), X - center
        design, incomplete = np.ones((len(X), size), order="F"), centered[:, mask]
        design[:, 1:] = centered[:, ~mask]
        # Bound the scale below by the range, or a rare indicator's coefficient is unregularised.
        column_scales = np.maximum(np.append(1, scales[~mask]), np.abs(design).max(axis=0) / 3)
        design /= column_scales
        _, singular, directions = np.linalg.svd(factorize_qr(design * np.sqrt(weights)[:, None]))
        prior_weight = _compute_prior_weight(size, n_rows)
        precisions = np.full(size, prior_weight, float)
        precisions[: len(singular)] += singular**2
        basis = directions.T / np.sqrt(precisions)
        z, count = design @ basis, incomplete.shape[1]

        pilot, sd, is_ridge = np.empty((size, count)), np.empty(count), np.empty(count, bool)
        for k, column in enumerate(zip(incomplete.T, scales[mask], strict=True)):
            pilot[:, k], sd[k], is_ridge[k] = _fit_pilot_regression(*column, z, weights, precisions)
        rows, values = z, incomplete
        if (weights @ (values == values)).max() < 2 * (size + count + 1):
            ridge = np.diag(np.sqrt(prior_weight / precisions))  # as pseudo-observations
            rows, values = np.vstack([z, ridge]), np.vstack([values, ridge @ pilot * ~is_ridge])
            weights = np.append(weights, np.ones(size))
        is_identified = weights @ rows**2 * precisions > MIN_SINGULAR_VALUE**2 * n_rows
        residuals = (values - rows @ pilot) / sd
        step, cov = covariance.estimate_pilot_covariance(residuals, rows[:, is_identified], weights)
        pilot[is_identified] += step * sd
        # Centring the coefficients' prior on the pilot biases the covariance down by its df.
        pilot_df = np.sum(1 - prior_weight / precisions)
        prior = covariance.build_default_cov_prior(cov, sd, pilot_df + count + 2)
        x = (incomplete - z @ pilot) / sd
        result = cls(z, x, basis / column_scales[:, None], pilot, sd, cov, prior)
        return result._recode(swap_references(np.eye(len(mask)), swaps), mask) if swaps else result

    def _recode(self, transform: ndarray, mask: ndarray) -> CovariateBasis:
        """Return the same model for the columns ``X @ transform``, which is its own inverse."""
        basis = np.vstack([self.basis[0], transform[np.ix_(~mask, ~mask)] @ self.basis[1:]])
        transform, prior = transform[np.ix_(mask, mask)], self.default_prior
        scaled = self.sd[:, None] * transform / self.sd
        return replace(
            self,
            x=np.where(np.isnan(self.x), np.nan, np.nan_to_num(self.x) @ scaled),
            basis=basis,
            pilot=self.pilot @ transform,
            cov=scaled.T @ self.cov @ scaled,
            default_prior=WishartPrecision(prior.df, transform @ prior.scale @ transform.T),
        )

    def impute_means(self) -> ndarray:
        """Return the incomplete columns, with the pilot fit's conditional means for NaN."""
        x, precision = self.x.copy(), covariance.invert_positive_definite(self.cov)
        covariance.impute_conditional_means(x, np.isnan(x), precision, np.ones(len(x)))
        return self.z @ self.pilot + self.sd * x

    def build_coef_transform(self) -> ndarray:
        """Return the map from coefficients on (z, x) to those on (1, complete, incomplete)."""
        size = len(self.basis)
        out = np.diag(np.append(np.zeros(size), 1 / self.sd))
        out[:size, :size], out[:size, size:] = self.basis, -self.basis @ self.pilot / self.sd
        return out

    def unpack_draws(self, states: ndarray) -> tuple[ndarray, ndarray]:
        """Return the coefficients on (1, complete) and the covariances, from chain states."""
        coef, packed = np.split(states, [self.pilot.size], axis=2)
        shape = (*states.shape[:2], *self.pilot.T.shape)
        coef = (coef.reshape(shape) * self.sd[:, None] + self.pilot.T).reshape(-1, shape[-1])
        return (coef @ self.basis.T).reshape(shape), covariance.unpack_cov(packed, self.sd)
