"""Time zones. Calendar features follow one clock: that of the zone in which a model was trained."""

import datetime as dt
import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from uelm._typing import Floats
from uelm.columns.spellings import ZONED
from uelm.messages import InputError, quoted

DAY = 86_400.0
YEAR = 365.2425 * DAY
_START = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)
_REACH = (-719_160 * DAY, 2_932_895 * DAY)  # a little less than `datetime` can hold


def zone_name(zone: dt.tzinfo | None) -> str:
    """Empty for none. A bare offset does not say when its clocks change, so it counts as UTC."""
    return (getattr(zone, "key", None) or getattr(zone, "zone", None) or "UTC") if zone else ""


def zone_of_cells(column: NDArray[Any]) -> dt.tzinfo | None:
    """The zone of a column of Python objects, to judge by its first date."""
    cells = column if column.dtype == object else ()
    first = next((cell for cell in cells if cell is not None), None)
    if isinstance(first, str):
        return dt.UTC if re.search(ZONED, first) else None
    return getattr(first, "tzinfo", None)


def mixed_zones_error(cell: str, row: int, *, has_zone: bool) -> InputError:
    """For a time that is unlike the rest of its column. No one clock reads both rightly."""
    problem = f"{quoted(cell)} has {'a' if has_zone else 'no'} time zone, unlike other times"
    return InputError(problem + " in its column", "give every time a zone, or none", row=row)


def check_zones(column: NDArray[Any]) -> None:
    """Refuse a column of objects in which only some times have a zone. A bare day needs none."""
    zoned = {row: _has_zone(cell) for row, cell in enumerate(column) if _has_time(cell)}
    is_usual = sum(zoned.values()) > len(zoned) / 2
    for row, has_zone in zoned.items():
        if has_zone != is_usual:
            raise mixed_zones_error(str(column[row]), row, has_zone=has_zone)


def _has_time(cell: object) -> bool:
    return ":" in cell if isinstance(cell, str) else isinstance(cell, dt.datetime | np.datetime64)


def _has_zone(cell: object) -> bool:
    if isinstance(cell, str):
        return re.search(ZONED, cell.strip()) is not None
    return getattr(cell, "tzinfo", None) is not None


def on_clock(instants: Floats, zone: dt.tzinfo) -> Floats:
    """Seconds since 1970 in UTC, as the seconds that a clock in this zone shows."""

    def offsets(seconds: Floats) -> NDArray[Any]:
        moments = (_START + dt.timedelta(seconds=own) for own in np.clip(seconds, *_REACH))
        return np.array([moment.astimezone(zone).utcoffset() for moment in moments], "m8[s]")

    known = np.nan_to_num(instants)
    days, which = np.unique(known // DAY, return_inverse=True)
    shifts, later = offsets(days * DAY)[which], offsets((days + 1) * DAY)[which]
    shifts[shifts != later] = offsets(known[shifts != later])
    return np.asarray(instants + shifts.astype(float))
