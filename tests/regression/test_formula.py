"""``formula`` against the same models with ``terms`` and hand-built columns."""

import pickle
import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from cases import (
    CASES,
    PRICE,
    build_small_data,
    build_small_model,
    compute_point_predictions,
    parametrize_estimators,
)
from formulaic import model_matrix
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special, stats
from serialization.pickle_checks import assert_matches_schema, copy_with_allowed_imports
from sklearn.base import clone
from sklearn.model_selection import KFold, cross_val_score

import bayesreg
from bayesreg import BayesianLinearRegression, BayesianLogit, BayesianPoisson, log_score
from bayesreg._regression.estimator import RegressionEstimator
from bayesreg.priors import HalfNormal, Horseshoe, Normal
from bayesreg.terms import GroupEffect, Linear, Spline, TensorSpline

OTHER_MODELS = [x for x in CASES if not issubclass(CASES[x].estimator, RegressionEstimator)]
SETTINGS = {"n_draws": 100, "n_chains": 2, "random_state": 0, "criteria": False}


def simulate_frame(row_count=120):
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=row_count), rng.uniform(1, 3, row_count)
    g, h, k = (rng.permutation(row_count) % count for count in (3, 2, 8))
    eta = 0.5 * a * b + 0.3 * g + rng.normal(0, 0.7, 8)[k]
    columns = {"a": a, "b": b, "g": np.array(list("uvw"))[g], "h": np.array(["no", "yes"])[h]}
    return pd.DataFrame(columns | {"k": k, "y": rng.normal(eta)})


FRAME = simulate_frame()


def fit_linear(formula, frame=FRAME, y=None, **arguments):
    return BayesianLinearRegression(formula=formula, **SETTINGS | arguments).fit(frame, y)


def assert_same_draws(actual, expected):
    assert list(actual.posterior_) == list(expected.posterior_)
    for key in expected.posterior_:
        assert_allclose(actual.posterior_[key], expected.posterior_[key], 1e-6, 1e-9, err_msg=key)


def compute_design(model, frame):
    return model._read_table(frame).values[:, model._coef_columns_]


@parametrize_estimators(*OTHER_MODELS)
def test_fit_dot_formula_equals_fit_without_formula(name):
    X, y = build_small_data(name)
    X, expected = pd.DataFrame(X).add_prefix("x"), build_small_model(name)
    if np.ndim(y) == 1:
        text, frame = "y ~ .", X.assign(y=y)
    else:
        text, frame = "cbind(lower, upper) ~ .", X.assign(lower=y[:, 0], upper=y[:, 1])
    model = build_small_model(name, formula=text).fit(frame)
    assert_same_draws(model, expected.fit(X, y))
    assert_allclose(*(compute_point_predictions(each, X) for each in (model, expected)))
    assert model.score(frame) == pytest.approx(expected.score(X, y))
    assert log_score(model, frame) == pytest.approx(log_score(expected, X, y))


@pytest.mark.parametrize(
    ("formula", "columns", "terms"),
    [
        ("a + (1 | k)", "a k", [GroupEffect("k")]),
        ("a + g + (a | k) + (1 | h)", "a g k h", [GroupEffect("k", ["a"]), GroupEffect("h")]),
        ("a + (1 + a || k)", "a k", [GroupEffect("k", ["a"], correlated=False)]),
        ("(0 + h | k)", "h k", [Linear([]), GroupEffect("k", ["h"], intercept=False)]),
        ("b + (-1 + a | k)", "b a k", [Linear(["b"]), GroupEffect("k", ["a"], intercept=False)]),
        ("(1 | k/h)", "k h", [GroupEffect("k"), GroupEffect(("k", "h"))]),
        ("(1 | g:k)", "g k", [GroupEffect(("g", "k"))]),
        (". - b - h + (1 | k)", "a g k", [GroupEffect("k")]),
        (
            "a + (1 | k) + (0 + a | k)",
            "a k",
            [GroupEffect("k"), GroupEffect("k", ["a"], intercept=False, name="k_2")],
        ),
        ("s(a, k=6) + b + s(b, k=5)", "a b", [Spline("a", 6), Spline("b", 5)]),
        ("s(a) + (1 | k)", "a k", [Spline("a"), GroupEffect("k")]),
        ("s(a, k=5, by=h)", "a h", [Spline("a", 5, by="h")]),
        ("s(a, k=5, by=b, name='curve')", "a b", [Spline("a", 5, by="b", name="curve")]),
        ("a + s(b, k=6, period=pi / 2)", "a b", [Spline("b", 6, period=np.pi / 2)]),
        ("te(a, b, k=(4, 5))", "a b", [TensorSpline(["a", "b"], (4, 5))]),
        ("a + g; sigma ~ g", "a g", [Linear(["g"], parameter="sigma")]),
        (
            "a; sigma ~ s(b, k=5) + (1 | k)",
            "a b k",
            [Linear(["a"]), Spline("b", 5, parameter="sigma"), GroupEffect("k", parameter="sigma")],
        ),
    ],
)
def test_fit_formula_equals_terms(formula, columns, terms):
    model, X = fit_linear(f"y ~ {formula}".split("; ")), FRAME[columns.split()]
    expected = BayesianLinearRegression(terms=terms, **SETTINGS).fit(X, FRAME.y)
    assert_same_draws(model, expected)
    assert_allclose(model.predict(X.iloc[:, ::-1]), expected.predict(X))


@pytest.mark.parametrize(("text", "columns"), [("1", []), ("h", ["h"])])
def test_fit_zero_formula_equals_zero_features(text, columns):
    model = bayesreg.ZIPRegressor(formula=["k ~ a", f"zero ~ {text}"], **SETTINGS).fit(FRAME)
    expected = bayesreg.ZIPRegressor(count_features=["a"], zero_features=columns, **SETTINGS)
    assert_same_draws(model, expected.fit(FRAME[["a", "h"]], FRAME.k))


def test_fit_priors_reach_smooths_of_transforms_and_other_parameters():
    priors = {"log(b)_spline": HalfNormal(0.5), "sigma_k": HalfNormal(0.2)}
    linear = Linear([], Normal(0, 0.1), "sigma")
    formula = ["y ~ s(log(b), k=5)", "sigma ~ a + (1 | k)"]
    model = fit_linear(formula, sd_prior=priors, terms=[linear])
    terms = [
        Linear(["log(b)"]),
        Spline("log(b)", 5, sd_prior=priors["log(b)_spline"]),
        Linear(["a"], linear.prior, "sigma"),
        GroupEffect("k", sd_prior=priors["sigma_k"], parameter="sigma"),
    ]
    X = FRAME.assign(**{"log(b)": np.log(FRAME.b)})
    assert_same_draws(model, BayesianLinearRegression(terms=terms, **SETTINGS).fit(X, FRAME.y))


@pytest.mark.parametrize("sigma", ["g", "(1 | k)"])
def test_predict_interval_unseen_category_with_sigma_formula_is_wider(sigma):
    model = fit_linear(["y ~ s(a, k=5, by=g)", f"sigma ~ {sigma}"])
    with pytest.warns(UserWarning, match="did not see"):
        intervals = model.predict_interval(pd.DataFrame({"a": 0.0, "k": 0, "g": list("uvwz")}))
    widths = np.diff(intervals)[:, 0]
    assert widths[3] > widths[:3].max()


def test_fit_sd_prior_and_terms_add_to_formula():
    priors = HalfNormal(0.5), HalfNormal(2), Normal(0, 0.1)
    terms = [GroupEffect("g", sd_prior=priors[1]), Linear(["b"], priors[2])]
    model = fit_linear("y ~ a + (1 | k)", sd_prior={"k": priors[0]}, terms=terms)
    groups = [GroupEffect("k", sd_prior=priors[0]), terms[0]]
    expected = BayesianLinearRegression(terms=groups, coef_prior=priors[2], **SETTINGS)
    assert_same_draws(model, expected.fit(FRAME[["a", "b", "k", "g"]], FRAME.y))
    assert model.terms is terms


@pytest.mark.parametrize(
    "formula",
    [
        "1",
        "a * b * g",
        "g * h",
        "g:h",
        "0 + g:h",
        "0 + a + g * h",
        "g / a - 1",
        "(a + b + h) ** 2 - a:b",
        "a:b + log(b) + I(a**2) + {a / b} + np.sin(a)",
        "poly(a, 3) * h + scale(b) + center(a):b",
        "bs(a, df=5) + cr(b, df=3)",
        "C(k) * a",
        "C(g, contr.treatment('v')):a + a + C(h, levels=['yes', 'no'])",
    ],
)
def test_formula_design_equals_formulaic_on_training_and_new_rows(formula):
    model, spec = fit_linear(formula, y=FRAME.y), model_matrix(formula, FRAME).model_spec
    assert model.intercept_ != 0 if "Intercept" in spec.column_names else model.intercept_ == 0
    assert model.fit_intercept
    for frame in FRAME, FRAME.iloc[5:7]:
        expected = spec.get_model_matrix(frame).drop(columns="Intercept", errors="ignore")
        assert_allclose(compute_design(model, frame), expected.to_numpy(float))


def test_formula_names_coefficients_by_term_and_category():
    model = fit_linear("y ~ a * h + poly(b, 2) + factor(k > 3) + I(a^2)")
    names = ["a", "h[yes]", "poly(b, 2)[1]", "poly(b, 2)[2]", "factor(k > 3)[True]", "I(a ** 2)"]
    assert model.posterior_.coords["feature"] == [*names, "a:h[yes]"]


def test_formula_unusual_labels_are_looked_up_and_never_evaluated():
    labels = [PRICE, "1", "class", "Sepal.Length", "scale", "1/0", "`", "a b", "a b c"]
    values = np.random.default_rng(0).uniform(1, 2, (40, len(labels)))
    frame, y = pd.DataFrame(values, columns=labels), values[:, 0] + np.sin(range(40))
    assert_array_equal(compute_design(fit_linear(".", frame, y), frame), values)
    formula = f"`{PRICE}`:`1` + I(class * Sepal.Length) + scale(scale) + I(`a b` - `a b c`)"
    expected = [
        values[:, 2] * values[:, 3],
        stats.zscore(values[:, 4], ddof=1),
        values[:, 7] - values[:, 8],
        values[:, 0] * values[:, 1],
    ]
    assert_allclose(compute_design(fit_linear(formula, frame, y), frame).T, expected)


def test_fit_polars_array_and_narrow_dtypes_equal_pandas():
    frame = FRAME.assign(k=FRAME.k + 100)
    formula = "y ~ a * g + I(k**2) + C(k > 104)"
    expected = fit_linear(formula, frame)
    for table in pl.from_pandas(frame), frame.astype({"k": "int8"}), frame.convert_dtypes():
        assert_same_draws(model := fit_linear(formula, table), expected)
        assert_allclose(model.predict(table), expected.predict(frame))
    assert_same_draws(fit_linear("x5 ~ x0 * x2 + I(x4**2) + C(x4 > 104)", frame.values), expected)


def test_fit_negative_position_counts_columns_of_input():
    frame = FRAME[["k", "a", "b"]]
    models = [BayesianPoisson(formula="k ~ I(a**2)", exposure=x, **SETTINGS) for x in (-1, "b")]
    assert_same_draws(*(model.fit(frame) for model in models))


def test_fit_passed_outcome_wins_and_named_outcome_stays_out():
    model = fit_linear("y ~ . - k", y=FRAME.k)
    assert_same_draws(model, fit_linear("k ~ . - y"))
    with pytest.raises(ValueError, match="requires y to be passed"):
        model.score(FRAME)


def test_cross_validation_learns_transforms_in_each_fold():
    model = BayesianLinearRegression(formula="y ~ scale(a)", coef_prior=Normal(0, 0.1), **SETTINGS)
    scores = cross_val_score(model, FRAME, cv=KFold(2), scoring=log_score)
    for score, (train, test) in zip(scores, KFold(2).split(FRAME), strict=True):
        X = (FRAME[["a"]] - FRAME.a[train].mean()) / FRAME.a[train].std()
        expected = clone(model).set_params(formula=None).fit(X.iloc[train], FRAME.y[train])
        assert score == pytest.approx(log_score(expected, X.iloc[test], FRAME.y[test]))


def test_pickle_holds_plain_values_and_predicts_alike():
    model = fit_linear("scale(y) ~ poly(a, 2) * g + bs(b, df=4) + C(k) + offset(log(b))")
    assert_matches_schema(model)
    copy = copy_with_allowed_imports(model)
    assert_array_equal(copy.log_likelihood(FRAME[:3]), model.log_likelihood(FRAME[:3]))
    assert_allclose(copy.log_likelihood(FRAME[:3]), model.log_likelihood(FRAME)[..., :3])


def test_set_params_after_fit_leaves_predictions_until_refit():
    model = fit_linear("y ~ 0 + log(b)")
    expected = model.predict(FRAME)
    model = pickle.loads(pickle.dumps(model.set_params(formula=None)))
    assert_array_equal(model.predict(FRAME), expected)
    assert_same_draws(model.fit(FRAME[["a"]], FRAME.y), fit_linear("y ~ a"))


def test_predict_unseen_category_in_interaction_warns_once_and_averages():
    model, rows = fit_linear("y ~ a * g"), pd.DataFrame({"a": 2.0, "g": list("uvwz")})
    with pytest.warns(UserWarning, match=r"\['z'\] in the column 'g'") as record:
        predictions = model.predict(rows)
    assert len(record) == 1
    assert predictions[3] == pytest.approx(predictions[:3].mean())


def test_offset_of_log_equals_exposure():
    model = BayesianPoisson(formula="k ~ a + offset(log(1e6 * b))", **SETTINGS).fit(FRAME)
    X = FRAME[["a"]].assign(time=1e6 * FRAME.b)
    expected = BayesianPoisson(exposure="time", **SETTINGS).fit(X, FRAME.k)
    assert_same_draws(model, expected)
    assert_allclose(model.predict(FRAME), expected.predict(X))


@pytest.mark.parametrize(
    "arguments", [{}, {"coef_prior": Horseshoe()}, {"terms": GroupEffect("k")}]
)
def test_offset_under_identity_link_equals_shifted_outcome(arguments):
    frame = FRAME.assign(o=-2000 * FRAME.b, total=FRAME.y - 2000 * FRAME.b)
    arguments = arguments | {"criteria": True}
    model = fit_linear("total ~ a + offset(o)", frame, **arguments)
    expected = fit_linear("a", frame, frame.total - frame.o, **arguments)
    assert_same_draws(model, expected)
    assert_allclose(model.predict(frame), expected.predict(frame) + frame.o)
    intervals = expected.predict_interval(frame) + frame[["o"]].to_numpy()
    assert_allclose(model.predict_interval(frame), intervals)
    assert (
        len(
            bayesreg.compare(
                {"offset": model, "none": fit_linear("total ~ o", frame, criteria=True)}
            )
        )
        == 2
    )


@parametrize_estimators("multinomial", *OTHER_MODELS)
def test_offset_linear_in_a_predictor_shifts_its_coefficient(name):
    X, y = build_small_data(name, 300)
    frame = pd.DataFrame(X).add_prefix("x")
    formulas = "x0 + x1", "x0 + x1 + offset(30 + 0.2 * x0)"
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # about the likelihood
        plain, model = (
            build_small_model(name, formula=x, n_draws=500).fit(frame, y) for x in formulas
        )
    # The Monte Carlo error is under 0.1 sd, and the default priors differ slightly.
    errors = (plain.coef_ - model.coef_ - [0.2, 0]) / plain.posterior_.sd("coef")
    assert_allclose(errors, 0, atol=0.4)
    assert log_score(model, frame, y) == pytest.approx(log_score(plain, frame, y), abs=0.005)


def test_fit_survival_outcome_equals_bounds():
    frame = FRAME.assign(status=1 + (FRAME.k > 2))
    model = bayesreg.SurvivalRegressor(formula="Surv(b, status == 2) ~ a", **SETTINGS)
    bounds = np.column_stack([frame.b, frame.b.where(frame.k > 2, np.inf)])
    expected = bayesreg.SurvivalRegressor(**SETTINGS).fit(frame[["a"]], bounds)
    assert_same_draws(model.fit(frame), expected)
    with pytest.raises(ValueError, match="`event` must be 0 or 1"):
        model.set_params(formula="Surv(b, status) ~ a").fit(frame)
    with pytest.raises(ValueError, match=r"write Surv\(stop, event\).*`entry`"):
        model.set_params(formula="Surv(b / 2, b, status == 2) ~ a").fit(frame)


def test_offset_under_logit_link_matches_quadrature():
    frame = FRAME.assign(o=40 + FRAME.a, event=FRAME.y > 0)
    model = BayesianLogit(formula="event ~ offset(o)", random_state=0).fit(frame)
    grid, prior = np.linspace(-43, -37, 2001), model.priors_["intercept_prior"]
    signed_eta = (grid[:, None] + frame.o.to_numpy()) * np.where(frame.event, 1, -1)
    log_density = special.log_expit(signed_eta).sum(axis=1)
    weights = special.softmax(log_density + stats.norm.logpdf(grid, prior.loc, prior.scale))
    mean = weights @ grid
    sd = np.sqrt(weights @ (grid - mean) ** 2)
    assert abs(prior.loc - mean) < 1
    assert model.intercept_ == pytest.approx(mean, abs=0.1 * sd)
    assert model.posterior_.sd("intercept") == pytest.approx(sd, rel=0.1)
    expected = weights @ special.expit(grid[:, None] + frame.o.to_numpy())
    assert_allclose(model.predict_proba(frame)[:, 1], expected, atol=0.005)


def test_marginal_effects_follow_interactions_and_transforms():
    frame = FRAME.assign(b=np.exp(6 * FRAME.b))
    model = fit_linear("y ~ a * h + log(b) + I(a**2) + C(k) + I(g == 'w')", frame)
    coef = dict(
        zip(model.posterior_.coords["feature"], model.posterior_.stacked("coef").T, strict=True)
    )
    expected = {
        "a": coef["a"]
        + coef["a:h[yes]"] * (frame.h == "yes").mean()
        + coef["I(a ** 2)"] * 2 * frame.a.mean(),
        "b": coef["log(b)"] * (1 / frame.b).mean(),
        "g[v]": 0 * coef["a"],
        "g[w]": coef["I(g == 'w')"],
        "h[yes]": coef["h[yes]"] + coef["a:h[yes]"] * frame.a.mean(),
    } | {f"k[{k}]": coef[f"C(k)[{k}]"] for k in range(1, 8)}
    effects = model.marginal_effects(frame)
    assert effects.coords["feature"] == list(expected)
    assert_allclose(effects.stacked("effect").T, list(expected.values()), 1e-5, 1e-12)


def test_marginal_effects_at_step_raises():
    with pytest.raises(ValueError, match=r"I\(k >= 4\) jumps at a value of the column 'k'"):
        fit_linear("y ~ I(k >= 4)").marginal_effects(FRAME)


def test_feature_importances_have_an_entry_for_each_input_column():
    importances = fit_linear("y ~ a:b + (1 | k)").feature_importances_
    assert importances[4] > importances[0] == importances[1] > 3
    assert_array_equal(importances[[2, 3, 5]], 0)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ a + log(B)", r"term log\(B\) names the column 'B'.*Did you mean 'b'"),
        ("y ~ . - aa", "'aa'.*Did you mean 'a'"),
        ("yy ~ a", "'yy'.*Did you mean 'y'"),
        ("y ~ sqr(b)", r"sqr\(b\).*Did you mean 'sqrt'"),
        ("y ~ a + * b", r"syntax error(.|\n)*⧛[+* ]+b?⧚"),
        ("y ~ a | k", "`|` is incorrectly used"),
        ("y ~ a^2", r"I\(a\*\*2\)"),
        ("y ~ 2 * a", r"invalid term 2.*I\(2 \* a\)"),
        ("y ~ a:(1 | k)", "invalid term"),
        ("y ~ s(a, bs='cr')", r"s\(\) takes 1 column.*'period'"),
        ("y ~ s(a, k=b)", "needs a constant"),
        ("y ~ log(a)", r"term log\(a\) must be finite; row 1 is NaN"),
        ("y ~ log(g)", r"term log\(g\) failed with TypeError"),
        ("y ~ I(a - a.mean())", "depends on other rows"),
        ("y ~ I(a > a.median())", "depends on other rows"),
        ("y ~ I(b / np.max(b))", "depends on other rows"),
        ("y ~ np.mean(a)", "a value for each row"),
        ("y ~ C(g, contr.treatment('z'))", "category 'z'"),
        ("log(y + 9) ~ a + y", "outcome 'y' among the predictors"),
        ("y / b ~ a", "one name before ~"),
        ("a", "requires y to be passed"),
        ("", "is empty"),
        ("y ~ 0", "no coefficient"),
        ("y ~ C(poly(a, 2))", r"C\(\) takes one column"),
        (["y ~ a", "shape ~ a"], "'shape'"),
        (["y ~ a", "b"], "must start with a distribution parameter"),
        (["y ~ a", "sigma ~ 0 + a"], "only the first string"),
    ],
)
def test_fit_invalid_formula_error_points_at_term(formula, message):
    with pytest.raises(ValueError, match=message):
        fit_linear(formula)


def test_fit_and_predict_invalid_input_raises():
    with pytest.raises(ValueError, match=r"key 'K'.*Did you mean 'k'"):
        fit_linear("y ~ (1 | k)", sd_prior={"K": HalfNormal(1)})
    with pytest.raises(ValueError, match="`sd_prior` is for the terms of a `formula`"):
        fit_linear(None, FRAME[["a"]], FRAME.y, sd_prior={"k": HalfNormal(1)})
    with pytest.raises(ValueError, match=r"column 'a' must be complete; row 0"):
        fit_linear("y ~ I(a > 0)", FRAME.assign(a=FRAME.a.shift()))
    with pytest.raises(TypeError, match="dense table"):
        fit_linear("x0", sparse.eye_array(120), FRAME.y)
    with pytest.raises(ValueError, match="MultinomialLogit takes no offset"):
        bayesreg.MultinomialLogit(formula="g ~ offset(a)").fit(FRAME)
    with pytest.raises(ValueError, match=r"needs the column 'b'.*Did you mean 'B'"):
        fit_linear("y ~ a:log(b)").predict(FRAME.rename(columns={"b": "B"}))


ATOMS = st.sampled_from(["a", "b", "g", "h", "log(b)", "poly(a, 2)", "C(k)", "I(a > 0)", "`b`"])
SUMS = st.recursive(
    ATOMS,
    lambda x: st.builds("({} {} {})".format, x, st.sampled_from("+*:/"), x),
    max_leaves=4,
)
FRAGMENTS = [*"abgky~+-*/:^|()[]{}.01`'%,=\\ ", "||", "**", "C(", "I(", "offset(", "poly(", "é"]
FUZZ_SETTINGS = settings(derandomize=True, database=None, deadline=None)


@settings(FUZZ_SETTINGS, max_examples=40)
@given(SUMS, st.sampled_from(["", "0 + "]))
def test_formula_generated_design_equals_formulaic(terms, intercept):
    model = fit_linear(formula := intercept + terms, y=FRAME.y, n_draws=2, n_chains=1)
    expected = model_matrix(formula, FRAME).drop(columns="Intercept", errors="ignore")
    assert_allclose(compute_design(model, FRAME), expected.to_numpy(float))


@settings(FUZZ_SETTINGS, max_examples=400)
@given(st.lists(st.sampled_from(FRAGMENTS) | ATOMS, max_size=7).map("".join))
def test_fit_generated_text_predicts_or_names_an_argument(formula):
    try:
        model = fit_linear(formula, y=np.sin(range(120)), n_draws=2, n_chains=1)
    except ValueError as error:
        assert any(name in str(error) for name in ("`formula`", "`X`", "`terms`", "`slopes`"))
    else:
        assert np.isfinite(model.predict(FRAME)).all()


def test_fit_without_formula_does_not_import_formulaic():
    code = (
        "import sys, bayesreg; bayesreg.BayesianLinearRegression().fit([[1], [2], [4]], [1, 3, 4])"
        "; assert 'formulaic' not in sys.modules"
    )
    subprocess.run([sys.executable, "-P", "-c", code], check=True)


def test_formula_as_factor_is_categorical():
    model = fit_linear("y ~ as.factor(k > 3)")
    assert model.posterior_.coords["feature"] == ["factor(k > 3)[True]"]
