"""
Binary logit
============

Which nutrients put a snack over 137 calories? With 39 snacks the classes nearly separate, and the
default prior keeps the coefficients finite.
"""

import matplotlib.pyplot as plt

from bayesreg import BayesianLogit, datasets, plot

snacks = datasets.load_demonsnacks()
X = snacks[["Total.Fat", "Total.Carbohydrate", "Dietary.Fiber", "Protein"]]
y = snacks["Calories"] > 137

model = BayesianLogit(random_state=0).fit(X, y)
print(model.summary())

# %%
# Log odds are hard to read. A marginal effect is what one more gram adds to the probability,
# averaged over the snacks. Carbohydrate and protein have clear effects; the others are uncertain.

effects = model.marginal_effects(X)
print(effects)
plot.IntervalDisplay.from_estimator(effects, sort=True)
plt.show()
