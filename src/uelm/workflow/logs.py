"""What `fit` and `impute` share about logs: their series, and the signs that a table is one."""

import re
from dataclasses import replace

import numpy as np
import polars as pl

from uelm._typing import Floats
from uelm.files.options import ReadOptions
from uelm.files.reading import numbers_of
from uelm.messages import Note, quoted
from uelm.workflow.requests import Listener

_TIME_NAME = re.compile(r"(?i)time|date|^t$|step|cycle|tick|second|minute|hour|day|week|month|year")
_FEWEST_ROWS, _MOST_ROWS = 30, 5000
_MOSTLY_RISING = 0.8  # of the steps; the others start a new series
_LEAST_LIKENESS = 0.4  # of neighbouring rows in the typical column, where strangers have none


def with_series(reading: ReadOptions, series: str | None) -> ReadOptions:
    """A series' names are labels, however much they look like numbers or ids."""
    return replace(reading, categorical=(*reading.categorical, series)) if series else reading


def note_if_log(sample: pl.DataFrame, listener: Listener, remedy: str) -> None:
    if time := _likely_time(sample):
        listener.note(Note(f"the table looks like a log in the order of {quoted(time)}", remedy))


def _likely_time(sample: pl.DataFrame) -> str | None:
    """A column in whose order the rows are much like their neighbours."""
    numbers = numbers_of(sample := sample[:_MOST_ROWS])
    dates = [own.name for own in sample if own.dtype in (pl.Date, pl.Datetime, pl.Time)]
    for name in *dates, *filter(_TIME_NAME.search, numbers):
        times = sample[name].to_physical().cast(pl.Float64).to_numpy()
        if len(np.unique(times)) < _FEWEST_ROWS:
            continue
        orders = [np.argsort(times, kind="stable")] * (name in dates)
        orders += [np.arange(len(times))] * int(np.mean(np.diff(times) >= 0) > _MOSTLY_RISING)
        others = [own for other, own in numbers.items() if other != name]
        for order in orders if others else ():
            if np.median([_likeness(own[order]) for own in others]) > _LEAST_LIKENESS:
                return name
    return None


def _likeness(column: Floats) -> float:
    """One less the distance between neighbours over that between strangers."""
    seen = column[~np.isnan(column)]
    strangers = np.abs(np.diff(np.random.default_rng(0).permutation(seen))).sum()
    return float(1 - np.abs(np.diff(seen)).sum() / strangers) if strangers else 0.0
