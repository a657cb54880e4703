"""The record of what is known of some rows: their values, their limits and, in a log, their past.

A cell is *seen*, *censored* or *missing*. A censored cell, such as ``<0.5``, has a limit and no
value. So code that needs only numbers takes ``cells.values``, in which both other kinds are NaN.

>>> cells = Cells.of(np.array([0.5, np.nan, 2.0]), np.array([SIGN_CODES["<"], 0, 0]))
>>> cells.values.tolist(), cells.at_limits().tolist()
([nan, nan, 2.0], [0.5, nan, 2.0])
>>> cells.censored.tolist(), cells.missing.tolist()
([True, False, False], [False, True, False])
>>> cells.rescaled(lambda values: 10 * values).limit_texts()
['<5']
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from uelm._shapes import Shape, Sizes, require
from uelm._typing import Floats, Ints, Mask

SIGN = "(?:[<>]=?|[≤≥])"  # a pattern for the sign of a limit
# A sign's code is negative if the value lies below the limit, and even if it cannot equal it.
_SIGNS = {-2: "<", -1: "<=", 1: ">=", 2: ">"}
SIGN_CODES = {sign: code for code, sign in _SIGNS.items()} | {"≤": -1, "≥": 1}
_STRICT_MARGIN = 1e-10  # of a limit's size, by which a value keeps clear of a strict one


def limit_text(limit: float, sign: int) -> str:
    """Write a limit with the sign that has this code, as in "<0.5"."""
    return _SIGNS[sign] + repr(float(limit)).removesuffix(".0")


@dataclass(frozen=True)
class Limits:
    """The limits of the censored cells. Both arrays have the shape of the cells."""

    values: Annotated[Floats, Shape("limit_rows", "limit_columns")]  # NaN for any other cell
    signs: Annotated[NDArray[Any], Shape("limit_rows", "limit_columns")]  # codes, and else 0

    def only(self, kept: Mask) -> "Limits":
        """The limits of the kept cells alone."""
        return Limits(np.where(kept, self.values, np.nan), self.signs * kept)

    def validate(self, sizes: Sizes) -> None:
        has_sign = np.isin(self.signs, list(_SIGNS))
        require(np.where(np.isfinite(self.values), has_sign, self.signs == 0).all(), "a limit")


class Correction(NamedTuple):
    """What a log's labels tell of a model's error. Each array has the shape (n, outputs).

    An output gains ``shift + gain · output``, and its standard deviation is stretched.
    """

    shift: Floats
    gain: Floats
    stretch: Floats

    def where(self, rows: Ints | Mask | slice) -> "Correction":
        return Correction(self.shift[rows], self.gain[rows], self.stretch[rows])

    @classmethod
    def concatenate(cls, pieces: Sequence["Correction"]) -> "Correction":
        return cls(*map(np.concatenate, zip(*pieces, strict=True)))


@dataclass(frozen=True)
class Past:
    """What the earlier rows of a log add to each of n rows."""

    # A noisy reading of each hole among the log's channels, of shape (n, channels), and the
    # standard deviation of its noise. Both are 0 where there is no reading.
    readings: Floats
    deviations: Floats
    unknown: Floats  # (n, channels): from 0 for a seen cell, to 1 deep in a blackout of all of them
    history: Floats  # (n, inputs): running averages and delayed values
    sources: Ints  # (inputs,): the column behind each input of the history
    correction: Correction | None = None  # None for the rows that a model is fitted to

    def where(self, rows: Ints | Mask | slice) -> "Past":
        return Past(
            readings=self.readings[rows],
            deviations=self.deviations[rows],
            unknown=self.unknown[rows],
            history=self.history[rows],
            sources=self.sources,
            correction=self.correction.where(rows) if self.correction else None,
        )

    @classmethod
    def concatenate(cls, pieces: Sequence["Past"]) -> "Past":
        corrections = [piece.correction for piece in pieces if piece.correction]
        return cls(
            readings=np.concatenate([piece.readings for piece in pieces]),
            deviations=np.concatenate([piece.deviations for piece in pieces]),
            unknown=np.concatenate([piece.unknown for piece in pieces]),
            history=np.concatenate([piece.history for piece in pieces]),
            sources=pieces[0].sources,
            correction=Correction.concatenate(corrections) if corrections else None,
        )


@dataclass(frozen=True)
class Cells:
    """A matrix of cells, or one column of them, in their own units or standardised.

    It is indexed as an array is. The past belongs to whole rows, so ``cells[rows]`` keeps it, and
    ``cells[rows, columns]`` does not.
    """

    values: Floats  # NaN wherever the value is not known exactly
    limits: Limits | None = None  # None unless some cell is censored
    past: Past | None = None  # None unless the rows are a log's

    def __post_init__(self) -> None:
        if self.limits and not self.limits.signs.any():
            object.__setattr__(self, "limits", None)

    @classmethod
    def of(cls, numbers: Floats, signs: NDArray[Any]) -> "Cells":
        """Make cells of numbers, of which those whose sign has a code other than 0 are limits."""
        censored = signs != 0
        limits = Limits(numbers, signs.astype(np.int8)).only(censored)
        return cls(np.where(censored, np.nan, numbers), limits)

    @classmethod
    def concatenate(cls, pieces: Sequence["Cells"]) -> "Cells":
        """Stack rows, of which either all or none have a past."""
        if any(piece.limits for piece in pieces):
            numbers = np.concatenate([piece.at_limits() for piece in pieces])
            stacked = cls.of(numbers, np.concatenate([piece.signs for piece in pieces]))
        else:
            stacked = cls(np.concatenate([piece.values for piece in pieces]))
        pasts = [piece.past for piece in pieces if piece.past]
        return replace(stacked, past=Past.concatenate(pasts)) if pasts else stacked

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, index: Any) -> "Cells":
        limits = self.limits and Limits(self.limits.values[index], self.limits.signs[index])
        past = self.past.where(index) if self.past and not isinstance(index, tuple) else None
        return Cells(self.values[index], limits, past)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    @property
    def signs(self) -> NDArray[Any]:
        """The code of each limit's sign, and 0 for the other cells."""
        return self.limits.signs if self.limits else np.zeros(self.shape, np.int8)

    @property
    def censored(self) -> Mask:
        """A mask of the cells that have a limit."""
        return np.asarray(self.signs != 0)

    @property
    def missing(self) -> Mask:
        """A mask of the holes of which nothing at all is known, not even a limit."""
        unknown = np.isnan(self.values)
        return unknown & ~self.censored if self.limits else unknown

    def at_limits(self) -> Floats:
        """The values, with each censored cell at its limit."""
        if not self.limits:
            return self.values
        return np.where(self.censored, self.limits.values, self.values)

    def ranges(self) -> Floats:
        """The least and the greatest value that each cell's limit allows, of shape (2, *shape).

        A cell that is not censored gets -inf and inf. A strict limit is moved inward by a small
        margin, so that the limit itself is excluded.
        """
        ends = np.multiply.outer([-np.inf, np.inf], np.ones(self.shape))
        if self.limits:
            censored = self.censored
            limits = self.limits.values[censored]
            signs = self.limits.signs[censored]
            margins = np.where(signs % 2, 0, np.abs(limits) * _STRICT_MARGIN + np.finfo(float).tiny)
            ends[0, censored] = np.where(signs < 0, -np.inf, limits + margins)
            ends[1, censored] = np.where(signs < 0, limits - margins, np.inf)
        return ends

    def limit_texts(self) -> list[str]:
        """Write the censored cells, row by row, as text such as "<0.5"."""
        censored = self.censored
        return list(map(limit_text, self.at_limits()[censored], self.signs[censored].tolist()))

    def rescaled(self, rising: Callable[[Floats], Floats]) -> "Cells":
        """Apply an increasing function to the values and the limits. The past is left behind."""
        images = rising(self.at_limits())
        return Cells.of(images, self.signs * ~np.isnan(images)) if self.limits else Cells(images)

    def with_values(self, values: Floats) -> "Cells":
        """The same cells with other values. A censored one keeps its limit unless it gets one."""
        return Cells(values, self.limits and self.limits.only(np.isnan(values)), self.past)

    def hiding(self, hidden: Mask) -> "Cells":
        """Make these cells missing. One that was known takes its column's history with it."""
        past = self.past
        if past:
            is_lost = (hidden & ~self.missing)[:, past.sources]
            past = replace(past, history=np.where(is_lost, np.nan, past.history))
        limits = self.limits and self.limits.only(~hidden)
        return Cells(np.where(hidden, np.nan, self.values), limits, past)

    def corrected(self, correction: Correction) -> "Cells":
        """Add the labels' correction to the past of a log's rows."""
        return replace(self, past=self.past and replace(self.past, correction=correction))

    def beside(self, columns: Floats) -> "Cells":
        """Append columns that have no limits. The past is left behind."""
        numbers = np.hstack([self.at_limits(), columns])
        if not self.limits:
            return Cells(numbers)
        return Cells.of(numbers, np.pad(self.signs, ((0, 0), (0, columns.shape[1]))))
