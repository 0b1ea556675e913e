"""
Laplace regression
==================

One outcome in twenty was recorded 30 too high. Laplace errors model the median, which such outliers
barely move. If the noise is skewed or unequal, use :class:`~bayesreg.BayesianQuantileRegressor`,
whose intervals keep their level.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from bayesreg import BayesianLinearRegression, LaplaceRegressor

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(10_000, 4)), columns=["a", "b", "c", "d"])
y = 1 + X @ [2.0, -1.0, 0.5, 0.0] + rng.laplace(size=len(X))
y += 30 * (rng.random(len(X)) < 0.05)

model = LaplaceRegressor(random_state=0).fit(X, y)
print(model.summary())

# %%
# The true intercept is 1 and the first coefficient is 2 (dashed). Normal errors put the intercept
# about 1.5 too high, and widen the coefficient's posterior.

normal = BayesianLinearRegression(random_state=0).fit(X, y)
print(f"Intercept: Laplace {model.intercept_:.2f}, normal {normal.intercept_:.2f}")

figure, axes = plt.subplots(1, 2, figsize=(8, 3), layout="constrained")
for ax, name, value in zip(axes, ["intercept", "coef[a]"], [1, 2], strict=True):
    for label, fitted in {"Laplace": model, "normal": normal}.items():
        ax.hist(fitted.posterior_[name].ravel(), 40, density=True, alpha=0.7, label=label)
    ax.axvline(value, color="black", linestyle="--")
    ax.set(xlabel=name, yticks=[])
axes[0].legend(title="errors")
plt.show()
