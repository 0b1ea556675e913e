"""Generated inputs for every estimator: valid ones must give finite results, others a clear error.

``python tests/generated.py 0 10000`` runs the cases of those seeds and prints the counts.
"""

import signal
import sys
import time
import traceback
import warnings
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from cases import CASES, REGRESSIONS, SERIES, build_small_model, compute_point_predictions
from scipy import sparse, special
from sklearn.base import is_classifier
from sklearn.exceptions import ConvergenceWarning

from bayesreg import MisspecificationWarning, priors

NAMES = list(CASES)
TIMEOUT_SECONDS = 1  # second of processor time for one case of a long run
# Valid numbers from which no model can be formed. The error must name the cause.
REJECTION_CAUSES = (
    "only one class",
    "which is constant",
    "must be longer than",
    "no observed value",
)
REJECTION_CAUSES += ("Subtract its mean", "stands in for the intercept", "no upper limit")


@dataclass
class GeneratedCase:
    name: str
    model: Any
    X: Any
    y: Any
    weights: Any
    notes: list[str]
    expected_error: str | None = None  # what the error must mention, if the input is invalid

    def __str__(self):
        return f"{self.name} {np.shape(self.X)} {' '.join(self.notes)} {self.model!r}"


def choose_value(rng, *choices):
    return choices[rng.integers(len(choices))]


def generate_columns(rng, n, p, notes):
    """Standard columns, and the same in the units that the model receives."""
    Z = rng.normal(size=(n, p))
    for j in range(p):
        notes.append(
            kind := choose_value(rng, *["normal"] * 9, "binary", "skewed", "constant", "copy")
        )
        others = {
            "binary": Z[:, j] > 0.5,
            "skewed": np.exp(Z[:, j]),
            "constant": 1,
            "copy": Z[:, 0],
        }
        Z[:, j] = others.get(kind, Z[:, j])
    return Z, Z * 10.0 ** (rng.integers(-9, 10, p) * (rng.random(p) < 0.3))


def generate_outcomes(rng, case, eta, trials, notes):
    n, kind = len(eta), case.outcome
    notes.append(shape := choose_value(rng, *["noisy"] * 14, "exact", "flat"))
    eta = eta * (shape != "flat")
    real = eta[:, None] + rng.normal(size=(n, 3)) * (shape == "noisy")
    unit = 10.0 ** choose_value(rng, 0, 0, 0, -9, -3, 3, 9)
    if kind == "simulated":
        return case.simulate(rng, np.clip(eta, -3, 3)).astype(float)
    if case.is_real:
        notes.append(f"y*{unit:g}")
        y = unit * (real + choose_value(rng, 0, 0, 10, 1e4))
        y[(rng.random((n, 3)) < choose_value(rng, 0, 0.2)) & (kind != "real")] = np.nan
        return y[:, :2] if kind == "pair" else y[:, 0]
    if kind == "label":
        return (real[:, 0] > np.median(real[:, 0])).astype(float)
    if kind == "classes":
        return np.digitize(real[:, 0], np.quantile(real[:, 0], [0.3, 0.6])).astype(float)
    if kind == "successes":
        return rng.binomial(trials, special.expit(eta) * (shape != "flat")).astype(float)
    rate = choose_value(rng, 0.3, 3, 3, 300) * np.exp(np.clip(eta, -3, 3)) * (shape != "flat")
    return (np.round(rate) if shape == "exact" else rng.poisson(rate)).astype(float)


def generate_arguments(rng, name, p):
    chosen = {
        "n_draws": choose_value(rng, 2, 7, 20, 50),
        "n_chains": choose_value(rng, 1, 1, 1, 1, 2, 3),
    }
    chosen |= {"criteria": rng.random() < 0.8, "n_jobs": choose_value(rng, *[None] * 9, 2)}
    choices = CASES[name].argument_choices(p)
    chosen |= {argument: choose_value(rng, *values) for argument, values in choices.items()}
    chosen |= {column: p + k for k, column in enumerate(CASES[name].special_columns)}
    if name not in ("dlm", "sur") and "fit_intercept" in CASES[name].estimator._get_param_names():
        chosen["fit_intercept"] = rng.random() < 0.85
    return chosen


def generate_priors(rng, name, model):
    """Priors for columns and outcomes of about unit size."""
    coefs = [priors.Normal(0, 1), priors.Normal(0, 31.62)]
    if CASES[name].estimator in REGRESSIONS:
        coefs += [priors.Laplace(0, 1), priors.StudentT(3, 0, 1), priors.Horseshoe()]
    scales = priors.HalfNormal(1), priors.HalfCauchy(1), priors.GammaPrecision(0.001, 0.001)
    choices = dict.fromkeys(["sigma", "group_sd", "state_sd", "noise_sd"], scales)
    choices |= {"coef": coefs, "intercept": coefs[:2]}
    return {
        f"{key}_prior": choose_value(rng, *options)
        for key, options in choices.items()
        if f"{key}_prior" in vars(model) and rng.random() < 0.7
    }


def generate_case(seed):
    rng, name, notes = np.random.default_rng(seed), NAMES[seed % len(NAMES)], []
    kind, special_columns = CASES[name].outcome, CASES[name].special_columns
    n = choose_value(rng, 1, 2, 3, 5, 8, 9, 15, 16, 17, 24, 31, 32, 33, 40)
    p = choose_value(rng, 1, 1, 1, 2, 2, 3, 5) + 2 * (kind is None and rng.random() < 0.8)
    Z, X = generate_columns(rng, n, p, notes)
    extra = {
        "group": rng.integers(choose_value(rng, 1, 2, 4, 4, 9), size=n),
        "trials": rng.integers(1, choose_value(rng, 2, 6, 6, 500), n),
        "exposure": rng.uniform(0.5, 2, n) * 10.0 ** choose_value(rng, 0, 0, -6, 6),
    }
    eta = Z @ rng.normal(0, choose_value(rng, 0.1, 0.5, 0.5, 2), p)
    y = None if kind is None else generate_outcomes(rng, CASES[name], eta, extra["trials"], notes)
    model = build_small_model(name, random_state=seed, **generate_arguments(rng, name, p))
    if name == "custom" or rng.random() < 0.15:
        X, y = Z, y / max(np.nanmax(np.abs(y), initial=0), 1) if "y*" in notes[-1] else y
        model.set_params(**generate_priors(rng, name, model))
        if name == "custom":  # its prior on the noise is improper for an exact fit
            y = y + rng.normal(size=n)
    if name == "missing":
        X = np.where(rng.random(X.shape) < choose_value(rng, 0, 0.1, 0.3), np.nan, X)
    weights = None
    if name not in SERIES and rng.random() < 0.25:
        weights = np.append(1.0, rng.integers(0, 4, n - 1))
        notes.append("weights")
    case = GeneratedCase(
        name, model, np.column_stack([X, *(extra[x] for x in special_columns)]), y, weights, notes
    )
    if rng.random() < 0.2:
        corrupt_input(rng, case)
    else:
        container = choose_value(
            rng, np.asarray, np.asarray, np.asfortranarray, sparse.csr_array, pd.DataFrame
        )
        case.X = container(case.X)
    return case


def corrupt_input(rng, case):
    """Make one part of the input invalid."""
    row, part = rng.integers(len(case.X)), choose_value(rng, "X", "X", "y", "weights", "argument")
    invalid_value = choose_value(rng, np.inf, -np.inf, 1e200, "1,5", 1j, [1, 2])
    if part == "argument":
        case.expected_error = choose_value(
            rng, "n_draws", "n_chains", "n_jobs", "random_state", "criteria"
        )
        setattr(case.model, case.expected_error, choose_value(rng, "2", 2.5, np.nan, [1]))
    elif part == "weights" and case.name not in SERIES:
        case.weights, case.expected_error = np.ones(len(case.X), object), "`sample_weight`"
        case.weights[row] = choose_value(rng, invalid_value, -1, np.nan)
    elif part == "y" and case.y is not None:
        case.expected_error = "`y`"
        if rng.random() < 0.3:
            case.y = np.concatenate([case.y, case.y])
        else:
            case.y = case.y.astype(object)
            case.y.flat[row] = np.inf if is_classifier(case.model) else invalid_value
    else:
        case.X, case.expected_error = case.X.astype(object), "`X`"
        case.X[row, 0] = invalid_value
    case.notes.append(f"corrupted {part} {invalid_value!r}")


def run_case(case):
    """Return the case's status, or raise if it fails."""
    weights = {} if case.weights is None else {"sample_weight": case.weights}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("error")
        warnings.simplefilter("always", ConvergenceWarning)
        warnings.simplefilter("ignore", MisspecificationWarning)
        try:
            model = case.model.fit(case.X, case.y, **weights)
        except (ValueError, TypeError) as error:
            if case.expected_error and case.expected_error in str(error):
                return "invalid"
            if any(cause in str(error) for cause in REJECTION_CAUSES):
                return "invalid" if case.expected_error else "rejected"
            raise
        assert not case.expected_error, "invalid input was accepted"
        for name, draws in model.posterior_.items():
            assert np.isfinite(draws).all(), f"{name} is not finite"
        assert not model.criteria or not np.isnan([model.waic_, model.dic_]).any(), "NaN criteria"
        rows = case.X.to_numpy() if isinstance(case.X, pd.DataFrame) else case.X
        assert not np.isnan(compute_point_predictions(model, rows[:1])).any(), "NaN prediction"
        if model.random_state % 5 == 0 and not is_classifier(model):
            assert not np.isnan(model.predict_interval(rows[:1])).any(), "NaN interval"
    return "warned" if caught else "fitted"


class FitTimeout(BaseException):
    """Like Ctrl-C, it passes through `except Exception`."""


def raise_timeout(*_):
    raise FitTimeout


def main(*seeds):
    counts = Counter()
    signal.signal(signal.SIGPROF, raise_timeout)
    for seed in range(*seeds):
        case, start = generate_case(seed), time.process_time()
        try:
            signal.setitimer(signal.ITIMER_PROF, TIMEOUT_SECONDS, 0.1)
            try:
                status = run_case(case)
            finally:
                signal.setitimer(signal.ITIMER_PROF, 0)
        except FitTimeout:
            status = "timeout"
        except Exception as error:
            status, frame = "FAILED", traceback.extract_tb(error.__traceback__)[-1]
            case.notes.append(f"<{error!r:.200} at {frame.filename}:{frame.lineno}>")
        counts[status] += 1
        seconds = time.process_time() - start
        print(seed, status, f"{seconds:.3f}", *str(case).split(), flush=True)
    print(dict(counts))
    return counts["FAILED"] > 0


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
