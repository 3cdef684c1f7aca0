"""Find the options under which a model's potentials can be scored, by trying them."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from bayescv.errors import InputError
from bayescv.findings import listing
from bayescv.models.options import Bayes
from bayescv.models.pymc.likelihoods.potentials import UnscoredData
from bayescv.models.pymc.likelihoods.sums import UnclearRows

MEANINGS = {"add": "its parts describe the same rows", "stack": "each part has rows of its own"}
REWRITE = "Write it with one term for each row, and any prior in a potential of its own."
SHOWN = ("var_name", "combine", "potentials")


def with_calls_that_work(error: UnclearRows, options: Bayes, read: Callable[[Bayes], None]) -> str:
    """Add to a refusal each call that `read` accepts, or else why there is none."""
    given = options.var_name or [rv.name for rv in options.model.observed_RVs]
    named = [given] if isinstance(given, str) else list(given)
    suspects = error.names if isinstance(error, UnscoredData) else []
    best = _Trial(options, named or suspects, read)
    for suspect in list(best.suspects):
        # Stacked rows come in the order of the names, which should be that of the model.
        names = [p.name for p in options.model.potentials if p.name in (*best.names, suspect)]
        names = named + [name for name in names if name not in named]
        if (further := _Trial(options, names, read)).accepted:
            best = further

    sentences, may_be_prior = [str(error)], bool(named and suspects)
    if best.accepted and not (may_be_prior and best.names == named):
        for one in best.accepted:
            condition = f"If {MEANINGS[one.combine]}" if one.combine else "To score it"
            sentences.append(f"{condition}, pass {_call(one)}.")
        if others := [p.name for p in options.model.potentials if p.name not in best.names]:
            sentences.append(f"The other potentials ({listing(others)}) then count as priors.")
        sentences += ["If it holds censored rows, add censored=mask."] * may_be_prior
    elif best.obstacle is None or isinstance(best.obstacle, UnclearRows):
        sentences.append(REWRITE)
    else:
        sentences.append(f"But {best.obstacle}")
    if may_be_prior:
        sentences.append(f"If it is a prior, pass {_call(replace(options, potentials='prior'))}.")
    return " ".join(sentences)


class _Trial:
    """Reads a model with some names to score, in each way that they might combine.

    Attributes
    ----------
    accepted : list of Bayes
        They vouch for any `suspects`, the further potentials that may hold data.
    obstacle : InputError or None
        The first refusal.
    """

    def __init__(self, options: Bayes, names: list[str], read: Callable[[Bayes], None]) -> None:
        self.names, self.accepted = names, list[Bayes]()
        self.suspects: list[str] = []
        self.obstacle: InputError | None = None
        for combine in (None, *MEANINGS):
            one = replace(options, var_name=names if len(names) > 1 else names[0], combine=combine)
            try:
                try:
                    read(one)
                except UnscoredData as error:
                    self.suspects = error.names
                    read(one := replace(one, potentials="prior"))
            except InputError as error:
                self.obstacle = self.obstacle or error
                continue
            self.accepted.append(one)
            if combine is None:
                break


def _call(options: Bayes) -> str:
    shown: dict[str, Any] = {name: getattr(options, name) for name in SHOWN}
    arguments = [f"{name}={value!r}" for name, value in shown.items() if value is not None]
    return f"Bayes(model, {', '.join(arguments)})"
