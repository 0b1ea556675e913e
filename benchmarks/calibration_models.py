"""Simulators for calibration: each draws parameters from a prior, and data given them.

No simulator uses bayesreg's densities. Parameters have a first axis of draws, so that one
function gives the log-likelihood of the truth and of the posterior's draws.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy import ndarray
from numpy.random import Generator
from scipy import special, stats

import bayesreg
from bayesreg import priors
from bayesreg.priors import HalfNormal, Normal
from bayesreg.terms import GroupEffect

Draws = dict[str, ndarray]
MAX_COUNT = 1e9
VAGUE_PRIOR = priors.GammaPrecision(0.001, 0.001)
# Most sds from VAGUE_PRIOR overflow. Only outcomes below MAX_VAGUE_OUTCOME are kept, which have
# negligible probability under an sd above MAX_VAGUE_SD, so the prior is truncated there.
MAX_VAGUE_OUTCOME, MAX_VAGUE_SD = 300, 1e5


@dataclass
class Case:
    """One replication. ``compute_derived`` returns the log-likelihood and other test quantities."""

    model: Any
    data: tuple[Any, ...]
    truth: dict[str, Any]
    compute_derived: Callable[[Draws], Draws]
    fit_arguments: dict[str, Any] = field(default_factory=dict)
    unidentified: tuple[str, ...] = ()
    is_usable: bool = True  # must depend only on the data, so that the ranks stay uniform


def draw_prior(rng: Generator, prior: Any, size: Any = None) -> Any:
    match type(prior).__name__:
        case "Normal":
            return rng.normal(prior.loc, prior.scale, size)
        case "MultivariateNormal":
            return rng.multivariate_normal(prior.mean, prior.cov)
        case "Laplace":
            return rng.laplace(prior.loc, prior.scale, size)
        case "StudentT":
            return prior.loc + prior.scale * rng.standard_t(prior.df, size)
        case "LearnedRidge":
            return rng.normal(0, draw_prior(rng, prior.scale_prior), size)
        case "Horseshoe":
            sd = prior.scale * np.abs(rng.standard_cauchy() * rng.standard_cauchy(size))
            if prior.slab_scale is not None:
                slab = prior.slab_scale**2 * prior.slab_df / rng.chisquare(prior.slab_df)
                sd = (sd**-2 + 1 / slab) ** -0.5
            return rng.normal(0, sd)
        case "HalfNormal":
            return np.abs(rng.normal(0, prior.scale, size))
        case "HalfCauchy":
            return prior.scale * np.abs(rng.standard_cauchy(size))
        case "HalfStudentT":
            return prior.scale * np.abs(rng.standard_t(prior.df, size))
        case "TruncatedNormal":
            normal = stats.norm(prior.loc, prior.scale)
            return normal.ppf(rng.uniform(*normal.cdf([prior.lower, prior.upper]), size))
        case "Exponential":
            return rng.exponential(prior.scale, size)
        case "Gamma":
            return rng.gamma(prior.shape, 1 / prior.rate, size)
        case "GammaPrecision" if prior is VAGUE_PRIOR:
            minimum = special.gammainc(prior.shape, prior.rate / MAX_VAGUE_SD**2)
            gamma = special.gammaincinv(prior.shape, rng.uniform(minimum, 1, size))
            return (gamma / prior.rate) ** -0.5
        case "GammaPrecision":
            return rng.gamma(prior.shape, 1 / prior.rate, size) ** -0.5
        case "WishartPrecision":  # the covariance, for integer degrees of freedom
            rows = rng.normal(size=(prior.df, size)) * np.sqrt(prior.scale)
            return np.linalg.inv(rows.T @ rows)
        case "LKJ":  # the correlations of a Wishart matrix (Barnard et al., 2000)
            rows = rng.normal(size=(round(2 * prior.concentration) + size - 1, size))
            rows /= np.linalg.norm(rows, axis=0)
            return rows.T @ rows
    raise TypeError(f"No simulator for {prior!r}.")


def draw_columns(rng: Generator, n: int, p: int) -> ndarray:
    """Draw correlated columns with nonzero means."""
    return 0.3 + 0.9 * rng.normal(size=(n, p)) + 0.4 * rng.normal(size=(n, 1))


def _compute_eta(p: Draws, X: ndarray, prefix: str = "") -> ndarray:
    return p[f"{prefix}intercept"][:, None] + p[f"{prefix}coef"] @ X.T


def _normal_logpdf(residuals: ndarray, sd: ndarray) -> ndarray:
    return -0.5 * (residuals / sd) ** 2 - np.log(sd)


def _multivariate_normal_logpdf(residuals: ndarray, cov: ndarray) -> ndarray:
    squares = np.einsum("dnk,dnk->d", residuals @ np.linalg.inv(cov), residuals)
    return -0.5 * (squares + residuals.shape[1] * np.linalg.slogdet(cov)[1])


def _compute_rate(eta: ndarray) -> ndarray:
    return np.exp(np.minimum(eta, 30))


def _poisson_logpmf(y: ndarray, eta: ndarray) -> ndarray:
    return y * eta - np.exp(np.minimum(eta, 600))


def _build_binomial(log_cdf: Callable[..., ndarray]) -> tuple[Callable[..., ndarray], ...]:
    return (
        lambda rng, eta, p: rng.binomial(p["trials"], np.exp(log_cdf(eta))),
        lambda y, eta, p: y * log_cdf(eta) + (p["trials"] - y) * log_cdf(-eta),
    )


# For each family: its estimator, a draw of y given eta, and y's log density up to a constant.
FAMILIES: dict[str, tuple[Any, ...]] = {
    "normal": (
        bayesreg.BayesianLinearRegression,
        lambda rng, eta, p: rng.normal(eta, p["sigma"]),
        lambda y, eta, p: _normal_logpdf(y - eta, p["sigma"]),
    ),
    "laplace": (
        bayesreg.LaplaceRegressor,
        lambda rng, eta, p: rng.laplace(eta, p["sigma"]),
        lambda y, eta, p: -np.abs(y - eta) / p["sigma"] - np.log(p["sigma"]),
    ),
    "student": (
        bayesreg.StudentTRegressor,
        lambda rng, eta, p: eta + p["sigma"] * rng.standard_t(p["df"], len(eta)),
        lambda y, eta, p: stats.t.logpdf(y, p["df"], eta, p["sigma"]),
    ),
    "logit": (bayesreg.BayesianLogit, *_build_binomial(special.log_expit)),
    "probit": (bayesreg.ProbitBinomial, *_build_binomial(special.log_ndtr)),
    "poisson": (
        bayesreg.BayesianPoisson,
        lambda rng, eta, p: rng.poisson(_compute_rate(eta)),
        lambda y, eta, p: _poisson_logpmf(y, eta),
    ),
    "gamma": (
        bayesreg.BayesianGamma,
        lambda rng, eta, p: rng.gamma(p["shape"], np.exp(eta) / p["shape"]),
        lambda y, eta, p: stats.gamma.logpdf(y, p["shape"], 0, np.exp(eta) / p["shape"]),
    ),
    "negative binomial": (
        bayesreg.NegativeBinomialRegressor,
        lambda rng, eta, p: rng.poisson(rng.gamma(p["shape"], _compute_rate(eta) / p["shape"])),
        lambda y, eta, p: stats.nbinom.logpmf(
            y, p["shape"], 1 / (1 + _compute_rate(eta) / p["shape"])
        ),
    ),
}


def _to_arguments(prior_map: dict[str, Any]) -> dict[str, Any]:
    return {f"{name}_prior": prior for name, prior in prior_map.items()}


def simulate_regression(
    rng: Generator, family: str, n: int, p: int, trials: int = 1, **prior_map: Any
) -> Case:
    """``prior_map`` maps parameter names to priors."""
    estimator, simulate, log_density = FAMILIES[family]
    prior_map = {"intercept": Normal(0.5, 1.0), "coef": Normal(0.1, p**-0.5)} | prior_map
    truth = {
        name: draw_prior(rng, x, p if name == "coef" else None) for name, x in prior_map.items()
    }
    X, inputs, offset = draw_columns(rng, n, p), {}, 0.0
    if family in ("logit", "probit"):
        inputs = {"trials": np.full(n, trials)}
    elif family in ("poisson", "negative binomial"):
        offset = rng.normal(0, 0.3, n)
        inputs = {"exposure": np.exp(offset)}
    y = simulate(rng, truth["intercept"] + X @ truth["coef"] + offset, truth | inputs)

    def compute_derived(draws: Draws) -> Draws:
        parameters = {name: x[:, None] for name, x in draws.items()} | inputs
        return {
            "log_likelihood": log_density(y, _compute_eta(draws, X) + offset, parameters).sum(
                axis=1
            )
        }

    is_usable = np.abs(y).max() < MAX_COUNT
    return Case(
        estimator(**_to_arguments(prior_map)),
        (X, y),
        truth,
        compute_derived,
        inputs,
        is_usable=is_usable,
    )


def simulate_multinomial(rng: Generator, n: int, p: int, k: int, coef: Any) -> Case:
    X, prior, free = draw_columns(rng, n, p), Normal(0.2, 1.0), np.arange(k) < k - 1
    truth = {"intercept": draw_prior(rng, prior, k) * free, "coef": draw_prior(rng, coef, (k, p))}
    truth["coef"][-1] = 0
    y = (truth["intercept"] + X @ truth["coef"].T + rng.gumbel(size=(n, k))).argmax(axis=1)

    def compute_derived(draws: Draws) -> Draws:
        log_densities = special.log_softmax(
            draws["intercept"][..., None] + draws["coef"] @ X.T, axis=1
        )
        return {"log_likelihood": log_densities[:, y, np.arange(n)].sum(axis=1)}

    model = bayesreg.MultinomialLogit(intercept_prior=prior, coef_prior=coef)
    return Case(model, (X, y), truth, compute_derived, is_usable=len(set(y)) == k)


def simulate_zero_inflated(
    rng: Generator, n: int, p: int, zero_intercept: Normal, slope: Any
) -> Case:
    """Column 0 is in the Poisson part, and the other ``p`` in the zero part."""
    X = draw_columns(rng, n, 1 + p)
    prior_map = {"intercept": Normal(1.0, 0.5), "coef": slope}
    prior_map |= {"zero_intercept": zero_intercept, "zero_coef": slope}
    sizes = {"coef": 1, "zero_coef": p}
    truth = {name: draw_prior(rng, prior, sizes.get(name)) for name, prior in prior_map.items()}
    y = rng.poisson(np.exp(truth["intercept"] + X[:, :1] @ truth["coef"]))
    y *= rng.logistic(size=n) > truth["zero_intercept"] + X[:, 1:] @ truth["zero_coef"]

    def compute_derived(draws: Draws) -> Draws:
        count, zero = (
            _poisson_logpmf(y, _compute_eta(draws, X[:, :1])),
            _compute_eta(draws, X[:, 1:], "zero_"),
        )
        log_densities = np.where(y > 0, count, np.logaddexp(count, zero)) + special.log_expit(-zero)
        return {"log_likelihood": log_densities.sum(axis=1)}

    features = {"count_features": [0], "zero_features": list(range(1, 1 + p))}
    return Case(
        bayesreg.ZIPRegressor(**features, **_to_arguments(prior_map)),
        (X, y),
        truth,
        compute_derived,
    )


def _select_sigma_prior(other_prior: Any) -> tuple[Any, float]:
    """Return the prior on sigma to pair with ``other_prior``, and the maximum outcome."""
    return (
        (VAGUE_PRIOR, MAX_VAGUE_OUTCOME)
        if other_prior is VAGUE_PRIOR
        else (HalfNormal(1.0), MAX_COUNT)
    )


def simulate_multilevel(
    rng: Generator, family: str, groups: int, n: int, group_sd: Any, slopes: int = 0
) -> Case:
    """The family "known" is the normal with each row's sd given."""
    estimator = {"logit": bayesreg.MultilevelLogit, "poisson": bayesreg.MultilevelPoisson}
    _, simulate, log_density = FAMILIES["normal" if family == "known" else family]
    prior_map = {"intercept": Normal(0.5, 1.0), "coef": Normal(0.1, 0.5), "group_sd": group_sd}
    noise, max_outcome = _select_sigma_prior(group_sd)
    prior_map |= {"sigma": noise} if family == "normal" else {}
    p = max(slopes, 1)
    truth = {
        name: draw_prior(rng, x, p if name == "coef" else None) for name, x in prior_map.items()
    }
    X, g = (
        draw_columns(rng, n, p),
        np.append(np.arange(groups), rng.integers(groups, size=n - groups)),
    )
    effects = rng.normal(size=(groups, 1 + slopes))
    if slopes:
        prior_map["group_corr"] = priors.LKJ(1.5)
        truth |= {"group_corr": draw_prior(rng, prior_map["group_corr"], 1 + slopes)}
        truth |= {"slope_sd": draw_prior(rng, group_sd, slopes)}
        effects = effects @ np.linalg.cholesky(truth["group_corr"]).T
        truth["group_slope"] = effects[:, 1:] * truth["slope_sd"]
    truth["group_effect"] = effects[:, 0] * truth["group_sd"]
    known = {"trials": np.ones(n, int), "sigma": rng.uniform(0.5, 2, n)}
    inputs = {"logit": {"trials": known["trials"]}, "known": {"y_sd": known["sigma"]}}

    def compute_eta(draws: Draws) -> ndarray:
        varying = (draws["group_slope"][:, g] * X).sum(axis=-1) if slopes else 0
        return _compute_eta(draws, X) + draws["group_effect"][:, g] + varying

    y = simulate(
        rng, compute_eta({name: np.array([x]) for name, x in truth.items()})[0], known | truth
    )

    def compute_derived(draws: Draws) -> Draws:
        parameters = known | {name: x[:, None] for name, x in draws.items()}
        return {
            "log_likelihood": log_density(y, compute_eta(draws), parameters).sum(axis=1),
            "standard_effect": draws["group_effect"][:, 0] / draws["group_sd"],
        } | ({"last_correlation": draws["group_corr"][:, -1, -2]} if slopes > 1 else {})

    model = estimator.get(family, bayesreg.MultilevelNormal)(
        group=p, slopes=list(range(slopes)) or None, **_to_arguments(prior_map)
    )
    data = np.column_stack([X, g]), y
    return Case(
        model,
        data,
        truth,
        compute_derived,
        inputs.get(family, {}),
        is_usable=abs(y).max() < max_outcome,
    )


def simulate_terms(
    rng: Generator, family: str, n: int, has_covariance: bool = False, **prior_map: Any
) -> Case:
    """Correlated slopes in the factor a, the factor b nested in it, and c crossed with both."""
    estimator, simulate, log_density = FAMILIES[family]
    prior_map = {"intercept": Normal(0.5, 0.7), "coef": Normal(0.1, 0.5)} | prior_map
    truth = {
        name: draw_prior(rng, x, 2 if name == "coef" else None) for name, x in prior_map.items()
    }
    X, b, c = draw_columns(rng, n, 2), np.arange(n) % 8, rng.permutation(n) % 5
    a, sd_prior, corr_prior = b // 2, HalfNormal(0.7), priors.LKJ(1.5)
    cov = 0.7 ** np.abs(np.subtract.outer(range(5), range(5))) if has_covariance else np.eye(5)
    truth |= {f"{name}_sd": draw_prior(rng, sd_prior) for name in "abc"}
    truth |= {"a_slope_sd": draw_prior(rng, sd_prior, 1), "a_corr": draw_prior(rng, corr_prior, 2)}
    correlated = rng.normal(size=(4, 2)) @ np.linalg.cholesky(truth["a_corr"]).T
    truth |= {
        "a_effect": correlated[:, 0] * truth["a_sd"],
        "a_slope": correlated[:, 1:] * truth["a_slope_sd"],
        "b_effect": rng.normal(0, truth["b_sd"], 8),
        "c_effect": np.linalg.cholesky(cov) @ rng.normal(0, truth["c_sd"], 5),
    }
    inputs = {"trials": np.full(n, 3)} if family in ("logit", "probit") else {}

    def compute_eta(draws: Draws) -> ndarray:
        effects = draws["a_effect"][:, a] + draws["b_effect"][:, b] + draws["c_effect"][:, c]
        return _compute_eta(draws, X) + effects + draws["a_slope"][:, a, 0] * X[:, 0]

    eta = compute_eta({name: np.array([x]) for name, x in truth.items()})[0]
    y = simulate(rng, eta, truth | inputs)

    def compute_derived(draws: Draws) -> Draws:
        parameters = {name: x[:, None] for name, x in draws.items()} | inputs
        return {
            "log_likelihood": log_density(y, compute_eta(draws), parameters).sum(axis=1),
            "standard_effect": draws["b_effect"][:, 0] / draws["b_sd"],
        }

    terms = [
        GroupEffect(2, [0], sd_prior=sd_prior, corr_prior=corr_prior, name="a"),
        GroupEffect((2, 3), sd_prior=sd_prior, name="b"),
        GroupEffect(
            4, sd_prior=sd_prior, cov=pd.DataFrame(cov) if has_covariance else None, name="c"
        ),
    ]
    model = estimator(terms=terms, **_to_arguments(prior_map))
    data = np.column_stack([X, a, b % 2, c]), y
    return Case(model, data, truth, compute_derived, inputs, is_usable=abs(y).max() < MAX_COUNT)


def simulate_sur(rng: Generator, n: int, equations: list[list[int]], missing: float = 0.0) -> Case:
    k, X, prior = len(equations), draw_columns(rng, n, 2), Normal(0.2, 1.0)
    cov_prior = priors.WishartPrecision(k + 2, 0.5)
    used = np.array([[j in equation for j in range(2)] for equation in equations])
    truth = {"intercept": draw_prior(rng, prior, k), "coef": draw_prior(rng, prior, (k, 2)) * used}
    truth["cov"] = draw_prior(rng, cov_prior, k)
    Y = truth["intercept"] + X @ truth["coef"].T
    Y += rng.normal(size=(n, k)) @ np.linalg.cholesky(truth["cov"]).T
    Y[3:][rng.random((n - 3, k)) < missing] = np.nan
    is_complete = ~np.isnan(Y).any(axis=1)

    def compute_derived(draws: Draws) -> Draws:
        means = draws["intercept"][:, None] + X[is_complete] @ draws["coef"].transpose(0, 2, 1)
        return {"log_likelihood": _multivariate_normal_logpdf(Y[is_complete] - means, draws["cov"])}

    model = bayesreg.SUR(
        equations=equations, intercept_prior=prior, coef_prior=prior, cov_prior=cov_prior
    )
    return Case(model, (X, Y), truth, compute_derived)


def simulate_missing_data(rng: Generator, n: int, missing: float) -> Case:
    """Two columns and y are missing at random, more often where the complete column is large."""
    prior_map = {"intercept": Normal(0.5, 1.0), "coef": Normal(0.1, 1.0), "sigma": HalfNormal(1.0)}
    truth = {
        name: draw_prior(rng, x, 3 if name == "coef" else None) for name, x in prior_map.items()
    }
    X, covariate = draw_columns(rng, n, 3), priors.WishartPrecision(6, 0.2)
    X[:, 1:] = rng.normal(size=(n, 2)) @ np.linalg.cholesky(draw_prior(rng, covariate, 2)).T
    X[:, 1:] += rng.normal(size=2) + X[:, :1] * rng.normal(size=2)
    y = rng.normal(truth["intercept"] + X @ truth["coef"], truth["sigma"])
    is_missing = rng.random((n, 3)) < 2 * missing * special.expit(X[:, :1])
    X[:, 1:][is_missing[:, 1:]], y[is_missing[:, 0]] = np.nan, np.nan
    is_complete = ~is_missing.any(axis=1)

    def compute_derived(draws: Draws) -> Draws:
        log_densities = _normal_logpdf(
            y[is_complete] - _compute_eta(draws, X[is_complete]), draws["sigma"][:, None]
        )
        return {"log_likelihood": log_densities.sum(axis=1)}

    model = bayesreg.MissingDataRegressor(covariate_prior=covariate, **_to_arguments(prior_map))
    return Case(model, (X, y), truth, compute_derived, is_usable=is_missing.any(axis=0).all())


def simulate_factors(rng: Generator, n: int, p: int, k: int, noise_sd: Any) -> Case:
    prior_map = {"mean": Normal(0.5, 1.0), "loadings": Normal(0.0, 1.0), "noise_sd": noise_sd}
    truth = {
        name: draw_prior(rng, x, (k, p) if name == "loadings" else p)
        for name, x in prior_map.items()
    }
    X = rng.normal(truth["mean"] + rng.normal(size=(n, k)) @ truth["loadings"], truth["noise_sd"])

    def compute_derived(draws: Draws) -> Draws:
        shared = draws["loadings"].transpose(0, 2, 1) @ draws["loadings"]
        cov = shared + draws["noise_sd"][:, None] ** 2 * np.eye(p)
        return {
            "log_likelihood": _multivariate_normal_logpdf(X - draws["mean"][:, None], cov),
            "shared": shared,
        }

    model = bayesreg.FactorAnalysis(n_components=k, **_to_arguments(prior_map))
    return Case(model, (X,), truth, compute_derived, unidentified=("loadings",))


def simulate_autoregression(rng: Generator, n: int, missing: float = 0.0) -> Case:
    prior_map = {"intercept": Normal(0.5, 1.0), "coef": Normal(0.1, 1.0), "ar": Normal(0.2, 0.3)}
    prior_map["sigma"] = HalfNormal(1.0)
    truth = {
        name: draw_prior(rng, x, {"coef": 1, "ar": 2}.get(name)) for name, x in prior_map.items()
    }
    X = draw_columns(rng, n, 1)
    y = rng.normal(truth["intercept"] + X @ truth["coef"], truth["sigma"])
    y[:2] = 1.0, -0.5
    for t in range(2, n):
        y[t] += truth["ar"] @ y[[t - 1, t - 2]]
    y[2:][rng.random(n - 2) < missing] = np.nan

    def compute_derived(draws: Draws) -> Draws:
        residuals = y[2:] - _compute_eta(draws, X[2:]) - draws["ar"] @ [y[1:-1], y[:-2]]
        return {
            "log_likelihood": np.nansum(_normal_logpdf(residuals, draws["sigma"][:, None]), axis=1)
        }

    return Case(
        bayesreg.AutoRegressor(lags=2, **_to_arguments(prior_map)), (X, y), truth, compute_derived
    )


def simulate_dlm(rng: Generator, n: int, paths: tuple[str, ...], state_sd: Any) -> Case:
    """``paths`` names the states that drift; a cycle has three seasons."""
    initial, (noise, max_outcome) = Normal(0.3, 1.0), _select_sigma_prior(state_sd)
    X, truth = draw_columns(rng, n, int("coef" in paths)), {"sigma": draw_prior(rng, noise)}
    steps = {}
    for name in paths:
        truth[f"{name}_sd"] = draw_prior(rng, state_sd, 1 if name == "coef" else None)
        steps[name] = np.append(draw_prior(rng, initial), rng.normal(0, truth[f"{name}_sd"], n - 1))
    if "slope" in paths:
        truth["slope"] = steps["slope"].cumsum()
        steps["level"][1:] += truth["slope"][:-1]
    if "level" in paths:
        truth["level"] = steps["level"].cumsum()
    else:
        truth["intercept"] = draw_prior(rng, initial)
    if "coef" in paths:
        truth["coef"] = steps["coef"].cumsum()[:, None]
    if "season" in paths:
        season = [draw_prior(rng, initial), steps["season"][0]]
        for step in steps["season"][1:]:
            season.append(step - season[-1] - season[-2])
        truth["season"] = np.array(season[1:])

    def compute_mean(draws: Draws) -> ndarray:
        level = draws["level"] if "level" in paths else draws["intercept"][:, None]
        return level + draws.get("season", 0) + (draws.get("coef", 0) * X).sum(axis=-1)

    y = rng.normal(
        compute_mean({name: np.array([x]) for name, x in truth.items()})[0], truth["sigma"]
    )
    y[n // 2] = np.nan

    def compute_derived(draws: Draws) -> Draws:
        log_densities = _normal_logpdf(y - compute_mean(draws), draws["sigma"][:, None])
        return {
            "log_likelihood": np.nansum(log_densities, axis=1),
            "missing_mean": compute_mean(draws)[:, n // 2],
        }

    model = bayesreg.DLM(
        trend="linear" if "slope" in paths else "level" if "level" in paths else "constant",
        seasonal=3 if "season" in paths else None,
        **_to_arguments({"intercept": initial, "sigma": noise, "state_sd": state_sd}),
        **_to_arguments({name: initial for name in paths if name != "level"}),
    )
    return Case(model, (X, y), truth, compute_derived, is_usable=np.nanmax(np.abs(y)) < max_outcome)


def simulate_custom(rng: Generator, n: int) -> Case:
    """A waiting time that is censored at one, with each kind of bound on a parameter."""
    truth = {"rate": rng.exponential(), "fraction": rng.beta(2, 1), "slope": rng.normal()}
    X = draw_columns(rng, n, 1)

    def compute_hazard(p: Any, X: ndarray) -> ndarray:
        return p["rate"] * (p["fraction"] + np.exp(0.5 * p["slope"] * X[:, 0]))

    def compute_log_likelihood(p: Any, X: ndarray, y: ndarray) -> ndarray:
        rate = compute_hazard(p, X)
        return (y < 1) * np.log(rate) - rate * y

    y = np.minimum(rng.exponential(1 / compute_hazard(truth, X)), 1)
    model = bayesreg.CustomModel(
        parameters={
            "rate": bayesreg.Parameter(lower=0),
            "fraction": bayesreg.Parameter(lower=0, upper=1),
            "slope": bayesreg.Parameter(),
        },
        log_likelihood_fn=compute_log_likelihood,
        log_prior_fn=lambda p: np.log(p["fraction"]) - p["rate"] - 0.5 * p["slope"] ** 2,
    )

    def compute_derived(draws: Draws) -> Draws:
        batch = {name: x[:, None] for name, x in draws.items()}
        return {"log_likelihood": compute_log_likelihood(batch, X, y).sum(axis=1)}

    return Case(model, (X, y), truth, compute_derived)
