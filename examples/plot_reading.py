"""
A proportion and its precision: reading accuracy
================================================

How do dyslexia and non-verbal IQ predict the reading accuracy of 44 children? The scores lie
between 0 and 1, and vary more in one group, so a beta regression gets a formula for its precision.
The data are from Pammer and Kevan (2004), as rescaled by Smithson and Verkuilen (2006).
"""

import matplotlib.pyplot as plt

from bayesreg import BetaRegressor, datasets, inspection, plot

children = datasets.load_reading_skills()
formula = ["accuracy ~ dyslexia * iq", "precision ~ dyslexia + iq"]
model = BetaRegressor(formula=formula, random_state=0).fit(children)
print(model.summary())

# %%
# Accuracy rises with IQ only in the children without dyslexia.

plot.CurveDisplay.from_estimator(model, children, column="iq", by="dyslexia")
plt.show()

# %%
# So the difference between the groups depends on the IQ. Here it is in units of accuracy.

print(inspection.contrasts(model, children, "dyslexia", by="iq", values={"iq": [-1, 0, 1]}))
