"""``sample_prior_predictive``, a method of every estimator."""

from typing import Any

from numpy import ndarray

from bayesreg._inference.context import SamplerContext
from bayesreg._inputs.arguments import check_count
from bayesreg._runtime.threads import single_threaded_blas
lazy from bayesreg._base.estimator import BayesianEstimator


def sample_prior_predictive(
    self: BayesianEstimator, X: Any, y: Any = None, *, random_state: Any = None, **row_inputs: Any
) -> ndarray:
    """Draw parameters from the priors, and new observations given them.

    A fitted estimator uses ``priors_``. Before ``fit``, every prior whose default follows the
    data must be given, or else ``y``. See :doc:`/priors`. The estimator is not changed.

    $parameters_X
    y : array-like of shape (n_samples,), optional
        A regression's outcome for those rows. It sets only the default priors and the classes, as
        ``fit(X, y)`` would. Before ``fit``, it defaults to a formula's outcome, if ``X`` has it.
    random_state : int, RandomState or Generator, optional
        By default the estimator's.
    $row_inputs

    Returns
    -------
    ndarray of shape (n_chains, n_draws, n_samples, ...)
        One observation for each draw and row, as from :meth:`sample_predictive`.
    """
    shape = check_count(self.n_chains, "n_chains"), check_count(self.n_draws, "n_draws", 2)
    self._check_posterior_size(1)
    seed = self.random_state if random_state is None else random_state
    with single_threaded_blas():
        draws = self._sample_prior(X, y, row_inputs, SamplerContext(shape[1], shape[0], seed))
    return draws.reshape(shape + draws.shape[1:])


def reject_prior_sampling(self: BayesianEstimator, *_: Any) -> ndarray:
    raise TypeError(
        f"{type(self).__name__} has no `sample_prior_predictive`: its priors don't define outcomes "
        "from `X` alone, as a series depends on its observed start and a custom model has only a "
        "log density. Simulate from the priors with NumPy."
    )


def check_fitted_priors(model: BayesianEstimator, y: Any) -> None:
    """For a model that resolves its priors only while it samples."""
    if y is not None or not hasattr(model, "priors_"):
        raise ValueError(
            f"{type(model).__name__} draws only from the priors of a fit, in `priors_`. Call `fit` "
            "first, and then `sample_prior_predictive` without `y`."
        )
