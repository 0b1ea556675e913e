"""
Missing values in X and in y
============================

In 1,000 simulated rows, 5% of the outcomes and 5% of one column are missing. The model integrates
over them, so no row has to be dropped or imputed first.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from bayesreg import MissingDataRegressor

rng = np.random.default_rng(1)
values = rng.multivariate_normal(np.zeros(4), 0.5 + 0.5 * np.eye(4), 1000)
complete = pd.DataFrame(values, columns=["a", "b", "c", "d"])
y = 1 + complete @ [2.0, -1.0, 0.5, 0.0] + rng.normal(size=1000)

missing = rng.random(1000) < 0.05
X = complete.assign(a=complete["a"].mask(missing))
y = y.mask(rng.random(1000) < 0.05)

model = MissingDataRegressor(random_state=0).fit(X, y)
print(model.summary())

# %%
# The coefficients are near the true 2, -1, 0.5 and 0. Multiple imputations show what the rest of
# each row says about its missing value.

imputed = np.asarray(model.impute(X, y, n_imputations=200))[:, missing, 0]
lower, upper = np.quantile(imputed, [0.05, 0.95], axis=0)
truth = complete["a"][missing]
print(
    f"{truth.between(lower, upper).sum()} of {missing.sum()} true values are in the 90% intervals"
)

figure, ax = plt.subplots(layout="constrained")
ax.vlines(truth, lower, upper, alpha=0.4)
ax.plot(truth, imputed.mean(axis=0), ".")
ax.axline((0, 0), slope=1, color="black", linestyle="--")
ax.set(xlabel="the true value", ylabel="its imputations: mean and 90% interval")
plt.show()
