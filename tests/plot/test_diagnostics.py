"""The residual, rootogram and calibration displays."""

import numpy as np
import pytest
from cases import PRICE, get_fitted_case, parametrize_estimators
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.calibration import calibration_curve

from bayesreg import BayesianPoisson, plot
from bayesreg.inspection import quantile_residuals

figures = pytest.importorskip("matplotlib.figure")


@pytest.fixture
def axes():
    return figures.Figure(dpi=20).subplots(3)


@parametrize_estimators()
def test_residual_display_every_estimator_draws_its_quantile_residuals(name, axes):
    fit = get_fitted_case(name)
    display = plot.ResidualDisplay.from_estimator(fit.model, fit.X, fit.y, ax=axes)
    expected = quantile_residuals(fit.model, fit.X, fit.y).reshape(len(fit.X), -1)[:, 0]
    assert_array_equal(display.residuals, expected[~np.isnan(expected)])
    assert display.x.shape == display.residuals.shape


def test_residual_display_column_gives_its_values_or_categories(axes):
    fit = get_fitted_case("linear")
    numeric, categorical = (
        plot.ResidualDisplay.from_estimator(fit.model, fit.X, fit.y, column=column, ax=axes)
        for column in (PRICE, "kind")
    )
    assert_array_equal(numeric.x, fit.X[PRICE])
    assert_array_equal(np.array(categorical.categories)[categorical.x.astype(int)], fit.X.kind)
    axes[0].figure.draw_without_rendering()


def test_rootogram_display_poisson_matches_probability_mass(axes):
    fit = get_fitted_case("poisson")
    table = plot.RootogramDisplay.from_estimator(
        fit.model, fit.X, fit.y, max_count=4, ax=axes
    ).table
    assert_array_equal(table.observed, np.bincount(np.minimum(fit.y, 4)))
    rates = fit.model.sample_mean(fit.X)[..., None]
    expected = stats.poisson.pmf(range(4), rates).mean(axis=(0, 1)).sum(axis=0)
    assert_allclose(table.expected[:4], expected, atol=4.5 * np.sqrt(2 * expected.max() / 400))
    assert table.expected.sum() == pytest.approx(len(fit.y))


def test_rootogram_display_large_counts_keep_a_bar_for_zero(axes):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(100, 1)), rng.poisson(500, 100) * (np.arange(100) >= 7)
    model = BayesianPoisson(n_draws=50, random_state=0).fit(X, y)
    table = plot.RootogramDisplay.from_estimator(model, X, y, ax=axes).table
    assert len(table) <= 32
    assert (table.observed[0], table.upper[0], table.observed.sum()) == (7, 0, 100)


def test_calibration_display_classes_match_scikit_learn(axes):
    fit = get_fitted_case("multinomial")
    display = plot.CalibrationDisplay.from_estimator(fit.model, fit.X, fit.y, n_bins=4, ax=axes)
    probabilities = fit.model.predict_proba(fit.X).T
    for table, label, values in zip(
        display.tables.values(), fit.model.classes_, probabilities, strict=True
    ):
        expected = calibration_curve(fit.y == label, values, n_bins=4, strategy="quantile")
        assert_allclose(table[["observed", "predicted"]].T, expected)
        assert table.observed.between(table.lower, table.upper).all()


def test_calibration_display_trials_count_as_observations(axes):
    fit = get_fitted_case("probit")
    display = plot.CalibrationDisplay.from_estimator(fit.model, fit.X, fit.y, n_bins=1, ax=axes)
    (table,), successes, trials = display.tables.values(), fit.y.sum(), fit.X.trials.sum()
    assert table.observed.item() == pytest.approx(successes / trials)
    expected = stats.beta.interval(0.95, successes + 0.5, trials - successes + 0.5)
    assert_allclose(table[["lower", "upper"]].iloc[0], expected)


@pytest.mark.parametrize(
    ("display", "name", "message"),
    [
        (plot.RootogramDisplay, "linear", "model of counts"),
        (plot.RootogramDisplay, "logit", "CalibrationDisplay"),
        (plot.CalibrationDisplay, "poisson", "needs a classifier"),
    ],
)
def test_display_wrong_kind_of_model_raises(display, name, message):
    fit = get_fitted_case(name)
    with pytest.raises((TypeError, ValueError), match=message):
        display.from_estimator(fit.model, fit.X, fit.y)
