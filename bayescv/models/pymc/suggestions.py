"""Find the options under which a model's potentials can be scored, by trying them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from bayescv.errors import InputError
from bayescv.findings import listing
from bayescv.models.options import Bayes
from bayescv.models.pymc.likelihoods.potentials import UnscoredData
from bayescv.models.pymc.likelihoods.sums import UnclearRows

MEANINGS = {"add": "the parts describe the same rows", "stack": "each part has rows of its own"}
REWRITE = "Write it with one term for each row, and any prior in a potential of its own."
SHOWN = ("var_name", "combine", "potentials")


def with_calls_that_work(
    error: UnclearRows, options: Bayes, count_rows: Callable[[Bayes], int]
) -> str:
    """Add to a refusal each call that `count_rows` accepts, or else why there is none."""
    given = options.var_name or [rv.name for rv in options.model.observed_RVs]
    named = [given] if isinstance(given, str) else list(given)
    suspects = error.names if isinstance(error, UnscoredData) else []
    widest = first = _Trial(options, named or suspects, count_rows)
    for suspect in first.suspects:
        # Stacked rows come in the order of the names, which should be that of the model.
        names = [p.name for p in options.model.potentials if p.name in (*widest.names, suspect)]
        names = named + [name for name in names if name not in named]
        if (further := _Trial(options, names, count_rows)).accepted:
            widest = further

    sentences = [str(error)]
    if widest is not first:
        sentences += widest.offers(added=[name for name in widest.names if name not in first.names])
        sentences += ["If it holds censored rows, add censored=mask."] * bool(named)
    elif named and suspects:
        sentences.append("If so, give it one term for each row, and name it in var_name.")
    elif not first.accepted:
        is_unclear = isinstance(first.obstacle, UnclearRows)
        sentences.append(REWRITE if is_unclear else f"But {first.obstacle}")
    return " ".join([*sentences, *first.offers()])


class _Trial:
    """Reads a model with some names to score, in each way that they might combine.

    Attributes
    ----------
    accepted : list of (Bayes, int)
        Options and their number of rows. They vouch for any `suspects`, the further potentials
        that may hold data.
    obstacle : InputError or None
        The first refusal.
    """

    def __init__(
        self, options: Bayes, names: list[str], count_rows: Callable[[Bayes], int]
    ) -> None:
        self.names, self.accepted = names, list[tuple[Bayes, int]]()
        self.others = [p.name for p in options.model.potentials if p.name not in names]
        self.suspects: list[str] = []
        self.obstacle: InputError | None = None
        for combine in (None, *MEANINGS):
            one = replace(options, var_name=names if len(names) > 1 else names[0], combine=combine)
            try:
                try:
                    n_rows = count_rows(one)
                except UnscoredData as error:
                    self.suspects = error.names
                    n_rows = count_rows(one := replace(one, potentials="prior"))
            except InputError as error:
                self.obstacle = self.obstacle or error
                continue
            self.accepted.append((one, n_rows))
            if combine is None:
                break

    def offers(self, added: Sequence[str] = ()) -> list[str]:
        """Give a sentence for each accepted call, with what must be true for it to be right."""
        sentences = []
        for options, n_rows in self.accepted:
            conditions = [f"there is likelihood in {listing(list(map(repr, added)))}"] * bool(added)
            if options.combine or options.has_several:
                conditions.append(MEANINGS[options.combine or "stack"])
            if self.others:
                verb = "is a prior" if len(self.others) == 1 else "are priors"
                conditions.append(f"{listing(list(map(repr, self.others)))} {verb}")
            opening = f"If {', and '.join(conditions)}" if conditions else "To score it"
            sentences.append(f"{opening}, pass {_call(options)}, which scores {n_rows} rows.")
        return sentences


def _call(options: Bayes) -> str:
    shown: dict[str, Any] = {name: getattr(options, name) for name in SHOWN}
    arguments = [f"{name}={value!r}" for name, value in shown.items() if value is not None]
    return f"Bayes(model, {', '.join(arguments)})"
