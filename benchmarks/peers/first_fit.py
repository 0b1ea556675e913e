"""The time of a first fit with default settings, and Bambi's, including compilation."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import launch
import pandas as pd
import workloads

# Each runs in a new process and prints its seconds. Importing and reading are not timed.
SCRIPT_TEMPLATE = """
import sys, time
import pandas as pd
import {}
data = pd.read_csv(sys.argv[1])
start = time.perf_counter()
{}
print(time.perf_counter() - start)
"""
MODELS = {
    "linear": ("BayesianLinearRegression()", "gaussian"),
    "logit": ("BayesianLogit()", "bernoulli"),
    "multilevel": ("MultilevelNormal(group='x3')", "gaussian"),
}


def time_fit(python: str, module: str, fit: str, csv_path: Path) -> float:
    """Compiled code is cached beside ``csv_path``, so only a first run compiles everything."""
    caches = {
        "PYTENSOR_FLAGS": f"base_compiledir={csv_path.parent}",
        "NUMBA_CACHE_DIR": str(csv_path.parent),
    }
    command = [python, "-P", "-c", SCRIPT_TEMPLATE.format(module, fit), csv_path]
    process = subprocess.run(command, env=os.environ | caches, capture_output=True, check=True)
    return float(process.stdout.split()[-1])


def main() -> None:
    for name, (estimator, family) in MODELS.items():
        workload = workloads.build_workload(name, 0)
        data = pd.DataFrame(workload.X).add_prefix("x")
        terms = " + ".join(data.columns)
        if name == "multilevel":
            data, terms = data.astype({"x3": int}), terms.replace("x3", "(1|x3)")
        bayesreg_call = f"bayesreg.{estimator}.fit(data.drop(columns='y'), data['y'])"
        bambi_call = f"bambi.Model('y ~ {terms}', data, family='{family}').fit()"
        with tempfile.TemporaryDirectory() as directory:
            data.assign(y=workload.y).to_csv(csv_path := Path(directory, "data.csv"), index=False)
            first, cached = (
                time_fit(launch.PYTHON, "bambi", bambi_call, csv_path) for _ in range(2)
            )
            seconds = time_fit(sys.executable, "bayesreg", bayesreg_call, csv_path)
        print(
            f"{name}: bayesreg {seconds:.3f} s; Bambi {first:.1f} s, then {cached:.1f} s",
            flush=True,
        )


if __name__ == "__main__":
    main()
