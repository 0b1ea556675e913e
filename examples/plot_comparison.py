"""
Model comparison
================

Physics says that stopping distance grows with the square of speed. Can 50 cars show it?
"""

import matplotlib.pyplot as plt
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

from bayesreg import BayesianLinearRegression, compare, datasets, inspection, plot

cars = datasets.load_cars()
X, y = cars[["speed"]], cars["dist"]

models = {
    name: make_pipeline(
        PolynomialFeatures(degree, include_bias=False), BayesianLinearRegression(random_state=0)
    ).fit(X, y)
    for degree, name in enumerate(["line", "quadratic", "cubic"], start=1)
}
print(compare(models))

# %%
# A few cars are too influential for WAIC, so we cross-validate, as the note advises.

results = {name: inspection.kfold(model, X, y, cv=10) for name, model in models.items()}
print(compare(results))

# %%
# They can't. Every difference is within two of its standard errors, so the line will do.

plot.ComparisonDisplay.from_estimators(results)
plt.show()
