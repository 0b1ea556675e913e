"""
Factor analysis
===============

Five indicators describe 47 Swiss provinces in 1888. What do they have in common? Five columns
identify at most two factors, and we ask for both.
"""

import matplotlib.pyplot as plt

from bayesreg import FactorAnalysis, datasets, plot

X = datasets.load_swiss()

model = FactorAnalysis(n_components=2, random_state=0).fit(X)
print(model.summary("loadings"))

# %%
# The loadings above are in the columns' units, and those in the plot are standardised. One
# factor sets schooling against farming. The other is mostly religion. Infant mortality has little
# to do with either.

plot.LoadingsDisplay.from_estimator(model)
plt.show()
