"""Censored cells, such as ``<0.5``, in a matrix of floats.

Such a cell is a NaN that carries its sign and its limit in the bits that a NaN leaves free, as
Stata's and haven's tagged missing values do. So it travels with its row through every slice, frame
and worker, and code that only asks whether a value is known takes it for a hole. Arithmetic would
hand the tag on unchanged, so a change of units goes through `rescaled`.

>>> cells = np.append(censored([0.5], ["<"]), [np.nan, 2.0])
>>> is_censored(cells).tolist(), is_missing(cells).tolist(), at_limits(cells).tolist()
([True, False, False], [False, True, False], [0.5, nan, 2.0])
>>> limit_texts(rescaled(cells, lambda values: 10 * values)[:1])
['<5']
"""

from collections.abc import Callable, Iterable

import numpy as np
from numpy.typing import ArrayLike

from uelm._typing import Floats, Ints, Mask

SIGN = "(?:[<>]=?|[≤≥])"  # a pattern for the sign of a limit
# A sign's code is its position here: under 2 for an upper limit, and odd if the limit is included.
_SIGNS = ("<", "<=", ">", ">=")
_SIGN_CODES = {sign: code for code, sign in enumerate(_SIGNS)} | {"≤": 1, "≥": 3}

# From the top: 16 bits of a quiet NaN that no processor makes, 2 of the sign, and 46 of the limit.
_TAG = 0x7FFA
_TAG_SHIFT = 48
_SIGN_SHIFT = 46
_LOST_BITS = 18  # the lowest bits of the limit, which are rounded away
DIGITS = 10  # the significant digits of a limit that its 46 bits keep


def censored(limits: ArrayLike, signs: Iterable[str]) -> Floats:
    """Make censored cells from their limits and their signs, such as "<" or "≥"."""
    codes = np.array([_SIGN_CODES[sign] for sign in signs], int)
    return _packed(np.asarray(limits, float), codes)


def is_censored(cells: Floats) -> Mask:
    """A mask of the censored cells. Only float64 can hold any."""
    if cells.dtype != np.float64:
        return np.zeros(cells.shape, bool)
    return np.asarray(cells.view(np.int64) >> _TAG_SHIFT == _TAG)


def any_censored(cells: Floats) -> bool:
    """Whether any cell is censored.

    As integers, numbers and the usual NaNs lie below the tag, so one maximum mostly tells.
    """
    if cells.dtype != np.float64 or cells.view(np.int64).max(initial=0) < _TAG << _TAG_SHIFT:
        return False
    return bool(is_censored(cells).any())


def is_missing(cells: Floats) -> Mask:
    """A mask of the holes of which nothing at all is known, not even a limit."""
    return np.isnan(cells) & ~is_censored(cells) if any_censored(cells) else np.isnan(cells)


def at_limits(cells: Floats) -> Floats:
    """A copy of the cells in which each censored one is replaced by its limit."""
    result = cells.copy()
    where = is_censored(cells)
    if where.any():
        limits, _ = _unpacked(cells[where])
        result[where] = limits
    return result


def rescaled(cells: Floats, rising: Callable[[Floats], Floats]) -> Floats:
    """Apply an increasing function to the cells, and to the limits of the censored ones."""
    if not any_censored(cells):
        return rising(cells)
    images = rising(at_limits(cells))
    where = is_censored(cells) & ~np.isnan(images)
    _, signs = _unpacked(cells[where])
    images[where] = _packed(images[where], signs)
    return images


def ranges_of(cells: Floats) -> Floats:
    """The least and the greatest value that each cell's limit allows, of shape (2, *cells.shape).

    A cell that is not censored gets -inf and inf. A strict limit is moved inward by a small margin,
    so that the limit itself is excluded.
    """
    ends = np.multiply.outer([-np.inf, np.inf], np.ones(cells.shape))
    where = is_censored(cells)
    limits, signs = _unpacked(cells[where])
    is_inclusive = signs % 2 == 1
    is_upper_limit = signs < 2
    margins = np.where(is_inclusive, 0, np.abs(limits) * 10.0**-DIGITS + np.finfo(float).tiny)
    ends[0, where] = np.where(is_upper_limit, -np.inf, limits + margins)
    ends[1, where] = np.where(is_upper_limit, limits - margins, np.inf)
    return ends


def limit_texts(cells: Floats) -> list[str]:
    """Write cells, all of which must be censored, as text such as "<0.5"."""
    limits, signs = _unpacked(cells)
    return [f"{_SIGNS[sign]}{limit:.{DIGITS}g}" for limit, sign in zip(limits, signs, strict=True)]


def _packed(limits: Floats, signs: Ints) -> Floats:
    """Put each limit, rounded, and its sign's code into the bits of a tagged NaN."""
    rounded = (limits.view(np.uint64) + np.uint64(1 << (_LOST_BITS - 1))) >> np.uint64(_LOST_BITS)
    bits = _TAG << _TAG_SHIFT | signs.astype(np.int64) << _SIGN_SHIFT | rounded.view(np.int64)
    return np.asarray(bits.view(np.float64))


def _unpacked(cells: Floats) -> tuple[Floats, Ints]:
    """The limits and the signs' codes that censored cells carry."""
    bits = cells.view(np.int64)
    return (bits << _LOST_BITS).view(np.float64), (bits >> _SIGN_SHIFT) & (len(_SIGNS) - 1)
