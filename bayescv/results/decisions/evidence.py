"""How far apart two models must be before the difference is believed.

Telling which model is better takes less than telling by how much. The paired standard error
leaves out that the training sets are one sample too, and is far too small for similar models
(Sivula, Magnusson, Matamoros and Vehtari 2025). So an interval for a gap's size must be widened,
while its sign needs only a floor on the gap. The calibration study in the manual checks both.
"""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr, stdtrit

from bayescv.errors import InputError
from bayescv.results.outcome import Design, Outcome
from bayescv.results.ranking import Ranking
from bayescv.results.record import Record
from bayescv.stats import psis
from bayescv.stats.uncertainty.bootstrap import chance_below_zero

LEVEL = 0.95
# The standard error is widened by a factor of INFLATION + SMALL_SAMPLE_INFLATION / sqrt(units).
INFLATION, SMALL_SAMPLE_INFLATION = 1.1, 2.5
# In ELPD. One random split adds noise of its own, which only repeats average out.
SMALL_GAP = 4.0
SMALL_GAP_OF_ONE_SPLIT = 6.5
# A lead must be this many standard errors. With few units, Student's t keeps its error rate.
STANDARD_ERRORS, MAX_ERROR_RATE = 1.96, 0.035
# Near chance, noise in the training rows decides which way a classifier leans. To a metric that is
# blind to confidence, that adds as much variance again as the test rows do.
INSTABILITY = np.sqrt(2)
# In standard errors: the one-sided 5% point.
BEYOND_CHANCE = 1.645
# The bootstrap can also show a lead. It needs enough units that differ to see both tails.
BOOTSTRAP_LEVEL, MIN_BOOTSTRAPPED = 0.01, 30
FEW_UNITS, HEAVY_TAILED_K, SURE = 100, 0.5, 0.95


@dataclass(frozen=True)
class Gap:
    """One model's score minus another's.

    Attributes
    ----------
    difference, se : float
    spread : float
        The standard error, widened for all that it leaves out.
    margin : float
        The half-width of the interval.
    floor, noise : float
        A lead must exceed both: a size that is too small to trust, and about two standard errors.
    passes_bootstrap : bool
        Whether the bootstrap shows a lead, which a few large values on its side cannot hide.
    is_artefact : bool
        Whether the leader is at chance and the other below it, as splitting can make it seem.
    is_luck : bool
        Whether the leader is one of the other's candidates, and was picked on these very scores.
    """

    difference: float = 0.0
    se: float = 0.0
    spread: float = 0.0
    margin: float = 0.0
    floor: float = 0.0
    noise: float = 0.0
    passes_bootstrap: bool = False
    is_artefact: bool = False
    is_luck: bool = False

    @property
    def clear(self) -> bool:
        """Whether the interval excludes 0."""
        size = abs(self.difference)
        return bool(size > self.margin or (np.isinf(size) and not self.is_luck))

    @property
    def decided(self) -> bool:
        """Whether the sign is to be believed."""
        size = abs(self.difference)
        return self.clear or bool(
            size > self.floor and (size > self.noise or self.passes_bootstrap)
        )


def simulation_bias(outcome: Outcome, design: Design) -> float:
    """Give how much MSE owes to predictive means that were simulated."""
    variance = np.nan_to_num(outcome.values.filled("simulation_variance"))
    return float(np.average(variance, weights=design.masses))


def gap(record: Record, cv: str, metric: str, model: str, reference: str) -> Gap:
    """Weigh the difference between two models."""
    if model == reference:
        return Gap()
    ranking, design = record.ranking(cv, metric), record.designs[cv]
    difference, se = ranking.difference(model, reference)
    paired, size = ranking.paired(model, reference), ranking.sample.size
    fold_se, repeat_sd = size / ranking.divisor * np.nan_to_num(paired.spread())
    is_blind = record.is_blind_to_confidence(metric)

    # What other shuffles and other draws would change.
    chance = repeat_sd / np.sqrt(design.n_repeats)
    if ranking.scale.is_log_density:
        mcse = np.hypot(ranking.outcomes[model].elpd_mcse, ranking.outcomes[reference].elpd_mcse)
        chance = np.hypot(chance, mcse / ranking.divisor)
    n_units = ranking.sample.n_independent
    if is_blind:
        n_telling = ranking.sample.n_telling(paired.pointwise[design.tested])
        n_units = np.nanmin([n_units, n_telling, _n_of_rarer_class(record, ranking)])
    n_units = max(n_units, 2)
    inflation = INFLATION + SMALL_SAMPLE_INFLATION / np.sqrt(n_units)
    spread = float(inflation * np.hypot(max(se, fold_se), chance))
    noise = max(STANDARD_ERRORS, stdtrit(n_units - 1, 1 - MAX_ERROR_RATE)) * np.hypot(se, chance)

    floor, interval_floor = _floors(record, cv, metric, (model, reference))
    loser, leader = sorted((model, reference), key=ranking.merit)
    at_chance = ranking.scale.chance
    is_artefact = at_chance is not None and ranking.merit(leader) <= ranking.sign * at_chance
    if is_blind and skill(record, cv, leader) < BEYOND_CHANCE:
        floor = max(floor, INSTABILITY * noise)
        is_artefact = is_artefact or skill(record, cv, loser) < -BEYOND_CHANCE
    members = record.settings.get("members", {}).get(loser, ())
    if (is_luck := len(members) > 1 and leader in members) or is_artefact:
        floor, interval_floor = np.maximum([floor, interval_floor], abs(difference))
    margin = float(np.hypot(stdtrit(n_units - 1, (1 + LEVEL) / 2) * spread, interval_floor))
    margin = max(margin, floor)

    passes = False
    # A scorer's influences are not the rows' own losses: two rows can give all of them a value.
    is_by_row = not (design.overlap or (is_blind and ranking.scale.is_pooled))
    if floor < abs(difference) <= noise and is_by_row and paired.scatter is None:
        values, counts = ranking.sample.units(paired.pointwise[design.tested] * np.sign(difference))
        if counts[values != 0].sum() >= MIN_BOOTSTRAPPED:
            passes = chance_below_zero(values, counts, chance * ranking.divisor) < BOOTSTRAP_LEVEL
    return Gap(difference, se, spread, margin, floor, float(noise), passes, is_artefact, is_luck)


def _floors(record: Record, cv: str, metric: str, models: tuple[str, str]) -> np.ndarray:
    """Give the gaps that are too small to trust, for the order and for the interval."""
    ranking, design = record.ranking(cv, metric), record.designs[cv]
    is_one_split = design.repeats is not None and design.n_repeats == 1
    gaps = np.array([SMALL_GAP, SMALL_GAP_OF_ONE_SPLIT if is_one_split else SMALL_GAP])
    scale, size = ranking.scale, ranking.sample.size
    if scale.is_log_density:
        return gaps / ranking.divisor
    loss = min(abs(scale.perfect - ranking.scores[model]) for model in models)
    mse = min(record.ranking(cv, "mse").scores[model] for model in models)
    if scale.is_signed:
        # A bias costs that much ELPD when its square is that share of the MSE.
        return np.sqrt(loss**2 + mse * np.expm1(2 * gaps / size)) - loss
    # Under normal errors, this change in MSE is worth that much ELPD.
    floors = loss * np.expm1(scale.power * gaps / size)
    if scale.follows_mse and mse > 0:
        first, second = (simulation_bias(ranking.outcomes[model], design) for model in models)
        floors += loss * scale.power / 2 * abs(first - second) / mse
    return np.maximum(floors, gaps / size) if scale.counts_rows else floors


def skill(record: Record, cv: str, model: str) -> float:
    """Give the correlation of a model's predictions with the response, in standard errors."""
    design = record.designs[cv]
    rows, prediction, masses = record.outcomes[model, cv].predicted(design)
    predicted, seen = (
        np.sqrt(masses)[:, None] * (values - np.average(values, axis=0, weights=masses))
        for values in (prediction, record.target[rows])
    )
    with np.errstate(all="ignore"):
        correlation = np.vdot(predicted, seen) / np.linalg.norm(predicted) / np.linalg.norm(seen)
    return float(np.nan_to_num(correlation) * np.sqrt(design.sample().n_independent))


def _n_of_rarer_class(record: Record, ranking: Ranking) -> float:
    """Count the groups that have the rarer of two classes, if a scorer may turn on them."""
    design = ranking.design
    if design.clusters is None or record.n_outputs > 1 or not ranking.scale.is_pooled:
        return np.inf
    groups, target = design.clusters[design.tested], record.target[design.tested, 0]
    return min(len(np.unique(groups[target == value])) for value in np.unique(target))


def differences_from(
    record: Record, cv: str | None, metric: str | None, reference: str | None, rope: float | None
) -> pd.DataFrame:
    """Read the arguments of `Result.differences`, and give its table."""
    if rope is not None and not (isinstance(rope, Real) and rope > 0):
        raise InputError(f"rope must be a positive number, not {rope!r}.")
    cv, metric = record.view(cv, metric)
    ranked = record.ranking(cv, metric).ranked
    if not ranked or reference not in (None, *ranked):
        raise InputError(
            f"Differences need a reference among the models that {metric!r} ranks under "
            f"{cv!r}: {ranked}."
        )
    return difference_table(record, cv, metric, ranked[0] if reference is None else reference, rope)


def difference_table(
    record: Record, cv: str, metric: str, reference: str, rope: float | None = None
) -> pd.DataFrame:
    """Give each comparable model's gap from a reference, best first."""
    ranking, rows = record.ranking(cv, metric), {}
    for model in ranking.ranked:
        found = gap(record, cv, metric, model, reference)
        size, n_unrepaired = found.difference, len(ranking.outcomes[model].marked("unrepaired"))
        with np.errstate(all="ignore"):
            z = size if np.isinf(size) else np.divide(size, found.se)
        rows[model] = {
            "diff": size,
            "se": found.se,
            "low": size - found.margin,
            "high": size + found.margin,
            "clear": found.clear,
            "decided": found.decided,
            "p_worse": ndtr(-ranking.sign * z),
            "diag_diff": "" if model == reference else _cautions(ranking, model, reference, found),
            "diag_elpd": f"{n_unrepaired} unrepaired" if n_unrepaired else "",
        }
        if rope is not None:
            rows[model] |= _against_rope(found, rope, ranking.sign)
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("model")


def _cautions(ranking: Ranking, model: str, reference: str, found: Gap) -> str:
    """Say why the normal approximation behind ``p_worse`` may fail, in the words of R's loo."""
    cautions = []
    if ranking.sample.n_independent < FEW_UNITS:
        cautions.append(f"N < {FEW_UNITS}")
    if abs(found.difference) < found.floor:
        cautions.append(f"|{ranking.metric}_diff| < {found.floor:.2g}")
    values, _ = ranking.sample.units(
        ranking.paired(model, reference).pointwise[ranking.design.tested]
    )
    # A tail cannot be fitted to a few distinct values.
    if np.isfinite(values).all() and len(np.unique(values)) >= MIN_BOOTSTRAPPED:
        with np.errstate(divide="ignore"):
            k = psis.smooth(np.log(np.abs(values - np.median(values)))[None])[1][0]
        if k > HEAVY_TAILED_K:
            cautions.append(f"khat_diff > {HEAVY_TAILED_K}")
    return ", ".join(cautions)


def _against_rope(found: Gap, rope: float, sign: int) -> dict[str, Any]:
    """Give the chance that a gap is too small to matter, and what to conclude."""
    size = abs(found.difference)
    with np.errstate(all="ignore"):
        inside = np.diff(ndtr(np.divide([-rope - size, rope - size], found.spread))).item()
    reading, inside = "too little data", 0.0 if np.isinf(size) else inside
    if inside >= SURE:
        reading = "equivalent"
    elif found.decided:
        reading = "better" if sign * found.difference > 0 else "worse"
    return {"p_equivalent": inside, "reading": reading}
