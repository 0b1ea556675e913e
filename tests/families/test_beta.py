"""The beta and beta-binomial families: boundaries, extreme precisions and many trials."""

import numpy as np
import pytest
from cases_amounts import compute_ordered_beta_log_density, simulate_beta
from montecarlo import assert_matches_grid
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

from bayesreg import BayesianLogit, BetaBinomialRegressor, BetaRegressor, compare
from bayesreg._families.beta import BetaDistribution
from bayesreg._families.beta_binomial import BetaBinomialDistribution
from bayesreg.priors import Gamma, Normal


def simulate_proportions(lower=-np.inf, upper=np.inf, row_count=300):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(row_count, 1))
    latent, y = rng.logistic(X[:, 0]), simulate_beta(rng, X[:, 0])
    return X, np.where(latent < lower, 0, np.where(latent > upper, 1, y))


def test_ordered_beta_cutpoints_match_quadrature():
    y = np.array([0, 0, 0.3, 0.6, 1])

    def compute_log_density(lower, log_distance):
        upper = lower + np.exp(log_distance)
        total = sum(compute_ordered_beta_log_density(v, 0.0, 4.0, lower, upper) for v in y)
        return total + stats.norm.logpdf(lower, -1, 2) + stats.norm.logpdf(upper, 2) + log_distance

    fixed = {"intercept_prior": Normal(0, 1e-4), "precision_prior": Gamma(4e6, 1e6)}
    model = BetaRegressor(cutpoints_prior=Normal([-1, 2], [2, 1]), random_state=0, **fixed)
    cutpoints = model.fit(np.zeros((5, 1)), y).posterior_["cutpoints"]
    draws = [cutpoints[..., 0], np.log(np.diff(cutpoints)[..., 0])]
    axes = [np.linspace(-5.5, 3.5, 150), np.linspace(-3.5, 2.6, 150)]
    assert_matches_grid(draws, axes, compute_log_density)


@pytest.mark.parametrize("truth", [{"zero": -1}, {"one": 1.5}, {"zero": -1, "one": 1.5}], ids=str)
def test_beta_boundary_values_get_cutpoints_and_point_masses(truth):
    X, y = simulate_proportions(truth.get("zero", -np.inf), truth.get("one", np.inf))
    model = BetaRegressor(random_state=0).fit(X, y)
    table = model.summary("cutpoints")
    assert list(table.index) == [f"cutpoints[{label}]" for label in truth]
    assert (np.abs(table["mean"] - list(truth.values())) < 4 * table.sd).all()
    lower, upper = model.predict_interval([[0]], level=0.9)[0]
    assert (lower == 0, upper == 1) == ("zero" in truth, "one" in truth)
    assert model.predict(X).mean() == pytest.approx(y.mean(), abs=4 * y.std() / np.sqrt(len(y)))


def test_log_likelihood_boundary_without_cutpoint_raises_unless_prior_is_set():
    X, y = simulate_proportions(row_count=40)
    with pytest.raises(
        ValueError, match=r"row 1 is 1. The training data had no 1.*cutpoints_prior"
    ):
        BetaRegressor(random_state=0).fit(X, y).log_likelihood(X[:2], [0.5, 1])
    model = BetaRegressor(cutpoints_prior=Normal(0, 5), random_state=0).fit(X, y)
    assert np.isfinite(model.log_likelihood(X[:2], [0, 1])).all()


@pytest.mark.parametrize(("intercept", "precision"), [(0, 1e12), (-20, 1e10)])
def test_beta_extreme_precision_is_recovered(intercept, precision):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 1))
    y = simulate_beta(rng, intercept + 0.5 * X[:, 0], precision)
    posterior = BetaRegressor(random_state=0).fit(X, y).posterior_
    for draws, truth in (posterior["coef"], 0.5), (np.log(posterior["precision"] / precision), 0):
        assert abs(draws.mean() - truth) < 4 * draws.std() < 0.8


@pytest.mark.parametrize(
    ("estimator", "y", "message"),
    [
        (BetaRegressor, [0.5, 40, 70], "row 1 is 40. If it holds percentages, divide it by 100"),
        (BetaRegressor, [0.5, 0.1, -0.2], "row 2 is -0.2.*StudentTRegressor"),
        (BetaRegressor, [0, 1, 1], "BayesianLogit"),
        (BetaBinomialRegressor, [0, 1, 4], "row 2 is 4. Give `trials`"),
    ],
)
def test_fit_outcome_outside_support_raises_with_row_and_remedy(estimator, y, message):
    with pytest.raises(ValueError, match=message):
        estimator().fit([[0], [1], [2]], y)


@pytest.mark.parametrize("precision", [1e-3, 0.5, 8, 299, 1e4])
def test_beta_cdf_any_precision_matches_scipy(precision):
    y = np.array([-1, 0, 1e-200, 1e-5, 0.1, 0.45, 0.5, 0.55, 0.9, 1 - 1e-12, 1, 2])
    eta = np.linspace(-12, 12, 49)[:, None] * np.ones(len(y))
    expected = stats.beta.cdf(y, precision * special.expit(eta), precision * special.expit(-eta))
    assert_allclose(BetaDistribution(eta, np.full((1, 1), precision)).cdf(y), expected, atol=1e-9)


@pytest.mark.parametrize("trials", [1, 7, 550, 3000])
def test_beta_binomial_cdf_any_precision_matches_scipy(trials):
    y = np.floor(np.array([-1, 0, 0.05, 0.29, 0.3, 0.32, 0.6, 0.97, 1, 2]) * trials)
    precision = np.geomspace(0.01, 1e6, 9)[:, None] * np.ones(len(y))
    a, b = 0.3 * precision, 0.7 * precision
    masses = stats.betabinom.pmf(np.arange(-1, trials + 1), trials, a[:, :1], b[:, :1])
    expected = masses.cumsum(axis=1)[:, np.clip(y + 1, 0, trials + 1).astype(int)]
    actual = BetaBinomialDistribution(a, b, np.full((1, 1), float(trials))).cdf(y)
    assert_allclose(actual, expected, atol=1e-5)


@pytest.mark.filterwarnings("ignore:The counts are overdispersed")
def test_beta_binomial_overdispersed_counts_beats_logit_and_predicts_counts():
    rng = np.random.default_rng(0)
    X, trials = rng.normal(size=(100, 1)), rng.integers(0, 40, 100)
    y = rng.binomial(trials, simulate_beta(rng, X[:, 0], 4.0))
    model = BetaBinomialRegressor(random_state=0).fit(X, y, trials=trials)
    logit = BayesianLogit(random_state=0).fit(X, y, trials=trials)
    assert_array_equal(compare({"logit": logit, "beta": model}).index, ["beta", "logit"])
    eta = model.posterior_["intercept"][..., None] + model.posterior_["coef"] @ X.T
    assert_allclose(model.sample_mean(X, trials=trials), trials * special.expit(eta))
    assert_allclose(model.predict(X, trials=trials), trials * special.expit(eta).mean(axis=(0, 1)))
    with pytest.raises(ValueError, match="Pass `trials=`"):
        model.predict(X)


def test_fit_rounding_error_outside_unit_interval_is_read_as_boundary():
    X, y = np.arange(6.0)[:, None], np.array([0, 0.3, 0.1, 1, 0.6, 1])
    errors = np.array([-2e-16, 0, 0, 2e-16, 0, 0])
    exact, rounded = (
        BetaRegressor(n_draws=250, random_state=0).fit(X, values) for values in (y, y + errors)
    )
    assert rounded.coef_ == exact.coef_


def test_fit_losses_draws_and_wins_raises_and_names_ordinal_model():
    with pytest.raises(ValueError, match=r"only the value 0\.5 .* OrdinalLogit"):
        BetaRegressor().fit(np.arange(6.0)[:, None], [0, 0, 0.5, 0.5, 1, 1])
