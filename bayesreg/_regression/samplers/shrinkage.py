"""The chains of a regression under shrinkage priors."""

import itertools
from typing import Any

import numpy as np
from numpy import ndarray
from numpy.random import Generator
from scipy.linalg import block_diag

from bayesreg._inference.context import SamplerContext
from bayesreg._inference.convergence import CompiledChains, sample_until_converged
from bayesreg._inference.nuts import NutsChains
from bayesreg._kernels.cached_likelihood import CachedLeastSquares
from bayesreg._kernels.shrinkage_family import CachedFamily, ShrinkageFamilyChain
from bayesreg._kernels.shrinkage_linear import ShrinkageLinearChain
from bayesreg._kernels.shrinkage_mixture import ScaleMixture
from bayesreg._regression.auxiliary import stack_prior_coefficients
from bayesreg._regression.basis import compute_triangular_factor
from bayesreg._regression.data import RegressionData, to_dense
from bayesreg._regression.links import IDENTITY
from bayesreg._regression.model import WorkingDraws, WorkingModel
from bayesreg._regression.predictor import Predictor
from bayesreg._regression.priors.search import fit_default_variances
from bayesreg._regression.priors.shrinkage import ShrinkageCoefficientPrior

JOINT_WARM_UP = 60  # joint draws
CURVATURE_POINTS = 12
MAX_DENSE_RATIO = 400  # of dim^2 / row_count, up to which a dense metric saves time


def supports(model: WorkingModel) -> bool:
    return model.has_shrinkage and not model.has_penalties


def sample(model: WorkingModel, context: SamplerContext) -> WorkingDraws:
    fit_default_variances(model.likelihood, model.predictors, model.auxiliary)
    sampler = _LinearChains if model.family.is_gaussian else _FamilyChains
    return WorkingDraws(sample_until_converged(sampler(ChainInputs(model), context), context))


class ChainInputs:
    """The inputs that the chains of both samplers share."""

    def __init__(self, model: WorkingModel) -> None:
        self.predictors = predictors = model.predictors
        self.likelihood = model.likelihood
        self.scale_priors = stack_prior_coefficients(model.auxiliary)
        *self.offsets, self.dim = itertools.accumulate((each.dim for each in predictors), initial=0)
        logs = np.log([parameter.start for parameter in model.auxiliary])
        self.start = np.concatenate([*(each.build_start() for each in predictors), logs])
        factors, shifts = zip(*map(_build_normal_rows, predictors), strict=True)
        self.row_offsets = list(itertools.accumulate(map(len, shifts[:-1]), initial=0))
        self.normal_prior = np.ascontiguousarray(block_diag(*factors).T), np.concatenate(shifts)

    def build_normal_prior(self) -> CachedLeastSquares:
        """The priors with fixed variances, as rows of a least-squares problem."""
        return CachedLeastSquares(*self.normal_prior)

    def build_mixtures(self, rng: Generator) -> list[ScaleMixture]:
        return [
            each.prior.build_mixture(offset, self.dim, rng)
            for each, offset in zip(self.predictors, self.offsets, strict=True)
            if isinstance(each.prior, ShrinkageCoefficientPrior)
        ]

    def merge_chunks(self) -> RegressionData:
        """All chunks as one, since a coefficient's move needs its whole column."""
        parts = list(self.likelihood.chunks.map(_densify_chunk))
        y, statistics, weights, offset, *designs = (
            np.ascontiguousarray(np.concatenate(each, axis=-1)) for each in zip(*parts, strict=True)
        )
        return RegressionData(None, y, statistics.T, weights, None, offset, tuple(designs))


def _build_normal_rows(predictor: Predictor) -> tuple[ndarray, ndarray]:
    if not predictor.has_shrinkage:
        return predictor.build_prior()
    if predictor.basis.has_intercept:
        return predictor.build_intercept_prior()
    return np.zeros((1, predictor.dim)), np.zeros(1)


def _densify_chunk(data: RegressionData) -> tuple[ndarray, ...]:
    offset = np.zeros(len(data.y)) if data.offset is None else data.offset
    return data.y, data.response_statistics.T, data.weights, offset, *map(to_dense, data.designs)


class _LinearChains(CompiledChains):
    def __init__(self, model: ChainInputs, context: SamplerContext) -> None:
        (predictor,) = model.predictors
        assert isinstance(predictor.prior, ShrinkageCoefficientPrior)
        if model.likelihood.row_count > model.dim:  # the triangular factor is sufficient
            table = compute_triangular_factor(model.likelihood.chunks, with_y=True)[0].T
        else:
            data = model.merge_chunks()
            table = np.vstack([data.designs[0], data.y]) * np.sqrt(data.weights)
        table = np.ascontiguousarray(table)
        # About as many sweeps as cost what one joint draw does; they help only a sparse prior.
        is_horseshoe = predictor.prior.form.mixing == "horseshoe"
        period = 1 + table.shape[1] // 8 if is_horseshoe else 1
        chains = [
            ShrinkageLinearChain(
                rng, CachedLeastSquares(table[:-1], table[-1]), model.build_normal_prior(),
                model.build_mixtures(rng)[0], predictor.statistics.observation_count,
                model.scale_priors, model.start, period,
            )
            for rng in context.chain_rngs
        ]  # fmt: skip
        for chain in chains:
            chain.adapting = True
        thinning = 4 if is_horseshoe else 1
        super().__init__(chains, context, warm_up=JOINT_WARM_UP * period, initial_thinning=thinning)
        for chain in chains:
            chain.adapting = False


class _FamilyChains(NutsChains):
    """Each chain sets its own metric, from its scales and a curvature that all share."""

    def __init__(self, model: ChainInputs, context: SamplerContext) -> None:
        self.model, self.data = model, model.merge_chunks()
        data, family = self.data, model.likelihood.family
        kernel, self.has_sigma = family.build_kernel(), family.link is IDENTITY
        sizes = [len(each) for each in data.get_designs(kernel.n_predictors)]
        starts = np.cumsum([0, *sizes], dtype=np.intp)
        offsets = starts[:-1] * (len(data.designs) > 1)
        columns = data.designs[0] if len(data.designs) == 1 else np.vstack(data.designs)
        assert data.offset is not None
        outcomes = data.y, data.response_statistics, data.weights, data.offset
        inputs = kernel, columns, starts, offsets, *outcomes, self.has_sigma
        self.family_chains = [
            ShrinkageFamilyChain(
                rng, data.build_likelihood(kernel), CachedFamily(*inputs),
                model.build_normal_prior(), model.build_mixtures(rng), model.scale_priors,
                self._find_flat_directions(), model.start,
            )
            for rng in context.chain_rngs
        ]  # fmt: skip
        self._adapt_metric(model.start[None, None])
        super().__init__(self.family_chains, context, np.empty((0, 0)), np.ones(model.dim))

    def _find_flat_directions(self) -> ndarray:
        """A step of one prior sd along each intercept in which the likelihood can be flat."""
        model, directions = self.model, np.empty((0, self.model.dim))
        for each, offset in zip(model.predictors, model.offsets, strict=True):
            if each.basis.has_intercept and each.spec.can_separate and len(model.predictors) > 1:
                sd = 1 / each.build_intercept_prior()[0][0, 0]
                directions = np.vstack([directions, sd * np.eye(1, model.dim, offset)])
        return directions

    def _adapt_metric(self, states: ndarray) -> None:
        model = self.model
        points = states[:, :: -(-states[..., 0].size // CURVATURE_POINTS), : len(model.start)]
        points = points.reshape(-1, len(model.start))
        is_dense = model.dim**2 < MAX_DENSE_RATIO * model.likelihood.row_count
        mean = sum(self._compute_curvature(point, is_dense) for point in points) / len(points)
        total = np.nan_to_num(np.asarray(mean), nan=0, posinf=0, neginf=0)
        curvature = _make_positive(total) if is_dense else np.abs(total)
        for chain in self.family_chains:
            chain.set_curvature(curvature)

    @np.errstate(all="ignore")
    def _compute_curvature(self, point: ndarray, is_dense: bool) -> ndarray:
        """Minus the log-likelihood's Hessian, or its diagonal; at sigma = 1 if there is a sigma."""
        data, likelihood, dim = self.data, self.model.likelihood, self.model.dim
        variance = np.exp(2 * point[dim]) if self.has_sigma else 1.0
        if is_dense:
            return variance * likelihood.compute_quadratic_approximation(point)[2][:dim, :dim]
        k = likelihood.family.build_kernel().n_predictors
        curvatures = likelihood.family.compute_derivatives(
            data.y, data.response_statistics, data.compute_eta(point, k), point[dim:]
        )[2]
        return variance * np.concatenate([
            np.einsum("jn,jn,n->j", design, design, data.weights * curvatures[a, a])
            for a, design in enumerate(data.get_designs(k))
        ])  # fmt: skip

    def get_info(self) -> dict[str, Any]:
        return super().get_info() | {"route": "nuts within gibbs"}


def _make_positive(matrix: ndarray) -> ndarray:
    """The symmetric matrix with the absolute values of its eigenvalues."""
    scale = np.sqrt(np.abs(matrix.diagonal()))
    nonzero_scale = scale + (scale == 0)
    curvatures, directions = np.linalg.eigh(matrix / nonzero_scale / nonzero_scale[:, None])
    factor = scale[:, None] * directions * np.sqrt(np.abs(curvatures))
    return factor @ factor.T
