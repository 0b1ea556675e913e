"""Validation of the arguments that select a dynamic linear model's components."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from bayesreg._inputs.arguments import check_choice, check_flag
from bayesreg._inputs.table import Columns
from bayesreg._models.dlm.layout import StateLayout
from bayesreg._models.dlm.seasons import read_harmonic_counts, read_periods

TRENDS = None, "constant", "level", "linear", "damped"
MIN_DF = 0.05  # below this, the noise's weights underflow


def read_layout(arguments: Mapping[str, Any], columns: Columns, observed_count: int) -> StateLayout:
    trend = check_choice(arguments["trend"], "trend", TRENDS)
    trend = trend or ("constant" if columns.names else "level")
    has_level = trend != "constant"
    if (
        not (fits_intercept := check_flag(arguments["fit_intercept"], "fit_intercept"))
        and has_level
    ):
        raise ValueError(
            f"`fit_intercept=False` needs regressors and `trend='constant'`; the trend is "
            f"{trend!r}, whose level replaces the intercept."
        )
    periods, harmonics = read_periods(arguments["seasonal"]), arguments["harmonics"]
    counts = read_harmonic_counts(harmonics, periods, observed_count)
    is_dummy = len(periods) == 1 and periods[0].is_integer() and harmonics is None
    if periods and not is_dummy and harmonics is None and arguments["season_prior"] is not None:
        raise ValueError(
            f"With `seasonal`={arguments['seasonal']!r}, `season_prior` is on the harmonics' "
            "coefficients. Set `harmonics` to their number."
        )
    static_columns = _find_static_columns(arguments["drifting"], columns)
    layout = StateLayout(
        has_intercept=fits_intercept and not has_level,
        has_level=has_level,
        has_slope=trend in ("linear", "damped"),
        coef_count=len(columns.names) - len(static_columns),
        season_count=int(periods[0]) - 1 if is_dummy else 0,
        is_damped=trend == "damped",
        static_columns=static_columns,
        periods=() if is_dummy else periods,
        harmonic_counts=() if is_dummy else counts,
        has_student_noise=_check_noise(arguments),
        fixed_df=None if arguments["df"] is None else float(arguments["df"]),
    )
    if not layout.state_count:
        raise ValueError(
            "The model has no states. Give `X` with a drifting column, or set `fit_intercept=True`."
        )
    return layout


def drop_static_references(columns: Columns, drifting: Any, has_intercept: bool) -> Columns:
    """Give each constant categorical column a reference category, as in a regression."""
    if not (columns.categories and (static := _find_static_columns(drifting, columns))):
        return columns
    sources = dict.fromkeys(columns.sources[k] for k in static)
    has_intercept |= bool(columns.categories.keys() - sources)  # drifting indicators sum to one
    dropped = set(static).difference(columns.select_indices(sources, "drifting", has_intercept))
    kept = [k for k in range(len(columns.names)) if k not in dropped]
    return replace(
        columns, names=[columns.names[k] for k in kept], sources=[columns.sources[k] for k in kept]
    )


def _find_static_columns(drifting: Any, columns: Columns) -> tuple[int, ...]:
    if drifting is None:
        return ()
    listed = list(drifting) if np.iterable(drifting) and not np.isscalar(drifting) else [drifting]
    sources = {columns.get_index(column, "drifting") for column in listed}
    return tuple(k for k, source in enumerate(columns.sources) if source not in sources)


def _check_noise(arguments: Mapping[str, Any]) -> bool:
    """Return whether the noise is Student's t."""
    is_student = check_choice(arguments["noise"], "noise", ("normal", "student_t")) != "normal"
    df, has_prior = arguments["df"], arguments["df_prior"] is not None
    if not is_student and (df is not None or has_prior):
        raise ValueError("`df` and `df_prior` apply to t noise only. Set `noise='student_t'`.")
    if df is not None and (
        has_prior or not isinstance(df, Real) or not MIN_DF <= float(df) < 1e100
    ):
        raise ValueError(
            f"`df` must be None, or a finite number of at least {MIN_DF} with `df_prior=None`; got "
            f"{df!r}."
        )
    return is_student
