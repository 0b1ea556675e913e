"""The prior classes' densities, as the kernels evaluate them."""

import numpy as np
import pytest
from scipy import stats

from bayesreg._kernels.scale_prior import compute_log_prior_gradients, compute_log_priors
from bayesreg._regression.auxiliary import rescale_prior_coefficients
from bayesreg.priors import HalfCauchy, HalfNormal, HalfStudentT


@pytest.mark.parametrize(
    ("prior", "reference"),
    [
        (HalfStudentT(3, 2.5), stats.t(3, 0, 2.5)),
        (HalfStudentT(0.5, 0.1), stats.t(0.5, 0, 0.1)),
        (HalfStudentT(1e12, 2), stats.norm(0, 2)),
        (HalfCauchy(4), stats.cauchy(0, 4)),
        (HalfNormal(3), stats.norm(0, 3)),
    ],
)
def test_scale_prior_in_other_units_matches_scipy(prior, reference):
    unit, logs = 7.0, np.linspace(-6, 1, 15)[:, None]
    coefficients = rescale_prior_coefficients(prior._build_coefficients(1, "prior"), unit)

    def compute_expected(logs):
        return reference.logpdf(unit * np.exp(logs)) + logs

    differences = compute_log_priors(coefficients, logs) - compute_expected(logs[:, 0])
    assert np.ptp(differences) < 1e-7
    expected = (compute_expected(logs + 1e-5) - compute_expected(logs - 1e-5)) / 2e-5
    np.testing.assert_allclose(
        compute_log_prior_gradients(coefficients, logs), expected, 1e-6, 1e-6
    )
