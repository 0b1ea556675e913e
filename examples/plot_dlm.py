"""
Dynamic linear models
=====================

The effect of advertising on sales drifts over 20 simulated periods. We fit the first 14, and
forecast the other six from their advertising.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from bayesreg import DLM, plot

rng = np.random.default_rng(0)
advertising = pd.DataFrame({"advertising": rng.uniform(1, 5, 20)})
slope = 2 + rng.normal(0, 0.3, 20).cumsum()
sales = (10 + slope * advertising["advertising"] + rng.normal(0, 0.5, 20)).rename("sales")
X, y = advertising[:14], sales[:14]

model = DLM(random_state=0).fit(X, y)
print(model.summary())

# %%
# The slope keeps drifting, so a forecast is most uncertain where advertising is high.

lower, upper = model.predict_interval(advertising[14:]).T
forecast = {"forecast": model.predict(advertising[14:]), "lower": lower, "upper": upper}
print(pd.DataFrame({"sales": sales[14:], **forecast}).round(1))

figure, (top, bottom) = plt.subplots(2, figsize=(7, 5.5), sharex=True, layout="constrained")
plot.PathDisplay.from_estimator(model, "coef", ax=top)
top.plot(slope, "k--", label="true slope")
top.legend()
top.label_outer()
plot.ForecastDisplay.from_estimator(model, advertising[14:], sales[14:], history=y, ax=bottom)

# %%
# A daily series has a weekly and a yearly season, and the data select each one's harmonics.

days = pd.date_range("2022-01-01", periods=900)
yearly = 25 * np.exp(np.cos(2 * np.pi * (days.day_of_year - 200) / 365.25))
level = 200 + rng.normal(0, 0.5, 900).cumsum()
visits = pd.Series(rng.normal(level + yearly - 20 * (days.day_of_week > 4), 4), days, name="visits")

model = DLM(seasonal=[7, 365.25], random_state=0).fit(visits[:-90])
print(model.harmonics_)
plot.PathDisplay.from_estimator(model)
plot.ForecastDisplay.from_estimator(model, 90, visits[-90:], history=visits[-180:-90])
plt.show()
