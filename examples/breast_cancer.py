"""
An exact logistic regression
============================

Thirty unscaled, nearly collinear measurements of 569 tumours, and whether each was benign. The
default priors follow the columns' units, so there is nothing to scale or tune.
"""

import time

from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import cross_val_score

from bayesreg import BayesianLogit

X, y = load_breast_cancer(return_X_y=True, as_frame=True)

start = time.perf_counter()
model = BayesianLogit(random_state=0).fit(X, y)
milliseconds = 1000 * (time.perf_counter() - start)

print(model.summary().round(3).to_string())
print(f"\n4,000 draws in {milliseconds:.0f} ms, by the sampler {model.sampler_info_['route']!r}")
print(f"DIC {model.dic_:.1f}, WAIC {model.waic_:.1f} +- {model.waic_se_:.1f}")

# %%
# It is a scikit-learn estimator, so cross-validation works as usual.

log_loss = -cross_val_score(model, X, y, scoring="neg_log_loss").mean()
print(f"Cross-validated log loss {log_loss:.3f}")
