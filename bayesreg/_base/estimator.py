"""The base class of every estimator: the template of ``fit``, its hooks, and input readers."""

import itertools
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, ClassVar, Self, cast, dataclass_transform

import numpy as np
from joblib import effective_n_jobs
from numpy import ndarray
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from bayesreg._analysis.criteria import Criteria, compute_checksum
from bayesreg._analysis.posterior import Posterior
from bayesreg._analysis.predictive import Predictive
from bayesreg._base import compaction, predictions, prior_predictive, summaries
from bayesreg._base.docstrings import substitute_docstrings
from bayesreg._base.summaries import define_criterion
from bayesreg._inference.context import MIN_DIAGNOSTIC_DRAWS, SamplerContext, build_seed_sequence
from bayesreg._inference.convergence import SamplerResult
from bayesreg._inputs.arguments import check_count, check_flag, check_prior
from bayesreg._inputs.categories import warn_unseen_categories
from bayesreg._inputs.meta_estimators import check_meta_estimators
from bayesreg._inputs.saved import serializable
from bayesreg._inputs.shapes import estimate_shape
from bayesreg._inputs.table import Columns, Table, as_two_dimensional
from bayesreg._inputs.vectors import (
    check_weight_sum,
    is_pandas,
    read_nonnegative,
    read_numbers,
    read_weights,
)
from bayesreg._runtime.interrupts import is_large_fit, run_interruptibly
from bayesreg._runtime.limits import check_size
from bayesreg._runtime.threads import single_threaded_blas


@dataclass(frozen=True)
class FitResult:
    """What a model's sampler returns."""

    posterior: Posterior
    sampler_result: SamplerResult
    priors: Mapping[str, Any]  # as used, by argument name
    compute_criteria: Callable[[], Criteria]  # called once the estimator holds the posterior
    warnings: Sequence[Warning] = ()  # emitted on the caller's thread


@dataclass_transform(kw_only_default=True, eq_default=False)
def define_estimator[Estimator: type](cls: Estimator) -> Estimator:
    """Make the annotated attributes keyword-only arguments, and fill in the docstrings."""
    dataclass(kw_only=True, eq=False, repr=False)(substitute_docstrings(cls))  # in place
    return cls


@serializable
@define_estimator
class BayesianEstimator(BaseEstimator):
    """The template of ``fit``, and the public methods of a fitted model.

    A model's ``fit`` documents its arguments and calls ``_fit``. The model implements
    ``_build_model``, ``_sample`` and ``_build_predictive``.
    """

    n_draws: int = 1000
    n_chains: int = 4
    random_state: Any = None
    n_jobs: int | None = None
    verbose: bool | None = None
    criteria: bool = True

    _min_columns: ClassVar[int] = 1
    _allow_nan: ClassVar[bool] = False  # in X and y
    _ordinal_coding: ClassVar[bool] = False  # see `Columns.from_table`
    _symmetric_coding: ClassVar[bool] = False  # likewise
    _row_inputs: ClassVar[tuple[str, ...]] = ()  # such as "exposure"
    _is_exchangeable: ClassVar[bool] = True  # false where new rows continue a series
    _is_discrete: ClassVar[bool | None] = False  # whether the likelihood is a probability mass
    _has_linear_predictor: ClassVar[bool] = True
    _has_censored_outcome: ClassVar[bool] = False  # if so, a y of two columns holds bounds
    _formula_ = cast(Any, None)  # a regression's FittedFormula; an annotation would add an argument

    summary = summaries.summary
    credible_interval = summaries.credible_interval
    loo = summaries.loo
    to_arviz = summaries.to_arviz
    compact = compaction.compact
    predict_interval = predictions.predict_interval
    predict_quantiles = predictions.predict_quantiles
    sample_mean = predictions.sample_mean
    sample_predictive = predictions.sample_predictive
    sample_prior_predictive = prior_predictive.sample_prior_predictive
    predict_exceedance = predictions.predict_exceedance
    marginal_effects = predictions.marginal_effects
    bayesian_r2 = predictions.bayesian_r2
    log_likelihood = predictions.log_likelihood

    dic_ = define_criterion("dic", "Deviance information criterion: mean deviance + ``p_dic_``.")
    p_dic_ = define_criterion("p_dic", "DIC's effective number of parameters.")
    waic_ = define_criterion("waic", "Widely applicable information criterion, as a deviance.")
    p_waic_ = define_criterion("p_waic", "WAIC's penalty: the log densities' summed variances.")
    waic1_ = define_criterion("waic1", "WAIC with its first penalty, ``p_waic1_``.")
    p_waic1_ = define_criterion("p_waic1", "Twice the lppd's excess over the mean log density.")
    waic_se_ = define_criterion("waic_se", "The standard error of ``waic_``.")
    bic_ = define_criterion("bic", "The deviance at the posterior mean + log(n) * ``p_dic_``.")

    @property
    def feature_importances_(self) -> ndarray:
        """One unit-free importance for each column of X; see :doc:`/scikit_learn`."""
        importances = summaries.compute_feature_importances(self)
        if self._formula_:
            return self._formula_.pool_importances(importances, self._columns_)
        return importances

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self._allow_nan
        return tags

    def _fit_formula(self, X: Any, y: Any) -> tuple[Any, dict[str, Any]]:
        """Return the outcome, and the values that some arguments take during this fit."""
        return y, {}

    def _build_model(self, X: Any, y: Any, **fit_inputs: Any) -> Any:
        """Validate the data and the arguments, and return what ``_sample`` needs."""
        raise NotImplementedError

    def _sample(self, model: Any, context: SamplerContext) -> FitResult:
        raise NotImplementedError

    def _build_predictive(self, X: Any, **row_inputs: Any) -> Predictive:
        raise NotImplementedError

    # Takes X, y, the row inputs and a SamplerContext, and returns outcomes (draw, row, ...).
    _sample_prior = prior_predictive.reject_prior_sampling

    def _read_y(self, y: Any, predictive: Predictive) -> ndarray:
        """``y``, checked and coded for ``predictive.log_density``."""
        return read_numbers(y, "`y`", predictive.n_rows, predictive.index, self._allow_nan)

    def _read_observations(
        self, X: Any, y: Any, row_inputs: dict[str, Any]
    ) -> tuple[Predictive, ndarray]:
        """The rows and their outcomes. A model whose outcomes are in ``X`` overrides this."""
        predictive = self._prepare_predictive(X, row_inputs)
        return predictive, self._read_y(self._resolve_outcome(X, y), predictive)

    def _compute_outcome_checksum(self, outcome: ndarray) -> int:
        """Of a result of ``_read_y``. It must not depend on how the model codes classes."""
        return compute_checksum(outcome)

    def _resolve_outcome(self, X: Any, y: Any) -> Any:
        """Return ``y``, or if it is None, the outcome that a formula takes from ``X``."""
        return self._formula_.read_outcome(X, y) if self._formula_ else y

    def _describe_input(self, X: Any) -> tuple[Any, Columns]:
        """Return X, and a description of its own columns, before a formula transforms them."""
        if self._formula_:
            return self._formula_.describe_input(X, self._columns_)
        return X, self._columns_

    def _compact(self) -> None:
        """Drop what prediction does not need from this shallow copy. Mutate no shared object."""

    def _get_default_summary_names(self) -> list[str] | None:
        """Return the parameters that ``summary()`` shows by default, or None for all."""
        return None

    def _fit(self, X: Any, y: Any, **fit_inputs: Any) -> Self:
        """Fit a working copy of the estimator, so that an error leaves an earlier fit intact.

        A large fit runs on a worker thread, so that the main thread can handle Ctrl-C.
        """
        check_flag(self.criteria, "criteria")
        n_draws = check_count(self.n_draws, "n_draws", 2)
        n_chains = check_count(self.n_chains, "n_chains")
        n_states = max(n_draws, MIN_DIAGNOSTIC_DRAWS) * n_chains
        check_size(n_states, "One parameter's draws", "Lower `n_draws` or `n_chains`.")
        n_threads = self._get_thread_count()
        context = SamplerContext(n_draws, n_chains, self.random_state, n_threads, self.verbose)
        working_copy = object.__new__(type(self))
        working_copy.__dict__ = {k: v for k, v in vars(self).items() if not k.endswith("_")}
        y, overrides = working_copy._fit_formula(X, y)
        working_copy.__dict__.update(overrides)
        check_meta_estimators(working_copy, fit_inputs)
        row_count, column_count = estimate_shape([X, y, *fit_inputs.values()])
        column_count += working_copy._formula_.column_count if working_copy._formula_ else 0
        column_count, parameter_count = working_copy._bound_fit_size(row_count, column_count)
        is_large = is_large_fit(row_count, column_count, n_states * parameter_count)

        def fit_working_copy() -> FitResult:
            result = working_copy._sample(working_copy._build_model(X, y, **fit_inputs), context)
            working_copy._store_result(result, context)
            return result

        with closing(context.progress), single_threaded_blas():
            result = run_interruptibly(fit_working_copy) if is_large else fit_working_copy()
        if not result.sampler_result.converged:
            message = _format_convergence_warning(working_copy.posterior_, result.sampler_result)
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        for warning in result.warnings:
            warnings.warn(warning, stacklevel=3)
        self.__dict__ = vars(working_copy) | {name: getattr(self, name) for name in overrides}
        return self

    def _store_result(self, result: FitResult, context: SamplerContext) -> None:
        """Validate the posterior, and set the fitted attributes that every estimator has."""
        self.posterior_ = posterior = result.posterior
        self.sampler_info_, self.priors_ = result.sampler_result.info, dict(result.priors)
        for name in posterior:
            if (prior := getattr(self, f"{name}_prior", None)) is not None:
                axes = [posterior.coords[dim] for dim in posterior.dims[name]]
                _check_prior_order(prior, f"{name}_prior", axes)
            mean = posterior.mean(name)
            if not np.isfinite(mean).all():
                raise ValueError(
                    f"The draws of `{name}` are not finite: the data do not identify it. "
                    "Give it a narrower prior."
                )
            if name in ("intercept", "coef"):
                setattr(self, f"{name}_", mean)
        self._prediction_seed_ = int(context.rng.integers(2**63))  # simulated predictions repeat
        if self.criteria:
            self._criteria_ = result.compute_criteria()

    def _get_thread_count(self) -> int:
        if self.n_jobs is None:
            return 1
        if not isinstance(self.n_jobs, Integral) or not self.n_jobs:
            raise ValueError(f"`n_jobs` must be None or a non-zero integer; got {self.n_jobs!r}.")
        return effective_n_jobs(self.n_jobs) if self.n_jobs < 0 else int(self.n_jobs)

    @property
    def _full_coding_count(self) -> float:
        """How many categorical columns keep every category if there is no intercept.

        A model that selects columns for each predictor keeps all, and `Columns.select` drops them.
        """
        return 1

    @property
    def _unseen_category_treatment(self) -> str:
        """How predictions treat a category that ``fit`` did not see; empty if it is an error."""
        return "treated as missing values" if self._allow_nan else ""

    def _bound_fit_size(self, row_count: float, column_count: int) -> tuple[int, float]:
        """Return upper bounds on the model's columns and parameters, given the input's shape."""
        return column_count, (column_count + 2) ** 2  # one for each pair of columns

    def _list_feature_columns(self) -> list[tuple[str, Any]] | None:
        """The columns to read as numbers, each with the argument that names it; None for all."""
        return None

    def _fit_table(self, X: Any, **special_columns: Any) -> Table:
        """Read X in ``fit``. The keywords map arguments, such as ``group``, to their columns."""
        indexed, X = is_pandas(X), as_two_dimensional(X)
        # scikit-learn's contract requires an error for an array with no columns.
        if X.shape[1] < self._min_columns and not (is_pandas(X) and self._has_linear_predictor):
            raise ValueError(
                f"`X` has {X.shape[1]} feature(s) (shape={X.shape}) while a minimum of "
                f"{self._min_columns} is required. Give more columns; for a regression on the "
                "intercept alone, a data frame with no columns, such as frame[[]]."
            )
        if isinstance(X, ndarray):  # scikit-learn's search for a frame's names is slow
            self.n_features_in_ = X.shape[1]
        else:
            validate_data(self, X, skip_check_array=True)
        X, offset, _ = self._formula_.expand(X) if self._formula_ else (X, None, {})
        has_intercept = check_flag(getattr(self, "fit_intercept", True), "fit_intercept")
        full_coding_count = 0 if has_intercept else self._full_coding_count
        self._columns_ = Columns.from_table(
            X,
            special_columns,
            full_coding_count,
            self._ordinal_coding,
            self._list_feature_columns(),
            self._symmetric_coding,
            self._allow_nan,
            X.shape[1] - self.n_features_in_,
        )
        if self._min_columns and not (self._columns_.names or vars(self).get("fit_intercept", 1)):
            raise ValueError(
                "The model has no coefficient, and `fit_intercept` is False or `formula` drops "
                "the intercept. Keep the intercept, or give `X` a predictor."
            )
        table = self._columns_.read(X, self._allow_nan, indexed=indexed)
        return table if offset is None else replace(table, offset=offset)

    def _read_table(self, X: Any) -> Table:
        """Read X after ``fit``."""
        columns, treatment, indexed = self._columns_, self._unseen_category_treatment, is_pandas(X)
        if self._formula_:
            X, offset, unseen = self._formula_.expand(X, columns)
        else:
            X, offset, unseen = as_two_dimensional(X), None, {}
            columns.check_labels(X)
            validate_data(self, X, skip_check_array=True, reset=False)
        table = columns.read(X, self._allow_nan, indexed=indexed, allow_unseen=bool(treatment))
        if unseen := unseen | {columns.labels[j]: x for j, x in table.unseen_categories.items()}:
            warn_unseen_categories(unseen, treatment)
        return table if offset is None else replace(table, offset=offset)

    def _read_row_input(self, table: Table, name: str, values: Any) -> ndarray | None:
        """Read a per-row input, such as ``trials``, from its column of X or from ``values``."""
        if name not in table.special_columns:
            if values is None:
                return None
            return read_nonnegative(values, f"`{name}`", table.n_rows, table.index)
        column = self._columns_.labels[self._columns_.special_columns[name]]
        if values is not None:
            raise ValueError(f"`{name}` comes from `X`'s column {column!r}. Don't pass it too.")
        subject = f"`{name}` (column {column!r})"
        return read_nonnegative(table.special_columns[name], subject, table.n_rows)

    def _read_fit_weights(self, table: Table, sample_weight: Any) -> ndarray | None:
        """Read ``sample_weight`` in ``fit``, where its sum is the sample size."""
        weights = read_weights(sample_weight, table.n_rows, table.index)
        if weights is not None:
            check_weight_sum(weights.sum(), int(np.count_nonzero(weights)), table.values.shape[1])
        return weights

    def _resolve_prior[Kind](self, name: str, kind: type[Kind] | Any, default: Kind) -> Kind:
        """The argument ``name``, which must be a prior of that ``kind``, or else the default."""
        prior = getattr(self, name)
        return default if prior is None else check_prior(prior, name, kind)

    def _check_posterior_size(self, n_parameters: int) -> None:
        """Reject a posterior that is too large, before any work is done."""
        n_draws = max(self.n_draws, MIN_DIAGNOSTIC_DRAWS) * self.n_chains
        subject = f"{n_draws:,} draws of {n_parameters:,} parameters"
        hint = "Lower `n_draws` or `n_chains`, or drop columns."
        check_size(n_draws * int(n_parameters), subject, hint, copies=3)

    def _prepare_predictive(self, X: Any, row_inputs: dict[str, Any], **options: Any) -> Predictive:
        """Check the user's ``row_inputs``, and pass them and ``options`` to the model's hook."""
        check_is_fitted(self)
        for name in row_inputs.keys() - set(self._row_inputs):
            raise TypeError(f"{type(self).__name__} takes no argument `{name}` here.")
        predictive = self._build_predictive(X, **row_inputs, **options)
        predictive.index = X.index if is_pandas(X) else None
        predictive.n_threads = self._get_thread_count()
        return predictive

    def _prepare_regression_predictive(self, X: Any, row_inputs: dict[str, Any]) -> Predictive:
        if hasattr(self, "transform"):
            raise TypeError(f"{type(self).__name__} has no predictors. See its `summary()`.")
        return self._prepare_predictive(X, row_inputs)

    def _predict(self, X: Any, return_std: bool, **row_inputs: Any) -> Any:
        predictive = self._prepare_predictive(X, row_inputs)
        return (predictive.mean(), predictive.sd()) if return_std else predictive.mean()

    def _build_rng(self, random_state: Any, stream: int) -> np.random.Generator:
        """Without ``random_state``, a seeded model repeats its draws, each kind on its stream."""
        if random_state is None and self.random_state is not None:
            random_state = self._prediction_seed_ + stream
        return np.random.default_rng(build_seed_sequence(random_state))

    def _split_chains(self, draws: ndarray) -> ndarray:
        return draws.reshape(*self.posterior_.shape, *draws.shape[1:])

    @staticmethod
    def _read_weights(predictive: Predictive, sample_weight: Any) -> ndarray:
        weights = read_weights(sample_weight, predictive.n_rows, predictive.index)
        return np.ones(predictive.n_rows) if weights is None else weights

    def _read_normalized_weights(self, predictive: Predictive, sample_weight: Any) -> ndarray:
        weights = self._read_weights(predictive, sample_weight)
        return weights / weights.sum()

    def _get_outcome_labels(self, n_outcomes: int) -> list[Any]:
        for name in ("targets_", "classes_"):
            if len(labels := getattr(self, name, ())) == n_outcomes:
                return list(labels)
        return self._columns_.names if hasattr(self, "transform") else list(range(n_outcomes))


def _format_convergence_warning(posterior: Posterior, result: SamplerResult) -> str:
    table = posterior.diagnostics(posterior._list_stored_names()).fillna({"rhat": 1.0})
    ess = table[["ess_bulk", "ess_tail"]].min(axis=1).fillna(np.inf)
    worst = table.rhat.idxmax() if table.rhat.max() > 1.01 else ess.idxmin()
    reason = f" ({result.failure_reason})" if result.failure_reason else ""
    return (
        f"The chains have not converged{reason}. The worst "
        f"parameter is {worst}, with R-hat {table.rhat[worst]:.3f} and an effective sample size "
        f"of {ess[worst]:.0f}. Give it a narrower prior, simplify the model, or raise `n_draws`; "
        "`posterior_.diagnostics()` lists every parameter."
    )


def _check_prior_order(prior: Any, argument: str, axes: list[Any]) -> None:
    """A prior's values are matched by position, so their pandas labels must be in that order."""
    labelled = [x for x in getattr(prior, "__dict__", {}).values() if is_pandas(x)]
    for labels, axis in itertools.product([a for x in labelled for a in x.axes], axes):
        actual, expected = list(map(str, labels)), list(map(str, axis))
        if actual != expected and sorted(actual) == sorted(expected):
            raise ValueError(
                f"`{argument}` is labelled {actual[:10]}, but its values are matched by position, "
                f"in the order {expected[:10]}. Reorder them with .loc."
            )
