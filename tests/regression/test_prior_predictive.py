"""``sample_prior_predictive``, against moments and distributions that the priors imply."""

import numpy as np
import pandas as pd
import pytest
from montecarlo import assert_mean
from scipy import special, stats

import bayesreg
from bayesreg import BayesianLinearRegression, priors
from bayesreg._inference.prior_draws import draw_correlation_factors, draw_values
from bayesreg.priors import LKJ, Gamma, HalfNormal, Normal, TruncatedNormal
from bayesreg.terms import GroupEffect, Linear, SpatialEffect, Spline

ZERO, ONE, TINY = Normal(0, 1e-9), Gamma(1e12, 1e12), Gamma(1e6, 1e15)
NO_NOISE = {"intercept_prior": ZERO, "coef_prior": ZERO, "sigma_prior": TINY, "random_state": 0}
ZERO_PART = {"zero_intercept_prior": Normal(), "zero_coef_prior": ZERO}
FRAME = pd.DataFrame({"x": np.linspace(1, 3, 12), "g": np.repeat(list("abcd"), 3)})
Y = np.random.default_rng(0).normal(size=12)


def assert_covariance(draws, expected):
    """Of the rows of ``draws`` (chain, draw, row), whose mean is zero."""
    for i, j in zip(*np.triu_indices(len(expected)), strict=True):
        assert_mean(draws[..., i] * draws[..., j], expected[i, j], f"rows {i}, {j}")


@pytest.mark.parametrize(
    ("prior", "reference"),
    [
        (Normal(1, 2), stats.norm(1, 2)),
        (TruncatedNormal(1, 2, 9, 10), stats.truncnorm(4, 4.5, 1, 2)),
        (priors.Laplace(1, 2), stats.laplace(1, 2)),
        (priors.StudentT(3, 1, 2), stats.t(3, 1, 2)),
        (HalfNormal(2), stats.halfnorm(0, 2)),
        (priors.HalfCauchy(2), stats.halfcauchy(0, 2)),
        (priors.HalfStudentT(1, 2), stats.halfcauchy(0, 2)),
        (priors.Exponential(2), stats.expon(0, 2)),
        (Gamma(3, 2), stats.gamma(3, 0, 0.5)),
        (priors.GammaPrecision(3, 2), stats.gengamma(3, -2, 0, 2**0.5)),
        (priors.LearnedRidge(ONE, 2.0), stats.norm(0, 2)),
        (priors.Horseshoe(1e9, slab_scale=2.0, slab_df=5), stats.t(5, 0, 2)),
    ],
    ids=lambda x: type(x).__name__,
)
def test_draw_values_follows_the_distribution(prior, reference):
    draws = draw_values(prior, np.random.default_rng(0), (4000, 2))
    assert stats.kstest(draws[:, 1], reference.cdf).pvalue > 1e-5


def test_lkj_draws_have_beta_marginals():
    factors = draw_correlation_factors(LKJ(2.0), np.random.default_rng(0), 4000, 4)
    corr = factors @ factors.mT
    np.testing.assert_allclose(corr.diagonal(axis1=1, axis2=2), 1)
    for i, j in [(0, 1), (2, 3), (1, 3)]:
        assert stats.kstest(corr[:, i, j], stats.beta(3, 3, -1, 2).cdf).pvalue > 1e-5


@pytest.mark.parametrize("is_fitted", [False, True])
def test_prior_predictive_explicit_priors_give_their_moments(is_fitted):
    model = BayesianLinearRegression(
        formula="y ~ x + (1 | g)",
        intercept_prior=Normal(5, 1),
        coef_prior={"x": priors.Exponential(0.5)},
        sigma_prior=HalfNormal(0.7),
        sd_prior={"g": HalfNormal(2)},
        random_state=0,
    )
    if is_fitted:
        model.fit(FRAME.assign(y=Y))
    state, rows, x = vars(model).copy(), [0, 1, 11], FRAME["x"].to_numpy()[[0, 1, 11]]
    draws = model.sample_prior_predictive(FRAME)
    assert draws.shape == (4, 1000, 12)
    assert vars(model).keys() == state.keys()
    expected = 1 + 0.25 * np.outer(x, x) + 4 * np.equal.outer(x < 2, x < 2) + 0.49 * np.eye(3)
    assert_covariance(draws[..., rows] - 5 - 0.5 * x, expected)
    np.testing.assert_array_equal(model.sample_prior_predictive(FRAME), draws)


def test_prior_predictive_default_priors_follow_y_with_or_without_a_fit():
    X, model = FRAME[["x"]] + 100, BayesianLinearRegression(random_state=0)
    draws = model.sample_prior_predictive(X, Y)
    np.testing.assert_allclose(model.fit(X, Y).sample_prior_predictive(X), draws)
    z = stats.zscore(X["x"])[[0, 11]]
    expected = Y.var() * (25 + np.outer(z, z) + 2 * np.eye(2))
    assert_covariance(draws[..., [0, 11]] - Y.mean(), expected)


def test_prior_predictive_leaves_the_fitted_group_covariance():
    model = BayesianLinearRegression(formula="x + (x | g)", random_state=0).fit(FRAME, Y)
    new = FRAME.assign(g="new")
    before = model.sample_predictive(new)
    draws = model.set_params(n_draws=500).sample_prior_predictive(FRAME)
    assert draws.shape == (4, 500, 12)
    np.testing.assert_array_equal(model.sample_predictive(new), before)


def test_prior_predictive_default_slope_prior_holds_at_the_mean():
    X = FRAME.assign(x=FRAME["x"] + 100)
    model = BayesianLinearRegression(formula="(x | g)", **NO_NOISE)
    draws, z = model.sample_prior_predictive(X, Y), stats.zscore(X["x"])
    assert_mean(draws[..., 0] ** 2, 2 * Y.var() * (1 + z[0] ** 2))


@pytest.mark.parametrize("is_fitted", [False, True])
def test_prior_predictive_spline_sd_is_its_root_mean_square(is_fitted):
    terms = [Spline("x", n_basis=6, sd_prior=Gamma(1e6, 5e5))]
    model = BayesianLinearRegression(terms=terms, **NO_NOISE | {"sigma_prior": Gamma(1e4, 1e6)})
    model = model.fit(FRAME[["x"]], Y) if is_fitted else model
    assert_mean(np.mean(model.sample_prior_predictive(FRAME[["x"]]) ** 2, axis=2), 4)


def test_prior_predictive_known_covariance_correlates_the_levels():
    cov = pd.DataFrame(0.7 ** np.abs(np.subtract.outer(*[range(4)] * 2)), *[list("dbac")] * 2)
    model = BayesianLinearRegression(terms=[GroupEffect("g", cov=cov, sd_prior=ONE)], **NO_NOISE)
    expected = cov.loc[list("abcd"), list("abcd")].to_numpy()
    assert_covariance(model.sample_prior_predictive(FRAME)[..., ::3], expected)


def test_prior_predictive_spatial_effect_has_the_bym2_covariance():
    adjacency = {"c": ["a"], "a": ["b", "c"], "d": [], "b": ["a"]}
    term = SpatialEffect("g", adjacency, sd_prior=ONE, mixing_prior=priors.Beta(4, 1))
    field = np.eye(4)
    field[:3, :3] = np.linalg.pinv([[2, -1, -1], [-1, 1, 0], [-1, 0, 1]], hermitian=True)
    field[:3, :3] /= stats.gmean(field.diagonal()[:3])
    draws = BayesianLinearRegression(terms=[term], **NO_NOISE).sample_prior_predictive(FRAME)
    assert_covariance(draws[..., ::3], 0.2 * np.eye(4) + 0.8 * field)


def test_prior_predictive_sigma_predictor_scales_the_noise():
    terms = [Linear(["x"], prior=Normal(0.5, 1e-9), parameter="sigma")]
    model = BayesianLinearRegression(terms=terms, **NO_NOISE | {"sigma_prior": ONE})
    assert_mean(model.sample_prior_predictive(FRAME[["x"]])[..., -1] ** 2, np.exp(3))


def test_prior_predictive_counts_and_trials_use_the_row_inputs():
    X, sizes = FRAME[["x"]], np.arange(12)
    arguments = {"intercept_prior": Normal(1, 0.5), "coef_prior": ZERO, "random_state": 0}
    counts = bayesreg.NegativeBinomialRegressor(**arguments, shape_prior=Gamma(9, 3))
    draws = counts.sample_prior_predictive(X, exposure=sizes)
    assert not draws[..., 0].any()
    assert_mean(draws[..., 4], 4 * np.exp(1.125))
    draws = bayesreg.ProbitBinomial(**arguments).sample_prior_predictive(X, trials=sizes)
    assert_mean(draws[..., 10], 10 * special.ndtr(1 / 1.25**0.5))
    draws = bayesreg.ProbitBinomial(**arguments).sample_prior_predictive(X[:1])
    assert_mean(1.0 * draws[..., 0], special.ndtr(1 / 1.25**0.5))


def test_prior_predictive_multinomial_prior_is_against_the_reference():
    X, y = FRAME[["x"]], np.array(list("cab") * 4)
    model = bayesreg.MultinomialLogit(
        intercept_prior=Normal(np.log(2), 1e-6), coef_prior=ZERO, reference="b", random_state=0
    )
    with pytest.raises(ValueError, match=r"classes are unknown\. Pass `y`"):
        model.sample_prior_predictive(X)
    for draws in (model.sample_prior_predictive(X, y), model.fit(X, y).sample_prior_predictive(X)):
        assert_mean(np.mean(draws == 1, axis=2), 0.2)


def test_prior_predictive_multinomial_default_treats_classes_alike():
    X, y = FRAME[["x"]], np.array(list("cab") * 4)
    draws = bayesreg.MultinomialLogit(random_state=0).sample_prior_predictive(X, y)
    assert_mean(np.mean(draws == 2, axis=2), 1 / 3)


def test_prior_predictive_ordinal_cutpoints_are_order_statistics():
    X, y = FRAME[["x"]], np.arange(12) % 4
    model = bayesreg.OrdinalProbit(cutpoints_prior=Normal(0, 1), coef_prior=ZERO, random_state=0)
    draws = model.sample_prior_predictive(X, y)
    for label in range(4):  # the noise is equally likely to have each rank among the cutpoints
        assert_mean(np.mean(draws == label, axis=2), 1 / 4)


def test_prior_predictive_defaults_without_outcome_raise_error():
    model = BayesianLinearRegression(formula="x + g + s(x, k=4)", coef_prior={"x": ZERO})
    names = "`coef_prior`, `intercept_prior`, `sigma_prior`, `x_spline_sd_prior`"
    with pytest.raises(ValueError, match=f"The defaults of {names} follow the data"):
        model.sample_prior_predictive(FRAME)
    with pytest.raises(ValueError, match="The defaults of `coef_prior`, `intercept_prior` follow"):
        bayesreg.BayesianPoisson().sample_prior_predictive(FRAME[:1])
    with pytest.raises(ValueError, match="The defaults of `dispersion_prior` follow"):
        bayesreg.BayesianTweedie(intercept_prior=ZERO, coef_prior=ZERO).sample_prior_predictive(
            FRAME
        )
    with pytest.raises(ValueError, match="The prior of `log_baseline` follows the outcome"):
        bayesreg.BayesianCox(coef_prior=ZERO).sample_prior_predictive(FRAME)


@pytest.mark.parametrize("estimator", [BayesianLinearRegression, bayesreg.MultinomialLogit])
def test_prior_predictive_formula_outcome_in_table_serves_as_y(estimator):
    model, y = estimator(formula="y ~ x", n_draws=20, random_state=0), np.arange(12) % 3
    expected = model.sample_prior_predictive(FRAME, y)
    np.testing.assert_array_equal(model.sample_prior_predictive(FRAME.assign(y=y)), expected)
    with pytest.raises(ValueError, match="not fitted"):
        model.sample_prior_predictive(FRAME.assign(y=np.nan))


def test_prior_predictive_unseen_category_has_the_prior_of_the_others():
    model = BayesianLinearRegression(formula="g", **NO_NOISE | {"coef_prior": Normal(0, 2)})
    model.set_params(sigma_prior=HalfNormal(1)).fit(FRAME, Y)
    with pytest.warns(UserWarning, match="did not see"):
        draws = model.sample_prior_predictive(pd.DataFrame({"g": ["b", "new"]}))
    assert_covariance(draws, 5 * np.eye(2))


def test_prior_predictive_system_has_the_wishart_mean():
    X, scale = FRAME[["x"]], np.array([[1.0, -0.5], [-0.5, 2.0]])
    model = bayesreg.SUR(
        equations=[["x"], []],
        intercept_prior=Normal([1, 2], 0.1),
        coef_prior=Normal(0, 0.2),
        cov_prior=priors.WishartPrecision(13, scale),
        random_state=0,
    )
    with pytest.raises(ValueError, match="Call `fit` first"):
        model.sample_prior_predictive(X)
    draws = model.fit(X, np.column_stack([Y, Y**2])).sample_prior_predictive(X)
    assert_covariance(draws[:, :, 0] - [1, 2], np.linalg.inv(scale) / 10 + np.diag([0.05, 0.01]))
    default = bayesreg.SUR(random_state=0).fit(X, np.column_stack([Y, Y + X["x"] ** 2 + 50]))
    assert_mean(1.0 * (default.sample_prior_predictive(X)[:, :, 0, 1] > 50 + Y.mean() + 4.4), 0.5)


def test_prior_predictive_missing_data_regressor_takes_complete_rows():
    X = FRAME[["x"]].mask(FRAME[["x"]] == 1)
    model = bayesreg.MissingDataRegressor(
        intercept_prior=Normal(0, 1), coef_prior=Normal(0, 2), sigma_prior=ONE, random_state=0
    ).fit(X, Y)
    assert_mean(model.sample_prior_predictive(X[-1:])[..., 0] ** 2, 1 + 4 * 9 + 1)
    with pytest.raises(ValueError, match="needs complete rows"):
        model.sample_prior_predictive(X)


def test_prior_predictive_factor_model_draws_new_scores():
    model = bayesreg.FactorAnalysis(
        n_components=1, mean_prior=ZERO, loadings_prior=Normal(1, 1), noise_sd_prior=ONE
    )
    draws = model.sample_prior_predictive(Y.reshape(4, 3), random_state=0)
    assert_covariance(draws[:, :, 0], 1 + 2 * np.eye(3))


def test_prior_predictive_without_a_generative_model_raises_error():
    with pytest.raises(TypeError, match="working likelihood"):
        bayesreg.BayesianQuantileRegressor().sample_prior_predictive(FRAME, Y)
    with pytest.raises(TypeError, match="DLM has no `sample_prior_predictive`"):
        bayesreg.DLM().sample_prior_predictive(FRAME)


@pytest.mark.parametrize(
    ("estimator", "arguments", "row_inputs"),
    [
        (bayesreg.CensoredRegressor, {"sigma_prior": ONE}, {}),
        (bayesreg.SurvivalRegressor, {"sigma_prior": ONE}, {"entry": np.arange(12.0)}),
        (bayesreg.StudentTRegressor, {"sigma_prior": ONE}, {}),
        (bayesreg.BayesianGamma, {}, {}),
        (bayesreg.ZINBRegressor, ZERO_PART, {}),
        (bayesreg.HurdleRegressor, ZERO_PART | {"distribution": "gamma"}, {}),
        (bayesreg.BetaBinomialRegressor, {}, {"trials": np.full(12, 20)}),
        (bayesreg.BayesianTweedie, {"dispersion_prior": ONE, "power": 1.5}, {}),
    ],
)
def test_prior_predictive_without_outcome_is_the_same_as_with_one(estimator, arguments, row_inputs):
    model = estimator(
        intercept_prior=Normal(), coef_prior=HalfNormal(), random_state=0, **arguments
    )
    draws = model.sample_prior_predictive(FRAME, **row_inputs)
    expected = model.sample_prior_predictive(FRAME, np.arange(12) + 1, **row_inputs)
    np.testing.assert_allclose(draws, expected)
