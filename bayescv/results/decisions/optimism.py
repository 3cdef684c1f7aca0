"""To be written."""

from typing import Any


def optimism_of(*arguments: Any) -> Any:
    """To be written."""
    raise NotImplementedError
