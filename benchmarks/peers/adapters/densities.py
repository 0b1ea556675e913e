"""The posteriors as unconstrained log densities, written once for both NUTS peers.

They are parameterised for speed: orthogonal predictors, sufficient statistics, and normal
latent variables integrated out and drawn afterwards. `op` holds the backend's array functions.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

Arrays = dict[str, Any]
Priors = dict[str, tuple[str, list[Any]]]


class Density(NamedTuple):
    shapes: dict[str, tuple[int, ...]]
    logp: Callable[[Arrays], Any]
    transform_draws: Callable[[Arrays, np.random.Generator], Arrays]  # to the form of `posterior_`


class Basis:
    """Coordinates theta in which [1, X] is orthonormal and the normal prior is independent."""

    def __init__(self, X: ndarray, priors: Priors, prefix: str = "") -> None:
        self.size = X.shape[1] + 1
        scale = np.full(self.size, priors[f"{prefix}coef_prior"][1][1])
        scale[0] = priors[f"{prefix}intercept_prior"][1][1]
        U, self.prior_sd, Vt = np.linalg.svd(add_intercept(X) * scale, full_matrices=False)
        self.rows = np.ascontiguousarray(U.T)  # eta = theta @ rows
        self.to_original = (
            Vt * scale / self.prior_sd[:, None]
        )  # (intercept, coef) = theta @ to_original
        self.prefix = prefix

    def log_prior(self, theta: Any) -> Any:
        return -0.5 * sum_squares(theta / self.prior_sd)

    def transform_draws(self, theta: ndarray) -> Arrays:
        beta = theta @ self.to_original
        return {f"{self.prefix}intercept": beta[..., 0], f"{self.prefix}coef": beta[..., 1:]}


def add_intercept(X: ndarray) -> ndarray:
    return np.column_stack([np.ones(len(X)), X])


def sum_squares(x: Any) -> Any:
    return (x * x).sum()


def normal_logp(op: Any, residual: Any, variance: Any) -> Any:
    """The log density of residuals, each with a variance of its own."""
    return -0.5 * (op.log(variance) + residual * residual / variance).sum()


def iid_normal_logp(op: Any, n: int, sum_of_squares: Any, log_sd: Any) -> Any:
    """The log density of n normal residuals with one sd."""
    return -n * log_sd - 0.5 * sum_of_squares * op.exp(-2 * log_sd)


def log_scale_logp(op: Any, prior: tuple[str, list[float]], u: Any) -> Any:
    """The log prior of u = log(parameter), with the Jacobian."""
    match prior:
        case "GammaPrecision", [shape, rate]:
            return (-2 * shape * u - rate * op.exp(-2 * u)).sum()
        case "Gamma", [shape, rate]:
            return (shape * u - rate * op.exp(u)).sum()
        case "HalfNormal", [scale]:
            return (u - 0.5 * op.exp(2 * u) / scale**2).sum()
        case "HalfCauchy", [scale]:
            return (u - op.log1p(op.exp(2 * u) / scale**2)).sum()
    raise ValueError(f"unknown prior {prior}")


def build_triangle_maps(rows: int, columns: int) -> tuple[ndarray, ndarray]:
    """Maps from the diagonal, and from the entries below it, to a flattened matrix."""
    cells = np.eye(rows * columns).reshape(rows, columns, -1)
    return cells[np.diag_indices(columns)], cells[np.tril_indices(rows, -1, columns)]


def build_regression(
    basis: Basis, loglik: Callable[[Arrays], Any], op: Any, priors: Priors, *positives: str
) -> Density:
    """Coefficients `theta`, and scalar positive parameters on the log scale."""

    def logp(v: Arrays) -> Any:
        prior = sum(log_scale_logp(op, priors[f"{name}_prior"], v[name]) for name in positives)
        return loglik(v) + basis.log_prior(v["theta"]) + prior

    def transform_draws(v: Arrays, rng: np.random.Generator) -> Arrays:
        return basis.transform_draws(v["theta"]) | {name: np.exp(v[name]) for name in positives}

    return Density({"theta": (basis.size,)} | dict.fromkeys(positives, ()), logp, transform_draws)


def build_linear(op: Any, priors: Priors, X: ndarray, y: ndarray) -> Density:
    basis = Basis(X, priors)
    least_squares = basis.rows @ y
    rss = sum_squares(y - least_squares @ basis.rows)

    def loglik(v: Arrays) -> Any:
        return iid_normal_logp(
            op, len(y), rss + sum_squares(v["theta"] - least_squares), v["sigma"]
        )

    return build_regression(basis, loglik, op, priors, "sigma")


def build_laplace(op: Any, priors: Priors, X: ndarray, y: ndarray) -> Density:
    basis = Basis(X, priors)

    def loglik(v: Arrays) -> Any:
        distance = op.abs(op.dot(v["theta"], basis.rows) - y).sum()
        return -len(y) * v["sigma"] - distance * op.exp(-v["sigma"])

    return build_regression(basis, loglik, op, priors, "sigma")


def build_logit(op: Any, priors: Priors, X: ndarray, y: ndarray) -> Density:
    basis = Basis(X, priors)
    rows = basis.rows * (1 - 2 * y)

    def loglik(v: Arrays) -> Any:
        return -op.log1p(op.exp(op.dot(v["theta"], rows))).sum()

    return build_regression(basis, loglik, op, priors)


def build_probit(op: Any, priors: Priors, X: ndarray, y: ndarray, trials: ndarray) -> Density:
    basis = Basis(X, priors)
    counts = np.concatenate([y, trials - y])
    rows = np.hstack([-basis.rows, basis.rows]).compress(counts > 0, axis=1) / np.sqrt(2)

    def loglik(v: Arrays) -> Any:
        return (op.log(op.erfc(op.dot(v["theta"], rows))) * counts[counts > 0]).sum()

    return build_regression(basis, loglik, op, priors)


def build_poisson(op: Any, priors: Priors, X: ndarray, y: ndarray) -> Density:
    basis = Basis(X, priors)

    def loglik(v: Arrays) -> Any:
        return op.dot(v["theta"], basis.rows @ y) - op.exp(op.dot(v["theta"], basis.rows)).sum()

    return build_regression(basis, loglik, op, priors)


def build_negbin(op: Any, priors: Priors, X: ndarray, y: ndarray) -> Density:
    basis = Basis(X, priors)
    steps = np.arange(y.max())
    exceedances = (y > steps[:, None]).sum(
        axis=1
    )  # turns the gamma functions into a few logarithms

    def loglik(v: Arrays) -> Any:
        shape, mean = op.exp(v["shape"]), op.exp(op.dot(v["theta"], basis.rows))
        total = (op.log(shape + steps) * exceedances).sum() + len(y) * shape * v["shape"]
        return (
            total + op.dot(v["theta"], basis.rows @ y) - ((shape + y) * op.log(shape + mean)).sum()
        )

    return build_regression(basis, loglik, op, priors, "shape")


def build_multinomial(op: Any, priors: Priors, X: ndarray, y: ndarray) -> Density:
    basis, free = Basis(X, priors), int(y.max())
    class_sums = (y == np.arange(free)[:, None]) @ basis.rows.T

    def logp(v: Arrays) -> Any:
        odds = sum(op.exp(op.dot(v["theta"][k], basis.rows)) for k in range(free))
        return (v["theta"] * class_sums).sum() - op.log1p(odds).sum() + basis.log_prior(v["theta"])

    return Density(
        {"theta": (free, basis.size)}, logp, lambda v, rng: basis.transform_draws(v["theta"])
    )


def build_zero_inflated(op: Any, priors: Priors, X: ndarray, Z: ndarray, y: ndarray) -> Density:
    order, zeros = np.argsort(y), int((y == 0).sum())
    count, zero = Basis(X[order], priors), Basis(Z[order], priors, "zero_")

    def logp(v: Arrays) -> Any:
        mean, odds = op.exp(op.dot(v["count"], count.rows)), op.exp(op.dot(v["zero"], zero.rows))
        total = op.log(odds[:zeros] + op.exp(-mean[:zeros])).sum() - op.log1p(odds).sum()
        total += op.dot(v["count"], count.rows @ y[order]) - mean[zeros:].sum()
        return total + count.log_prior(v["count"]) + zero.log_prior(v["zero"])

    def transform_draws(v: Arrays, rng: np.random.Generator) -> Arrays:
        return count.transform_draws(v["count"]) | zero.transform_draws(v["zero"])

    return Density({"count": (count.size,), "zero": (zero.size,)}, logp, transform_draws)


def build_missing(op: Any, priors: Priors, X: ndarray, y: ndarray) -> Density:
    """Two regressions on complete rows, and y with column 0 integrated out on the others."""
    has_x, has_y = ~np.isnan(X[:, 0]), ~np.isnan(y)
    is_complete, lacks_x = has_x & has_y, ~has_x & has_y
    outcome = build_linear(op, priors, X[is_complete], y[is_complete])
    column = build_linear(op, priors, X[has_x, 1:], X[has_x, 0])
    to_original, other_columns = (
        Basis(X[is_complete], priors).to_original,
        add_intercept(X[lacks_x, 1:]).T,
    )
    known_rows = np.delete(to_original, 1, axis=1) @ other_columns
    column_rows = Basis(X[has_x, 1:], priors).to_original @ other_columns

    def logp(v: Arrays) -> Any:
        slope = op.dot(v["theta"], to_original[:, 1].copy())
        mean = op.dot(v["theta"], known_rows) + slope * op.dot(v["x_theta"], column_rows)
        log_sd = 0.5 * op.log(op.exp(2 * v["sigma"]) + slope**2 * op.exp(2 * v["x_sigma"]))
        total = outcome.logp(v) + column.logp({"theta": v["x_theta"], "sigma": v["x_sigma"]})
        return total + iid_normal_logp(
            op, int(lacks_x.sum()), sum_squares(mean - y[lacks_x]), log_sd
        )

    shapes = outcome.shapes | {f"x_{name}": shape for name, shape in column.shapes.items()}
    return Density(shapes, logp, outcome.transform_draws)


def draw_group_effects(
    rng: np.random.Generator, residual: ndarray, noise: ndarray, sd: ndarray
) -> ndarray:
    """Draws the effects given the groups' mean residuals, whose variances are `noise`."""
    weight = 1 / (1 + noise / sd[..., None] ** 2)
    return rng.normal(weight * residual, np.sqrt(weight * noise))


def build_known_sd(op: Any, priors: Priors, X: ndarray, y: ndarray, y_sd: ndarray) -> Density:
    def logp(v: Arrays) -> Any:
        total = normal_logp(op, v["intercept"] - y, op.exp(2 * v["group_sd"]) + y_sd**2)
        total += log_scale_logp(op, priors["group_sd_prior"], v["group_sd"])
        return total - 0.5 * (v["intercept"] / priors["intercept_prior"][1][1]) ** 2

    def transform_draws(v: Arrays, rng: np.random.Generator) -> Arrays:
        sd = np.exp(v["group_sd"])
        effects = draw_group_effects(rng, y - v["intercept"][..., None], y_sd**2, sd)
        return {"intercept": v["intercept"], "group_sd": sd, "group_effect": effects}

    return Density({"intercept": (), "group_sd": ()}, logp, transform_draws)


def build_multilevel(op: Any, priors: Priors, X: ndarray, y: ndarray, group: ndarray) -> Density:
    basis, index = Basis(X, priors), group.astype(int)
    sizes = np.bincount(index)
    stacked = np.vstack([basis.rows, y])
    means = np.array([np.bincount(index, row) / sizes for row in stacked])
    within = np.linalg.qr((stacked - means[:, index]).T, mode="r").T.copy()

    def loglik(v: Arrays) -> Any:
        rss = sum_squares(op.dot(v["theta"], within[:-1]) - within[-1])
        variance = op.exp(2 * v["group_sd"]) + op.exp(2 * v["sigma"]) / sizes
        between = normal_logp(op, op.dot(v["theta"], means[:-1]) - means[-1], variance)
        return between + iid_normal_logp(op, len(y) - len(sizes), rss, v["sigma"])

    marginal = build_regression(basis, loglik, op, priors, "sigma", "group_sd")

    def transform_draws(v: Arrays, rng: np.random.Generator) -> Arrays:
        draws = marginal.transform_draws(v, rng)
        residual, noise = (
            means[-1] - v["theta"] @ means[:-1],
            draws["sigma"][..., None] ** 2 / sizes,
        )
        return draws | {"group_effect": draw_group_effects(rng, residual, noise, draws["group_sd"])}

    return marginal._replace(transform_draws=transform_draws)


def build_multilevel_logit(
    op: Any, priors: Priors, X: ndarray, y: ndarray, group: ndarray
) -> Density:
    """Centred group levels, which suit groups of about 50 rows."""
    basis, index = Basis(X, priors), group.astype(int)
    centre, groups = basis.rows.mean(axis=1), int(index.max()) + 1
    rows = basis.rows - centre[:, None]

    def loglik(v: Arrays) -> Any:
        eta = op.dot(v["theta"], rows) + v["level"][index]
        deviation = sum_squares(v["level"] - op.dot(v["theta"], centre))
        return (
            iid_normal_logp(op, groups, deviation, v["group_sd"])
            - op.log1p(op.exp(eta * (1 - 2 * y))).sum()
        )

    fixed = build_regression(basis, loglik, op, priors, "group_sd")

    def transform_draws(v: Arrays, rng: np.random.Generator) -> Arrays:
        return fixed.transform_draws(v, rng) | {
            "group_effect": v["level"] - v["theta"] @ centre[:, None]
        }

    return Density(fixed.shapes | {"level": (groups,)}, fixed.logp, transform_draws)


def build_sur(op: Any, priors: Priors, X: ndarray, y: ndarray, equations: ndarray) -> Density:
    """The precision is L @ L.T, with Bartlett's form of the Wishart prior on L."""
    (n, k), columns, df = y.shape, equations.astype(int), priors["cov_prior"][1][0]
    bases = [Basis(X[:, indices], priors) for indices in columns]
    rows, prior_sd = np.vstack([b.rows for b in bases]), np.hstack([b.prior_sd for b in bases])
    membership = np.repeat(np.eye(k), bases[0].size, axis=0)
    least_squares = ((rows @ y) * membership).sum(
        axis=1
    )  # theta is the distance from least squares
    R = np.linalg.qr(
        np.hstack([rows.T, y - rows.T @ (least_squares[:, None] * membership)]), mode="r"
    )
    diagonal_map, lower_map = build_triangle_maps(k, k)

    def logp(v: Arrays) -> Any:
        cholesky = (
            op.dot(op.exp(v["diagonal"]), diagonal_map) + op.dot(v["below"], lower_map)
        ).reshape((k, k))
        residual = op.dot(R[:, :-k].copy(), v["theta"][:, None] * membership) - R[:, -k:]
        total = sum_squares(op.dot(residual, cholesky)) + df * sum_squares(cholesky)
        total += sum_squares((v["theta"] + least_squares) / prior_sd)
        return (v["diagonal"] * (n + df - np.arange(k))).sum() - 0.5 * total

    def transform_draws(v: Arrays, rng: np.random.Generator) -> Arrays:
        batch_shape = v["theta"].shape[:2]
        cholesky = (np.exp(v["diagonal"]) @ diagonal_map + v["below"] @ lower_map).reshape(
            *batch_shape, k, k
        )
        intercept, coef = np.empty((*batch_shape, k)), np.zeros((*batch_shape, k, X.shape[1]))
        for j, theta in enumerate(np.split(v["theta"] + least_squares, k, axis=-1)):
            intercept[:, :, j], coef[:, :, j, columns[j]] = bases[j].transform_draws(theta).values()
        return {"intercept": intercept, "coef": coef, "cov": np.linalg.inv(cholesky @ cholesky.mT)}

    return Density(
        {"theta": (len(rows),), "diagonal": (k,), "below": (len(lower_map),)}, logp, transform_draws
    )


def build_factor(op: Any, priors: Priors, X: ndarray, n_components: ndarray) -> Density:
    """Triangular loadings, under the prior that independent normal loadings induce on them.

    The coordinates are offsets from the principal components, so that chains avoid minor modes.
    """
    (n, p), k = X.shape, int(n_components[0])
    cov = np.cov(X.T)
    diagonal_map, lower_map = build_triangle_maps(p, k)
    eigenvalues, vectors = np.linalg.eigh(cov)
    initial = np.linalg.qr((vectors * np.sqrt(eigenvalues))[:, -k:].T, mode="r").T
    initial *= np.sign(np.diag(initial))
    origin = {
        "diagonal": np.log(np.diag(initial)),
        "below": lower_map @ initial.ravel(),
        "noise_sd": 0.5 * np.log(np.diag(cov - initial @ initial.T)),
    }

    def to_parameters(steps: Arrays) -> Arrays:
        return {name: 0.1 * steps[name] + value for name, value in origin.items()}

    def logp(steps: Arrays) -> Any:
        v = to_parameters(steps)
        flat = op.dot(op.exp(v["diagonal"]), diagonal_map) + op.dot(v["below"], lower_map)
        loadings, precision = flat.reshape((p, k)), op.exp(-2 * v["noise_sd"])
        weighted = loadings * precision[:, None]
        capacitance = op.dot(loadings.T, weighted) + np.eye(k)
        explained = op.dot(weighted.T, op.dot(cov, weighted))
        log_det = 2 * v["noise_sd"].sum() + op.log(op.linalg.det(capacitance))
        trace = (precision * np.diag(cov)).sum() - (op.linalg.inv(capacitance) * explained).sum()
        prior = (v["diagonal"] * (k - np.arange(k))).sum()
        prior -= 0.5 * sum_squares(flat / priors["loadings_prior"][1][1])
        prior += log_scale_logp(op, priors["noise_sd_prior"], v["noise_sd"])
        return prior - 0.5 * (n - 1) * (log_det + trace)

    def transform_draws(steps: Arrays, rng: np.random.Generator) -> Arrays:
        v = to_parameters(steps)
        flat = np.exp(v["diagonal"]) @ diagonal_map + v["below"] @ lower_map
        loadings = flat.reshape(*flat.shape[:2], p, k).mT
        return {"loadings": loadings, "noise_sd": np.exp(v["noise_sd"])}

    return Density({name: value.shape for name, value in origin.items()}, logp, transform_draws)


def build_dlm(op: Any, priors: Priors, X: ndarray, y: ndarray) -> Density:
    """The drift is integrated out in the eigenbasis of its covariance; only its end is drawn."""
    basis, time = Basis(X, priors), np.arange(len(y))
    eigenvalues, vectors = np.linalg.eigh(np.minimum.outer(time, time) * (X @ X.T))
    rows, target, cross_cov = basis.rows @ vectors, y @ vectors, (time * X[:, 0]) @ vectors

    def loglik(v: Arrays) -> Any:
        variance = op.exp(2 * v["sigma"]) + op.exp(2 * v["state_sd"]) * eigenvalues
        return normal_logp(op, op.dot(v["theta"], rows) - target, variance)

    marginal = build_regression(basis, loglik, op, priors, "sigma", "state_sd")

    def transform_draws(v: Arrays, rng: np.random.Generator) -> Arrays:
        draws = marginal.transform_draws(v, rng)
        step = draws["state_sd"][..., None] ** 2
        gain = step * cross_cov / (draws["sigma"][..., None] ** 2 + step * eigenvalues)
        mean = draws["coef"][..., 0] + (gain * (target - v["theta"] @ rows)).sum(axis=-1)
        last = rng.normal(mean, draws["state_sd"] * np.sqrt(time[-1] - gain @ cross_cov))
        return {"sigma": draws["sigma"], "coef_sd": np.sqrt(step), "coef": last[..., None, None]}

    return marginal._replace(transform_draws=transform_draws)


def build_horseshoe(op: Any, priors: Priors, X: ndarray, y: ndarray) -> Density:
    """Non-centred coefficients on centred predictors."""
    centre, (n, p) = X.mean(axis=0), X.shape
    rows, scale = (X - centre).T.copy(), priors["coef_prior"][1][0]
    standard_prior = ("HalfCauchy", [1.0])

    def logp(v: Arrays) -> Any:
        coef = scale * v["z"] * op.exp(v["local"] + v["tau"])
        intercept = v["level"] - op.dot(coef, centre)
        total = iid_normal_logp(op, n, sum_squares(op.dot(coef, rows) + v["level"] - y), v["sigma"])
        total += log_scale_logp(op, standard_prior, v["local"]) + log_scale_logp(
            op, standard_prior, v["tau"]
        )
        total += log_scale_logp(op, priors["sigma_prior"], v["sigma"])
        return total - 0.5 * (
            sum_squares(v["z"]) + (intercept / priors["intercept_prior"][1][1]) ** 2
        )

    def transform_draws(v: Arrays, rng: np.random.Generator) -> Arrays:
        coef = scale * v["z"] * np.exp(v["local"] + v["tau"][..., None])
        return {"intercept": v["level"] - coef @ centre, "coef": coef, "sigma": np.exp(v["sigma"])}

    return Density(
        {"z": (p,), "local": (p,), "tau": (), "level": (), "sigma": ()}, logp, transform_draws
    )


FAMILIES: dict[str, Callable[..., Density]] = {
    "linear": build_linear,
    "laplace": build_laplace,
    "logit": build_logit,
    "probit": build_probit,
    "poisson": build_poisson,
    "negbin": build_negbin,
    "multinomial": build_multinomial,
    "zip": build_zero_inflated,
    "missing": build_missing,
    "known_sd": build_known_sd,
    "multilevel": build_multilevel,
    "multilevel_logit": build_multilevel_logit,
    "sur": build_sur,
    "factor": build_factor,
    "dlm": build_dlm,
    "horseshoe": build_horseshoe,
}
