"""Conversion between a dynamic linear model's standardized draws and its ``Posterior``."""

from typing import Any

import numpy as np
from numpy import ndarray

from bayesreg._analysis.posterior import Posterior
from bayesreg._inference.context import SamplerContext
from bayesreg._models.dlm.filtering import ParameterDraws
from bayesreg._models.dlm.layout import Standardization, StateLayout
from bayesreg._models.dlm.priors import DynamicModel
from bayesreg._models.dlm.smoother import DeferredPath, Smoother


def build_posterior(
    model: DynamicModel,
    smoother: Smoother,
    scales: ndarray,
    column_names: list[str],
    context: SamplerContext,
) -> Posterior:
    """``scales`` (draw, scale) are those of a shrinkage prior, as ``ScaleMixture`` records them."""
    layout, scaling, draws = model.layout, model.scaling, smoother.draws
    named: dict[str, Any] = {}
    shape, static = (context.n_chains, context.n_draws), list(layout.static_columns)
    dims: dict[str, tuple[str, ...]] = dict.fromkeys(layout.sd_counts, ("time",))
    dims |= {"coef": ("time", "feature"), "coef_sd": ("feature",)}
    dims |= {"season": ("time", "seasonal")} if len(layout.periods) > 1 else {}
    dims |= dict.fromkeys(["static_coef", "local_scale"], ("static_feature",))
    coords = {
        "time": model.series.labels,
        "feature": [column_names[j] for j in layout.drifting_columns],
        "static_feature": [column_names[j] for j in static],
        "seasonal": [int(x) if x.is_integer() else x for x in layout.periods],
    }

    def add(name: str, values: ndarray) -> None:
        axes = [len(coords[dim]) for dim in dims.get(name, ())]
        named[name] = np.ascontiguousarray(values).reshape(*shape, *axes)

    if smoother.intercepts is not None:
        add("intercept", scaling.center + scaling.y_scale * smoother.intercepts)
    elif not layout.has_level:
        add("intercept", np.zeros(shape))
    if static:
        add(
            "static_coef",
            (draws.static_coefs * scaling.compute_static_scales(layout))[:, : len(static)],
        )
    for name in layout.sd_counts:
        named[name] = DeferredPath(smoother, name, (*shape, *(len(coords[x]) for x in dims[name])))
    sds, start = np.exp(draws.log_sds) * scaling.compute_sd_scales(layout), 1
    for name, count in layout.sd_counts.items():
        add(f"{name}_sd", sds[:, start : start + count])
        start += count
    if draws.dampings is not None:
        add("damping", draws.dampings)
    add("sigma", sds[:, 0])
    if draws.dfs is not None and not layout.fixed_df:
        add("df", draws.dfs)
    if (form := model.mixture) is not None:
        priors = {"global_scale": form.global_prior, "slab_scale": form.slab_prior}
        for (name, prior), unit in zip(priors.items(), form.output_scales, strict=True):
            if prior is not None:
                add(name, unit * scales[:, 0])
                scales = scales[:, 1:]
        if scales.size:
            add("local_scale", scales)
    return Posterior(named, dims, coords)


def read_parameter_draws(
    posterior: Posterior, layout: StateLayout, scaling: Standardization, harmonic_coefs: ndarray
) -> ParameterDraws:
    """Return the draws that a forecast needs, which are all but the t noise's weights."""
    sds = np.column_stack(
        [posterior.stacked(x) for x in ["sigma", *(f"{x}_sd" for x in layout.sd_counts)]]
    )
    log_sds = np.log(np.maximum(sds / scaling.compute_sd_scales(layout), 1e-300))
    coefs = harmonic_coefs
    if count := len(layout.static_columns):
        scales = scaling.compute_static_scales(layout)[:count]
        coefs = np.hstack([posterior.stacked("static_coef") / scales, coefs])
    dampings = posterior.stacked("damping")[:, None] if layout.is_damped else None
    dfs = None
    if layout.has_student_noise:
        dfs = np.resize(layout.fixed_df or posterior.stacked("df"), (len(sds), 1))
    return ParameterDraws(log_sds, coefs, dampings, dfs)
