"""The versions of everything that can change a number."""

import platform
import sys
from functools import cache
from importlib import metadata

_LIBRARIES = ("bayescv", "numpy", "scipy", "scikit-learn", "ikpls", "pandas", "xarray", "arviz")
_SAMPLERS = ("pymc", "pytensor", "nutpie", "numba")


@cache
def installed_versions() -> dict[str, str]:
    """Give them all, whether or not this process has imported them yet."""
    found = {name: metadata.version(name) for name in _LIBRARIES + _SAMPLERS}
    return found | {"python": platform.python_version()}


def imported_versions() -> dict[str, str]:
    """Give those of the libraries in use, which is much quicker."""
    modules = {
        name: sys.modules.get(name.replace("scikit-learn", "sklearn"))
        for name in (*_LIBRARIES, *_SAMPLERS, "bambi")
    }
    found = {name: module.__version__ for name, module in modules.items() if module}
    return found | {"python": platform.python_version()}
