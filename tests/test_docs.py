"""The examples in the docstrings, the manual and the README give the output that they show."""

import doctest
import importlib
import pkgutil
import re
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import bayesreg

ROOT = Path(__file__).parents[1]
PUBLIC_MODULES = [
    bayesreg,
    bayesreg.datasets,
    bayesreg.plot,
    bayesreg.priors,
    bayesreg.stats,
    bayesreg.terms,
]

# An example that ends in "# approximate" shows figures with Monte Carlo error. Sphinx's plot
# directive rejects unknown doctest flags, so the marker is a plain comment.
APPROXIMATE = doctest.register_optionflag("APPROXIMATE")
NUMBER = re.compile(r"(?<![\w.])-?\d+(?:\.\d+)?(?!\w)")
# The difference allowed between two seeds, by a figure's column or the word before it.
SD_TOLERANCES = {"mean": 0.1, "median": 0.13, "sd": 0.1, "lower": 0.35, "upper": 0.35}
RELATIVE_TOLERANCES = {"ess_bulk": 0.3, "ess_tail": 0.3, "mcse": 0.35, "±": 0.4, ">": 0.3}
RELATIVE_TOLERANCES |= {"odds": 0.3, "se": 0.05, "diff_se": 0.1, "lower": 0.07, "upper": 0.07}
ABSOLUTE_TOLERANCES = {"rhat": 0.01, "probability": 0.04, "n_unreliable": 2, "in": 2}
ABSOLUTE_TOLERANCES |= {"lower": 0.02, "upper": 0.02, "elpd": 0.5, "bic": 1.5, "diff": 1.5}
ABSOLUTE_TOLERANCES |= dict.fromkeys(["waic", "waic1", "dic", "looic"], 1.0)
ABSOLUTE_TOLERANCES |= dict.fromkeys(["p_waic", "p_loo"], 0.5)


def parse_figures(output):
    """Map each line's text to its (name, value) pairs. The lines' order is ignored."""
    # Whether the largest Pareto k exceeds its threshold depends on the seed.
    output = re.split("Every Pareto k|(?:Note: )?LOO is unreliable", output)[0]
    figures, columns = {}, []
    for line in filter(None, map(str.split, output.splitlines())):
        values = line[len(line) - len(columns) :]
        if columns and all(map(NUMBER.fullmatch, values)):
            key = " ".join([*columns, *line[: -len(columns)]])
            figures[key] = list(zip(columns, map(float, values), strict=True))
            continue
        text = " ".join(line)
        pairs = re.findall(rf"(\S*?) ?({NUMBER.pattern})", text)
        figures[NUMBER.sub("#", text)] = [(name, float(value)) for name, value in pairs]
        columns = [] if pairs else line
    return figures


def compute_tolerance(name, value, sd):
    if sd and name in SD_TOLERANCES:
        return SD_TOLERANCES[name] * sd
    return max(ABSOLUTE_TOLERANCES.get(name, 0), RELATIVE_TOLERANCES.get(name, 0) * abs(value))


class MonteCarloChecker(doctest.OutputChecker):
    def check_output(self, want, got, optionflags):
        if not optionflags & APPROXIMATE:
            return super().check_output(want, got, optionflags)
        expected, actual = parse_figures(want), parse_figures(got)
        return expected.keys() == actual.keys() and all(
            abs(other - value) <= compute_tolerance(name, value, dict(pairs).get("sd"))
            for key, pairs in expected.items()
            for (name, value), (_, other) in zip(pairs, actual[key], strict=True)
        )


def find_docstring_examples():
    names = [found.name for found in pkgutil.walk_packages(bayesreg.__path__, "bayesreg.")]
    for name in ["bayesreg", *names]:
        # Importing a kernel that was built for another processor could crash.
        if not name.startswith("bayesreg._kernels"):
            yield from doctest.DocTestFinder().find(importlib.import_module(name), globs={})


def find_page_examples():
    for path in [ROOT / "README.md", *sorted(ROOT.glob("doc/*.rst"))]:
        # A closing Markdown fence would count as expected output.
        text = re.sub(r"^```.*$", "", path.read_text(encoding="utf-8"), flags=re.MULTILINE)
        yield doctest.DocTestParser().get_doctest(text, {}, path.name, str(path), 0)


EXAMPLES = [
    found for found in [*find_docstring_examples(), *find_page_examples()] if found.examples
]


@pytest.mark.parametrize("examples", EXAMPLES, ids=lambda found: found.name)
def test_doctest_output_matches(examples, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    examples.globs["__name__"] = "__main__"
    for example in examples.examples:
        assert doctest.SKIP not in example.options, example.source
        example.options[APPROXIMATE] = example.source.endswith("# approximate\n")
    report = []
    runner = doctest.DocTestRunner(
        MonteCarloChecker(),
        verbose=False,
        optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE,
    )
    results = runner.run(examples, out=report.append)
    plt.close("all")
    assert not results.failed, "".join(report)


@pytest.mark.parametrize(
    ("old", "new", "is_accepted"),
    [
        ("3.93", "3.95", True),
        ("3.93", "4.03", False),
        ("420.0", "423.0", False),
        ("coef", "sigma", False),
        ("0.7", "0.6", False),
    ],
)
def test_checker_approximate_output_accepts_only_monte_carlo_error(old, new, is_accepted):
    expected = "  mean  sd\ncoef  3.93  0.43\nlooic 420.0 ± 12.9, under 0.7.\n"
    actual = expected.replace(old, new)
    assert MonteCarloChecker().check_output(expected, actual, APPROXIMATE) == is_accepted


def test_doctests_cover_every_estimator():
    tested = {found.name.rpartition(".")[2] for found in EXAMPLES}
    estimators = {name for name in bayesreg.__all__ if hasattr(getattr(bayesreg, name), "fit")}
    assert estimators - tested == set()


@pytest.mark.parametrize("module", PUBLIC_MODULES, ids=lambda module: module.__name__)
def test_api_page_lists_every_public_name(module):
    listed = set(re.findall(r"\w+", (ROOT / "doc/api.rst").read_text(encoding="utf-8")))
    assert set(module.__all__) - listed == set()
