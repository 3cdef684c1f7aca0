"""From a model's observed variables to one list of observations."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bayescv.data.response import Response
from bayescv.errors import InputError
from bayescv.models.bayesian.tails import with_simulated_mean
from bayescv.models.options import Bayes, Context
from bayescv.stats.draws import Draws, Need
from bayescv.stats.heldout import thinning

# PIT values need far fewer draws than densities do, and distribution functions are slow.
PIT_BUDGET = 8_000_000
MIN_PIT_DRAWS = 250

FOLLOWS_OUTCOME = (
    "It has no MSE: a censoring bound or another input of each row follows that row's outcome, so "
    "a prediction would read what it predicts. Compare it by ELPD, or give each row the limit that "
    "it had in advance."
)


@dataclass(frozen=True)
class Observed:
    """One observed variable.

    Attributes
    ----------
    values : ndarray
        The data. Its leading axes have `terms_shape`, the shape of the log-likelihood.
    labels : tuple
        Labels along the axes of the variable as the user wrote it; None where there are none.
    present : ndarray or None
        Which entries of that variable have data, if some are missing.
    trials : ndarray or None
        The trials of a binomial response.
    """

    name: str
    values: np.ndarray
    terms_shape: tuple[int, ...]
    labels: tuple[pd.Index | None, ...] = ()
    present: np.ndarray | None = None
    is_mass: np.ndarray | None = None
    n_classes: int = 0
    trials: np.ndarray | None = None


@dataclass(frozen=True)
class Selection:
    """Where a variable's observations are: `index` into its leading axes, from `start` on."""

    index: tuple[np.ndarray, ...]
    start: int = 0

    @property
    def span(self) -> slice:
        """The model's observations that the variable takes part in."""
        return slice(self.start, self.start + len(self.index[0]))


def choose_names(available: Sequence[str], var_name: str | Sequence[str] | None) -> list[str]:
    """Give the observed variables to score."""
    if var_name is None:
        if len(available) > 1:
            raise InputError(
                f"it has several observed variables ({', '.join(available)}). Choose one with "
                "Bayes(model, var_name=...), or list several and say combine='add' or 'stack'."
            )
        return list(available)
    names = [var_name] if isinstance(var_name, str) else list(var_name)
    # PyMC renames the observed part of a variable with missing values.
    names = [name if name in available else f"{name}_observed" for name in names]
    if not names or len(set(names)) < len(names) or not set(names) <= set(available):
        raise InputError(
            f"var_name={var_name!r} does not pick from what it has to score: "
            f"{', '.join(available)}."
        )
    return names


def check_pointwise(name: str, terms_shape: tuple[int, ...], shape: tuple[int, ...]) -> None:
    """Refuse a log-likelihood that does not have one term for each row."""
    if terms_shape != shape[: len(terms_shape)] or np.prod(terms_shape) == 1 < np.prod(shape):
        raise InputError(
            f"the log-likelihood of {name!r} has shape {terms_shape} for data of shape {shape}. "
            "It is joint over the rows, in a form from which none can be held out. Write it with "
            "one term for each row, as in a CustomDist logp that is not summed. Or pass a PyMC "
            "model with one MvNormal, MvStudentT or recursion, such as pm.AR."
        )


def declared_censored(
    options: Bayes, terms_shape: tuple[int, ...], present: np.ndarray | None
) -> np.ndarray | None:
    """Give the user's `censored`, if any, with one value for each log-likelihood term."""
    if options.censored is None or options.interleaves:
        return None
    censored = np.ravel(np.asarray(options.censored, dtype=bool))
    present = np.ones(terms_shape, dtype=bool) if present is None else present
    if len(censored) != present.size:
        raise InputError(
            f"censored has {len(censored)} values, but the model has {present.size} rows."
        )
    return censored[present.ravel()].reshape(terms_shape)


def lay_out(
    variables: Sequence[Observed], options: Bayes, context: Context
) -> tuple[Response, list[Selection]]:
    """Give the model's response, and each variable's place in it."""
    responses, indexes = zip(*(_lay_out_one(v, options, context) for v in variables), strict=True)
    if len(variables) == 1:
        return responses[0], [Selection(indexes[0])]
    sizes = [len(response.values) for response in responses]
    could_add = len(set(sizes)) == 1 and responses[0].n_rows > 1 and not options.interleaves
    if options.combine is None and could_add:
        raise InputError(
            "say how its variables combine: Bayes(..., combine='add') if they describe the same "
            "rows, or combine='stack' if each has rows of its own."
        )
    if options.combine == "add":
        return _added(responses), [Selection(index) for index in indexes]
    starts = np.cumsum([0, *sizes[:-1]]).tolist()
    names = [variable.name for variable in variables]
    return _stacked(responses, names), list(map(Selection, indexes, starts))


def _lay_out_one(
    variable: Observed, options: Bayes, context: Context
) -> tuple[Response, tuple[np.ndarray, ...]]:
    shape = variable.terms_shape
    by_row = options.by == "row" or (options.by is None and context.n_rows == shape[0])
    shape = shape[:1] if by_row else shape
    index = np.unravel_index(np.arange(np.prod(shape)), shape)
    values = variable.values[index].reshape(len(index[0]), -1)
    present = np.ones(shape, dtype=bool) if variable.present is None else variable.present
    if options.by == "row" and present.ndim > 1:
        raise InputError("by='row' cannot score rows with missing cells. Use by='cell'.")
    response = Response(
        values=values[:, 0] if values.shape[1] == 1 else values,
        positions=np.flatnonzero(present),
        n_rows=present.size,
        labels=_labels(variable.labels, present.shape),
        is_mass=None
        if variable.is_mass is None
        else variable.is_mass[index].reshape(values.shape).any(axis=1),
        n_classes=variable.n_classes if values.shape[1] == 1 else 0,
        n_matrix_rows=len(present) if options.by is None and present[0].size > 1 else None,
        name=variable.name,
    )
    censored = declared_censored(options, variable.terms_shape, variable.present)
    if censored is not None:
        is_mass = censored[index].reshape(len(values), -1).any(axis=1)
        known = False if response.is_mass is None else response.is_mass
        response = replace(response, is_mass=is_mass | known)
    if variable.trials is None:
        if context.unit == "trial" and response.n_classes != 2:
            raise InputError(
                f"unit='trial' needs a Binomial or Bernoulli likelihood, which {variable.name!r} "
                "does not have. Use unit='row'."
            )
        return response, index
    if values.shape[1] > 1:
        raise InputError("unit='trial' needs one count a row. Use Bayes(..., by='cell').")

    counts = np.column_stack([variable.trials[index] - response.values, response.values])
    if (counts < 0).any():
        rows = response.name_rows(np.flatnonzero((counts < 0).any(axis=1)))
        raise InputError(f"row {rows[0]} has a count outside 0 to its number of trials.")
    row, outcome = np.nonzero(counts)
    by_trial = replace(
        response,
        values=outcome.astype(float),
        positions=response.positions[row],
        trials=counts[row, outcome],
        is_mass=np.ones(len(row), dtype=bool),
        n_classes=2,
    )
    return by_trial, (*(axis[row] for axis in index), outcome)


def _labels(axes: Sequence[pd.Index | None], shape: tuple[int, ...]) -> pd.Index | None:
    padded = [*axes, *[None] * len(shape)][: len(shape)]
    if len(shape) == 1:
        return padded[0]
    named = [range(n) if axis is None else axis for axis, n in zip(padded, shape, strict=True)]
    return pd.Index([", ".join(map(str, cell)) for cell in pd.MultiIndex.from_product(named)])


def _added(responses: Sequence[Response]) -> Response:
    first = responses[0]
    if any(
        r.trials is not None or not np.array_equal(r.positions, first.positions) for r in responses
    ):
        raise InputError(
            "combine='add' needs variables with the same rows, scored by row; these have "
            f"{[len(r.values) for r in responses]} observations. Use combine='stack'."
        )
    masses = [r.is_mass for r in responses if r.is_mass is not None]
    # A potential adds to the density of the rows, and brings no response of its own.
    known = [r.values for r in responses if r.known] or [first.values]
    return replace(
        first,
        values=known[0] if len(known) == 1 else np.column_stack(known),
        is_mass=np.any(masses, axis=0) if len(masses) == len(responses) else None,
        n_classes=0,
    )


def _stacked(responses: Sequence[Response], names: Sequence[str]) -> Response:
    if len({(r.values.shape[1:], max(r.n_classes, 2)) for r in responses}) > 1:
        raise InputError("stacked variables must have rows of one shape and the same classes.")
    offsets = np.cumsum([0, *(r.n_rows for r in responses)])
    labels = [
        name if r.n_rows == 1 else f"{name}[{label}]"
        for name, r in zip(names, responses, strict=True)
        for label in (range(r.n_rows) if r.labels is None else r.labels)
    ]
    counts = [np.ones(len(r.values)) if r.trials is None else r.trials for r in responses]
    masses = [r.is_mass for r in responses if r.is_mass is not None]
    return Response(
        values=np.concatenate([r.values for r in responses]),
        positions=np.concatenate(
            [r.positions + at for r, at in zip(responses, offsets, strict=False)]
        ),
        n_rows=int(offsets[-1]),
        labels=pd.Index(labels),
        trials=np.concatenate(counts) if any(r.trials is not None for r in responses) else None,
        is_mass=np.concatenate(masses) if len(masses) == len(responses) else None,
        n_classes=min(r.n_classes for r in responses),
    )


def combine(
    selections: Sequence[Selection],
    rows: np.ndarray,
    evaluate: Callable[[int, np.ndarray], Draws],
) -> Draws:
    """Join what `evaluate(variable, its own rows)` gives for each variable."""
    if len(selections) == 1:
        return evaluate(0, rows)
    if selections[1].start == 0:
        parts = [evaluate(number, rows) for number in range(len(selections))]
        joined = {"log_lik": np.sum([part.log_lik for part in parts], axis=0)}
        for name in ("mean", "replicates", "sigma"):
            outputs = [getattr(part, name) for part in parts]
            if all(values is not None for values in outputs):
                joined[name] = np.concatenate(outputs, axis=1)
    else:
        parts, joined = [], {}
        for number, selection in enumerate(selections):
            inside = (rows >= selection.span.start) & (rows < selection.span.stop)
            if inside.any():
                parts.append(evaluate(number, rows[inside] - selection.start))
                for name, values in vars(parts[-1]).items():
                    if isinstance(values, np.ndarray):
                        empty = np.full((len(rows), *values.shape[1:]), np.nan)
                        joined.setdefault(name, empty)[inside] = values
    return Draws(**joined, simulated=any(part.simulated for part in parts))


def pit_draws(n_observations: int, n_draws: int) -> slice:
    """Pick the draws at which distribution functions are evaluated, and intervals simulated."""
    return thinning(n_draws, min(n_draws, max(MIN_PIT_DRAWS, PIT_BUDGET // n_observations)))


def from_replicates(
    draws: Draws, replicates: np.ndarray, y: np.ndarray, needs: Need, thinned: slice
) -> Draws:
    """Stand in for means and distribution functions with replicates (rows, outputs, draws)."""
    if Need.REPLICATES in needs:
        draws = replace(draws, replicates=replicates)
    if Need.INTERVALS in needs:
        draws = replace(draws, sample=replicates[:, 0, thinned])
    if Need.MEAN in needs:
        draws = with_simulated_mean(draws, replicates)
    if Need.PIT in needs and replicates.shape[1] == 1:
        # The response takes a rank among the replicates, which keeps its PIT off 0 and 1.
        errors, n = replicates[:, 0] - y.reshape(-1, 1), replicates.shape[-1]
        cdf = (np.heaviside(-errors, 1) * n + 1) / (n + 1)
        draws = replace(draws, cdf=cdf, cdf_below=np.heaviside(-errors, 0) * n / (n + 1))
    return draws
