"""The censored and survival families."""

import pickle

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from montecarlo import assert_matches_grid
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, special, stats
from sklearn.model_selection import KFold, cross_validate

import bayesreg
from bayesreg import BayesianCox, CensoredRegressor, SurvivalRegressor, compare, log_score, plot
from bayesreg._families.censored import TobitFamily
from bayesreg._families.cox import BASELINE_PRIOR, CoxFamily
from bayesreg._families.survival import AcceleratedFamily
from bayesreg._kernels.log_density import RegressionPrior
from bayesreg._regression.approximations import sigma_points
from bayesreg.datasets import load_lung
from bayesreg.inspection import kfold, quantile_residuals
from bayesreg.priors import Gamma, Normal
from bayesreg.terms import GroupEffect, Linear

QUICK = {"n_draws": 250, "random_state": 0}
NOISES = {"weibull": stats.gumbel_l, "lognormal": stats.norm, "loglogistic": stats.logistic}
COX = CoxFamily(("a", "b"), (0.3, 0.5, 1.5, 2.0), 1.7)
FAMILIES = {name: AcceleratedFamily(name) for name in NOISES} | {"tobit": TobitFamily(), "cox": COX}
parametrize_models = pytest.mark.parametrize(
    "estimator", [CensoredRegressor, SurvivalRegressor, BayesianCox]
)


def censor(rng, times):
    """Some times are observed. Two random visits censor the others: right, left or between them."""
    visits = np.sort(rng.lognormal(0, 0.8, (len(times), 2)))
    edges = np.pad(visits, [(0, 0), (1, 1)], constant_values=(0, np.inf))
    bounds = np.take_along_axis(edges, (visits < times[:, None]).sum(axis=1)[:, None] + [0, 1], 1)
    return np.where(rng.random((len(times), 1)) < 0.4, times[:, None], bounds)


def simulate(n=100, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"x": rng.normal(size=n), "g": np.arange(n) % 5})
    return X, censor(rng, np.exp(0.5 * X.x.to_numpy()) * rng.weibull(1.5, n))


def build_kernel_inputs(name, n=301):
    """Return y, the entry times and strata, eta, and the auxiliary coordinates."""
    rng = np.random.default_rng(0)
    y = censor(rng, rng.lognormal(0, 0.8, n))
    entry = y[:, 0] * rng.random(n) * (rng.random(n) < 0.5)
    row_values = np.column_stack([entry, rng.integers(2, size=n)])
    if name == "tobit":
        y, row_values = np.where(y == 0, -np.inf, y), None
    return (
        y,
        row_values,
        rng.normal(size=n),
        rng.normal(0, 0.5, len(FAMILIES[name].auxiliary_names)),
    )


def evaluate_kernel(family, y, row_values, eta, coordinates):
    statistics = family.compute_response_statistics(y, row_values)
    return family.compute_log_density(y, statistics, eta[None, None], coordinates[None].copy())[0]


@pytest.mark.parametrize("name", [*NOISES, "tobit"])
@pytest.mark.parametrize("spread", [1, 100])
@np.errstate(all="ignore")
@pytest.mark.usefixtures("variant")
def test_kernel_every_censoring_in_tails_matches_scipy(name, spread):
    y, row_values, eta, log_sigma = build_kernel_inputs(name)
    eta = eta * spread if name != "weibull" else np.maximum(eta * spread, -8)
    noise = NOISES.get(name, stats.norm)(eta, np.exp(log_sigma))
    lower, upper = y.T if name == "tobit" else np.log(y.T)
    is_left = upper < eta
    larger = np.where(is_left, noise.logcdf(upper), noise.logsf(lower))
    smaller = np.where(is_left, noise.logcdf(lower), noise.logsf(upper))
    expected = np.where(
        lower == upper, noise.logpdf(lower), larger + np.log(-np.expm1(smaller - larger))
    )
    if name != "tobit":
        expected -= np.where(lower == upper, lower, 0) + noise.logsf(np.log(row_values[:, 0]))
    actual = evaluate_kernel(FAMILIES[name], y, row_values, eta, log_sigma)
    assert_allclose(actual, expected, rtol=1e-9, atol=1e-9)


@pytest.mark.usefixtures("variant")
def test_weibull_kernel_left_tail_past_underflow_is_exponential():
    y, eta = np.array([[0, 1], [1, np.e]]), np.full(2, 5000.0)
    actual = evaluate_kernel(FAMILIES["weibull"], y, None, eta, np.zeros(1))
    assert_allclose(actual, np.log(y[:, 1] - y[:, 0]) - eta, rtol=1e-14)


@pytest.mark.usefixtures("variant")
def test_cox_kernel_every_censoring_matches_integrated_hazard():
    y, row_values, eta, coordinates = build_kernel_inputs("cox", 60)
    baselines, knots = COX.report_auxiliary(coordinates)["log_baseline"], np.array(COX.knots)
    expected = []
    for (lower, upper), (entry, stratum), risk in zip(y, row_values, np.exp(eta), strict=True):

        def compute_hazard(t, values=baselines[int(stratum)], risk=risk):
            start = min(t / knots[0], 1) ** (COX.initial_slope - 1)
            return risk * start * np.exp(np.interp(np.log(t), np.log(knots), values))

        def integrate_hazard(start, stop, compute_hazard=compute_hazard):
            return integrate.quad(compute_hazard, start, stop, points=knots, epsabs=1e-11)[0]

        last = compute_hazard(lower) if lower == upper else 1.0
        if lower < upper < np.inf:
            last = -np.expm1(-integrate_hazard(lower, upper))
        expected.append(np.log(last) - integrate_hazard(entry, lower))
    assert_allclose(evaluate_kernel(COX, y, row_values, eta, coordinates), expected, atol=1e-7)


@pytest.mark.parametrize("name", FAMILIES)
@pytest.mark.usefixtures("variant")
def test_kernel_gradient_every_censoring_matches_finite_differences(name):
    family, (y, row_values, eta, coordinates) = FAMILIES[name], build_kernel_inputs(name)
    gradients = family.build_kernel().evaluate_pointwise(
        family.summarize_outcome(y),
        family.compute_response_statistics(y, row_values),
        eta[None, None],
        coordinates[None],
        True,
    )[1][0]
    for gradient, step in zip(gradients, 1e-5 * np.eye(len(gradients)), strict=True):
        up, down = (
            evaluate_kernel(family, y, row_values, eta + h[0], coordinates + h[1:])
            for h in (step, -step)
        )
        assert_allclose(gradient, (up - down) / 2e-5, rtol=1e-5, atol=1e-6)


def test_cox_prior_equal_spacing_is_t_on_second_differences():
    family, prior = CoxFamily(("a", "b"), (1.0, 3, 9, 27)), BASELINE_PRIOR
    points = np.random.default_rng(0).normal(size=(5, 8))
    g = family.report_auxiliary(points)["log_baseline"] + np.log(family.knots)
    roughness = stats.multivariate_t(shape=prior["scale"] ** 2 * np.eye(2), df=prior["df"])
    expected = roughness.logpdf(np.diff(g, 2)).sum(axis=1)
    expected += stats.norm.logpdf(g.mean(axis=2), 0, prior["level_sd"]).sum(axis=1)
    expected += stats.norm.logpdf(g[..., -1] - g[..., 0], prior["rise_loc"], prior["rise_sd"]).sum(
        1
    )
    equal, unequal = (
        RegressionPrior(np.zeros((0, 0)), np.zeros(0), np.zeros((8, 5)), each.build_kernel())
        for each in (family, COX)
    )
    assert np.ptp(equal.compute_log_densities(points) - expected) < 1e-10
    up, down = (unequal.compute_log_densities(points[0] + h * np.eye(8)) for h in (1e-6, -1e-6))
    assert_allclose(unequal.compute_gradients(points)[1][0], (up - down) / 2e-6, atol=1e-6)


@pytest.mark.parametrize("name", [*NOISES, "cox"])
def test_distribution_delayed_entry_agrees_with_kernel(name):
    family, (_, row_values, eta, coordinates) = FAMILIES[name], build_kernel_inputs(name, 40)
    draws = np.tile(eta, (1, 4000, 1)), np.tile(coordinates[:, None, None], (1, 4000, 1))
    distribution = family.build_distribution(*draws, row_values[None])
    times = row_values[:, 0] + np.geomspace(0.05, 3, 40)
    bounds = np.column_stack([times, np.full(40, np.inf)])
    expected = -np.expm1(evaluate_kernel(family, bounds, row_values, eta, coordinates))
    assert_allclose(distribution.cdf(times)[0], expected, atol=1e-10)
    samples = distribution.sample(np.random.default_rng(0))
    assert_allclose((samples <= times).mean(axis=0), expected, atol=4.5 * 0.5 / 4000**0.5)


@pytest.mark.parametrize("name", [*NOISES, "cox"])
def test_distribution_moments_match_integrated_survival(name):
    family, eta = FAMILIES[name], np.array([[[-3.0, 0, 1, 5]]])
    coordinates = build_kernel_inputs(name)[3] if name == "cox" else np.array([-1.5])
    row_values = np.array([[[0, 0], [0, 1], [0, 0], [0, 1]]])
    distribution = family.build_distribution(eta, coordinates[:, None, None], row_values)
    times = np.exp(log_times := np.linspace(-16, 14, 1500))
    survival = np.array([1 - distribution.cdf(t[None])[0] for t in times]).T
    mean, square = (k * np.trapezoid(survival * times**k, log_times) for k in (1, 2))
    assert_allclose(distribution.mean()[0], mean, rtol=2e-3)
    assert_allclose(distribution.variance()[0], square - mean**2, rtol=5e-3)


def test_posterior_weibull_few_censored_rows_matches_quadrature():
    y, entry = np.array([[2, 2], [0, 1.5], [3, np.inf], [1, 4], [5, 5]]), np.array([1, 0, 2, 0, 3])
    priors = {"intercept_prior": Normal(1, 1), "sigma_prior": Gamma(4, 5)}
    model = SurvivalRegressor(random_state=0, **priors).fit(np.zeros((5, 1)), y, entry=entry)

    def compute_log_density(intercept, log_sigma):
        time = stats.weibull_min(np.exp(-log_sigma), scale=np.exp(intercept))
        total = stats.norm.logpdf(intercept, 1) + 4 * log_sigma - 5 * np.exp(log_sigma)
        for (lower, upper), start in zip(y, entry, strict=True):
            interval = np.log(np.maximum(-np.expm1(time.logsf(upper) - time.logsf(lower)), 1e-300))
            term = time.logpdf(lower) if lower == upper else time.logsf(lower) + interval
            total = total + term - time.logsf(start)
        return total

    draws = model.posterior_["intercept"], np.log(model.posterior_["sigma"])
    axes = np.linspace(-3, 4.5, 150), np.linspace(-2.5, 1.5, 100)
    assert_matches_grid(draws, axes, compute_log_density)


@pytest.mark.parametrize(
    ("strata", "coef", "se"),
    [
        (None, [0.011067, 0.552612, 0.463729], [0.009267, 0.167739, 0.113577]),
        ("sex", [0.010566, 0.462424], [0.009241, 0.114761]),
    ],
)
def test_cox_lung_data_matches_partial_likelihood(strata, coef, se):
    """The values are from ``coxph`` in the R package survival."""
    lung = load_lung()
    y = np.rec.fromarrays([lung.died > 0, lung.time])
    model = BayesianCox(strata=strata, random_state=0).fit(lung[["age", "sex", "ecog"]], y)
    assert (np.abs(model.coef_ - coef) < 0.2 * np.array(se)).all()
    assert_allclose(model.posterior_.stacked("coef").std(axis=0), se, rtol=0.08)
    if strata is None:
        assert model.score(lung[["age", "sex", "ecog"]], y) == pytest.approx(0.6371, abs=0.003)


@parametrize_models
@pytest.mark.parametrize("terms", [None, [GroupEffect("g")]])
def test_fit_any_unit_of_y_gives_same_model(estimator, terms):
    X, y = simulate()
    first, second = (estimator(terms=terms, random_state=0).fit(X, y * unit) for unit in (1, 1e9))
    new = X[:5].assign(g=[0, 1, 7, 8, 9])
    assert_allclose(second.predict(new) / 1e9, first.predict(new), rtol=0.03, atol=0.02)
    jacobian = np.log(1e9) * np.mean(y[:5, 0] == y[:5, 1])
    expected = log_score(first, new, y[:5]) - jacobian
    assert log_score(second, new, 1e9 * y[:5]) == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize("estimator", [SurvivalRegressor, BayesianCox])
def test_fit_start_stop_rows_match_whole_rows(estimator):
    X, y = simulate()
    X, y = X[y[:, 0] > 0], y[y[:, 0] > 0]
    model, cut = estimator(**QUICK).fit(X, y), y[:, 0] / 3
    before = model.log_likelihood(X, np.column_stack([cut, cut + np.inf]))
    assert_allclose(before + model.log_likelihood(X, y, entry=cut), model.log_likelihood(X, y))
    delayed = estimator(**QUICK).fit(X, y, entry=cut)
    with pytest.raises(ValueError, match="fitted with `entry`"):
        delayed.score(X, y)
    with pytest.raises(ValueError, match="different observations"):
        compare([model, delayed])
    by_column = estimator(entry="start", **QUICK).fit(X.assign(start=cut), y)
    assert_array_equal(
        by_column.predict_survival(X.assign(start=9), 1), delayed.predict_survival(X, 1)
    )
    assert (by_column.sample_predictive(X[:2].assign(start=9)) >= 9 - 1e-9).all()


@pytest.mark.parametrize(
    "model", [SurvivalRegressor(distribution="loglogistic"), BayesianCox(strata="g")]
)
def test_predictions_survival_quantiles_and_median_agree(model):
    X, y = simulate(200)
    model, new = model.set_params(**QUICK).fit(X, y), X[:4]
    quantiles = model.predict_quantiles(new, [0.1, 0.5, 0.9])
    survival = np.array([model.predict_survival(new, each)[k] for k, each in enumerate(quantiles)])
    assert_allclose(survival, [[0.9, 0.5, 0.1]] * 4, atol=1e-4)
    assert_allclose(model.predict(new), quantiles[:, 1], rtol=0.08)
    assert_allclose(model.predict_survival(new, [0, 1e90]), [[1, 0]] * 4, atol=1e-9)
    assert stats.kstest(quantile_residuals(model, X, y), "norm").pvalue > 1e-4


@pytest.mark.parametrize("entry", [0, 0.5])
def test_cox_predictions_many_rows_are_within_monte_carlo_error(entry):
    X, y = simulate(400)
    model = BayesianCox(criteria=False, **QUICK).fit(X, y)
    many = X.iloc[np.arange(2000) % 400].reset_index(drop=True)
    many.loc[:4, "x"] *= 30  # these need the draws
    predictive = model._prepare_predictive(many[:40], {"entry": entry})
    assert sigma_points._reduce_draws(model._prepare_predictive(many, {})) is not None
    quantiles = model.predict_quantiles(many, [0.1, 0.9], entry=entry)[5:40]
    for level, times in zip([0.1, 0.9], quantiles.T, strict=True):
        cdf = predictive.get_distribution(slice(5, 40)).cdf(times)
        assert (np.abs(cdf.mean(axis=0) - level) < 0.5 * cdf.std(axis=0) / 1000**0.5 + 2e-5).all()
    actual = model.predict_survival(many, [0, entry + 0.5])[:40]
    cdf = (
        model._prepare_predictive(many[:40], {})
        .get_distribution(slice(None))
        .cdf(np.array([entry + 0.5]))
    )
    assert (
        np.abs(1 - actual[:, 1] - cdf.mean(axis=0)) < 0.5 * cdf.std(axis=0) / 1000**0.5 + 1e-9
    ).all()
    assert_allclose(actual[:, 0], 1)


def test_sample_mean_heavy_tailed_loglogistic_raises():
    X, y = simulate()
    model = SurvivalRegressor(distribution="loglogistic", **QUICK).fit(X, y**4)
    assert np.isfinite(model.predict_interval(X[:3])).all()
    with pytest.raises(ValueError, match=r"infinite.* `predict` for the median"):
        model.marginal_effects(X)


def test_tobit_default_prior_95_percent_censored_recovers_parameters():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 1))
    y = rng.normal(X[:, 0] - 2.3)
    bounds = np.column_stack([np.where(y < 0, -np.inf, y), np.maximum(y, 0)])
    model = CensoredRegressor(**QUICK).fit(X, bounds)
    assert 0.7 < model.priors_["sigma_prior"].scale / 2**0.5 < 1.4
    table = model.summary()
    assert (np.abs(table["mean"] - [-2.3, 1, 1]) < 4 * table.sd).all()


@pytest.mark.parametrize("groups", [[], [GroupEffect("g")]])
def test_tobit_predictor_for_sigma_recovers_slope(groups):
    rng, (X, _) = np.random.default_rng(1), simulate(300)
    y = np.floor(rng.normal(0, 2 * np.exp(0.5 * X.x)))
    bounds = 1e6 * np.column_stack([np.where(y < 0, -np.inf, y), np.maximum(y + 1, 0)])
    model = CensoredRegressor(terms=[Linear(["x"], parameter="sigma"), *groups], **QUICK)
    model.set_params(n_chains=1).fit(X, bounds)
    draws = model.posterior_["sigma_coef"]
    assert abs(draws.mean() - 0.5) < 4 * draws.std() < 0.4
    assert log_score(model, X.assign(g=9), bounds) == pytest.approx(-model.waic_ / 600, abs=0.1)


@parametrize_models
def test_log_likelihood_unseen_group_matches_integral_over_effect(estimator):
    X, y = simulate(60)
    model = estimator(terms=[GroupEffect("g")], n_draws=2, n_chains=1, random_state=0).fit(X, y)
    actual = model.log_likelihood(X[:12].assign(g=9), y[:12])[0]
    predictive, z = model._prepare_predictive(X[:12].assign(g=9), {}), np.linspace(-8, 8, 801)
    eta, sd = predictive.compute_eta(slice(None))[0], model.posterior_["g_sd"][0, :, None]
    terms = [
        predictive.evaluate_log_density(
            y[:12], slice(None), (eta + sd * x)[:, None], predictive.log_parameters
        )
        for x in z
    ]
    expected = special.logsumexp(terms, axis=0, b=0.02 * stats.norm.pdf(z)[:, None, None])
    assert_allclose(actual, expected, atol=1e-4)


@parametrize_models
def test_two_column_outcome_works_in_criteria_and_cross_validation(estimator):
    X, y = simulate()
    model = pickle.loads(pickle.dumps(estimator(**QUICK).fit(X, y)))
    pointwise = model.log_likelihood(X, pd.DataFrame(y)).reshape(1000, -1)
    elpd = special.logsumexp(pointwise, axis=0, b=1e-3) - pointwise.var(axis=0, ddof=1)
    assert model.waic_ == pytest.approx(-2 * elpd.sum())
    scoring = {"log": log_score, "concordance": lambda fit, *data: fit.score(*data)}
    scores = cross_validate(model, X, y, cv=KFold(2), scoring=scoring, error_score="raise")
    assert scores["test_concordance"].mean() > 0.6
    assert kfold(model, X, y, cv=KFold(2)).elpd == pytest.approx(100 * scores["test_log"].mean())
    assert model.to_arviz(X, y).observed_data["y"].shape == y.shape
    with pytest.raises(ValueError, match="`y` is censored"):
        plot.PredictiveCheckDisplay.from_estimator(model, X, y)


@pytest.mark.filterwarnings("ignore:LOO is unreliable")
def test_compare_checksum_depends_on_censoring():
    X, y = simulate()
    models = [
        estimator(**QUICK).fit(X, y)
        for estimator in (SurvivalRegressor, BayesianCox, CensoredRegressor)
    ]
    assert compare(models)["diff"].max() > 10
    assert compare([model.loo(X, y) for model in models])["diff"].max() > 10
    times = TobitFamily().summarize_outcome(y)
    observed = SurvivalRegressor(**QUICK).fit(X, np.column_stack([times, times]))
    assert len(compare([observed, bayesreg.BayesianGamma(**QUICK).fit(X, times)])) == 2
    with pytest.raises(ValueError, match="different observations"):
        compare([models[0], observed])


@parametrize_models
def test_fit_dask_bounds_match_local_fit(estimator):
    X, y = simulate()
    y[:50] = TobitFamily().summarize_outcome(y[:50])[:, None]  # a partition without censoring
    local = estimator(**QUICK).fit(X.to_numpy(), y)
    model = estimator(**QUICK).fit(da.from_array(X.to_numpy(), (50, 2)), da.from_array(y, (50, 1)))
    assert compare([local, model])["diff"].max() < 1.5  # rounding errors can change the draws


def test_cox_dask_frame_with_strata_and_entry_matches_local_fit():
    X, y = simulate()
    X = X.assign(g=pd.Categorical(np.where(X.g < 2, "u", "v")), start=y[:, 0] / 4)
    lazy = dd.from_pandas(X.assign(lower=y[:, 0], upper=y[:, 1]), 2)
    local, model = (
        BayesianCox(strata="g", entry="start", **QUICK).fit(*data)
        for data in [(X, y), (lazy[list(X)], lazy[["lower", "upper"]])]
    )
    assert compare([local, model])["diff"].max() < 1.5  # rounding errors change the draws
    survival = model.predict_survival(lazy[list(X)], [0.5, 2]).compute()
    assert list(survival) == ["0.5", "2"]
    assert_allclose(survival, model.predict_survival(X, [0.5, 2]))


def test_cox_event_at_time_zero_has_finite_density():
    X, y = simulate()
    y[:2] = [[0, 0], [0, np.inf]]
    values = BayesianCox(**QUICK).fit(X, y).log_likelihood(X[:2], y[:2])
    assert np.isfinite(values[..., 0]).all()
    assert_array_equal(values[..., 1], 0)


@pytest.mark.parametrize(
    ("model", "y", "inputs", "message"),
    [
        (SurvivalRegressor(), [[1, 1], [0, 0]], {}, "positive time; row 1 is 0.* BayesianCox"),
        (SurvivalRegressor(), [[1, 1], [0, np.inf]], {}, "row 1 is 0. Drop that row"),
        (SurvivalRegressor(), [1, -2], {}, "row 1 is -2. Use CensoredRegressor"),
        (BayesianCox(), [[1, 1], [-2, 3]], {}, "row 1 is -2. Use CensoredRegressor"),
        (BayesianCox(), [1, 2], {"entry": [0, 3]}, "`entry` must be at most .* row 1 has 3 and 2"),
        (BayesianCox(), [[1, np.inf], [2, np.inf]], {}, "Every row of `y` is right-censored"),
        (BayesianCox(), [[0, 3], [3, np.inf]], {}, "which side of 3 .* BayesianLogit"),
        (BayesianCox(knots=[2, 1]), [1, 2], {}, "`knots` must be positive, increasing"),
        (BayesianCox(knots=25), [1, 2], {}, "`knots` must be at most 24"),
        (
            CensoredRegressor(),
            [[-np.inf, 1], [-np.inf, 2]],
            {},
            "Every row of `y` is left-censored",
        ),
        (CensoredRegressor(), [[1, 1], [-np.inf, np.inf]], {}, "row 1 is inf. Drop that row"),
        (SurvivalRegressor(distribution="gamma"), [1, 2], {}, "`distribution` must be"),
    ],
)
def test_fit_invalid_input_raises(model, y, inputs, message):
    with pytest.raises(ValueError, match=message):
        model.fit([[0], [1]], y, **inputs)


def test_cox_unseen_stratum_raises():
    X, y = simulate()
    model = BayesianCox(strata="g", knots=2, **QUICK).fit(X, y)
    with pytest.raises(ValueError, match="`strata` has 7 in row 1, which has no baseline"):
        model.predict(X[:2].assign(g=[0, 7]))


@pytest.mark.parametrize("has_entry", [False, True])
def test_survival_display_right_model_follows_kaplan_meier(has_entry):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=1500), "arm": rng.choice(["$a_$", "b"], 1500)})
    risk, entry = np.exp(X.x + (X.arm == "b")), has_entry * np.maximum(rng.normal(0, 0.5, 1500), 0)
    times = np.sqrt(entry**2 + rng.exponential(1 / risk))
    y = np.column_stack([np.minimum(times, 2.5), np.where(times < 2.5, times, np.inf)])
    model = SurvivalRegressor(**QUICK).fit(X, y, entry=entry)
    display = plot.SurvivalDisplay.from_estimator(model, X, y, by="arm", entry=entry, n_points=30)
    assert list(display.curves) == ["arm = $a_$", "arm = b"]
    for label, curve in display.curves.items():
        steps, survival = display.estimates[label].T
        expected = survival[steps.searchsorted(display.times, "right") - 1]
        assert_allclose(curve[:, 0], expected, atol=4.5 * 0.5 / 500**0.5)
    display = plot.SurvivalDisplay.from_estimator(model, X[:9], ax=display.ax_)
    expected = model.predict_survival(X[:9], display.times).mean(axis=0)
    assert_allclose(display.curves["model"][:, 0], expected, atol=1e-9)


@pytest.mark.filterwarnings("error")
def test_accelerated_fit_calendar_years_warns_before_sampling():
    with pytest.raises(UserWarning, match=r"span only 1990 to 2020.* subtract each row's start"):
        SurvivalRegressor().fit([[0], [1]], [2001, 2020], entry=[1990, 2005])
