"""Summaries of draws, against closed forms and against arviz-stats."""

import pickle
import statistics

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import signal, special
from scipy import stats as distributions

from bayesreg import Posterior, stats


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def posterior(rng):
    draws = {"coef": rng.normal([1, -9], 1, (4, 1000, 2)), "sigma": rng.gamma(4, 1, (4, 1000))}
    return Posterior(draws, {"coef": ("feature",)}, {"feature": ["<b>$a$", "b"]})


def compute_joint_coverage(band, draws):
    return ((draws >= band[:, 0]) & (draws <= band[:, 1])).all(axis=1).mean()


def test_summary_gamma_matches_closed_form(rng):
    draws = rng.gamma(4, 1, (4, 25_000))
    row = stats.summary(draws, extra=["mode", "variance", 0.1]).loc["x"]
    assert row["mean"] == pytest.approx(4, abs=4.5 * row.mcse)
    assert row["mode"] == pytest.approx(3, abs=0.35)
    assert row.variance == pytest.approx(draws.var(ddof=1))
    assert_allclose(row[["10%", "median", "upper"]], np.quantile(draws, [0.1, 0.5, 0.975]))


def test_mode_bounded_bimodal_heavy_tailed_or_discrete_matches_closed_form(rng):
    two = np.where(rng.random(8000) < 0.7, -100, 100) + rng.normal(size=8000)
    columns = [rng.exponential(size=8000), two, rng.standard_cauchy(8000), rng.poisson(2.5, 8000)]
    assert_allclose(
        stats.mode([*columns, np.full(8000, 0.3)], axis=1), [0, -100, 0, 2, 0.3], atol=0.5
    )


@pytest.mark.parametrize(
    "source",
    [
        distributions.beta(2, 5),
        distributions.beta(2, 5).ppf,
        lambda p: float(special.betaincinv(2, 5, p)),
    ],
)
def test_hpd_beta_matches_reference(source):
    assert_allclose(stats.hpd(source, 0.8), [0.05126, 0.44830], atol=5e-6)


def test_hpd_other_distributions_match_closed_form():
    assert_allclose(stats.hpd(distributions.expon(), 0.9), [0, np.log(10)], atol=1e-9)
    assert_allclose(stats.hpd(statistics.NormalDist().inv_cdf), [-1.959964, 1.959964], atol=1e-6)
    assert_array_equal(stats.hpd(distributions.poisson(3), 0.9), [1, 6])
    assert_allclose(stats.hpd_region(distributions.dweibull(3), 0.5).sum(), 0, atol=1e-3)
    assert len(stats.hpd_region(distributions.dweibull(3), 0.5)) == 2
    with pytest.raises(ValueError, match="increasing"):
        stats.hpd(distributions.norm().pdf)


def test_hpd_draws_match_arviz(rng):
    reference = pytest.importorskip("arviz_stats.base").array_stats
    draws = rng.gamma(2, 1, (1001, 3, 2))
    assert_allclose(stats.hpd(draws, 0.9, axis=0), reference.hdi(draws, 0.9, axis=0))


def test_hpd_region_bimodal_has_two_intervals(rng):
    draws = rng.normal(size=20_000) + rng.choice([-5, 5], 20_000)
    intervals = stats.hpd_region(draws)
    assert_allclose(intervals, [[-6.96, -3.04], [3.04, 6.96]], atol=0.25)
    table = Posterior({"x": draws.reshape(4, -1)}).hpd_region()
    assert_array_equal(table[["lower", "upper"]], intervals)
    assert table.probability.sum() == pytest.approx(0.95, abs=1e-3)


@pytest.mark.parametrize(
    "source",
    [distributions.norm(), distributions.cauchy(), distributions.expon(), distributions.beta(2, 2)],
)
def test_hpd_region_unimodal_equals_hpd(source, rng):
    draws = source.rvs(4000, random_state=rng)
    assert_array_equal(stats.hpd_region(draws), [stats.hpd(draws)])


@pytest.mark.parametrize("n_entries", [1, 5, 300])
def test_simultaneous_band_independent_entries_has_nominal_coverage(n_entries, rng):
    band = stats.simultaneous_band(rng.normal(size=(4, 1000, n_entries)), 0.9)
    assert np.diff(special.ndtr(band)).prod() == pytest.approx(0.9, abs=4.5 * 0.0055)


def test_simultaneous_band_linear_function_matches_scheffe(rng):
    angles = np.linspace(0, np.pi, 100)
    draws = rng.normal(size=(8000, 2)) @ [np.cos(angles), np.sin(angles)]
    band = stats.simultaneous_band(draws, axis=0)
    assert np.abs(band).mean() == pytest.approx(np.sqrt(distributions.chi2(2).ppf(0.95)), abs=0.09)
    assert_allclose(stats.simultaneous_band(np.exp(draws), axis=0), np.exp(band))


def test_simultaneous_band_counts_and_constants_has_integer_bounds(rng):
    means = np.append([0, 0.001], np.full(100, 2.0))
    band = stats.simultaneous_band(rng.poisson(means, (4, 1000, 102)))
    assert_array_equal(band[0], 0)
    assert_array_equal(band, np.abs(band.round()))
    assert compute_joint_coverage(band, rng.poisson(means, (4000, 102))) > 0.95 - 4.5 * 0.005


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(2, 300), st.floats(0.05, 0.99), st.sampled_from([1e-9, 1, 1e9]))
def test_intervals_any_sample_reach_level_and_are_scale_equivariant(n, level, unit):
    draws = np.random.default_rng(n).standard_t(3, (n, 4))
    band, shortest = (f(draws, level, axis=0) for f in (stats.simultaneous_band, stats.hpd))
    assert compute_joint_coverage(band + np.array([-1e-9, 1e-9]), draws) >= level - 1e-9
    assert compute_joint_coverage(shortest[:1], draws[:, :1]) >= level
    assert_allclose(stats.hpd(draws * unit, level, axis=0), shortest * unit)
    assert_allclose(
        stats.hpd_region(draws[:, 0] * unit, level), stats.hpd_region(draws[:, 0], level) * unit
    )


def test_probability_autocorrelated_draws_has_calibrated_mcse(rng):
    chains = signal.lfilter([1], [1, -0.8], rng.normal(size=(4, 1000, 200)), axis=1)
    result = stats.probability(chains > 0)
    assert result.mcse.mean() == pytest.approx(result.probability.std(), rel=0.25)
    assert_allclose(result.odds, result.probability / (1 - result.probability))


def test_probability_unanimous_draws_gives_bound_on_odds(posterior):
    certain = posterior.probability(lambda p: p["coef[b]"] < 0)
    impossible = posterior.probability(lambda p: p["coef[b]"] > 0)
    assert (certain.probability, certain.bound, impossible.probability, impossible.bound) == (
        1,
        ">",
        0,
        "<",
    )
    assert 500 < certain.odds < 4000 / 3
    assert impossible.odds == pytest.approx(1 / certain.odds)
    assert "odds > " in repr(certain)
    assert posterior.probability(lambda p: p["coef"] > 0).bound.tolist() == ["", "<"]


def test_probability_point_hypothesis_raises(posterior):
    for point in (lambda p: p["coef[b]"] == 0, lambda p: 2 * p["coef"][..., 0] != p["sigma"]):
        with pytest.raises(ValueError, match=r"credible_interval.*compare"):
            posterior.probability(point)
    assert posterior.probability(lambda p: p["coef"].argmax(axis=-1) == 1).probability == 0
    assert posterior.probability(lambda p: np.isclose(p["sigma"], 3, atol=1)).probability > 0.3
    with pytest.raises(TypeError, match="true or false"):
        posterior.probability(lambda p: p["sigma"])


def test_derive_result_behaves_as_parameter(posterior):
    posterior.derive("ratio", lambda p: np.exp(p["coef"]), labels="coef")
    assert posterior.summary().loc["ratio[b]", "mean"] == pytest.approx(
        np.exp(posterior["coef[b]"]).mean()
    )
    assert_array_equal(posterior.to_frame().loc[2, "ratio[b]"], posterior["ratio"][2, :, 1])
    posterior.derive("ratio", lambda p: p["coef"], labels=["u", "v"])
    assert posterior.labels("ratio") == ["ratio[u]", "ratio[v]"]
    copy = pickle.loads(pickle.dumps(posterior))
    assert copy == posterior
    assert not copy["ratio"].flags.writeable


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda p: p.derive("sigma", lambda p: p["sigma"]), "model's parameters"),
        (lambda p: p.derive("x", lambda p: p["coef"][0]), r"\(4, 1000, ...\)"),
        (lambda p: p.derive("x", lambda p: p["sigma"] * np.nan), "finite"),
        (lambda p: p.derive("x", lambda p: p["coef"], labels=["one"]), "labels"),
        (lambda p: p.summary(extra=[90]), "extra"),
        (lambda p: p.credible_interval(level=95), "level"),
        (lambda p: stats.hpd(p.stacked("coef")), "axis=0"),
        (lambda p: stats.hpd([1.0, np.nan]), "finite"),
        (lambda p: stats.hpd([]), "two draws"),
        (lambda p: stats.hpd_region(p["coef"]), "one at a time"),
    ],
)
def test_summaries_invalid_argument_raises(posterior, call, message):
    with pytest.raises(ValueError, match=message):
        call(posterior)


def test_summary_input_stays_writeable(rng):
    draws = rng.normal(size=(2, 50))
    stats.summary(draws)
    Posterior({"x": draws})
    assert draws.flags.writeable


def test_repr_escapes_markup_and_truncates(posterior, rng):
    for output in (posterior, posterior.summary()):
        assert "coef[<b>$a$]" in repr(output)
        assert max(map(len, repr(output).splitlines())) <= 88
        assert "coef[&lt;b&gt;$a$]" in output._repr_html_()
        assert "mathjax_ignore" in output._repr_html_()
    assert type(posterior.summary().round(2)) is pd.DataFrame
    wide = stats.summary(1e9 + 1e-3 * rng.normal(size=(2, 50, 300)))
    assert len(repr(wide).splitlines()) < 20
    assert f"{wide['mean'].iloc[-1]:.5f}"[:-2] in repr(wide)


def test_loo_normal_mean_matches_arviz_and_closed_form(rng):
    reference = pytest.importorskip("arviz_stats.base").array_stats
    y = rng.normal(size=20)
    density = distributions.norm.logpdf(y, rng.normal(y.mean(), 20**-0.5, (4, 1000, 1)))
    result = stats.loo(density)
    log_weights, k = reference.psislw(density.reshape(-1, 20).copy(), axis=0)
    assert_allclose(result.pareto_k, k, atol=1e-8)
    assert_allclose(result.pointwise, special.logsumexp(log_weights + density.reshape(-1, 20).T, 1))
    exact = distributions.norm.logpdf(y, (y.sum() - y) / 19, np.sqrt(20 / 19))
    assert_allclose(result.pointwise, exact, atol=0.05)


def test_loo_heavy_tailed_rows_warn_and_constant_rows_do_not(rng):
    density = rng.normal(size=(4, 1000, 4)) * [0, 0.1, 8, 1e4]
    with pytest.warns(UserWarning, match=r"2 of 4 rows \(at 2, 3\)"):
        result = stats.loo(density)
    assert result.pointwise[0] == 0
    assert np.isfinite(result.elpd)


def test_summary_repr_omits_constant_entries():
    draws = np.random.default_rng(0).normal(size=(2, 50, 3)) * [0, 1, 0] + [0, 0, 1]
    posterior = Posterior({"coef": draws})
    table = posterior.summary()
    assert len(table) == 3
    for output in (repr(table), table._repr_html_()):
        assert [f"coef[{k}]" in output for k in range(3)] == [False, True, False]
        assert "not printed (2 of 3)" in output
    assert "coef[0]" in repr(posterior.summary("coef[0]"))


def test_posterior_unknown_label_suggests_closest():
    columns = [f"x{k}" for k in range(20)] + ["age"]
    posterior = Posterior({"coef": np.ones((2, 5, 21))}, {"coef": ("x",)}, {"x": columns})
    for label in ("age", "coef[Age]"):
        with pytest.raises(KeyError, match=r"coef\[age\]"):
            posterior[label]
