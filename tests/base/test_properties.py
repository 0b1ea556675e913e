"""For every estimator: valid input gives finite results, and invalid input a clear error."""

import numpy as np
import pytest
from cases import CASES, build_small_data, build_small_model, parametrize_estimators
from generated import GeneratedCase, generate_case, run_case
from hypothesis import given, settings
from hypothesis import strategies as st

QUICK_SETTINGS = settings(max_examples=5, derandomize=True, database=None, deadline=None)
UNITS = st.integers(-9, 9).map(lambda power: 10.0**power)
INVALID_NUMBERS = st.sampled_from([np.inf, -np.inf, 1e200, 1j]) | st.text("1,. e-é")
INVALID_ARGUMENTS = st.text("1,. e-é") | st.floats() | st.lists(st.integers())


@parametrize_estimators()
@QUICK_SETTINGS
@given(
    n=st.integers(20, 70),
    seed=st.integers(0, 1000),
    units=st.tuples(UNITS, UNITS, UNITS),
    order=st.sampled_from("CF"),
    arguments=st.fixed_dictionaries(
        {"n_draws": st.integers(2, 60), "n_chains": st.integers(1, 3), "criteria": st.booleans()}
    ),
)
def test_fit_valid_input_gives_finite_results(name, n, seed, units, order, arguments):
    X, y = build_small_data(name, n, seed)
    if name != "custom":  # its priors are in fixed units
        X[:, :2] *= units[:2]
        y = y * units[2] if CASES[name].is_real else y
    model = build_small_model(name, random_state=seed, **arguments)
    assert run_case(GeneratedCase(name, model, np.asarray(X, order=order), y, None, [])) in (
        "fitted",
        "warned",
    )


@parametrize_estimators()
@QUICK_SETTINGS
@given(row=st.integers(0, 39), column=st.integers(0, 1), value=INVALID_NUMBERS)
def test_fit_invalid_entry_error_names_column(name, row, column, value):
    X, y = build_small_data(name)
    X = X.astype(object)
    X[row, column] = value
    with pytest.raises((ValueError, TypeError), match=f"`X`'s column 'x{column}'"):
        build_small_model(name).fit(X, y)


@parametrize_estimators()
@QUICK_SETTINGS
@given(
    argument=st.sampled_from(["n_draws", "n_chains", "n_jobs", "random_state", "criteria"]),
    value=INVALID_ARGUMENTS,
)
def test_fit_invalid_argument_error_names_argument(name, argument, value):
    with pytest.raises((ValueError, TypeError), match=f"`{argument}`"):
        build_small_model(name, **{argument: value}).fit(*build_small_data(name))


@pytest.mark.parametrize("seed", range(36, 90))
def test_fit_generated_case_fails_only_if_invalid(seed):
    case = generate_case(seed)
    assert (run_case(case) == "invalid") == bool(case.expected_error)
