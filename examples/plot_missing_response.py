"""
A missing response
==================

Five of 39 snacks have missing calorie counts. The model fits the others, and estimates the
missing values.
"""

import matplotlib.pyplot as plt
import numpy as np

from bayesreg import MissingDataRegressor, datasets

snacks = datasets.load_demonsnacks()
X = snacks[["Total.Fat", "Total.Carbohydrate", "Protein"]]
is_missing = np.arange(len(snacks)) % 8 == 1
y = snacks["Calories"].mask(is_missing)

model = MissingDataRegressor(random_state=0).fit(X, y)
print(model.summary())

# %%
# The coefficients are calories per gram. A missing value's posterior is the predictive
# distribution of its row, so its interval includes both noise and coefficient uncertainty.

lower, upper = model.predict_interval(X[is_missing]).T
table = snacks.loc[is_missing, ["Calories"]].assign(
    mean=model.predict(X[is_missing]), lower=lower, upper=upper
)
print(table.round())

figure, ax = plt.subplots(figsize=(7, 3), layout="constrained")
ax.hlines(table.index, lower, upper, linewidth=4, alpha=0.5, label="95% interval")
ax.plot(table["Calories"], table.index, "k.", label="the true value")
ax.set_xlabel("calories")
ax.legend()
plt.show()
