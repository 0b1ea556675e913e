"""The LAPACK wrappers, against NumPy's routines."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from bayesreg._kernels import lapack


@pytest.mark.parametrize("n", [0, 1, 5, 150])
def test_factorizations_match_numpy(n):
    rng = np.random.default_rng(n)
    rows, columns = rng.normal(size=(2 * n + 1, n)), rng.normal(size=(n, 3))
    gram = rows.T @ rows
    gram.flags.writeable = rows.flags.writeable = False
    upper = lapack.factorize_cholesky(gram)
    assert_allclose(upper, np.linalg.cholesky(gram).T, atol=1e-10)
    assert_allclose(np.abs(lapack.factorize_qr(rows)), np.abs(upper), atol=1e-10)
    assert_allclose(lapack.invert_upper(upper) @ upper, np.eye(n), atol=1e-10)
    assert_allclose(upper @ lapack.solve_upper(upper, columns), columns, atol=1e-10)
    assert_allclose(upper.T @ lapack.solve_upper(upper, columns, True), columns, atol=1e-10)
    assert lapack.compute_log_determinant(rows[:n]) == pytest.approx(np.linalg.slogdet(rows[:n])[1])


@pytest.mark.parametrize("n_rows", [0, 2])
def test_factorize_qr_wide_matrix_keeps_shape(n_rows):
    rows = np.random.default_rng(0).normal(size=(n_rows, 5))
    upper = lapack.factorize_qr(rows)
    assert upper.shape == rows.shape
    assert_array_equal(upper, np.triu(upper))
    assert_allclose(upper.T @ upper, rows.T @ rows, atol=1e-12)


def test_factorize_cholesky_indefinite_matrix_returns_none():
    assert lapack.factorize_cholesky([[1, 2], [2, 1]]) is None


@pytest.mark.parametrize("count", [0, 1, 3, 12])
@pytest.mark.parametrize("separation", [0, 1e-15, 1])
def test_leading_eigenpairs_clustered_spectrum_matches_numpy(count, separation):
    rows = np.random.default_rng(0).normal(size=(12, 12))
    matrix = np.eye(12) + separation * rows.T @ rows
    values, vectors = lapack.compute_leading_eigenpairs(matrix, count)
    assert_allclose(values, np.linalg.eigvalsh(matrix)[12 - count :])
    assert_allclose(matrix @ vectors, vectors * values, atol=1e-10)
    assert_allclose(vectors.T @ vectors, np.eye(count), atol=1e-10)


def test_jacobi_svd_tiny_singular_values_are_accurate():
    scales = 10.0 ** np.arange(40, -41, -20)
    matrix = np.linalg.qr(np.random.default_rng(0).normal(size=(5, 5))).Q * scales
    left, singular, right = lapack.compute_jacobi_svd(matrix)
    assert_allclose(singular, scales)
    assert_allclose(left * singular @ right.T / scales, matrix / scales, atol=1e-12)
