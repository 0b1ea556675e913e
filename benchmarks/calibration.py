"""Simulation-based calibration (Talts et al., 2018; Modrák et al., 2023).

    python benchmarks/calibration.py [--replications 1000] [--fresh] [substring of a name ...]

Draw parameters from the prior and data given them, and fit. If the posterior is right, the rank of
the true value among the draws is uniform. Results are saved in batches, so a run can be stopped and
resumed; after a change to a sampler, pass --fresh. The exit status is 1 if any scenario fails.
"""

import argparse
import json
import sys
import time
import warnings
import zlib
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
from calibration_models import Case, Draws
from calibration_scenarios import SCENARIOS
from numpy import ndarray
from numpy.random import Generator
from scipy import special, stats

from bayesreg import MisspecificationWarning

ROOT = Path(__file__).resolve().parents[1]
FAMILY_WISE_LEVEL = 0.01
THINNING = 20  # leaves 200 nearly independent draws
TAIL_PROBABILITY = 0.005  # per tail: about the probability of exceeding all 200 draws
LEGENDRE_DEGREE = 4
REPLICATIONS_PER_SAVE = 100

Record = dict[str, Any]


def _select_quantities(case: Case, draws: Draws) -> Draws:
    """Each parameter and derived quantity; of an array, its first, second and last entries."""
    result = {}
    for name, values in (draws | case.compute_derived(draws)).items():
        flat = values.reshape(len(values), -1)
        if name not in case.unidentified and flat.size:
            for j in sorted({0, min(1, flat.shape[1] - 1), flat.shape[1] - 1}):
                result[name if values.ndim == 1 else f"{name}[{j}]"] = flat[:, j]
    return result


def _compute_rank(rng: Generator, values: ndarray) -> float:
    """Return the rank of ``values[0]``, scaled to be uniform on (0, 1), with random tie-breaks."""
    if np.isnan(values).any():
        raise ValueError("A quantity to be ranked is NaN.")
    tied = np.isclose(values, values[0], rtol=1e-13, atol=0)
    return float((np.sum((values < values[0]) & ~tied) + rng.random() * tied.sum()) / len(values))


def run_replication(name: str, index: int, seed: int = 0) -> Record:
    """Simulate and fit once with default sampler settings. Fits that warn are included."""
    scenario = SCENARIOS[name]
    rng = np.random.default_rng([zlib.crc32(name.encode()), index, seed])
    while not (case := scenario.simulate(rng)).is_usable:
        pass
    start = time.process_time()
    with ExitStack() as stack:
        caught = stack.enter_context(warnings.catch_warnings(record=True))
        warnings.simplefilter("always")
        warnings.simplefilter("ignore", MisspecificationWarning)
        for target, value in scenario.patches.items():
            stack.enter_context(mock.patch(target, value))
        case.model.random_state, case.model.criteria, case.model.verbose = rng, False, False
        model = case.model.fit(*case.data, **case.fit_arguments)
    draws = {
        key: np.concatenate([[truth], model.posterior_.stacked(key)[THINNING - 1 :: THINNING]])
        for key, truth in case.truth.items()
    }
    suffix = ", likelihood bound" * ("full_evaluations" in model.sampler_info_)
    return {
        "ranks": {
            key: _compute_rank(rng, values)
            for key, values in _select_quantities(case, draws).items()
        },
        "route": model.sampler_info_["route"] + suffix,
        "warned": bool(caught),
        "seconds": time.process_time() - start,
    }


def collect_ranks(records: list[Record]) -> Draws:
    return {key: np.array([each["ranks"][key] for each in records]) for key in records[0]["ranks"]}


def compute_p_values(records: list[Record]) -> dict[str, float]:
    """Return the p-values of two uniformity tests for each quantity.

    Neyman's smooth test detects an error in location, scale or skewness. The count of extreme ranks
    detects a region that the sampler misses.
    """
    result, degrees = {}, np.arange(1, LEGENDRE_DEGREE + 1)
    for key, ranks in collect_ranks(records).items():
        means = special.eval_legendre(degrees[:, None], 2 * ranks - 1).mean(axis=1)
        result[key] = stats.chi2.sf(len(ranks) * (2 * degrees + 1) @ means**2, LEGENDRE_DEGREE)
        extreme = np.sum(np.minimum(ranks, 1 - ranks) < TAIL_PROBABILITY)
        result[f"{key}, tails"] = stats.binom.sf(extreme - 1, len(ranks), 2 * TAIL_PROBABILITY)
    return result


def draw_figure(results: dict[str, list[Record]], path: Path) -> None:
    """Plot each quantity's empirical cdf of ranks, minus the uniform cdf."""
    from matplotlib.figure import Figure
    from PIL import Image

    n_rows, grid = -(-len(results) // 6), np.linspace(0, 1, 51)
    figure = Figure(figsize=(10, 0.95 * n_rows), layout="constrained")
    axes = figure.subplots(n_rows, 6, squeeze=False).ravel()
    count = sum(len(records[0]["ranks"]) for records in results.values())
    limit = stats.kstwobign.isf(FAMILY_WISE_LEVEL / count)
    for ax, (name, records) in zip(axes, results.items(), strict=False):
        ax.axhspan(-limit, limit, color="0.92")
        for key, ranks in collect_ranks(records).items():
            deviation = np.sqrt(len(ranks)) * (np.mean(ranks[:, None] <= grid, axis=0) - grid)
            joint = key == "log_likelihood"
            ax.plot(grid, deviation, color="C1" if joint else "C0", linewidth=0.7, zorder=2 + joint)
        ax.set(xlim=(0, 1), ylim=(-1.2 * limit, 1.2 * limit))
        ax.text(0.01, -0.95 * limit, len(records), fontsize=7, color="0.4")
        ax.set_title(name, fontsize=8, pad=0)
    for ax in axes:
        ax.set_axis_off()
    path.parent.mkdir(exist_ok=True)
    figure.savefig(path, dpi=80)
    Image.open(path).convert("RGB").quantize(32, Image.Quantize.MAXCOVERAGE).save(
        path
    )  # 32 colours


def print_report(results: dict[str, list[Record]]) -> bool:
    """Print a line for each scenario, and return whether all pass."""
    tests = {name: compute_p_values(records) for name, records in results.items()}
    threshold = FAMILY_WISE_LEVEL / sum(map(len, tests.values()))
    print(f"{'scenario':27} {'fits':>5} {'warned':>6} {'CPU s':>6} {'min p':>8}  test; samplers")
    for name, records in results.items():
        worst = min(tests[name], key=tests[name].__getitem__)
        warned, seconds = (sum(each[key] for each in records) for key in ("warned", "seconds"))
        samplers = ", ".join(f"{n} {r}" for r, n in Counter(x["route"] for x in records).items())
        print(
            f"{name:27} {len(records):5} {warned:6} {seconds:6.1f} {tests[name][worst]:8.1e}  "
            f"{worst}; {samplers}{'  FAILED' * bool(tests[name][worst] < threshold)}"
        )
    all_records = [each for records in results.values() for each in records]
    print(f"{len(all_records):,} fits, of which {sum(x['warned'] for x in all_records)} warned.")
    print(f"Samplers: {dict(Counter(each['route'] for each in all_records))}")
    print(f"{sum(map(len, tests.values()))} tests; one fails below p = {threshold:.1e}.")
    return all(min(each.values()) >= threshold for each in tests.values())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="run only the scenarios that contain one")
    parser.add_argument("--replications", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--fresh", action="store_true", help="discard the saved results")
    parser.add_argument("--saved", type=Path, default=ROOT / "build" / "calibration")
    arguments = parser.parse_args()
    arguments.saved.mkdir(parents=True, exist_ok=True)
    results = {}
    for name in SCENARIOS:
        if arguments.names and not any(substring in name for substring in arguments.names):
            continue
        path = arguments.saved / f"{name} {arguments.seed}.json"
        records = json.loads(path.read_text()) if path.exists() and not arguments.fresh else []
        while (record_count := len(records)) < arguments.replications:
            indices = range(
                record_count, min(record_count + REPLICATIONS_PER_SAVE, arguments.replications)
            )
            records += [run_replication(name, index, arguments.seed) for index in indices]
            path.write_text(json.dumps(records))
        results[name] = records  # all saved records, which may exceed --replications
    if not arguments.names:
        draw_figure(results, ROOT / "doc" / "images" / "calibration.png")
    return 0 if print_report(results) else 1


if __name__ == "__main__":
    sys.exit(main())
