"""Filling the holes of a table in a file, part by part, and saying what was done."""

import operator
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple, cast

import numpy as np
import polars as pl

from uelm._typing import Floats
from uelm.cells import Cells
from uelm.columns.limits import are_limits, stacked
from uelm.columns.names import resolve_column
from uelm.columns.table import as_table
from uelm.files.echo import Echo
from uelm.files.reading import Scan
from uelm.imputation.completion import plain_specimens
from uelm.imputation.delta import read_delta
from uelm.imputation.ensemble import DrawKey, or_best_guess
from uelm.imputation.imputer import Imputer
from uelm.imputation.intervals import central_range, n_draws_for
from uelm.logs.clock import Clock, Timeline
from uelm.logs.steps import count_absent, find_step, read_duration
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
from uelm.workflow.impute import Imputation, lacks_value
from uelm.workflow.requests import Filling

_DRAW_COLUMN = "draw"
_FLAG_PREFIX = "filled_"
_ENDS = "lower_", "upper_"  # the prefixes of an interval's columns


class _MaxGap(NamedTuple):
    """The longest gap in a log that is to be filled."""

    length: float
    in_seconds: bool  # or else in the log's steps


class _Intervals(NamedTuple):
    """The intervals that one group of parts is to get."""

    names: list[str]  # of the columns that get them
    coverage: float | None
    first_key: DrawKey

    @property
    def keys(self) -> list[DrawKey]:
        """Those of the draws that the intervals are taken from."""
        n_draws = n_draws_for(self.coverage) if self.coverage and self.names else 0
        return [self.first_key._replace(draw=draw) for draw in range(n_draws)]


@dataclass
class _Tally:
    """What the best guess or the first draw has met, added up over the parts."""

    n_holes: int = 0  # that are filled
    n_limits: int = 0
    n_in_long_gaps: int = 0
    # The columns that keep their holes, as an ordered set.
    unfilled: dict[str, None] = field(default_factory=dict)
    findings: dict[int, InputWarning] = field(default_factory=dict)  # the first for each column


def impute_file(job: Imputation, asked: Filling) -> Iterator[Echo]:
    """Yield the filled table in pieces: one best guess, or some numbered draws one below another.

    At the end, say what was filled and what was not.
    """
    table = job.source.table
    listener = job.source.listener
    max_gap = _read_max_gap(asked.max_gap, job.saved.model)
    delta = _read_delta_flags(asked.delta, job)
    parts = table.echoing_parts()
    incomplete = []
    if asked.flag or asked.coverage:
        incomplete = [name for name in table.used if name in job.source.overview.incomplete]
    flagged = incomplete if asked.flag else []
    bounded = [name for name in incomplete if asked.coverage and name in job.numbers]
    keys = [DrawKey(asked.seed, draw) for draw in range(asked.draws or 0)]
    with naming(table.name):
        if keys:
            _check_new_names(table, "draws", [_DRAW_COLUMN])
        _check_new_names(table, "flag", [_FLAG_PREFIX + name for name in flagged])
        _check_new_names(table, "interval", [end + name for name in bounded for end in _ENDS])

    # A group's parts are loaded together. One draw must be written whole before the next, so a
    # table of several groups is read once for each draw.
    groups = [parts] if job.source.ties_rows else [[part] for part in parts]
    passes = [[key] for key in keys] if len(groups) > 1 and keys else [keys]
    tally = _Tally()
    for pass_keys in passes:
        step = f"Draw {pass_keys[0].draw + 1}" if len(passes) > 1 else "Filling"
        first_row = 0
        for number, group in enumerate(listener.track(step, groups, len(groups))):
            frames, echoes = zip(*(part.load_with_echo() for part in group), strict=True)
            frame = stacked(frames)
            if frame.is_empty():
                continue
            echo = Echo.joined(echoes)
            group_keys = [key._replace(part=number) for key in pass_keys]
            intervals = _Intervals(bounded, asked.coverage, DrawKey(asked.seed, 0, number))
            with naming(table.name, partial(operator.add, first_row)):
                if job.saved.model.clock:
                    _note_absent_times(job, frame)
                for key, filled, ends in _fill(
                    job,
                    frame,
                    group_keys,
                    max_gap=max_gap,
                    delta=delta,
                    intervals=intervals,
                    tally=tally,
                ):
                    rows = _output_rows(echo, frame, filled, flagged, key)
                    yield replace(rows, values=rows.values.hstack(ends))
            first_row += frame.height

    warn_about(finding.within(table.name) for finding in tally.findings.values())
    listener.note(_summary(tally, max_gap))
    if tally.unfilled:
        reason = "ids, free text and empty columns stay as they are"
        InputWarning(f"missing values remain in {listed(list(tally.unfilled))}: {reason}").warn()


def _read_max_gap(text: str | None, imputer: Imputer) -> _MaxGap | None:
    """Parse the longest gap to fill: a number of steps, or a time such as 6h."""
    if text is None:
        return None
    if not imputer.clock:
        raise InputError("is for a time series", "fit the imputer with {time}", option="max_gap")
    return _MaxGap(*read_duration(text, "max_gap"))


def _read_delta_flags(texts: Sequence[str], job: Imputation) -> dict[int, pl.Expr]:
    """Parse each COLUMN=SHIFT, into the imputer's column and a number or a column of the file."""
    kinds = job.source.table.kinds
    delta = {}
    for text in texts:
        name, _, shift = text.rpartition("=")
        if not name:
            problem = f"takes COLUMN=SHIFT, such as score=2; got {quoted(text)}"
            raise InputError(problem, option="delta")
        j = job.names.index(resolve_column(name, filter(None, job.names), "delta"))
        try:
            delta[j] = pl.lit(float(shift))
        except ValueError:
            delta[j] = pl.col(resolve_column(shift, kinds, "delta"))
    return delta


def _check_new_names(table: Scan, option: str, names: Sequence[str]) -> None:
    """Refuse an option that would add a column under a name that the table has already."""
    for name in names:
        if name in table.kinds:
            raise InputError(f"adds a column {quoted(name)}", "rename the table's", option=option)


def _fill(
    job: Imputation,
    frame: pl.DataFrame,
    keys: Sequence[DrawKey],
    *,
    max_gap: _MaxGap | None,
    delta: dict[int, pl.Expr],
    intervals: _Intervals,
    tally: _Tally,
) -> Iterator[tuple[DrawKey | None, pl.DataFrame, list[pl.Series]]]:
    """Yield each key with the imputer's columns, completed and under the file's names.

    With no keys, yield `None` with the best guess. That or the first draw adds to the ``tally``.
    The third item has the ends of the ``intervals``, which only a best guess can get.
    """
    imputer = replace(job.saved.model, specimens=plain_specimens(job.saved.model.schema))
    X = job.arranged(frame)
    table = as_table(X)
    if max_gap:
        in_long_gap = imputer.long_gaps(table, max_gap.length, max_gap.in_seconds)
    else:
        in_long_gap = np.zeros(X.shape, bool)
    file_names = {str(j): name for j, name in enumerate(job.names) if name}

    if not keys or keys[0].draw == 0:
        used = frame[list(file_names.values())]
        n_in_long_gaps = int(in_long_gap.sum())
        tally.n_holes += sum(column.null_count() for column in used) - n_in_long_gaps
        tally.n_limits += sum(int(are_limits(column).sum()) for column in used)
        tally.n_in_long_gaps += n_in_long_gaps
        offered = job.learner.columns if job.learner else []
        for name in offered:
            if name not in used and frame[name].has_nulls():
                tally.unfilled[name] = None
        tally.findings = imputer.drift_warnings(table) | tally.findings

    shifts = None
    if delta:
        by_column = {j: frame.select(shift).to_series().to_numpy() for j, shift in delta.items()}
        shifts = read_delta(imputer.schema, table, by_column)
    cells = imputer.schema.read(table)
    # One call makes the best guess and the intervals' draws, since those are drawn around it.
    fills = imputer.filled(table, cells, [*or_best_guess(keys), *intervals.keys], shifts)
    completions = imputer.written(X, table, cells, fills, wanted=~in_long_gap)
    for key in or_best_guess(keys):
        filled = next(completions)[list(file_names)].rename(file_names).fill_nan(None)
        yield key, filled, _interval_ends(job, cells, filled, fills, intervals)


def _interval_ends(
    job: Imputation,
    cells: Cells,
    filled: pl.DataFrame,
    draws: Iterable[Floats],
    intervals: _Intervals,
) -> list[pl.Series]:
    """The columns of the intervals' ends. A seen cell's are its value."""
    if not (intervals.coverage and intervals.names):
        return []
    filled = filled[intervals.names]
    columns = [job.numbers[name] for name in intervals.names]
    holes = cells.missing[:, columns]
    draws = job.source.listener.track("Drawing", draws, len(intervals.keys))
    lows, highs = central_range((draw[:, columns][holes] for draw in draws), intervals.coverage)

    values = np.array([column.cast(pl.Float64) for column in filled]).T.reshape(holes.shape)
    lower, upper = np.array([values, values])
    lower[holes] = np.minimum(lows, values[holes])
    upper[holes] = np.maximum(highs, values[holes])
    return [
        pl.Series(prefix + name, ends[:, k]).fill_nan(None)
        for k, name in enumerate(filled.columns)
        for prefix, ends in zip(_ENDS, (lower, upper), strict=True)
    ]


def _note_absent_times(job: Imputation, frame: pl.DataFrame) -> None:
    """Tell the user of the steps that a regular log has no row for, since its totals lack them."""
    imputer = job.saved.model
    clock = cast(Clock, imputer.clock)
    timeline = Timeline.of(clock.stamps(imputer.schema, as_table(job.arranged(frame))))
    if timeline.starts.all():
        return
    column = imputer.schema.columns[clock.time]
    step = find_step(timeline, column)
    n_absent = count_absent(timeline, step)
    if n_absent:
        problem = f"{counted(n_absent, 'time')} absent from the table, and not filled"
        job.source.listener.note(Note(problem, f"to add those, pass {{every:{step.text(column)}}}"))


def _output_rows(
    echo: Echo,
    frame: pl.DataFrame,
    filled: pl.DataFrame,
    flagged: Sequence[str],
    key: DrawKey | None,
) -> Echo:
    """Put the fills into an echo, with a flag for each ``flagged`` column and the draw's number.

    ``frame`` holds the rows as they were read, and ``filled`` the imputer's columns of them.
    """
    after = frame.with_columns(filled)
    flags = []
    for name in flagged:
        was_filled = lacks_value(frame[name]) & ~lacks_value(after[name])
        flags.append(was_filled.alias(_FLAG_PREFIX + name))
    echo = echo.filled(frame, filled)
    values = echo.values.hstack(flags)
    if key:
        values = values.insert_column(0, pl.lit(key.draw + 1).alias(_DRAW_COLUMN))
    return replace(echo, values=values)


def _summary(tally: _Tally, max_gap: _MaxGap | None) -> Note:
    """Say how many cells were filled, and how many were left in long gaps."""
    text = f"filled {counted(tally.n_holes, 'missing value')}"
    if tally.n_limits:
        text += f" and {counted(tally.n_limits, 'censored cell')}"
    if max_gap:
        text += f", and left {tally.n_in_long_gaps:,} in longer gaps"
    return Note(text)
