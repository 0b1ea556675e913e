"""
Multinomial logit
=================

Three simulated clusters of 100 customers differ in age and in income. The columns stay in years and
dollars: the default priors follow their units.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.colors import to_rgba

from bayesreg import MultinomialLogit

rng = np.random.default_rng(0)
centers = {"basic": [28, 30_000], "family": [40, 55_000], "premium": [52, 70_000]}
y = np.repeat(list(centers), 100)
X = pd.DataFrame(rng.normal([centers[plan] for plan in y], [6, 10_000]), columns=["age", "income"])

model = MultinomialLogit(random_state=0).fit(X, y)
print(model.summary())

# %%
# Which plan will a customer of 45 with $60,000 take? The map shows the likeliest plan, and fades
# where the model is uncertain.

customer = pd.DataFrame({"age": [45], "income": [60_000]})
print(pd.DataFrame(model.predict_proba(customer), columns=model.classes_).round(2))

age, income = np.meshgrid(np.linspace(10, 70, 50), np.linspace(0, 100_000, 50))
probabilities = model.predict_proba(pd.DataFrame({"age": age.ravel(), "income": income.ravel()}))
figure, ax = plt.subplots(layout="constrained")
for k, plan in enumerate(model.classes_):
    shades = [to_rgba(f"C{k}", alpha) for alpha in (0.08, 0.18, 0.3)]
    ax.contourf(
        age, income, probabilities[:, k].reshape(age.shape), [0.5, 0.8, 0.95, 1.01], colors=shades
    )
    ax.scatter("age", "income", data=X[y == plan], s=12, color=f"C{k}", label=plan)
ax.plot(customer["age"], customer["income"], "k*", markersize=14, label="new customer")
ax.set(xlabel="age", ylabel="income")
ax.legend()
plt.show()
