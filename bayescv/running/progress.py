"""Progress bars."""

import sys
from typing import Any

from tqdm import tqdm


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
