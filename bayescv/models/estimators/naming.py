"""Parameters as text, for labels."""

from typing import Any

import numpy as np


def describe_value(value: Any) -> str:
    """Write a parameter's value briefly."""
    if isinstance(value, float | np.floating) and len(str(value)) > 10:
        return f"{value:.6g}"
    return getattr(value, "__name__", None) or " ".join(str(value).split())


def describe_parameters(parameters: dict[str, Any]) -> str:
    """Write parameters as they appear in a candidate's label."""
    return ", ".join(f"{name}={describe_value(value)}" for name, value in parameters.items())
