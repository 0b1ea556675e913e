"""Time a Poisson model on a simulated map, whose regions are the Voronoi cells of random points.

python benchmarks/spatial.py 3000 30000
"""

import sys
import time

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.spatial import Delaunay

from bayesreg import BayesianPoisson
from bayesreg.terms import SpatialEffect


def time_fit(region_count: int) -> None:
    rng = np.random.default_rng(0)
    points = rng.random((region_count, 2))
    (starts, neighbours), (east, north) = Delaunay(points).vertex_neighbor_vertices, points.T
    adjacency = sparse.csr_array((np.ones(len(neighbours)), neighbours, starts))
    field = np.sin(6 * east) * np.cos(5 * north) + 0.4 * np.sin(25 * east + 20 * north)
    x, expected = rng.normal(size=region_count), rng.lognormal(2, 1, region_count)
    X = pd.DataFrame({"x": x, "region": range(region_count), "expected": expected})
    y = rng.poisson(expected * np.exp(0.4 * field + 0.1 * rng.normal(size=region_count) + 0.2 * x))
    terms = [SpatialEffect("region", adjacency)]
    model = BayesianPoisson(terms=terms, exposure="expected", random_state=0, n_jobs=1)
    start = time.process_time()
    model.fit(X, y)
    print(f"{region_count:,} regions: {time.process_time() - start:.1f} CPU s", model.sampler_info_)


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        time_fit(int(argument))
