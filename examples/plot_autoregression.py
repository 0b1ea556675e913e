"""
AR(1)
=====

A simulated random walk has run for 100 periods. Where will it be in the next? The model assumes no
stationarity, so it can find a coefficient of 1.
"""

import matplotlib.pyplot as plt
import numpy as np

from bayesreg import AutoRegressor, plot

y = np.random.default_rng(3).normal(size=100).cumsum()

model = AutoRegressor(lags=1, random_state=0).fit(y)
print(model.summary())

# %%
# The point forecast is near the last value. Further ahead, the intervals widen with future shocks
# and with the uncertainty about the coefficient.

lower, upper = model.predict_interval(1)[0]
print(f"Last {y[-1]:.2f}; next {model.forecast(1)[0]:.2f}, 95% interval {lower:.2f} to {upper:.2f}")
plot.ForecastDisplay.from_estimator(model, 15, history=y)
plt.show()
