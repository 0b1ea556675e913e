"""Any model whose likelihood the user can write."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy import ndarray

from bayesreg._analysis.posterior import Posterior
from bayesreg._analysis.predictive import Predictive
from bayesreg._base.estimator import BayesianEstimator, FitResult, define_estimator
from bayesreg._inference.context import SamplerContext
from bayesreg._inputs.arguments import check_choice
from bayesreg._inputs.table import Columns, as_two_dimensional
from bayesreg._inputs.vectors import check_rows, read_numbers
from bayesreg._models.custom.density import CustomDensity
from bayesreg._models.custom.parameters import Parameter, ParameterLayout, as_read_only
from bayesreg._models.custom.predictive import CustomPredictive
from bayesreg._models.custom.sampler import compute_custom_criteria, infer_call_modes, sample_custom
from bayesreg._models.custom.user_functions import wrap_function

REQUIRED_FUNCTIONS = ("log_likelihood_fn", "log_prior_fn")
OPTIONAL_FUNCTIONS = ("mean_fn", "simulate_fn", "gradient_fn")


@define_estimator
class CustomModel(BayesianEstimator):
    """A model from your own pointwise log-likelihood and log-prior, in plain NumPy.

    Each function gets a dict ``p`` of parameters. That is one draw or, if the function allows, a
    batch of ``m``: scalars then have the shape (m, 1), and arrays a first axis of length ``m``, so
    that most expressions serve both. ``X`` and ``y`` come as float arrays, and a row's result must
    depend on that row alone.

    The sampler is independence Metropolis where that is safe; else NUTS if there is a gradient,
    and slice sampling if not. It samples near one mode. Parameters may have any scale.

    Parameters
    ----------
    parameters : dict from str to Parameter
        The parameters' names, shapes and bounds.
    log_likelihood_fn : callable
        ``f(p, X, y)``: each row's log density, with its normalising constants.
    log_prior_fn : callable
        ``f(p)``: the log prior density in the parameters' own units, or a tuple of its terms. All
        their entries are summed. The bounds' Jacobians are added for you.
    mean_fn : callable, optional
        ``f(p, X)``: each row's expected outcome, for ``predict``.
    simulate_fn : callable, optional
        ``f(p, X, rng)``: a new outcome for each row, for predictive draws and intervals.
    gradient_fn : callable, optional
        ``f(p, X, y)``: a dict with the gradient of the summed log-likelihood plus the log-prior.
        It is checked against finite differences, and not used with ``sample_weight``.
    batched : bool, optional
        Whether the functions are called with batches. By default each is tried both ways, and gets
        batches if the results agree. With ``n_jobs``, several threads may call them at once.
    $common

    Attributes
    ----------
    posterior_ : Posterior
        Draws of each parameter, of shape (chain, draw, ...).
    sampler_info_ : dict
        The sampler and the worst diagnostics. ``batched`` names the functions that take batches.

    Examples
    --------
    >>> import numpy as np
    >>> from scipy.stats import expon, norm
    >>> from bayesreg import CustomModel, Parameter
    >>> X = np.linspace(0, 5, 50)[:, None]
    >>> y = np.random.default_rng(0).normal(np.exp(-0.7 * X[:, 0]), 0.02)
    >>> def decay(p, X):
    ...     return np.exp(-p["rate"] * X[:, 0])
    >>> model = CustomModel(
    ...     parameters={"rate": Parameter(lower=0), "sigma": Parameter(lower=0)},
    ...     log_likelihood_fn=lambda p, X, y: norm.logpdf(y, decay(p, X), p["sigma"]),
    ...     log_prior_fn=lambda p: expon.logpdf(p["rate"]) + expon.logpdf(p["sigma"]),
    ...     mean_fn=decay,
    ...     random_state=0,
    ... ).fit(X, y)
    >>> print(f"{model.posterior_.mean('rate'):.1f}")
    0.7
    """

    parameters: Mapping[str, Parameter]
    log_likelihood_fn: Callable[..., Any]
    log_prior_fn: Callable[..., Any]
    mean_fn: Callable[..., Any] | None = None
    simulate_fn: Callable[..., Any] | None = None
    gradient_fn: Callable[..., Any] | None = None
    batched: bool | None = None

    _min_columns = 0
    _is_discrete = None
    _has_linear_predictor = False

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def _bound_fit_size(self, row_count: float, column_count: int) -> tuple[int, float]:
        with suppress(TypeError, ValueError):  # `fit` reports invalid `parameters`
            column_count = max(column_count, ParameterLayout(self.parameters, column_count).dim)
        return column_count, column_count

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Draw from the posterior.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows. There may be no columns.
        y : array-like of shape (n_samples,) or (n_samples, n_columns)
            The outcomes. Further columns can hold, for example, a censoring indicator.
        $sample_weight

        $returns_self
        """
        return self._fit(X, y, sample_weight=sample_weight)

    def _build_model(self, X: Any, y: Any, sample_weight: Any = None, **_: Any) -> CustomDensity:
        table = self._fit_table(X)
        X, y = as_read_only(table.to_dense()), _read_outcome(y, table.n_rows, table.index)
        weights = self._read_fit_weights(table, sample_weight)
        layout = ParameterLayout(self.parameters, X.shape[1])
        self._check_posterior_size(layout.dim)
        batched = bool(check_choice(self.batched, "batched", (None, True, False)))
        functions = {
            name: wrap_function(getattr(self, name), name, layout, not batched, batched)
            for name in REQUIRED_FUNCTIONS + OPTIONAL_FUNCTIONS
            if name in REQUIRED_FUNCTIONS or getattr(self, name) is not None
        }
        return CustomDensity(functions, X, y, weights)

    def _sample(self, model: CustomDensity, context: SamplerContext) -> FitResult:
        if self.batched is None:
            infer_call_modes(model, context.rng)
        result, layout, functions = sample_custom(model, context), model.layout, model.functions
        self._call_modes_ = {k: (f.accepts_single, f.accepts_batch) for k, f in functions.items()}
        batched = [name for name, function in functions.items() if function.accepts_batch]
        result = replace(result, info=result.info | {"batched": batched})
        values = layout.constrain(result.draws)
        draws = {name: np.ascontiguousarray(x) for name, x in layout.split_by_name(values).items()}
        posterior = Posterior(draws, layout.dims, {"feature": self._columns_.names})
        return FitResult(posterior, result, {}, partial(compute_custom_criteria, model, values))

    def _build_predictive(self, X: Any, **row_inputs: Any) -> CustomPredictive:
        table, draws = self._read_table(X), {k: self.posterior_.stacked(k) for k in self.posterior_}
        layout = ParameterLayout({name: Parameter(x.shape[1:]) for name, x in draws.items()}, 0)
        values = np.column_stack([x.reshape(len(x), -1) for x in draws.values()])
        modes, X = self._call_modes_, as_read_only(table.to_dense())
        functions = {k: wrap_function(getattr(self, k), k, layout, *modes[k]) for k in modes}
        return CustomPredictive(functions, values, X, self._prediction_seed_)

    def _read_y(self, y: Any, predictive: Predictive) -> ndarray:
        return _read_outcome(y, predictive.n_rows, predictive.index)

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Return the posterior mean of ``mean_fn``.

        $parameters_X
        return_std : bool, default=False
            Whether to return also the sd of a new outcome, estimated from ``simulate_fn``.

        $returns_mean_and_sd
        """
        return self._predict(X, return_std)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the mean log posterior predictive density.

        $parameters_X
        y : array-like
            Their outcomes, as in ``fit``.
        $sample_weight

        Returns
        -------
        float
            The score; higher is better.
        """
        predictive, outcome = self._read_observations(X, y, {})
        values = predictive.compute_log_predictive(outcome)
        weights = self._read_weights(predictive, sample_weight)
        return float(np.average(values[weights > 0], weights=weights[weights > 0]))


def _read_outcome(y: Any, n_rows: int, index: Any) -> ndarray:
    """Return a vector, or a matrix if there are several columns."""
    y = y if y is None or hasattr(y, "shape") else np.asarray(y)
    if y is None or len(y.shape) != 2 or y.shape[1] == 1:
        return as_read_only(read_numbers(y, "`y`", n_rows, index))
    check_rows(y, "`y`", n_rows, index)
    y = as_two_dimensional(y, "y")
    return as_read_only(Columns.from_table(y).read(y, name="y").to_dense())
