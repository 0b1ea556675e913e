"""A shrinkage prior on a predictor's coefficients."""

import math

import numpy as np
from numpy import ndarray
from numpy.random import Generator

from bayesreg._kernels.shrinkage_mixture import ScaleMixture
from bayesreg._regression.naming import NamedDraws
from bayesreg._regression.priors.column_summary import ColumnSummary
from bayesreg._regression.priors.default import compute_ridge_sd
from bayesreg._regression.priors.normal import CoefficientPrior
from bayesreg.priors import MIXING
lazy from bayesreg._regression.predictor import PredictorSpec


class ShrinkageCoefficientPrior(CoefficientPrior):
    """``mean`` and ``sd`` are a normal approximation, to start the chains and fit other priors."""

    def __init__(self, spec: PredictorSpec, summary: ColumnSummary) -> None:
        p, name = len(summary.sd), f"{spec.prefix}coef_prior"
        count = summary.statistics.observation_count
        # With no intercept, the coefficients must also reach the mean of y.
        scale = spec.prior_scale + np.abs(spec.initial_intercepts).max() * (not spec.has_intercept)
        reference = scale * compute_ridge_sd(summary, spec.blocks)
        super().__init__(np.zeros(p), reference / math.sqrt(p))
        self.spec, self.basis = spec, summary.basis
        self.resolved = spec.coef_prior._resolve_defaults(reference, count, spec.can_separate, name)
        self.form = form = self.resolved._build_mixture(p, name)
        with np.errstate(over="ignore", under="ignore"):
            ratios = np.append(form.column_scale / reference, np.minimum(form.slab / reference, 1))
        if not ((ratios > 1e-40) & (ratios < 1e40)).all():
            raise ValueError(
                f"`{name}` has a scale over 1e40 times too large or too small for the data. Give "
                "it in the units of the coefficients."
            )

    def build_mixture(self, offset: int, dim: int, rng: Generator) -> ScaleMixture:
        """One chain's scales. This predictor's entries start at ``offset``, of ``dim`` in all."""
        form, scale, copy_count = self.form, self.basis.scale, self.spec.copy_count
        indices = offset + np.arange(copy_count * self.basis.dim).reshape(copy_count, -1)
        values = form.loc * scale, form.column_scale * scale, form.df, (form.slab * scale) ** -2.0
        loc, width, df, slab = (np.resize(each, copy_count * len(scale)) for each in values)
        log_global = rng.normal(np.median(np.log(self.sd / form.column_scale)), 0.5)
        return ScaleMixture(
            MIXING.index(form.mixing), dim, indices[:, -len(scale) :].ravel(), loc, width, df, slab,
            form.global_prior, form.slab_prior, log_global,
        )  # fmt: skip

    def name_scales(self, named: NamedDraws, records: ndarray) -> ndarray:
        form, spec = self.form, self.spec
        priors = {"global_scale": form.global_prior, "slab_scale": form.slab_prior}
        for (name, prior), scale in zip(priors.items(), form.output_scales, strict=True):
            if prior is not None:
                named.add(spec.prefix + name, scale * records[..., 0])
                records = records[..., 1:]
        if form.mixing == "horseshoe":  # laid out as the coefficients are
            local, records = np.split(records, [spec.copy_count * len(spec.names)], axis=-1)
            local = local.reshape(*local.shape[:2], spec.copy_count, -1)
            features = {f"{spec.prefix}feature": spec.names}
            named.add_copies(f"{spec.prefix}local_scale", local, spec.classes, features)
        return records
