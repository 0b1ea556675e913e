"""Marginal means, contrasts and effects, against direct computations from the draws."""

import functools
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from cases import PRICE, get_fitted_case, parametrize_estimators
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    KBinsDiscretizer,
    OneHotEncoder,
    PolynomialFeatures,
    StandardScaler,
)

from bayesreg import BayesianLinearRegression, BayesianLogit, MultilevelNormal
from bayesreg.inspection import contrasts, marginal_effects, marginal_means
from bayesreg.priors import Normal

SETTINGS = {"n_draws": 100, "n_chains": 2, "random_state": 0}


def simulate_table(row_count=120):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(2, 1, row_count), "z": rng.normal(size=row_count)})
    table["arm"] = rng.choice(["a", "b", "c"], row_count)
    table["flag"], table["site"] = rng.integers(2, size=row_count), np.arange(row_count) % 12
    table["y"] = rng.normal(table.x * table.z + (table.arm == "b"))
    return table


TABLE = simulate_table()


@functools.cache
def fit_logit():
    return BayesianLogit(formula="arm * x + flag", **SETTINGS).fit(TABLE, TABLE.y > 0)


def compute_logit_means(arm, x, flag, weights=None):
    p = fit_logit().posterior_
    coef = {name: p[f"coef[{name}]"][..., None] for name in p.coords["feature"]}
    slope = coef["x"] + coef.get(f"arm[{arm}]:x", 0)
    eta = p["intercept"][..., None] + coef.get(f"arm[{arm}]", 0) + slope * x + coef["flag"] * flag
    return np.average(expit(eta), axis=-1, weights=weights)


def test_marginal_means_formula_interaction_match_draws():
    x, weights = TABLE.x.to_numpy(), np.arange(len(TABLE)) % 3
    result = marginal_means(fit_logit(), TABLE, ["arm", "flag"], sample_weight=weights)
    assert result.coords == {"arm": ["a", "b", "c"], "flag": [0, 1]}
    assert_allclose(result["mean[c, 0]"], compute_logit_means("c", x, 0, weights))
    result = marginal_means(fit_logit(), TABLE, ["x", "arm"], {"x": [1.5], "arm": ["c", "b"]})
    assert_allclose(result["mean[1.5, b]"], compute_logit_means("b", 1.5, TABLE.flag.to_numpy()))
    overall = marginal_means(fit_logit(), TABLE, None)["mean"]
    assert_allclose(overall, fit_logit().sample_mean(TABLE).mean(axis=2))


@pytest.mark.parametrize(
    ("kind", "label", "compare"),
    [
        ("difference", "c - b", lambda c, b: c - b),
        ("ratio", "c / b", lambda c, b: c / b),
        ("odds_ratio", "c / b", lambda c, b: c * (1 - b) / (b * (1 - c))),
    ],
)
def test_contrasts_each_kind_matches_draws(kind, label, compare):
    result = contrasts(fit_logit(), TABLE, "arm", by="flag", kind=kind)
    assert result["contrast"].shape[2:] == (3, 2)
    expected = compare(*(compute_logit_means(arm, TABLE.x.to_numpy(), 1) for arm in "cb"))
    assert_allclose(result[f"contrast[{label}, 1]"], expected)


def test_contrasts_plant_growth_match_least_squares():
    """R's PlantGrowth (Dobson, 1983), whose differences of means TukeyHSD reports."""
    weight = [417, 558, 518, 611, 450, 461, 517, 453, 533, 514, 481, 417, 441, 359, 587]
    weight += [383, 603, 489, 432, 469, 631, 512, 554, 550, 537, 529, 492, 615, 580, 526]
    X = pd.DataFrame({"group": np.repeat(["ctrl", "trt1", "trt2"], 10)})
    model = BayesianLinearRegression(coef_prior=Normal(0, 100), random_state=0)
    table = contrasts(model.fit(X, np.divide(weight, 100)), X, "group").summary()
    assert table.index[2] == "contrast[trt2 - trt1]"
    assert_allclose(table["mean"], [-0.371, 0.494, 0.865], atol=4.5 * table.mcse.max())


@parametrize_estimators("factors")
def test_marginal_means_every_estimator_match_sample_mean(name):
    fit = get_fitted_case(name)
    result = marginal_means(fit.model, fit.X_new, [PRICE, "kind"], [0.5])
    expected = fit.model.sample_mean(fit.X_new.assign(**{PRICE: 0.5, "kind": "<i>"}))
    assert_allclose(result["mean"][..., 0, 1], expected.mean(axis=2), atol=1e-12)


@pytest.mark.parametrize("container", [pd.DataFrame, np.asarray])
def test_marginal_effects_polynomial_pipeline_follow_the_interaction(container):
    X, model = container(TABLE[["x", "z"]]), BayesianLinearRegression(**SETTINGS)
    steps = PolynomialFeatures(include_bias=False), StandardScaler()
    pipeline = make_pipeline(*steps, model).fit(X, TABLE.y)
    x, z, xx, xz, zz = np.moveaxis(model.posterior_["coef"] / steps[1].scale_, -1, 0)
    mean_x, mean_z = TABLE.x.mean(), TABLE.z.mean()
    expected = [x + 2 * xx * mean_x + xz * mean_z, z + 2 * zz * mean_z + xz * mean_x]
    assert_allclose(marginal_effects(pipeline, X)["effect"], np.stack(expected, -1), atol=1e-7)


def test_marginal_effects_column_transformer_skips_group_and_dropped_columns():
    columns = make_column_transformer(
        (OneHotEncoder(drop="first", sparse_output=False), ["arm"]), ("passthrough", ["x", "site"])
    )
    model = MultilevelNormal(group=-1, **SETTINGS)
    pipeline = make_pipeline(columns, model).fit(TABLE, TABLE.y)
    result, coef = marginal_effects(pipeline, TABLE), model.posterior_["coef"]
    assert result.coords["feature"] == ["x", "arm[b]", "arm[c]"]
    assert_allclose(result["effect"], coef[..., [2, 0, 1]], atol=1e-8)
    assert_allclose(contrasts(pipeline, TABLE, "arm")["contrast[b - a]"], coef[..., 0])
    effects = model.posterior_["group_effect"]
    difference = contrasts(pipeline, TABLE, "site")["contrast[11 - 0]"]
    assert_allclose(difference, effects[..., 11] - effects[..., 0], atol=1e-10)
    with pytest.raises(ValueError, match="ignores the grouping column"):
        contrasts(pipeline, TABLE, "site", average_group=True)
    with pytest.raises(ValueError, match=r"'z', on which the predictions don't depend"):
        marginal_effects(pipeline, TABLE, ["z"])


@pytest.mark.parametrize(
    "encoder", [OneHotEncoder(), OneHotEncoder(handle_unknown="ignore"), KBinsDiscretizer(3)]
)
def test_marginal_effects_discretized_column_raises(encoder):
    pipeline = make_pipeline(encoder, BayesianLinearRegression(**SETTINGS))
    with pytest.raises(ValueError, match="'site' or treats it as discrete"):
        marginal_effects(pipeline.fit(TABLE[["site"]], TABLE.y), TABLE[["site"]])


def test_marginal_means_many_rows_hold_no_matrix_of_rows_by_draws():
    model, table = fit_logit(), simulate_table(50_000)
    tracemalloc.start()
    marginal_means(model, table, "flag")
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 8 * 200 * len(table) / 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"column": "x"}, "'x' is continuous"),
        ({"column": "z"}, "don't depend"),
        ({"column": "arms"}, "not in `X`"),
        ({"column": "arm", "by": "arm"}, "duplicate"),
        ({"column": "arm", "values": ["a", "d"]}, "'d', which is not among"),
        ({"column": "arm", "values": ["a", "a"]}, "distinct"),
        ({"column": "arm", "values": ["a"]}, "two values"),
        ({"column": "arm", "values": {"x": [1]}}, "Add it to `by`"),
        ({"column": "arm", "kind": "odds"}, "`kind`"),
    ],
)
def test_contrasts_invalid_arguments_raise(arguments, message):
    with pytest.raises(ValueError, match=message):
        contrasts(fit_logit(), TABLE, **arguments)


def test_contrasts_ratio_of_negative_means_raises():
    fit = get_fitted_case("linear")
    with pytest.raises(ValueError, match="positive"):
        contrasts(fit.model, fit.X, PRICE, kind="ratio", values=[-5, 5])


def test_contrasts_two_columns_compare_their_combinations():
    result = contrasts(fit_logit(), TABLE, ["arm", "flag"], by="x", values={"x": [1, 3]})
    assert result["contrast"].shape[2:] == (15, 2)
    expected = compute_logit_means("c", 3, 0) - compute_logit_means("a", 3, 1)
    assert_allclose(result["contrast[c:0 - a:1, 3]"], expected, atol=1e-9)
