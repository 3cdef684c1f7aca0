"""To be written."""

from typing import Any


def influence_of(*arguments: Any) -> Any:
    """To be written."""
    raise NotImplementedError
