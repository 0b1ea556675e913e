"""
A fit on a Dask cluster
=======================

Does a discount make a sale likelier? The 400,000 simulated visits are made in partitions on the
workers, and stay there. Your own would come from ``dask.dataframe.read_parquet``.
"""

import dask.dataframe as dd
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from dask.distributed import Client

from bayesreg import BayesianLogit, plot

COLUMNS = ["discount", "delivery_days", "rating"]


def simulate_visits(day: int) -> pd.DataFrame:
    rng = np.random.default_rng(day)
    visits = pd.DataFrame(rng.uniform([0, 1, 1], [30, 7, 5], (50_000, 3)), columns=COLUMNS)
    return visits.assign(sold=rng.logistic(-2 + visits @ [0.03, -0.1, 0.2]) > 0)


# This cluster runs on local threads. Client(address) connects to a remote one.
client = Client(processes=False, protocol="tcp://", host="127.0.0.1", dashboard_address=None)
visits = dd.from_map(simulate_visits, range(8))

model = BayesianLogit(random_state=0).fit(visits[COLUMNS], visits["sold"])
print(model.summary())
print(model.sampler_info_["passes"], "passes over the data")

# %%
# Predictions are lazy Dask frames, so only their sum comes back. Five more points of discount on
# every visit would bring about 12% more sales.

baseline = model.predict_proba(visits[COLUMNS])[:, 1].sum()
discounted = model.predict_proba(visits[COLUMNS].assign(discount=visits["discount"] + 5))[
    :, 1
].sum()
print(f"{(discounted / baseline - 1).compute():.1%} more sales")
client.close()

# %%
# The fitted model holds no rows and needs no cluster.

plot.CurveDisplay.from_estimator(model, simulate_visits(8)[COLUMNS], column="discount")
plt.show()
