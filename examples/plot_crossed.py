"""
Crossed groups: penicillin samples on plates
============================================

Six samples of penicillin were each tried on the same 24 plates. How much of the variation in the
zone of inhibition is due to the samples, how much to the plates, and how much is noise?
"""

import matplotlib.pyplot as plt
import pandas as pd

from bayesreg import BayesianLinearRegression, datasets
from bayesreg.plot import GroupEffectsDisplay
from bayesreg.terms import GroupEffect

assay = datasets.load_penicillin()
X, y = assay[["plate", "sample"]], assay["diameter"]

terms = [GroupEffect("plate"), GroupEffect("sample")]
model = BayesianLinearRegression(terms=terms, random_state=0).fit(X, y)
print(model.summary())

# %%
# The samples differ most. With only six of them, though, their sd is uncertain.

figure, axes = plt.subplots(1, 2, figsize=(9, 6), layout="constrained")
for name, ax in zip(["sample", "plate"], axes, strict=True):
    GroupEffectsDisplay.from_estimator(model, name, ax=ax)
plt.show()

# %%
# Each factor is seen or unseen on its own, and each unseen one widens the interval.

new = pd.DataFrame({"plate": ["a", "new", "a", "new"], "sample": ["A", "A", "new", "new"]})
new[["lower", "upper"]] = model.predict_interval(new).round(1)
print(new)
