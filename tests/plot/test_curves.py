"""The curve display's labels and axis limits."""

import numpy as np
import pytest

from bayesreg import BayesianLinearRegression, BayesianQuantileRegressor, datasets, plot

figures = pytest.importorskip("matplotlib.figure")


@pytest.fixture
def ax():
    return figures.Figure(dpi=20).subplots()


def test_curve_display_quantile_regressor_labels_its_quantile(ax):
    model = BayesianQuantileRegressor(formula="foodexp ~ income", quantile=0.9, random_state=0)
    table = datasets.load_engel()
    display = plot.CurveDisplay.from_estimator(model.fit(table), table, ax=ax)
    assert list(display.curves) == ["0.9 quantile"]
    assert display.observation_band is None


@pytest.mark.parametrize(("band_end", "is_cropped"), [(3.5, False), (1000.0, True)])
def test_curve_display_wide_band_is_cropped_around_data(band_end, is_cropped, ax):
    x, curve = np.arange(2.0), np.array([[1, 0.9, 1.1], [2, 1.5, band_end]])
    plot.CurveDisplay(x, {"mean": curve}, data=(x, np.array([0.5, 2.5]))).plot(ax)
    bottom, top = ax.get_ylim()
    assert 0 < bottom < 0.5
    assert 2.5 < top < 4
    assert (top < band_end) == is_cropped


def test_curve_display_zero_one_column_is_categorical(ax):
    table = datasets.load_npk()
    model = BayesianLinearRegression(formula="yield ~ N", random_state=0).fit(table)
    assert plot.CurveDisplay.from_estimator(model, table, ax=ax).categories == [0, 1]
