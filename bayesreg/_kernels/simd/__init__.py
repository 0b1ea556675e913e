"""Kernels built once per instruction set. ``from ... import NAME`` gives this processor's build."""

import importlib.util
import os
from types import ModuleType

from bayesreg._kernels.cpu import get_supported_variants

VARIANT = os.environ.get("BAYESREG_KERNELS") or get_supported_variants()[-1]
if VARIANT not in get_supported_variants():
    raise ImportError(
        f"BAYESREG_KERNELS is {VARIANT!r}, but this CPU runs only {get_supported_variants()}. "
        "Unset it to get the fastest."
    )


def load(name: str, variant: str = VARIANT) -> ModuleType:
    """One build of ``simd/<name>.pyx``."""
    return importlib.import_module(f"{__name__}.{name}_{variant}")


def import_build(package: str, name: str) -> ModuleType:
    """The selected build of ``name`` in ``package``, for a module-level ``__getattr__``."""
    module = f"{package}.{name}_{VARIANT}"
    if not name.isidentifier() or importlib.util.find_spec(module) is None:
        raise AttributeError(f"module {package!r} has no attribute {name!r}")
    return importlib.import_module(module)


def __getattr__(name: str) -> ModuleType:
    return import_build(__name__, name)
