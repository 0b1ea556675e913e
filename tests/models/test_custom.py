import itertools
import math
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special, stats
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from bayesreg import CustomModel, Parameter
from bayesreg._kernels.simd import diagnostics
from bayesreg._models.custom.density import CustomDensity
from bayesreg._models.custom.mode import find_custom_mode
from bayesreg._models.custom.parameters import ParameterLayout
from bayesreg._models.custom.user_functions import UserFunction, UserPrior


def assert_means(draws, expected):
    values = np.stack(draws, axis=-1).astype(float)
    error = values.std(axis=(0, 1)) / np.sqrt(diagnostics.compute_mean_ess(values))
    assert np.abs((values.mean(axis=(0, 1)) - expected) / error).max() < 4.5


def compute_grid_means(log_density, quantities):
    weights = np.exp(log_density - log_density.max())
    return [np.average(each, weights=weights) for each in quantities]


def normal_logpdf(x, loc, scale):
    return -0.5 * ((x - loc) / scale) ** 2 - np.log(scale) - 0.5 * math.log(2 * math.pi)


def compute_linear_mean(p, X):
    return p["intercept"] + p["coef"] @ X.T


def compute_log_likelihood(p, X, y):
    return normal_logpdf(y, compute_linear_mean(p, X), 1.0)


def compute_log_prior(p):
    return normal_logpdf(p["intercept"], 0, 2), normal_logpdf(p["coef"], 0, 2)


def simulate_outcomes(p, X, rng):
    return compute_linear_mean(p, X) + rng.normal(
        size=len(X)
    )  # on a batch, this would share the noise


def build_model(**changes):
    arguments = {
        "parameters": {"intercept": Parameter(), "coef": Parameter("feature")},
        "log_likelihood_fn": compute_log_likelihood,
        "log_prior_fn": compute_log_prior,
        "mean_fn": compute_linear_mean,
        "simulate_fn": simulate_outcomes,
        "random_state": 0,
    }
    return CustomModel(**arguments | changes)


def simulate_data(n=30):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 2))
    return X, rng.normal(1 + X @ [1, -2])


def test_fit_linear_model_matches_closed_form():
    X, y = simulate_data()
    weights = np.arange(30) % 3
    model = build_model().fit(X, y, sample_weight=weights)
    design = np.c_[np.ones(30), X]
    cov = np.linalg.inv(design.T * weights @ design + np.eye(3) / 4)
    mean = cov @ (design.T @ (weights * y))
    draws = [model.posterior_["intercept"], *np.moveaxis(model.posterior_["coef"], -1, 0)]
    assert_means(draws + [x**2 for x in draws], np.r_[mean, mean**2 + cov.diagonal()])
    center, sd = design @ mean, np.sqrt(1 + (design @ cov * design).sum(axis=1))
    assert_allclose(model.predict(X, return_std=True), [center, sd], atol=0.05)
    assert_allclose(
        model.predict_interval(X, level=0.9).T, stats.norm.interval(0.9, center, sd), atol=0.1
    )
    assert_array_equal(model.predict_interval(X[:2]), model.predict_interval(X[:2]))
    assert ((model.sample_predictive(X) - center) / sd).std() == pytest.approx(1, abs=0.02)
    assert model.score(X, y) == pytest.approx(normal_logpdf(y, center, sd).mean(), abs=0.01)
    outcome, means = (
        model._build_predictive(X[:2]).get_distribution(slice(0, 2)),
        model.sample_mean(X[:2]),
    )
    assert outcome.variance().mean() == pytest.approx(1, abs=0.01)
    assert_allclose(outcome.cdf(y[:2]), special.ndtr(y[:2] - means.reshape(-1, 2)), atol=0.2)

    pointwise = model.log_likelihood(X, y).reshape(-1, 30)
    lppd = np.log(np.exp(pointwise).mean(axis=0))
    assert model.waic_ == pytest.approx(-2 * (lppd - pointwise.var(axis=0, ddof=1)) @ weights)
    at_mean = normal_logpdf(y, model.predict(X), 1.0)
    assert model.p_dic_ == pytest.approx(2 * (at_mean - pointwise.mean(axis=0)) @ weights)


def test_fit_logit_matches_quadrature():
    rng = np.random.default_rng(1)
    x = rng.normal(size=25)
    y = rng.logistic(2 * x) > 0
    model = build_model(
        log_likelihood_fn=lambda p, X, y: special.log_expit((2 * y - 1) * compute_linear_mean(p, X))
    ).fit(x[:, None], y)
    a, b = np.meshgrid(np.linspace(-5, 5, 150), np.linspace(-3, 12, 150))
    log_density = special.log_expit((2 * y - 1) * (a[..., None] + b[..., None] * x)).sum(axis=-1)
    expected = compute_grid_means(log_density - (a * a + b * b) / 8, [a, b, a * a, b * b, a * b])
    a, b = model.posterior_["intercept"], model.posterior_["coef"][..., 0]
    assert_means([a, b, a * a, b * b, a * b], expected)


def compute_school_effects(p, X):
    return p["mu"] + p["tau"] * p["z"][..., X[:, 0].astype(int)]


def compute_school_gradient(p, X, y):
    residual_gradient = (y - compute_school_effects(p, X)) / X[:, 1] ** 2
    return {
        "mu": residual_gradient.sum() - p["mu"] / 31.62**2,
        "tau": residual_gradient @ p["z"] - 2 * p["tau"] / (25 + p["tau"] ** 2),
        "z": p["tau"] * residual_gradient - p["z"],
    }


@pytest.mark.parametrize("gradient", [None, compute_school_gradient])
def test_fit_eight_schools_matches_quadrature(gradient):
    y, sd = np.array([28, 8, -3, 7, -1, 1, 18, 12]), np.array([15, 10, 16, 11, 9, 11, 10, 18])
    model = CustomModel(
        parameters={"mu": Parameter(), "tau": Parameter(lower=0), "z": Parameter(8)},
        log_likelihood_fn=lambda p, X, y: normal_logpdf(y, compute_school_effects(p, X), X[:, 1]),
        log_prior_fn=lambda p: (
            normal_logpdf(p["mu"], 0, 31.62),
            -np.log1p((p["tau"] / 5) ** 2),
            -0.5 * p["z"] ** 2,
        ),
        gradient_fn=gradient,
        random_state=0,
    ).fit(np.c_[np.arange(8), sd], y)
    mu, tau = np.meshgrid(np.linspace(-30, 45, 150), np.arange(0.05, 80, 0.1))
    log_density = normal_logpdf(y, mu[..., None], np.hypot(tau[..., None], sd)).sum(axis=-1)
    log_density += normal_logpdf(mu, 0, 31.62) - np.log1p((tau / 5) ** 2)
    first = mu + (y[0] - mu) * tau**2 / (tau**2 + sd[0] ** 2)
    expected = compute_grid_means(log_density, [mu, mu**2, tau, tau < 1, tau > 10, first])
    mu, tau, z = model.posterior_.values()
    assert_means([mu, mu**2, tau, tau < 1, tau > 10, mu + tau * z[..., 0]], expected)


def test_fit_nuts_with_finite_differences_matches_closed_form(monkeypatch):
    monkeypatch.setattr("bayesreg._inference.selection._sampler_override", ("nuts",))
    model = CustomModel(
        parameters={"rate": Parameter(4, lower=0)},
        log_likelihood_fn=lambda p, X, y: y * np.log(p["rate"] @ X.T) - p["rate"] @ X.T,
        log_prior_fn=lambda p: -p["rate"],
        n_chains=2,
        random_state=0,
    ).fit(np.eye(4), [1, 2, 5, 9])
    assert model.sampler_info_["route"] == "nuts"
    rates, shape = list(np.moveaxis(model.posterior_["rate"], -1, 0)), np.array([2, 3, 6, 10])
    assert_means(rates + [x**2 for x in rates], np.r_[shape / 2, shape * (shape + 1) / 4])


def test_fit_growth_curve_matches_least_squares():
    def curve(age, size, middle, rate):
        return size * special.expit(rate * (age - middle))

    age = np.linspace(100, 1600, 200)
    y = np.random.default_rng(2).normal(curve(age, 190, 700, 0.004), 5)
    model = CustomModel(
        parameters={
            "size": Parameter(lower=0, start=100),
            "middle": Parameter(lower=0, upper=2000),
            "rate": Parameter(lower=0, start=0.01),
            "sigma": Parameter(lower=0),
        },
        log_likelihood_fn=lambda p, X, y: normal_logpdf(
            y, curve(X[:, 0], p["size"], p["middle"], p["rate"]), p["sigma"]
        ),
        log_prior_fn=lambda p: -p["size"] / 1000 - p["rate"] - p["sigma"] / 100,
        random_state=0,
    ).fit(age[:, None], y)
    best, cov = optimize.curve_fit(curve, age, y, [190, 700, 0.004])
    table, error = model.summary(["size", "middle", "rate"]), np.sqrt(cov.diagonal())
    assert np.abs((table["mean"] - best) / error).max() < 0.15
    assert_allclose(table["sd"], error, rtol=0.08)


@pytest.mark.parametrize("has_gradient", [False, True])
@pytest.mark.parametrize("lower", [-np.inf, 0])
@pytest.mark.parametrize(
    ("y_scale", "x_scale"), [(1e-8, 1), (1e5, 1), (1e10, 1), (1e10, 1e18), (1e-8, 1e-18)]
)
def test_fit_without_start_at_any_scale_matches_closed_form(y_scale, x_scale, lower, has_gradient):
    rng = np.random.default_rng(0)
    design = np.c_[np.ones(50), rng.uniform(0, 5, 50)]
    y = rng.normal(design @ [20, 3])

    def compute_gradient(p, X, y):
        z = (y - compute_linear_mean(p, X)) / p["sigma"]
        gradient = {"intercept": z.sum(), "coef": z @ X, "sigma": z @ z - len(y) - 1}
        return {name: value / p["sigma"] for name, value in gradient.items()}

    model = build_model(
        parameters={
            "intercept": Parameter(lower=lower),
            "coef": Parameter(1, lower=lower),
            "sigma": Parameter(lower=0),
        },
        log_likelihood_fn=lambda p, X, y: normal_logpdf(y, compute_linear_mean(p, X), p["sigma"]),
        log_prior_fn=lambda p: -np.log(p["sigma"]),
        gradient_fn=compute_gradient if has_gradient else None,
    ).fit(design[:, 1:] * x_scale, y * y_scale)
    assert model.sampler_info_["route"] == "independence"
    intercept, coef, sigma = (draws / y_scale for draws in model.posterior_.values())
    expected, residual_sum_of_squares = np.linalg.lstsq(design, y)[:2]
    assert_means(
        [intercept, coef[..., 0] * x_scale, sigma**2], np.r_[expected, residual_sum_of_squares / 46]
    )


@pytest.mark.parametrize("prior_width", [3, 100])
@pytest.mark.parametrize(("y_scale", "x_scale"), [(1e5, 1), (1e5, 1e5), (1e-8, 1e5), (1e10, 1e-6)])
def test_fit_nonlinear_curve_without_start_matches_least_squares(y_scale, x_scale, prior_width):
    """Newton's method alone can end at a local mode, where sigma explains all of y."""

    def compute_mean(x, size, rate):
        return size * np.exp(-rate * x)

    x = np.linspace(0.1, 10, 200)
    y = np.random.default_rng(0).normal(compute_mean(x, 1, 0.3), 0.02)
    scales = {"size": y_scale, "rate": 1 / x_scale, "sigma": y_scale}
    model = CustomModel(
        parameters=dict.fromkeys(scales, Parameter(lower=0)),
        log_likelihood_fn=lambda p, X, y: normal_logpdf(
            y, compute_mean(X[:, 0], p["size"], p["rate"]), p["sigma"]
        ),
        log_prior_fn=lambda p: [normal_logpdf(p[k], 0, prior_width * scales[k]) for k in scales],
        random_state=0,
    ).fit(x[:, None] * x_scale, y * y_scale)
    expected, cov = optimize.curve_fit(compute_mean, x, y, [1, 0.3])
    means = np.array([model.posterior_.mean(name) / scales[name] for name in ("size", "rate")])
    assert np.abs((means - expected) / np.sqrt(cov.diagonal())).max() < 0.15


def fit_with_flat_priors(parameters, log_likelihood, x, y):
    """Fail if the fit starts to sample, which takes far more calls than the mode search."""
    call_count = itertools.count()

    def count_calls(p, X, y):
        assert next(call_count) < 10_000
        return log_likelihood(p, X[:, 0], y)

    model = CustomModel(
        parameters=parameters, log_likelihood_fn=count_calls, log_prior_fn=lambda p: 0 * p["a"]
    )
    return model.fit(x[:, None], y)


@pytest.mark.parametrize("scale", [1e-8, 1, 1e5])
@pytest.mark.parametrize(
    ("parameter", "compute_mean", "entry"),
    [
        (Parameter(), lambda p, x: p["a"], "`b`"),
        (Parameter(lower=0), lambda p, x: p["a"], "`b`"),
        (Parameter(2), lambda p, x: p["a"] + p["b"][..., :1] * x, r"`b\[1\]`"),
        (Parameter(), lambda p, x: p["a"] + p["b"], "`[ab]`"),
        (Parameter(start=1), lambda p, x: p["a"] * p["b"], "`[ab]`"),
    ],
    ids=["unused", "unused positive", "unused entry", "sum", "product"],
)
def test_fit_unidentified_parameter_raises_with_its_name(parameter, compute_mean, entry, scale):
    x, noise = np.random.default_rng(0).normal(size=(2, 40))
    with pytest.raises(ValueError, match=f"improper in {entry}.*proper prior"):
        fit_with_flat_priors(
            {"a": Parameter(), "b": parameter, "sigma": Parameter(lower=0)},
            lambda p, x, y: normal_logpdf(y, compute_mean(p, x), p["sigma"]),
            x,
            scale * (2 + noise),
        )


def test_fit_separated_classes_with_flat_prior_raises_with_coefficient_name():
    x = np.linspace(-1, 1, 20)
    with pytest.raises(ValueError, match="improper in `a`"):
        fit_with_flat_priors(
            {"a": Parameter()}, lambda p, x, y: special.log_expit(y * p["a"] * x), x, np.sign(x)
        )


@pytest.mark.parametrize("value", [0, 3.7, 1e5])
def test_fit_zero_residuals_raises_with_parameter_name(value):
    with pytest.raises(ValueError, match=r"`a` is narrower than its rounding error.*`lower`"):
        fit_with_flat_priors(
            {"a": Parameter(), "sigma": Parameter(lower=0)},
            lambda p, x, y: normal_logpdf(y, p["a"], p["sigma"]),
            np.zeros(20),
            np.full(20, value),
        )


@pytest.mark.parametrize("scale", [1e-6, 1, 1e5])
def test_find_custom_mode_centered_hierarchy_returns_marginal_mode(scale):
    """The joint density is unbounded at tau = 0, although the posterior is proper."""
    y = scale * np.array([2.8, 0.8, -0.3, 0.7, -0.1, 0.1, 1.8, 1.2])
    layout = ParameterLayout({"tau": Parameter(lower=0), "effect": Parameter(8)}, 0)
    likelihood = UserFunction(lambda p, X, y: normal_logpdf(y, p["effect"], scale), "", layout)
    prior = UserPrior(
        lambda p: (normal_logpdf(p["effect"], scale, p["tau"]), -p["tau"] / scale), "", layout
    )
    likelihood.accepts_batch = prior.accepts_batch = True
    functions = {"log_likelihood_fn": likelihood, "log_prior_fn": prior}
    density = CustomDensity(functions, np.empty((8, 0)), y, None)
    log_tau = find_custom_mode(density, layout, density.compute_log_priors).center[0]
    tau = scale * np.geomspace(0.01, 10, 200)
    marginal = normal_logpdf(y, scale, np.hypot(tau[:, None], scale)).sum(axis=1) - tau / scale
    expected = np.log(tau[(marginal + np.log(tau)).argmax()])
    assert log_tau == pytest.approx(expected, abs=np.log(9))  # the spacing of the search's grid


def test_fit_censored_weibull_matches_quadrature():
    rng = np.random.default_rng(3)
    x = rng.normal(size=40)
    time = np.exp(0.7 * x) * rng.weibull(1.5, 40)
    event, time = time < 1.2, np.minimum(time, 1.2)

    def log_likelihood(p, X, y):
        z = p["shape"] * (np.log(y[:, 0]) - p["coef"] @ X.T)
        return y[:, 1] * (np.log(p["shape"] / y[:, 0]) + z) - np.exp(z)

    model = CustomModel(
        parameters={"coef": Parameter("feature"), "shape": Parameter(lower=0)},
        log_likelihood_fn=log_likelihood,
        log_prior_fn=lambda p: (-0.5 * p["coef"] ** 2, -p["shape"]),
        random_state=0,
    ).fit(pd.DataFrame({"dose": x}), pd.DataFrame({"time": time, "event": event}))
    coef, shape = np.meshgrid(np.linspace(-1, 3, 100), np.linspace(0.2, 4, 100))
    distribution = stats.weibull_min(shape[..., None], scale=np.exp(coef[..., None] * x))
    log_density = np.where(event, distribution.logpdf(time), distribution.logsf(time)).sum(axis=-1)
    expected = compute_grid_means(
        log_density - coef**2 / 2 - shape, [coef, shape, coef**2, shape**2]
    )
    coef, shape = model.posterior_["coef"][..., 0], model.posterior_["shape"]
    assert_means([coef, shape, coef**2, shape**2], expected)
    assert list(model.summary().index) == ["coef[dose]", "shape"]


def test_fit_discontinuous_density_uses_slice_sampling(monkeypatch):
    """Uniform(0, limit) data under the prior 1 / limit give a Pareto posterior, bounded below."""
    monkeypatch.setattr("bayesreg._inference.selection._sampler_override", ("nuts", "slice"))
    model = CustomModel(
        parameters={"limit": Parameter(lower=0, start=5)},
        log_likelihood_fn=lambda p, X, y: np.where(y < p["limit"], -np.log(p["limit"]), -np.inf),
        log_prior_fn=lambda p: -np.log(p["limit"]),
        n_chains=2,
        random_state=0,
    ).fit(np.empty((3, 0)), [1.0, 2.0, 0.5])
    assert model.sampler_info_["route"] == "slice"
    exponential = 3 * np.log(model.posterior_["limit"] / 2)
    assert_means([exponential, exponential < 0.1, exponential > 3], [1, 0.09516, 0.04979])


@pytest.mark.parametrize(
    ("likelihood", "accepts_batch"),
    [
        (compute_log_likelihood, True),
        (lambda p, X, y: normal_logpdf(y, p["intercept"] + X @ p["coef"], 1.0), False),
        (lambda p, X, y: normal_logpdf(y, p["intercept"] + p["coef"][:, :] @ X.T, 1.0), True),
        (lambda p, X, y: normal_logpdf(y, np.mean(p["intercept"]) + p["coef"] @ X.T, 1.0), False),
    ],
    ids=["either", "one draw", "only batches", "reduces over draws"],
)
def test_fit_any_call_mode_has_same_posterior(likelihood, accepts_batch):
    model = build_model(log_likelihood_fn=likelihood).fit(*simulate_data())
    assert ("log_likelihood_fn" in model.sampler_info_["batched"]) == accepts_batch
    assert "simulate_fn" not in model.sampler_info_["batched"]
    expected = build_model().fit(*simulate_data())
    differences = [
        model.posterior_[name] - expected.posterior_[name] for name in ("intercept", "coef")
    ]
    assert np.abs(np.dstack(differences).mean(axis=(0, 1))).max() < 0.025  # five Monte Carlo errors
    assert model.waic_ == pytest.approx(expected.waic_, abs=0.6)


def test_fit_constraint_over_batch_rejects_only_violating_draws():
    def prior(p):
        return -np.inf if np.any(p["intercept"] > 1.2) else compute_log_prior(p)

    model = build_model(log_prior_fn=prior).fit(*simulate_data())
    free = build_model(n_draws=20000).fit(*simulate_data()).posterior_["intercept"]
    assert_means([model.posterior_["intercept"]], free[free < 1.2].mean())


def write_to_x(p, X, y):
    X[0] = 0


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"log_likelihood_fn": lambda *a: compute_log_likelihood(*a).sum()}, r"shape \(30,\); got"),
        ({"log_likelihood_fn": lambda *a: None}, "must return real numbers; got None"),
        ({"log_likelihood_fn": lambda p, X, y: np.log(X[:, 1])}, "NaN in row 0 at the start"),
        ({"log_likelihood_fn": write_to_x}, "read-only"),
        ({"log_prior_fn": lambda p: np.log(p["intercept"])}, "`log_prior_fn` is -inf at the start"),
        ({"log_prior_fn": None}, "`log_prior_fn` must be a function"),
        ({"mean_fn": lambda p, X: X}, "`mean_fn` must return one value for each row"),
        ({"gradient_fn": lambda p, X, y: {"coef": 0}}, "a dict with the keys"),
        ({"gradient_fn": lambda p, X, y: p}, "disagrees with finite differences"),
        ({"parameters": ["coef"]}, "`parameters` must be a dict"),
        ({"parameters": {"a": 1}}, "must be a Parameter"),
        ({"parameters": {"a": Parameter(0)}}, "shape` must be an integer"),
        ({"parameters": {"a": Parameter(lower=1, upper=1)}}, "less than `upper`"),
        ({"parameters": {"a": Parameter(lower=0, start=0)}}, "inside the bounds"),
        ({"parameters": {"a": Parameter(2, lower=[0, 0, 0])}}, r"arrays of shape \(2,\)"),
    ],
)
def test_fit_invalid_arguments_raises(changes, message):
    with pytest.raises((ValueError, TypeError, RuntimeError), match=message):
        build_model(**changes).fit(*simulate_data())


@pytest.mark.parametrize("calls", [0, 500])
def test_fit_exception_in_user_function_keeps_traceback(calls):
    remaining = iter(range(calls))

    def raise_after_calls(p, X, y):
        return compute_log_likelihood(p, X, y) + 0 * [0][next(remaining, None) is None]

    with pytest.raises(RuntimeError, match="`log_likelihood_fn` raised IndexError") as caught:
        build_model(log_likelihood_fn=raise_after_calls, batched=None if calls == 0 else False).fit(
            *simulate_data()
        )
    assert (
        caught.value.__cause__.__traceback__.tb_next.tb_frame.f_code is raise_after_calls.__code__
    )


def test_predict_without_function_raises_with_its_name():
    X, y = simulate_data()
    model = build_model(mean_fn=None, simulate_fn=None).fit(X, y)
    with pytest.raises(ValueError, match="`mean_fn`"):
        model.predict(X)
    with pytest.raises(ValueError, match="`simulate_fn`"):
        model.predict_interval(X)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.floats(-50, 50), st.floats(0.1, 50), st.floats(0.01, 0.99), st.booleans(), st.booleans())
def test_parameter_layout_jacobian_and_gradient_match_finite_differences(
    low, width, fraction, below, above
):
    start = low + fraction * width
    bounds = {"lower": low if below else -np.inf, "upper": low + width if above else np.inf}
    layout = ParameterLayout({"a": Parameter(start=start, **bounds)}, 0)
    points = layout.start + np.array([[-1e-4], [0], [1e-4]])
    values, jacobians = layout.constrain(points)[:, 0], layout.compute_log_jacobians(points)
    assert values[1] == pytest.approx(start, abs=1e-9)
    constant = width if below and above else 1
    assert abs(values[2] - values[0]) / 2e-4 == pytest.approx(
        constant * np.exp(jacobians[1]), rel=1e-5
    )
    log_densities = 3 * values + jacobians
    gradient = layout.transform_gradients(points, np.full((3, 1), 3.0))[1, 0]
    assert gradient == pytest.approx((log_densities[2] - log_densities[0]) / 2e-4, abs=1e-5)


def test_predict_after_pickling_matches_fit_on_threads():
    X, y = simulate_data(90)
    scores = cross_val_score(make_pipeline(StandardScaler(), build_model()), X, y, cv=3)
    assert scores.mean() == pytest.approx(-1.45, abs=0.2)
    model = pickle.loads(pickle.dumps(build_model().fit(X, y)))
    assert_array_equal(model.predict(X), build_model(n_jobs=2).fit(X, y).predict(X))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_check_estimator_passes():
    reason = "Weights and repeats give the same posterior, but not the same draws."
    expected = {f"check_sample_weight_equivalence_on_{x}_data": reason for x in ("dense", "sparse")}
    expected["check_estimators_empty_data_messages"] = "A model may need no column."
    check_estimator(build_model(n_draws=50, n_chains=2), expected_failed_checks=expected)
