"""The knots and the penalty of a smooth in one column (P-splines; Eilers and Marx, 1996)."""

from dataclasses import dataclass, replace

import numpy as np
from numpy import ndarray
from scipy import sparse

from bayesreg._regression.terms.smooth_basis import build_matrix, evaluate_bands

UNIFORM_KNOT_FRACTION = 0.25  # of the default knots' density; the rest follows the distinct values


@dataclass(frozen=True)
class Margin:
    """Functions of one column, as the coefficients (function, B-spline) of its B-splines.

    Under the prior, the ``components`` have independent coefficients of variance sd^2. They come in
    decreasing order of size, and the sum of their mean squares over the rows is one.
    """

    knots: ndarray
    unpenalized: ndarray  # the constant, and the standardised column unless it is cyclic
    components: ndarray
    sizes: ndarray  # the root mean square of each component, over the rows and the knots
    rotation: ndarray  # from the components to the functions that are the columns of B @ pinv(D)


def space_points(x: ndarray, count: int, uniform_fraction: float) -> ndarray:
    """Quantiles of a mixture of the uniform distribution on x's range, and its distinct values."""
    distinct = np.unique(x)
    ranks = np.linspace(0, 1, len(distinct))
    positions = (distinct - distinct[0]) / (distinct[-1] - distinct[0] or 1)
    probabilities = (1 - uniform_fraction) * ranks + uniform_fraction * positions
    return np.interp(np.linspace(0, 1, count), probabilities, distinct)


def select_knots(x: ndarray, count: int, period: float | None, is_uniform: bool) -> ndarray:
    """The knots of ``count`` B-splines, or of that many cyclic ones."""
    if period is not None:
        return period * np.arange(-3, count + 4) / count
    inner = space_points(x, count - 2, 1.0 if is_uniform else UNIFORM_KNOT_FRACTION)
    steps = np.arange(1, 4)
    below = inner[0] - (inner[1] - inner[0]) * steps[::-1]
    return np.concatenate([below, inner, inner[-1] + (inner[-1] - inner[-2]) * steps])


def build_margin(x: ndarray, weights: ndarray, knots: ndarray, period: float | None) -> Margin:
    """``weights`` sum to one."""
    count = len(knots) - 4
    splines = build_matrix(*evaluate_bands(x, knots, period), count)
    gram = compute_gram(splines, weights)
    if period is None:
        # Greville's abscissae, which are the coefficients of the identity function.
        shifted = knots - weights @ x
        abscissae = (shifted[1:-3] + shifted[2:-2] + shifted[3:-1]) / 3
        unpenalized = np.array([np.ones(count), abscissae / np.sqrt(abscissae @ gram @ abscissae)])
        functions = _integrate_second_differences(abscissae)
    else:
        identity = np.eye(count - 3)
        differences = np.roll(identity, 1, 0) - 2 * identity + np.roll(identity, -1, 0)
        unpenalized = np.ones((1, count))
        functions = np.linalg.pinv(differences, rtol=1e-10, hermitian=True)
        functions = functions[:, np.arange(count) % (count - 3)]
    functions = remove_projection(functions, unpenalized, gram)
    products = functions @ gram @ functions.T
    functions /= np.sqrt(total := products.trace())
    # The knots' share keeps the components that vary only where there are no rows.
    is_inner = np.abs(np.arange(count) - (count - 1) / 2) < (count - 2) / 2
    on_knots = functions[:, is_inner] @ functions[:, is_inner].T / is_inner.sum()
    squares, rotation = np.linalg.eigh(0.9 * products / total + 0.1 * on_knots)
    squares, rotation = squares[::-1], rotation[:, ::-1].T
    rotation *= np.copysign(1.0, rotation @ np.sqrt(np.arange(2, len(rotation) + 2)))[:, None]
    if period is not None:  # the constant
        squares, rotation = squares[:-1], rotation[:-1]
    sizes = np.sqrt(np.maximum(squares, 1e-16 * squares[0]))
    return Margin(knots, unpenalized, rotation @ functions, sizes, rotation)


def flatten_spectrum(margin: Margin) -> Margin:
    """Let the components' variances fall as their rank to the power -3.5, instead of -4.

    Real curves are rougher in some stretches than in others. Under the steeper prior, bands around
    a step cover too little.
    """
    factors = margin.sizes**-0.125
    factors *= np.linalg.norm(margin.sizes) / np.linalg.norm(margin.sizes * factors)
    components = margin.components * factors[:, None]
    return replace(margin, components=components, sizes=margin.sizes * factors)


def _integrate_second_differences(abscissae: ndarray) -> ndarray:
    """Coefficients whose second differences are the unit vectors: pinv(D), up to straight lines.

    With uneven knots, a difference is the change in slope times the local spacing. So the curve is
    as flexible from knot to knot where the rows are dense as where they are sparse.
    """
    steps = np.diff(abscissae)
    distances = abscissae - abscissae[1:-1, None]
    # Each hinge opens towards the nearer end, so that removing the line cancels few digits.
    is_low = abscissae[1:-1] - abscissae[0] < abscissae[-1] - abscissae[1:-1]
    hinges = np.maximum(np.where(is_low[:, None], -distances, distances), 0)
    return hinges / ((steps[:-1] + steps[1:]) / 2)[:, None]


def compute_gram(splines: sparse.csr_array, weights: ndarray) -> ndarray:
    return (splines.T @ splines.multiply(weights[:, None])).toarray()


def remove_projection(functions: ndarray, onto: ndarray, gram: ndarray) -> ndarray:
    """The residuals of ``functions`` from their least-squares fit on ``onto``, over the rows."""
    return functions - np.linalg.lstsq(onto @ gram @ onto.T, onto @ gram @ functions.T)[0].T @ onto
