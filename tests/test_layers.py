"""The package's structure: imports run one way, and inheritance is shallow."""

import ast
from pathlib import Path

import pytest
from cases import CASES, parametrize_estimators

SOURCE = Path(__file__).parents[1] / "bayesreg"
LAYERS = [
    "_kernels",
    "_runtime",
    "_serialization",
    "_inputs",
    "priors",
    "terms",
    "datasets",
    "_inference",
    "_analysis",
    "stats",
    "_base",
    "_regression",
    "_families",
    "_models",
    "inspection",
    "plot",
]
SHARED_MODEL_PACKAGES = {"multivariate", "time_series"}  # they define no public estimator
MODEL_PACKAGES = sorted(path.parent.name for path in SOURCE.glob("_models/*/__init__.py"))
MAX_OWN_CLASSES = 5


def find_imports(path):
    """Yield each name that is imported from bayesreg, as a list of its components."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        else:
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        for parts in (name.split(".") for name in names):
            if parts[0] == "bayesreg" and parts[1:] != ["__version__"]:
                yield parts[1:]


def test_layers_list_covers_the_package():
    parts = {path.relative_to(SOURCE).parts[0].removesuffix(".py") for path in SOURCE.rglob("*.py")}
    assert parts == {"__init__", *LAYERS}


@pytest.mark.parametrize("layer", LAYERS)
def test_layer_imports_only_lower_layers(layer):
    allowed = set(LAYERS[: LAYERS.index(layer) + 1])
    for path in [*SOURCE.glob(f"{layer}/**/*.py"), *SOURCE.glob(f"{layer}.py")]:
        assert {parts[0] for parts in find_imports(path)} <= allowed, path


@pytest.mark.parametrize("package", MODEL_PACKAGES)
def test_model_package_imports_no_other_model(package):
    for path in SOURCE.glob(f"_models/{package}/**/*.py"):
        imported = {parts[1] for parts in find_imports(path) if parts[0] == "_models"}
        assert imported <= {package, *SHARED_MODEL_PACKAGES}, path


@parametrize_estimators()
def test_estimator_mro_has_at_most_five_own_classes(name):
    classes = [x for x in CASES[name].estimator.__mro__ if x.__module__.startswith("bayesreg.")]
    assert len(classes) <= MAX_OWN_CLASSES, classes
