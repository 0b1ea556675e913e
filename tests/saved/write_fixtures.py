"""Write the fixtures that the current format lacks: NAME.pickle, and its outputs in NAME.json.

Run it for a release. Every later one must open these files, so they are never overwritten.
"""

import copy
import json
import pickle
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import cloudpickle
import dask.dataframe as dd
import distributed
import joblib
import numpy as np
import pandas as pd
from sklearn import config_context
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import bayesreg as br
from bayesreg import plot, priors
from bayesreg._regression.distributed import criteria as cluster_criteria
from bayesreg._serialization.schema import FORMAT

sys.path.insert(0, str(Path(__file__).parents[1]))
import cases
import saved_outputs
from saved_outputs import compute_outputs, describe_object, encode_inputs

OUTPUT_DIRECTORY = Path(__file__).parent / f"format_{FORMAT}"
TRAIN, TEST = slice(48), slice(48, 51)
SETTINGS = {"n_draws": 5, "n_chains": 2, "random_state": 0}


class Fixture(NamedTuple):
    name: str
    saved: Any
    inputs: dict[str, Any] | None = None  # the new rows, for an estimator
    baseline: str | None = None  # an earlier fixture with the same outcome, for `compare`


def simulate_data() -> pd.DataFrame:
    rng, row_count = np.random.default_rng(0), TEST.stop
    x, z, factor = rng.normal(size=(3, row_count)).round(2)
    shop, group = np.arange(row_count) % 3, np.arange(row_count) % 4
    eta = 0.6 * x + 0.3 * (shop == 1) + 0.2 * group
    real = (eta + rng.normal(size=row_count)).round(2)
    trials, exposure = rng.integers(2, 9, row_count), rng.integers(1, 4, row_count)
    items = rng.normal(factor, 0.6, (5, row_count)).round(2)
    ratings = np.digitize(items[:2], [-0.5, 0.5])
    columns = {
        "x": x,
        "z": 100 + 5 * z,
        "incomplete": np.where(np.arange(row_count) % 7 == 0, np.nan, z),
        "shop": pd.Categorical.from_codes(shop, ["west", "east", "north"]),
        "size": pd.Categorical.from_codes(group % 2, [20, 10], ordered=True),
        "group": np.array(["d", "b", "a", "c"])[group],
        "group_id": 10 * group,
        "trials": trials,
        "exposure": exposure,
        "y_sd": exposure / 2,
        "weight": rng.integers(3, size=row_count),
        "real": real,
        "second": rng.normal(real).round(2),
        "gaps": np.where(np.isin(np.arange(row_count), [9, 47]), np.nan, real),
        "flag": real > 0.3,
        "label": np.array(["low", "mid", "high"])[np.digitize(real, [0, 0.8])],
        "successes": rng.binomial(trials, 1 / (1 + np.exp(-eta))),
        "count": rng.poisson(4 * exposure * np.exp(0.4 * eta)) * (rng.random(row_count) < 0.9),
    }
    columns |= {f"item{k}": item for k, item in enumerate(items)}
    for k, codes in enumerate(ratings):
        columns[f"rating{k}"] = pd.Categorical.from_codes(codes, ["no", "maybe", "yes"], True)
    return pd.DataFrame(columns)


DATA = simulate_data()


def fit_fixture(
    name: str,
    model: Any,
    columns: str,
    outcome: str | list[str] | None,
    baseline: str | None = None,
    *,
    index: Any = None,
    convert: Any = lambda values: values,
    **fit_columns: str,
) -> Fixture:
    """Fit to ``DATA``, after ``convert``. ``fit_columns`` maps arguments of ``fit`` to columns."""
    train, test = DATA[TRAIN] if index is None else DATA[TRAIN].set_axis(index), DATA[TEST]
    (model[-1] if hasattr(model, "steps") else model).set_params(**SETTINGS)
    data = [convert(train[key]) for key in (columns.split(), outcome) if key]
    model.fit(*data, **{key: convert(train[column]) for key, column in fit_columns.items()})
    row_inputs = {key: test[key] for key in fit_columns if key != "sample_weight"}
    inputs = encode_inputs(test[columns.split()], outcome and test[outcome], row_inputs)
    return Fixture(name, model, inputs, baseline)


def fit_cases() -> Iterator[Fixture]:
    for name in cases.CASES:
        fit = cases.get_fitted_case(name)
        model = clone(fit.model).set_params(**SETTINGS).fit(fit.X, fit.y)
        yield Fixture(name.replace(" ", "_"), model, encode_inputs(fit.X_new, fit.y_new, {}))


def fit_priors() -> Iterator[Fixture]:
    coef_priors = {
        "normal": priors.Normal([0, 0.1], [1, 2]),
        "multivariate_normal": priors.MultivariateNormal(np.zeros(2), np.eye(2) + 0.5),
        "lasso": priors.Laplace(0, 1),
        "student": priors.StudentT(3, 0, 1),
        "horseshoe": priors.Horseshoe(),
        "ridge": priors.LearnedRidge(),
    }
    for family, estimator, outcome in [
        ("linear", br.BayesianLinearRegression, "real"),
        ("logit", br.BayesianLogit, "flag"),
    ]:
        for kind, prior in coef_priors.items():
            name, baseline = f"{family}_{kind}_prior", f"{family}_normal_prior"
            yield fit_fixture(name, estimator(coef_prior=prior), "x z", outcome, baseline)
    model = br.StudentTRegressor(
        df=None,
        df_prior=priors.Gamma(2, 0.1),
        sigma_prior=priors.GammaPrecision(1, 1),
        intercept_prior=priors.Normal(0, 10),
        coef_prior=priors.LearnedRidge(priors.HalfCauchy(1)),
    )
    yield fit_fixture("student_learned_df", model, "x z", "real", "linear_normal_prior")
    model = br.NegativeBinomialRegressor(coef_prior=priors.Horseshoe(n_nonzero=1))
    yield fit_fixture("negative_binomial_horseshoe_prior", model, "x z", "count")


def fit_regressions() -> Iterator[Fixture]:
    linear, weights = br.BayesianLinearRegression, {"sample_weight": "weight"}
    yield fit_fixture("categories", linear(), "x shop size", "real", "linear_normal_prior")
    model = linear(fit_intercept=False)
    yield fit_fixture("categories_no_intercept", model, "x shop size", "real", "categories")
    yield fit_fixture("arrays", linear(), "x z", "real", "categories", convert=np.asarray)
    yield fit_fixture("weights", linear(), "x shop", "real", **weights)
    yield fit_fixture("no_criteria", linear(criteria=False), "x", "real")
    yield fit_fixture(
        "pipeline", make_pipeline(StandardScaler(), linear()), "x z", "real", "arrays"
    )
    yield fit_fixture("trials_column", br.BayesianLogit(trials="trials"), "x trials", "successes")
    yield fit_fixture("trials_argument", br.ProbitBinomial(), "x", "successes", trials="trials")
    yield fit_fixture("exposure_argument", br.BayesianPoisson(), "x", "count", exposure="exposure")
    model = br.ZIPRegressor(count_features=["shop", "x"], zero_features=["z"], exposure="exposure")
    yield fit_fixture("zip_features", model, "x exposure shop z", "count", "exposure_argument")
    model = br.MultinomialLogit(reference="mid")
    yield fit_fixture("multinomial_reference", model, "x size", "label")
    model = br.MultinomialLogit(fit_intercept=False, coef_prior=priors.Laplace(0, 1))
    yield fit_fixture("multinomial_lasso_prior", model, "x shop", "label", "multinomial_reference")
    model = br.MissingDataRegressor()
    yield fit_fixture("missing_weights", model, "x incomplete shop", "gaps", **weights)
    yield fit_fixture("missing_complete_data", br.MissingDataRegressor(), "x z", "real")
    pair = ["real", "second"]
    model = br.SUR(equations={"real": ["x"], "second": ["shop", "z"]}, fit_intercept=False)
    yield fit_fixture("sur_named", model, "x z shop", pair, **weights)
    model = br.SUR(cov_prior=priors.WishartPrecision(3, np.eye(2)))
    yield fit_fixture("sur_arrays", model, "x z", pair, convert=np.asarray)
    yield fit_fixture("sur_one_outcome", br.SUR(), "x", "real")
    arguments = cases.build_custom_arguments()
    arguments["parameters"] |= {"b": br.Parameter(lower=-2, upper=3, start=0.1)}
    yield fit_fixture("custom_bounds", br.CustomModel(**arguments), "x", "real", **weights)
    arguments = cases.build_custom_arguments() | {"gradient_fn": cases.compute_line_gradient}
    yield fit_fixture("custom_gradient", br.CustomModel(**arguments), "x", "real")


def fit_multilevel_models() -> Iterator[Fixture]:
    model = br.MultilevelNormal(
        group="group",
        slopes=["x", "size"],
        group_sd_prior=priors.HalfNormal(1),
        group_corr_prior=priors.LKJ(2),
    )
    yield (fixture := fit_fixture("normal_slopes", model, "x size group", "real", "categories"))
    inputs = copy.deepcopy(fixture.inputs)
    inputs["X"]["group"][0] = "unseen"
    yield fixture._replace(name="unseen_group", inputs=inputs)
    model = br.MultilevelLogit(group="group_id", slopes=["x"])
    yield fit_fixture("logit_slopes", model, "x shop group_id", "flag", sample_weight="weight")
    model = br.MultilevelPoisson(group="shop", slopes=["x"], exposure="exposure")
    yield fit_fixture("poisson_slopes", model, "x shop exposure", "count", "exposure_argument")
    model = br.MultilevelNormal(group="group", y_sd="y_sd")
    yield fit_fixture("y_sd_column", model, "group y_sd", "real", "categories")
    model = br.MultilevelNormal(group="group", fit_intercept=False)
    yield fit_fixture("y_sd_argument", model, "shop group", "real", "categories", y_sd="y_sd")


def fit_factor_models() -> Iterator[Fixture]:
    items = "item0 item1 item2 item3 item4"
    yield fit_fixture("factors_default", br.FactorAnalysis(), items, None)
    model = br.FactorAnalysis(n_components=2, rotation="promax")
    yield fit_fixture("factors_promax", model, items, None, "factors_default")
    columns = "rating0 rating1 item2 item3 item4"
    yield fit_fixture("factors_ordered_categories", br.FactorAnalysis(), columns, None)


def fit_series_models() -> Iterator[Fixture]:
    length = TRAIN.stop
    indexes = {
        "months": pd.date_range("2020-01-31", periods=length, freq="ME", name="month"),
        "time_zone": pd.date_range("2020-02-10", periods=length, tz="Europe/Paris"),
        "periods": pd.period_range("2010Q1", periods=length, freq="Q"),
        "years": pd.Index(np.arange(1970, 1970 + length), name="year"),
        "trading_days": pd.bdate_range("2020-01-01", periods=length + 1).delete(13),
        "durations": pd.timedelta_range(0, periods=length, freq="15min"),
    }
    for kind, index in indexes.items():
        columns = "x size" if kind in ("months", "periods") else ""
        model = br.AutoRegressor(lags=2)
        yield fit_fixture(f"autoregression_{kind}", model, columns, "gaps", index=index)
        yield fit_fixture(f"dlm_{kind}", br.DLM(), columns[:1], "gaps", index=index)
    model = br.AutoRegressor(lags=1, fit_intercept=False)
    yield fit_fixture("autoregression_one_lag", model, "", "real", convert=np.asarray)
    model = br.AutoRegressor(lags=3, ar_prior=priors.Normal(0, 0.5))
    yield fit_fixture("autoregression_ar_prior", model, "x z", "real", "autoregression_one_lag")
    yield fit_fixture("dlm_seasonal", br.DLM(trend="linear", seasonal=3), "", "real")


def fit_dask_models() -> list[Fixture]:
    dask_input = {"convert": lambda values: dd.from_pandas(values, npartitions=2)}
    addresses = {"protocol": "tcp", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.Client(processes=False, **addresses):
        model = br.BayesianPoisson(exposure="exposure")
        fixtures = [fit_fixture("dask", model, "x shop exposure", "count", **dask_input)]
        # Lower the limits, so that a small file has the criteria of a large fit.
        with mock.patch.multiple(cluster_criteria, MAX_POINTWISE_ROWS=0, BIN_COUNT=16):
            model = br.BayesianLogit()
            fixtures.append(fit_fixture("dask_sketched", model, "x", "flag", **dask_input))
    return fixtures


def compute_results() -> Iterator[Fixture]:
    for name, columns in {"loo_result": ["x"], "loo_result_other": ["z"]}.items():
        X, y = DATA[columns], DATA["real"]
        model = br.BayesianLinearRegression(random_state=0).fit(X, y)
        yield Fixture(name, model.loo(X, y), baseline="loo_result")
    draws = {"effect": np.random.default_rng(0).normal(size=(2, 5, 3))}
    yield Fixture("posterior", br.Posterior(draws, {"effect": ("site",)}, {"site": list("abc")}))


def build_displays(model: Any, X: pd.DataFrame, y: pd.Series) -> list[Any]:
    groups = br.MultilevelNormal(group="group", **SETTINGS).fit(DATA[["x", "group"]], DATA["real"])
    factors = br.FactorAnalysis(n_components=1, **SETTINGS).fit(DATA.filter(like="item"))
    series = br.DLM(**SETTINGS).fit(y)
    displays = [
        plot.ComparisonDisplay(br.compare({"a": model, "b": model})).plot(),
        plot.CurveDisplay.from_estimator(model, X, y, column="item0", n_points=5),
        plot.DensityDisplay.from_estimator(model),
        plot.ForecastDisplay.from_estimator(series, 3),
        plot.GroupEffectsDisplay.from_estimator(groups),
        plot.IntervalDisplay.from_estimator(model),
        plot.LoadingsDisplay.from_estimator(factors),
        plot.PathDisplay.from_estimator(series),
        plot.PredictiveCheckDisplay.from_estimator(model, X, y),
        plot.TraceDisplay.from_estimator(model),
    ]
    for display in displays:  # a figure opens only in its own version of matplotlib
        del display.ax_, display.figure_
    return displays


def build_objects(X: pd.DataFrame, y: pd.Series) -> dict[str, Any]:
    """Build what else a user can pickle."""

    class LocalSubclass(br.BayesianLinearRegression):  # cloudpickle stores its base by module
        pass

    model = br.BayesianLinearRegression(**SETTINGS).fit(X, y)
    grid = {"coef_prior": [None, priors.Normal(0, 0.01)]}
    factors = br.FactorAnalysis(n_components=1, **SETTINGS).set_output(transform="pandas")
    annotated = br.BayesianLinearRegression(**SETTINGS).fit(X, y)
    annotated.user_attribute = {"columns": X.columns, "model": copy.copy(annotated)}
    with config_context(enable_metadata_routing=True):
        annotated.set_fit_request(sample_weight="frequency")
    custom = br.CustomModel(**cases.build_custom_arguments(), **SETTINGS).fit(X, y)
    public_objects = [getattr(br, name) for name in br.__all__]
    return {
        "annotated": annotated,
        "classes_and_functions": [x for x in public_objects if callable(x)],
        "cloudpickle_subclass": LocalSubclass(**SETTINGS).fit(X, y),
        "displays": build_displays(model, X, y),
        "hypothesis": model.posterior_.probability(lambda p: p["coef"] > 0.1),
        "joblib": model,
        "parameter": br.Parameter("feature", lower=0, start=2.0),
        "reports": [model.summary(), br.compare({"a": model, "b": custom})],
        "search": GridSearchCV(clone(model), grid, scoring=br.log_score, cv=2).fit(X, y),
        "set_output": factors.fit(X),
        "shallow_copies": [model, copy.copy(model), custom, copy.copy(custom)],
        "subclass": saved_outputs.UserSubclass("named").fit(X.to_numpy(), y.to_numpy()),
        "subclass_nested_state": saved_outputs.NestedStateSubclass(**SETTINGS).fit(
            X.to_numpy(), y.to_numpy()
        ),
        "subclass_tuple_state": saved_outputs.TupleStateSubclass(**SETTINGS).fit(X, y),
        "unfitted": [cases.build_small_model(name) for name in cases.CASES],
    }


def write_objects() -> None:
    """Write ``objects/NAME.pickle``, and its inputs and outputs in ``objects/NAME.json``."""
    (OUTPUT_DIRECTORY / "objects").mkdir(exist_ok=True)
    data = DATA[["item0", "item1", "item2", "real"]]
    X_new, y_new = data[TEST].drop(columns="real"), data[TEST]["real"]
    for name, saved in build_objects(data[TRAIN].drop(columns="real"), data[TRAIN]["real"]).items():
        if not (path := OUTPUT_DIRECTORY / "objects" / f"{name}.pickle").exists():
            module = {"cloudpickle_subclass": cloudpickle, "joblib": joblib}.get(name, pickle)
            with path.open("wb") as file:
                module.dump(saved, file, protocol=4)
            inputs = encode_inputs(X_new, y_new, {})
            outputs = describe_object(joblib.load(path), pd.DataFrame(inputs["X"]), inputs["y"])
            record = json.dumps({"inputs": inputs, "outputs": outputs})
            path.with_suffix(".json").write_text(record + "\n")


def load_saved(name: str) -> Any:
    return pickle.loads((OUTPUT_DIRECTORY / f"{name}.pickle").read_bytes())["model"]


def write_fixture(fixture: Fixture) -> None:
    name, saved, inputs, baseline = fixture
    if not (path := OUTPUT_DIRECTORY / f"{name}.pickle").exists():
        path.write_bytes(pickle.dumps({"model": saved}, protocol=4))
    if not (path := path.with_suffix(".json")).exists():
        baseline = baseline or name
        outputs = compute_outputs(load_saved(name), load_saved(baseline), inputs)
        record = {"baseline": baseline, "inputs": inputs, "outputs": outputs}
        path.write_text(json.dumps(record) + "\n")


if __name__ == "__main__":
    OUTPUT_DIRECTORY.mkdir(exist_ok=True)
    for build_fixtures in (
        fit_cases,
        fit_priors,
        fit_regressions,
        fit_multilevel_models,
        fit_factor_models,
        fit_series_models,
        fit_dask_models,
        compute_results,
    ):
        for fixture in build_fixtures():
            write_fixture(fixture)
    write_objects()
