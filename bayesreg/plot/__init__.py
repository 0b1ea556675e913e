"""Plots of a fitted model, on matplotlib, which the extra ``plot`` brings.

As in scikit-learn, a display's ``from_estimator`` computes and draws. The display that it returns
keeps the numbers, the axes ``ax_`` and the figure ``figure_``, and its ``plot`` draws them again.
"""

from bayesreg.plot._checks import ComparisonDisplay, PredictiveCheckDisplay
from bayesreg.plot._curves import CurveDisplay
from bayesreg.plot._diagnostics import CalibrationDisplay, ResidualDisplay, RootogramDisplay
from bayesreg.plot._draws import DensityDisplay, TraceDisplay
from bayesreg.plot._intervals import GroupEffectsDisplay, IntervalDisplay, LoadingsDisplay
from bayesreg.plot._intervention import InterventionDisplay
from bayesreg.plot._series import ForecastDisplay, PathDisplay
from bayesreg.plot._series_residuals import OneStepResidualDisplay
from bayesreg.plot._smooths import PartialEffectDisplay
from bayesreg.plot._survival import SurvivalDisplay

__all__ = [
    "CalibrationDisplay",
    "ComparisonDisplay",
    "CurveDisplay",
    "DensityDisplay",
    "ForecastDisplay",
    "GroupEffectsDisplay",
    "IntervalDisplay",
    "InterventionDisplay",
    "LoadingsDisplay",
    "OneStepResidualDisplay",
    "PartialEffectDisplay",
    "PathDisplay",
    "PredictiveCheckDisplay",
    "ResidualDisplay",
    "RootogramDisplay",
    "SurvivalDisplay",
    "TraceDisplay",
]
