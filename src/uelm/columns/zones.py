"""Time zones: finding a column's zone, refusing a mix, and converting to a zone's local time.

Calendar features follow one clock: that of the zone in which a model was trained.
"""

import datetime as dt
import re
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from uelm._typing import Floats
from uelm.columns.spellings import ZONED
from uelm.messages import InputError, quoted

DAY = 86_400.0  # seconds
YEAR = 365.2425 * DAY
_EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)
# Seconds since 1970, a little within the range that `datetime` can hold.
_EARLIEST = -719_160 * DAY
_LATEST = 2_932_895 * DAY


def zone_name(zone: dt.tzinfo | None) -> str:
    """The name of a zone from zoneinfo or pytz, such as Europe/Paris, or "" for no zone.

    A bare offset does not say when its clocks change, so it counts as UTC.
    """
    if not zone:
        return ""
    return getattr(zone, "key", None) or getattr(zone, "zone", None) or "UTC"


def is_zone_name(name: str) -> bool:
    """Whether zoneinfo knows a zone by this name."""
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        return False
    return True


def zone_of_cells(column: NDArray[Any]) -> dt.tzinfo | None:
    """The zone of a column of Python objects, to judge by its first date."""
    if column.dtype != object:
        return None
    first = next((cell for cell in column if cell is not None), None)
    if isinstance(first, str):
        return dt.UTC if re.search(ZONED, first) else None
    return getattr(first, "tzinfo", None)


def mixed_zones_error(cell: str, row: int, *, has_zone: bool) -> InputError:
    """The error for a time that has a zone where the rest of its column has none, or the reverse.

    No one clock reads both rightly.
    """
    problem = f"{quoted(cell)} has {'a' if has_zone else 'no'} time zone, unlike other times"
    return InputError(problem + " in its column", "give every time a zone, or none", row=row)


def check_zones(column: NDArray[Any]) -> None:
    """Refuse a column of objects in which only some times have a zone. A bare day needs none."""
    zoned = {row: _has_zone(cell) for row, cell in enumerate(column) if _has_time(cell)}
    most_have_zones = sum(zoned.values()) > len(zoned) / 2
    for row, has_zone in zoned.items():
        if has_zone != most_have_zones:
            raise mixed_zones_error(str(column[row]), row, has_zone=has_zone)


def on_clock(instants: Floats, zone: dt.tzinfo) -> Floats:
    """Convert seconds since 1970 in UTC to the seconds that a clock in this zone shows.

    Looking up an offset is slow, so it is done for the two ends of each distinct day. Only on a day
    when the clocks change is it done for each instant. A NaN stays a NaN.
    """
    seconds = np.nan_to_num(instants)
    days, day_of_row = np.unique(seconds // DAY, return_inverse=True)
    offsets = _utc_offsets(days * DAY, zone)[day_of_row]
    offsets_next_day = _utc_offsets((days + 1) * DAY, zone)[day_of_row]
    clocks_change = offsets != offsets_next_day
    offsets[clocks_change] = _utc_offsets(seconds[clocks_change], zone)
    return np.asarray(instants + offsets.astype(float))


def from_clock(seconds: Floats, zone: dt.tzinfo) -> Floats:
    """Convert the seconds that a clock in this zone shows to UTC: the inverse of `on_clock`.

    The offset is taken off twice, the second time as it is at the first guess, since the two differ
    near a change of the clocks.
    """
    guess = 2 * seconds - on_clock(seconds, zone)
    return guess + seconds - on_clock(guess, zone)


def _utc_offsets(instants: Floats, zone: dt.tzinfo) -> NDArray[np.timedelta64]:
    """How far the zone's clock is ahead of UTC at each instant, in seconds."""
    in_range = np.clip(instants, _EARLIEST, _LATEST)
    timestamps = (_EPOCH + dt.timedelta(seconds=seconds) for seconds in in_range)
    return np.array([timestamp.astimezone(zone).utcoffset() for timestamp in timestamps], "m8[s]")


def _has_time(cell: object) -> bool:
    return ":" in cell if isinstance(cell, str) else isinstance(cell, dt.datetime | np.datetime64)


def _has_zone(cell: object) -> bool:
    if isinstance(cell, str):
        return re.search(ZONED, cell.strip()) is not None
    return getattr(cell, "tzinfo", None) is not None
