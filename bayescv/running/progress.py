"""Progress bars, and early notice of long work."""

import sys
import warnings
from typing import Any

from tqdm import tqdm

from bayescv.errors import CostWarning

MANY_FITS = 2000
LONG_SECONDS = 2.0


def progress_bar(progress: bool | None, title: str, total: int, slow: bool) -> Any:
    """Open a bar with the time remaining: at once for slow work, else after a second."""
    if progress is None:
        progress = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    return tqdm(
        total=total,
        desc=title,
        disable=not progress,
        delay=0 if slow else 1,
        leave=False,
        smoothing=0.1,
        bar_format="{desc}: {n_fmt}/{total_fmt} |{bar:20}| {elapsed} spent, {remaining} left",
    )


def warn_of_cost(title: str, n_fits: int, seconds: float, cheaper: str) -> None:
    """State the size of a large job while there is still time to stop it."""
    if seconds >= LONG_SECONDS:
        duration = f"{seconds:.0f} seconds" if seconds < 120 else f"{seconds / 60:,.0f} minutes"
        message = f"{title} needs {n_fits:,} fits, about {duration}. {cheaper}"
        warnings.warn(message, CostWarning, stacklevel=2)
