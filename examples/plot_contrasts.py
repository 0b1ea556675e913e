"""
Contrasts in a block design: fertilisers for peas
=================================================

Each of 24 plots in six blocks got some of nitrogen (N), phosphate (P) and potassium (K). Which
combinations of nitrogen and potassium differ in their yield? The data are from Venables and Ripley
(2002).
"""

import matplotlib.pyplot as plt

from bayesreg import BayesianLinearRegression, datasets, inspection, plot

peas = datasets.load_npk()
model = BayesianLinearRegression(formula="yield ~ N * K + P + (1 | block)", random_state=0)
print(model.fit(peas).summary())
plot.CurveDisplay.from_estimator(model, peas, column="N", by="K")
plt.show()

# %%
# Four treatments give six pairs, in which ``1:0`` is nitrogen without potassium. Simultaneous
# intervals cover all six differences at once, as Tukey's do.

pairs = inspection.contrasts(model, peas, ["N", "K"])
print(pairs.summary(method="simultaneous"))

# %%
# Nitrogen alone gives the highest yield. The plot's intervals are for one pair at a time.

plot.IntervalDisplay.from_estimator(pairs, sort=True)
plt.show()
