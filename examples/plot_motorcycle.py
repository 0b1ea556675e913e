"""
A curve with varying noise: a motorcycle crash
==============================================

A helmet's acceleration is nearly constant before the impact, and erratic after it. One smooth
follows the mean, and another the log of sigma.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from bayesreg import BayesianLinearRegression, compare, datasets
from bayesreg.plot import PartialEffectDisplay

crash = datasets.load_mcycle()
formulas = {
    "constant noise": "accel ~ s(times)",
    "varying noise": ["accel ~ s(times)", "sigma ~ s(times)"],
}
models = {
    name: BayesianLinearRegression(formula=formula, random_state=0).fit(crash)
    for name, formula in formulas.items()
}
print(compare(models))

# %%
# The centile curves of the second model follow the spread of the data.

grid = pd.DataFrame({"times": np.linspace(crash.times.min(), crash.times.max(), 200)})
figure, axes = plt.subplots(1, 2, figsize=(9, 3.6), sharey=True, layout="constrained")
for ax, (name, model) in zip(axes, models.items(), strict=True):
    lower, median, upper = model.predict_quantiles(grid, [0.05, 0.5, 0.95]).T
    ax.fill_between(grid.times, lower, upper, alpha=0.2, linewidth=0, label="5% to 95%")
    ax.plot(grid.times, median, label="median")
    ax.scatter(crash.times, crash.accel, s=6, color="0.15")
    ax.set(title=name, xlabel="milliseconds")
axes[0].set_ylabel("acceleration in g")
axes[0].legend(frameon=False)
plt.show()

# %%
# Each smooth on its own. The second is on the scale of log sigma.

print(models["varying noise"].summary())
PartialEffectDisplay.from_estimator(models["varying noise"], crash)
plt.show()
