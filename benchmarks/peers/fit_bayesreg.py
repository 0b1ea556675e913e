"""Times the whole of bayesreg's `fit`, in a process of its own like the peers."""

import sys
from pathlib import Path
from time import process_time

import numpy as np
import workloads
from adapters import exchange

import bayesreg
import bayesreg.priors

MAX_REPEATS = 5  # the fastest is reported
TIME_LIMIT_SECONDS = 2.0  # no repeat starts after this


def main(directory: Path) -> None:
    job, _ = exchange.read(directory / "job")
    workload = workloads.build_workload(job["workload"], job["seed"])
    priors = {
        name: getattr(bayesreg.priors, p.kind)(*p.args) for name, p in workload.priors.items()
    }
    data = (workload.X,) if workload.y is None else (workload.X, workload.y)
    criteria = job["options"]["criteria"]
    times: list[float] = []
    while len(times) < MAX_REPEATS and sum(times) < TIME_LIMIT_SECONDS:
        model = getattr(bayesreg, workload.estimator)(
            **priors, **workload.arguments, criteria=criteria, n_jobs=1, random_state=job["seed"]
        )
        start = process_time()
        model.fit(*data, **workload.fit_arguments)
        # Read the results in the timed section, so that deferred work is included.
        draws = {name: np.asarray(model.posterior_[name]) for name in model.posterior_}
        if criteria:
            _ = model.dic_, model.waic_
        times.append(process_time() - start)
    exchange.write(directory / "result", {"seconds": min(times), "compile_seconds": 0.0}, draws)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
