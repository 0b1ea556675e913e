"""Fits and predictions on a real cluster of worker processes, against the local ones."""

import os
import pickle
import signal
import subprocess
import sys

import joblib
import numpy as np
import pandas as pd
import pytest
from cases import REGRESSIONS
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

import bayesreg as br
from bayesreg._regression.distributed import chunks as cluster
from bayesreg._regression.distributed import criteria as cluster_criteria
from bayesreg.priors import Horseshoe, Normal

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")
distributed = pytest.importorskip("distributed")

N = 3000
CHUNKS = (0, 1100, 1, 0, 1899)
COLUMNS = ["a", "b", "shop"]


@pytest.fixture(scope="module", autouse=True)
def client():
    with (
        dask.config.set({"distributed.worker.profile.enabled": False}),
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
        ) as workers,
        distributed.Client(workers) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, N))
    shop = pd.Categorical.from_codes(rng.integers(3, size=N), ["west", "east", "north"])
    eta, years = 0.3 + 0.5 * a - 0.4 * b + 0.3 * (shop == "east"), rng.integers(4, size=N)
    weight = rng.integers(3, size=N).astype(float)
    weight[1100] = 0  # a whole partition drops out
    return pd.DataFrame(
        {
            "a": a,
            "b": 100 + 5 * b,
            "shop": shop,
            "years": years,
            "weight": weight,
            "amount": np.round(50 + eta + rng.standard_t(5, N), 3),
            "bought": np.where(eta + rng.logistic(size=N) > 0, "yes", "no"),
            "wins": rng.binomial(years, 1 / (1 + np.exp(-eta))),
            "brand": np.array(["c", "a", "b"])[np.digitize(eta + rng.logistic(size=N), [0, 1])],
            "visits": rng.poisson(years * np.exp(eta)),
            "claims": rng.poisson(np.exp(1 + eta) * rng.gamma(2, 0.5, N)),
            "catch": rng.poisson(np.exp(1.5 + eta)) * (rng.random(N) > 0.3),
        }
        | {estimator.__name__: case.simulate(rng, eta) for estimator, case in REGRESSIONS.items()}
    )


def partition_frame(frame, chunks=CHUNKS):
    ends = np.cumsum([0, *chunks])
    parts = [dask.delayed(frame.iloc[ends[k] : ends[k + 1]]) for k in range(len(chunks))]
    return dd.from_delayed(parts, meta=frame.iloc[:0])


def assert_same_fit(remote, local):
    """One seed gives the same draws, up to rounding in the sums."""
    for name in local.posterior_:
        difference = np.abs(remote.posterior_.stacked(name) - local.posterior_.stacked(name))
        assert (difference <= 1e-3 * local.posterior_.stacked(name).std(axis=0)).all(), name
    for name in ("dic_", "waic_", "p_waic_", "waic1_", "bic_"):
        assert getattr(remote, name) == pytest.approx(getattr(local, name), abs=0.02), name


@pytest.mark.parametrize(
    ("model", "outcome", "inputs"),
    [
        *[(estimator(), estimator.__name__, {}) for estimator in REGRESSIONS],
        # Then row inputs, text labels, tied values and other arguments.
        (br.BayesianLinearRegression(), "amount", {"sample_weight": "weight"}),
        (br.BayesianLinearRegression(coef_prior=Normal(0, 31.62)), "amount", {}),
        (br.StudentTRegressor(), "amount", {}),
        (br.BayesianLogit(), "bought", {}),
        (br.ProbitBinomial(), "wins", {"trials": "years", "sample_weight": "weight"}),
        (br.MultinomialLogit(), "brand", {"sample_weight": "weight"}),
        (br.BayesianPoisson(), "visits", {"exposure": "years"}),
        (br.ZIPRegressor(zero_features=["a"]), "catch", {}),
    ],
    ids=lambda value: type(value).__name__ if hasattr(value, "fit") else "",
)
def test_fit_every_family_gives_local_fit(frame, model, outcome, inputs):
    def fit(data):
        row_inputs = {name: data[column] for name, column in inputs.items()}
        return (
            clone(model).set_params(random_state=1).fit(data[COLUMNS], data[outcome], **row_inputs)
        )

    remote, local = fit(partition_frame(frame)), fit(frame)
    assert_same_fit(remote, local)
    assert 3 < remote.sampler_info_["passes"] < 60
    assert list(remote.feature_names_in_) == COLUMNS
    assert_array_equal(getattr(remote, "classes_", []), getattr(local, "classes_", []))
    assert br.compare({"remote": remote, "local": local})["diff"].max() < 0.02  # the checksum


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array])
def test_fit_mismatched_array_chunks_gives_local_fit(frame, kind):
    X, y = frame[["a", "years"]].to_numpy(), frame.amount.to_numpy()
    deferred = da.from_array(X, (CHUNKS, 1 if kind is np.asarray else 2)).map_blocks(kind)
    model = br.BayesianLinearRegression(random_state=0)
    remote = clone(model).fit(deferred, da.from_array(y, 700), frame.weight.to_numpy())
    assert_same_fit(remote, model.fit(X, y, frame.weight.to_numpy()))


def test_fit_parquet_files_with_different_categories_gives_local_fit(frame, tmp_path):
    data = frame.sort_values("shop", ignore_index=True).astype({"shop": str})
    for k in range(10):  # more than are summed in one step
        data[300 * k : 300 * (k + 1)].to_parquet(tmp_path / f"{k}.parquet")
    columns, model = [*COLUMNS, "years"], br.BayesianPoisson(exposure="years", random_state=0)
    remote, local = (
        clone(model).fit(each[columns].astype({"shop": "category"}), each.visits)
        for each in (dd.read_parquet(tmp_path), data)
    )
    assert_same_fit(remote, local)
    assert list(remote.summary().index) == list(local.summary().index)


def test_fit_after_shuffle_keeps_rows_paired(frame):
    numbers = frame[["a", "b", "years", "amount"]]
    # Through the disk, a shuffle orders its rows by chance, so X and y must share one.
    data = dd.from_pandas(numbers, 8).shuffle("years", shuffle_method="disk").reset_index(drop=True)
    model = br.BayesianLinearRegression(random_state=0)
    remote, local = (clone(model).fit(each[["a", "b"]], each.amount) for each in (data, numbers))
    assert_same_fit(remote, local)


OPERATIONS = {
    "shuffle": lambda data: data.shuffle("years"),
    "filter": lambda data: data[data.a > 0],
    "sort": lambda data: data.sort_values("years"),
    "set_index": lambda data: data.set_index("weight"),
    "merge": lambda data: data.merge(
        dd.from_pandas(pd.DataFrame({"years": range(4), "extra": 1.0}), 2), broadcast=False
    ),
    "shuffle_filter": lambda data: (each := data.shuffle("years"))[each.a > 0],
}


@pytest.mark.parametrize("operation", OPERATIONS)
@pytest.mark.parametrize(("scheduler", "method"), [("threads", "disk"), ("distributed", "p2p")])
def test_fit_and_predict_after_reordering_stay_aligned(frame, operation, scheduler, method):
    columns, numbers = ["a", "b"], frame[["a", "b", "years", "weight", "visits", "amount"]]
    poisson = br.BayesianPoisson(n_draws=50, random_state=0)
    poisson.fit(frame[columns], frame.visits, exposure=frame.years)
    with dask.config.set({"scheduler": scheduler, "dataframe.shuffle.method": method}):
        data = OPERATIONS[operation](dd.from_pandas(numbers, 4)).reset_index(drop=True)
        data = data.assign(prediction=poisson.predict(data[columns], exposure=data.years))
        result = data[[*columns, "years", "amount", "prediction"]].compute()
        remote = br.BayesianLinearRegression(random_state=0).fit(data[columns], data.amount)
    expected = poisson.predict(result[columns], exposure=result.years)
    assert_allclose(result.prediction, expected, rtol=5e-3)
    assert_same_fit(remote, clone(remote).fit(result[columns], result.amount))


def test_predict_frame_without_its_features_stays_aligned(frame):
    """Dask must not give the outcome and the predictions a shuffle each when it drops columns."""
    model = br.BayesianLinearRegression(random_state=0).fit(frame[["a", "b"]], frame.amount)
    numbers = frame[["a", "b", "years"]].assign(expected=model.predict(frame[["a", "b"]]))
    with dask.config.set({"scheduler": "threads", "dataframe.shuffle.method": "disk"}):
        for operation in "shuffle", "merge", "sort", "shuffle_filter":
            data = OPERATIONS[operation](dd.from_pandas(numbers, 8)).reset_index(drop=True)
            prediction = model.predict(data[["a", "b"]])
            assert (data.expected - prediction).abs().max().compute() < 1e-9
            result = data.assign(prediction=prediction)
            result = result[result.years > 0][["expected", "prediction"]].compute()
            assert_allclose(result.prediction, result.expected)


def test_fit_inputs_from_separate_disk_shuffles_raises(frame):
    data = dd.from_pandas(frame[["a", "b", "years", "amount"]], 4)
    data = data.shuffle("years", shuffle_method="disk").reset_index(drop=True)
    model = br.BayesianLinearRegression(random_state=0)
    with dask.config.set(scheduler="threads"):
        for X in data[["a", "b"]].values, data[["a", "b"]].persist():
            for y in data.amount.values, data.amount:
                with pytest.raises(ValueError, match="`y` and `X` do not come from the same"):
                    model.fit(X, y)
        local, array = clone(model).fit(frame[["a", "b"]].values, frame.amount), data.values
        assert_same_fit(model.fit(array[:, :2], array[:, 3]), local)
        data = data.persist()
        assert_same_fit(model.fit(data[["a", "b"]].values, data.amount.values), local)


def test_compare_after_disk_shuffle_requires_persisted_frame(frame):
    def compare_fits(data):
        model = br.BayesianLinearRegression(n_draws=50, random_state=0)
        return br.compare({name: clone(model).fit(data[[name]], data.amount) for name in "ab"})

    data = dd.from_pandas(frame[["a", "b", "years", "amount"]], 2)
    data = data.shuffle("years", shuffle_method="disk")
    with dask.config.set(scheduler="synchronous"):
        with pytest.raises(ValueError, match="can't be compared"):
            compare_fits(data)
        assert_allclose(compare_fits(data.persist()).diff_se, compare_fits(frame).diff_se, 1e-3)


def test_predict_frame_returns_labelled_frames(frame):
    X, data = frame[COLUMNS], partition_frame(frame)[COLUMNS]
    model = br.MultinomialLogit(n_draws=50, random_state=0).fit(X, frame.brand)
    probabilities, intervals = model.predict_proba(data), model.predict_interval(data, kind="mean")
    assert list(probabilities.columns) == ["a", "b", "c"]
    assert list(intervals.columns[1:3]) == ["a_upper", "b_lower"]
    assert_allclose(probabilities[:, 1].compute(), model.predict_proba(X)[:, 1], rtol=5e-3)
    expected = model.predict_interval(X, kind="mean")[:, 1, 0]
    assert_allclose(intervals["b_lower"].compute(), expected, rtol=5e-3)
    expected = pd.Series(model.predict(X), X.index, name="prediction")
    pd.testing.assert_series_equal(model.predict(data).compute(), expected)
    with pytest.raises(TypeError, match="is a Dask collection"):
        br.FactorAnalysis().fit(probabilities)


@pytest.mark.parametrize("dtype", [object, "str", "category", "string[pyarrow]"])
def test_fit_text_labels_gives_local_fit(frame, dtype):
    X, y = frame[["a", "b"]].to_numpy(), frame.bought.astype(dtype)
    local = br.BayesianLogit(random_state=0).fit(X, y)
    with dask.config.set(scheduler="synchronous"):
        array = da.from_array(X, (1500, 2))
        for labels in y, dd.from_pandas(y, 2):
            remote = clone(local).fit(array, labels)
            assert_same_fit(remote, local)
            assert_array_equal(remote.predict(array).compute(), local.predict(X))


@pytest.mark.parametrize("name", ["X", "y", "sample_weight"])
@pytest.mark.parametrize("is_local", [True, False])
def test_fit_masked_value_raises_with_its_row(frame, name, is_local):
    inputs = {"X": frame[["a"]].values, "y": frame.amount.values, "sample_weight": np.ones(N)}
    inputs[name] = np.ma.array(inputs[name], copy=True)
    inputs[name][2500] = np.ma.masked
    for key in ["X"] if is_local else inputs:
        inputs[key] = da.from_array(inputs[key], 1000)
    with pytest.raises(ValueError, match=f"`{name}`.* row 2500 is NaN"):
        br.BayesianLinearRegression().fit(**inputs)


def test_fit_boolean_indexed_arrays_gives_local_fit(frame):
    X, y = frame[["a", "b"]].to_numpy(), frame.amount.to_numpy()
    remote, local = (
        br.BayesianLinearRegression(random_state=0).fit(X[X[:, 0] > 0], y[X[:, 0] > 0])
        for X, y in [(da.from_array(X, (1000, 2)), da.from_array(y, 1000)), (X, y)]
    )
    assert_same_fit(remote, local)


def test_fit_configured_scheduler_replaces_the_client(frame, client):
    def schedule(graph, keys, **options):
        calls.append(keys)
        return dask.get(graph, keys, **options)

    calls, data = [], partition_frame(frame)
    with dask.config.set(scheduler=schedule), distributed.get_task_stream(client) as stream:
        model = br.BayesianLinearRegression(random_state=0).fit(data[COLUMNS], data.amount)
    assert len(calls) == model.sampler_info_["passes"]
    assert not stream.data
    assert_same_fit(model, clone(model).fit(frame[COLUMNS], frame.amount))


def test_linear_shrinkage_prior_gives_local_posterior(frame):
    model = br.BayesianLinearRegression(coef_prior=Horseshoe(), random_state=0)
    remote, local = (
        clone(model).fit(data[COLUMNS], data.amount).summary("coef")
        for data in (partition_frame(frame), frame)
    )
    assert (abs(remote["mean"] - local["mean"]) < 5 * np.hypot(remote.mcse, local.mcse)).all()


def test_criteria_many_rows_are_compact_and_comparable():
    rng, n = np.random.default_rng(0), cluster_criteria.MAX_POINTWISE_ROWS + 5000
    X, weights = rng.normal(size=(n, 2)), rng.integers(1, 4, n)
    y = 1e6 * (X @ [1, 0.05] + rng.normal(size=n))

    def fit(X):
        return br.BayesianLinearRegression(random_state=0).fit(X, y, weights)

    local = {p: fit(X[:, :p]) for p in (1, 2)}
    remote = {p: fit(da.from_array(X[:, :p], (20_000 * p, p))) for p in (1, 2)}
    assert_same_fit(remote[2], local[2])
    assert len(pickle.dumps(remote[2])) < 8 * n
    actual, expected = br.compare(remote), br.compare(local)
    assert_allclose(actual["diff"], expected["diff"], atol=0.02)
    error = (2 * cluster_criteria.BIN_COUNT) ** -0.5
    assert_allclose(actual[["se", "diff_se"]], expected[["se", "diff_se"]], rtol=5 * error)
    with pytest.raises(ValueError, match="can't be compared"):
        br.compare([remote[1], local[1]])


def test_predict_frame_is_lazy_and_equals_local(frame):
    X, data = frame[COLUMNS], partition_frame(frame)
    logit = br.BayesianLogit(random_state=0).fit(X, frame.bought)
    poisson = br.BayesianPoisson(random_state=0).fit(X, frame.visits, exposure=frame.years)

    def predict(data):
        return [
            logit.predict_proba(data[COLUMNS]),
            logit.predict_interval(data[COLUMNS], kind="mean", level=0.8),
            *poisson.predict(data[COLUMNS], return_std=True, exposure=data.years),
            logit.predict(data[COLUMNS]),
        ]

    deferred, expected = predict(data), predict(frame)
    assert all(isinstance(each, dd.Series | dd.DataFrame) for each in deferred)
    logit.fit(X[:50], frame.bought[:50])  # must not change the pending predictions
    *numbers, labels = dask.compute(*deferred)
    for actual, values in zip(numbers, expected, strict=False):
        assert_allclose(actual, values, rtol=5e-3)  # small partitions use no cubature
    assert_array_equal(labels, expected[-1])
    with pytest.raises(ValueError, match="feature names"):
        logit.predict(data[["b", "a", "shop"]])
    with pytest.raises(ValueError, match="needs it too"):
        poisson.predict(data[COLUMNS])


@pytest.mark.parametrize(
    ("model", "outcome", "column", "value"),
    [
        (br.BayesianLinearRegression(), "amount", "a", np.nan),
        (br.BayesianLinearRegression(), "amount", "weight", -1),
        (br.BayesianPoisson(), "claims", "claims", -2),
        (br.BayesianLogit(), "bought", "bought", None),
    ],
)
def test_fit_invalid_value_raises_local_error(frame, model, outcome, column, value):
    invalid, messages = frame.copy(), []
    invalid.loc[2500, column] = value
    for data in (invalid, partition_frame(invalid)):
        with pytest.raises(ValueError, match="row 2500") as error:
            model.fit(data[COLUMNS], data[outcome], data.weight)
        messages.append(str(error.value))
    assert messages[0] == messages[1]


def test_predict_invalid_value_raises_with_its_row(frame):
    invalid = frame[["a", "b"]].copy()
    invalid.loc[2500, "a"] = np.inf
    model = br.BayesianLinearRegression()
    with pytest.raises(ValueError, match="row 1399 of partition 4 is inf"):
        model.fit(invalid[:50], frame.amount[:50]).predict(partition_frame(invalid)).compute()
    model.fit(invalid.to_numpy()[:50], frame.amount[:50])
    with pytest.raises(ValueError, match="row 2500 is inf"):
        model.predict(da.from_array(invalid.to_numpy(), 1000)).compute()


def test_fit_misaligned_or_zero_weight_data_raises(frame):
    data, model = partition_frame(frame), br.BayesianLinearRegression()
    for chunks in [(1500, 1500), CHUNKS[::-1]]:
        with pytest.raises(ValueError, match="`y` is not partitioned as `X` is"):
            model.fit(data[COLUMNS], partition_frame(frame, chunks).amount)
    with pytest.raises(ValueError, match="different pandas indexes"):
        model.fit(data[COLUMNS], partition_frame(frame[::-1]).amount)
    with pytest.raises(ValueError, match="zero in every row"):
        model.fit(data[COLUMNS], data.amount, 0 * data.weight)
    with pytest.raises(ValueError, match="Only binary"):
        br.BayesianLogit().fit(data[COLUMNS], data.brand)


def test_unsupported_method_dask_input_raises(frame):
    def fail_if_computed():
        raise AssertionError("the data were computed")

    X, y = (
        da.from_delayed(dask.delayed(fail_if_computed)(), shape, float) for shape in [(N, 2), (N,)]
    )
    X_local = frame[["a", "b"]].to_numpy()
    linear = br.BayesianLinearRegression().fit(X_local, frame.amount)
    poisson = br.BayesianPoisson().fit(X_local, frame.claims)
    classes = br.MultinomialLogit().fit(X_local, frame.brand)
    calls = [
        lambda: linear.fit(X_local, y),
        lambda: linear.score(X, y),
        lambda: linear.score(X_local, y),
        lambda: linear.score(X_local, frame.amount, y),
        lambda: poisson.score(X, y),
        lambda: poisson.score(X_local, y),
        lambda: poisson.score(X_local, frame.claims, exposure=y),
        lambda: classes.score(X, frame.brand),
        lambda: classes.score(X_local, y),
        lambda: classes.score(X_local, frame.brand, y),
        lambda: linear.loo(X, y),
        lambda: linear.sample_predictive(X),
        lambda: br.log_score(linear, X, y),
    ]
    for name in br.__all__:
        kind = getattr(br, name)
        if hasattr(kind, "fit") and name != "CustomModel":
            supports_dask = kind in REGRESSIONS
            model = kind(group=0) if "group" in kind().get_params() else kind()
            calls += [] if supports_dask else [lambda model=model: model.fit(X, y)]
    calls += [lambda: br.AutoRegressor().fit(None, y)]
    for call in calls:
        with pytest.raises(TypeError, match="is a Dask collection"):
            call()
    with pytest.raises(ValueError, match="simultaneous band needs all rows"):
        linear.predict_interval(X, method="simultaneous")
    data = partition_frame(frame)
    with pytest.raises(ValueError, match="only the linear model supports a shrinkage prior"):
        br.BayesianLogit(coef_prior=Horseshoe()).fit(data[COLUMNS], data.bought)
    with pytest.raises(ValueError, match="n_samples=3, n_features=9"):
        linear.fit(da.ones((3, 9)), da.arange(3))


def test_grid_search_dask_backend_gives_local_scores(frame, client):
    grid = {"coef_prior": [Normal(0, 0.001), Normal(0, 1)]}
    search = GridSearchCV(br.BayesianLogit(random_state=0), grid, scoring=br.log_score, cv=2)
    expected = clone(search).fit(frame[COLUMNS], frame.bought).cv_results_["mean_test_score"]
    with joblib.parallel_config(backend="dask"), distributed.get_task_stream(client) as stream:
        search.set_params(n_jobs=2).fit(frame[COLUMNS], frame.bought)
    assert stream.data
    assert_allclose(search.cv_results_["mean_test_score"], expected)


def test_import_does_not_load_optional_dependencies():
    optional = {"arviz", "dask", "distributed", "matplotlib"}
    code = f"import sys, bayesreg.plot; assert not {optional} & set(sys.modules)"
    subprocess.run([sys.executable, "-P", "-c", code], check=True)


def test_fit_killed_worker_keeps_result(frame, client, monkeypatch):
    data, model = partition_frame(frame), br.BayesianLogit(random_state=0)
    expected, killed = clone(model).fit(data[COLUMNS], data.bought), []
    run = cluster.ClusterChunks._run

    def run_and_kill(self, tasks):
        if self.source.passes == 8:  # in the search for the mode
            (future,) = distributed.futures_of(self.source.tasks[0])
            worker = client.who_has([future])[future.key][0]
            killed.append(client.run(os.getpid, workers=[worker])[worker])
            os.kill(killed[0], signal.SIGKILL if hasattr(signal, "SIGKILL") else signal.SIGTERM)
        return run(self, tasks)

    monkeypatch.setattr(cluster.ClusterChunks, "_run", run_and_kill)
    model.fit(data[COLUMNS], data.bought)
    assert killed
    client.wait_for_workers(2)  # its replacement, for whatever runs next
    assert_array_equal(model.posterior_.stacked("coef"), expected.posterior_.stacked("coef"))
    assert model.waic_ == expected.waic_
