"""The Cox model on rounded times."""

import pickle

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose

from bayesreg import BayesianCox

QUICK = {"n_draws": 250, "random_state": 0}


def simulate(n=2000):
    """X, and y in whole periods from 1 to 4. The coefficient is 1."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 1))
    event, censoring = np.ceil(rng.exponential(np.exp(-X[:, 0]))), rng.integers(1, 5, n)
    time = np.minimum(event, censoring)
    return X, np.column_stack([time, np.where(event <= censoring, time, np.inf)])


@pytest.mark.parametrize(("origin", "unit"), [(0, 1), (-1, 7), (2000, 1)])
def test_fit_four_distinct_times_recovers_coefficient_and_survival(origin, unit):
    X, y = simulate()
    model = BayesianCox(**QUICK).fit(X, (y + origin) * unit)
    assert abs(model.coef_[0] - 1) < 3.5 * model.posterior_["coef"].std()
    periods = np.array([2, 3])
    survival = model.predict_survival([[0.0]], (periods + origin) * unit)[0]
    assert_allclose(survival, np.exp(-periods), atol=0.04)


def test_log_likelihood_tied_event_is_mean_density_of_its_interval():
    X, y = simulate(300)
    model = pickle.loads(pickle.dumps(BayesianCox(**QUICK).fit(X, 7 * y)))
    values = model.log_likelihood(np.zeros((2, 1)), [[14, 14], [7, 14]])
    assert_allclose(values[..., 0], values[..., 1] - np.log(7))


def test_fit_tied_times_as_one_row_per_period_match_whole_rows():
    X, y = simulate(300)
    rows, entry = np.nonzero(np.arange(4) < y[:, :1])
    is_last = entry + 1 == y[rows, 0]
    periods = np.column_stack([entry + 1, np.where(is_last, y[rows, 1], np.inf)])
    model = BayesianCox(**QUICK).fit(X, y)
    split = model.log_likelihood(X[rows], periods, entry=entry).sum(axis=-1)
    assert_allclose(split, model.log_likelihood(X, y).sum(axis=-1))


def test_fit_tied_times_in_dask_chunks_find_same_intervals():
    X, y = simulate(300)
    order = y[:, 0].argsort()
    chunks = (da.from_array(values[order], chunks=(100, -1)) for values in (X, y))
    assert BayesianCox(**QUICK).fit(*chunks)._family_.tie_intervals == (
        (0, 1),
        (1, 2),
        (2, 3),
        (3, 4),
    )
