"""The cases of the families for zeros, amounts, proportions and quantiles, with slow densities."""

import numpy as np
from scipy import special, stats

import bayesreg


def compute_negative_binomial_log_mass(y, eta, shape):
    """``stats.nbinom`` takes a probability, which rounds to 0 or 1 in the tails."""
    log_choose = -(np.log(shape + y) + special.betaln(shape, y + 1)) * (y > 0)
    log_odds = eta - np.log(shape)
    return log_choose + y * special.log_expit(log_odds) + shape * special.log_expit(-log_odds)


def compute_zinb_log_density(y, eta, zero_eta, shape):
    count = compute_negative_binomial_log_mass(y, eta, shape) + special.log_expit(-zero_eta)
    return np.where(y == 0, np.logaddexp(count, special.log_expit(zero_eta)), count)


def add_hurdle(y, zero_eta, positive_log_density):
    return np.where(y == 0, 0, positive_log_density) + special.log_expit(
        np.where(y == 0, 1, -1) * zero_eta
    )


def truncate(y, compute_log_mass):
    return compute_log_mass(y) - np.log(-np.expm1(compute_log_mass(0 * y)))


def compute_hurdle_log_density(y, eta, zero_eta, shape):
    positive = truncate(y, lambda k: compute_negative_binomial_log_mass(k, eta, shape))
    return add_hurdle(y, zero_eta, positive)


def compute_poisson_hurdle_log_density(y, eta, zero_eta):
    return add_hurdle(y, zero_eta, truncate(y, lambda k: stats.poisson.logpmf(k, np.exp(eta))))


def compute_gamma_hurdle_log_density(y, eta, zero_eta, shape):
    return add_hurdle(y, zero_eta, stats.gamma.logpdf(y, shape, 0, np.exp(eta) / shape))


def compute_lognormal_hurdle_log_density(y, eta, zero_eta, sigma):
    return add_hurdle(y, zero_eta, stats.lognorm.logpdf(y, sigma, 0, np.exp(eta)))


def compute_beta_log_density(y, eta, precision):
    return stats.beta.logpdf(y, precision * special.expit(eta), precision * special.expit(-eta))


def compute_ordered_beta_log_density(y, eta, precision, lower, upper):
    zero, one = special.log_expit(lower - eta), special.log_expit(eta - upper)
    between = special.log_expit(eta - lower) + special.log_expit(upper - eta)
    between += np.log1p(-np.exp(lower - upper))
    interior = compute_beta_log_density(np.where(y % 1, y, 0.5), eta, precision)
    return np.where(y == 0, zero, np.where(y == 1, one, between + interior))


def compute_beta_binomial_log_density(y, eta, precision, trials=1):
    a, b = precision * special.expit(eta), precision * special.expit(-eta)
    log_choose = -np.log1p(trials) - special.betaln(y + 1, trials - y + 1)
    return log_choose + special.betaln(a + y, b + (trials - y)) - special.betaln(a, b)


def compute_tweedie_components(eta, dispersion, power):
    """The Poisson rate, and the shape and scale of one gamma variable."""
    rate = np.exp((2 - power) * eta) / (dispersion * (2 - power))
    return rate, (2 - power) / (power - 1), dispersion * (power - 1) * np.exp((power - 1) * eta)


def compute_tweedie_log_density(y, eta, dispersion, power):
    """By the sum over the number of gamma variables, far beyond its largest term."""
    rate, shape, scale = compute_tweedie_components(eta, dispersion, power)
    peak = np.max(y ** (2 - power) / (dispersion * (2 - power)))
    x, total = (y + (y == 0)) / scale, -np.inf
    log_base = np.log(rate) + shape * np.log(x)
    for j in range(1, int(peak + 8 * np.sqrt(peak)) + 15):
        term = j * log_base - special.gammaln(j + 1) - special.gammaln(j * shape)
        total = np.logaddexp(total, term)
    return np.where(y == 0, 0, total - x - np.log(x * scale)) - rate


def simulate_tweedie(rng, eta, dispersion=1.5, power=1.5):
    rate, shape, scale = compute_tweedie_components(eta, dispersion, power)
    return rng.gamma(rng.poisson(rate) * shape, scale)


def simulate_beta(rng, eta, precision=8.0):
    y = rng.beta(precision * special.expit(eta), precision * special.expit(-eta))
    return np.clip(y, 1e-300, 1 - 1e-16)


def simulate_zero_inflated_counts(rng, eta):
    return rng.poisson(rng.gamma(3, np.exp(0.5 + eta))) * (rng.random(len(eta)) > 0.3)


def compute_quantile_log_density(y, eta, sigma, quantile=0.5):
    """SciPy's asymmetric Laplace distribution has P(y < loc) = kappa^2 / (1 + kappa^2)."""
    kappa = np.sqrt(quantile / (1 - quantile))
    scale = sigma / (2 * np.sqrt(quantile * (1 - quantile)))
    return stats.laplace_asymmetric.logpdf(y, kappa, eta, scale)


def get_zero_feature_choices(p):
    return {"zero_features": [[], [], [0], None]}


# The keyword arguments of each ``EstimatorCase``.
AMOUNT_CASES = {
    "zinb": {
        "estimator": bayesreg.ZINBRegressor,
        "outcome": "count",
        "arguments": {"zero_features": []},
        "argument_choices": get_zero_feature_choices,
        "simulate": simulate_zero_inflated_counts,
        "log_density": compute_zinb_log_density,
    },
    "hurdle": {
        "estimator": bayesreg.HurdleRegressor,
        "outcome": "count",
        "arguments": {"zero_features": []},
        "argument_choices": lambda p: (
            get_zero_feature_choices(p)
            | {"distribution": ["poisson", "negative_binomial", "gamma", "lognormal"]}
        ),
        "simulate": simulate_zero_inflated_counts,
        "log_density": compute_hurdle_log_density,
    },
    "beta": {
        "estimator": bayesreg.BetaRegressor,
        "simulate": simulate_beta,
        "log_density": compute_beta_log_density,
    },
    "beta binomial": {
        "estimator": bayesreg.BetaBinomialRegressor,
        "outcome": "successes",
        "special_columns": ("trials",),
        "simulate": lambda rng, eta: 1 * (rng.logistic(eta) > 0),
        "log_density": compute_beta_binomial_log_density,
    },
    "tweedie": {
        "estimator": bayesreg.BayesianTweedie,
        "arguments": {"power": 1.5},
        "argument_choices": lambda p: {"power": [None, None, 1.1, 1.9]},
        "simulate": simulate_tweedie,
        "log_density": compute_tweedie_log_density,
    },
    "quantile": {
        "estimator": bayesreg.BayesianQuantileRegressor,
        "outcome": "real",
        "argument_choices": lambda p: {"quantile": [0.5, 0.1, 0.99]},
        "simulate": lambda rng, eta: rng.normal(eta),
        "log_density": compute_quantile_log_density,
    },
}
