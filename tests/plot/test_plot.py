"""The displays' behaviour that does not depend on the model."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

from bayesreg import BayesianLinearRegression, MultilevelNormal, Posterior, plot
from bayesreg._analysis.distribution import Normal
from bayesreg.datasets import load_cars, load_sleepstudy

matplotlib = pytest.importorskip("matplotlib")
matplotlib.use("agg")
pyplot = pytest.importorskip("matplotlib.pyplot")
X, Y = load_cars()[["speed"]].rename(columns={"speed": "$_^$"}), load_cars().dist


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


@pytest.fixture(scope="module")
def model():
    return BayesianLinearRegression(n_draws=200, random_state=0).fit(X, Y)


@pytest.mark.parametrize(
    "draw",
    [
        lambda m: plot.IntervalDisplay.from_estimator(m),
        lambda m: plot.DensityDisplay.from_estimator(m),
        lambda m: plot.TraceDisplay.from_estimator(m, "coef"),
        lambda m: plot.TraceDisplay.from_estimator(m, "coef", kind="rank"),
        lambda m: plot.CurveDisplay.from_estimator(m, X, Y, n_points=5),
        lambda m: plot.ComparisonDisplay.from_estimators({"$_^$": m}),
    ],
)
def test_display_dollar_signs_render_as_text(model, draw):
    figure = draw(model).figure_
    figure.draw_without_rendering()  # raises if the label is parsed as mathtext
    assert any(r"\$_^\$" in x.get_text() for x in figure.findobj(matplotlib.text.Text))


def test_curve_display_pipeline_matches_prediction():
    pipeline = make_pipeline(PolynomialFeatures(2), BayesianLinearRegression(random_state=0))
    display = plot.CurveDisplay.from_estimator(pipeline.fit(X.to_numpy(), Y), X.to_numpy())
    assert_allclose(display.x[[0, -1]], [4, 25])
    assert_allclose(display.ax_.lines[0].get_ydata(), pipeline.predict(display.x[:, None]))


def test_curve_display_multilevel_model_draws_average_group():
    data = load_sleepstudy()
    X = data[["Days", "Subject"]]
    model = MultilevelNormal(group="Subject", slopes="Days", random_state=0).fit(X, data.Reaction)
    display = plot.CurveDisplay.from_estimator(model, X, data.Reaction, n_points=10)
    expected = model.intercept_ + model.coef_[0] * display.x
    assert_allclose(display.curves["average group"][:, 0], expected)
    unseen = X[:10].assign(Subject=X.Subject.max() * 2)
    assert_allclose(display.observation_band, model.predict_interval(unseen))
    display = plot.CurveDisplay.from_estimator(model, X, n_points=10, average_group=False)
    assert_allclose(display.curves["group 308"][:, 0], model.predict(X[:10]))


def test_density_display_bimodal_draws_shades_two_intervals():
    rng = np.random.default_rng(0)
    posterior = Posterior({"x": rng.normal(rng.choice([-5, 5], (4, 500)))})
    ax = plot.DensityDisplay.from_estimator(posterior).ax_
    assert len(ax.findobj(matplotlib.collections.PolyCollection)) == 2
    assert np.trapezoid(*ax.lines[0].get_data()[::-1]) == pytest.approx(1, abs=0.01)


def test_predictive_check_minimum_detects_negative_distances(model):
    assert plot.PredictiveCheckDisplay.from_estimator(model, X, Y, statistic=np.min).p_value_ < 0.1


def test_predictive_check_simulates_only_n_replicates(model, monkeypatch):
    shapes, sample = [], Normal.sample
    monkeypatch.setattr(
        Normal, "sample", lambda x, rng: shapes.append(x.loc.shape) or sample(x, rng)
    )
    display = plot.PredictiveCheckDisplay.from_estimator(model, X, Y, n_replicates=400)
    assert shapes == [(400, 50)]
    mean, sd = model.predict(X, return_std=True)
    assert_allclose((display.replicated.mean(axis=0) - mean) / sd, 0, atol=5 / 400**0.5)
    assert_allclose(display.replicated.std(axis=0) / sd, 1, atol=5 / 800**0.5)


def test_display_invalid_request_raises(model):
    with pytest.raises(ValueError, match="3 matplotlib Axes"):
        plot.TraceDisplay.from_estimator(model, ax=matplotlib.figure.Figure().subplots())
    with pytest.raises(ValueError, match="multilevel"):
        plot.GroupEffectsDisplay.from_estimator(model)
    with pytest.raises(TypeError, match="not a time series"):
        plot.ForecastDisplay.from_estimator(model, X)


def test_plot_without_matplotlib_names_missing_module():
    code = (
        "import sys; sys.modules['matplotlib'] = None; import bayesreg;"
        "bayesreg.plot.TraceDisplay({'x': [[1, 2]]}).plot()"
    )
    result = subprocess.run([sys.executable, "-P", "-c", code], capture_output=True, text=True)
    assert "ModuleNotFoundError: import of matplotlib" in result.stderr.splitlines()[-1]


@pytest.mark.parametrize("column", ["square", 1])
def test_curve_display_column_by_label_or_index_spans_its_range(column):
    frame = X.assign(square=X.iloc[:, 0] ** 2)
    model = BayesianLinearRegression(n_draws=200, random_state=0).fit(frame, Y)
    display = plot.CurveDisplay.from_estimator(model, frame, column=column, n_points=2)
    assert_allclose(display.x, [16, 625])


@pytest.fixture(scope="module")
def trial():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"id": range(90), "arm": np.repeat(["b", "a", "c"], [40, 20, 30])})
    table["dose"], table["age"] = rng.uniform(size=90), rng.integers(20, 60, 90)
    table["y"] = rng.normal(table.dose * (table.arm == "b"))
    model = BayesianLinearRegression(formula="y ~ arm * dose + age", n_draws=100, random_state=0)
    return model.fit(table), table


def test_curve_display_by_category_matches_predictions_and_shows_fixed_values(trial):
    model, table = trial
    display = plot.CurveDisplay.from_estimator(model, table, by="arm", values={"age": 30})
    rows = pd.DataFrame({"dose": display.x, "arm": "c", "age": 30})
    assert (display.xlabel, display.ylabel, display.fixed) == ("dose", "y", {"age": 30})
    assert_allclose(display.curves["arm = c"][:, 1:], model.predict_interval(rows, kind="mean"))
    assert_allclose(display.data[1][display.data_curves == 0], table.y[table.arm == "a"])
    assert display.ax_.texts[0].get_text().split() == ["at", "age", "=", "30"]


def test_curve_display_categorical_column_has_a_point_for_each_category(trial):
    model, table = trial
    display = plot.CurveDisplay.from_estimator(model, table.drop(columns="y"), column="arm")
    assert (display.categories, display.data) == (["a", "b", "c"], None)
    assert display.fixed == {x: np.sort(table[x])[45] for x in ("dose", "age")}
    rows = pd.DataFrame({"arm": display.categories, **display.fixed})
    assert_allclose(display.curves["mean"][:, 0], model.predict(rows))
    assert_allclose(display.observation_band, model.predict_interval(rows))
    assert len(plot.CurveDisplay.from_estimator(model, table, column="arm", by="dose").curves) == 3


def test_curve_display_by_group_draws_each_groups_own_line():
    data = load_sleepstudy()
    model = BayesianLinearRegression(formula="Reaction ~ Days + (Days | Subject)", random_state=0)
    values = {"Subject": [308, 309], "Days": [0, 9]}
    display = plot.CurveDisplay.from_estimator(model.fit(data), data, by="Subject", values=values)
    expected = model.predict(pd.DataFrame({"Days": [0, 9], "Subject": 309}))
    assert_allclose(display.curves["Subject = 309"][:, 0], expected)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"column": "id"}, "don't depend"),
        ({"column": "arm", "by": "arm"}, "same column"),
        ({"values": {"age": [20, 30]}}, "one value"),
        ({"values": [20]}, "must be a dict"),
    ],
)
def test_curve_display_invalid_columns_raise(trial, arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        plot.CurveDisplay.from_estimator(*trial, **arguments)
