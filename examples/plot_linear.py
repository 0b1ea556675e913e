"""
Linear regression
=================

How well do 10,000 rows determine four coefficients? The data are simulated, so we know the truth.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from bayesreg import BayesianLinearRegression, plot

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(10_000, 4)), columns=["a", "b", "c", "d"])
truth = np.array([2.0, -1.0, 0.5, 0.0])
y = 1 + X @ truth + rng.normal(0, 2, len(X))

model = BayesianLinearRegression(random_state=0).fit(X, y)
print(model.summary())

# %%
# Each coefficient is known to about 0.04 either way. The shaded regions hold 95% of the posterior,
# and the dashed lines are the true values.

figure, axes = plt.subplots(2, 2, figsize=(7, 4.5), layout="constrained")
for ax, column, value in zip(axes.flat, X, truth, strict=True):
    plot.DensityDisplay.from_estimator(model, f"coef[{column}]", ax=ax)
    ax.axvline(value, color="black", linestyle="--")
plt.show()
