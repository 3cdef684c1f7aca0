"""Put two tables of features end to end."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse


def stack_rows(first: Any, second: Any) -> Any:
    """Give the rows of both, as the same kind of table. Its rows are numbered afresh."""
    if isinstance(first, pd.DataFrame | pd.Series):
        return pd.concat([first, second], ignore_index=True)
    if sparse.issparse(first):
        return sparse.vstack([first, second], format="csr")
    if hasattr(first, "vstack"):
        return first.vstack(second)
    return np.concatenate([first, second])
