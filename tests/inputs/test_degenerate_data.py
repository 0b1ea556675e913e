"""Every estimator on data in extreme units, and on degenerate data."""

import warnings

import numpy as np
import pytest
from cases import (
    CASES,
    ORDINAL,
    SERIES,
    build_small_data,
    build_small_model,
    compute_point_predictions,
    parametrize_estimators,
)
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning

import bayesreg


def assert_equivalent_posteriors(model, X, other, other_X, unit=1.0, origin=0.0):
    """The mean at a few rows, within Monte Carlo error and with a similar thinning."""
    draws = np.concatenate(model.sample_mean(X[:4]))
    others = (np.concatenate(other.sample_mean(other_X[:4])) - origin) / unit
    sd, error = draws.std(axis=0), np.sqrt(2 / (0.1 * len(draws)))  # a converged fit's minimum ESS
    assert_allclose(others.mean(axis=0) / sd, draws.mean(axis=0) / sd, atol=4.5 * error)
    assert_allclose(np.log(others.std(axis=0) / sd), 0, atol=4.5 * error)
    assert other.sampler_info_["thinning"] <= 8 * model.sampler_info_["thinning"]


def fit_long_chains(name, X, y, *weights):
    changes = {"slopes": None} if name == "multilevel normal" else {}
    return build_small_model(name, n_draws=1000, criteria=False, **changes).fit(X, y, *weights)


@parametrize_estimators("custom", "factors")
def test_fit_affine_column_transform_gives_equivalent_posterior(name):
    X, y = build_small_data(name)
    model = fit_long_chains(name, X, y)
    for units, origin in ([1e9, 1e-9], 0), ([1e-9, 1e9], 0), (1, 1e9 * (name != "dlm")):
        transformed = X.copy()
        transformed[:, :2] = X[:, :2] * units + origin
        assert_equivalent_posteriors(model, X, fit_long_chains(name, transformed, y), transformed)


@parametrize_estimators(
    "custom", *(name for name in CASES if CASES[name].outcome and not CASES[name].is_real)
)
def test_fit_affine_outcome_transform_gives_equivalent_posterior(name):
    X, y = build_small_data(name)
    model = fit_long_chains(name, X, y)
    for unit, origin in (1e9, 0), (1e-9, 0), (1, 1e9):
        transformed = (X * unit + origin, None) if y is None else (X, y * unit + origin)
        assert_equivalent_posteriors(
            model, X, fit_long_chains(name, *transformed), transformed[0], unit, origin
        )


@parametrize_estimators(*SERIES)
def test_fit_zero_weight_rows_are_ignored(name):
    X, y = build_small_data(name, 50)
    X[40:, 0], weights = 1e6, np.arange(50) < 40
    model = build_small_model(name).fit(X, y, weights)
    expected = build_small_model(name).fit(X[:40], None if y is None else y[:40])
    assert_allclose(
        *(compute_point_predictions(each, X[:5]) for each in (model, expected)), rtol=1e-6
    )
    assert model.waic_ == pytest.approx(expected.waic_)
    with pytest.raises(ValueError, match="`sample_weight` is zero in every row"):
        model.fit(X, y, 0 * weights)


def fit_degenerate(name, X, y, **changes):
    """Fit, ignoring ConvergenceWarning."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        return build_small_model(name, **changes).fit(X, y)


@parametrize_estimators("custom")
def test_fit_one_row_covers_it_or_raises(name):
    X, y = (None if each is None else each[:1] for each in build_small_data(name))
    messages = dict.fromkeys(["logit", "multinomial", *ORDINAL], "only one class")
    messages |= {"autoregression": "longer than `lags`", "multilevel normal": "which is constant"}
    if name in messages:
        with pytest.raises(ValueError, match=messages[name]):
            fit_degenerate(name, X, y)
    else:
        lower, upper = fit_degenerate(name, X, y).predict_interval(X).T
        observed = (X if y is None else y).T
        assert ((lower <= observed) & (observed <= upper)).all()


@parametrize_estimators("custom")
def test_fit_constant_outcome_recovers_it_or_raises(name):
    X, y = build_small_data(name)
    value = 0.0 if CASES[name].outcome == "successes" else 0.75 if name == "beta" else 3.0
    X, y = (np.full_like(X, value), None) if y is None else (X, np.full_like(y, value))
    if "exposure" in CASES[name].special_columns:
        X[:, 2] = 1  # or else the rate would not be constant
    if name in ("logit", "multinomial", *ORDINAL):
        with pytest.raises(ValueError, match="only one class"):
            fit_degenerate(name, X, y)
    else:
        model = fit_degenerate(name, X, y)
        assert_allclose(np.median(model.sample_mean(X), axis=(0, 1)), value, atol=0.1 + value / 8)


@parametrize_estimators("custom", "factors")
def test_fit_duplicate_column_keeps_predictions(name):
    X, y = build_small_data(name)
    doubled = np.column_stack([X, X[:, 0]])
    means = build_small_model(name).fit(X, y).sample_mean(X)
    difference = fit_degenerate(name, doubled, y).sample_mean(doubled) - means
    assert (np.abs(difference.mean(axis=(0, 1))) < means.std(axis=(0, 1))).all()


@parametrize_estimators("custom", *(name for name in CASES if not CASES[name].is_real))
def test_fit_noise_free_outcome_is_reproduced(name):
    X, y = build_small_data(name)
    line = 2 * X[:, 0] + 5
    y = line if y.ndim == 1 else np.column_stack([line, X[:, 1] - line])
    assert_allclose(fit_degenerate(name, X, y).predict(X), y, atol=0.05)


@pytest.mark.parametrize("n_groups", [7, 20])
def test_fit_noise_free_group_slopes_are_recovered(n_groups):
    x, group = np.divmod(np.arange(10 * n_groups), n_groups)
    X = np.column_stack([x, group])
    model = bayesreg.MultilevelNormal(group=1, slopes=[0], random_state=0).fit(X, x * group)
    slopes = model.coef_[0] + model.posterior_.mean("group_slope")[:, 0]
    assert_allclose(slopes, np.arange(n_groups), atol=1e-3)


def test_dlm_column_with_leading_zeros_recovers_tiny_sigma():
    X = build_small_data("dlm")[0]
    assert not X[:5, 1].any()
    y = 2 * X[:, 0] + 5 + np.random.default_rng(0).normal(0, 1e-7, len(X))
    assert 0.5e-7 < build_small_model("dlm").fit(X, y).posterior_.mean("sigma") < 2e-7


def test_dlm_nearly_constant_column_raises():
    X, y = build_small_data("dlm")
    with pytest.raises(ValueError, match=r"'x0' varies by only 8 .* Subtract its mean"):
        build_small_model("dlm").fit(X + np.array([1e9, 0]), y)


def test_multilevel_logit_separated_groups_with_vague_prior_raises():
    X, y = np.arange(20)[:, None], np.arange(20) % 2
    model = bayesreg.MultilevelLogit(group=0, random_state=0)
    assert model.fit(X, y).posterior_["group_sd"].max() < 100
    model.set_params(group_sd_prior=bayesreg.priors.GammaPrecision(0.001, 0.001))
    with pytest.raises(ValueError, match="does not bound `group_sd`"):
        model.fit(X, y)


@pytest.mark.parametrize("name", ["logit", "multinomial"])
def test_fit_separated_classes_predicts_all(name):
    X = build_small_data(name)[0]
    y = np.digitize(X[:, 0], [3.5] if name == "logit" else [2.5, 5.5])
    assert build_small_model(name).fit(X, y).score(X, y) == 1
