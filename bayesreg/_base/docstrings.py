"""Paragraphs that many docstrings share."""

import inspect
from string import Template

PARAGRAPHS = {
    "predictor": """\
fit_intercept : bool, default=True
    Whether eta has an intercept. If not, its draws are zero.
intercept_prior : Normal or StudentT, optional
    On the intercept at X = 0. The default is wide, and holds at the mean of X.
coef_prior : prior from :mod:`bayesreg.priors`, or a dict of them by column, optional
    On the coefficients, in the data's units. The default follows the data; see :doc:`/priors`.""",
    "terms": """\
terms : list of terms from :mod:`bayesreg.terms`, optional
    Groups and smooths that add to eta or to another parameter's predictor, and the columns that
    have a coefficient; see :doc:`/groups`, :doc:`/smooths` and :doc:`/distributional`.
formula : str or list of str, optional
    The model in the notation of lme4 and mgcv, such as ``"y ~ a * b + s(x) + (1 | g)"``; see
    :doc:`/formulas`. It is Python code, so take it only from a source that you trust.
sd_prior : dict, optional
    The priors on the sds of the formula's terms, by the term's name.""",
    "sigma_prior": """\
sigma_prior : prior on a positive parameter, optional
    The default is exponential, with the sd of y as its mean.""",
    "trials": """\
trials : str or int, optional
    The column of X that holds each row's number of trials, if ``fit`` doesn't get them.""",
    "exposure": """\
exposure : str or int, optional
    The column of X that holds each row's exposure, if ``fit`` doesn't get it.""",
    "zero_part": """\
count_features, zero_features : list of str or int, optional
    The columns of X in eta and in Z; all by default. Either may be empty.
zero_intercept_prior : Normal, optional
    On ``zero_intercept`` at Z = 0. The default holds at the mean of Z; see :doc:`/amounts`.
zero_coef_prior : prior from :mod:`bayesreg.priors`, optional
    On ``zero_coef``. The default is that of :class:`BayesianLogit`.""",
    "entry": """\
entry : str or int, optional
    The column of X that holds each row's time of delayed entry, if ``fit`` doesn't get it.""",
    "cutpoints_prior": """\
cutpoints_prior : Normal, optional
    On each cutpoint at X = 0, restricted to increasing order. The default is wide, holds at the
    mean of X, and learns the cutpoints' spread.""",
    "ordinal_attributes": """\
posterior_ : Posterior
    Draws of ``coef`` (n_features) and ``cutpoints`` (n_classes - 1).
classes_ : ndarray of shape (n_classes,)
    From the lowest to the highest.
coef_ : ndarray of shape (n_features,)
    The posterior mean of the coefficients.""",
    "groups": """\
group : str or int
    The column of X that holds the groups' labels.
slopes : column or list of columns, optional
    The columns whose coefficients vary by group too.
group_sd_prior : prior on a positive parameter, optional
    On ``group_sd``, then each ``slope_sd``. The default follows the data; see :doc:`/groups`.
group_corr_prior : LKJ, optional
    On the correlations of a group's effect and slopes. The default is ``LKJ(2)``.""",
    "group_attributes": """\
posterior_ : Posterior
    Draws of ``intercept``, ``coef`` (for the columns with no other part), ``group_effect``
    (n_groups) and ``group_sd``. With ``slopes``, also ``group_slope`` (n_groups, n_slopes),
    ``slope_sd`` (n_slopes) and ``group_corr`` (1 + n_slopes, 1 + n_slopes).
groups_ : ndarray of shape (n_groups,)
    The sorted labels.""",
    "common": """\
n_draws : int, default=1000
    The draws kept from each chain.
n_chains : int, default=4
    The number of chains.
random_state : int, RandomState or Generator, optional
    The seed. It fixes the draws, whatever ``n_jobs`` is.
n_jobs : int, optional
    The number of threads; one by default, and all cores for -1.
verbose : bool, optional
    Whether to show a progress bar. By default a long fit does, on a terminal or in a notebook.
criteria : bool, default=True
    Whether ``fit`` computes DIC, WAIC and BIC.""",
    "attributes": """\
sampler_info_ : dict
    What ran: the ``route``, its ``acceptance`` and ``divergences``, and whether it ``converged``.
    A fit to Dask data adds its ``passes`` over them; see :doc:`/large_data`.
priors_ : dict
    The priors that were used, by argument.""",
    "means": """\
coef_ : ndarray
    The posterior mean of the coefficients.
intercept_ : float or ndarray
    The posterior mean of the intercept.""",
    "sampler": """\
The sampler is independence Metropolis where that is shown to be safe, and NUTS otherwise.
Both are exact; see :doc:`/architecture`.""",
    # For methods. A name that starts with `parameters_` or `returns_` includes the heading.
    "parameters_X": """\
Parameters
----------
X : array-like of shape (n_samples, n_features)
    The rows.""",
    "parameters_fit_X": """\
Parameters
----------
X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
    The predictors. Categorical and text columns are dummy-coded.""",
    "parameters_posterior": """\
Parameters
----------
estimator : estimator, Pipeline, search or Posterior
    The fitted model.""",
    "sample_weight": """\
sample_weight : array-like of shape (n_samples,), optional
    How many times each row counts.""",
    "row_inputs": """\
**row_inputs : array-like of shape (n_samples,)
    As in :meth:`predict_interval`.""",
    "level": """\
level : float, default=0.95
    The intervals' probability.""",
    "average_group": """\
average_group : bool, default=False
    Whether to ignore the group labels, and predict for a group whose effects are zero.""",
    "ax_and_color": """\
ax, color : optional
    As in :meth:`plot`.""",
    "returns_self": """\
Returns
-------
self
    The fitted estimator.""",
    "returns_mean_and_sd": """\
Returns
-------
ndarray of shape (n_samples,), or a pair of them
    The mean, and the sd if ``return_std``.""",
    "returns_r2": """\
Returns
-------
float
    The coefficient of determination, R², which is at most 1.""",
    "returns_display": """\
Returns
-------
$class_name
    The display.""",
}
PARAGRAPHS["coef_prior"] = "coef_prior :" + PARAGRAPHS["predictor"].partition("coef_prior :")[2]
PARAGRAPHS["normal_predictor"] = (
    PARAGRAPHS["predictor"]
    .replace("Normal or StudentT", "Normal")
    .replace("prior from :mod:`bayesreg.priors`", "Normal or MultivariateNormal")
    .replace(", or a dict of them by column", "")
)


def substitute_docstrings[Documented: type](cls: Documented) -> Documented:
    """Fill in each ``$name`` in the docstrings of a class, its bases and their methods."""
    for base in (base for base in cls.__mro__ if base.__module__.startswith("bayesreg.")):
        members = (getattr(member, "__func__", member) for member in vars(base).values())
        for owner in (base, *filter(inspect.isfunction, members)):
            if owner.__doc__ and "$" in owner.__doc__:
                text = Template(inspect.cleandoc(owner.__doc__)).substitute(PARAGRAPHS)
                owner.__doc__ = Template(text).substitute(class_name=base.__name__)
    return cls
