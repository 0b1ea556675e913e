cdef enum:
    TILE_ROWS = 256  # the maximum number of rows in one call of a kernel


cdef struct Tile:
    # Consecutive rows under one draw. Arrays with a row per predictor have stride TILE_ROWS.
    Py_ssize_t n
    const double* y
    const double* response_statistics  # (n, n_statistics), such as log y or the trials
    const double* eta  # (n_predictors, TILE_ROWS)
    const double* log_parameters  # of the auxiliary parameters, which all rows share


cdef class Kernel:
    # A family's pointwise log-likelihood. It has no state, so threads may share it.
    cdef readonly Py_ssize_t n_predictors, n_auxiliary, n_statistics

    # Writes each row's log density, without `Family.constant`, to `out`. Unless `derivatives` is
    # NULL, it gets one row of derivatives for each eta and each log auxiliary parameter.
    cdef void evaluate(self, const Tile* tile, double* out, double* derivatives) noexcept nogil

    # The joint log prior of the auxiliary coordinates that have no `ScalePrior`, with its Jacobian.
    # Adds its derivatives to `gradient`, unless that is NULL.
    cdef double evaluate_prior(self, const double* log_parameters, double* gradient) noexcept nogil
