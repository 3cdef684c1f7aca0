"""Options for one Bayesian model."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from bayescv.data.alignment import Inputs
from bayescv.data.inputs import count_rows, read_column, read_features
from bayescv.data.shared_rows import SharedRows
from bayescv.data.weights import read_weights
from bayescv.errors import InputError
from bayescv.models.transforms import Transform

Table = Callable[[], tuple[Any, np.ndarray]]


@dataclass(frozen=True, eq=False)
class Bayes:
    """A Bayesian model together with options for scoring it.

    Parameters
    ----------
    model : pymc.Model, bambi.Model or xarray.DataTree
        The model, or stored draws with a ``log_likelihood`` group.
    idata : xarray.DataTree, optional
        Draws of this model on all its data, used in place of the full fit unless there are sample
        weights or a test set. Refits inherit their sampler settings.
    var_name : str or sequence of str, optional
        The observed variable to score, or several. Others stay in every fit. It may also name
        potentials that hold likelihood, with one term for each row and perhaps a final sum.
    transform : "log" or Transform, optional
        Says that the model observes a function of y. Scores are then on the scale of y.
    sampler : dict, optional
        Settings for this model, over those given to `compare`.
    combine : {"add", "stack"}, optional
        For several variables, or several sums inside one potential: they describe the same rows,
        whose log-likelihoods add; or each brings rows of its own.
    by : {"row", "cell"}, optional
        What one observation of a matrix-shaped response is. The default is a row when ``X``,
        ``y`` or ``groups`` has that many rows, and otherwise a cell.
    potentials : "prior", optional
        Vouches that no potential holds any part of the likelihood.
    normalised : bool, default False
        Vouches that a likelihood which cannot be checked, such as a potential, has every constant
        and no weights. Without this, its ELPD is not ranked against another model's.
    censored : array-like of bool, optional
        For a survival likelihood written by hand: True in each row whose term is the probability
        of its censoring, and not a density. The model is then comparable with its ``pm.Censored``
        twin. It has no MSE. If observed events are stacked with a potential for the censored
        rows, it says where in the table the rows of that potential belong.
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
    normalised: bool = False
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

    @property
    def has_several(self) -> bool:
        """Whether it names several variables or potentials."""
        return not isinstance(self.var_name, str | None) and len(self.var_name) > 1

    @property
    def interleaves(self) -> bool:
        """Whether `censored` says which rows of the table belong to a potential among several."""
        return self.has_several and self.censored is not None


@dataclass(frozen=True)
class Context:
    """The arguments of a comparison that bear on how a model is read.

    Attributes
    ----------
    table : callable or None
        Gives X and y as they reach the model, if both were passed.
    sample_weight : ndarray or None
        One for each row of the table.
    test : ndarray or None
        The positions of the final test set, if there are weights.
    shared_rows : SharedRows or None
        Set if the models must keep to the rows that all of them have.
    y : array-like or None
        As the user passed it.
    response : str or None
        The user's word for what y holds.
    is_rebuilt : bool
        Whether the model is one of many that differ only in their data.
    is_preprocessed : bool
        Whether the model gets the output of some steps, and not X itself.
    """

    seed: int = 0
    unit: str | None = None
    sampler: Mapping[str, Any] | None = None
    n_rows: int | None = None
    table: Table | None = None
    sample_weight: np.ndarray | None = None
    shared_rows: SharedRows | None = None
    y: Any = None
    response: str | None = None
    is_rebuilt: bool = False
    is_preprocessed: bool = False
    test: np.ndarray | None = None

    @classmethod
    def of(
        cls,
        inputs: Inputs,
        seed: int = 0,
        unit: str | None = None,
        sampler: Mapping[str, Any] | None = None,
    ) -> Self:
        """Take what bears on a model from the user's data."""
        X, y = inputs.X, inputs.y
        n_rows = next(
            (count_rows(rows) for rows in (y, X, inputs.groups) if rows is not None), None
        )
        weights = read_weights(inputs.sample_weight)
        given = {"y": y, "response": inputs.response, "test": inputs.test}
        return cls(seed, unit, sampler, n_rows, table_of(X, y), weights, **given)


def table_of(X: Any, y: Any) -> Table | None:
    """Put off reading X and y, which only a model function needs before they are aligned."""
    if X is None or y is None:
        return None

    def read() -> tuple[Any, np.ndarray]:
        features, response = read_features(X), read_column(y, "y")
        if features.shape[0] != len(response):
            raise InputError(f"X has {features.shape[0]} rows but y has {len(response)}.")
        return features, response

    return read
