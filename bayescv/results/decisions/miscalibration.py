"""Whether a model's held-out distributions match what happened."""

import numpy as np
from scipy.special import stdtrit

from bayescv.results.decisions.evidence import SMALL_GAP
from bayescv.results.labelled import randomised_pit
from bayescv.results.record import Record
from bayescv.stats.uncertainty.differences import Sample
from bayescv.stats.uncertainty.uniformity import Uniformity, even_quantiles, uniformity_test

LEVEL = 0.01
# With many rows, every model fails a test. These faults are too small to report: in the share of
# PIT values below some point, and in the share of the Brier score that a correction would save.
SMALL_EXCESS, SMALL_SAVING = 0.02, 0.005
N_BINS = 100


def uniformity_of(sample: Sample, pit: np.ndarray) -> Uniformity:
    """Test PIT values, as so many independent and unweighted ones as they are worth."""
    if sample.weights is None and sample.clusters is None:
        return uniformity_test(pit)
    masses = sample.masses
    # A heavy row spans several quantiles, so Kish's size would give too many false alarms.
    size = masses.sum() / np.sqrt(np.average(masses**2, weights=masses))
    if sample.clusters is not None:
        # Rows of one group may be off centre together, or too far out together.
        alone = Sample(sample.trials, weights=sample.weights)
        signs = pit, abs(pit - 0.5)
        with np.errstate(all="ignore"):
            ratios = [np.divide(sample.total_se(one), alone.total_se(one)) for one in signs]
        size = max(size / np.nanmax([1, *ratios]) ** 2, min(size, sample.n_independent))
    return uniformity_test(even_quantiles(pit, masses, max(2, round(size))))


def fault_of_intervals(record: Record, model: str, cv: str) -> str | None:
    """Say what is wrong with a model's predictive distributions of numbers, if anything."""
    design, outcome = record.designs[cv], record.outcomes[model, cv]
    if outcome.values.pit_high is None:
        return None
    pit, sample = randomised_pit(record, outcome)[design.tested], design.sample()
    if np.isnan(pit).any():
        return None
    bins = np.minimum(pit * N_BINS, N_BINS - 1).astype(int)
    below = np.cumsum(np.bincount(bins, sample.masses, N_BINS)) / sample.size
    if np.abs(below - np.linspace(0, 1, N_BINS + 1)[1:]).max() < SMALL_EXCESS:
        return None
    if not uniformity_of(sample, pit).p_value < LEVEL:
        return None
    half, most = (np.average(abs(pit - 0.5) <= c / 2, weights=sample.masses) for c in (0.5, 0.9))
    return (
        f"Its held-out distributions do not fit: their 50% and 90% intervals hold {half:.0%} and "
        f"{most:.0%} of the responses. See result.plot.calibration(), and try another likelihood "
        "or a transform of y."
    )


def fault_of_probabilities(record: Record, model: str, cv: str) -> str | None:
    """Say whether a shift or a stretch would improve a classifier's probabilities beyond chance."""
    design, values = record.designs[cv], record.outcomes[model, cv].values
    if values.prediction is None or values.elpd is None or values.filled("is_label").any():
        return None
    sample, chances = design.sample(), values.prediction[design.tested]
    if sample.n_independent < 2 or np.isnan(chances).any():
        return None
    errors, masses = record.target[design.tested] - chances, sample.masses
    centred, biases = chances - masses @ chances / sample.size, masses @ errors / sample.size
    brier, spread = (masses @ np.einsum("ij,ij->i", one, one) for one in (errors, centred))
    along = np.einsum("ij,ij->i", errors, centred)
    # A stretch below -1 would reverse the order, which only an artefact of holding out rewards.
    stretch = max(-1.0, masses @ along / spread) if spread > 0 else 0.0
    worst = int(np.abs(biases).argmax())
    assert record.classes is not None
    side = "low" if biases[worst] > 0 else "high"
    faults = {
        f"of class {record.classes[worst]!r} are too {side} on average": (
            sample.size * biases @ biases,
            errors[:, worst],
            record.n_outputs,
        ),
        "are too timid" if stretch > 0 else "are too confident": (
            2 * stretch * (masses @ along) - stretch**2 * spread,
            along,
            1,
        ),
    }
    for fault, (saving, terms, n_tests) in faults.items():
        if saving <= SMALL_SAVING * brier:
            continue
        noise = sum(sample.total_se(column) ** 2 for column in errors.T) / sample.size
        limit = stdtrit(sample.n_independent - 1, 1 - LEVEL / 4 / n_tests) * sample.total_se(terms)
        if saving > 2 * SMALL_GAP * noise and abs(sample.total(terms)) > limit:
            return (
                f"Its held-out probabilities {fault}. See result.plot.calibration(). "
                "CalibratedClassifierCV can mend a classifier's."
            )
    return None
