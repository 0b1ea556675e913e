"""A seeded subset of benchmarks/calibration.py and benchmarks/coverage.py."""

import importlib
import itertools
import runpy
from pathlib import Path

import numpy as np
import pytest

import bayesreg
from bayesreg import priors
from bayesreg._inference import independence

BENCHMARKS = Path(__file__).parents[1] / "benchmarks"
with pytest.MonkeyPatch.context() as patch:
    patch.syspath_prepend(BENCHMARKS)
    calibration = importlib.import_module("calibration")

REPLICATION_COUNTS = {
    "linear, 4 rows": 400,
    "linear, 6 x 8 (wide)": 100,
    "logit, 10 rows": 150,
    "gamma, saturated": 60,
    "ZIP, plateau": 80,
    "Poisson, NUTS": 60,
    "linear, lasso": 60,
    "groups, known sds": 80,
    "bounds, linear": 60,
    "SUR": 80,
    "AR(2)": 100,
    "DLM, tiny drift": 60,
}


def is_calibrated(name):
    """At a family-wise level of 1% over all scenarios in the subset."""
    tests = calibration.compute_p_values(
        [calibration.run_replication(name, k) for k in range(REPLICATION_COUNTS[name])]
    )
    return min(tests.values()) > calibration.FAMILY_WISE_LEVEL / (
        len(REPLICATION_COUNTS) * len(tests)
    )


@pytest.mark.parametrize("name", REPLICATION_COUNTS)
def test_calibration_correct_sampler_has_uniform_ranks(name):
    assert is_calibrated(name)


def test_calibration_dropped_jacobian_fails(monkeypatch):
    original = priors.PositivePrior._build_coefficients

    def drop_jacobian(*args, **kwargs):
        return original(*args, **kwargs) - [1, 0, 0, 0, 0]

    monkeypatch.setattr(priors.PositivePrior, "_build_coefficients", drop_jacobian)
    assert not is_calibrated("linear, 4 rows")


def test_calibration_dropped_proposal_density_fails(monkeypatch):
    original = independence.compute_log_weights

    def drop_proposal_density(density, points, log_proposal, bound=None):
        return original(density, points, 0 * log_proposal, bound)

    monkeypatch.setattr(independence, "compute_log_weights", drop_proposal_density)
    monkeypatch.setattr("bayesreg._inference.selection.compute_log_weights", drop_proposal_density)
    monkeypatch.setattr("bayesreg._inference.selection._sampler_override", ("student",))
    assert not is_calibrated("logit, 10 rows")


def test_scenarios_include_every_estimator_and_prior():
    rng, used = np.random.default_rng(0), set()
    for scenario in calibration.SCENARIOS.values():
        model = scenario.simulate(rng).model
        used |= {type(each).__name__ for each in (model, *model.get_params().values())}
    estimators = {name for name in bayesreg.__all__ if hasattr(getattr(bayesreg, name), "fit")}
    estimators.remove("BayesianQuantileRegressor")  # no exact posterior; see quantile_coverage.py
    assert estimators | set(priors.__all__) <= used


def assert_nominal_coverage(cases, replications):
    measure_coverage = runpy.run_path(str(BENCHMARKS / "coverage.py"))["measure_coverage"]
    rates = np.vstack([measure_coverage(*case, replications) for case in cases])
    error = rates.std(axis=0) / np.sqrt(len(rates))
    assert (np.abs(rates.mean(axis=0) - 0.9) < 0.04 + 2 * error).all()


@pytest.mark.parametrize("case", [(2, "dense", "strong"), (20, "sparse", "weak")])
def test_intervals_default_priors_have_nominal_coverage(case):
    assert_nominal_coverage([("linear", *case)], 25)


@pytest.mark.parametrize(
    "names", [["autoregression"], ["factors"], ["dlm", "dlm_trend", "dlm_seasonal"]], ids=str
)
def test_intervals_series_and_factors_have_nominal_mean_coverage(names):
    assert_nominal_coverage(
        itertools.product(names, [20], ["dense", "sparse"], ["weak", "strong"]), 8
    )
