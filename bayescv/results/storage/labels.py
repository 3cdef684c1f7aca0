"""Row labels as JSON that gives them back exactly."""

import datetime
from decimal import Decimal
from typing import Any
from uuid import UUID

import numpy as np
import pandas as pd

from bayescv.results.storage import times


def _interval(left: Any, right: Any, closed: Any) -> pd.Interval:
    # Ends whose zone cannot be found come back at their own offsets, which may differ.
    is_zoned = isinstance(left, pd.Timestamp) and left.tz is not None
    return pd.Interval(left, right.tz_convert(left.tz) if is_zoned else right, closed)


# Labels that their text gives back, each with its reader. A subclass comes before its base.
FROM_TEXT: dict[type, Any] = {
    pd.Timedelta: times.read_duration,
    datetime.timedelta: times.read_duration,
    datetime.date: datetime.date.fromisoformat,
    datetime.time: datetime.time.fromisoformat,
    Decimal: Decimal,
    UUID: UUID,
}
READERS: dict[str, Any] = {kind.__name__: reader for kind, reader in FROM_TEXT.items()} | {
    "tuple": lambda *parts: parts,
    "bytes": bytes.fromhex,
    "Interval": _interval,
    "Period": times.read_period,
    "Timestamp": times.read_timestamp,
    "NaT": lambda: pd.NaT,
    "NA": lambda: pd.NA,
}


def encode_label(label: Any) -> Any:
    """Keep numbers and text, and write others as their kind and parts; as text if unknown."""
    match label:
        case np.datetime64():
            return encode_label(pd.Timestamp(label))
        case np.timedelta64():
            return encode_label(pd.Timedelta(label))
        case np.integer() | np.floating() | np.bool_():
            return label.item()
        case None | str() | int() | float():
            return label
        case _ if label is pd.NaT or label is pd.NA:
            return ["NaT" if label is pd.NaT else "NA"]
        case tuple():
            return ["tuple", *map(encode_label, label)]
        case bytes():
            return ["bytes", label.hex()]
        case pd.Interval():
            return ["Interval", encode_label(label.left), encode_label(label.right), label.closed]
        case pd.Period():
            return ["Period", str(label.start_time), label.freqstr]
        case datetime.datetime():
            return ["Timestamp", label.isoformat(), label.tzinfo and times.zone_name(label.tzinfo)]
    kinds = (kind.__name__ for kind in FROM_TEXT if isinstance(label, kind))
    return next(([kind, str(label)] for kind in kinds), str(label))


def decode_label(stored: Any) -> Any:
    """Undo `encode_label`."""
    return READERS[stored[0]](*map(decode_label, stored[1:])) if type(stored) is list else stored


def encode_index(labels: pd.Index) -> dict[str, Any]:
    """Write an index with its type."""
    if isinstance(labels, pd.RangeIndex):
        return {"range": [labels.start, labels.stop, labels.step]}
    if isinstance(labels, pd.DatetimeIndex) and labels.tz is not None:
        dtype = f"datetime64[{labels.unit}, {times.zone_name(labels.tz)}]"
        return {"dtype": dtype, "values": labels.asi8.tolist()}
    if isinstance(labels, pd.DatetimeIndex | pd.PeriodIndex | pd.TimedeltaIndex):
        return {"dtype": str(labels.dtype), "values": labels.asi8.tolist()}
    return {"dtype": str(labels.dtype), "values": [encode_label(one) for one in labels.tolist()]}


def decode_index(stored: dict[str, Any]) -> pd.Index:
    """Undo `encode_index`."""
    if "range" in stored:
        return pd.RangeIndex(*stored["range"])
    dtype = times.read_dtype(stored["dtype"]) if "dtype" in stored else None
    if isinstance(dtype, pd.PeriodDtype):
        return pd.PeriodIndex.from_ordinals(stored["values"], freq=dtype.freq)
    return pd.Index(list(map(decode_label, stored["values"])), dtype=dtype, tupleize_cols=False)
