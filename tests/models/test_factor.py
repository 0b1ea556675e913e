import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, stats
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from bayesreg import FactorAnalysis
from bayesreg._inference.context import SamplerContext
from bayesreg._kernels.factor import FactorChain
from bayesreg._kernels.procrustes import align_draws
from bayesreg._kernels.simd import diagnostics
from bayesreg._models.factor.component_count import select_component_count
from bayesreg._models.factor.sampler import compute_log_likelihood, start_chains
from bayesreg.priors import Exponential, GammaPrecision, HalfNormal, Normal


def simulate_data(seed, n=300, k=2, per_factor=4, correlation=0.0):
    rng = np.random.default_rng(seed)
    loadings = np.eye(k).repeat(per_factor, axis=1) * np.linspace(1.5, 0.9, k * per_factor)
    cov = np.where(np.eye(k), 1, correlation)
    scores = rng.multivariate_normal(np.zeros(k), cov, n)
    return rng.normal(scores @ loadings, 0.6), loadings, scores


def compute_covariances(posterior):
    loadings, noise_sd = posterior.stacked("loadings"), posterior.stacked("noise_sd")
    mixed = posterior.stacked("factor_corr") @ loadings if "factor_corr" in posterior else loadings
    return loadings.mT @ mixed + noise_sd[:, None] ** 2 * np.eye(noise_sd.shape[1])


def compute_z_scores(values, expected):
    """For (chain, draw, quantity), how many Monte Carlo errors each mean is from ``expected``."""
    error = values.std(axis=(0, 1)) / np.sqrt(
        diagnostics.compute_mean_ess(np.ascontiguousarray(values))
    )
    return (values.mean(axis=(0, 1)) - expected) / error


@pytest.mark.parametrize(("n", "shifted"), [(3, False), (5, True), (9, False)])
def test_factor_chain_sweep_preserves_joint_distribution(n, shifted):
    """New data and a few sweeps, in turn, must keep the parameters distributed as their prior."""
    rng, p, k = np.random.default_rng(n), 3, 2
    loc = shifted * rng.normal(size=(p, k))
    sd = rng.uniform(0.5, 1.5, (p, k if shifted else 1)) * np.ones(k)
    noise_prior = HalfNormal(1.5)._build_coefficients(p, "")
    mean, noise_sd, loadings = np.ones(p), np.ones(p), rng.normal(loc, sd)
    out, standard = np.empty((1, p * (k + 2))), []
    for _ in range(6000):
        X = mean + rng.normal(size=(n, k)) @ loadings.T + noise_sd * rng.normal(size=(n, p))
        center = X.mean(axis=0)
        scatter, mean_prior = (X - center).T @ (X - center), np.array([1 - center, np.full(p, 4)])
        priors = mean_prior, np.array([loc, sd**-2]), noise_prior
        FactorChain(rng, n, scatter, *priors, loadings, noise_sd, 0).advance(out, 3, 0, 60)
        mean, noise_sd = center + out[0, :p], out[0, p : 2 * p].copy()
        loadings = out[0, 2 * p :].reshape(p, k).copy()
        standard.append(np.r_[2 * (mean - 1), ((loadings - loc) / sd).ravel(), noise_sd / 1.5])
    z = np.array(standard)
    z[:, -p:] = stats.norm.ppf(stats.halfnorm.cdf(z[:, -p:]))
    i, j = np.triu_indices(z.shape[1])
    moments = np.hstack([z, z[:, i] * z[:, j] - (i == j), (z**2).mean(axis=1, keepdims=True) - 1])
    assert np.abs(compute_z_scores(moments[None], 0)).max() < 4.8


def test_fit_one_column_matches_quadrature():
    """Loading and noise trade off along a ridge, which ends at a noise of zero."""
    x = np.random.default_rng(0).normal(3, 2, 25)
    model = FactorAnalysis(
        mean_prior=Normal(1, 1),
        loadings_prior=Normal(0, 1.5),
        noise_sd_prior=Exponential(1.0),
        n_draws=4000,
        random_state=0,
    ).fit(x[:, None])
    loading, noise = np.meshgrid(*[np.arange(0.005, 6, 0.01)] * 2)
    variance = loading**2 + noise**2
    log_density = (
        -12 * np.log(variance)
        - 12.5 * x.var() / variance
        - loading**2 / 4.5
        - noise
        + stats.norm.logpdf(x.mean(), 1, np.sqrt(1 + variance / 25))
    )
    weights = np.exp(log_density - log_density.max())
    mean = (1 + 25 * x.mean() / variance) / (1 + 25 / variance)
    expected = [np.average(v, weights=weights) for v in (mean, loading, noise, noise < 0.1)]
    draws = [model.posterior_[name].reshape(4, -1) for name in ("mean", "loadings", "noise_sd")]
    assert (
        np.abs(compute_z_scores(np.stack([*draws, draws[2] < 0.1], axis=-1), expected)).max() < 4.5
    )


def test_fit_any_units_recovers_loadings():
    X, loadings, scores = simulate_data(0, n=2000, k=3)
    scale = 10.0 ** np.arange(-6, 6)
    model = FactorAnalysis(random_state=0).fit((X + 1000) * scale)
    assert model.n_components_ == 3
    assert np.abs(model.components_ - loadings * scale).max(axis=0) / scale == pytest.approx(
        0, abs=0.12
    )
    assert (model.posterior_.stacked("loadings").std(axis=0) / scale).max() < 0.04
    assert_allclose(np.sqrt(model.noise_variance_) / scale, 0.6, atol=0.08)
    means, sds = model.transform((X[:500] + 1000) * scale, return_std=True)
    assert ((means - scores[:500]) / sds).std() == pytest.approx(1, abs=0.1)


def test_fit_promax_recovers_factor_correlation():
    X, loadings, _ = simulate_data(1, n=1500, correlation=0.5)
    model = FactorAnalysis(n_components=2, rotation="promax", random_state=0).fit(X)
    correlation = model.posterior_.stacked("factor_corr")[:, 0, 1]
    assert 0.01 < correlation.std() < 0.04
    assert correlation.mean() == pytest.approx(0.5, abs=0.1)
    assert_allclose(model.components_, loadings, atol=0.15)


@pytest.mark.parametrize("rotation", ["varimax", "promax", None])
def test_outputs_any_rotation_match_dense_algebra(rotation):
    X = simulate_data(2, n=70, correlation=0.3)[0] + 5
    common = {"n_components": 2, "n_draws": 50, "random_state": 0}
    model = FactorAnalysis(rotation=rotation, **common).fit(X)
    posterior = model.posterior_
    covs, means = compute_covariances(posterior), posterior.stacked("mean")
    assert_allclose(
        covs, compute_covariances(FactorAnalysis(**common).fit(X).posterior_), atol=1e-9
    )
    dense = np.array(
        [stats.multivariate_normal(m, c).logpdf(X) for m, c in zip(means, covs, strict=True)]
    )
    assert_allclose(model.log_likelihood(X).reshape(dense.shape), dense)
    lppd = np.log(np.exp(dense).mean(axis=0))
    assert model.score(X) == pytest.approx(lppd.mean())
    assert model.waic_ == pytest.approx(-2 * (lppd - dense.var(axis=0, ddof=1)).sum())
    at_mean = stats.multivariate_normal(means.mean(axis=0), covs.mean(axis=0)).logpdf(X)
    assert model.p_dic_ == pytest.approx(2 * (at_mean - dense.mean(axis=0)).sum())

    loadings = posterior.stacked("loadings")
    corr = posterior.stacked("factor_corr") if rotation == "promax" else np.eye(2)
    weights = np.linalg.solve(covs, loadings.mT @ corr)
    scores = (X - means[:, None]) @ weights
    within = np.einsum("dii->di", corr - corr @ loadings @ weights).mean(axis=0)
    mean, sd = model.transform(X, return_std=True)
    assert_allclose(mean, scores.mean(axis=0), atol=1e-9)
    assert_allclose(sd**2, within + scores.var(axis=0))
    z = (model.sample_scores(X) - mean) / sd
    assert z.std() == pytest.approx(1, abs=0.03)
    mean, sd = model.predict(X, return_std=True)
    assert_allclose(mean, (means[:, None] + scores @ loadings).mean(axis=0))
    new = model.sample_predictive(X)
    assert ((new - mean) / sd).std() == pytest.approx(1, abs=0.02)
    bounds = model.predict_interval(X, level=0.8)
    assert ((bounds[..., 0] < new) & (new < bounds[..., 1])).mean() == pytest.approx(0.8, abs=0.01)


def test_select_component_count_strong_factors_returns_true_count():
    is_correct = []
    for k in range(1, 6):
        for seed in range(6):
            correlation = np.corrcoef(simulate_data(seed, k=k, correlation=0.2)[0].T)
            is_correct.append(
                select_component_count(correlation, 300, np.ones(4 * k))[0].loadings.shape[1] == k
            )
    assert np.mean(is_correct) >= 0.9


def test_n_components_evidence_zero_factors_matches_independent_normals():
    X = 7 * simulate_data(3)[0]
    evidence = FactorAnalysis(random_state=0).fit(X).n_components_evidence_
    assert evidence.probability.idxmax() == 2
    independent = stats.norm.logpdf(X, X.mean(axis=0), X.std(axis=0)).sum()
    assert evidence.log_likelihood[0] == pytest.approx(independent, abs=0.01)


@pytest.mark.parametrize("prior", [None, GammaPrecision(0.001, 0.001)])
def test_fit_heywood_case_needs_little_thinning(prior):
    X, _, scores = simulate_data(4, n=1000)
    X[:, 0] = scores[:, 0]
    model = FactorAnalysis(n_components=2, noise_sd_prior=prior, random_state=0).fit(X)
    assert np.median(model.posterior_["noise_sd"][..., 0]) < 0.15
    assert model.sampler_info_["thinning"] <= 8


def test_compute_log_likelihood_matches_scipy():
    rng = np.random.default_rng(0)
    X, loadings, noise_sd = rng.normal(size=(20, 5)), rng.normal(size=(5, 2)), rng.uniform(1, 2, 5)
    expected = stats.multivariate_normal(cov=loadings @ loadings.T + np.diag(noise_sd**2)).logpdf(X)
    actual = compute_log_likelihood(X.T @ X / 20, loadings, noise_sd) - 2.5 * np.log(2 * np.pi)
    assert actual == pytest.approx(expected.mean())


def run_one_factor_chains(block_correlations, initial_block):
    """Return whether each chain's factor explains the first of two independent column blocks."""
    correlation = linalg.block_diag(*(np.where(np.eye(4), 1, r) for r in block_correlations))
    priors = (
        np.zeros((2, 8)),
        np.zeros((2, 8, 1)),
        Exponential(1)._build_coefficients(8, "noise_sd_prior"),
    )
    priors[0][1], priors[1][1] = 1, 1  # the precisions
    loadings = 0.9 * np.eye(2)[initial_block].repeat(4)[:, None]
    context = SamplerContext(n_chains=24, random_state=0)
    sampler = start_chains(
        1000, correlation, priors, loadings, np.sqrt(1 - loadings[:, 0] ** 2), context
    )
    squares = np.square(sampler.run(20, 1)[..., 16:]).mean(axis=1)
    return squares[:, :4].sum(axis=1) > squares[:, 4:].sum(axis=1)


def test_start_chains_two_equal_modes_occupies_both():
    assert set(run_one_factor_chains([0.8, 0.8], initial_block=0)) == {False, True}


def test_start_chains_initial_mode_of_negligible_mass_moves_all_to_dominant_mode():
    assert run_one_factor_chains([0.8, 0.75], initial_block=1).all()


def test_fit_too_few_factors_with_one_dominant_mode_converges_without_thinning():
    X = simulate_data(0, n=1000)[0]
    model = FactorAnalysis(n_components=1, n_chains=8, random_state=0).fit(X)
    assert model.sampler_info_["converged"]
    assert model.sampler_info_["thinning"] <= 2


@pytest.mark.parametrize("case", ["constant", "duplicate", "exact", "one row", "wide"])
def test_fit_degenerate_data_has_finite_outputs(case):
    X, loadings, scores = simulate_data(5, n=60)
    X = {
        "constant": np.c_[X, np.full(60, 0.1)],
        "duplicate": np.c_[X, X[:, 0]],
        "exact": scores @ loadings,
        "one row": X[:1],
        "wide": simulate_data(5, n=10, per_factor=10)[0],
    }[case]
    model = FactorAnalysis(random_state=0).fit(X)
    assert np.isfinite([model.waic_, model.dic_, model.score(X), model.transform(X).sum()]).all()
    if case in ("constant", "duplicate", "exact"):
        column = slice(None) if case == "exact" else -1
        assert_allclose(model.predict(X)[:, column], X[:, column], atol=1e-3)


def test_fit_integer_weights_on_any_thread_count_match_repeated_rows():
    X, weights = simulate_data(6, n=80)[0], np.arange(80) % 3
    model = FactorAnalysis(n_components=2, random_state=0)
    repeated = pickle.loads(pickle.dumps(model.fit(X.repeat(weights, axis=0))))
    model.fit(X, sample_weight=weights)
    assert_allclose(model.components_, repeated.components_, atol=0.02)
    assert model.waic_ == pytest.approx(repeated.waic_, abs=3)
    draws = model.posterior_["loadings"]
    model.set_params(n_jobs=2).fit(X, sample_weight=weights)
    assert_array_equal(model.posterior_["loadings"], draws)


def test_transform_pandas_output_keeps_labels():
    X, _, scores = simulate_data(7, n=150)
    frame = pd.DataFrame(X, columns=list("abcdefgh"), index=np.arange(150) + 9)
    model = FactorAnalysis(random_state=0).set_output(transform="pandas")
    out = model.fit_transform(frame)
    assert list(out.columns) == ["factoranalysis0", "factoranalysis1"]
    assert out.index.equals(frame.index)
    assert "loadings[1, h]" in model.summary().index
    pipeline = make_pipeline(model, LinearRegression())
    assert cross_val_score(pipeline, frame, scores[:, 0], cv=2).min() > 0.8


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"n_components": 9}, "only 8 feature"),
        ({"n_components": 0}, "`n_components` must be an integer"),
        ({"rotation": "oblimin"}, "`rotation` must be one of"),
        ({"loadings_prior": Normal(0, [1, 2])}, "`loadings_prior`: `scale`"),
        ({"noise_sd_prior": Normal()}, "`noise_sd_prior` must be None or"),
    ],
)
def test_fit_invalid_arguments_raises(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        FactorAnalysis(**arguments).fit(simulate_data(0)[0])


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.integers(1, 6), st.integers(0, 5), st.integers(0, 2**32))
def test_align_draws_matches_scipy(k, extra, seed):
    draw, target = np.random.default_rng(seed).normal(size=(2, k + extra, k))
    expected = draw @ linalg.orthogonal_procrustes(draw, target)[0]
    assert_allclose(align_draws(draw[None], target)[0], expected, atol=1e-8)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_check_estimator_passes():
    reason = "Weights and repeats give the same posterior, but rounding changes the draws."
    expected = {f"check_sample_weight_equivalence_on_{x}_data": reason for x in ("dense", "sparse")}
    reason = "The check expects one prediction per row; `predict` reconstructs the row."
    expected |= {f"check_estimator_sparse_{x}": reason for x in ("array", "matrix")}
    model = FactorAnalysis(n_components=1, n_draws=50, n_chains=2)
    check_estimator(model, expected_failed_checks=expected)
