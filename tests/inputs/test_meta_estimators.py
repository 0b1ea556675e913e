"""Counts of successes inside scikit-learn's meta-estimators."""

import numpy as np
import pytest
from cases import build_small_data, build_small_model
from numpy.testing import assert_array_equal
from sklearn import ensemble, multiclass
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.model_selection import KFold, cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.semi_supervised import SelfTrainingClassifier

from bayesreg import log_score


@pytest.mark.parametrize("name", ["probit", "multilevel logit"])
@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: ensemble.VotingClassifier([("model", make_pipeline(model))]),
        lambda model: ensemble.StackingClassifier([("model", model)]),
        ensemble.BaggingClassifier,
        lambda model: ensemble.GradientBoostingClassifier(init=model),
        multiclass.OneVsRestClassifier,
        multiclass.OneVsOneClassifier,
        lambda model: multiclass.OutputCodeClassifier(model, code_size=10, random_state=0),
        lambda model: CalibratedClassifierCV(model, cv=KFold(2)),
    ],
)
def test_fit_trials_inside_class_label_meta_estimator_raises(name, wrap):
    X, y = build_small_data(name)
    with pytest.raises(ValueError, match="treats `y` as class labels"):
        wrap(build_small_model(name)).fit(X, y % 2 + 1)


def test_cross_val_predict_probabilities_with_trials_raises():
    (X, y), model = build_small_data("probit"), build_small_model("probit", trials=None)
    options = {"cv": KFold(2), "params": {"trials": X[:, 2]}}
    with pytest.raises(ValueError, match="cross_val_predict treats `y` as class labels"):
        cross_val_predict(model, X, y, method="predict_proba", n_jobs=2, **options)
    assert set(cross_val_predict(model, X, y, **options)) == {0, 1}
    scores = cross_val_score(build_small_model("probit"), X, y, cv=KFold(2), scoring=log_score)
    assert (scores < 0).all()


class SuccessRegressor(RegressorMixin, BaseEstimator):
    """Predicts the expected successes of a binomial model whose last column is the trials."""

    def fit(self, X, y):
        self.model_ = build_small_model("probit").fit(X, y)
        return self

    def predict(self, X):
        return X[:, -1] * self.model_.predict_proba(X)[:, 1]


@pytest.mark.parametrize(
    "meta_estimator",
    [
        ensemble.BaggingRegressor(SuccessRegressor(), 2, random_state=0),
        ensemble.AdaBoostRegressor(SuccessRegressor(), n_estimators=2, random_state=0),
        ensemble.VotingRegressor([("model", SuccessRegressor())]),
        ensemble.StackingRegressor([("model", SuccessRegressor())], cv=2),
        ensemble.GradientBoostingRegressor(init=SuccessRegressor(), n_estimators=1),
    ],
)
def test_fit_trials_inside_regression_ensemble_predicts_successes(meta_estimator):
    X, y = build_small_data("probit")
    expected = SuccessRegressor().fit(X, y).predict(X)
    assert np.corrcoef(meta_estimator.fit(X, y).predict(X), expected)[0, 1] > 0.8


def test_fit_trials_inside_bagging_regressor_is_accepted():
    bagging = ensemble.BaggingRegressor(build_small_model("probit"), 1, bootstrap=False)
    X, y = build_small_data("probit")
    [model] = bagging.fit(X, y).estimators_
    assert_array_equal(model.coef_, clone(model).fit(X, y).coef_)


@pytest.mark.filterwarnings("ignore:y contains no unlabeled samples")
def test_fit_trials_inside_self_training_raises_only_with_unlabeled_rows():
    (X, y), model = build_small_data("probit"), build_small_model("probit")
    assert_array_equal(SelfTrainingClassifier(model).fit(X, y).transduction_, y)
    with pytest.raises(ValueError, match="semi_supervised treats `y` as class labels"):
        SelfTrainingClassifier(model).fit(X, np.append(-1, y[1:]))


def test_fit_trials_inside_adaboost_classifier_rejects_normalized_weights():
    """AdaBoost passes y unchanged, with weights that sum to 1."""
    with pytest.raises(ValueError, match="`sample_weight` sums to 1"):
        ensemble.AdaBoostClassifier(build_small_model("probit")).fit(*build_small_data("probit"))
