"""Each approximation against the exact computation that it replaces."""

import numpy as np
import pytest
from cases import REGRESSIONS, simulate_regression
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special

import bayesreg
from bayesreg._inference.independence import IndependenceMetropolis
from bayesreg._regression import criteria
from bayesreg._regression import data as data_module
from bayesreg._regression.approximations import prediction

AUDITED = [
    bayesreg.BayesianGamma,
    bayesreg.MultinomialLogit,
    bayesreg.NegativeBinomialRegressor,
    bayesreg.StudentTRegressor,
    bayesreg.ZIPRegressor,
]
SMOOTH = [bayesreg.BayesianLogit, bayesreg.ProbitBinomial, bayesreg.BayesianPoisson]


@pytest.mark.parametrize(
    ("estimator", "n", "p"),
    [(each, n, 4) for each in [*SMOOTH, bayesreg.LaplaceRegressor] for n in (1500, 20_000)]
    + [(each, 2500, 9) for each in SMOOTH]
    + [(each, 6000, 3) for each in AUDITED],
)
def test_likelihood_bound_same_seed_gives_exact_chain(estimator, n, p, monkeypatch):
    X, y = simulate_regression(estimator, n, p)
    weights = np.random.default_rng(0).random(n) * 2
    bounded = estimator(random_state=0, criteria=False).fit(X, y, weights)
    assert bounded.sampler_info_["full_evaluations"] < 2000
    start = IndependenceMetropolis.__init__
    monkeypatch.setattr(
        IndependenceMetropolis, "__init__", lambda *arguments: start(*arguments[:5])
    )
    full = estimator(random_state=0, criteria=False).fit(X, y, weights)
    assert "full_evaluations" not in full.sampler_info_
    assert_array_equal(bounded.posterior_["coef"], full.posterior_["coef"])


# The Cox model has too many parameters.
WITH_CUBATURE = [x for x in REGRESSIONS if x is not bayesreg.BayesianCox]


def assert_criteria_match_exact(model, X, y, monkeypatch, tolerance=0.01, **inputs):
    exact_row_counts, compute_exact_moments = [], criteria._compute_exact_moments

    def record_row_count(rows, *arguments):
        exact_row_counts.append(len(rows.y))
        return compute_exact_moments(rows, *arguments)

    monkeypatch.setattr(criteria, "_compute_exact_moments", record_row_count)
    model.fit(X, y, **inputs)
    approximate = [model.dic_, model.p_dic_, model.waic_, model.p_waic_]
    assert sum(exact_row_counts) < 0.75 * len(y)
    monkeypatch.setattr(criteria, "_select_cubature", lambda *arguments: None)
    model.fit(X, y, **inputs)
    assert_allclose(
        approximate, [model.dic_, model.p_dic_, model.waic_, model.p_waic_], 0, tolerance
    )


@pytest.mark.parametrize("estimator", WITH_CUBATURE)
def test_cubature_criteria_every_family_match_exact(estimator, monkeypatch):
    X, y = simulate_regression(estimator, 8000, p=3)
    assert_criteria_match_exact(estimator(random_state=0), X, y, monkeypatch)


def test_cubature_criteria_many_rows_are_well_within_monte_carlo_error(monkeypatch):
    model = bayesreg.NegativeBinomialRegressor(random_state=0)
    X, y = simulate_regression(type(model), criteria.MIN_SCALED_ERROR_ROWS, p=14)
    monte_carlo_error = 2 * np.sqrt(2 * 16 / 4000)  # of DIC, twice the mean of a chi-squared
    assert_criteria_match_exact(model, X, y, monkeypatch, monte_carlo_error / 4)


@pytest.mark.parametrize("seed", range(8))
def test_cubature_criteria_correlated_row_errors_match_exact(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(10_000, 4)), rng.normal(size=10_000)
    model = bayesreg.BayesianLinearRegression(random_state=seed)
    assert_criteria_match_exact(model, X, y, monkeypatch)


@pytest.mark.parametrize("n", [800, 20_000])
@pytest.mark.parametrize("case", ["large counts", "dispersed", "rare", "outliers", "weights"])
def test_cubature_criteria_extreme_data_match_exact(case, n, monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.standard_t(5, size=(n, 3))
    eta = 0.3 * X[:, 0]
    estimator, y, weights = {
        "large counts": (bayesreg.BayesianPoisson, rng.poisson(1e6 * np.exp(eta)), None),
        "dispersed": (bayesreg.BayesianPoisson, rng.poisson(rng.gamma(2, 3 * np.exp(eta))), None),
        "rare": (bayesreg.BayesianLogit, rng.logistic(eta - np.log(n / 50)) > 0, None),
        "outliers": (bayesreg.BayesianLinearRegression, eta + rng.standard_t(2, len(X)), None),
        "weights": (bayesreg.BayesianLogit, rng.logistic(eta) > 0, rng.lognormal(0, 2, len(X))),
    }[case]  # fmt: skip
    model = estimator(random_state=0)
    assert_criteria_match_exact(model, X, y, monkeypatch, sample_weight=weights)


THREE_PARAMETERS = {"StudentTRegressor", "ZINBRegressor", "HurdleRegressor", "BayesianTweedie"}


@pytest.mark.parametrize(
    "estimator",
    [x for x in REGRESSIONS if x.__name__ not in THREE_PARAMETERS and REGRESSIONS[x].log_density],
)
@pytest.mark.parametrize(("n", "p"), [(450, 2), (1500, 5)])
def test_moment_matched_criteria_few_rows_match_exact(estimator, n, p, monkeypatch):
    assert_criteria_match_exact(
        estimator(random_state=0), *simulate_regression(estimator, n, p), monkeypatch
    )


@pytest.mark.parametrize("estimator", list(REGRESSIONS))
def test_criteria_weighted_rows_follow_definitions(estimator):
    X, y = simulate_regression(estimator, 300)
    weights = np.random.default_rng(0).integers(0, 3, 300)
    model = estimator(random_state=0).fit(X, y, weights)
    pointwise = model.log_likelihood(X, y).reshape(-1, 300)
    lppd = special.logsumexp(pointwise, axis=0) - np.log(len(pointwise))
    penalty = pointwise.var(axis=0, ddof=1)
    assert_allclose([model.waic_, model.p_waic_], [-2 * (lppd - penalty), penalty] @ weights)
    deviance = -2 * pointwise.mean(axis=0) @ weights
    assert_allclose(model.dic_ - model.p_dic_, deviance)
    p_dic, posterior = model.p_dic_, model.posterior_
    model.posterior_ = bayesreg.Posterior({k: posterior.mean(k)[None, None] for k in posterior})
    assert_allclose(p_dic, deviance + 2 * model.log_likelihood(X, y)[0, 0] @ weights, atol=1e-7)


@pytest.mark.parametrize("estimator", WITH_CUBATURE)
def test_cubature_predictions_every_family_are_within_monte_carlo_error(estimator):
    X, y = simulate_regression(estimator, 2500)
    model = estimator(random_state=0, criteria=False).fit(X, y)
    X[:10] *= 8  # some rows need the draws
    many, few = model._prepare_predictive(X, {}), model._prepare_predictive(X[:40], {})
    assert prediction._build_cubature(many) is not None
    draws = model.sample_mean(X[:40]).reshape(4000, 40, -1)
    error = draws.std(axis=0) / np.sqrt(4000)
    assert (np.abs(many.mean()[:40] - few.mean()).reshape(40, -1) <= 0.2 * error + 1e-12).all()
    coded = y.astype(float)
    assert_allclose(
        many.compute_log_predictive(coded)[:40], few.compute_log_predictive(coded[:40]), atol=1e-4
    )
    if draws.shape[2] > 1:  # classes
        return
    approximate, full = model.predict_interval(X)[:40], model.predict_interval(X[:40])
    for row, end in np.argwhere(np.abs(approximate - full) > 0.5 * error):
        # An integer quantile may differ only if the cdf there is within Monte Carlo error.
        assert abs(approximate[row, end] - full[row, end]) == 1
        below = few.get_distribution(slice(None)).cdf(np.minimum(approximate, full)[:, end])[:, row]
        assert abs(below.mean() - (0.025, 0.975)[end]) <= 0.5 * below.std() / np.sqrt(4000)


@pytest.mark.parametrize("estimator", list(REGRESSIONS))
def test_fit_sparse_chunks_match_dense_posterior(estimator, monkeypatch):
    X, y = simulate_regression(estimator, 700, p=8)
    X[:, 1:] *= np.abs(X[:, 1:]) > 1.3
    X[:, 0] += 100
    dense = estimator(random_state=0).fit(X, y)
    monkeypatch.setattr(data_module, "MAX_DENSIFIED_ENTRIES", 0)
    monkeypatch.setattr(data_module, "MAX_CHUNK_ROWS", 512)
    model = estimator(random_state=0).fit(sparse.coo_matrix(X), y)
    expected, actual = (each.posterior_.summary().dropna() for each in (dense, model))
    assert (
        np.abs(expected["mean"] - actual["mean"]) < 4.5 * np.hypot(expected.mcse, actual.mcse)
    ).all()
    assert_allclose(model.sample_mean(sparse.csr_array(X[:5])), model.sample_mean(X[:5]))
