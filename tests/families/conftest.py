import sys

import pytest

from bayesreg._kernels import simd
from bayesreg._kernels.cpu import get_supported_variants


@pytest.fixture(params=get_supported_variants())
def variant(request, monkeypatch):
    for module in [x for name, x in sys.modules.items() if name.startswith("bayesreg._families.")]:
        for name, value in list(vars(module).items()):
            if getattr(value, "__name__", "").startswith("bayesreg._kernels.simd.families."):
                monkeypatch.setattr(module, name, simd.load(f"families.{name}", request.param))
    return request.param
