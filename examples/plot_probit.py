"""
Binomial probit
===============

Ten doses were each given to 100 subjects. What dose kills half?
"""

import matplotlib.pyplot as plt

from bayesreg import ProbitBinomial, datasets, plot

doses = datasets.load_doses()
X, y = doses[["dose", "exposed"]], doses["deaths"]

model = ProbitBinomial(trials="exposed", random_state=0).fit(X, y)
print(model.summary())

# %%
# The median lethal dose is where the linear predictor is zero. Each draw gives one value of it.

posterior = model.posterior_.derive("ld50", lambda p: -p["intercept"] / p["coef[dose]"])
lower, upper = posterior.credible_interval("ld50").iloc[0]
print(f"LD50 {posterior.median('ld50'):.2f}, 95% interval {lower:.2f} to {upper:.2f}")

display = plot.CurveDisplay.from_estimator(model, X, y)
display.ax_.plot([lower, upper], [0.5, 0.5], color="C1", linewidth=3)
plt.show()
