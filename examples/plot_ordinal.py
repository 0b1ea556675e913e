"""
Ordinal ratings
===============

Nine judges rated the bitterness of eight wines from 1 to 5. The grapes were crushed cold or warm,
with or without contact between juice and skins. Judges use the scale differently, so each gets an
effect.
"""

import matplotlib.pyplot as plt
import numpy as np

from bayesreg import OrdinalLogit
from bayesreg.datasets import load_wine_ratings
from bayesreg.plot import PredictiveCheckDisplay
from bayesreg.terms import GroupEffect

wine = load_wine_ratings()
X, y = wine[["temp", "contact", "judge"]], wine.rating
model = OrdinalLogit(terms=[GroupEffect("judge")], random_state=0).fit(X, y)
print(model.summary())

# %%
# Warmth and contact both make a wine more bitter. These are the probabilities of the ratings from
# a judge who is not among the nine.

treatments = X.drop_duplicates(["temp", "contact"]).assign(judge=0)
probabilities = model.predict_proba(treatments)
labels = treatments.temp + ", contact: " + treatments.contact
colors = plt.colormaps["YlOrBr"](np.linspace(0.15, 0.9, len(model.classes_)))
figure, ax = plt.subplots(figsize=(6, 2.6), layout="constrained")
for k, rating in enumerate(model.classes_):
    left = probabilities[:, :k].sum(axis=1)
    ax.barh(labels, probabilities[:, k], left=left, color=colors[k], label=rating)
ax.set(xlabel="probability", xlim=(0, 1))
figure.legend(title="rating", loc="outside right upper", frameon=False)

# %%
# Simulated panels give each rating about as often as the real one did.

PredictiveCheckDisplay.from_estimator(model, X, y)
plt.show()
