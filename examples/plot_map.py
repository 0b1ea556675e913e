"""
Regions on a map: crime in Columbus
===================================

Burglaries and car thefts are more frequent in the poorer districts of Columbus, Ohio. Is there a
pattern on the map that income and home values don't explain?
"""

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.collections import PolyCollection
from matplotlib.colors import CenteredNorm, Normalize

from bayesreg import BayesianPoisson, datasets
from bayesreg.terms import SpatialEffect

city = datasets.load_columbus()
X, y = city[["district", "income", "home_value"]], city["crime"].round()

neighbours = dict(zip(city["district"], city["neighbours"], strict=True))
model = BayesianPoisson(terms=[SpatialEffect("district", neighbours)], random_state=0).fit(X, y)
print(model.summary())

# %%
# ``district_mixing`` is the fraction of the unexplained variance that neighbours have in common.
# The second map shows each district's effect, and the third how certain its sign is.

effects = model.posterior_.stacked("district_effect")
panels = {
    "Crimes per 1,000 households": (y, "viridis", Normalize()),
    "Effect on the log rate": (effects.mean(axis=0), "RdBu_r", CenteredNorm()),
    "P(effect > 0)": (np.mean(effects > 0, axis=0), "RdBu_r", Normalize(0, 1)),
}
figure, axes = plt.subplots(1, 3, figsize=(11, 3.2), layout="constrained")
for ax, (title, (values, cmap, norm)) in zip(axes, panels.items(), strict=True):
    districts = PolyCollection(
        city["boundary"], array=values, cmap=cmap, norm=norm, edgecolor="0.4"
    )
    ax.add_collection(districts)
    ax.set(title=title, aspect="equal")
    ax.set_axis_off()
    figure.colorbar(districts, shrink=0.8)
plt.show()
