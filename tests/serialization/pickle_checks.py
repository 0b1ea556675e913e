"""Checks of what a pickle imports and holds."""

import io
import pickle
from dataclasses import fields, is_dataclass

from sklearn.base import BaseEstimator

import bayesreg
from bayesreg import priors, terms
from bayesreg._inputs.saved import _EncodedPandas
from bayesreg._regression.family import Family
from bayesreg._serialization import schema

RECORD_KEYS = schema.PUBLIC_RECORD_KEYS | schema.PRIVATE_RECORD_KEYS
ALLOWED_IMPORTS = {
    "bayesreg._inputs.saved": {"blank"},
    "bayesreg.priors": set(priors.__all__),
    "bayesreg.terms": set(terms.__all__),
    "builtins": {"range", "slice"},
    "cases": {"line", "line_density", "line_draw", "line_prior", "compute_line_gradient"},
    "numpy": {"dtype", "ndarray"},
    "numpy._core.multiarray": {"_reconstruct", "scalar"},
}


class RestrictedUnpickler(pickle.Unpickler):
    def find_class(self, module, name):
        assert name in ALLOWED_IMPORTS.get(module, ()), f"the pickle imports {module}.{name}"
        return super().find_class(module, name)


def copy_with_allowed_imports(value):
    return RestrictedUnpickler(io.BytesIO(pickle.dumps(value, protocol=4))).load()


def list_saved_objects(value):
    """Return the instances of bayesreg's classes in ``value``, but no prior, term or index."""
    objects = []

    class Collector(pickle.Pickler):
        def reducer_override(self, item):
            module = type(item).__module__
            if module.startswith("bayesreg.") and not isinstance(
                item, priors.Prior | terms.Term | _EncodedPandas
            ):
                objects.append(item)
            return NotImplemented

    Collector(io.BytesIO()).dump(value)
    return objects


def assert_matches_schema(value):
    for item in list_saved_objects(value):
        name, keys = type(item).__name__, set(item.__getstate__() or ())
        if isinstance(item, BaseEstimator):
            assert getattr(bayesreg, name) is type(item)
            model_keys = schema.MODEL_KEYS.get(name, schema.REGRESSION_KEYS)
            allowed = {*item.get_params(deep=False), *f"{schema.COMMON_KEYS} {model_keys}".split()}
            assert not keys - allowed, f"schema.py lacks keys of {name}"
        elif isinstance(item, Family):
            assert keys == {x.name for x in (fields(item) if is_dataclass(item) else ())}, name
        else:
            assert keys == set(RECORD_KEYS[name].split()), name
