"""Terms that add to a regression's linear predictors.

Give a list of them as an estimator's ``terms``. Columns are named by label or position. See
:doc:`/groups`, :doc:`/smooths`, :doc:`/spatial` and :doc:`/distributional`.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator

from bayesreg._inputs.vectors import is_pandas

__all__ = ["GroupEffect", "Linear", "SpatialEffect", "Spline", "TensorSpline"]


class Term(BaseEstimator):
    """Stores its arguments, as an estimator does; ``fit`` checks them."""

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and all(
            _is_equal(value, vars(other)[name]) for name, value in vars(self).items()
        )

    def __hash__(self) -> int:
        return hash(type(self))


def _is_equal(left: Any, right: Any) -> bool:
    if is_pandas(left):
        return left.equals(right)
    if issparse(left) or issparse(right):
        return type(left) is type(right) and left.shape == right.shape and not (left != right).nnz
    if isinstance(left, Mapping) and isinstance(right, Mapping):
        return left.keys() == right.keys() and all(_is_equal(left[key], right[key]) for key in left)
    return not is_pandas(right) and np.array_equal(np.array(left, object), np.array(right, object))


@dataclass(eq=False, repr=False)
class Linear(Term):
    """The columns that have a coefficient in ``coef``, in place of all of them.

    Parameters
    ----------
    columns : column or list of columns
        They may be none, and they may include grouping columns. Columns that no term names are
        then ignored.
    prior : prior from :mod:`bayesreg.priors`, optional
        On their coefficients. It stands for the estimator's ``coef_prior`` or ``zero_coef_prior``.
    parameter : str, optional
        The distribution parameter whose predictor it is, such as ``"sigma"``, ``"shape"`` or
        ``"zero"``; by default the main predictor. A positive parameter has a log link.
    name : str, optional
        For a positive parameter, the prefix of the key ``{name}_coef``; by default the parameter.
    """

    columns: Any
    prior: Any = None
    parameter: str | None = None
    name: str | None = None


@dataclass(eq=False, repr=False)
class GroupEffect(Term):
    """An effect, and optionally slopes, for each level of a grouping factor.

    It adds ``effect[level] + X[slopes] @ slope[level]`` to the linear predictor. A level's effect
    and slopes are jointly normal with mean zero. The keys in ``posterior_`` are ``{name}_effect``
    (level), ``{name}_sd``, ``{name}_slope`` (level, slope), ``{name}_slope_sd`` (slope) and
    ``{name}_corr``.

    Parameters
    ----------
    group : column or tuple of columns
        The column of labels. For a tuple, the levels are the combinations that occur, so
        ``("school", "class")`` nests classes in schools. These columns get no coefficient,
        unless a :class:`Linear` term names them.
    slopes : column or list of columns, default=()
        The columns whose coefficients vary by level.
    intercept : bool, default=True
        Whether each level has an effect of its own, besides its slopes.
    correlated : bool, default=True
        Whether a level's effect and slopes are correlated. If not, they are independent.
    sd_prior : prior on a positive parameter, optional
        On the effect's sd and then each slope's, where the slopes' columns are zero. The default
        follows the data's units, and applies at the columns' means if the effects are correlated.
    corr_prior : LKJ, optional
        On the correlations, at the same point as ``sd_prior``. The default is ``LKJ(2)``.
    cov : pandas.DataFrame, optional
        A known covariance between the levels, such as a phylogeny or a pedigree, with the levels
        as its index and columns. The effects then have the covariance ``sd**2 * cov``. Levels of
        ``cov`` without a row are predicted from the others.
    parameter : str, optional
        The distribution parameter whose predictor it adds to, as in :class:`Linear`.
    name : str, optional
        The prefix of the keys; by default the columns of ``group``, joined by ``:``, after
        ``{parameter}_`` if there is one.

    Examples
    --------
    >>> from bayesreg import BayesianLinearRegression, datasets
    >>> from bayesreg.terms import GroupEffect
    >>> sleep = datasets.load_sleepstudy()
    >>> model = BayesianLinearRegression(terms=[GroupEffect("Subject", slopes=["Days"])])
    >>> model.fit(sleep[["Days", "Subject"]], sleep["Reaction"]).posterior_["Subject_slope"].shape
    (4, 1000, 18, 1)
    """

    group: Any
    slopes: Any = ()
    intercept: bool = True
    correlated: bool = True
    sd_prior: Any = None
    corr_prior: Any = None
    cov: Any = None
    parameter: str | None = None
    name: str | None = None


class SpatialEffect(GroupEffect):
    """An effect for each region of a map, which is correlated with its neighbours' (BYM2).

    It adds ``sd * (sqrt(1 - mixing) * v + sqrt(mixing) * u)`` to the linear predictor. Here v is
    standard normal, and u is an intrinsic autoregression (ICAR). In each connected component, u
    sums to zero and its variances have a geometric mean of 1; on an island it is standard normal.
    The keys in ``posterior_`` are ``{name}_effect`` (level), ``{name}_sd`` and ``{name}_mixing``.

    Parameters
    ----------
    group : column
        The column of the regions' labels.
    adjacency : mapping, pandas.DataFrame, array or sparse matrix
        Each region's list of neighbours, or a symmetric matrix that is positive for neighbours. A
        frame has the regions as its index and columns. The rows of an array are the column's
        categories, or its sorted labels. Regions without a row in ``X`` are predicted from the
        others.
    sd_prior : prior on a positive parameter, optional
        On ``{name}_sd``. The default follows the data's units, as in :class:`GroupEffect`.
    mixing_prior : Beta, optional
        On the fraction of the variance that is spatial. The default is ``Beta(1, 1)``.
    parameter : str, optional
        The distribution parameter whose predictor it adds to, as in :class:`Linear`.
    name : str, optional
        The prefix of the keys; by default ``group``, after ``{parameter}_`` if there is one.

    Examples
    --------
    >>> import pandas as pd
    >>> from bayesreg import BayesianPoisson
    >>> from bayesreg.terms import SpatialEffect
    >>> neighbours = {"a": ["b"], "b": ["a", "c"], "c": ["b", "d"], "d": ["c"]}
    >>> model = BayesianPoisson(terms=[SpatialEffect("region", neighbours)], random_state=0)
    >>> model.fit(pd.DataFrame({"region": ["a", "b", "d"]}), [3, 8, 40]).group_effects().shape
    (4, 5)
    """

    def __init__(
        self,
        group: Any,
        adjacency: Any,
        sd_prior: Any = None,
        mixing_prior: Any = None,
        parameter: str | None = None,
        name: str | None = None,
    ) -> None:
        self.group, self.adjacency = group, adjacency
        self.sd_prior, self.mixing_prior = sd_prior, mixing_prior
        self.parameter, self.name = parameter, name


@dataclass(eq=False, repr=False)
class Spline(Term):
    """A smooth curve in one column: a penalised departure from its straight line.

    The line stays in ``coef``. The keys in ``posterior_`` are ``{name}_sd``, the departure's prior
    root mean square, and ``{name}_coef``. Beyond the training range the curve continues as a
    straight line. :func:`bayesreg.inspection.partial_effect` gives the curve.

    Parameters
    ----------
    column : column
        A numeric column with at least four distinct values.
    n_basis : int, optional
        The number of cubic B-splines, on equally spaced knots, from 4 to 500. By default the knots
        follow the column's distribution, and the basis grows until it does not limit the fit.
    by : column, optional
        A categorical column, for a curve in each category, all with one smoothness; or a numeric
        one, whose coefficient then varies with ``column``. A boolean or 0/1 column counts as
        categorical, unless ``column`` also has a spline without ``by``.
    period : float, optional
        The length of a cycle, such as 24 for hours. The curve is then cyclic, and has no line.
    sd_prior : prior on a positive parameter, optional
        On ``{name}_sd``. The default is a half-Cauchy that follows the data's units.
    parameter : str, optional
        The distribution parameter whose predictor it adds to, as in :class:`Linear`.
    name : str, optional
        The prefix of the keys; by default ``{column}_spline``, after ``{parameter}_`` if there is
        one. If another spline has that name, one with ``by`` appends ``_{by}``.

    Examples
    --------
    >>> import numpy as np
    >>> from bayesreg import BayesianLinearRegression
    >>> from bayesreg.terms import Spline
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(0, 10, size=(500, 1))
    >>> y = 3 * np.sin(X[:, 0]) + rng.normal(size=500)
    >>> model = BayesianLinearRegression(terms=[Spline(0)], random_state=0).fit(X, y)
    >>> model.predict([[1.57], [4.71]]).round()
    array([ 3., -3.])
    """

    column: Any
    n_basis: int | None = None
    by: Any = None
    period: float | None = None
    sd_prior: Any = None
    parameter: str | None = None
    name: str | None = None


@dataclass(eq=False, repr=False)
class TensorSpline(Term):
    """A smooth surface in two columns, with a smoothness for each.

    It includes a curve in each column and their interaction; the plane stays in ``coef``. The keys
    in ``posterior_`` are ``{name}_sd`` (column) and ``{name}_coef``.

    Parameters
    ----------
    columns : pair of columns
        Numeric columns, in any units.
    n_basis : int or pair of int, optional
        The number of cubic B-splines in each column, as in :class:`Spline`.
    sd_prior : prior on a positive parameter, optional
        On each column's ``{name}_sd``, the prior root mean square of its own curve.
    parameter : str, optional
        The distribution parameter whose predictor it adds to, as in :class:`Linear`.
    name : str, optional
        The prefix of the keys; by default ``{first}:{second}_spline``, after ``{parameter}_`` if
        there is one.
    """

    columns: Any
    n_basis: Any = None
    sd_prior: Any = None
    parameter: str | None = None
    name: str | None = None
