"""The simulator for a DLM's optional components; see ``calibration_models.py``."""

from typing import Any

import numpy as np
from calibration_models import Case, Draws, draw_columns, draw_prior
from numpy import ndarray
from numpy.random import Generator
from scipy import stats

from bayesreg import DLM
from bayesreg.priors import Beta, Gamma, HalfNormal, Normal

INITIAL, STATE_SD, SIGMA = Normal(0.3, 1.0), HalfNormal(0.4), Gamma(3.0, 4.0)
DAMPING = Beta(9.0, 1.0)


def simulate_components(
    rng: Generator,
    n: int,
    *,
    is_damped: bool = False,
    coef_prior: Any = None,
    periods: tuple[float, float] | None = None,
    df_prior: Any = None,
) -> Case:
    """A local level, with what the arguments select.

    ``coef_prior`` adds three constant columns, and a drifting one if it is normal. ``periods`` adds
    a short and a long season, with one and two harmonics. ``df_prior`` makes the noise Student's t.
    """
    arguments = {"intercept_prior": INITIAL, "state_sd_prior": STATE_SD, "sigma_prior": SIGMA}
    options: dict[str, Any] = {"trend": "damped" if is_damped else "level"}
    truth = {"sigma": draw_prior(rng, SIGMA)}
    has_drifting = isinstance(coef_prior, Normal)
    X = draw_columns(rng, n, 0 if coef_prior is None else 3 + has_drifting)

    def draw_steps(name: str, count: int = 1) -> ndarray:
        """Return the first values and then the innovations, as (period, path)."""
        truth[f"{name}_sd"] = draw_prior(rng, STATE_SD, 1 if name == "coef" else None)
        first = draw_prior(rng, coef_prior if name == "coef" else INITIAL, count)
        return np.vstack([first, rng.normal(0, truth[f"{name}_sd"], (n - 1, count))])

    level_steps = draw_steps("level")[:, 0]
    if is_damped:
        truth["damping"], truth["slope"] = rng.beta(DAMPING.a, DAMPING.b), draw_steps("slope")[:, 0]
        for t in range(1, n):
            truth["slope"][t] += truth["damping"] * truth["slope"][t - 1]
        level_steps[1:] += truth["slope"][:-1]
        options |= {"slope_prior": INITIAL, "damping_prior": DAMPING}
    truth["level"] = level_steps.cumsum()
    if coef_prior is not None:
        truth["static_coef"] = draw_prior(rng, coef_prior, 3)
        options |= {"coef_prior": coef_prior, "drifting": [3] * has_drifting}
    if has_drifting:
        truth["coef"] = draw_steps("coef").cumsum(axis=0)
    if periods:
        angles = 2 * np.pi * np.arange(n)[:, None] / [periods[0], periods[1], periods[1] / 2]
        waves = np.stack([np.cos(angles), np.sin(angles)], axis=2).reshape(n, -1)
        short = np.sum(waves[:, :2] * draw_steps("season", 2).cumsum(axis=0), axis=1)
        truth["season"] = np.column_stack([short, waves[:, 2:] @ draw_prior(rng, INITIAL, 4)])
        options |= {"seasonal": list(periods), "harmonics": [1, 2], "season_prior": INITIAL}
    if df_prior is not None:
        truth["df"] = draw_prior(rng, df_prior)
        options |= {"noise": "student_t", "df_prior": df_prior}

    def compute_mean(draws: Draws) -> ndarray:
        mean = draws["level"] + (draws["season"].sum(axis=2) if periods else 0)
        if coef_prior is not None:
            mean = mean + draws["static_coef"] @ X[:, :3].T
        return mean + draws["coef"][..., 0] * X[:, 3] if has_drifting else mean

    def build_noise(draws: Draws) -> Any:
        loc, scale = compute_mean(draws), draws["sigma"][:, None]
        return stats.t(draws["df"][:, None], loc, scale) if df_prior else stats.norm(loc, scale)

    y = (
        build_noise({name: np.array([x]) for name, x in truth.items()})
        .rvs(random_state=rng)
        .ravel()
    )
    y[n // 2] = np.nan

    def compute_derived(draws: Draws) -> Draws:
        return {
            "log_likelihood": np.nansum(build_noise(draws).logpdf(y), axis=1),
            "missing_mean": compute_mean(draws)[:, n // 2],
        }

    return Case(DLM(**arguments, **options), (X, y), truth, compute_derived)
