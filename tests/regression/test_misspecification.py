"""The warning that ``fit`` emits for a grossly wrong likelihood."""

import warnings

import numpy as np
import pandas as pd
import pytest
from cases import REGRESSIONS, simulate_regression
from scipy import sparse
from scipy.special import expit

import bayesreg
from bayesreg import BayesianLinearRegression, BayesianPoisson, MisspecificationWarning
from bayesreg.terms import Spline

SETTINGS = {"n_draws": 100, "n_chains": 1, "random_state": 0, "criteria": False}
ROW_COUNT = 600
RNG = np.random.default_rng(0)
X = pd.DataFrame({"noise": RNG.normal(size=ROW_COUNT), "dose": RNG.uniform(-1, 1, ROW_COUNT)})
X["arm"] = RNG.choice(["a", "b"], ROW_COUNT)
RATE = np.exp(2 + 0.3 * X.dose.to_numpy())
OVERDISPERSED = RNG.poisson(RATE * RNG.gamma(3, 1 / 3, ROW_COUNT))
IS_COUNTED = RNG.random(ROW_COUNT) > 0.3

pytestmark = pytest.mark.filterwarnings("error::bayesreg.MisspecificationWarning")


@pytest.mark.parametrize(
    ("estimator", "y", "message"),
    [
        (BayesianPoisson, OVERDISPERSED, "overdispersed.*Use NegativeBinomialRegressor"),
        (BayesianPoisson, RNG.poisson(RATE) * IS_COUNTED, "of y is zero.*HurdleRegressor"),
        (bayesreg.ZIPRegressor, 3 * OVERDISPERSED * IS_COUNTED, "Use ZINBRegressor"),
        (
            bayesreg.NegativeBinomialRegressor,
            RNG.poisson(3 * RATE) * IS_COUNTED,
            "excess zeros.*ZINBRegressor or HurdleRegressor",
        ),
        (BayesianLinearRegression, RNG.normal(0, np.exp(X.dose)), r"Spline\('dose', parameter="),
        (BayesianLinearRegression, RNG.normal(0, np.exp(-3 * X.dose**2)), r"Spline\('dose'"),
        (bayesreg.StudentTRegressor, RNG.normal(0, 1 + 4 * (X.arm == "b")), r"Linear\(\['arm'\]"),
    ],
)
def test_fit_wrong_likelihood_warns_with_remedy(estimator, y, message):
    with pytest.warns(MisspecificationWarning, match=message):
        estimator(**SETTINGS).fit(X, y)


def test_fit_overdispersed_successes_warns():
    y = RNG.binomial(20, expit(RNG.normal(size=ROW_COUNT)))
    with pytest.warns(MisspecificationWarning, match="BetaBinomialRegressor"):
        bayesreg.BayesianLogit(**SETTINGS).fit(X, y, trials=np.full(ROW_COUNT, 20))


def test_fit_on_worker_thread_warns_at_the_callers_line(monkeypatch):
    monkeypatch.setattr("bayesreg._base.estimator.is_large_fit", lambda *sizes: True)
    with pytest.warns(MisspecificationWarning) as caught:
        BayesianPoisson(**SETTINGS).fit(X, OVERDISPERSED)
    assert [each.filename for each in caught] == [__file__]


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_fit_several_chunks_names_the_column(container):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(40_000, 3))
    with pytest.warns(MisspecificationWarning, match="'x1'"):
        BayesianLinearRegression(**SETTINGS).fit(
            container(values), rng.normal(0, np.exp(values[:, 1]))
        )


def list_messages(model, *data, **inputs):
    with warnings.catch_warnings(record=True, action="always") as caught:
        model.fit(*data, **inputs)
    return [str(each.message) for each in caught if each.category is MisspecificationWarning]


@pytest.mark.parametrize("estimator", list(REGRESSIONS))
def test_fit_correct_model_is_silent(estimator):
    assert list_messages(estimator(**SETTINGS), *simulate_regression(estimator, 300)) == []


def test_fit_variation_that_groups_exposure_or_weights_explain_is_silent():
    rng = np.random.default_rng(0)
    groups, exposure = rng.integers(30, size=ROW_COUNT), rng.lognormal(size=ROW_COUNT)
    y = rng.poisson(RATE * exposure * rng.lognormal(size=30)[groups])
    model = BayesianPoisson(formula="dose + (1 | site)", **SETTINGS)
    weights = rng.integers(1, 500, ROW_COUNT)
    assert list_messages(model, X.assign(site=groups), y, weights, exposure=exposure) == []
    assert list_messages(BayesianPoisson(**SETTINGS), X, y, exposure=exposure) != []


@pytest.mark.parametrize(
    ("formula", "label"), [(None, "dose[mg]"), ("poly(`dose[mg]`, 2)", "poly(`dose[mg]`, 2)[1]")]
)
def test_fit_label_with_brackets_warns_with_a_valid_term(formula, label):
    frame = X.rename(columns={"dose": "dose[mg]"})
    y = np.random.default_rng(1).normal(0, np.exp(X.dose))
    model = BayesianLinearRegression(formula=formula, **SETTINGS)
    assert f"Spline({label!r}, parameter='sigma')" in list_messages(model, frame, y)[0]
    assert list_messages(model.set_params(terms=[Spline(label, parameter="sigma")]), frame, y) == []


def test_fit_few_rows_with_large_weights_is_silent():
    rng, model = np.random.default_rng(1), BayesianLinearRegression(**SETTINGS)
    for _ in range(10):
        assert list_messages(model, X[:20], rng.normal(size=20), rng.integers(1, 50, 20)) == []


def test_fit_exact_linear_relation_is_silent():
    assert list_messages(BayesianLinearRegression(**SETTINGS), X, 3 * X.dose) == []


def test_fit_smooths_explain_a_curve_and_unequal_noise():
    rng, curve = np.random.default_rng(0), 2 * np.sin(4 * X.dose)
    counts = rng.poisson(np.exp(1 + curve))
    assert list_messages(BayesianPoisson(formula="dose", **SETTINGS), X, counts) != []
    assert list_messages(BayesianPoisson(formula="s(dose)", **SETTINGS), X, counts) == []
    model, y = BayesianLinearRegression(**SETTINGS), rng.normal(5 * curve, np.exp(X.dose))
    assert "'dose'" in list_messages(model.set_params(formula="s(dose)"), X, y)[0]
    assert list_messages(model.set_params(formula=["s(dose)", "sigma ~ dose"]), X, y) == []
