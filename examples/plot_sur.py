"""
Seemingly unrelated regressions
===============================

General Electric and Westinghouse each invest according to their own market value and capital. Do
the same shocks hit both?
"""

import matplotlib.pyplot as plt
import numpy as np

from bayesreg import SUR, datasets, plot

firms = datasets.load_grunfeld()
X = firms[["value_ge", "capital_ge", "value_wh", "capital_wh"]]
y = firms[["invest_ge", "invest_wh"]]

equations = {"invest_ge": ["value_ge", "capital_ge"], "invest_wh": ["value_wh", "capital_wh"]}
model = SUR(equations=equations, random_state=0).fit(X, y)
print(model.summary())

# %%
# They do: the errors are strongly correlated, which is what fitting the equations together uses.

posterior = model.posterior_.derive(
    "correlation",
    lambda p: p["cov"][..., 0, 1] / np.sqrt(p["cov"][..., 0, 0] * p["cov"][..., 1, 1]),
)
print(posterior.credible_interval("correlation").round(2))
plot.DensityDisplay.from_estimator(posterior, "correlation")
plt.show()
