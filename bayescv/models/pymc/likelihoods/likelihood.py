"""What one scored variable says: its data, and graphs for its density, mean and replicates."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayescv.data.inputs import read_labels
from bayescv.findings import Finding
from bayescv.models.bayesian.layout import Observed

if TYPE_CHECKING:
    from bayescv.models.pymc.likelihoods.dependent.recursion import Recursion
    from bayescv.models.pymc.likelihoods.simulation import Simulation


class Likelihood:
    """The base of observed variables and potentials, as they are read for scoring.

    Attributes
    ----------
    observed : Observed
    outputs : dict
        Frozen graphs, whose leading axes are those of the data: ``log_lik`` and, where they have
        a closed form, ``mean``, ``log_cdf`` and ``sigma``.
    simulator : graph or None
        Draws a replicate of the data.
    simulation : Simulation or None
        Does the same much faster for any rows. Its parameters are among the outputs.
    parameters : sequence of graph
        The frozen inputs of its distribution.
    recursion : Recursion or None
        Set if each row is drawn from the rows before it.
    n_initial : int or None
        Set if its rows can only be forecast: how many of them only start the series.
    no_mean : str or None
        Why there is no mean to score, if there is none.
    lag : int or None
        The nearest earlier row whose response a row is known to read, even inside a forecast.
    has_power_tails : bool
    findings : sequence of Finding
    """

    observed: Observed
    outputs: dict[str, Any]
    simulator: Any = None
    parameters: Sequence[Any] = ()
    recursion: "Recursion | None" = None
    n_initial: int | None = None
    no_mean: str | None = None
    lag: int | None = None
    has_power_tails = False
    simulation: "Simulation | None" = None
    findings: Sequence[Finding] = ()


def nearest_lag(offsets: np.ndarray) -> int | None:
    """Give the smallest of the offsets that point to earlier rows."""
    return int(offsets[offsets > 0].min()) if (offsets > 0).any() else None


def labels_of(model: Any, name: str) -> tuple[pd.Index | None, ...]:
    """Give the labels along each of a variable's named axes."""
    axes = (model.coords.get(dim) for dim in model.named_vars_to_dims.get(name, ()))
    return tuple(None if axis is None else read_labels(pd.Index(axis)) for axis in axes)
