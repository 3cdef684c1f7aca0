"""The held-out values of some observations, and the one table of how each is combined."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields, replace
from enum import Enum, auto
from typing import Any, Self

import numpy as np

# How an estimate was first made. A repair gives its own name, as `REFIT` is one.
PSIS, FOLD, CLOSED_FORM, WAIC = FIRST_SOURCES = "psis", "fold", "closed_form", "waic"
REFIT, INTEGRATED = "refit", "integrated"
# The repairs, as a reader is told of them.
MOVING, REFITTING, INTEGRATING = "moving draws", "refitting", "integrating out"


class Rule(Enum):
    """How several entries become one."""

    MEAN = auto()
    SUM = auto()
    FIRST = auto()
    HIGHEST = auto()
    ERROR_OF_MEAN = auto()
    # A repair's name shows, if any entry was repaired.
    REPAIRED = auto()


MEAN, SUM, FIRST, HIGHEST, ERROR_OF_MEAN, REPAIRED = Rule


def _declare(
    repeats: Rule, forecast: Rule, row: Rule, replaced: bool = False, blank: Any = np.nan
) -> Any:
    rules = {"repeats": repeats, "forecast": forecast, "row": row}
    return field(default=None, metadata=rules | {"replaced": replaced, "blank": blank})


def _flag() -> Any:
    return _declare(HIGHEST, FIRST, HIGHEST, blank=False)


# Never changed in place, but not frozen: an inner loop makes thousands, and freezing is slow.
@dataclass
class Pointwise:
    """Arrays with one entry for each observation; None where a model has no such values.

    Each field declares how it is merged over repeats, over the rows of a forecast, and over the
    two outcomes of a binomial row, and whether a repair replaces it.
    """

    elpd: np.ndarray | None = _declare(MEAN, SUM, SUM, replaced=True)
    # The first-order Monte Carlo error of `elpd` in each batch of draws.
    influence: np.ndarray | None = _declare(MEAN, SUM, SUM, replaced=True)
    elpd_mcse: np.ndarray | None = _declare(ERROR_OF_MEAN, FIRST, SUM)
    # The log density under a fit that saw the observation.
    lppd: np.ndarray | None = _declare(MEAN, SUM, SUM)
    p_eff: np.ndarray | None = _declare(MEAN, SUM, SUM)
    # Of shape (observations, outputs): the mean response, or class probabilities.
    prediction: np.ndarray | None = _declare(MEAN, FIRST, MEAN, replaced=True)
    # Of shape (observations, repeats, outputs), where some observation is tested several times.
    prediction_by_repeat: np.ndarray | None = _declare(FIRST, FIRST, MEAN)
    # What a simulated mean adds to the squared error.
    simulation_variance: np.ndarray | None = _declare(MEAN, FIRST, MEAN, replaced=True)
    # The chances of a response under, and up to, the one seen.
    pit_low: np.ndarray | None = _declare(MEAN, FIRST, MEAN, replaced=True)
    pit_high: np.ndarray | None = _declare(MEAN, FIRST, MEAN, replaced=True)
    # Of shape (observations, levels): the ends of the predictive intervals at `intervals.LEVELS`.
    interval_low: np.ndarray | None = _declare(MEAN, FIRST, MEAN, replaced=True)
    interval_high: np.ndarray | None = _declare(MEAN, FIRST, MEAN, replaced=True)
    crps: np.ndarray | None = _declare(MEAN, MEAN, MEAN, replaced=True)
    # The code of the class that a classifier chose, and its decision function.
    decision: np.ndarray | None = _declare(FIRST, FIRST, FIRST, replaced=True)
    margin: np.ndarray | None = _declare(MEAN, FIRST, MEAN, replaced=True)
    # 1 where `elpd` is of a probability, and 0 where it is of a density.
    is_mass: np.ndarray | None = _declare(MEAN, MEAN, MEAN)
    # Whether `prediction` is a bare class label, where others may give a probability.
    is_label: np.ndarray | None = _flag()
    source: np.ndarray | None = _declare(REPAIRED, FIRST, REPAIRED, replaced=True, blank="")
    # Whether a repair moved draws, where `source` does not tell that from a sampler run.
    moved: np.ndarray | None = _declare(HIGHEST, FIRST, HIGHEST, replaced=True, blank=False)
    # These three keep what was found before any repair.
    pareto_k: np.ndarray | None = _declare(HIGHEST, FIRST, HIGHEST)
    elpd_first: np.ndarray | None = _declare(MEAN, SUM, SUM)
    prediction_first: np.ndarray | None = _declare(MEAN, FIRST, MEAN)
    # Each flag is the finding of the same sense in the manual's glossary.
    flagged: np.ndarray | None = _flag()
    unrepaired: np.ndarray | None = _flag()
    noisy: np.ndarray | None = _flag()
    audited: np.ndarray | None = _flag()
    unaudited: np.ndarray | None = _flag()

    def items(self) -> list[tuple[str, np.ndarray]]:
        """Give the fields that are present, by name."""
        return [(name, values) for name, values in vars(self).items() if values is not None]

    def __len__(self) -> int:
        return next(len(values) for values in vars(self).values() if values is not None)

    def filled(self, name: str) -> np.ndarray:
        """Give a field, or blanks if it is absent: NaN, False or an empty source."""
        values = getattr(self, name)
        return blanks(name, (len(self),)) if values is None else values

    def take(self, places: np.ndarray) -> Self:
        """Give the entries at some places."""
        return type(self)(**{name: values[places] for name, values in self.items()})

    def from_source(self, source: str) -> Self:
        """Say how all the entries were found."""
        return type(self)(
            **vars(self) | {"source": np.array(source, dtype=object).repeat(len(self))}
        )

    def with_intervals(self, quantiles: np.ndarray) -> Self:
        """Take the intervals from the quantiles at `ends_of(LEVELS)`."""
        low, high = np.hsplit(quantiles, 2)
        return replace(self, interval_low=low, interval_high=high)

    def repaired_at(self, places: np.ndarray, better: Self) -> Self:
        """Put better estimates in some places, and keep the first ones beside them."""
        changes: dict[str, Any] = {}
        if self.elpd_first is None:
            changes |= {"elpd_first": self.elpd, "prediction_first": self.prediction}
        for name, values in self.items():
            if DECLARED[name]["replaced"]:
                new = getattr(better, name)
                changes[name] = changed = values.copy()
                changed[places] = DECLARED[name]["blank"] if new is None else new
        return replace(self, **changes)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Put parts end to end, with blanks where a part lacks a field."""
        if len(parts) == 1:
            return parts[0]
        shapes = {name: values.shape[1:] for part in parts for name, values in part.items()}

        def entries(part: Self, name: str) -> np.ndarray:
            values = getattr(part, name)
            if values is None and name in ("elpd_first", "prediction_first"):
                # What was never repaired is its own first estimate.
                values = getattr(part, name.removesuffix("_first"))
            return blanks(name, (len(part), *shapes[name])) if values is None else values

        return cls(**{n: np.concatenate([entries(part, n) for part in parts]) for n in shapes})

    def merged(self, over: str, merge: Callable[..., np.ndarray]) -> Self:
        """Merge entries over ``"repeats"``, a ``"forecast"`` or a ``"row"``, each by its rule."""
        declared = ((name, values, DECLARED[name]) for name, values in self.items())
        return type(self)(**{n: merge(v, rules[over], rules["blank"]) for n, v, rules in declared})


DECLARED = {declared.name: declared.metadata for declared in fields(Pointwise)}
# The fields that users see in ``result.pointwise``.
SHOWN = (
    *("elpd", "elpd_mcse", "p_eff", "prediction", "source"),
    *("pareto_k", "elpd_first", "prediction_first", "flagged", "unrepaired"),
)


def repair_names(values: Pointwise) -> np.ndarray:
    """Say in words how each of some repaired entries was repaired."""
    words = {REFIT: REFITTING, INTEGRATED: INTEGRATING}
    names = [words.get(source, source) for source in values.filled("source")]
    return np.where(values.filled("moved"), MOVING, np.array(names, dtype=str))


def blanks(name: str, shape: tuple[int, ...]) -> np.ndarray:
    """Give a field's values for entries that have none."""
    blank = DECLARED[name]["blank"]
    return np.full(shape, blank, dtype=object if isinstance(blank, str) else None)


class Merger:
    """Merges the entries that share a place.

    Parameters
    ----------
    places : ndarray
        Where each entry goes, among `size` places.
    trials : ndarray
        How many times each entry counts.
    size : int
    """

    def __init__(self, places: np.ndarray, trials: np.ndarray, size: int) -> None:
        self.places, self.trials, self.size = places, trials, size
        with np.errstate(invalid="ignore"):
            self.shares = trials / np.bincount(places, trials)[places]
        self._alone = np.bincount(places).max() == 1
        # In the common case each place has one entry, and merging only puts them in order.
        self._order = places.argsort() if self._alone and len(places) == size else None

    def __call__(self, values: np.ndarray, rule: Rule, blank: Any = np.nan) -> np.ndarray:
        """Give one value for each place, and `blank` where no entry went."""
        if self._order is not None and rule is not SUM:
            return values.take(self._order, axis=0)
        places = self.places
        merged = np.full((self.size, *values.shape[1:]), blank, dtype=values.dtype)
        if rule is FIRST or rule is REPAIRED or (self._alone and rule is not SUM):
            merged[places[::-1]] = values[::-1]
            if rule is REPAIRED and not self._alone:
                repaired = ~np.isin(values, FIRST_SOURCES)
                merged[places[repaired]] = values[repaired]
        elif rule is HIGHEST:
            np.fmax.at(merged, places, values)
        elif rule is ERROR_OF_MEAN:
            merged[places] = np.sqrt(np.bincount(places, np.square(self.shares * values))[places])
        else:
            merged[places] = 0
            with np.errstate(invalid="ignore"):
                terms = ((self.trials if rule is SUM else self.shares) * values.T).T
                np.add.at(merged, places, terms)
        return merged
