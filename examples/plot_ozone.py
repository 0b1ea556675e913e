"""
A smooth surface: ozone in New York
===================================

Ozone is positive, and varies more where it is high, so it gets a gamma likelihood. A tensor spline
lets wind and temperature interact in any smooth way. The data, of 1973, are from the New York State
Department of Conservation and the National Weather Service.
"""

import matplotlib.pyplot as plt

from bayesreg import BayesianGamma, datasets, inspection, plot

days = datasets.load_airquality()
model = BayesianGamma(formula="Ozone ~ te(Wind, Temp)", random_state=0).fit(days)
print(model.summary())

# %%
# On the left is the surface, on the log scale: hot, calm days have the most ozone. On the right are
# two slices through it, in parts per billion. Their bands widen where there were no such days.

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
plot.PartialEffectDisplay.from_estimator(model, days, ax=left)
winds = {"Wind": [6, 12]}
plot.CurveDisplay.from_estimator(model, days, column="Temp", by="Wind", values=winds, ax=right)
plt.show()

# %%
# By what factor does that stronger wind change the ozone, on a mild day and on a hot one?

values = winds | {"Temp": [75, 85]}
print(inspection.contrasts(model, days, "Wind", by="Temp", kind="ratio", values=values))
