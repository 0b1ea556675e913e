"""The keys of the current format. Their values are arrays, plain values, priors and records.

After a release, any change to a key, to its meaning or to a class name needs a new ``FORMAT`` and
a migration. So does a new argument that an older release would ignore when it predicts.
"""

FORMAT = 2

# An estimator also saves its arguments, and any attribute that the user or scikit-learn has set.
# A key may be absent, as `_criteria_` is with `criteria=False`.
COMMON_KEYS = (
    "posterior_ priors_ sampler_info_ intercept_ coef_ n_features_in_ feature_names_in_ "
    "_columns_ _criteria_ _formula_ _prediction_seed_ _is_compact_"
)

# For every estimator that `MODEL_KEYS` does not name. A family saves its dataclass fields.
REGRESSION_KEYS = (
    "classes_ groups_ strata_ "
    "_family_ _has_row_input_ _group_bases_ _coef_columns_ _zero_columns_ "
    "_smooth_bases_ _varying_parameters_"
)

MODEL_KEYS = {
    "AutoRegressor": "ar_ fitted_values_ _periods_ _history_ _regressor_statistics_",
    "CustomModel": "_call_modes_",
    "DLM": (
        "fitted_values_ harmonics_ static_coef_ _periods_ _layout_ _standardization_ "
        "_terminal_state_ _smoother_"
    ),
    "FactorAnalysis": "n_components_ components_ mean_ noise_variance_ _evidence_",
    "MissingDataRegressor": "incomplete_ covariate_posterior_ _column_means_ _complete_cov_",
    "SUR": "targets_ equations_ cov_ _y_is_vector_ _y_has_labels_",
}

# A user can save these on their own. A record always has all of its keys.
PUBLIC_RECORD_KEYS = {
    "Hypothesis": "probability mcse odds odds_mcse bound",
    "KFoldResult": "elpd elpd_se pointwise folds weights fingerprint is_discrete",
    "LogScorer": "_requests",
    "LooResult": (
        "elpd elpd_se p_loo pointwise pareto_k k_threshold weights fingerprint is_discrete"
    ),
    "Parameter": "shape lower upper start",
    "Posterior": "_draws _derived dims coords",
}

# A display saves its arguments, and the attributes that `plot` sets.
PUBLIC_BASE_CLASSES = frozenset({"BayesianEstimator", "Display", *PUBLIC_RECORD_KEYS})

_CRITERIA_KEYS = "lppd mean variance at_mean weights checksum row_indices p_dic"
PRIVATE_RECORD_KEYS = {
    "Columns": (
        "labels has_labels special_columns categories ordinal_categories names sources "
        "derived_count"
    ),
    "Criteria": _CRITERIA_KEYS,
    "DeferredPath": "smoother name shape",
    "Expression": "label code columns",
    "FittedFormula": (
        "labels outcome factors offsets states categories sources operands interactions"
    ),
    "ForecastHistory": "X y initial_prior last_values trailing_count",
    "GroupBasis": (
        "name levels has_intercept slope_columns complemented_columns level_variance "
        "covariance_factors predictor"
    ),
    "InitialPrior": "mean directions couplings slope_sd",
    "Levels": "keys column_labels combinations",
    "ParameterDraws": "log_sds static_coefs dampings dfs log_weights",
    "Periods": "length from_pandas last step is_years",
    "SketchedCriteria": f"{_CRITERIA_KEYS} n_rows size unreliable",
    "SmoothBasis": (
        "name predictor columns knots period by_columns by_categories expansion "
        "degrees_of_freedom penalties"
    ),
    "Smoother": "layout scaling X y row_periods prior draws intercepts seed n_threads",
    "Standardization": "center y_scale x_scales",
    "StateLayout": (
        "has_intercept has_level has_slope coef_count season_count is_damped static_columns "
        "periods harmonic_counts has_student_noise fixed_df"
    ),
    "TerminalState": "states means covs unobserved_directions harmonic_coefs",
    "VaryingParameter": "name prefix columns lower upper",
}
