"""A record as one netCDF file. Nothing is pickled, and every released format keeps opening."""

from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from bayescv.errors import InputError
from bayescv.files import replacing
from bayescv.results.record import Record
from bayescv.results.storage import format1, format2, format3

FORMAT = "bayescv result"
READERS = {1: format1.decode, 2: format2.decode, 3: format3.decode}
FORMAT_VERSION = max(READERS)


def write(record: Record, path: Path) -> Path:
    """Write a record, whole or not at all."""
    path = path.expanduser()
    dataset = format3.encode(record).assign_attrs(format=FORMAT, format_version=FORMAT_VERSION)
    checked = {"zlib": True, "complevel": 1, "fletcher32": True, "_FillValue": None}
    encoding = {
        name: checked | ({"dtype": "S1"} if values.dtype.kind == "S" else {})
        for name, values in dataset.data_vars.items()
        if values.size
    }
    with replacing(path) as scratch:
        dataset.to_netcdf(scratch, engine="h5netcdf", encoding=encoding)
    return path


def read(path: Path) -> Record:
    """Read a record, refusing a file that is damaged, foreign or from a later release."""
    with path.expanduser().open("rb") as file:
        try:
            # The JSON has the labels exactly, and xarray cannot decode early or late dates.
            with xr.open_dataset(
                file,
                engine="h5netcdf",
                decode_times=False,
                concat_characters=False,
                phony_dims="sort",
            ) as stored:
                decode = READERS[_version(stored.attrs, path)]
                variables = {
                    str(name): _as_text(values.values) for name, values in stored.data_vars.items()
                }
            return decode(variables)
        except InputError:
            raise
        except (OSError, ValueError, KeyError, TypeError, RuntimeError) as error:
            raise InputError(
                f"{path} is truncated, damaged or not a bayescv result ({error}). "
                "Save the result again with result.save."
            ) from error


def _as_text(stored: np.ndarray) -> np.ndarray:
    """Join any characters into texts, decoding each of the few distinct ones once."""
    if stored.dtype.kind != "S":
        return stored
    joined = np.ascontiguousarray(stored).view(f"S{stored.shape[-1]}")[..., 0]
    texts, is_left = np.empty(joined.shape, dtype=object), np.ones(joined.shape, dtype=bool)
    while is_left.any():
        word = joined.flat[is_left.argmax()]
        is_same = joined == word
        texts[is_same], is_left = word.decode(), is_left & ~is_same
    return texts


def _version(attrs: dict[Any, Any], path: Path) -> int:
    if str(attrs.get("format")) != FORMAT:
        raise InputError(
            f"{path} is not a bayescv result. Only files from result.save can be loaded."
        )
    if attrs["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {attrs['format_version']}, from a newer bayescv; this one "
            f"reads up to version {FORMAT_VERSION}. Upgrade bayescv."
        )
    return int(attrs["format_version"])
