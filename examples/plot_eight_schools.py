"""
Multilevel normal: the eight schools
====================================

Eight schools each estimated the effect of coaching on test scores, with a known standard error.
School A saw 28 points. Is its coaching really better?
"""

import matplotlib.pyplot as plt

from bayesreg import MultilevelNormal, datasets

schools = datasets.load_eight_schools()
X, y = schools[["school", "sd"]], schools["effect"]

model = MultilevelNormal(group="school", y_sd="sd", random_state=0).fit(X, y)
print(model.summary())

# %%
# A school's effect is the intercept plus its group effect. The estimates differ no more than their
# errors explain, so all are shrunk towards the average, and A may well be no better than C.

print(model.posterior_.probability(lambda p: p["group_effect[A]"] > p["group_effect[C]"]))

lower, upper = model.predict_interval(X, kind="mean").T
figure, ax = plt.subplots(figsize=(7, 4), layout="constrained")
ax.vlines(schools["school"], lower, upper, linewidth=4, alpha=0.4)
ax.plot(schools["school"], model.predict(X), "o", label="posterior mean and 95% interval")
ax.plot(schools["school"], y, "kx", label="the school's own estimate")
ax.set(xlabel="school", ylabel="effect of coaching")
figure.legend(loc="outside upper center", ncols=2, frameon=False)
plt.show()
