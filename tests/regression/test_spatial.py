"""Spatial terms, against dense computations and through the public interface."""

import pickle

import numpy as np
import pandas as pd
import pytest
from cases import REGRESSIONS
from hypothesis import given, settings
from hypothesis import strategies as st
from montecarlo import SIGMAS, assert_mean
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from scipy.linalg import block_diag
from scipy.sparse.csgraph import connected_components
from scipy.special import log_softmax, softmax
from sklearn.base import clone

import bayesreg as br
from bayesreg._regression.samplers.transport.sampler import TransportSampler
from bayesreg._regression.terms.spatial import build_scaled_precision
from bayesreg.priors import Beta, Gamma, HalfNormal, Horseshoe, Normal
from bayesreg.terms import GroupEffect, SpatialEffect, Spline

QUICK = {"random_state": 0, "n_chains": 2}
SHAPES = 2.0, 1.5
PRIORS = {"sd_prior": HalfNormal(1.0), "mixing_prior": Beta(*SHAPES)}
PRIOR_DRAW_COUNT = 200_000


def build_lattice(row_count, column_count=1):
    points = np.indices((row_count, column_count)).reshape(2, -1).T
    return 1.0 * (np.abs(points[:, None] - points).sum(axis=2) == 1)


# Regions 0 to 3 and 5 to 7 are connected, and 4 is an island.
SMALL_MAP = block_diag(build_lattice(4), 0, build_lattice(3))
LABELS = list("abcdefgh")
FRAME = pd.DataFrame(SMALL_MAP, LABELS, LABELS)
NEIGHBOURS = {label: list(FRAME.columns[FRAME[label] > 0]) for label in LABELS}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def compute_field_covariance(weights):
    """By the pseudo-inverse of each component's Laplacian."""
    covariance, (count, components) = np.eye(len(weights)), connected_components(weights)
    for index in range(count):
        if len(own := weights[block := np.ix_(*[components == index] * 2)]) > 1:
            inverse = np.linalg.pinv(np.diag(own.sum(axis=1)) - own, rtol=1e-10)
            covariance[block] = inverse / stats.gmean(inverse.diagonal())
    return covariance


def draw_prior(rng, name, copy_count=1):
    """Draws under ``PRIORS`` on ``SMALL_MAP``, with effects (copy, draw, region)."""
    sd, mixing = np.abs(rng.normal(size=PRIOR_DRAW_COUNT)), rng.beta(*SHAPES, PRIOR_DRAW_COUNT)
    covariance, shape = compute_field_covariance(SMALL_MAP), (copy_count, PRIOR_DRAW_COUNT)
    field = rng.multivariate_normal(np.zeros(len(SMALL_MAP)), covariance, shape, method="eigh")
    noise = rng.normal(size=field.shape)
    effects = (sd * np.sqrt(mixing))[:, None] * field + (sd * np.sqrt(1 - mixing))[:, None] * noise
    effects = effects[0] if copy_count == 1 else effects
    return {f"{name}_sd": sd, f"{name}_mixing": mixing, f"{name}_effect": effects}


def assert_matches_importance_sampling(posterior, prior_draws, log_likelihood):
    weights = softmax(log_likelihood)
    assert weights @ weights < 1e-3
    for key, values in prior_draws.items():
        values = values.reshape(len(weights), -1)
        draws = posterior[key].reshape(*posterior.shape, -1)
        for power in (1, 2):
            expected = weights @ values**power
            variance = weights**2 @ (values**power - expected) ** 2
            mcse = br.Posterior({"x": draws**power}).summary()["mcse"]
            error = np.abs((draws**power).mean(axis=(0, 1)) - expected)
            assert np.all(error <= SIGMAS * np.sqrt(variance + np.square(mcse))), (key, power)


def simulate_rows(rng, row_count=60):
    X = pd.DataFrame({"x": rng.normal(size=row_count), "r": np.resize(LABELS, row_count)})
    return X, rng.normal(X.x + np.resize(np.linspace(-1, 1, 8), row_count))


def fit_map(adjacency, X, y, **arguments):
    terms = [SpatialEffect("r", adjacency, **arguments)]
    return br.BayesianLinearRegression(terms=terms, **QUICK).fit(X, y)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(2, 60), st.floats(0.01, 0.6), st.integers(0, 1000))
def test_scaled_precision_random_graph_inverts_dense_covariance(size, density, seed):
    rng = np.random.default_rng(seed)
    weights = np.triu(rng.uniform(0.1, 3, (size, size)) * (rng.random((size, size)) < density), 1)
    weights += weights.T
    precision, components = build_scaled_precision(sparse.csr_array(weights))
    covariance = np.linalg.pinv(precision.toarray(), rtol=1e-10)
    assert_allclose(covariance, compute_field_covariance(weights), atol=1e-8)
    assert_array_equal(components < 0, ~weights.any(axis=1))


def test_posterior_normal_outcome_matches_dense_computation(rng):
    """With islands, a component without rows, and a clique that takes the LAPACK path."""
    weights = block_diag(build_lattice(6, 5), 0, 1 - np.eye(20), build_lattice(3), 0)
    order = rng.permutation(size := len(weights))
    weights, codes = weights[np.ix_(order, order)], order.argsort()[rng.integers(51, size=70)]
    covariance, design = compute_field_covariance(weights), rng.normal(size=(70, 9))
    y = rng.normal(rng.multivariate_normal(np.zeros(size), covariance)[codes] + design[:, 0], 0.5)
    model = br.BayesianLinearRegression(
        terms=[SpatialEffect("r", sparse.coo_array(weights), **PRIORS)],
        intercept_prior=Normal(0, 1),
        coef_prior=Normal(0, 1),
        sigma_prior=Gamma(1e6, 2e6),
        n_draws=2000,
        random_state=0,
    )
    regions = pd.Categorical(codes, range(size))
    posterior = model.fit(pd.DataFrame(design).add_prefix("x").assign(r=regions), y).posterior_

    sd, mixing = np.meshgrid(np.linspace(0.2, 2.4, 34), (np.arange(40) + 0.5) / 40)
    sd, mixing = sd.reshape(-1, 1, 1), mixing.reshape(-1, 1, 1)
    prior = sd**2 * (mixing * covariance + (1 - mixing) * np.eye(size))
    marginal = prior[:, codes][:, :, codes] + 1 + design @ design.T + 0.25 * np.eye(len(y))
    inverse = np.linalg.inv(marginal)
    log_prior = stats.norm.logpdf(sd) + stats.beta.logpdf(mixing, *SHAPES)
    mass = softmax(log_prior.ravel() - (np.linalg.slogdet(marginal)[1] + inverse @ y @ y) / 2)
    gains = prior[:, :, codes] @ inverse
    variances = prior.diagonal(0, 1, 2) - np.sum(gains * prior[:, :, codes], axis=2)
    for key, values in {"r_sd": sd.ravel(), "r_mixing": mixing.ravel()}.items():
        assert_mean(posterior[key], mass @ values, key)
        assert_mean(posterior[key] ** 2, mass @ values**2, key)
    for index, draws in enumerate(np.moveaxis(posterior["r_effect"], -1, 0)):
        means = gains[:, index] @ y
        assert_mean(draws, mass @ means, f"effect {index}")
        assert_mean(draws**2, mass @ (means**2 + variances[:, index]), f"square {index}")


@pytest.mark.parametrize("has_line_updates", [False, True])
def test_posterior_poisson_with_groups_matches_importance_sampling(
    rng, monkeypatch, has_line_updates
):
    run = TransportSampler.run

    def run_with_line_updates(self, *arguments):
        for chain in self.chains:
            chain.has_line_updates = has_line_updates
        return run(self, *arguments)

    monkeypatch.setattr(TransportSampler, "run", run_with_line_updates)
    X = pd.DataFrame({"r": [0, 0, 1, 3, 4, 5, 7], "row": range(7), "state": [0, 0, 0, 1, 1, 1, 1]})
    y, groups = np.array([4, 2, 3, 0, 1, 0, 2]), ["row", "state"]
    terms = [SpatialEffect("r", SMALL_MAP, **PRIORS)]
    terms += [GroupEffect(name, sd_prior=HalfNormal(0.5)) for name in groups]
    model = br.BayesianPoisson(terms=terms, intercept_prior=Normal(0, 0.5), random_state=0)
    draws = draw_prior(rng, "r") | {"intercept": rng.normal(0, 0.5, PRIOR_DRAW_COUNT)}
    eta = draws["intercept"][:, None] + draws["r_effect"][:, X.r]
    for name in groups:
        sd = draws[f"{name}_sd"] = np.abs(rng.normal(0, 0.5, (PRIOR_DRAW_COUNT, 1)))
        eta += rng.normal(0, sd, (PRIOR_DRAW_COUNT, X[name].nunique()))[:, X[name]]
    posterior = model.set_params(n_draws=4000).fit(X, y).posterior_
    assert_matches_importance_sampling(posterior, draws, np.sum(y * eta - np.exp(eta), axis=1))


@pytest.mark.parametrize("key", ["sigma", "shape"])
def test_posterior_one_row_in_each_region_matches_importance_sampling(rng, key):
    """The noise is confounded with the independent effects, so theta has other coordinates."""
    estimator = br.BayesianLinearRegression if key == "sigma" else br.NegativeBinomialRegressor
    y, priors = np.array([3, 2, 2, 0, 1, 0, 1, 2]), {f"{key}_prior": Gamma(6, 6)}
    terms = [SpatialEffect(0, SMALL_MAP, name="r", **PRIORS)]
    y = y / 2 if key == "sigma" else y
    model = estimator(terms=terms, intercept_prior=Normal(0.5, 0.5), **priors)
    model.set_params(n_draws=4000, random_state=0).fit(np.arange(8)[:, None], y)
    draws = draw_prior(rng, "r") | {key: (value := rng.gamma(6, 1 / 6, (PRIOR_DRAW_COUNT, 1)))}
    eta = rng.normal(0.5, 0.5, (PRIOR_DRAW_COUNT, 1)) + draws["r_effect"]
    if key == "sigma":
        log_densities = stats.norm.logpdf(y, eta, value)
    else:
        log_densities = stats.nbinom.logpmf(y, value, value / (value + np.exp(eta)))
    assert_matches_importance_sampling(model.posterior_, draws, log_densities.sum(axis=1))


def test_posterior_multinomial_matches_importance_sampling(rng):
    codes, y = np.array([0, 0, 0, 1, 1, 3, 3, 4, 5, 5, 7]), [0, 0, 0, 0, 1, 2, 2, 1, 1, 1, 0]
    terms = [SpatialEffect(0, SMALL_MAP, name="r", **PRIORS)]
    model = br.MultinomialLogit(terms=terms, intercept_prior=Normal(0, 0.5))
    model.set_params(n_draws=4000, random_state=0).fit(codes[:, None], y)
    draws = draw_prior(rng, "r", 3)
    draws["r_effect"] = np.sqrt(0.5) * (draws["r_effect"] - draws["r_effect"][2]).swapaxes(0, 1)
    intercepts = rng.normal(0, [[0.5], [0.5], [0]], (PRIOR_DRAW_COUNT, 3, 1))
    log_probabilities = log_softmax(intercepts + draws["r_effect"], axis=1)[:, y, codes]
    assert_matches_importance_sampling(model.posterior_, draws, log_probabilities.sum(axis=1))


def test_posterior_fields_on_mean_and_sigma_match_importance_sampling(rng):
    codes, y = np.array([0, 0, 1, 3, 3, 4, 5]), np.array([1.5, 1.0, 0.8, -2.0, 1.0, 0.3, -0.7])
    terms = [SpatialEffect("r", SMALL_MAP, **PRIORS, parameter=x) for x in (None, "sigma")]
    model = br.BayesianLinearRegression(
        terms=terms, intercept_prior=Normal(0, 0.5), sigma_prior=Gamma(20, 20), random_state=0
    )
    model.set_params(n_draws=2000).fit(pd.DataFrame({"r": codes}), y)
    draws = draw_prior(rng, "r") | draw_prior(rng, "sigma_r")
    draws["sigma"] = rng.gamma(20, 1 / 20, (PRIOR_DRAW_COUNT, 1))
    mean = rng.normal(0, 0.5, (PRIOR_DRAW_COUNT, 1)) + draws["r_effect"][:, codes]
    sigma = draws["sigma"] * np.exp(draws["sigma_r_effect"][:, codes])
    log_likelihood = stats.norm.logpdf(y, mean, sigma).sum(axis=1)
    assert_matches_importance_sampling(model.posterior_, draws, log_likelihood)


def test_fit_with_spline_group_and_horseshoe_recovers_each_term(rng):
    codes, x, batch = rng.integers(36, size=400), rng.uniform(-3, 3, 400), np.arange(400) % 5
    field, curve = np.cos(np.arange(36) // 6 * 0.6), np.sin(2 * x)
    X = pd.DataFrame({"r": codes, "x": x, "batch": batch, "z": rng.normal(size=400)})
    terms = [SpatialEffect("r", build_lattice(6, 6)), Spline("x"), GroupEffect("batch")]
    model = br.BayesianLinearRegression(terms=terms, coef_prior=Horseshoe(), **QUICK)
    model.fit(X, rng.normal(mean := field[codes] + curve + batch / 4, 0.3))
    assert np.corrcoef(model.group_effects("r")["mean"], field)[0, 1] > 0.98
    assert np.std(model.predict(X) - mean) < 0.15
    assert model.posterior_.mean("r_mixing") > 0.7


@pytest.mark.parametrize("estimator", REGRESSIONS, ids=lambda x: x.__name__)
def test_fit_every_family_predicts_region_without_rows(rng, estimator):
    X, eta = simulate_rows(rng, 120)
    X, y = X[X.r != "a"], REGRESSIONS[estimator].simulate(rng, eta[X.r != "a"] / 2)
    model = estimator(terms=[SpatialEffect("r", NEIGHBOURS)], **QUICK).fit(X, y)
    assert {"r_sd", "r_mixing"} <= set(model.summary().index)
    assert model.posterior_["r_effect"].shape[-1] == len(LABELS)
    assert np.isfinite(model.sample_mean(X.assign(r="a"))).all()


def test_adjacency_every_form_gives_same_draws(rng):
    X, y = simulate_rows(rng)
    order = rng.permutation(8)
    expected = fit_map(NEIGHBOURS, X, y).posterior_["r_effect"]
    for adjacency in [
        FRAME.iloc[order, ::-1].astype(bool),
        SMALL_MAP + np.eye(8),
        SMALL_MAP.astype(int).tolist(),
        sparse.csc_matrix(7 * SMALL_MAP, dtype=np.float32),
        {label: np.array(2 * NEIGHBOURS[label]) for label in reversed(LABELS)},
        pd.Series(NEIGHBOURS).map(set),
    ]:
        assert_array_equal(fit_map(adjacency, X, y).posterior_["r_effect"], expected)
        term = SpatialEffect("r", adjacency)
        assert clone(term) == term != SpatialEffect("r", 1 - SMALL_MAP)


@pytest.mark.parametrize("adjacency", [NEIGHBOURS, SMALL_MAP[::-1, ::-1]], ids=["mapping", "array"])
def test_levels_categorical_column_follow_categories(rng, adjacency):
    X, y = simulate_rows(rng)
    X, y = X[X.r != "b"], y[X.r != "b"]
    model = fit_map(adjacency, X.assign(r=pd.Categorical(X.r, LABELS[::-1])), y)
    table, expected = model.group_effects(), fit_map(FRAME, X, y).group_effects()
    assert list(table.index) == list(expected.index)[::-1] == LABELS[::-1]
    assert np.all(np.abs(table["mean"] - expected["mean"]) < 0.25 * expected["sd"].max())


def test_default_priors_other_units_scale_effects(rng):
    X, y = simulate_rows(rng)
    first, second = (fit_map(FRAME, X, scale * y).posterior_ for scale in (1, 2.0**20))
    assert_allclose(second["r_effect"], 2.0**20 * first["r_effect"], atol=10)
    assert_allclose(second["r_mixing"], first["r_mixing"], atol=1e-5)


def test_pickle_fitted_model_keeps_predictions_and_rejects_unknown_region(rng):
    X, y = simulate_rows(rng)
    restored = pickle.loads(pickle.dumps(model := fit_map(sparse.csr_array(SMALL_MAP), X, y)))
    assert_array_equal(restored.predict_interval(X), model.predict_interval(X))
    assert restored.priors_["r_mixing_prior"] == Beta(1.0, 1.0)
    with pytest.raises(ValueError, match=r"level z in row 0, which its `adjacency` lacks"):
        restored.predict(X.assign(r="z"))
    assert np.isfinite(restored.predict(X.assign(r="z"), average_group=True)).all()


@pytest.mark.parametrize(
    ("adjacency", "message"),
    [
        (np.triu(SMALL_MAP), "symmetric, but its weight is 1 from 'a' to 'b', and 0 in reverse"),
        (NEIGHBOURS | {"e": ["a"]}, "symmetric, but its weight is 1 from 'e' to 'a'"),
        (FRAME.div(FRAME.sum().clip(1), axis=0), "do not standardise the rows"),
        (FRAME.drop(index="c", columns="c"), "lacks the level 'c'"),
        (NEIGHBOURS | {"e": ["z"]}, "lacks the level 'z', which it lists as a neighbour of 'e'"),
        (NEIGHBOURS | {"e": None}, "empty for an island; got None for 'e'"),
        (FRAME.iloc[:, 1:], "each level once in its index and in its columns"),
        (pd.DataFrame(SMALL_MAP), "labels of type"),
        (SMALL_MAP[1:, 1:], "7 rows and no labels, but the column has 8 levels"),
        (SMALL_MAP[1:], r"square matrix.*\(7, 8\)"),
        (-SMALL_MAP, "finite and non-negative"),
        (np.where(SMALL_MAP, 1, np.nan), "finite and non-negative"),
        (np.eye(8), "no pair of neighbours"),
        ({}, "lacks the level 'a'"),
        ("map.csv", "square numeric matrix"),
        (None, "square matrix"),
    ],
)
def test_adjacency_invalid_raises_error_with_cause(rng, adjacency, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fit_map(adjacency, *simulate_rows(rng))


def test_adjacency_with_too_much_fill_raises_size_error(monkeypatch):
    monkeypatch.setattr("bayesreg._runtime.limits.MAX_ARRAY_SIZE", 10_000)
    with pytest.raises(ValueError, match="Give each region fewer neighbours"):
        build_scaled_precision(sparse.csr_array(build_lattice(20, 20)))


def test_mixing_prior_not_beta_raises_error(rng):
    with pytest.raises(TypeError, match=r"SpatialEffect\('r'\).mixing_prior"):
        fit_map(FRAME, *simulate_rows(rng), mixing_prior=HalfNormal(1.0))
