"""
A custom model
==============

A straight line through the ``cars`` data predicts negative distances. Physics has a better model: a
driver reacts for a fixed time, then brakes over a distance that grows with the square of speed. We
write that in NumPy, with errors that multiply.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy.stats import expon, lognorm

from bayesreg import BayesianLinearRegression, CustomModel, Parameter, compare, datasets, plot

FEET_PER_SECOND = 5280 / 3600  # in one mile per hour


def compute_median(p: dict, X: np.ndarray) -> np.ndarray:
    speed = FEET_PER_SECOND * X[:, 0]
    return p["reaction"] * speed + speed**2 / (2 * p["braking"])


def compute_log_likelihood(p: dict, X: np.ndarray, y: np.ndarray) -> np.ndarray:
    return lognorm.logpdf(y, p["sigma"], scale=compute_median(p, X))


def compute_log_prior(p: dict) -> tuple:
    return (
        expon.logpdf(p["reaction"], scale=1),  # seconds
        lognorm.logpdf(p["braking"], 1, scale=15),  # feet per second squared
        expon.logpdf(p["sigma"], scale=1),
    )


def compute_mean(p: dict, X: np.ndarray) -> np.ndarray:
    return compute_median(p, X) * np.exp(p["sigma"] ** 2 / 2)


def simulate_distances(p: dict, X: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return rng.lognormal(np.log(compute_median(p, X)), p["sigma"])


cars = datasets.load_cars()
X, y = cars[["speed"]], cars["dist"]

model = CustomModel(
    parameters={name: Parameter(lower=0) for name in ("reaction", "braking", "sigma")},
    log_likelihood_fn=compute_log_likelihood,
    log_prior_fn=compute_log_prior,
    mean_fn=compute_mean,
    simulate_fn=simulate_distances,
    random_state=0,
).fit(X, y)
print(model.summary())

# %%
# The drivers took about 0.6 seconds to react. The model compares and plots like a built-in one, and
# its band stays above zero.

line = BayesianLinearRegression(random_state=0).fit(X, y)
print(compare({"physics": model.loo(X, y), "line": line.loo(X, y)}))
plot.CurveDisplay.from_estimator(model, X, y)
plt.show()
