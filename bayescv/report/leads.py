"""What a report says first."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Lead:
    """A headline, the sentences behind it, and any warnings."""

    headline: str
    details: Sequence[str]
    cautions: Sequence[str] = ()
