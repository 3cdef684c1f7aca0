"""Parameters as text, for labels."""

import re
from typing import Any

import numpy as np


def describe_value(value: Any) -> str:
    """Write a parameter's value briefly."""
    if isinstance(value, float | np.floating) and len(str(value)) > 10:
        return f"{value:.6g}"
    if isinstance(value, str):
        return " ".join(value.split())
    return getattr(value, "__name__", None) or without_addresses(" ".join(str(value).split()))


def without_addresses(text: str) -> str:
    """Name functions and objects, whose addresses would differ from run to run."""
    named = re.sub(r"<(?:function )?(?:[\w<>]+\.)*([\w<>]+?)(?: object)? at 0x\w+>", r"\1", text)
    return re.sub(r" at 0x[0-9A-Fa-f]+", "", named)


def describe_parameters(parameters: dict[str, Any]) -> str:
    """Write parameters as they appear in a candidate's label."""
    return ", ".join(f"{name}={describe_value(value)}" for name, value in parameters.items())
