"""A mixture over the draws, replaced by a few components at the nodes of a quadrature rule.

In one row, a distribution depends on the draws only through its few parameters. Each gets the
Gauss nodes of its own draws, which lie within their range and so are valid values. The weights on
the tensor grid are the draws' mean Lagrange basis, which accounts for the parameters' dependence.
"""

import functools
from dataclasses import dataclass

import numpy as np
from numpy import ndarray

from bayesreg._analysis.distribution import Distribution, Normal

NODE_COUNT = 5  # for each parameter
MAX_PARAMETER_COUNT = 3
MIN_DRAWS_PER_NODE = 8  # with fewer, the rule saves little
# Limits on the variation of the components' distribution functions, within which the rule's
# error is under the draws' Monte Carlo error.
MAX_VARIANCE_FRACTION = 0.2  # of p (1 - p), the variance of a step function
MAX_TOP_DEGREE_FRACTION = 0.005  # of their variance, in the polynomials of the highest degree
MAX_NEXT_DEGREE_FRACTION = 0.025  # and in those one degree lower: the highest may cancel
MAX_TOP_INTEGRAL_SDS = 0.01  # the highest degree's contribution to the integral
NEGLIGIBLE_VARIANCE = 1e-9  # relative to p (1 - p)


@dataclass(frozen=True)
class _GaussRule:
    """The Gauss rule of one parameter's draws, for each row or for all rows at once."""

    nodes: ndarray  # (row, node)
    powers: ndarray  # (row, degree, draw), of the standardised draws
    lagrange: ndarray  # (row, node, degree), the basis polynomials' coefficients
    eigenvectors: ndarray  # (row, degree, node), of the Jacobi matrix
    is_valid: ndarray  # (row,)

    @classmethod
    @np.errstate(all="ignore")
    def from_draws(cls, draws: ndarray) -> _GaussRule:
        """By Golub and Welsch (1969), from the moments of ``draws`` (draw, row) or their logs."""
        powers = np.empty((NODE_COUNT + 1, *draws.shape[::-1]))
        powers[0], powers[1] = 1, draws.T
        values = powers[1]
        low, high = values.min(axis=1, keepdims=True), values.max(axis=1, keepdims=True)
        np.log(values, out=values, where=True if (low > 0).all() else low > 0)
        center = values.mean(axis=1, keepdims=True)
        values -= center
        sd = np.sqrt(np.vecdot(values, values) / len(draws))[:, None]
        values *= np.where(high > low, 1 / sd, 0)
        for degree in range(2, NODE_COUNT + 1):
            np.multiply(powers[degree - 1], values, out=powers[degree])
        lower = np.vecdot(powers[:-1], powers[:-1]), np.vecdot(powers[:-1], powers[1:])
        moments = np.stack(lower).T.reshape(len(values), -1) / len(draws)
        degrees = np.add.outer(np.arange(NODE_COUNT), np.arange(NODE_COUNT))
        is_regular = np.linalg.det(moments[:, degrees]) > 1e-3  # 288 for a normal; false for NaN
        moments[~is_regular] = [1, 0, 1, 0, 3, 0, 15, 0, 105, 0]  # those of a normal
        polynomials = np.linalg.inv(np.linalg.cholesky(moments[:, degrees]))
        nodes, vectors = np.linalg.eigh(polynomials @ moments[:, degrees + 1] @ polynomials.mT)
        lagrange = (vectors * vectors[:, :1]).mT @ polynomials
        nodes = center + sd * nodes
        nodes = np.clip(np.where(low > 0, np.exp(nodes), nodes), low, high)
        is_valid = is_regular | (high == low)[:, 0]
        powers[:, ~is_valid] = 0
        nodes = np.where(is_valid[:, None], nodes, low)
        return cls(nodes, powers[:-1].swapaxes(0, 1), lagrange, vectors, is_valid)


@dataclass(frozen=True)
class MixtureRule:
    weights: ndarray  # (node, row)
    components: Distribution
    gauss_rules: list[_GaussRule]

    @classmethod
    def build_if_useful(cls, mixture: Distribution, draw_count: int) -> MixtureRule | None:
        """For a ``mixture`` whose ``draw_count`` components have equal weights."""
        if isinstance(mixture, Normal) or mixture.is_binary():  # their cdf is cheaper than the rule
            return None
        fields = mixture.list_fields()
        varying = [values for values in fields if len(values) > 1]
        count = len(varying)
        if not 0 < count <= MAX_PARAMETER_COUNT or any(values.ndim != 2 for values in fields):
            return None
        if draw_count < MIN_DRAWS_PER_NODE * NODE_COUNT**count:
            return None
        rules = [_GaussRule.from_draws(values) for values in varying]
        is_valid = functools.reduce(np.logical_and, (rule.is_valid for rule in rules))
        if not is_valid.any():
            return None
        grid = np.indices([NODE_COUNT] * count).reshape(count, -1)
        nodes = (rule.nodes.T[indices] for rule, indices in zip(rules, grid, strict=True))
        components = mixture.map_fields(lambda values: next(nodes) if len(values) > 1 else values)

        first, *others = (rule.powers for rule in rules)
        uniform = np.full((1, 1, draw_count), 1 / draw_count)
        moments = first @ functools.reduce(_multiply_pairs, others, uniform).mT
        weights = _transform_axes(moments, [rule.lagrange for rule in rules])
        row_count = max(values.shape[1] for values in fields)
        weights = np.where(is_valid[:, None], weights, 1 / NODE_COUNT**count)
        return cls(np.broadcast_to(weights.T, (grid.shape[1], row_count)), components, rules)

    def is_accurate(self, probabilities: ndarray) -> ndarray:
        """In which rows the rule integrates the components' ``probabilities`` (node, row)."""
        rules = self.gauss_rules
        projections = [rule.eigenvectors * rule.eigenvectors[:, :1] for rule in rules]
        coefficients = _transform_axes(probabilities.T, projections)
        polynomials = [rule.eigenvectors / rule.eigenvectors[:, :1] for rule in rules]
        moments = _transform_axes(self.weights.T, polynomials)  # zero for independent parameters
        degrees = np.indices([NODE_COUNT] * len(rules)).max(axis=0).ravel()
        variance = coefficients**2 @ (degrees > 0)
        top_variance = coefficients**2 @ (degrees == NODE_COUNT - 1)
        step_variance = np.abs(coefficients[:, 0] * (1 - coefficients[:, 0]))
        floor = NEGLIGIBLE_VARIANCE * step_variance + 1e-28
        is_smooth = variance <= MAX_VARIANCE_FRACTION * step_variance + floor
        is_smooth &= top_variance <= MAX_TOP_DEGREE_FRACTION * variance + floor
        next_variance = coefficients**2 @ (degrees == NODE_COUNT - 2)
        is_smooth &= next_variance <= MAX_NEXT_DEGREE_FRACTION * variance + floor
        top_integral = np.abs(coefficients * moments) @ (degrees == NODE_COUNT - 1)
        is_smooth &= top_integral**2 <= MAX_TOP_INTEGRAL_SDS**2 * variance + floor
        return functools.reduce(np.logical_and, (rule.is_valid for rule in rules), is_smooth)


def _multiply_pairs(left: ndarray, right: ndarray) -> ndarray:
    """The products of all pairs on axis 1 of two arrays (row, degree, draw)."""
    products = left[:, :, None] * right[:, None]
    return products.reshape(len(products), -1, products.shape[-1])


def _transform_axes(tensors: ndarray, matrices: list[ndarray]) -> ndarray:
    """Multiply each axis of each row's flattened tensor by that axis's matrix (row, n, n)."""
    for matrix in matrices:
        tensors = (matrix @ tensors.reshape(len(tensors), NODE_COUNT, -1)).mT
    return tensors.reshape(len(tensors), -1)
