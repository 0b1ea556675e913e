import pickle

import numpy as np
import pytest
from cases import get_fitted_case, parametrize_estimators
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError

from bayesreg import DLM, AutoRegressor, BayesianLinearRegression, compare, plot
from bayesreg.priors import Horseshoe


@parametrize_estimators()
def test_compact_every_estimator_keeps_predictions_and_original(name):
    fit = get_fitted_case(name)
    attributes, names = set(vars(fit.model)), list(fit.model.posterior_)
    compact = pickle.loads(pickle.dumps(fit.model.compact()))
    assert set(vars(fit.model)) == attributes
    assert list(fit.model.posterior_) == names
    for call in (
        lambda model: model.sample_predictive(fit.X_new, random_state=0),
        lambda model: model.log_likelihood(fit.X_new, fit.y_new),
    ):
        assert_allclose(call(compact), call(fit.model), rtol=1e-4, atol=1e-4)
    assert len(compact.summary())
    assert len(pickle.dumps(compact)) < len(pickle.dumps(fit.model)) or name == "dlm"


def test_compact_drops_scales_derived_quantities_and_criteria():
    X = np.random.default_rng(0).normal(size=(40, 3))
    y = X[:, 0] + np.sin(range(40))
    model = BayesianLinearRegression(coef_prior=Horseshoe(), random_state=0).fit(X, y)
    model.posterior_.derive("variance", lambda p: p["sigma"] ** 2)
    compact = model.compact().compact()
    assert set(compact.posterior_) == {"intercept", "coef", "sigma"}
    assert_array_equal(compact.predict_interval(X), model.predict_interval(X))
    for call in (lambda: compact.waic_, lambda: compact.loo(X, y), lambda: compare([compact])):
        with pytest.raises((AttributeError, ValueError), match=r"copy from `compact\(\)`"):
            call()
    assert compact.fit(X, y).waic_ == model.waic_


@pytest.mark.parametrize("estimator", [AutoRegressor, DLM])
def test_compact_series_model_size_is_independent_of_length(estimator):
    rng = np.random.default_rng(0)
    y = rng.normal(rng.normal(size=400).cumsum())
    short, long = (estimator(n_draws=50, random_state=0).fit(y[:n]).compact() for n in (50, 400))
    assert abs(len(pickle.dumps(long)) - len(pickle.dumps(short))) < 100
    for call in (
        lambda: long.fitted_values_,
        lambda: long.compute_residuals(y),
        lambda: plot.PathDisplay.from_estimator(long),
    ):
        with pytest.raises((AttributeError, ValueError), match=r"copy from `compact\(\)`"):
            call()


def test_compact_unfitted_estimator_raises():
    with pytest.raises(NotFittedError):
        AutoRegressor().compact()
