"""Link functions, with the scale that each gives to a linear predictor."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special


@dataclass(frozen=True)
class Link:
    function: Callable[[Any], Any]  # from the mean to eta
    prior_scale: float | None  # a large change in eta; None if eta has the units of y
    latent_variance: float | None = None  # for a probability, that of the implied noise on eta


IDENTITY = Link(np.positive, None)
LOG = Link(np.log, 1.0)
LOGIT = Link(special.logit, 2.0, math.pi**2 / 3)
PROBIT = Link(special.ndtri, 1.25, 1.0)
