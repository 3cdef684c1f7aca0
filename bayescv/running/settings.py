"""The settings of the caller's thread and process that can change what a fit does."""

import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import copy_context
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import sklearn

_PANDAS_OPTIONS = (
    "compute.use_bottleneck",
    "compute.use_numba",
    "compute.use_numexpr",
    "future.distinguish_nan_and_na",
    "future.python_scalars",
    "mode.string_storage",
)
_SKLEARN_DISPLAY = ("display", "print_changed_only")


def as_caller[T, R](function: Callable[[T], R]) -> Callable[[T], R]:
    """Wrap a function so that other threads run it under this thread's settings."""
    # NumPy's error handling is a context variable. scikit-learn's settings belong to a thread.
    context, config = copy_context(), sklearn.get_config()

    def wrapped(argument: T) -> R:
        with sklearn.config_context(**config):
            return context.copy().run(function, argument)

    return wrapped


@dataclass(frozen=True)
class Settings:
    """What another process needs in order to fit as the caller would."""

    sklearn_config: dict[str, Any]
    numpy_errors: dict[str, Any]
    pandas_options: dict[str, Any]
    # A warning that is made an error fails a fit, and a search then passes over that candidate.
    # Categories go by name, so that a worker imports nothing for their sake.
    warning_filters: list[tuple]

    @classmethod
    def current(cls) -> Self:
        """Read the settings of this thread."""
        filters = [
            (action, message, (category.__module__, category.__name__), module, line)
            for action, message, categories, module, line in warnings.filters
            for category in (categories if isinstance(categories, tuple) else [categories])
        ]
        # The function behind "call" and "log" stays here.
        errors = {k: "warn" if v in ("call", "log") else v for k, v in np.geterr().items()}
        return cls(sklearn.get_config(), errors, _pandas_options(), filters)

    @property
    def fingerprint(self) -> Any:
        """What belongs in a cache key. Filters do not, since every import may add one."""
        config = {k: v for k, v in self.sklearn_config.items() if k not in _SKLEARN_DISPLAY}
        return config, self.numpy_errors, self.pandas_options

    @contextmanager
    def applied(self) -> Iterator[None]:
        """Work under these settings. The pandas options stay: other jobs share the process."""
        with warnings.catch_warnings(), sklearn.config_context(**self.sklearn_config):
            warnings.simplefilter("ignore")
            for name, value in self.pandas_options.items() - _pandas_options().items():
                pd.set_option(name, value)
            warnings.resetwarnings()
            for action, message, (home, name), module, line in self.warning_filters:
                if category := getattr(sys.modules.get(home), name, None):
                    message, module = _pattern(message), _pattern(module)
                    warnings.filterwarnings(action, message, category, module, line, append=True)
            with np.errstate(**self.numpy_errors):
                yield


def _pattern(matcher: Any) -> str:
    return getattr(matcher, "pattern", matcher or "")


def _pandas_options() -> dict[str, Any]:
    options = {name: pd.get_option(name) for name in _PANDAS_OPTIONS}
    # pandas is retiring this option, so it is told by its effect. It is set only where it differs.
    return options | {"future.infer_string": pd.Series([""]).dtype != object}
