"""
A pipeline with a search
========================

Does stopping distance follow speed, its logarithm or its square? A search tries each transform,
and :func:`~bayesreg.log_score` scores each one's whole predictive distribution.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from bayesreg import BayesianGamma, datasets, log_score, plot

cars = datasets.load_cars()
X, y = cars[["speed"]], cars["dist"]

transforms = [np.log, np.positive, np.square]
search = GridSearchCV(
    make_pipeline(FunctionTransformer(), BayesianGamma(random_state=0)),
    {"functiontransformer__func": transforms},
    scoring=log_score,
    cv=KFold(5, shuffle=True, random_state=0),
).fit(X, y)

for transform, score in zip(transforms, search.cv_results_["mean_test_score"], strict=True):
    print(f"{transform.__name__:10}{score:.3f}")

# %%
# Higher is better: under the gamma's log link, the logarithm gives a power law. The plots take the
# search itself, and draw its best pipeline against the column that goes in. A curve whose shape
# is unknown needs no search; see :doc:`/smooths`.

plot.CurveDisplay.from_estimator(search, X, y)
plt.show()
