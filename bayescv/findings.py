"""Findings: what a reader should know before acting on a result."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from bayescv.errors import BayesCVWarning, ConvergenceWarning, ParetoKWarning, WAICWarning

# Every code, with the warning it is raised as.
CODES: dict[str, type[BayesCVWarning] | None] = {
    "high_pareto_k": ParetoKWarning,
    "unrepaired": ParetoKWarning,
    "unaudited": ParetoKWarning,
    "noisy_refit": BayesCVWarning,
    "waic_unreliable": WAICWarning,
    "poor_fit": ConvergenceWarning,
    "zero_density": BayesCVWarning,
    "mixed_measures": BayesCVWarning,
    "lagged_response": BayesCVWarning,
    "time_order": BayesCVWarning,
    "one_step_ahead": BayesCVWarning,
    "dominant_output": BayesCVWarning,
    "ranks_by_fold": None,
    "no_score": None,
    "unseen_level": None,
    "noisy_rows": None,
    "audit": None,
    "misspecified": None,
    "flexible": None,
    "retried_fit": None,
    "laplace": None,
    "moves_failed": None,
    "not_computed": None,
    "no_density": None,
    "no_mean": None,
    "labels_only": None,
    "simulated_mean": None,
    "classes_as_numbers": None,
    "unknown_measure": None,
    "unchecked_density": None,
    "missing_response": None,
    "zero_weight": None,
    "shared_rows": None,
    "potential_as_prior": None,
    "untested_rows": None,
    "small_sample": None,
    "selection_bias": None,
    "miscalibrated": None,
    "no_skill": None,
    "grid_edge": None,
    "monte_carlo_error": None,
}


@dataclass(frozen=True)
class Finding:
    """One thing to be careful about.

    Attributes
    ----------
    code : str
        The kind of finding, which `explain` describes.
    model : str or None
        The model concerned, or None for the comparison as a whole.
    message : str
        The cause and the remedy.
    rows : tuple
        Labels of the rows concerned.
    cv : str or None
        The scheme concerned, if only one is.
    """

    code: str
    model: str | None
    message: str
    rows: tuple[Any, ...] = ()
    cv: str | None = None

    @property
    def serious(self) -> bool:
        """Whether the finding is also raised as a warning."""
        return CODES[self.code] is not None

    @property
    def subject(self) -> str:
        """The model and scheme concerned, as text."""
        return " under ".join(part for part in (self.model, self.cv) if part is not None)

    def __str__(self) -> str:
        subject = f"{self.subject}: " if self.subject else ""
        return f"[{self.code}] {subject}{self.message}"


def label_text(label: Any) -> str:
    """Write a label. A date needs no time of day."""
    return str(label).removesuffix(" 00:00:00") if isinstance(label, datetime) else str(label)


def listing(items: Sequence[Any], most: int = 8) -> str:
    """Name the first few items and count the rest."""
    named = ", ".join(label_text(item) for item in items[:most])
    return named if len(items) <= most else f"{named} and {len(items) - most:,} more"


def counted(count: float, noun: str) -> str:
    """Write a count with its noun, in the plural where needed."""
    return f"{count:,.0f} {noun}{'' if count == 1 else 's'}"


def merged(findings: Sequence[Finding]) -> list[Finding]:
    """Join findings that say the same of several models or schemes, serious ones first."""
    alike: dict[tuple[str, str], list[Finding]] = {}
    for finding in sorted(findings, key=lambda finding: not finding.serious):
        alike.setdefault((finding.code, finding.message), []).append(finding)

    def names(values: list[str | None]) -> str | None:
        return listing([name for name in dict.fromkeys(values) if name is not None], 4) or None

    return [
        replace(same[0], model=names([f.model for f in same]), cv=names([f.cv for f in same]))
        for same in alike.values()
    ]


def warn_of(findings: Sequence[Finding], stacklevel: int) -> None:
    """Raise one warning for each serious code, so that a large family does not flood the log."""
    for code, category in CODES.items():
        lines = [str(finding) for finding in merged([f for f in findings if f.code == code])]
        if category is not None and lines:
            if len(lines) > 5:
                lines[5:] = [f"{len(lines) - 5} more are in result.findings."]
            glossary = f"For more, call bayescv.explain({code!r})."
            warnings.warn("\n".join([*lines, glossary]), category, stacklevel)
