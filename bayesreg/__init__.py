"""Bayesian models as scikit-learn estimators."""

from bayesreg import datasets, inspection, plot, priors, stats, terms
from bayesreg._analysis.posterior import Posterior
from bayesreg._base.model_selection import compare, log_score
from bayesreg._families.beta import BetaRegressor
from bayesreg._families.beta_binomial import BetaBinomialRegressor
from bayesreg._families.binomial import BayesianLogit, MultilevelLogit, ProbitBinomial
from bayesreg._families.censored import CensoredRegressor
from bayesreg._families.cox import BayesianCox
from bayesreg._families.gamma import BayesianGamma
from bayesreg._families.gaussian import BayesianLinearRegression, MultilevelNormal
from bayesreg._families.hurdle import HurdleRegressor
from bayesreg._families.laplace import LaplaceRegressor
from bayesreg._families.multinomial import MultinomialLogit
from bayesreg._families.negative_binomial import NegativeBinomialRegressor
from bayesreg._families.ordinal import OrdinalLogit, OrdinalProbit
from bayesreg._families.poisson import BayesianPoisson, MultilevelPoisson
from bayesreg._families.quantile import BayesianQuantileRegressor
from bayesreg._families.student_t import StudentTRegressor
from bayesreg._families.survival import SurvivalRegressor
from bayesreg._families.tweedie import BayesianTweedie
from bayesreg._families.zero_inflated_negative_binomial import ZINBRegressor
from bayesreg._families.zero_inflated_poisson import ZIPRegressor
from bayesreg._models.autoregression.estimator import AutoRegressor
from bayesreg._models.custom.estimator import CustomModel
from bayesreg._models.custom.parameters import Parameter
from bayesreg._models.dlm.estimator import DLM
from bayesreg._models.factor.estimator import FactorAnalysis
from bayesreg._models.missing.estimator import MissingDataRegressor
from bayesreg._models.sur.estimator import SUR
from bayesreg._regression.misspecification import MisspecificationWarning
from bayesreg._serialization.migrations import alias_moved_modules as _alias_moved_modules

__version__ = "0.1.0"

_alias_moved_modules()

__all__ = [
    "DLM",
    "SUR",
    "AutoRegressor",
    "BayesianCox",
    "BayesianGamma",
    "BayesianLinearRegression",
    "BayesianLogit",
    "BayesianPoisson",
    "BayesianQuantileRegressor",
    "BayesianTweedie",
    "BetaBinomialRegressor",
    "BetaRegressor",
    "CensoredRegressor",
    "CustomModel",
    "FactorAnalysis",
    "HurdleRegressor",
    "LaplaceRegressor",
    "MissingDataRegressor",
    "MisspecificationWarning",
    "MultilevelLogit",
    "MultilevelNormal",
    "MultilevelPoisson",
    "MultinomialLogit",
    "NegativeBinomialRegressor",
    "OrdinalLogit",
    "OrdinalProbit",
    "Parameter",
    "Posterior",
    "ProbitBinomial",
    "StudentTRegressor",
    "SurvivalRegressor",
    "ZINBRegressor",
    "ZIPRegressor",
    "compare",
    "datasets",
    "inspection",
    "log_score",
    "plot",
    "priors",
    "stats",
    "terms",
]
