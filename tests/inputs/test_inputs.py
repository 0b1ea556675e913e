"""Every estimator on other containers, dtypes and labels, and on invalid input."""

import datetime
import decimal
import re
from functools import cache

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from cases import (
    CASES,
    ORDINAL,
    PRICE,
    SERIES,
    build_small_data,
    build_small_model,
    compute_point_predictions,
    get_fitted_case,
    parametrize_estimators,
)
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone, is_classifier

import bayesreg
from bayesreg._inputs import table
from bayesreg._inputs.vectors import find_label_indices
from bayesreg._runtime import limits


def copy_read_only(values):
    values = values.copy()
    values.flags.writeable = False
    return values


def save_memory_map(values, directory):
    np.save(path := directory / f"{len(list(directory.iterdir()))}.npy", values)
    return np.load(path, mmap_mode="r")


def to_pandas_frame(values, dtype):
    """With a shuffled index, and a single outcome as a one-column frame."""
    frame = pd.DataFrame(values, index=np.random.default_rng(0).permutation(len(values)))
    return frame.rename(columns=str, index="row {}".format).astype(dtype)


def to_duplicated_sparse(X):
    """A sparse matrix whose entries are unsorted and each stored twice."""
    n, p = X.shape
    halves, columns = np.tile(X / 2, 2).ravel(), np.tile(np.arange(p, dtype=np.int32), 2 * n)
    return sparse.csr_matrix((halves, columns, 2 * p * np.arange(n + 1, dtype=np.int32)), (n, p))


CONTAINERS = {
    "lists": lambda a: a.tolist(),
    "float32": lambda a: a.astype(np.float32),
    "unsigned bytes": lambda a: a.astype(np.uint8),
    "big-endian, Fortran order": lambda a: a.astype(">i4", order="F"),
    "strided and read-only": lambda a: copy_read_only(np.repeat(a[::-1], 2, axis=0))[::-2],
    "sparse": sparse.coo_array,
    "nullable": lambda a: to_pandas_frame(a, "Int64"),
    "Arrow": lambda a: to_pandas_frame(a, "double[pyarrow]"),
    "polars": lambda a: pl.DataFrame(a) if a.ndim == 2 else pl.Series(a),
}


@cache
def get_reference_fit(name):
    X, y = build_small_data(name)
    return build_small_model(name).fit(X, y)


def assert_same_fit(name, X, y):
    model, expected, plain_X = (
        build_small_model(name).fit(X, y),
        get_reference_fit(name),
        build_small_data(name)[0],
    )
    for parameter, draws in expected.posterior_.items():
        assert_allclose(model.posterior_[parameter], draws, rtol=1e-5, atol=1e-5)
    assert_allclose(
        compute_point_predictions(model, X), compute_point_predictions(expected, plain_X), rtol=1e-5
    )
    assert model.waic_ == pytest.approx(expected.waic_)


@parametrize_estimators()
@pytest.mark.parametrize("container", CONTAINERS)
def test_fit_any_container_equals_array(name, container):
    X, y = build_small_data(name)
    convert = CONTAINERS[container]
    keeps_y = y is None or container == "sparse" or name == "beta"  # some hold only integers
    assert_same_fit(name, convert(X), y if keeps_y else convert(y))


@parametrize_estimators()
def test_fit_memory_map_equals_array(name, tmp_path):
    X, y = build_small_data(name)
    assert_same_fit(
        name, save_memory_map(X, tmp_path), y if y is None else save_memory_map(y, tmp_path)
    )


@parametrize_estimators("factors")
def test_fit_booleans_decimals_and_mixed_libraries_equal_array(name):
    X, y = build_small_data(name)
    frame = pl.DataFrame(X).cast({"column_0": pl.Decimal(5, 1), "column_1": pl.Boolean})
    assert_same_fit(name, frame, to_pandas_frame(y, bool if name == "logit" else float))


@pytest.mark.parametrize("name", ["linear", "logit", "multilevel normal"])
def test_fit_sparse_duplicate_entries_leaves_input_unchanged(name, monkeypatch):
    monkeypatch.setattr("bayesreg._regression.data.MAX_DENSIFIED_ENTRIES", 0)
    X, y = build_small_data(name)
    X_sparse = to_duplicated_sparse(X)
    assert_same_fit(name, X_sparse, y)
    assert_array_equal(X_sparse.data, to_duplicated_sparse(X).data)
    assert_array_equal(X_sparse.indptr, to_duplicated_sparse(X).indptr)


@pytest.mark.parametrize(
    "categorical",
    [
        lambda x: pl.DataFrame({"kind": pl.Series(x, dtype=pl.Categorical)}),
        lambda x: pl.DataFrame({"kind": pl.Series(x, dtype=pl.Enum(["a", "b", "c"]))}),
        lambda x: pd.DataFrame({"kind": pd.Categorical(x)}),
        lambda x: pd.DataFrame({"kind": pd.Series(x, dtype="string[pyarrow]").astype("category")}),
        lambda x: pa.table({"kind": pa.array(x).dictionary_encode()}),
        lambda x: pa.table({"kind": pa.array(x).dictionary_encode()}).to_pandas(
            types_mapper=pd.ArrowDtype
        ),
    ],
)
def test_predict_categories_match_by_label(categorical):
    y = np.tile([10.0, 20.0, 30.0], 10) + np.random.default_rng(0).normal(0, 0.1, 30)
    model = build_small_model("linear").fit(categorical(["a", "b", "c"] * 10), y)
    assert model.posterior_.coords["feature"] == ["kind[b]", "kind[c]"]
    assert_allclose(model.predict(categorical(["c", "b"])), [30, 20], atol=0.2)


@parametrize_estimators()
def test_predict_reordered_renamed_or_missing_columns_raises(name):
    fit = get_fitted_case(name)
    for X in fit.X_new.iloc[:, ::-1], fit.X_new.rename(columns={PRICE: "x"}), fit.X_new.iloc[:, 1:]:
        with pytest.raises(ValueError, match=re.escape(PRICE)):
            fit.model.predict(X)


@parametrize_estimators()
def test_predict_reordered_integer_labels_raises(name):
    X, y = build_small_data(name)
    model = build_small_model(name).fit(X := pd.DataFrame(X), y)
    with pytest.raises(ValueError, match=f"column 0 is {X.shape[1] - 1}, but was 0"):
        model.predict(X.iloc[:, ::-1])


def test_fit_ambiguous_integer_column_raises():
    X, y = build_small_data("multilevel normal")
    with pytest.raises(ValueError, match="`group` names the column 2, which is the label"):
        build_small_model("multilevel normal").fit(pd.DataFrame(X, columns=[1, 2, 3]), y)


@parametrize_estimators()
def test_fit_and_predict_date_or_text_column_raises(name):
    fit, day = get_fitted_case(name), pd.Timestamp("2020-01-01")
    for value, expected in [
        ("1,5", "holds text"),
        (day, "holds dates"),
        (day.tz_localize("UTC"), "holds dates"),
        (datetime.date(2020, 1, 1), "holds dates"),
        (day.to_period("M"), "holds dates"),
        (day - day, "holds dates"),
    ]:
        message = re.escape(f"column {PRICE!r} {expected}")
        with pytest.raises(ValueError, match=message):
            clone(fit.model).fit(fit.X.assign(**{PRICE: value}), fit.y)
        with pytest.raises(ValueError, match=message):
            fit.model.predict(fit.X_new.assign(**{PRICE: value}))


@parametrize_estimators("factors", "logit", "multinomial", *ORDINAL)
def test_fit_text_outcome_raises(name):
    fit = get_fitted_case(name)
    with pytest.raises(ValueError, match=r"`y`.* holds text"):
        clone(fit.model).fit(fit.X, fit.y.fillna(0).astype(str))


@parametrize_estimators("factors")
def test_fit_different_indexes_warns_and_pairs_by_position(name):
    X, y = build_small_data(name)
    with pytest.warns(UserWarning, match="different pandas indexes"):
        model = build_small_model(name).fit(pd.DataFrame(X), pd.DataFrame(y, range(len(y))[::-1]))
    assert model.waic_ == pytest.approx(get_reference_fit(name).waic_)


@parametrize_estimators("factors", *SERIES)
def test_scoring_different_indexes_warns(name):
    fit = get_fitted_case(name)
    for method in fit.model.score, fit.model.log_likelihood:
        with pytest.warns(UserWarning, match="different pandas indexes"):
            method(fit.X_new, fit.y_new.reset_index(drop=True))


@parametrize_estimators()
def test_score_different_weight_index_warns(name):
    fit = get_fitted_case(name)
    with pytest.warns(UserWarning, match="`sample_weight` and `X` have different pandas indexes"):
        fit.model.score(fit.X_new, fit.y_new, pd.Series(1.0, fit.X_new.index[::-1]))


@parametrize_estimators(*SERIES)
def test_fit_normalized_weights_raises(name):
    with pytest.raises(ValueError, match="`sample_weight` sums to 1 over 40 rows"):
        build_small_model(name).fit(*build_small_data(name), np.full(40, 1 / 40))


def test_fit_normalized_dask_weights_raises():
    X, y = build_small_data("probit")
    with pytest.raises(ValueError, match="`sample_weight` sums to 1 over 40 rows"):
        build_small_model("probit").fit(da.from_array(X, (20, -1)), y, np.full(40, 1 / 40))


def test_score_normalized_weights_equals_unweighted():
    model, (X, y) = get_reference_fit("linear"), build_small_data("linear")
    assert model.score(X, y, np.full(40, 1 / 40)) == pytest.approx(model.score(X, y))


@pytest.mark.parametrize("name", ["probit", "multilevel logit"])
def test_fit_proportions_with_trials_raises(name):
    X, successes = build_small_data(name)
    proportions = (successes / X[:, -1]).astype(np.float32)
    with pytest.raises(ValueError, match=r"pass \(y \* trials\)"):
        build_small_model(name).fit(X, proportions)
    assert_same_fit(name, X, proportions * X[:, -1])


DATES = pd.date_range("2024-03-01", periods=3)
TOKYO_DATES = DATES.tz_localize("Asia/Tokyo")
EQUIVALENT_LABELS = {
    "naive datetime": [
        pd.DataFrame({"label": DATES.as_unit("ns")}),
        pd.DataFrame({"label": DATES.date}),
        pd.DataFrame({"label": DATES.date}, dtype="date32[pyarrow]"),
        pl.DataFrame({"label": list(DATES.date)}),
        pa.table({"label": DATES}),
    ],
    "aware datetime": [
        pd.DataFrame({"label": TOKYO_DATES}),
        pd.DataFrame({"label": TOKYO_DATES.tz_convert("UTC")}),
        pl.DataFrame({"label": TOKYO_DATES}),
        pa.table({"label": TOKYO_DATES}),
    ],
    "number": [
        pd.DataFrame({"label": [0.1, 0.2, 3]}),
        pd.DataFrame({"label": [0.1, 0.2, 3]}, dtype="float32"),
        pd.DataFrame({"label": map(decimal.Decimal, ["0.1", "0.20", "3"])}),
    ],
    "string": [pd.DataFrame({"label": list("abc")}), pl.DataFrame({"label": list("abc")})],
    "bytes": [pd.DataFrame({"label": [b"a", b"b", b"c"]})],
    "period.D": [pd.DataFrame({"label": DATES.to_period("D")})],
    "period.h": [pd.DataFrame({"label": DATES.to_period("h")})],
}


@pytest.mark.parametrize("as_group", [True, False])
@pytest.mark.parametrize("fitted_type", EQUIVALENT_LABELS)
def test_predict_other_label_dtype_matches_or_names_both_types(fitted_type, as_group):
    codes = np.arange(3).repeat(10)
    y = np.random.default_rng(0).normal(10.0 * codes, 0.1)
    model = bayesreg.MultilevelNormal(group="label") if as_group else build_small_model("linear")
    for frame in EQUIVALENT_LABELS[fitted_type]:
        X = table.as_two_dimensional(frame).iloc[codes]
        model.set_params(random_state=0).fit(X if as_group else X.astype("category"), y)
        for new_type, new_frames in EQUIVALENT_LABELS.items():
            for X_new in new_frames:
                if new_type == fitted_type:
                    assert_allclose(model.predict(X_new), [0, 10, 20], atol=0.2)
                else:
                    with pytest.raises(ValueError, match=f"'label'.*{new_type}.*{fitted_type}"):
                        model.predict(X_new)


@pytest.mark.parametrize("categories", [[1, 2, 5], ["never", "sometimes", "always"], [3, 2, 1]])
def test_factor_analysis_ordered_categories_equal_numeric_items(categories):
    codes = np.digitize(build_small_data("factors")[0], [25, 31])
    numbers = np.take(categories, codes) if categories == [1, 2, 5] else codes
    labels = pd.DataFrame(np.take(categories, codes))
    X = labels.astype(pd.CategoricalDtype(categories, ordered=True))
    model, expected = (build_small_model("factors").fit(each) for each in (X, numbers))
    assert_allclose(model.components_, expected.components_)
    for X_new in X, labels:
        assert_allclose(model.transform(X_new), expected.transform(numbers))


def test_columns_special_column_reused_raises_with_parameter_name():
    with pytest.raises(ValueError, match="`trials` names 'x1', which is in use as `group`"):
        table.Columns.from_table(np.eye(3), {"group": 1, "trials": 1})
    with pytest.raises(ValueError, match="`slopes` names the column 'x0' twice"):
        table.Columns.from_table(np.eye(3)).select([0, "x0"], "slopes")


def test_find_label_indices_ambiguous_float32_raises():
    identifiers = 2**24 + np.arange(3)
    with pytest.raises(ValueError, match="float32, which cannot distinguish the int64"):
        find_label_indices(identifiers.astype(np.float32), identifiers, "`group`")


def test_find_label_indices_nullable_booleans_match_integers():
    labels = np.array([True, pd.NA, False], object)
    assert_array_equal(find_label_indices(labels, np.array([0, 1]), "`group`"), [1, -1, 0])


@pytest.mark.parametrize("ordered", [True, False])
def test_fit_arrow_and_polars_categories_keep_order(ordered):
    categories = ["low", "mid", "high", "unused"]
    values = ["high", "low", "mid"] * 10
    arrow = pa.table({"dose": pd.Categorical(values, categories, ordered)})
    for X in (
        pa.concat_tables([arrow[:1], arrow[1:]]),
        arrow.to_pandas(types_mapper=pd.ArrowDtype),
        pl.DataFrame({"dose": pl.Series(values, dtype=pl.Enum(categories))}),
    ):
        model = build_small_model("linear").fit(X, np.sin(range(30)))
        assert model.posterior_.coords["feature"] == ["dose[mid]", "dose[high]", "dose[unused]"]


@parametrize_estimators("factors", "missing", "sur", *SERIES)
def test_fit_masked_outcome_raises_as_missing(name):
    X, y = build_small_data(name)
    with pytest.raises(ValueError, match=r"`y`.* row 3"):
        build_small_model(name).fit(X, np.ma.masked_array(y, np.arange(len(y)) == 3))


def test_fit_decimal_and_none_equal_float_and_nan():
    X, y = build_small_data("missing")
    objects = [[decimal.Decimal(x) for x in row] for row in X]
    objects[3][0], X[3, 0] = None, np.nan
    first, second = (build_small_model("missing").fit(each, y) for each in (X, objects))
    assert_allclose(first.coef_, second.coef_)


@parametrize_estimators()
def test_predict_one_row_equals_first_of_many(name):
    model, X = get_reference_fit(name), build_small_data(name)[0]
    assert_allclose(
        compute_point_predictions(model, X[:1]), compute_point_predictions(model, X)[:1]
    )
    assert model.sample_predictive(X[:1]).shape[:3] == (2, 50, 1)
    assert len(model.predict_interval(X[:1], kind="mean")) == 1


@pytest.mark.parametrize("name", ["logit", "multinomial"])
def test_fit_infinite_object_label_raises(name):
    X, y = build_small_data(name)
    with pytest.raises(ValueError, match="`y` must be finite; row 0"):
        build_small_model(name).fit(X, np.append(np.inf, y[1:]).astype(object))


@pytest.mark.parametrize("name", ["linear", "autoregression"])
def test_read_table_polars_frame_has_no_index(name):
    X, y = build_small_data(name)
    model = build_small_model(name).fit(pl.DataFrame(X), pd.Series(y, range(100, 140)))
    assert model._read_table(pl.DataFrame(X)).index is None


@parametrize_estimators()
def test_fit_too_many_draws_raises(name):
    X, y = build_small_data(name)
    for settings in {"n_draws": 4 * 10**8}, {"n_chains": np.int32(2**30)}:
        with pytest.raises(ValueError, match=r"would take [\d,.]+ GiB.* Lower `n_draws`"):
            build_small_model(name, **settings).fit(X, y)


@parametrize_estimators("custom")
def test_fit_too_many_columns_raises(name):
    X, y = build_small_data(name, 30000)
    wide = sparse.hstack([sparse.csr_array(X), sparse.eye_array(30000)], "csr")
    with pytest.raises(ValueError, match=r"would take [\d,.]+ GiB.* columns"):
        build_small_model(name, **{"equations": None} if name == "sur" else {}).fit(wide, y)


@parametrize_estimators()
def test_fit_id_column_after_split_raises(name):
    X, y = build_small_data(name, 80)
    X = pd.DataFrame(X).rename(columns=str).assign(id=pd.Categorical(range(80)))
    with pytest.raises(ValueError, match="'id' has 80 categories in 60 rows"):
        build_small_model(name).fit(X[:60], None if y is None else y[:60])


@parametrize_estimators(*(name for name in CASES if not is_classifier(build_small_model(name))))
def test_classifier_continuous_outcome_raises(name):
    model = build_small_model(
        name, **{"trials": None} if "trials" in CASES[name].special_columns else {}
    )
    for y in np.arange(300) / 7, np.arange(300):
        with pytest.raises(ValueError, match=r"continuous|300 classes"):
            model.fit(build_small_data(name, 300)[0], y)


def test_fit_failed_allocation_raises(monkeypatch):
    assert not limits._can_allocate(2**58)
    monkeypatch.setattr(limits, "_can_allocate", lambda size: size < 2**27)
    with pytest.raises(ValueError, match=r"0\.6 GiB, and up to 3 times .* Lower `n_draws`"):
        bayesreg.BayesianLinearRegression(n_draws=5_000_000).fit(*build_small_data("linear"))


@pytest.mark.parametrize("estimator", ["BayesianLinearRegression", "ZIPRegressor"])
def test_fit_reordered_prior_labels_raises(estimator):
    rng = np.random.default_rng(0)
    X, y = pd.DataFrame(rng.normal(size=(40, 2)), columns=["a", "b"]), rng.poisson(3, 40)
    scale = pd.Series({"b": 1e-3, "a": 1.0})
    model = getattr(bayesreg, estimator)(coef_prior=bayesreg.priors.Normal(0, scale), n_draws=100)
    with pytest.raises(ValueError, match=r"`coef_prior` is labelled \['b', 'a'\]"):
        model.fit(X, y)
    model.set_params(coef_prior__scale=scale[X.columns]).fit(X, y)
    assert model.posterior_.sd("coef")[1] < 2e-3


def test_fit_array_without_columns_raises_with_working_remedy():
    y, model = np.arange(40) % 5, bayesreg.BayesianPoisson(random_state=0)
    with pytest.raises(ValueError, match="a data frame with no columns"):
        model.fit(np.empty((40, 0)), y)
    model.fit(pd.DataFrame({"y": y})[[]], y)
    assert model.posterior_.sd("intercept") == pytest.approx(y.sum() ** -0.5, rel=0.1)
    assert model.p_dic_ == pytest.approx(1, abs=0.2)


def test_as_two_dimensional_chunked_list_equals_single_conversion(monkeypatch):
    monkeypatch.setattr(table, "LIST_CHUNK_ROWS", 2)
    rows = [[True, False], [True, True], [1, 2], [3, 4], [0.5, 1]]
    assert_array_equal(table.as_two_dimensional(rows), np.array(rows), strict=True)
    assert table.as_two_dimensional([*rows, [1, "a"]]).tolist() == [*rows, [1, "a"]]
    with pytest.raises(ValueError, match="rows differ in length"):
        table.as_two_dimensional([*rows[:4], [1]])
