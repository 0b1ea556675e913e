"""Priors by name: which coefficients they reach, and what the others keep."""

import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from montecarlo import assert_mean
from sklearn.base import clone

from bayesreg import (
    AutoRegressor,
    BayesianLinearRegression,
    BayesianLogit,
    MultinomialLogit,
    ZIPRegressor,
)
from bayesreg.inspection import prior_sensitivity
from bayesreg.priors import HalfNormal, Horseshoe, MultivariateNormal, Normal, StudentT
from bayesreg.terms import Linear

PINNED = Normal(0.25, 1e-6)


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"price": rng.normal(size=60), "region": rng.choice(list("abc"), 60)})
    X["tv"] = X["price"] + rng.normal(size=60)
    return X, X["tv"].to_numpy() + rng.normal(size=60)


def list_pinned(model, key="coef"):
    names = np.array(model.posterior_.coords[model.posterior_.dims[key][-1]])
    return names[np.abs(model.posterior_.stacked(key) - 0.25).max(axis=0) < 1e-4].tolist()


@pytest.mark.parametrize(
    ("formula", "key", "expected"),
    [
        (None, "price", ["price"]),
        (None, -1, ["tv"]),
        (None, "region", ["region[b]", "region[c]"]),
        (None, "region[c]", ["region[c]"]),
        (None, ("price", "tv"), ["price", "tv"]),
        ("price * region", "region", ["region[b]", "region[c]"]),
        ("price * region", "region:price", ["price:region[b]", "price:region[c]"]),
        ("poly(tv, 2) + price", "poly(tv,2)", ["poly(tv, 2)[1]", "poly(tv, 2)[2]"]),
        ("I(tv^2) + price", "I(tv^2)", ["I(tv ** 2)"]),
    ],
)
def test_named_prior_reaches_only_its_coefficients(data, formula, key, expected):
    model = BayesianLinearRegression(formula=formula, coef_prior={key: PINNED}, random_state=0)
    assert list_pinned(model.fit(*data)) == expected


def test_named_prior_on_zero_part_and_linear_terms_is_used(data):
    X, y = data
    model = ZIPRegressor(zero_coef_prior={"tv": PINNED}, random_state=0).fit(X, abs(y).astype(int))
    assert (list_pinned(model), list_pinned(model, "zero_coef")) == ([], ["tv"])
    terms = [
        Linear(["price", "tv"], prior={"price": PINNED}),
        Linear(["price", "tv"], prior={"tv": PINNED}, parameter="sigma"),
    ]
    model = BayesianLinearRegression(terms=terms, random_state=0).fit(X, y)
    assert (list_pinned(model), list_pinned(model, "sigma_coef")) == (["price"], ["tv"])


@pytest.mark.parametrize("estimator", [BayesianLinearRegression, BayesianLogit])
def test_unnamed_coefficients_keep_the_default_marginal(data, estimator):
    X, y = data[0], data[1] > 0
    default = estimator(random_state=0).fit(X, y).priors_["coef_prior"]
    priors = estimator(coef_prior={"price": HalfNormal(1)}, random_state=0).fit(X, y).priors_
    others = "region[b]", "region[c]", "tv"
    assert list(priors["coef_prior"]) == ["price", others]
    np.testing.assert_allclose(priors["coef_prior"][others].cov, default.cov[1:, 1:], 1e-9)


@pytest.mark.parametrize("shape", [(12, 3), (4, 7)])
def test_named_normal_prior_matches_the_conjugate_posterior(shape):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=shape) + 1, rng.normal(size=shape[0])
    joint = MultivariateNormal([1.0, -1.0], [[0.2, 0.1], [0.1, 0.3]])
    model = BayesianLinearRegression(
        fit_intercept=False, coef_prior={(2, 0): joint}, random_state=0
    ).fit(X, y)
    default = list(model.priors_["coef_prior"].values())[-1]
    mean, cov, others = np.zeros(shape[1]), np.zeros((shape[1],) * 2), np.r_[1, 3 : shape[1]]
    mean[[2, 0]], cov[np.ix_([2, 0], [2, 0])] = joint.mean, joint.cov
    cov[np.ix_(others, others)] = (
        default.cov if hasattr(default, "cov") else np.diag(default.scale**2)
    )
    marginals = X @ cov @ X.T + model.posterior_["sigma"][..., None, None] ** 2 * np.eye(len(y))
    expected = mean + np.linalg.solve(marginals, y - X @ mean) @ X @ cov
    for j in range(shape[1]):
        assert_mean(model.posterior_["coef"][..., j] - expected[..., j], 0)


def test_multinomial_default_stays_exchangeable_beside_a_named_prior():
    X, y = np.zeros((30, 2)), np.arange(30) % 3
    model = MultinomialLogit(coef_prior={1: Normal(1, 2)}, reference=0, random_state=0).fit(X, y)
    coef = model.posterior_["coef"][:, :, 1:]
    variance = coef[..., 0].var()
    assert_mean(coef[..., 0, 0] * coef[..., 1, 0] / variance, 0.5)
    assert_mean((coef[..., 0, 1] - 1) * (coef[..., 1, 1] - 1), 0)
    assert_mean((coef[..., 1, 1] - 1) ** 2, 4)


def test_named_normal_prior_on_dask_input_matches_the_local_fit(data):
    X, y = data[0][["price", "tv"]].to_numpy(), data[1]
    model = BayesianLinearRegression(coef_prior={0: Normal(1, 0.1)}, random_state=0)
    expected = clone(model).fit(X, y).coef_
    model.fit(da.from_array(X, 30), da.from_array(y, 30))
    np.testing.assert_allclose(model.coef_, expected, atol=0.02)


def test_model_with_named_priors_supports_every_reader_of_priors(data):
    X, y = data
    priors = {"tv": HalfNormal(0.05), "region": Normal(3, 1e-3)}
    model = BayesianLinearRegression(
        intercept_prior=StudentT(3, 0, 5), coef_prior=priors, random_state=0
    ).fit(X, y)
    assert "coef[tv]" in model.summary().index
    assert prior_sensitivity(model, X, y)["prior"].idxmax() != "coef[price]"
    with pytest.warns(UserWarning, match="region"):
        unseen = model.predict(X.assign(region="new"))
    np.testing.assert_allclose(unseen, model.predict(X.assign(region="b")), atol=0.01)
    restored = pickle.loads(pickle.dumps(model))
    assert restored.priors_["coef_prior"] == model.priors_["coef_prior"]
    refitted = clone(model).set_params(coef_prior=model.priors_["coef_prior"]).fit(X, y)
    np.testing.assert_allclose(refitted.coef_, model.coef_, atol=0.03)


@pytest.mark.parametrize(
    ("priors", "error", "message"),
    [
        ({"prise": PINNED}, ValueError, r"`coef_prior` names 'prise'.*Did you mean 'price'\?"),
        ({"region[a]": PINNED}, ValueError, r"'region\[a\]', which has no coefficient"),
        ({7: PINNED}, ValueError, "names the column 7, which is not in `X`"),
        ({"region": PINNED, "region[b]": PINNED}, ValueError, r"'region\[b\]' two priors"),
        ({"tv": Horseshoe()}, TypeError, r"`coef_prior\['tv'\]` must be .*TruncatedNormal"),
        ({"tv": Normal(0, [1, 2])}, ValueError, r"`coef_prior\['tv'\]`: `scale` must be"),
        ({"tv": StudentT(-1)}, ValueError, r"`coef_prior\['tv'\]`: `df` must be finite and pos"),
    ],
)
def test_named_prior_invalid_entry_raises_error(data, priors, error, message):
    with pytest.raises(error, match=message):
        BayesianLinearRegression(coef_prior=priors).fit(*data)


def test_autoregression_named_or_student_prior_raises_error(data):
    with pytest.raises(TypeError, match="Only the regression estimators take bounds and priors by"):
        AutoRegressor(coef_prior={"tv": PINNED}).fit(*data)
    with pytest.raises(TypeError, match="`intercept_prior` must be"):
        AutoRegressor(intercept_prior=StudentT()).fit(*data)
