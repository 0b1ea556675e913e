"""The base class of the regression estimators: from arguments and data to a RegressionModel."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from numpy import ndarray
from sklearn.utils.validation import check_is_fitted
lazy import pandas as pd

from bayesreg._analysis.predictive import Predictive
from bayesreg._base import predictions
from bayesreg._base.estimator import BayesianEstimator, FitResult, define_estimator
from bayesreg._inference.context import SamplerContext
from bayesreg._inputs.arguments import check_flag
from bayesreg._inputs.table import Table
from bayesreg._inputs.vectors import is_dask, read_numbers
from bayesreg._regression.basis import select
from bayesreg._regression.data import RegressionData, RowInputs
from bayesreg._regression.distributed.chunks import Data
from bayesreg._regression.distributed.prediction import dispatch_dask
from bayesreg._regression.distributed.reading import read_partitions
from bayesreg._regression.family import Family
from bayesreg._regression.fitting import fit_regression
from bayesreg._regression.formula.building import fit_formula
from bayesreg._regression.formula.offset import add_offset, specify_with_offset
from bayesreg._regression.model import Features, RegressionModel, build_regression_model
from bayesreg._regression.predictive import LinearPredictor, RegressionPredictive
from bayesreg._regression.prior_predictive import sample_prior
from bayesreg._regression.terms.building import add_terms
from bayesreg._regression.terms.group import GroupBasis
from bayesreg._regression.terms.group_prediction import GroupPrediction
from bayesreg._regression.terms.group_table import select_bases, tabulate_effects
from bayesreg._regression.terms.smooth import TYPICAL_COMPONENT_COUNT
from bayesreg._regression.terms.smooth_basis import SmoothBasis
from bayesreg._regression.terms.smooth_prediction import add_smooth_columns
from bayesreg._regression.terms.specification import Terms
from bayesreg._regression.unseen_categories import build_linear_predictors
from bayesreg._regression.varying import VaryingFamily, VaryingParameter
from bayesreg._runtime.limits import check_factorization_size
from bayesreg.terms import GroupEffect


@define_estimator
class RegressionEstimator(BayesianEstimator):
    """A subclass gives ``_build_family``, and reads its outcome and its per-row input."""

    fit_intercept: bool = True
    intercept_prior: Any = None
    coef_prior: Any = None
    terms: Any = None
    formula: Any = None
    sd_prior: Any = None

    _row_input_name: ClassVar[str | None] = None  # "trials", "exposure" or "y_sd"
    _predictive_class: ClassVar[type[RegressionPredictive]] = RegressionPredictive
    _unseen_category_treatment = "predicted from their prior"

    predict_interval = dispatch_dask(predictions.predict_interval)
    predict_quantiles = dispatch_dask(predictions.predict_quantiles)
    _fit_formula = fit_formula
    _sample_prior = sample_prior

    @property
    def _row_inputs(self) -> tuple[str, ...]:  # type: ignore[override]
        return ("average_group", *filter(None, [self._row_input_name]))

    def _build_family(self) -> Family:
        raise NotImplementedError

    def _get_preset_terms(self) -> list[GroupEffect]:
        return []

    def _read_terms(self) -> Terms:
        return Terms.from_argument(self.terms, self._get_preset_terms())

    @property
    def _full_coding_count(self) -> float:
        return 1 if self._read_terms().linear is None else math.inf

    def _list_feature_columns(self) -> list[tuple[str, Any]] | None:
        return self._read_terms().list_feature_columns()

    def _read_inputs(self, table: Table, values: Any) -> RowInputs:
        """Validate the per-row input: ``values``, or else its column of X."""
        return RowInputs()

    def _encode_y(self, y: Any, rows: Table | Predictive, inputs: RowInputs) -> ndarray:
        """Validate ``y``, and code it as the family's kernel takes it."""
        y = read_numbers(y, "`y`", rows.n_rows, rows.index)
        self._family_.check_outcome(y)
        return y

    def _fit_outcome(self, y: Any, table: Table, inputs: RowInputs) -> ndarray:
        """As ``_encode_y``, in ``fit``. It sets the family, which may depend on the classes."""
        self._family_ = self._build_family()
        return self._encode_y(y, table, inputs)

    def _bound_fit_size(self, row_count: float, column_count: int) -> tuple[int, float]:
        # At most two linear predictors, and one level for each row.
        terms = self._read_terms()
        effect_count = sum(column_count if np.size(x.slopes) else 1 for x in terms.groups)
        column_count += TYPICAL_COMPONENT_COUNT * len(terms.smooths)
        return column_count, 2 * (column_count + 1) + (effect_count and row_count * effect_count)

    def _build_model(
        self, X: Any, y: Any, sample_weight: Any = None, **fit_inputs: Any
    ) -> RegressionModel:
        terms, name = self._read_terms(), self._row_input_name
        columns = {name: getattr(self, name)} if name else {}
        values = fit_inputs[name] if name else None
        self._has_row_input_ = any(x is not None for x in (values, *columns.values()))
        if is_dask(X) and not terms.has_penalties:
            table, chunks = read_partitions(self, X, y, sample_weight, fit_inputs)
            return self._add_terms(self._specify_model(table, chunks), terms, table, slice(None))
        table = self._fit_table(X, **terms.name_group_columns(), **columns)
        if terms.has_penalties:
            check_factorization_size(len(self._columns_.names), len(self._columns_.names))
            table = replace(table, values=table.to_dense())
        inputs = self._read_inputs(table, values)
        y = self._fit_outcome(y, table, inputs)
        weights = self._read_fit_weights(table, sample_weight)
        data, rows = RegressionData.from_inputs(table.values, y, weights, inputs, self._family_)
        if not data.observation_counts.any():
            raise ValueError(f"`{name}` is zero in every row. Give some row a positive value.")
        return self._add_terms(specify_with_offset(self, table, data, rows), terms, table, rows)

    def _specify_model(self, table: Table, data: Data) -> RegressionModel:
        terms = self._read_terms()
        arguments = terms.merge_priors(vars(self), None)
        self._coef_columns_ = self._select_coef_columns(terms)
        features = Features.select(self._columns_, table, self._coef_columns_)
        return build_regression_model(self._family_, data, features, arguments)

    def _select_coef_columns(self, terms: Terms) -> list[int] | None:
        """The model's columns in the main predictor; None for all."""
        return terms.select_columns(self._columns_, None, has_intercept=self.fit_intercept)

    def _add_terms(
        self, model: RegressionModel, terms: Terms, table: Table, rows: ndarray | slice
    ) -> RegressionModel:
        """``model.data`` holds those ``rows`` of ``table``."""
        self._varying_parameters_: Sequence[VaryingParameter] = []
        self._group_bases_: list[GroupBasis] = []
        self._smooth_bases_: list[SmoothBasis] = []
        if not (terms.has_penalties or any(terms.linears)):
            return model
        model = add_terms(model, terms, self._columns_, table, rows, vars(self))
        if isinstance(model.family, VaryingFamily):
            self._varying_parameters_ = model.family.parameters
        self._group_bases_ = [group.basis for group in model.groups]
        self._smooth_bases_ = [smooth.basis for smooth in model.smooths]
        if model.groups and model.groups[0].is_preset:
            (self.groups_,) = model.groups[0].basis.levels.column_labels
        return model

    def _sample(self, model: RegressionModel, context: SamplerContext) -> FitResult:
        self._check_posterior_size(model.parameter_count)
        return fit_regression(model, context, self.criteria)

    def _build_linear_predictors(self, X: Any) -> list[LinearPredictor]:
        """Those of the family itself, without the smooths."""
        coef = self.posterior_.stacked("coef")
        has_intercept = self._family_.intercept_index is None
        intercept = self.posterior_.stacked("intercept") if has_intercept else np.zeros(len(coef))
        return [LinearPredictor(select(X, self._coef_columns_), intercept, coef)]

    def _build_all_predictors(self, X: Any) -> list[LinearPredictor]:
        varying = [each.build_predictor(X, self.posterior_) for each in self._varying_parameters_]
        return self._build_linear_predictors(X) + varying

    def _build_predictive(
        self, X: Any, average_group: bool = False, **row_inputs: Any
    ) -> RegressionPredictive:
        table, average_group = self._read_table(X), check_flag(average_group, "average_group")
        inputs = self._read_inputs(table, row_inputs.get(self._row_input_name or ""))
        return self._assemble_predictive(table, add_offset(inputs, table), average_group)

    def _assemble_predictive(
        self, table: Table, inputs: RowInputs, average_group: bool
    ) -> RegressionPredictive:
        family, predictors = self._family_, build_linear_predictors(self, table)
        if self._varying_parameters_:
            family = VaryingFamily(family, self._varying_parameters_)
        for basis in self._smooth_bases_:
            add_smooth_columns(predictors, basis, self.posterior_, table)
        return self._predictive_class.from_posterior(
            family,
            self.posterior_,
            predictors,
            inputs=inputs,
            groups=[
                GroupPrediction.from_table(
                    basis, self.posterior_, self._columns_, table, average_group
                )
                for basis in self._group_bases_
            ],
            average_group=average_group,
            seed=self._prediction_seed_,
        )

    def _read_y(self, y: Any, predictive: Any) -> ndarray:
        return self._encode_y(y, predictive, predictive.inputs)

    def _get_default_summary_names(self) -> list[str]:
        hidden = {key for basis in self._group_bases_ for key in basis.effect_keys}
        hidden |= {f"{basis.name}_coef" for basis in self._smooth_bases_}
        hidden |= {each.name for each in self._varying_parameters_}  # its intercept is shown
        return [name for name in self.posterior_ if name not in hidden]

    def group_effects(
        self, name: str | None = None, *, level: float = 0.95, method: str = "equal_tailed"
    ) -> pd.DataFrame:
        """Tabulate each level's departure from the average group.

        Parameters
        ----------
        name : str, optional
            The name of one group term; all of them by default.
        level : float, default=0.95
            The intervals' probability.
        method : str, default="equal_tailed"
            As in :meth:`credible_interval`.

        Returns
        -------
        pandas.DataFrame
            The columns ``mean``, ``median``, ``sd``, ``lower`` and ``upper``, by label. With
            slopes, the index has a further level: ``"intercept"``, then the slopes' columns. With
            several terms, its first level is their name.
        """
        check_is_fitted(self)
        bases = select_bases(self._group_bases_, name)
        return tabulate_effects(bases, self.posterior_, self._columns_, level, method)
