"""
Zero-inflated Poisson
=====================

Of 1,000 simulated visitors to a lake, some never fish, and the others catch a Poisson number, which
can be zero too. Other columns drive each part.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from bayesreg import BayesianPoisson, ZIPRegressor, plot

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(1000, 4)), columns=["hours", "skill", "children", "rain"])
fishes = rng.logistic(size=len(X)) > -0.5 + X["children"] + 0.5 * X["rain"]
y = fishes * rng.poisson(np.exp(1 + 0.5 * X["hours"] + 0.3 * X["skill"]))

model = ZIPRegressor(
    count_features=["hours", "skill"], zero_features=["children", "rain"], random_state=0
).fit(X, y)
print(model.summary())

# %%
# Most zeros are from visitors who never fished. A Poisson model can't generate that many zeros.

print(f"Caught nothing: {np.mean(y == 0):.0%}")
print(f"Never fished: {model.predict_structural_zero(X).mean():.0%}")


def compute_zero_fraction(catch: np.ndarray) -> float:
    return np.mean(catch == 0)


models = {"Poisson": BayesianPoisson(random_state=0).fit(X, y), "zero-inflated": model}
figure, axes = plt.subplots(1, 2, figsize=(8, 3), sharex=True, layout="constrained")
for ax, (title, fitted) in zip(axes, models.items(), strict=True):
    plot.PredictiveCheckDisplay.from_estimator(fitted, X, y, statistic=compute_zero_fraction, ax=ax)
    ax.set_xlabel(f"fraction of zeros: {title}")
plt.show()
