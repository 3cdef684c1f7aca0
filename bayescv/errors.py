"""The exceptions and warnings that bayescv raises."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """The input cannot be scored correctly. The message gives the cause and the remedy."""


class FitError(RuntimeError):
    """A model failed while fitting or predicting. The message names the model and the fold."""


class BayesCVWarning(UserWarning):
    """A finding that may change how a result should be read."""


class ParetoKWarning(BayesCVWarning):
    """Importance sampling was unreliable for some rows."""


class WAICWarning(BayesCVWarning):
    """WAIC's approximation is doubtful for some rows."""


class ConvergenceWarning(BayesCVWarning):
    """A fit's MCMC diagnostics stayed poor."""


class CostWarning(BayesCVWarning):
    """The call will take long, or longer than it need."""


@contextmanager
def about_model(label: str, failure: str = "cannot be read") -> Iterator[None]:
    """Turn any failure inside into an `InputError` that says which model it concerns."""
    try:
        yield
    except InputError as error:
        raise InputError(f"Model {label!r}: {error}") from error.__cause__
    except Exception as error:
        raise InputError(f"Model {label!r} {failure}. {type(error).__name__}: {error}") from error


@contextmanager
def while_fitting(label: str, where: str) -> Iterator[None]:
    """Turn any failure inside into a `FitError` that says whose it was, and where."""
    try:
        yield
    except Exception as error:
        raise FitError(
            f"Model {label!r} failed in {where}. {type(error).__name__}: {error}"
        ) from error
