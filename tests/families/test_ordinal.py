"""The ordinal families."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from montecarlo import assert_matches_grid, assert_mean
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats
from sklearn.ensemble import BaggingClassifier
from sklearn.model_selection import cross_val_predict, cross_val_score

import bayesreg
from bayesreg import MultinomialLogit, OrdinalLogit, OrdinalProbit, compare
from bayesreg._families.ordinal import OrdinalLogitFamily, OrdinalProbitFamily
from bayesreg._kernels.log_density import RegressionPrior
from bayesreg.priors import Horseshoe, Normal

QUICK = {"n_draws": 250, "random_state": 0}
ORDER = ["low", "mid", "high", "top"]
NOISES = {OrdinalLogitFamily: stats.logistic, OrdinalProbitFamily: stats.norm}


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(120, 2))
    return X, np.digitize(rng.logistic(X[:, 0]), [-1, 0, 1.5])


@pytest.mark.parametrize("family_class", NOISES)
@pytest.mark.parametrize("width", [1e-9, 3e-6, 2e-5, 0.5, 40.0])
@pytest.mark.usefixtures("variant")
def test_kernel_narrow_class_in_tails_matches_quadrature(family_class, width):
    family, eta = family_class(tuple("abc"), (1.0,) * 3), np.array([-300, -30, -2, 0, 5, 38, 300.0])
    coordinates, y = np.array([[0, np.log(width)]]), np.ones(len(eta))
    lower = family.report_auxiliary(coordinates)["cutpoints"][0, 0] - eta
    nodes, weights = special.roots_legendre(1500)
    terms = NOISES[family_class].logpdf(lower[:, None] + width * (nodes + 1) / 2)
    expected = special.logsumexp(terms, axis=1, b=weights * width / 2)
    actual = family.compute_log_density(y, y, eta[None, None], coordinates)
    assert_allclose(actual[0], expected, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("family_class", NOISES)
@pytest.mark.parametrize("counts", [(1, 1), (9, 1, 1, 1), (1, 2, 3, 3, 2, 1), (1, 1, 1, 9)])
@pytest.mark.usefixtures("variant")
def test_kernel_any_anchor_matches_scipy_and_finite_differences(family_class, counts):
    rng, family = np.random.default_rng(0), family_class(tuple(map(str, counts)), counts)
    y, eta = rng.integers(len(counts), size=301), rng.normal(size=301)
    coordinates, kernel = rng.normal(-0.7, 0.5, len(counts) - 1), family.build_kernel()
    steps = 1e-5 * np.vstack([np.zeros(len(counts)), np.eye(len(counts)), -np.eye(len(counts))])
    values, gradients = kernel.evaluate_pointwise(
        1.0 * y, 1.0 * y, eta + steps[:, :1, None], coordinates + steps[:, 1:], True
    )
    edges = np.concatenate([[-np.inf], family.report_auxiliary(coordinates)["cutpoints"], [np.inf]])
    lower, upper = (NOISES[family_class].cdf(edges[k] - eta) for k in (y, y + 1))
    assert_allclose(np.exp(values[0]), upper - lower, atol=1e-14)
    assert_allclose(gradients[0], np.subtract(*np.split(values[1:], 2)) / 2e-5, atol=1e-7)


@pytest.mark.parametrize("prior", [None, Normal([-1, 0, 0, 2], 1.5)])
def test_kernel_prior_matches_ordered_normal_or_t(prior):
    family, rng = (
        OrdinalLogitFamily(tuple("abcde"), (1.0, 2, 5, 1, 1), prior),
        np.random.default_rng(0),
    )
    density = RegressionPrior(
        np.zeros((0, 0)), np.zeros(0), np.zeros((4, 5)), family.build_kernel()
    )
    points = rng.normal(size=(6, 4))
    values, gradients = density.compute_gradients(points)
    cutpoints = family.report_auxiliary(points)["cutpoints"]
    if prior is None:
        contrasts = cutpoints @ np.linalg.svd(np.ones((1, 4)))[2][1:].T
        expected = stats.multivariate_t(shape=4 * np.eye(3), df=3).logpdf(contrasts)
        expected += stats.norm.logpdf(cutpoints, 0, 20).sum(axis=1)
    else:
        expected = stats.norm.logpdf(cutpoints, prior.loc, prior.scale).sum(axis=1)
    assert np.ptp(values - expected - points[:, 1:].sum(axis=1)) < 1e-10
    up, down = (density.compute_log_densities(points[0] + h * np.eye(4)) for h in (1e-6, -1e-6))
    assert_allclose(gradients[0], (up - down) / 2e-6, atol=1e-6)


@pytest.mark.parametrize(
    ("estimator", "noise"), [(OrdinalLogit, stats.logistic), (OrdinalProbit, stats.norm)]
)
def test_posterior_few_rows_matches_quadrature(estimator, noise):
    x, y = np.array([0.5, 1, 2, 2.5, 3, 1.5]), np.array([0, 1, 0, 2, 2, 1])
    model = estimator(coef_prior=Normal(0, 1), cutpoints_prior=Normal(1, 1.5), random_state=0)
    posterior = model.fit(x[:, None], y).posterior_

    def compute_log_density(coef, first, log_width):
        edges = [-np.inf, first, first + np.exp(log_width), np.inf]
        total = stats.norm.logpdf(coef) + log_width
        total = total + sum(stats.norm.logpdf(edge, 1, 1.5) for edge in edges[1:3])
        for value, k in zip(x, y, strict=True):
            upper, lower = (noise.cdf(edges[j] - coef * value) for j in (k + 1, k))
            total = total + np.log(upper - lower + 1e-300)
        return total

    first, second = np.moveaxis(posterior["cutpoints"], -1, 0)
    axes = np.linspace(-2, 3.5, 45), np.linspace(-4.5, 5, 45), np.linspace(-4, 2.3, 60)
    draws = posterior["coef"][..., 0], first, np.log(second - first)
    assert_matches_grid(draws, axes, compute_log_density)


def test_posterior_shrinkage_prior_two_classes_matches_binary_model(data):
    X, y = data[0][:40] + 1, data[1][:40] > 1
    settings = {"coef_prior": Horseshoe(0.5), "random_state": 0}
    binary = (
        bayesreg.BayesianLogit(intercept_prior=Normal(-1, 0.5), **settings).fit(X, y).posterior_
    )
    ordinal = OrdinalLogit(cutpoints_prior=Normal(1, 0.5), **settings).fit(X, y).posterior_
    assert_mean(ordinal["coef"][..., 0] - binary["coef"][..., 0], 0)
    assert_mean(ordinal["cutpoints"][..., 0] + binary["intercept"], 0)


def test_fit_hundred_classes_recovers_coefficient():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 1))
    y = rng.normal(2 * X[:, 0]).argsort().argsort() // 2
    model = OrdinalProbit(n_chains=2, criteria=False, **QUICK).fit(X, y)
    assert model.posterior_["cutpoints"].shape[2] == 99
    assert abs(model.coef_[0] - 2) < 4 * model.posterior_["coef"].std() < 0.7
    with pytest.raises(ValueError, match="101 classes; the limit is 100"):
        model.fit(X, np.arange(200) % 101)


@pytest.mark.parametrize("empty_index", [0, 2, 4])
def test_fit_empty_class_gets_small_probability(data, empty_index):
    X, codes = data
    y = pd.Categorical.from_codes(codes + (codes >= empty_index), list("edcba"), ordered=True)
    model = OrdinalLogit(**QUICK).fit(X, y)
    probabilities = model.predict_proba(X)
    assert model.classes_.tolist() == list("edcba")
    assert 0 < probabilities[:, empty_index].mean() < 2 / len(X)
    expected = OrdinalLogit(**QUICK).fit(X, codes).predict_proba(X)
    probabilities[:, abs(empty_index - 1)] += probabilities[:, empty_index]  # into a neighbour
    assert_allclose(np.delete(probabilities, empty_index, axis=1), expected, atol=0.04)


@pytest.mark.parametrize(
    "convert",
    [
        lambda y: y,
        pd.Series,
        pd.CategoricalIndex,
        lambda y: pd.DataFrame({"rating": y}),
        lambda y: pl.Series(list(y), dtype=pl.Enum(ORDER)),
        lambda y: pa.chunked_array([pa.array(y)]),
        lambda y: pd.Series(pd.arrays.ArrowExtensionArray(pa.array(y))),
    ],
)
def test_fit_ordered_categorical_any_container_matches_codes(data, convert):
    X, codes = data
    model = OrdinalLogit(**QUICK).fit(
        X, convert(pd.Categorical.from_codes(codes, ORDER, ordered=True))
    )
    assert model.classes_.tolist() == ORDER
    assert_array_equal(model.coef_, OrdinalLogit(**QUICK).fit(X, codes).coef_)


def test_fit_dask_ordered_categorical_keeps_order(data):
    X, codes = data
    frame = pd.DataFrame({"x": X[:, 0], "y": pd.Categorical.from_codes(codes, ORDER, ordered=True)})
    lazy = dd.from_pandas(frame, 2)
    model = OrdinalLogit(**QUICK).fit(lazy[["x"]], lazy.y)
    assert_allclose(model.coef_, OrdinalLogit(**QUICK).fit(frame[["x"]], frame.y).coef_)
    assert_array_equal(
        model.predict_interval(lazy[["x"]]).compute(), model.predict_interval(frame[["x"]])
    )


@pytest.mark.parametrize("convert", [np.array, pd.Categorical, pl.Series])
def test_fit_text_without_order_raises(data, convert):
    with pytest.raises(ValueError, match=r"no order.* ordered=True"):
        OrdinalLogit().fit(data[0], convert(np.take(ORDER, data[1]).tolist()))


@pytest.mark.parametrize("classes", [[1, 2, 4, 8], ORDER, [2.5, 2, 1.5, 1]])
def test_predictions_any_labels_are_classes(data, classes):
    X, codes = data
    model = OrdinalProbit(random_state=0).fit(X, pd.Categorical.from_codes(codes, classes, True))
    cdf, draws = model.predict_proba(X[:9]).cumsum(axis=1), model.sample_predictive(X[:9])
    assert_allclose(np.isin(draws, classes[:2]).mean(axis=(0, 1)), cdf[:, 1], atol=4.5 * 0.008)
    assert_allclose(model.predict_exceedance(X[:9], classes[1]).probability, 1 - cdf[:, 1])
    expected = np.take(classes, [row.searchsorted([0.25, 0.75]) for row in cdf])
    assert_array_equal(model.predict_quantiles(X[:9], [0.25, 0.75]), expected)
    assert_array_equal(model.predict_interval(X[:9], level=0.5), expected)
    shortest = model.predict_interval(X[:9], level=0.5, method="hpd")
    lower, upper = pd.Index(classes).get_indexer(shortest.ravel()).reshape(9, 2).T
    padded = np.pad(cdf, [(0, 0), (1, 0)])
    assert (padded[range(9), upper + 1] - padded[range(9), lower] > 0.5 - 4.5 * 0.008).all()


def test_scikit_learn_alphabetical_order_raises(data):
    X, y = data[0], pd.Series(pd.Categorical.from_codes(data[1], ORDER, ordered=True))
    model, options = OrdinalLogit(**QUICK), {"cv": 2, "error_score": "raise"}
    with pytest.raises(ValueError, match=r"sorted classes.* y\.cat\.codes"):
        cross_val_score(model, X, y, scoring="neg_log_loss", **options)
    with pytest.raises(ValueError, match="alphabetically"):
        cross_val_predict(model, X, y, cv=2, method="predict_proba")
    with pytest.raises(ValueError, match="alphabetically"):
        BaggingClassifier(model, 2).fit(X, y)
    for scoring in "accuracy", bayesreg.log_score:
        scores = [
            cross_val_score(model, X, x, scoring=scoring, **options) for x in (y, y.cat.codes)
        ]
        assert_array_equal(*scores)


def test_sample_prior_predictive_gives_classes(data):
    X, y = data[0], 10 * data[1] + 5
    model = OrdinalLogit(**QUICK)
    for draws in model.sample_prior_predictive(X, y), model.fit(X, y).sample_prior_predictive(X):
        assert np.unique(draws).tolist() == [5, 15, 25, 35]


def test_compare_ordinal_and_multinomial_share_observations(data):
    X, y = data[0], pd.Categorical.from_codes(data[1], [*ORDER, "absent"], ordered=True)
    models = [estimator(**QUICK).fit(X, y) for estimator in (OrdinalLogit, MultinomialLogit)]
    for table in compare(models), compare([model.loo(X, y) for model in models]):
        assert 0 < table["diff"].iloc[1] < 15
