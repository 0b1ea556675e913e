"""Exponentiated summaries, tables of several models, and log probabilities."""

import numpy as np
import pytest
from cases import PRICE, get_fitted_case
from numpy.testing import assert_allclose
from scipy import special

from bayesreg import BayesianLogit
from bayesreg.inspection import summarize_models
from bayesreg.priors import Normal


@pytest.mark.parametrize("name", ["multilevel poisson", "zip", "multinomial"])
def test_summary_exponentiate_transforms_draws_of_additive_parameters_only(name):
    model = get_fitted_case(name).model
    table = model.summary(exponentiate=True)
    draws = model.posterior_.to_frame()[table.index]
    is_additive = table.index.str.match("(zero_)?(intercept|coef)")
    draws.loc[:, is_additive] = np.exp(draws.loc[:, is_additive])
    assert_allclose(table[["mean", "upper"]].T, [draws.mean(), draws.quantile(0.975)])
    assert "exponentiated" in repr(table)
    label = table.index[is_additive][-1]
    assert_allclose(model.summary(label, exponentiate=True), table.loc[[label]])


def test_summarize_models_different_parameters_are_aligned():
    models = {name: get_fitted_case(name).model for name in ["negative binomial", "zip"]}
    table = summarize_models(models, level=0.8)
    for name, model in models.items():
        expected = model.summary(level=0.8)[["mean", "lower", "upper"]]
        assert_allclose(table[name].dropna().loc[expected.index], expected)
    assert table.loc["shape", "zip"].isna().all()
    assert "nan" not in repr(table).lower()
    selected = summarize_models(models, [f"coef[{PRICE}]", "shape"], exponentiate=True)
    assert list(selected.index) == [f"coef[{PRICE}]", "shape"]
    assert list(summarize_models(models, "shape").index) == ["shape"]
    with pytest.raises(KeyError, match="'sigma', which no model has"):
        summarize_models(models, "sigma")


@pytest.mark.parametrize("name", ["logit", "probit", "multinomial", "multilevel logit"])
def test_predict_log_proba_every_classifier_is_log_of_predict_proba(name):
    fit = get_fitted_case(name)
    assert_allclose(fit.model.predict_log_proba(fit.X), np.log(fit.model.predict_proba(fit.X)))


def test_predict_log_proba_extreme_rows_do_not_underflow():
    model = BayesianLogit(coef_prior=Normal(2, 0.01), n_draws=100, random_state=0)
    model.fit([[-1], [0], [1]], [2, 5, 9], trials=[10, 10, 10])
    x, p = np.array([-1000, 0, 30, 1000]), model.posterior_
    eta = p.stacked("intercept")[:, None] + p.stacked("coef") * x
    expected = special.logsumexp(special.log_expit([-eta, eta]), axis=1, b=1 / len(eta)).T
    assert_allclose(model.predict_log_proba(x[:, None]), expected, atol=1e-12)
