"""To be written."""

from typing import Any


def threshold_table(*arguments: Any) -> Any:
    """To be written."""
    raise NotImplementedError
