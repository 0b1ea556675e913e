"""Group and linear terms, through the public interface."""

import pickle

import numpy as np
import pandas as pd
import pytest
from cases import CASES, REGRESSIONS
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import logsumexp
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import bayesreg as br
from bayesreg.priors import LKJ, Gamma, HalfNormal, Horseshoe, Normal
from bayesreg.terms import GroupEffect, Linear

QUICK = {"random_state": 0, "n_chains": 2}
CROSSED = [GroupEffect("a"), GroupEffect("b")]
Linreg = br.BayesianLinearRegression
parametrize_families = pytest.mark.parametrize("estimator", REGRESSIONS, ids=lambda x: x.__name__)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def simulate_crossed(rng, row_count=200, level_counts=(12, 5)):
    a, b = (rng.permutation(row_count) % count for count in level_counts)
    X = pd.DataFrame({"x": rng.normal(size=row_count), "a": a, "b": [f"b{k}" for k in b]})
    effects = [rng.normal(0, 0.7, count) for count in level_counts]
    return X, 0.5 * X.x.to_numpy() + effects[0][a] + effects[1][b]


def build_fixed_prior(value):
    """A prior that fixes a positive parameter to within a thousandth."""
    return Gamma(1e6, 1e6 / np.asarray(value))


def assert_matches_normal(draws, mean, sd):
    """The stopping rule guarantees an effective sample size of a tenth of the draws."""
    error = 4.5 / np.sqrt(len(draws) / 10)
    assert_allclose((draws.mean(axis=0) - mean) / sd, 0, atol=error)
    assert_allclose(draws.std(axis=0) / sd, 1, atol=error)


def test_terms_given_variances_match_dense_gaussian_posterior(rng):
    X, eta = simulate_crossed(rng, 80, (6, 4))
    X["x"], y, weights = 3 * X.x + 5, rng.normal(100 + 10 * eta, 4), rng.integers(0, 3, 80)
    factor = rng.normal(size=(7, 9))  # the seventh level has no row
    cov = pd.DataFrame(factor @ factor.T / 9)
    terms = [
        GroupEffect("a", sd_prior=build_fixed_prior(6.0), cov=cov.iloc[::-1, rng.permutation(7)]),
        GroupEffect("b", "x", correlated=False, sd_prior=build_fixed_prior([5.0, 2.0])),
        GroupEffect(("b", "a"), "x", intercept=False, sd_prior=build_fixed_prior(0.5)),
    ]
    priors = {"intercept_prior": Normal(90, 20), "coef_prior": Normal(0, 3)}
    model = Linreg(terms=terms, sigma_prior=build_fixed_prior(4.0), random_state=0, **priors)
    model.fit(X, y, sample_weight=weights)

    x, a = X.x.to_numpy(), X.a.to_numpy()
    same_a, same_b = (np.equal.outer(X[c].to_numpy(), X[c].to_numpy()) for c in "ab")
    kernel = 400 + 36 * cov.to_numpy()[np.ix_(a, a)] + 25 * same_b
    kernel += np.outer(x, x) * (9 + 4 * same_b + 0.25 * same_a * same_b)
    kept = weights > 0
    precision = np.linalg.inv(kernel[np.ix_(kept, kept)] + np.diag(16 / weights[kept]))
    cross = np.vstack([kernel, 36 * cov.to_numpy()[6, a]])[:, kept]
    mean = np.append(np.full(80, 90), 0) + cross @ precision @ (y[kept] - 90)
    variance = np.append(kernel.diagonal(), 36 * cov[6][6]) - np.sum(cross @ precision * cross, 1)
    rowless = model.posterior_.stacked("a_effect")[:, 6]
    draws = np.column_stack([model.sample_mean(X).reshape(-1, 80), rowless])
    assert_matches_normal(draws, mean, np.sqrt(variance))


@parametrize_families
@pytest.mark.parametrize("coef_prior", [None, Horseshoe()], ids=["default", "horseshoe"])
def test_terms_every_family_gives_criteria_of_its_pointwise_likelihood(rng, estimator, coef_prior):
    X, eta = simulate_crossed(rng, 120)
    y, weights = REGRESSIONS[estimator].simulate(rng, eta), rng.integers(1, 3, 120)
    terms = [GroupEffect("b"), GroupEffect("a", slopes=["x"])]
    model = estimator(terms=terms, coef_prior=coef_prior, **QUICK).fit(X, y, sample_weight=weights)
    values = model.log_likelihood(X, y).reshape(-1, 120)
    pointwise = logsumexp(values, axis=0, b=1 / len(values)) - values.var(axis=0, ddof=1)
    assert model.waic_ == pytest.approx(-2 * pointwise @ weights, abs=1e-3)
    loaded = pickle.loads(pickle.dumps(model))
    assert loaded.terms == terms
    assert_allclose(loaded.log_likelihood(X, y).reshape(-1, 120), values)


@parametrize_families
def test_log_score_unseen_level_matches_average_over_effects(rng, estimator):
    X, eta = simulate_crossed(rng)
    y = REGRESSIONS[estimator].simulate(rng, eta)
    model = estimator(terms=CROSSED, **QUICK).fit(X, y)
    new, outcomes = X[:4].assign(a=99), y[:4]
    actual = np.exp(model.log_likelihood(new, outcomes)).mean(axis=(0, 1))
    # Overwrite a seen level's effects with draws from the population.
    effects, sd = model.posterior_["a_effect"], model.posterior_["a_sd"]
    effects.flags.writeable, estimates = True, []
    for _ in range(30):
        noise = rng.normal(size=effects.shape[:-1]).T * sd.T
        effects[..., 0] = noise.T / np.sqrt(effects.ndim - 2)  # contrasts have twice the variance
        estimates.append(np.exp(model.log_likelihood(new.assign(a=0), outcomes)).mean(axis=(0, 1)))
    error = np.std(estimates, axis=0) * (1 if effects.ndim == 4 else 30**-0.5)
    assert (np.abs(actual - np.mean(estimates, axis=0)) < 5 * error).all()


@pytest.mark.parametrize("effect_sd", [1e-6, 0.3, 4.0, 300.0])
@pytest.mark.parametrize("df", [None, 1.0, 4.0, 200.0])
def test_marginal_log_density_robust_family_matches_convolution(df, effect_sd):
    estimator = br.LaplaceRegressor() if df is None else br.StudentTRegressor(df=df)
    noise, y = stats.laplace() if df is None else stats.t(df), np.array([0.0, -1.5, 9.0, 60.0])
    actual = estimator._build_family().compute_marginal_log_density(
        y, None, np.zeros((1, 1, 4)), np.zeros((1, 1)), np.full((1, 4), effect_sd)
    )
    z = np.linspace(-20, 20, 400_001)[:, None]
    terms = noise.logpdf(y - effect_sd * z) + stats.norm.logpdf(z)
    assert_allclose(actual[0], logsumexp(terms, axis=0) + np.log(1e-4), atol=2e-3)


def test_predict_unseen_factors_add_their_variances_separately(rng):
    X, eta = simulate_crossed(rng, 600, (30, 30))
    model = Linreg(terms=CROSSED, **QUICK).fit(X, rng.normal(eta, 0.3))
    draws = {name: model.posterior_.stacked(name) for name in model.posterior_}
    new = pd.DataFrame({"x": 0.0, "a": [0, 99, 0, 99], "b": ["b0", "b0", "new", "new"]})
    is_new_a, is_new_b = np.array([[0, 1, 0, 1], [0, 0, 1, 1]])[..., None]
    means = draws["intercept"] + (1 - is_new_a) * draws["a_effect"][:, 0]
    means += (1 - is_new_b) * draws["b_effect"][:, 0]
    variances = draws["sigma"] ** 2 + is_new_a * draws["a_sd"] ** 2 + is_new_b * draws["b_sd"] ** 2
    mean, sd = model.predict(new, return_std=True)
    assert_allclose(mean, means.mean(axis=1))
    assert_allclose(sd**2, variances.mean(axis=1) + means.var(axis=1), rtol=1e-3)
    assert_allclose(model.predict(new, average_group=True), draws["intercept"].mean())


def test_sample_mean_equal_unseen_labels_are_shared_only_within_a_factor(rng):
    X, eta = simulate_crossed(rng)
    X["b"] = X.b.str[1:].astype(int)
    model = Linreg(terms=CROSSED, **QUICK).fit(X, rng.normal(eta))
    new = pd.DataFrame({"x": 0.0, "a": [99, 99, 0, 0], "b": [0, 0, 99, 0]})
    draws = model.sample_mean(new).reshape(-1, 4)
    assert_array_equal(draws[:, 0], draws[:, 1])
    assert abs(np.corrcoef(draws[:, 0] - draws[:, 3], draws[:, 2] - draws[:, 3])[0, 1]) < 0.15


def test_multinomial_terms_reference_changes_no_prediction(rng):
    X, eta = simulate_crossed(rng)
    y, new = CASES["multinomial"].simulate(rng, eta), X[:3].assign(a=[0, 99, 1])
    first, second = (
        br.MultinomialLogit(terms=CROSSED, reference=label, **QUICK).fit(X, y)
        for label in np.unique(y)[:2]
    )
    assert_allclose(first.predict_proba(new), second.predict_proba(new))
    assert first.group_effects("a").index.names == ["a", "class"]


def test_default_priors_follow_units_and_origins(rng):
    X, eta = simulate_crossed(rng)
    y, terms = rng.normal(eta), [GroupEffect("a", slopes="x"), GroupEffect("b")]
    moved = X.assign(x=1e6 * X.x + 2e9)
    plain = Linreg(terms=terms, **QUICK).fit(X, y).sample_mean(X[:5]).reshape(-1, 5)
    other = Linreg(terms=terms, **QUICK).fit(moved, 1e-7 * y + 3).sample_mean(moved[:5])
    assert_matches_normal((other.reshape(-1, 5) - 3) * 1e7, plain.mean(axis=0), plain.std(axis=0))


def test_preset_equals_plain_estimator_with_one_more_term(rng):
    X, eta = simulate_crossed(rng)
    y, terms = rng.poisson(np.exp(eta)), [GroupEffect(("a", "b"))]
    preset = br.MultilevelPoisson(group="a", slopes=["x"], terms=terms, **QUICK).fit(X, y)
    plain = br.BayesianPoisson(terms=[GroupEffect("a", ["x"]), *terms], **QUICK).fit(X, y)
    for left, right in {
        "slope_sd": "a_slope_sd",
        "group_corr": "a_corr",
        "a:b_sd": "a:b_sd",
    }.items():
        assert_array_equal(preset.posterior_[left], plain.posterior_[right])


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.sampled_from("zxy"), st.integers(-2, 2)), min_size=8, max_size=30))
def test_nested_levels_are_observed_combinations_in_category_order(rows):
    X = pd.DataFrame([*rows, ("z", 9), ("x", 9)], columns=["a", "b"])
    X["a"] = pd.Categorical(X.a, list("zwxy"))
    model = Linreg(terms=[GroupEffect(("a", "b"))], criteria=False, **QUICK)
    table = model.fit(X, np.sin(np.arange(len(X)))).group_effects()
    assert list(table.index) == list(X.drop_duplicates().sort_values(["a", "b"]).itertuples(False))
    expected = model.intercept_ + table["mean"].loc[list(X.itertuples(False, None))]
    assert_allclose(model.predict(X), expected, atol=1e-12)


def test_summary_omits_level_effects_unless_named(rng):
    X, eta = simulate_crossed(rng)
    model = Linreg(terms=[GroupEffect("a", "x"), GroupEffect("b")], **QUICK).fit(X, rng.normal(eta))
    assert not model.summary().index.str.contains(r"_effect|_slope\[").any()
    table = model.group_effects()
    assert table.index.names == ["name", "level", "term"]
    assert_allclose(table.loc["b", "mean"], model.summary("b_effect")["mean"])
    assert table.loc[("a", 3, "x"), "sd"] == pytest.approx(model.posterior_.sd("a_slope")[3, 0])


@parametrize_families
def test_linear_term_equals_fit_to_its_columns(rng, estimator):
    X = pd.DataFrame(rng.normal(size=(80, 3)), columns=list("uvw"))
    y, prior = REGRESSIONS[estimator].simulate(rng, X.u.to_numpy()), Normal(0, [1.0, 2.0])
    arguments = QUICK | ({"zero_features": []} if hasattr(estimator, "zero_features") else {})
    model = estimator(terms=[Linear(["w", "u"], prior)], **arguments).fit(X, y)
    expected = estimator(coef_prior=prior, **arguments).fit(X[["w", "u"]], y)
    assert_allclose(
        model.log_likelihood(X, y), expected.log_likelihood(X[["w", "u"]], y), atol=1e-6
    )


def test_search_over_terms_in_pipeline_selects_true_factors(rng):
    X, eta = simulate_crossed(rng)
    scaler = make_column_transformer(
        (StandardScaler(), ["x"]), remainder="passthrough", verbose_feature_names_out=False
    )
    pipeline = make_pipeline(scaler.set_output(transform="pandas"), Linreg(**QUICK))
    candidates = [[Linear("x"), CROSSED[0]], [Linear("x"), *CROSSED]]
    grid = {"bayesianlinearregression__terms": candidates}
    search = GridSearchCV(
        pipeline, grid, scoring=br.log_score, cv=GroupKFold(3), error_score="raise"
    )
    search.fit(X, rng.normal(eta + 2 * (X.b == "b1"), 0.3), groups=X.a)
    assert search.best_estimator_[-1].terms == candidates[1]


def test_terms_clone_print_and_compare():
    term = GroupEffect("a", ["x"], sd_prior=HalfNormal(2), cov=pd.DataFrame(np.eye(2)))
    assert clone(term) == term
    assert term != clone(term).set_params(sd_prior__scale=3)
    assert term != clone(term).set_params(cov=pd.DataFrame(np.eye(2), [1, 0]))
    assert repr(GroupEffect("a", name="n")) == "GroupEffect(group='a', name='n')"


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ([GroupEffect("c")], "'c', which is not in `X`"),
        ([GroupEffect("a", slopes=["z"])], "slopes` names the column 'z'"),
        ([GroupEffect("incomplete")], "'incomplete'.* missing label.* row 3"),
        ([GroupEffect("constant")], "only one level"),
        ([GroupEffect("a"), GroupEffect("a", name="again")], "same term twice"),
        ([GroupEffect(("a", "b")), GroupEffect(("b", "a"))], "same term twice"),
        ([GroupEffect("a", name="b"), GroupEffect("b")], "another `name`"),
        ([GroupEffect("a", "x"), GroupEffect("b", name="a_slope")], "another `name`"),
        ([GroupEffect("a", intercept=False)], "1 to 100 effects"),
        ([GroupEffect("a", "x", correlated=False, corr_prior=LKJ(1))], "no use"),
        ([GroupEffect("a", cov=pd.DataFrame(np.eye(11)))], "lacks the level 11"),
        ([GroupEffect("a", cov=pd.DataFrame(np.ones((12, 12))))], "positive definite"),
        ([GroupEffect("a", cov=pd.DataFrame(np.tri(12)))], "symmetric"),
        ([GroupEffect("a", cov=np.eye(12))], "DataFrame"),
        ([GroupEffect(np.arange(200))], "by label or position"),
        ([Linear("x"), Linear("a")], "2 Linear terms"),
        (["a"], "list of objects from bayesreg.terms"),
    ],
)
def test_fit_invalid_terms_raises_with_cause(rng, terms, message):
    X, eta = simulate_crossed(rng)
    X = X.assign(b=X.b.astype("category"), constant=1.0)
    if "incomplete" in message:
        X["incomplete"] = X.a.where(X.index != 3)
    with pytest.raises((ValueError, TypeError), match=message):
        Linreg(terms=terms).fit(X, eta)


def test_predict_level_outside_known_covariance_raises(rng):
    X, eta = simulate_crossed(rng)
    terms = [GroupEffect("a", cov=pd.DataFrame(np.eye(12))), GroupEffect("b")]
    model = Linreg(terms=terms, **QUICK).fit(X, rng.normal(eta))
    with pytest.raises(ValueError, match="level 99 in row 1"):
        model.predict(X[:2].assign(a=[0, 99]))


def test_linear_term_may_name_a_grouping_column(rng):
    X, eta = simulate_crossed(rng)
    X, y = X.astype({"b": "category"}), rng.normal(eta)
    shared = Linreg(terms=[Linear(["x", "b"]), GroupEffect(("b", "a"))], **QUICK).fit(X, y)
    copied = Linreg(terms=[GroupEffect(("copy", "a"))], **QUICK).fit(X.assign(copy=X.b), y)
    assert_allclose(shared.predict(X), copied.predict(X.assign(copy=X.b)), atol=0.1)
    assert shared.posterior_.coords["feature"] == copied.posterior_.coords["feature"]


@pytest.mark.parametrize("estimator", [Linreg, br.StudentTRegressor, br.LaplaceRegressor])
def test_terms_steep_trend_does_not_change_sigma(rng, estimator):
    X, eta = simulate_crossed(rng)
    y = rng.normal(eta)
    flat, steep = (
        estimator(terms=CROSSED, **QUICK).fit(X, y + slope * X.x).posterior_.stacked("sigma")
        for slope in (0, 1e7)
    )
    assert_matches_normal(steep, flat.mean(), flat.std())


@pytest.mark.parametrize("estimator", [Linreg, br.StudentTRegressor, br.LaplaceRegressor])
def test_terms_exact_fit_keeps_the_uncertainty_of_the_intercept(rng, estimator):
    X, eta = simulate_crossed(rng)
    exact, noisy = (
        estimator(terms=CROSSED, random_state=0).fit(X, y).posterior_.stacked("intercept")
        for y in (eta, rng.normal(eta, 1e-3))
    )
    assert_matches_normal(exact, noisy.mean(), noisy.std())


def test_categorical_slopes_without_intercept_cover_every_category(rng):
    X, _ = simulate_crossed(rng, 480, (20, 3))
    effects = rng.normal(0, [3, 1, 1], (20, 3))
    X, y = X.astype({"b": "category"}), rng.normal(effects[X.a, X.b.str[1:].astype(int)], 0.1)
    model = Linreg(terms=[GroupEffect("a", slopes="b", intercept=False)], **QUICK).fit(X, y)
    assert list(model.group_effects().loc[0].index) == ["b[b0]", "b[b1]", "b[b2]"]
    assert np.std(y - model.predict(X)) < 0.12


def test_linear_term_columns_that_no_term_names_are_ignored(rng):
    X, eta = simulate_crossed(rng)
    model = Linreg(terms=[Linear("x"), GroupEffect("a")], **QUICK)
    expected = model.fit(X[["x", "a"]], eta).predict(X[["x", "a"]])
    X = X.assign(incomplete=np.nan, date=pd.Timestamp("2024-01-01"))
    assert_allclose(model.fit(X, eta).predict(X), expected, atol=0.02)
