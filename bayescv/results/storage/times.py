"""Times from their text. pandas reads back only some of the years and zones that it writes."""

import datetime
import re
from contextlib import suppress
from functools import cache
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
from dateutil import tz


def zone_name(zone: datetime.tzinfo) -> str:
    """Name a zone. A fixed offset loses any name of its own, which may be another zone's."""
    if isinstance(zone, datetime.timezone):
        zone = datetime.timezone(zone.utcoffset(None))
    return str(zone)


@cache
def read_zone(name: str) -> datetime.tzinfo | None:
    """Give the zone that prints so, or None if its name does not hold its rules."""
    if found := re.fullmatch(r"UTC([+-].+)?", name):
        return datetime.timezone(_read_offset(found[1] or "+00:00"))
    if found := re.fullmatch(r"tzoffset\((?:None|'(.*)'), (-?\d+)\)", name):
        return tz.tzoffset(found[1], int(found[2]))
    if found := re.fullmatch(r"pytz\.FixedOffset\((-?\d+)\)", name):
        return datetime.timezone(datetime.timedelta(minutes=int(found[1])))
    if name == "tzutc()":
        return tz.tzutc()
    if name in ("tzlocal()", "tzfile('/etc/localtime')"):
        return tz.tzlocal()
    # A zone that came from a file shows its path, which is that of the machine that saved it.
    path = re.search(r"'(.+)'", name)
    parts = re.split(r"[/\\]+", path[1] if path else name)
    for key in ("/".join(parts[start:]) for start in range(len(parts))):
        with suppress(KeyError, ValueError, OSError):
            zone = ZoneInfo(key)
            return (tz.gettz(key) or zone) if name.startswith("tzfile") else zone
    return None


def read_timestamp(text: str, zone: str | None = None) -> pd.Timestamp:
    """Give the same instant and clock time, in the named zone if that agrees with both."""
    clock, offset = _parts(r"(.+[T ][\d:.]+)(.*)", text)
    time = pd.Timestamp(np.datetime64(clock))
    if not offset:
        return time
    time = time.tz_localize(datetime.timezone(_read_offset(offset)))
    if zone is None or (rules := read_zone(zone)) is None:
        return time
    named = time.tz_convert(rules)
    return named if named.utcoffset() == time.utcoffset() else time


def read_period(start: str, frequency: str) -> pd.Period:
    """Give the period that begins at some time."""
    return pd.Period(read_timestamp(start), frequency)


def read_duration(text: str) -> pd.Timedelta:
    """Read a duration as pandas or the standard library prints it, however many days it has."""
    days, clock = _parts(r"(?:(-?\d+) days?,? \+?)?(.+)", text)
    rest = pd.Timedelta(clock)
    whole = pd.Timedelta(np.timedelta64(int(days or 0), "D"))
    return whole + (rest if "." in clock else rest.as_unit("s"))


def read_dtype(name: str) -> Any:
    """Give an index's type. Times in a zone that cannot be found keep their instants, in UTC."""
    if found := re.fullmatch(r"interval\[(datetime64.+), (\w+)\]", name):
        return pd.IntervalDtype(read_dtype(found[1]), found[2])
    if found := re.fullmatch(r"datetime64\[(\w+), (.+)\]", name):
        return pd.DatetimeTZDtype(found[1], read_zone(found[2]) or datetime.UTC)
    return pd.api.types.pandas_dtype(name)


def _read_offset(text: str) -> datetime.timedelta:
    size = pd.Timedelta(text[1:] if text.count(":") > 1 else f"{text[1:]}:00").to_pytimedelta()
    return -size if text.startswith("-") else size


def _parts(pattern: str, text: str) -> tuple[str, ...]:
    if (found := re.fullmatch(pattern, text)) is None:
        raise ValueError(f"{text!r} is not a time")
    return found.groups()
