"""
Survival with lung cancer
=========================

Of 227 patients with advanced lung cancer, 63 were alive when last seen. Their times are
right-censored: the upper bound is infinite.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from bayesreg import BayesianCox, SurvivalRegressor, compare
from bayesreg.datasets import load_lung
from bayesreg.plot import SurvivalDisplay

lung = load_lung()
X = lung[["age", "sex", "ecog"]]
y = np.column_stack([lung.time, np.where(lung.died, lung.time, np.inf)])

cox = BayesianCox(random_state=0).fit(X, y)
print("Hazard ratios:", np.exp(cox.summary("coef")[["median", "lower", "upper"]]), sep="\n")
print(f"Concordance index: {cox.score(X, y):.2f}")

# %%
# The model's curves follow the Kaplan-Meier estimates, which assume nothing about the hazard.

SurvivalDisplay.from_estimator(cox, X, y, by="sex").ax_.set_xlabel("days")
plt.show()

# %%
# What can two patients of 60 expect?

patients = pd.DataFrame({"age": 60, "sex": ["female", "male"], "ecog": [0, 2]})
outlook = cox.predict_exceedance(patients, 365)
print("Alive after a year:", pd.concat([patients, outlook], axis=1).round(2), sep="\n")
print("Median days:", cox.predict(patients).round())

# %%
# A Weibull hazard fits at least as well as the learned one, and a log-normal time does not.

models = {
    name: SurvivalRegressor(distribution=name, random_state=0).fit(X, y)
    for name in ["weibull", "loglogistic", "lognormal"]
}
print(compare(models | {"cox": cox}))
