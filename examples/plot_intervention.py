"""
The effect of an intervention
=============================

A simulated shop starts a campaign on 1 May, which adds 8 sales a day. Another shop, with no
campaign, shares its market. A fit to the days before May forecasts what the first would have sold.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from bayesreg import AutoRegressor, plot

rng = np.random.default_rng(1)
days = pd.date_range("2025-01-01", "2025-05-31", name="day")
market = 100 + rng.normal(0, 1.5, len(days)).cumsum() + 10 * (days.day_of_week >= 5)
X = pd.DataFrame({"other shop": rng.normal(market, 1)}, days)
sales = pd.Series(rng.normal(1.2 * market, 3) + 8 * (days >= "2025-05-01"), days, name="sales")
before, after = slice("2025-04-30"), slice("2025-05-01", None)

model = AutoRegressor(lags=[1, 7], random_state=0).fit(X.loc[before], sales.loc[before])

# %%
# The estimate is only as good as the forecast, so check the fit first. The one-step residuals look
# independent and normal.

plot.OneStepResidualDisplay.from_estimator(model, X.loc[before], sales.loc[before], max_lag=14)
plt.show()

# %%
# The total over May is 31 * 8 = 248. Its interval comes from whole forecast paths, so it accounts
# for errors that persist from day to day.

result = model.estimate_intervention(X.loc[after], sales.loc[after])
print(result.summary("total_effect")[["median", "lower", "upper"]])
plot.InterventionDisplay.from_estimator(
    model, X.loc[after], sales.loc[after], history=sales.loc[before]
)
plt.show()
