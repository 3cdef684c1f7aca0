"""The headline of a PLS calibration, in a chemometrician's terms."""

from collections.abc import Iterator, Mapping

import pandas as pd

from bayescv.errors import InputError
from bayescv.findings import counted
from bayescv.report.leads import Lead
from bayescv.results.decisions.verdict import Verdict
from bayescv.results.record import Record
from bayescv.results.rounding import to_error
from bayescv.results.table import choice_shares
from bayescv.results.tables.outputs import output_table

MAX_OUTPUTS = 5


def calibration_lead(
    record: Record, verdict: Verdict, choices: Mapping[str, str | None]
) -> Lead | None:
    """Give the components, the RMSECV and the bias, if the recommended model is a PLS calibration.

    They are those of a model that chooses among such calibrations, if one was scored, since only
    its errors come from an outer loop. `choices` has what each chose from all rows, if known.
    """
    cv, recommended = record.view(verdict.cv, verdict.metric)[0], verdict.recommended
    if recommended is None or record.has_classes or record.designs[cv].grows:
        return None
    members = record.settings.get("members", {})
    nested = [one for one in record.choosers if recommended in (one, *members.get(one, ()))]
    for model in (one for one in (*nested, recommended) if one in record.under(cv)):
        count, choice = record.settings.get("components", {}).get(model), None
        if count and model in nested:
            choice = choices[model] or choice_shares(record, model, cv).idxmax()
            count = count.get(choice)
        if isinstance(count, int) and (scores := _scores(record, cv, model)) is not None:
            break
    else:
        return None
    name = "RMSEP" if record.designs[cv].is_final else "RMSECV"
    subject = f"PLS with {counted(count, 'component')}"
    if record.n_outputs == 1:
        response = record.settings.get("response")
        of_response = f" for {response}" if response else ""
        headline, details = f"{subject}{of_response}: {_errors(name, scores.iloc[0])}.", []
    else:
        headline = f"{subject}, for {record.n_outputs} outputs."
        details = [f"{k}: {_errors(name, row)}." for k, row in scores.head(MAX_OUTPUTS).iterrows()]
    if choice is not None:
        details += _nested(record, cv, model, str(choice), choices[model] is not None)
        if model != recommended:
            details += _beside_the_curve(record, cv, recommended)
    else:
        details.append(
            f"These figures are those of '{model}', from {record.designs[cv].description}."
        )
        if len(record.under(cv)) > 1:
            details.append(
                f"It was picked on these same errors, so its {name} is optimistic. For an outer "
                "loop, add a Select of the candidates to the comparison."
            )
    if record.n_outputs == 1:
        details += [*_precision(name, scores.iloc[0]), *_on_the_test_set(record, cv, model)]
    doubts = record.doubts(cv)
    cautions = [f"Do not act on this before reading the findings: {', '.join(doubts)}."]
    return Lead(headline, details, cautions if doubts else [])


def _scores(record: Record, cv: str, model: str) -> pd.DataFrame | None:
    try:
        return output_table(record, cv).xs(model, level="model")
    except (InputError, KeyError):
        return None


def _errors(name: str, scores: pd.Series) -> str:
    rmse, bias = (to_error(scores[key], scores["rmse_se"]) for key in ("rmse", "bias"))
    sign = "+" if scores["bias"] > 0 and bias.strip("0.") else ""
    return f"{name} {rmse}, bias {sign}{bias}"


def _nested(record: Record, cv: str, model: str, choice: str, is_known: bool) -> Iterator[str]:
    """Say where the errors come from, and how steady the choice was from fold to fold."""
    yield (
        f"These figures come from the outer loop of a double cross-validation of '{model}', so "
        f"they allow for the choice of components. That loop is {record.designs[cv].description}."
    )
    of_choice = record.settings["components"][model]
    count = of_choice[choice]
    counts = pd.Series(map(of_choice.get, record.outcomes[model, cv].choices), dtype=float)
    if list(of_choice.values()).count(count) > 1:
        yield f"The calibration is its candidate '{choice}'."
    share, others = f"{(counts == count).mean():.0%}", counts[counts != count]
    chosen = f"The inner loop chose {count} {'from all rows, and ' if is_known else ''}in {share}"
    chosen += " of the outer folds"
    if others.isna().any():
        chosen += f"; in {counts.isna().mean():.0%} it chose a model that is not PLS"
    elif len(others):
        chosen += f"; its choices there ran from {counts.min():.0f} to {counts.max():.0f}"
    yield f"{chosen}."


def _beside_the_curve(record: Record, cv: str, recommended: str) -> Iterator[str]:
    count, scores = record.settings["components"].get(recommended), _scores(record, cv, recommended)
    if isinstance(count, int) and scores is not None and record.n_outputs == 1:
        rmse = to_error(*scores.iloc[0][["rmse", "rmse_se"]])
        yield (
            f"The ranking below is from a single loop. It picks {counted(count, 'component')}, "
            f"with an RMSECV of {rmse}, which makes no allowance for that pick."
        )


def _precision(name: str, scores: pd.Series) -> Iterator[str]:
    if scores["rmse_se"] > 0 and scores["bias_se"] > 0:
        rmse_se, bias_se = (to_error(scores[key], scores[key]) for key in ("rmse_se", "bias_se"))
        yield (
            f"The standard error is {rmse_se} for the {name}, and {bias_se} for the bias, which is "
            f"predicted minus reference. SEP is {to_error(scores['sep'], scores['rmse_se'])}, "
            f"and Q² is {to_error(scores['r2'], scores['r2_se'])}."
        )


def _on_the_test_set(record: Record, cv: str, model: str) -> Iterator[str]:
    for final in record.schemes:
        is_test = final != cv and record.designs[final].is_final
        if is_test and (scores := _scores(record, final, model)) is not None:
            yield f"On the test set: {_errors('RMSEP', scores.iloc[0])}."
