"""The multilevel estimators, against quadrature, dense algebra and NumPyro."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cases import CASES
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats
from sklearn.compose import ColumnTransformer
from sklearn.model_selection import GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from bayesreg import MultilevelLogit, MultilevelNormal, MultilevelPoisson, log_score
from bayesreg._kernels.simd import diagnostics
from bayesreg._regression.samplers.group_marginal import GroupedDesign, GroupPrior, NormalGroupModel
from bayesreg.datasets import load_sleepstudy
from bayesreg.priors import LKJ, GammaPrecision, HalfCauchy, HalfNormal, Normal

REFERENCE = Path(__file__).parents[1] / "numpyro_reference"
ESTIMATORS = [case.estimator for case in CASES.values() if "group" in case.special_columns]
VAGUE = {
    "intercept_prior": Normal(0, 31.62),
    "coef_prior": Normal(0, 31.62),
    "group_sd_prior": GammaPrecision(0.001, 0.001),
}


def assert_mean(draws, expected, other_error=0.0):
    """The mean of draws (chain, draw, ...) is within five Monte Carlo errors."""
    draws = draws.reshape(*draws.shape[:2], -1).astype(float)
    error = draws.std(axis=(0, 1)) / np.sqrt(diagnostics.compute_mean_ess(draws))
    deviations = (draws.mean(axis=(0, 1)) - np.ravel(expected)) / np.hypot(error, other_error)
    assert np.abs(deviations).max() < 5


def simulate_groups(estimator, groups=20, size=10, group_sd=0.8, slope_sd=0.0, seed=0):
    rng = np.random.default_rng(seed)
    codes = rng.permutation(np.repeat(np.arange(groups), size))
    x = rng.normal(size=len(codes))
    slopes = 0.5 + rng.normal(0, slope_sd, groups)
    eta = 0.3 + slopes[codes] * x + rng.normal(0, group_sd, groups)[codes]
    y = {
        MultilevelNormal: lambda: rng.normal(eta, 0.7),
        MultilevelLogit: lambda: (rng.logistic(eta) > 0).astype(int),
        MultilevelPoisson: lambda: rng.poisson(np.exp(eta)),
    }[estimator]()
    return pd.DataFrame({"x": x, "g": [f"g{code:03}" for code in codes]}), y


@settings(derandomize=True, deadline=None, max_examples=15)
@given(st.lists(st.integers(1, 6), min_size=1, max_size=5), st.integers(1, 3), st.integers(3, 10))
def test_normal_group_model_random_design_matches_dense_algebra(sizes, q, d):
    rng, n = np.random.default_rng([*sizes, q, d]), sum(sizes)
    A = np.vstack([np.ones(n), rng.normal(size=(d - 1, n))])
    rows = GroupedDesign(A, A[:q], np.cumsum([0, *sizes]))
    y, precision = rng.normal(size=n), rng.uniform(0.5, 2, n)
    prior = GroupPrior(np.eye(d, d + 1), np.zeros((q + 1, 5)), np.zeros(q + 1), 1.0)
    model = NormalGroupModel(rows, y, precision, prior, n)
    thetas = rng.normal(0, 0.7, (3, model.dim))
    thetas[:, q:-1] = thetas[0, q:-1]  # so that the prior is the same at each
    design = np.vstack([A, *(z * (rows.codes == g) for z in A[:q] for g in range(len(sizes)))]).T
    dense = []
    for theta, factor in zip(thetas, model.build_target().compute_cov_factors(thetas), strict=True):
        cov = np.eye(design.shape[1])
        cov[d:, d:] = np.kron(factor @ factor.T, np.eye(len(sizes)))
        total = design @ cov @ design.T + np.diag(np.exp(2 * theta[-1]) / precision)
        dense.append(stats.multivariate_normal(cov=total).logpdf(y))
    assert np.ptp(model.compute_log_densities(thetas) - dense) < 1e-8

    gain = np.linalg.solve(total, design @ cov).T
    coefficients, effects = np.empty((4000, d)), np.empty((4000, q, len(sizes)))
    model.draw(rng, np.tile(theta, (4000, 1)), coefficients, effects)
    deviations = np.hstack([coefficients, effects.reshape(4000, -1)]) - gain @ y
    whitened = np.linalg.solve(np.linalg.cholesky(cov - gain @ design @ cov), deviations.T)
    assert np.abs(whitened.mean(axis=1)).max() < 5 / np.sqrt(4000)
    assert np.abs(np.cov(whitened) - np.eye(len(whitened))).max() < 5 * np.sqrt(2 / 4000)


def test_normal_eight_schools_matches_quadrature():
    y, sd = np.array([28.0, 8, -3, 7, -1, 1, 18, 12]), np.array([15.0, 10, 16, 11, 9, 11, 10, 18])
    model = MultilevelNormal(
        group=0, intercept_prior=Normal(1, 20), group_sd_prior=HalfCauchy(5), random_state=0
    ).fit(np.arange(8)[:, None], y, y_sd=sd)
    grid = np.exp(np.linspace(-9, 6, 300))
    covs = [400 + np.diag(sd**2 + tau**2) for tau in grid]
    weights = np.array([stats.multivariate_normal(np.ones(8), cov).pdf(y) for cov in covs])
    weights *= grid / (25 + grid**2)
    effects = [tau**2 * np.linalg.solve(cov, y - 1) for tau, cov in zip(grid, covs, strict=True)]
    assert "sigma" not in model.posterior_
    assert_mean(np.log(model.posterior_["group_sd"]), np.average(np.log(grid), weights=weights))
    assert_mean(model.posterior_["group_effect"], np.average(effects, axis=0, weights=weights))


@pytest.mark.parametrize(
    ("successes", "trials"), [([9, 14, 20, 11, 25], 40), ([0, 0, 0, 0, 2, 2, 0, 0], 2)]
)
def test_logit_large_and_small_groups_match_quadrature(successes, trials):
    y = np.array(successes)
    model = MultilevelLogit(
        group=0, intercept_prior=Normal(0, 3), group_sd_prior=HalfNormal(2), random_state=0
    ).fit(np.arange(len(y))[:, None], y, trials=trials)
    mu, sd = np.linspace(-12, 8, 81)[:, None], np.linspace(0.02, 9.98, 250)
    eta = np.linspace(-40, 40, 2001)
    weights, effect = stats.norm.pdf(mu, 0, 3) * stats.norm.pdf(sd, 0, 2), np.zeros((81, 250))
    likelihoods = stats.binom.pmf(y, trials, special.expit(eta)[:, None])
    deviations = eta - mu
    for j, scale in enumerate(sd):
        kernel = np.exp(-0.5 * np.minimum((deviations / scale) ** 2, 200)) / scale
        marginals = kernel @ likelihoods
        weights[:, j] *= marginals.prod(axis=1)
        effect[:, j] = (kernel * deviations) @ likelihoods[:, 0] / marginals[:, 0]
    weights /= weights.sum()
    for name, values in {"intercept": mu, "group_sd": sd}.items():
        assert_mean(model.posterior_[name], np.sum(weights * values))
        assert_mean(model.posterior_[name] ** 2, np.sum(weights * values**2))
    assert_mean(model.posterior_["group_effect"][..., 0], np.sum(weights * effect))


def fit_reference_case(case):
    if case == "sleep_slopes":
        data = pd.read_csv(REFERENCE / "groups_sleepstudy.csv")
        return MultilevelNormal(
            group="Subject", slopes="Days", intercept_prior=Normal(0, 500),
            coef_prior=Normal(0, 50), group_sd_prior=HalfNormal(50), group_corr_prior=LKJ(2),
            sigma_prior=HalfCauchy(25), random_state=0,
        ).fit(data[["Days", "Subject"]], data.Reaction)  # fmt: skip
    data = pd.read_csv(REFERENCE / "groups_cbpp.csv")
    model = (
        MultilevelPoisson(exposure="size")
        if case == "herd_poisson"
        else MultilevelLogit(
            trials="size", slopes=["period_2", "period_3"], group_corr_prior=LKJ(2)
        )
    )
    return model.set_params(
        group="herd", intercept_prior=Normal(0, 5), coef_prior=Normal(0, 2.5),
        group_sd_prior=HalfNormal(1), random_state=0,
    ).fit(data.drop(columns="incidence"), data.incidence)  # fmt: skip


@pytest.mark.parametrize("case", ["sleep_slopes", "herd_poisson", "herd_logit_slopes"])
def test_posterior_reference_data_matches_numpyro(case):
    posterior = fit_reference_case(case).posterior_
    summaries = json.loads((REFERENCE / "groups_summaries.json").read_text())[case]
    assert set(summaries) == set(posterior)
    for name, summary in summaries.items():
        draws = posterior[name]
        if name == "group_corr":
            draws = draws[:, :, *np.tril_indices(draws.shape[-1], -1)]
        draws = draws.reshape(*posterior.shape, -1)
        assert_mean(draws, summary["mean"], summary["mean_mcse"])
        assert_mean((draws - summary["mean"]) ** 2, summary["variance"], summary["variance_mcse"])


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_default_priors_raw_units_recover_parameters(estimator):
    X, y = simulate_groups(estimator, groups=40, size=25, slope_sd=0.4)
    model = estimator(group="g", slopes=["x"], random_state=0).fit(X.assign(x=X.x * 1e4), y)
    truths = {"intercept": 0.3, "coef": 0.5e-4, "group_sd": 0.8, "slope_sd": 0.4e-4}
    for name, truth in truths.items():
        assert abs(model.posterior_[name].mean() - truth) < 4 * model.posterior_[name].std()


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize(
    ("groups", "size", "group_sd"), [(80, 2, 0.0), (50, 2, 3.0), (4, 1000, 1.0)]
)
def test_sampler_vague_priors_and_extreme_pooling_converges(estimator, groups, size, group_sd):
    X, y = simulate_groups(estimator, groups, size, group_sd)
    model = estimator(group="g", criteria=False, random_state=0, **VAGUE).fit(X, y)
    assert model.summary().rhat.max() < 1.02


@pytest.mark.parametrize(
    ("estimator", "case"),
    [(each, "plain") for each in ESTIMATORS]
    + [(MultilevelNormal, case) for case in ("outliers", "slopes", "known sds")],
)
def test_criteria_weighted_rows_match_pointwise_log_likelihood(estimator, case):
    X, y = simulate_groups(estimator, groups=30, size=np.arange(1, 121, 4))
    rng = np.random.default_rng(0)
    weights = rng.integers(3, size=len(y))
    y = y + rng.standard_t(2, len(y)) if case == "outliers" else y
    inputs = {"y_sd": rng.uniform(0.5, 1, len(y))} if case == "known sds" else {}
    model = estimator(group="g", slopes=["x"] if case == "slopes" else None, random_state=0)
    model.fit(X, y, sample_weight=weights, **inputs)
    values = model.log_likelihood(X, y, **inputs).reshape(4000, -1)
    lppd, p_waic = special.logsumexp(values, axis=0) - np.log(4000), values.var(axis=0, ddof=1)
    assert model.p_waic_ == pytest.approx(p_waic @ weights, abs=0.01)
    assert model.waic_ == pytest.approx(-2 * (lppd - p_waic) @ weights, abs=0.01)
    assert model.dic_ - model.p_dic_ == pytest.approx(-2 * values.mean(axis=0) @ weights)


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_fit_weights_or_threads_keep_posterior(estimator):
    X, y = simulate_groups(estimator, groups=6)
    weights = np.random.default_rng(0).integers(4, size=len(y)) * (X.g != "g002").to_numpy()
    model = estimator(group="g", random_state=0).fit(X, y, sample_weight=weights)
    rows = np.repeat(np.arange(len(y)), weights)
    repeated = estimator(group="g", random_state=1).fit(X.iloc[rows], y[rows])
    for name, draws in model.posterior_.items():
        assert_mean(draws - repeated.posterior_[name], 0)
    threaded = estimator(group="g", random_state=0, n_jobs=2).fit(X, y, sample_weight=weights)
    restored = pickle.loads(pickle.dumps(threaded))
    np.testing.assert_array_equal(
        restored.posterior_["group_effect"], model.posterior_["group_effect"]
    )


@pytest.mark.parametrize(("factor", "shift"), [(1e9, 0), (1e-9, 0), (1, 1e9)])
def test_predict_affine_data_is_equivariant(factor, shift):
    X, y = simulate_groups(MultilevelNormal, slope_sd=0.3)
    model = MultilevelNormal(group="g", slopes="x", random_state=0)
    new = X[:8].assign(g=["g000", "new"] * 4)
    expected = model.fit(X, y).predict(new, return_std=True)
    model.fit(X.assign(x=X.x * factor + shift), y * factor + shift)
    mean, sd = model.predict(new.assign(x=new.x * factor + shift), return_std=True)
    np.testing.assert_allclose([(mean - shift) / factor, sd / factor], expected, atol=0.05)


def test_predictions_seen_unseen_and_average_groups_follow_definitions():
    X, y = simulate_groups(MultilevelNormal, slope_sd=0.3)
    model = MultilevelNormal(group="g", slopes="x", random_state=0).fit(X, y)
    new, draws = pd.DataFrame({"x": 2.0, "g": ["g003", "a", "a", "b"]}), model.posterior_
    average = draws["intercept"] + 2 * draws["coef"][..., 0]
    means = model.sample_mean(new)
    group_departure = draws["group_effect"][..., 3] + 2 * draws["group_slope"][..., 3, 0]
    np.testing.assert_allclose(means[..., 0], average + group_departure)
    np.testing.assert_allclose(model.sample_mean(new, average_group=True)[..., 1], average)
    np.testing.assert_allclose(means[..., 1], means[..., 2])
    sd, slope_sd = draws["group_sd"], 2 * draws["slope_sd"][..., 0]
    variance = sd**2 + slope_sd**2 + 2 * draws["group_corr"][..., 0, 1] * sd * slope_sd
    deviations = model.sample_predictive(new) - average[..., None]
    assert_mean(deviations[..., 1] * deviations[..., 2] - variance, 0)
    assert_mean(deviations[..., 1] * deviations[..., 3], 0)
    mean, predictive_sd = model.predict(new, return_std=True)
    assert mean[1] == pytest.approx(average.mean())
    assert predictive_sd[1] ** 2 == pytest.approx(
        average.var() + np.mean(variance + draws["sigma"] ** 2)
    )
    table = model.group_effects()
    assert table.loc[("g003", "x"), "mean"] == pytest.approx(draws["group_slope"][..., 3, 0].mean())


def test_predict_proba_unseen_group_matches_quadrature():
    X, y = simulate_groups(MultilevelLogit, group_sd=2.0)
    model = MultilevelLogit(group="g", random_state=0).fit(X, y)
    draws = model.posterior_
    nodes, weights = np.polynomial.hermite_e.hermegauss(40)
    eta = (draws["intercept"] + 4 * draws["coef"][..., 0])[..., None]
    expected = special.expit(eta + draws["group_sd"][..., None] * nodes) @ weights / weights.sum()
    actual = model.predict_proba(pd.DataFrame({"x": [4.0], "g": ["new"]}))[0, 1]
    assert actual == pytest.approx(expected.mean(), abs=0.01)
    assert list(model.group_effects().index) == sorted(set(X.g))


def compute_population_moments(posterior, x):
    """The mean and variance of eta between groups, as (draw, row), for a slope on ``x``."""
    mean = posterior.stacked("intercept")[:, None] + posterior.stacked("coef") * x
    sd, slope_sd = posterior.stacked("group_sd")[:, None], posterior.stacked("slope_sd") * x
    correlation = posterior.stacked("group_corr")[:, 0, 1:]
    return mean, sd**2 + slope_sd**2 + 2 * correlation * sd * slope_sd


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("estimator", [MultilevelLogit, MultilevelPoisson])
@pytest.mark.parametrize(("count", "size"), [(0, 1), (1, 1), (0, 500), (7, 20), (3e6, 1e7)])
def test_log_score_unseen_group_matches_quadrature(estimator, count, size):
    X, y = simulate_groups(estimator, groups=30, slope_sd=0.4)
    input_name = "trials" if estimator is MultilevelLogit else "exposure"
    model = estimator(group="g", slopes="x", n_draws=20, n_chains=1, random_state=0)
    model.fit(X, y, **{input_name: np.ones(len(y))})
    mean, variance = compute_population_moments(model.posterior_, 1.5)
    eta = np.linspace(-15, 15, 100_001)
    if estimator is MultilevelLogit:
        likelihood = stats.binom.pmf(count, size, special.expit(eta))
    else:
        likelihood = stats.poisson.pmf(count, size * np.exp(eta))
    expected = np.trapezoid(likelihood * stats.norm.pdf(eta, mean, np.sqrt(variance)), eta)
    X_new, inputs = pd.DataFrame({"x": 1.5, "g": ["g003", "unseen"]}), {input_name: size}
    actual = model.log_likelihood(X_new, [count] * 2, **inputs)[0]
    np.testing.assert_allclose(actual[:, 1], np.log(expected), atol=1e-3)
    seen = model.log_likelihood(X_new[:1], [count], **inputs)[0]
    np.testing.assert_allclose(actual[:, :1], seen)
    score = log_score(model, X_new[1:], [count], **inputs)
    assert score == pytest.approx(np.log(expected.mean()), abs=1e-3)


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_bayesian_r2_average_group_is_marginal_r2(estimator):
    X, y = simulate_groups(estimator, slope_sd=0.4)
    model = estimator(group="g", slopes="x", random_state=0).fit(X, y)
    weights = np.random.default_rng(0).integers(3, size=len(y))
    mean, variance = compute_population_moments(model.posterior_, X.x.to_numpy().repeat(weights))
    if estimator is MultilevelNormal:
        residual = model.posterior_.stacked("sigma") ** 2
    elif estimator is MultilevelLogit:
        residual = stats.logistic.var()
    else:
        residual = np.log(1 + 1 / np.exp(mean + variance / 2).mean(axis=1))
    expected = mean.var(axis=1) / (mean.var(axis=1) + variance.mean(axis=1) + residual)
    actual = model.bayesian_r2(X, sample_weight=weights, average_group=True)
    np.testing.assert_allclose(actual.stacked("r2"), expected)


def test_bayesian_r2_sleep_study_matches_least_squares():
    """In a balanced design, the marginal R² is close to that of a line that ignores the groups."""
    data = load_sleepstudy()
    X = data[["Days", "Subject"]]
    model = MultilevelNormal(group="Subject", slopes="Days", random_state=0).fit(X, data.Reaction)
    r2 = model.bayesian_r2(X, average_group=True)
    assert r2.mean("r2") == pytest.approx(data.Days.corr(data.Reaction) ** 2, abs=r2.sd("r2"))


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize(
    "priors",
    [
        {"group_corr_prior": LKJ(2)},
        {"intercept_prior": Normal(0, 5)},
        {"coef_prior": Normal(0, 1)},
    ],
)
def test_group_priors_other_explicit_prior_keeps_defaults(estimator, priors):
    X, y = simulate_groups(estimator, slope_sd=0.4)
    X = X.assign(x=X.x + 3)
    default, explicit = (
        estimator(group="g", slopes="x", random_state=0, **arguments).fit(X, y)
        for arguments in ({}, priors)
    )
    np.testing.assert_allclose(explicit.priors_["group_effect_at"], X.x.mean())
    for name in {"group_sd_prior", "group_corr_prior", "sigma_prior"} & set(default.priors_):
        assert repr(explicit.priors_[name]) == repr(default.priors_[name])
    if "group_corr_prior" in priors:
        assert explicit.posterior_ == default.posterior_


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_group_k_fold_after_column_transformer_matches_direct_fits(estimator):
    X, y = simulate_groups(estimator)
    columns = ColumnTransformer([("scale", StandardScaler(), ["x"])], remainder="passthrough")
    pipeline = make_pipeline(columns, estimator(group=-1, random_state=0))
    folds = GroupKFold(2)
    scores = cross_val_score(pipeline, X, y, groups=X.g, cv=folds, scoring=log_score)
    for score, (train, test) in zip(scores, folds.split(X, y, X.g), strict=True):
        # The default priors ignore the units of x, and any new label is an unseen group.
        model = estimator(group="g", random_state=1).fit(X.iloc[train], y[train])
        X_test = X.iloc[test].assign(g="unseen")
        densities = np.exp(model.log_likelihood(X_test, y[test]))
        influence = (densities / densities.mean(axis=(0, 1))).mean(axis=-1, keepdims=True)
        error = influence.std() * np.sqrt(2 / diagnostics.compute_mean_ess(influence).item())
        assert score == pytest.approx(np.log(densities.mean(axis=(0, 1))).mean(), abs=5 * error)


@pytest.mark.parametrize("case", ["exact", "constant y", "one row", "one group", "singletons"])
def test_normal_degenerate_data_reproduces_outcome(case):
    X, y = simulate_groups(MultilevelNormal, groups=6)
    X = X.assign(copy=X.x, constant=3.0)
    X, y = {
        "exact": (X, 2 * X.x + X.g.str[-1].astype(int)),
        "constant y": (X, 0 * y + 5),
        "one row": (X[:1], y[:1]),
        "one group": (X.assign(g="a"), y),
        "singletons": (X.assign(g=range(len(y))), y),
    }[case]
    mean, sd = MultilevelNormal(group="g", random_state=0).fit(X, y).predict(X, return_std=True)
    assert (np.abs(mean - y) <= 4 * sd).all()
    assert case != "exact" or sd.max() < 1e-5


def test_poisson_no_events_predicts_small_rates():
    X, y = simulate_groups(MultilevelPoisson, groups=6)
    model = MultilevelPoisson(group="g", random_state=0).fit(X, 0 * y)
    assert model.predict(X).max() < 0.2


@pytest.mark.parametrize(
    ("arguments", "change", "message"),
    [
        ({"group": None}, {}, "`group` is None"),
        ({"group": "h"}, {}, "'h', which is not in `X`"),
        ({}, {"g": [None] + ["a"] * 199}, "missing label .* row 0"),
        ({"slopes": "g"}, {}, "`slopes` .* in use"),
        ({"slopes": "x"}, {"x": 1.0}, "`slopes` .* constant"),
        ({"group_sd_prior": Normal()}, {}, "`group_sd_prior` must be"),
        ({"group_corr_prior": LKJ(0)}, {}, "`concentration` must be finite and positive"),
        ({"y_sd": "s"}, {"s": 0.0}, "`y_sd` must be positive"),
        ({"y_sd": "s", "sigma_prior": HalfNormal()}, {"s": 1.0}, "`sigma_prior`"),
    ],
)
def test_fit_invalid_input_raises_with_cause(arguments, change, message):
    X, y = simulate_groups(MultilevelNormal)
    with pytest.raises((ValueError, TypeError), match=message):
        MultilevelNormal(**{"group": "g", **arguments}).fit(X.assign(**change), y)


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_check_estimator_multilevel_passes(estimator):
    # The checks' data put each row in a group of its own, so a narrow prior keeps them quick.
    model = estimator(group=-1, group_sd_prior=HalfNormal(0.1), n_draws=100, n_chains=1)
    failing_checks = [
        f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")
    ]
    reason = "The posteriors are the same, but their draws differ by Monte Carlo error."
    expected = dict.fromkeys(failing_checks, reason)
    expected["check_classifiers_train"] = "Its accuracy needs the column that serves as `group`."
    check_estimator(model, expected_failed_checks=expected, on_skip=None)
