"""The log density of rows of correlated normal outcomes, with the missing ones integrated out."""

cimport cython
from libc.math cimport log

import numpy as np

from bayesreg._kernels.linalg cimport cholesky
from bayesreg._kernels.missing_patterns cimport factorize_block
from bayesreg._kernels.simd.moments cimport RowMoments, add_moments, finish_moments, start_moments
from bayesreg._kernels.wishart cimport compute_gram, invert_lower


cdef enum:
    SYSTEM_ROWS = 64  # per tile
    SYSTEM_DRAWS = 64

cdef double LOG_SQRT_2PI = 0.9189385332046727
cdef double[SYSTEM_ROWS] ZEROS


cdef inline void combine_unrolled(
    Py_ssize_t count, const double* factors, const double* columns, const double* start, double* out
) noexcept nogil:
    # For a constant `count`, with which the compiler keeps each sum in a register.
    cdef Py_ssize_t i, j
    cdef double[4] local_factors
    cdef double total
    for j in range(count):
        local_factors[j] = factors[j]
    for i in range(SYSTEM_ROWS):
        total = start[i]
        for j in range(count):
            total += local_factors[j] * columns[j * SYSTEM_ROWS + i]
        out[i] = total


cdef inline void combine_columns(
    Py_ssize_t count, const double* factors, const double* columns, const double* start, double* out
) noexcept nogil:
    # out = start + factors @ columns, for at least one column
    if count % 4 == 1:
        combine_unrolled(1, factors, columns, start, out)
    elif count % 4 == 2:
        combine_unrolled(2, factors, columns, start, out)
    elif count % 4 == 3:
        combine_unrolled(3, factors, columns, start, out)
    else:
        combine_unrolled(4, factors, columns, start, out)
    cdef Py_ssize_t j
    for j in range((count - 1) % 4 + 1, count, 4):
        combine_unrolled(4, factors + j, columns + j * SYSTEM_ROWS, out, out)


cdef inline void add_rows(
    Py_ssize_t count, const double* factors, const double* columns,
    Py_ssize_t start, Py_ssize_t stop, double* out,
) noexcept nogil:
    # out += factors @ columns, in some of the rows
    cdef Py_ssize_t i, j
    cdef double value
    if stop - start < 8:  # too few to fill a vector
        for i in range(start, stop):
            value = out[i]
            for j in range(count):
                value += factors[j] * columns[j * SYSTEM_ROWS + i]
            out[i] = value
        return
    for j in range(count):
        value = factors[j]
        for i in range(start, stop):
            out[i] += value * columns[j * SYSTEM_ROWS + i]


@cython.final
cdef class SurDensity:
    """Equation k has the coefficients `bounds[k]:bounds[k + 1]`, on those `columns` of a design.

    `coef` is (draw, coefficient) and `cov` is (draw, equation, equation).
    """

    cdef Py_ssize_t n_draws, n_equations
    cdef const Py_ssize_t[::1] bounds, columns
    cdef const double[:, ::1] coef
    cdef double[:, :, ::1] whitener, precision
    cdef double[::1] constant

    def __init__(self, bounds, columns, coef, cov):
        cdef Py_ssize_t draw, k, n = cov.shape[1]
        cdef double total, product
        self.bounds, self.columns, self.coef = bounds, columns, coef
        self.n_draws, self.n_equations = len(cov), n
        self.precision, self.whitener = np.array(cov, order="C"), np.empty(cov.shape)
        self.constant = np.empty(len(cov))
        for draw in range(self.n_draws):
            if cholesky(n, &self.precision[draw, 0, 0]):
                raise np.linalg.LinAlgError(
                    "The outcomes' errors are exactly collinear. Drop one of the outcomes."
                )
            invert_lower(n, &self.precision[draw, 0, 0], &self.whitener[draw, 0, 0])
            compute_gram(n, &self.whitener[draw, 0, 0], &self.precision[draw, 0, 0])
            total, product = -n * LOG_SQRT_2PI, 1
            for k in range(n):
                product *= self.whitener[draw, k, k]
                if k == n - 1 or not 1e-100 < product < 1e100:
                    total, product = total + log(product), 1
            self.constant[draw] = total

    def evaluate(self, const double[:, :] design, const double[:, :] outcomes, bint as_moments):
        """The values (draw, row), or if `as_moments` their `compute_row_moments`."""
        cdef Py_ssize_t n_rows = design.shape[0], index, offset, count, batch, start, stop, draw, i
        cdef double[:, ::1] out = np.empty((3 if as_moments else self.n_draws, n_rows))
        cdef double[SYSTEM_DRAWS * SYSTEM_ROWS] values
        cdef RowMoments moments
        cdef SystemTile tile = SystemTile(self.columns.shape[0], self.n_equations)
        with nogil:
            for index in range((n_rows + SYSTEM_ROWS - 1) // SYSTEM_ROWS):
                offset = index * SYSTEM_ROWS
                count = min(SYSTEM_ROWS, n_rows - offset)
                tile.load(design, self.columns, outcomes, offset, count)
                start_moments(&moments, SYSTEM_ROWS)
                for batch in range((self.n_draws + SYSTEM_DRAWS - 1) // SYSTEM_DRAWS):
                    start = batch * SYSTEM_DRAWS
                    stop = min(start + SYSTEM_DRAWS, self.n_draws)
                    for draw in range(start, stop):
                        self.evaluate_tile(tile, draw, values + (draw - start) * SYSTEM_ROWS)
                        if not as_moments:
                            for i in range(count):
                                out[draw, offset + i] = values[(draw - start) * SYSTEM_ROWS + i]
                    if as_moments:
                        add_moments(&moments, stop - start, values, SYSTEM_ROWS)
                if as_moments:
                    moments.n_rows = count
                    finish_moments(&moments, &out[0, offset], n_rows)
        return out.base

    cdef inline void evaluate_tile(
        self, SystemTile tile, Py_ssize_t draw, double* out
    ) noexcept nogil:
        cdef Py_ssize_t k, j, i, n = self.n_equations
        cdef const double* coef = &self.coef[draw, 0]
        cdef const double* whitener = &self.whitener[draw, 0, 0]
        cdef double* residual
        cdef double[SYSTEM_ROWS] total, squares
        cdef double constant = self.constant[draw]
        for k in range(n):
            j, residual = self.bounds[k], tile.residuals + k * SYSTEM_ROWS
            combine_columns(
                self.bounds[k + 1] - j, coef + j, tile.design + j * SYSTEM_ROWS,
                tile.outcomes + k * SYSTEM_ROWS, residual,
            )
            if tile.has_missing:
                for i in range(SYSTEM_ROWS):
                    residual[i] *= tile.observed[k * SYSTEM_ROWS + i]
        for i in range(SYSTEM_ROWS):
            squares[i] = 0
        for k in range(n):
            combine_columns(k + 1, whitener + k * n, tile.residuals, ZEROS, total)
            for i in range(SYSTEM_ROWS):
                squares[i] += total[i] * total[i]
        for i in range(SYSTEM_ROWS):
            out[i] = constant - 0.5 * squares[i]
        if tile.has_missing:
            tile.marginalize_missing(&self.precision[draw, 0, 0], out)


@cython.final
cdef class SystemTile:
    """A few rows, column by column. The design is negated, and missing outcomes are zero."""

    cdef Py_ssize_t n_equations
    cdef bint has_missing
    cdef double[::1] memory, whitened, block_factor
    cdef double* design
    cdef double* outcomes
    cdef double* observed
    cdef double* residuals
    cdef Py_ssize_t[:, ::1] missing
    cdef Py_ssize_t[SYSTEM_ROWS] n_missing
    cdef Py_ssize_t[SYSTEM_ROWS] run_end  # where the rows with each row's pattern end

    def __init__(self, Py_ssize_t n_coef, Py_ssize_t n):
        self.n_equations, self.memory = n, np.zeros((n_coef + 3 * n) * SYSTEM_ROWS + 8)
        self.design = <double*> ((<size_t> &self.memory[0] + 63) // 64 * 64)  # on a cache line
        self.outcomes = self.design + n_coef * SYSTEM_ROWS
        self.observed = self.outcomes + n * SYSTEM_ROWS
        self.residuals = self.observed + n * SYSTEM_ROWS
        self.missing = np.empty((SYSTEM_ROWS, n), np.intp)
        self.whitened, self.block_factor = np.empty(n * SYSTEM_ROWS), np.empty(n * n)

    cdef void load(
        self, const double[:, :] design, const Py_ssize_t[::1] columns,
        const double[:, :] outcomes, Py_ssize_t offset, Py_ssize_t count,
    ) noexcept nogil:
        cdef Py_ssize_t i, j
        cdef double value
        cdef bint is_observed
        self.has_missing = False
        for i in range(SYSTEM_ROWS):
            self.n_missing[i], self.run_end[i] = 0, SYSTEM_ROWS
        self.run_end[count - 1] = count
        for i in range(count):
            for j in range(columns.shape[0]):
                self.design[j * SYSTEM_ROWS + i] = -design[offset + i, columns[j]]
            for j in range(self.n_equations):
                value = outcomes[offset + i, j]
                is_observed = value == value
                self.outcomes[j * SYSTEM_ROWS + i] = value if is_observed else 0
                self.observed[j * SYSTEM_ROWS + i] = is_observed
                if i and self.observed[j * SYSTEM_ROWS + i - 1] != is_observed:
                    self.run_end[i - 1] = i
                if not is_observed:
                    self.missing[i, self.n_missing[i]] = j
                    self.n_missing[i] += 1
                    self.has_missing = True
        for i in range(count - 2, -1, -1):
            self.run_end[i] = min(self.run_end[i], self.run_end[i + 1])

    cdef void marginalize_missing(self, const double* precision, double* out) noexcept nogil:
        # The density of the observed residuals is the joint density with the others at zero,
        # over the others' conditional density at zero.
        cdef Py_ssize_t start = 0, stop, i, a, j, count, n = self.n_equations
        cdef double* lower = &self.block_factor[0]
        cdef double* residual
        cdef const double* row
        cdef double factor, constant
        while start < SYSTEM_ROWS:
            count, stop = self.n_missing[start], self.run_end[start]
            # A block of a definite matrix is definite.
            factorize_block(precision, n, count, &self.missing[start, 0], lower)
            for a in range(count):
                residual = &self.whitened[a * SYSTEM_ROWS]
                for i in range(start, stop):
                    residual[i] = 0
                row = precision + self.missing[start, a] * n
                add_rows(n, row, self.residuals, start, stop, residual)
                for j in range(a):
                    lower[a * count + j] = -lower[a * count + j]
                add_rows(a, lower + a * count, &self.whitened[0], start, stop, residual)
                factor = 1 / lower[a * count + a]
                constant = LOG_SQRT_2PI + log(factor)
                for i in range(start, stop):
                    residual[i] *= factor
                    out[i] += constant + 0.5 * residual[i] * residual[i]
            start = stop
