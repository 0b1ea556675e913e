"""
Quantile regression: Engel's food expenditures
==============================================

Richer households spend more on food, and differ more in what they spend. Quantile regression shows
both, with no model for the noise. The 235 Belgian households are from Koenker and Bassett (1982).
"""

import matplotlib.pyplot as plt
import numpy as np

from bayesreg import BayesianQuantileRegressor, datasets, inspection, plot

households = datasets.load_engel()
models = {
    f"{q} quantile": BayesianQuantileRegressor(
        formula="foodexp ~ income", quantile=q, random_state=0
    ).fit(households)
    for q in (0.1, 0.5, 0.9)
}

# %%
# A franc more income adds 0.4 francs to the lowest decile of spending, and 0.7 to the highest.

print(inspection.summarize_models(models, "coef").loc["coef[income]"].unstack().round(2))

# %%
# Each band is the 95% interval of a quantile.

grid = households.sort_values("income")
curves = {
    label: np.column_stack([model.predict(grid), model.predict_interval(grid, kind="mean")])
    for label, model in models.items()
}
labels = {"xlabel": "income", "ylabel": "food expenditure"}
plot.CurveDisplay(grid.income, curves, data=(grid.income, grid.foodexp), **labels).plot()
plt.show()
