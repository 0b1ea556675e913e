"""
Overdispersed counts: seizures in a drug trial
==============================================

Thall and Vail (1990) counted the seizures of 59 patients in four periods, under progabide or a
placebo. The counts vary far more than a Poisson model allows, and its ``fit`` warns of that.
"""

import matplotlib.pyplot as plt

from bayesreg import BayesianPoisson, NegativeBinomialRegressor, compare, datasets, inspection, plot

trial = datasets.load_epilepsy()
formula = "y ~ log(base) + log(age) + trt"
models = {
    "Poisson": BayesianPoisson(formula=formula, random_state=0),
    "negative binomial": NegativeBinomialRegressor(formula=formula, random_state=0),
    "multilevel": NegativeBinomialRegressor(formula=f"{formula} + (1 | subject)", random_state=0),
}
figure, axes = plt.subplots(1, 2, figsize=(10, 3.6), sharey=True, layout="constrained")
for name, ax in zip(["Poisson", "negative binomial"], axes, strict=True):
    plot.RootogramDisplay.from_estimator(models[name].fit(trial), trial, max_count=20, ax=ax)
    ax.set_xlabel(f"seizures: {name}")
plt.show()

# %%
# The Poisson model expects too few zeros. It also predicts held-out rows worse, and an effect for
# each patient improves on both.

print(compare({name: inspection.kfold(model, trial, cv=5) for name, model in models.items()}))

# %%
# The drug's rate ratio has a wider interval in the best model, because a patient's four counts are
# not independent.

models["multilevel"].fit(trial)
table = inspection.summarize_models(models, "coef", exponentiate=True)
print(table.loc["coef[trt[progabide]]"].unstack(sort=False).round(2))
