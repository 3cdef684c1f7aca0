"""Seeds that depend on what is fitted, never on the order or the worker that fits it."""

import hashlib

import numpy as np


def derive_seed(seed: int, *keys: np.ndarray | str) -> int:
    """Give a 32-bit seed for one purpose within a run."""
    digest = hashlib.sha256(str(int(seed)).encode())
    for key in keys:
        digest.update(key.encode() if isinstance(key, str) else np.ascontiguousarray(key).data)
    return int.from_bytes(digest.digest()[:4], "little")
