"""PyMC models. PyMC is imported only when a model needs it."""

import sys
from importlib import import_module
from types import ModuleType
from typing import Any


class _Deferred(ModuleType):
    """Stands for a package, and imports it when something is first asked of it."""

    def __getattr__(self, name: str) -> Any:
        if sys.modules.get(self.__name__) is self:
            raise AttributeError(name)
        return getattr(import_module(self.__name__), name)


# nutpie imports ArviZ, and with it Matplotlib, for a conversion that is never asked of it here.
# That would take a quarter of a small comparison's time.
if "arviz" not in sys.modules:
    import pymc  # noqa: F401

    sys.modules["arviz"] = _Deferred("arviz")
    try:
        import nutpie  # noqa: F401
    finally:
        del sys.modules["arviz"]
