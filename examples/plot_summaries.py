"""
Posterior summaries
===================

How far does a car of the 1920s need to stop? One fit answers many questions.
"""

import matplotlib.pyplot as plt
import pandas as pd

from bayesreg import BayesianLinearRegression, datasets, plot

cars = datasets.load_cars()
X, y = cars[["speed"]], cars["dist"]

model = BayesianLinearRegression(random_state=0).fit(X, y)
print(model.summary())

# %%
# The posterior of sigma is skewed, so its mode, median and mean differ, and its shortest interval
# lies below the equal-tailed one.

posterior = model.posterior_
for estimate in (posterior.mode, posterior.median, posterior.mean):
    print(f"{estimate.__name__}: {estimate('sigma'):.1f}")
for method in ("hpd", "equal_tailed"):
    print(f"{method}: {model.credible_interval('sigma', method=method).iloc[0].round(1).tolist()}")

plot.DensityDisplay.from_estimator(model)

# %%
# Does each mile per hour add more than 3.5 feet? And at 20 miles per hour, will a car need more
# than 80 feet?

print(posterior.probability(lambda p: p["coef[speed]"] > 3.5))
print(model.predict_exceedance(pd.DataFrame({"speed": [20]}), 80).round(2))

# %%
# The inner band covers the whole line with probability 0.95. The outer one is for a new car.

plot.CurveDisplay.from_estimator(model, X, y, method="simultaneous")
plt.show()
