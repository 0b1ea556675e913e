"""One kernel for each likelihood family. ``from ... import NAME`` gives this processor's build."""

from types import ModuleType

from bayesreg._kernels.simd import import_build


def __getattr__(name: str) -> ModuleType:
    return import_build(__name__, name)
