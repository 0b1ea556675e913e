"""
Poisson regression
==================

What multiplies the number of visits to a clinic? There are 10,000 simulated patients and four
standardised columns.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from bayesreg import BayesianPoisson, plot

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(10_000, 4)), columns=["age", "distance", "income", "height"])
y = rng.poisson(np.exp(0.5 + X @ [0.4, -0.3, 0.1, 0.0]))

model = BayesianPoisson(random_state=0).fit(X, y)
print(model.summary())

# %%
# The coefficients are logs of rate ratios. ``derive`` transforms the whole posterior to the
# ratios: one sd of age multiplies the visits by 1.5.

ratio = model.posterior_.derive("age_ratio", lambda p: np.exp(p["coef[age]"]))
print(ratio.credible_interval("age_ratio").round(2))

plot.CurveDisplay.from_estimator(model, X, column="age").ax_.set_ylabel("visits")
plt.show()
