"""The choices that are crossed, a cover of all their pairs, and the cells that are refused."""

import os
from itertools import combinations
from typing import NamedTuple

import numpy as np

ESTIMATORS = ("point", "neighbours", "conjugate", "glm")
BAYESIAN = ("pymc", "bambi", "rebuild", "draws", "own")
OF_CLASSES = ("zero or one", "no or yes", "three classes")
CHOICES = {
    "model": (*ESTIMATORS, *BAYESIAN),
    "wrapper": ("bare", "pipeline", "search", "select", "noise", "transform", "vote", "calibrated"),
    "scheme": ("integer", "splitter", "repeats", "loo", "lfo", "window", "test"),
    "weights": ("equal", "unequal", "some zero"),
    "groups": ("rows", "groups"),
    "response": ("numbers", "counts", "two outputs", *OF_CLASSES),
    "metric": ("mse", "elpd", "loss", "row scorer", "fold scorer", "total", "ranking"),
}
# Cells and properties beyond the quick form, as in BAYESCV_LARGE=1000 pytest tests/crossings.
N_FURTHER = int(os.environ.get("BAYESCV_LARGE", "0"))


class Cell(NamedTuple):
    model: str
    wrapper: str
    scheme: str
    weights: str
    groups: str
    response: str
    metric: str
    seed: int = 0

    def __str__(self):
        return ", ".join(map(str, self))

    @property
    def is_classifier(self):
        return self.response in OF_CLASSES and self.model != "conjugate"


def can_be_written(cell):
    """Leave out what no user can write, such as a grid search over a PyMC model."""
    if cell.model in BAYESIAN:
        wrappers = ("bare", "select", "transform", "pipeline")[: 3 + (cell.model == "rebuild")]
        if cell.wrapper == "transform":
            return cell.response == "numbers" and cell.model != "own"
        is_beyond_bambi = cell.model == "bambi" and cell.response in ("two outputs", OF_CLASSES[2])
        return cell.wrapper in wrappers and not is_beyond_bambi
    if cell.wrapper == "transform":
        return not cell.is_classifier and (cell.response != "counts" or cell.model != "glm")
    if cell.wrapper == "vote":
        return cell.response != "two outputs"
    return cell.is_classifier or cell.wrapper != "calibrated"


# Each refusal by name: the cells that get it, and what the message must say.
REFUSALS = {
    "neighbours take no weights": (
        lambda c: c.model == "neighbours" and c.weights != "equal",
        "cannot be fitted with sample_weight",
    ),
    "text is no number": (
        lambda c: c.model == "conjugate" and c.response == "no or yes",
        "predicts numbers but y holds labels",
    ),
    "the GLM has two classes": (
        lambda c: c.model == "glm" and c.response == "three classes",
        "Only binary",
    ),
    "some estimators have one output": (
        lambda c: (
            c.response == "two outputs"
            and (c.model in ("conjugate", "glm") or c.wrapper == "noise")
        ),
        "one output",
    ),
    "a classifier has no noise": (
        lambda c: c.wrapper == "noise" and c.is_classifier,
        "WithNoise is for regressors",
    ),
    "numbers are not ranked": (
        lambda c: c.metric == "ranking" and c.response in ("numbers", "counts", "two outputs"),
        "roc_auc needs two classes",
    ),
    "a regressor has no probabilities of classes": (
        lambda c: c.metric == "ranking" and c.response == "three classes" and not c.is_classifier,
        "needs a classifier's predict_proba",
    ),
}


def refusals_of(cell):
    return [message for applies, message in REFUSALS.values() if applies(cell)]


def _pairs(cell):
    return set(combinations(zip(CHOICES, cell, strict=False), 2))


def _draw(rng, size):
    columns = [rng.choice(choices, size).tolist() for choices in CHOICES.values()]
    cells = map(Cell, *columns, rng.integers(0, 10_000, size).tolist())
    return list(filter(can_be_written, cells))


def covering_cells():
    """Cover each pair by a cell that is scored, or failing that by one that is refused."""
    rng = np.random.default_rng(0)
    drawn, chosen, covered = _draw(rng, 4000), [], set()
    for are_refused in (False, True):
        new = {c: _pairs(c) - covered for c in drawn if bool(refusals_of(c)) == are_refused}
        while new := {cell: pairs for cell, pairs in new.items() if pairs}:
            chosen.append(best := max(new, key=lambda cell: len(new[cell])))
            covered |= (gained := new[best])
            new = {cell: pairs - gained for cell, pairs in new.items()}
    return chosen + _draw(rng, 4 * N_FURTHER)[:N_FURTHER]


def uncovered_pairs(cells):
    """Give the pairs that can be written, going by a far larger draw, and that no cell has."""
    possible = set().union(*map(_pairs, _draw(np.random.default_rng(1), 30_000)))
    return possible.difference(*map(_pairs, cells))
