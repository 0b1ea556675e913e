"""The samplers of a density, and the stopping rule."""

import numpy as np
import pytest
from montecarlo import assert_matches_grid, assert_mean
from numpy.testing import assert_array_equal
from scipy import signal, special, stats
from sklearn.exceptions import ConvergenceWarning

from bayesreg import BayesianLogit
from bayesreg._inference import convergence
from bayesreg._inference.context import SamplerContext
from bayesreg._inference.convergence import Sampler, sample_until_converged
from bayesreg._inference.density import Density
from bayesreg._inference.independence import IndependenceMetropolis, compute_log_weights
from bayesreg._inference.nuts import NutsChains
from bayesreg._inference.proposals import StudentProposal
from bayesreg._inference.selection import sample_density
from bayesreg._inference.slice import SliceChains
from bayesreg._inference.univariate import sample_univariate
from bayesreg._kernels.nuts import Nuts


class LogGammas(Density):
    """Skewed: the logs of independent Gamma(2) variables."""

    has_gradient = True

    def compute_log_densities(self, points):
        return (2 * points - np.exp(np.minimum(points, 700))).sum(axis=1)

    def compute_gradients(self, points):
        return self.compute_log_densities(points), 2 - np.exp(np.minimum(points, 700))


def sample_nuts(density, context):
    chains = [Nuts(rng, density.build_target(), density.start) for rng in context.chain_rngs]
    return sample_until_converged(NutsChains(chains, context, np.eye(1), np.ones(1)), context)


def sample_slice(density, context):
    starts = np.zeros((4, density.dim))
    return sample_until_converged(SliceChains(density, starts, np.eye(2), context), context)


@pytest.mark.parametrize(
    ("sample", "dim", "sampler_name"),
    [
        (sample_univariate, 1, "independence"),
        (sample_density, 2, "independence"),
        (sample_density, 30, "nuts"),
        (sample_nuts, 2, "nuts"),
        (sample_slice, 2, "slice"),
    ],
)
def test_sampler_log_gamma_matches_closed_form(sample, dim, sampler_name):
    run = sample(LogGammas(np.zeros(dim)), SamplerContext(random_state=0))
    assert run.converged
    assert run.info["route"] == sampler_name
    x = run.draws[..., -1]
    assert_mean(x, special.digamma(2))
    assert_mean((x - special.digamma(2)) ** 2, special.polygamma(1, 2))
    assert_mean(1.0 * (x < -1), special.gammainc(2, np.exp(-1)))


class Funnel(Density):
    """The log of an exponential sd, and a normal variable with that sd."""

    def compute_log_densities(self, points):
        sd = np.exp(points[:, 0].clip(-100, 100))
        return np.where(points[:, 0] > -100, -sd - 0.5 * (points[:, 1] / sd) ** 2, -np.inf)


def test_slice_chains_start_in_funnel_neck_converges():
    density, context = Funnel(np.array([-60.0, 0])), SamplerContext(n_chains=2, random_state=0)
    starts = np.tile(density.start, (2, 1))
    draws = SliceChains(density, starts, np.diag([1, np.exp(-60)]), context).run(500, 2)
    assert_mean(draws[..., 0], -np.euler_gamma)


class Logistics(Density):
    """Symmetric, with heavier tails than the normal approximation at its mode."""

    has_gradient = log_concave = True

    def compute_log_densities(self, points):
        return stats.logistic.logpdf(points).sum(axis=1)

    def compute_gradients(self, points):
        return self.compute_log_densities(points), -np.tanh(points / 2)


def test_sample_density_symmetric_heavy_tails_are_covered():
    density, threshold = Logistics(np.full(4, 0.1)), stats.logistic.ppf(0.995)
    runs = [sample_density(density, SamplerContext(random_state=seed)).draws for seed in range(50)]
    assert_mean((np.abs(np.concatenate(runs)) > threshold).mean(axis=2), 0.01)


def test_sample_univariate_narrow_and_wide_modes_match_grid():
    def log_density(x):
        return np.logaddexp(-0.5 * (x / 0.05) ** 2 - np.log(0.05), -0.5 * ((x - 9) / 2) ** 2)

    density = Density(np.zeros(1), 0.05)
    density.compute_log_densities = lambda points: log_density(points[:, 0])
    draws = sample_univariate(density, SamplerContext(random_state=0)).draws[..., 0]
    assert_matches_grid([draws], [np.linspace(-5, 25, 30001)], log_density)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("student", "independence"),
        ("mixture", "independence"),
        ("nuts", "nuts"),
        ("slice", "slice"),
    ],
)
def test_sample_density_override_selects_sampler(name, expected, monkeypatch):
    monkeypatch.setattr("bayesreg._inference.selection._sampler_override", (name,))
    result = sample_density(LogGammas(np.zeros(2)), SamplerContext(random_state=0))
    assert result.info["route"] == expected
    assert_mean(result.draws[..., 0], special.digamma(2))


def test_nuts_error_in_python_density_keeps_its_type():
    density = LogGammas(np.zeros(2))
    density.compute_gradients = lambda points: 1 / 0
    with pytest.raises(ZeroDivisionError):
        sample_nuts(density, SamplerContext(random_state=0))


class AutocorrelatedSampler(Sampler):
    """Draws an AR(1) process and a constant."""

    def __init__(self, correlation):
        self.correlation, self.rng, self.lengths = correlation, np.random.default_rng(0), []

    def run(self, length, thinning):
        self.lengths.append(length)
        noise = self.rng.normal(size=(4, length + 500))
        x = signal.lfilter([1], [1, -(self.correlation**thinning)], noise)[:, 500:]
        return np.stack([x, np.zeros_like(x)], axis=-1)

    def get_info(self):
        return {"route": "autocorrelated"}


@pytest.mark.parametrize("n_draws", [7, 1000, 1500])
def test_sample_until_converged_slow_chain_is_thinned(n_draws):
    sampler = AutocorrelatedSampler(0.97)
    run = sample_until_converged(sampler, SamplerContext(n_draws))
    assert run.converged
    assert run.draws.shape == (4, n_draws, 2)
    assert run.info["thinning"] > 1
    assert min(sampler.lengths) >= 1000


def test_sample_until_converged_nonmixing_chain_stops_at_max_thinning():
    assert not sample_until_converged(AutocorrelatedSampler(0.999999), SamplerContext()).converged


def test_fit_unconverged_warns_with_parameter_and_remedy(monkeypatch):
    monkeypatch.setattr(convergence, "MAX_RHAT", 0.5)
    monkeypatch.setattr(Sampler, "initial_thinning", convergence.MAX_THINNING)
    monkeypatch.setattr(SamplerContext, "diagnostic_length", 50)
    with pytest.warns(
        ConvergenceWarning, match=r"worst parameter is (coef\[x0\]|intercept).*prior"
    ):
        BayesianLogit(n_draws=50, random_state=0).fit([[0], [1], [2], [3]], [0, 1, 0, 1])


@pytest.mark.parametrize(("n", "p"), [(60, 40), (3000, 3), (1500, 30), (40_000, 2)])
def test_fit_any_n_jobs_gives_same_draws(n, p):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, p))
    y = rng.logistic(3 * X[:, 0]) > 0
    one, three = (BayesianLogit(random_state=1, n_jobs=k).fit(X, y) for k in (1, 3))
    assert_array_equal(one.posterior_["coef"], three.posterior_["coef"])
    assert one.waic_ == three.waic_
    assert_array_equal(one.predict_proba(X), three.predict_proba(X))


def test_independence_sampler_long_stay_at_one_state_raises_the_thinning(monkeypatch):
    density, context = LogGammas(np.zeros(2)), SamplerContext(random_state=0)
    proposal = StudentProposal(np.full(2, 0.5), 2.5 * np.eye(2), 5)  # it is accepted rarely
    pilot = compute_log_weights(density, *proposal.draw([context.rng], 256))
    sampler = IndependenceMetropolis(density, proposal, pilot, context)
    sampler.run(1000, 1)
    assert sampler.is_sticking
    monkeypatch.setattr(convergence, "_compute_worst_diagnostics", lambda draws: (1.0, 4000.0))
    sampler.initial_thinning = 1
    result = sample_until_converged(sampler, context)
    assert result.converged
    assert result.info["thinning"] > 1
