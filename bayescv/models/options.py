"""Options for one Bayesian model."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bayescv.errors import InputError


@dataclass(frozen=True)
class Transform:
    """A monotone change of scale between y and the response that a model observes.

    The Jacobian is found by numerical differentiation.

    Parameters
    ----------
    forward : callable
        Maps an array of y to the model's scale, such as ``numpy.sqrt``.
    inverse : callable
        Maps it back, such as ``numpy.square``.
    """

    forward: Callable[[np.ndarray], np.ndarray]
    inverse: Callable[[np.ndarray], np.ndarray]


LOG = Transform(np.log, np.exp)


@dataclass(frozen=True, eq=False)
class Bayes:
    """A Bayesian model together with options for scoring it.

    Parameters
    ----------
    model : pymc.Model, bambi.Model or xarray.DataTree
        The model, or stored draws with a ``log_likelihood`` group.
    idata : xarray.DataTree, optional
        Draws of this model on all its data, used in place of the full fit. Refits inherit their
        sampler settings.
    var_name : str or sequence of str, optional
        The observed variable to score, or several. Others stay in every fit.
    transform : "log" or Transform, optional
        Says that the model observes a function of y. Scores are then on the scale of y.
    sampler : dict, optional
        Settings for this model, over those given to `compare`.
    combine : {"add", "stack"}, optional
        For several variables: they describe the same rows, whose log-likelihoods add; or each
        brings rows of its own.
    by : {"row", "cell"}, optional
        What one observation of a matrix-shaped response is. The default is a row when ``X``,
        ``y`` or ``groups`` has that many rows, and otherwise a cell.
    potentials : "prior", optional
        Vouches that no potential holds any part of the likelihood.
    censored : array-like of bool, optional
        For a survival likelihood written by hand: True in each row whose term is the probability
        of its censoring, and not a density. The model is then comparable with its ``pm.Censored``
        twin. It has no MSE.
    refit : callable, optional
        For stored draws: ``refit(weights, seed)`` samples with the observations of weight 0 left
        out, and returns a DataTree with the log-likelihood of every observation.
    fractional : bool, default False
        Says that `refit` multiplies each log-likelihood term by its weight, so that weights
        between 0 and 1 can be used to make refits more accurate.
    """

    model: Any
    idata: Any = None
    _: KW_ONLY
    var_name: str | Sequence[str] | None = None
    transform: str | Transform | None = None
    sampler: Mapping[str, Any] | None = None
    combine: str | None = None
    by: str | None = None
    potentials: str | None = None
    censored: ArrayLike | None = None
    refit: Callable[[np.ndarray, int], Any] | None = None
    fractional: bool = False

    def __post_init__(self) -> None:
        choices = {"combine": ("add", "stack"), "by": ("row", "cell"), "potentials": ("prior",)}
        for name, allowed in choices.items():
            if getattr(self, name) not in (None, *allowed):
                raise InputError(f"{name} must be one of {allowed}, not {getattr(self, name)!r}.")
        if not (self.transform in (None, "log") or isinstance(self.transform, Transform)):
            raise InputError(
                f"transform must be 'log' or Transform(forward, inverse), not {self.transform!r}."
            )
        if self.censored is not None and not np.isin(self.censored, (0, 1)).all():
            raise InputError("censored must be True or False in each row.")


@dataclass(frozen=True)
class Context:
    """The arguments of a comparison that bear on how a model is read."""

    seed: int = 0
    unit: str | None = None
    sampler: Mapping[str, Any] | None = None
    n_rows: int | None = None
