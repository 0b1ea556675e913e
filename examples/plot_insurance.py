"""
Insurance claims
================

Of 5,000 simulated motor policies, about nine in ten have no claim, and the rest have skewed costs.
Tweedie regression estimates the pure premium, the expected cost for each year insured, from each
policy's total cost and its exposure.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from bayesreg import BayesianTweedie

rng = np.random.default_rng(0)
n = 5000
policies = pd.DataFrame(
    {
        "age": rng.uniform(18, 80, n),
        "area": rng.choice(["rural", "urban"], n),
        "years": rng.uniform(0.2, 2, n),
    }
)


def compute_premium(rows: pd.DataFrame) -> pd.Series:
    young_driver = 1.2 * np.exp(-(rows["age"] - 18) / 8)
    return 100 * np.exp(young_driver + 0.5 * (rows["area"] == "urban"))


premium = compute_premium(policies)
claim_count = rng.poisson(policies["years"] * np.sqrt(premium) / 120)
policies["cost"] = rng.gamma(claim_count, 120 * np.sqrt(premium))
print(f"Policies without a claim: {np.mean(claim_count == 0):.0%}")

model = BayesianTweedie(formula="cost ~ s(age) + area", exposure="years", random_state=0)
print(model.fit(policies).summary())

# %%
# exp(coef) is a rating factor. The true one for urban areas is 1.65, and the true power is 1.5.

factor = np.exp(model.posterior_["coef[area[urban]]"])
print("Urban factor, 5%, 50% and 95%:", np.quantile(factor, [0.05, 0.5, 0.95]).round(2))

# %%
# The model gives the whole distribution of a year's cost, so it also gives the risk of a large one.

figure, axes = plt.subplots(1, 2, figsize=(8, 3), layout="constrained")
for area in "rural", "urban":
    grid = pd.DataFrame({"age": np.linspace(18, 80, 40), "area": area, "years": 1.0})
    (line,) = axes[0].plot(grid["age"], model.predict(grid), label=area)
    band = model.predict_interval(grid, level=0.9, kind="mean")
    axes[0].fill_between(grid["age"], *band.T, alpha=0.2)
    axes[0].plot(grid["age"], compute_premium(grid), "--", color=line.get_color())
    risk = model.predict_exceedance(grid, 3000, level=0.9)
    axes[1].plot(grid["age"], risk["probability"])
    axes[1].fill_between(grid["age"], risk["lower"], risk["upper"], alpha=0.2)
axes[0].set(xlabel="age", ylabel="pure premium (dashed: true)")
axes[1].set(xlabel="age", ylabel="P(a year costs over 3,000)")
axes[0].legend()
plt.show()
