"""Fill the holes of a table in a file, part by part."""

import operator
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import polars as pl

from uelm.columns.labels import are_limits
from uelm.columns.table import as_table
from uelm.columns.zones import DAY
from uelm.files.echo import Echo
from uelm.files.reading import Scan
from uelm.imputation.completion import plain_specimens
from uelm.imputation.ensemble import DrawKey, or_best_guess
from uelm.imputation.imputer import Imputer
from uelm.messages import (
    InputError,
    InputWarning,
    Note,
    counted,
    listed,
    naming,
    quoted,
    warn_about,
)
from uelm.workflow.imputer import Imputation, lacks_value
from uelm.workflow.requests import Filling

_DRAW, _FILLED = "draw", "filled_"
_SECONDS = {"s": 1, "min": 60, "h": 3600, "d": DAY, "w": 7 * DAY}


@dataclass
class _Tally:
    """What the first draw has met."""

    counts: Counter[str] = field(default_factory=Counter)
    unfilled: dict[str, None] = field(default_factory=dict)  # columns, in their order
    findings: dict[int, InputWarning] = field(default_factory=dict)


def impute_file(job: Imputation, asked: Filling) -> Iterator[Echo]:
    """One best guess, or some numbered draws. A large file is read once for each draw."""
    table, listener, tally = job.source.table, job.source.listener, _Tally()
    longest, parts = _read_gap(asked, job.saved.model), table.echoing_parts()
    flagged = [name for name in table.used if asked.flag and name in job.source.overview.holed]
    keys = [DrawKey(asked.seed, draw) for draw in range(asked.draws or 0)]
    with naming(table.name):
        _check_new_names(table, "draws", [_DRAW] * bool(keys))
        _check_new_names(table, "flag", [_FILLED + name for name in flagged])
    groups = [parts] if job.source.ties_rows else [[part] for part in parts]
    passes = [[key] for key in keys] if len(groups) > 1 and keys else [keys]
    for own in passes:
        first_row, step = 0, f"Draw {own[0].draw + 1}" if len(passes) > 1 else "Filling holes"
        for number, group in enumerate(listener.track(step, groups, len(groups))):
            frames, echoes = zip(*(part.load_with_echo() for part in group), strict=True)
            if (frame := pl.concat(frames)).is_empty():
                continue
            with naming(table.name, partial(operator.add, first_row)):
                part_keys = [key._replace(part=number) for key in own]
                for key, filled in _fill(job, frame, part_keys, longest, tally):
                    yield _echo(Echo.joined(echoes), frame, filled, flagged, key)
            first_row += frame.height
    warn_about(finding.within(table.name) for finding in tally.findings.values())
    limits = f" and {counted(tally.counts['limits'], 'censored cell')}" * bool(
        tally.counts["limits"]
    )
    left_empty = f", and left {tally.counts['long']:,} in longer gaps" * bool(longest)
    listener.note(Note(f"filled {counted(tally.counts['holes'], 'hole')}{limits}{left_empty}"))
    if tally.unfilled:
        kept = "ids, free text and empty columns stay as they are"
        InputWarning(f"holes remain in {listed(list(tally.unfilled))}: {kept}").warn()


def _fill(
    job: Imputation,
    frame: pl.DataFrame,
    keys: Sequence[DrawKey],
    longest: tuple[float, bool] | None,
    tally: _Tally,
) -> Iterator[tuple[DrawKey | None, pl.DataFrame]]:
    """The imputer's columns, completed and under the file's names."""
    imputer = replace(job.saved.model, specimens=plain_specimens(job.saved.model.schema))
    cells = as_table(X := job.arranged(frame))
    too_long = imputer.long_gaps(cells, *longest) if longest else np.zeros(X.shape, bool)
    names = {str(j): name for j, name in enumerate(job.names) if name}
    if not keys or not keys[0].draw:
        used = frame[list(names.values())]
        tally.counts["holes"] += sum(own.null_count() for own in used) - int(too_long.sum())
        tally.counts["limits"] += sum(int(are_limits(own).sum()) for own in used)
        tally.counts["long"] += int(too_long.sum())
        offered = job.learner.columns if job.learner else []
        tally.unfilled |= dict.fromkeys(
            n for n in offered if n not in used and frame[n].has_nulls()
        )
        tally.findings = imputer.drift_warnings(cells) | tally.findings
    for key, filled in zip(
        or_best_guess(keys), imputer.complete(X, cells, keys, ~too_long), strict=True
    ):
        yield key, filled[list(names)].rename(names)


def _echo(
    echo: Echo,
    frame: pl.DataFrame,
    filled: pl.DataFrame,
    flagged: Sequence[str],
    key: DrawKey | None,
) -> Echo:
    after = frame.with_columns(filled)
    flags = [(lacks_value(frame[n]) & ~lacks_value(after[n])).alias(_FILLED + n) for n in flagged]
    echo = echo.filled(frame, filled)
    values = echo.values.hstack(flags)
    if key:
        values = values.insert_column(0, pl.lit(key.draw + 1).alias(_DRAW))
    return replace(echo, values=values)


def _check_new_names(table: Scan, option: str, names: Sequence[str]) -> None:
    if taken := [name for name in names if name in table.kinds]:
        raise InputError(f"adds a column {quoted(taken[0])}", "rename the table's", option=option)


def _read_gap(asked: Filling, imputer: Imputer) -> tuple[float, bool] | None:
    """The longest gap to fill, and whether that is in seconds."""
    if asked.max_gap is None:
        return None
    if not imputer.clock:
        raise InputError("is for a log", "pass {time} too", option="max_gap")
    if not (
        found := re.fullmatch(rf"\s*([0-9]*\.?[0-9]+)\s*({'|'.join(_SECONDS)})?\s*", asked.max_gap)
    ):
        problem = f"takes a number of steps, or a time in {', '.join(_SECONDS)}, such as 6h"
        raise InputError(f"{problem}; got {quoted(asked.max_gap)}", option="max_gap")
    return float(found[1]) * _SECONDS.get(found[2], 1), bool(found[2])
