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

_SIGNS = ("<", "<=", ">", ">=")
_SPELLINGS = {sign: code for code, sign in enumerate(_SIGNS)} | {"≤": 1, "≥": 3}
SIGN = "(?:[<>]=?|[≤≥])"  # as a pattern
# From the top: 16 bits of a quiet NaN that no processor makes, 2 of the sign, and 46 of the limit.
_TAG, _TAG_SHIFT, _SIGN_SHIFT, _LOST_BITS = 0x7FFA, 48, 46, 18
DIGITS = 10  # of a limit, which those bits keep


def censored(limits: ArrayLike, signs: Iterable[str]) -> Floats:
    return _packed(np.asarray(limits, float), np.array([_SPELLINGS[own] for own in signs], int))


def is_censored(cells: Floats) -> Mask:
    if cells.dtype != np.float64:
        return np.zeros(cells.shape, bool)
    return np.asarray(cells.view(np.int64) >> _TAG_SHIFT == _TAG)


def any_censored(cells: Floats) -> bool:
    """As integers, numbers and the usual NaNs lie below the tag, so a maximum mostly tells."""
    if cells.dtype != np.float64 or cells.view(np.int64).max(initial=0) < _TAG << _TAG_SHIFT:
        return False
    return bool(is_censored(cells).any())


def is_missing(cells: Floats) -> Mask:
    """The holes, of which nothing at all is known."""
    return np.isnan(cells) & ~is_censored(cells) if any_censored(cells) else np.isnan(cells)


def at_limits(cells: Floats) -> Floats:
    """With each censored cell's limit in its place."""
    result, where = cells.copy(), is_censored(cells)
    result[where] = _unpacked(cells[where])[0] if where.any() else ()
    return result


def rescaled(cells: Floats, rising: Callable[[Floats], Floats]) -> Floats:
    """The cells under a rising map, which their limits follow."""
    if not any_censored(cells):
        return rising(cells)
    images = rising(at_limits(cells))
    where = is_censored(cells) & ~np.isnan(images)
    images[where] = _packed(images[where], _unpacked(cells[where])[1])
    return images


def ranges_of(cells: Floats) -> Floats:
    """The least and the greatest value that each cell's limit allows, along a first axis."""
    ends, where = np.multiply.outer([-np.inf, np.inf], np.ones(cells.shape)), is_censored(cells)
    limits, signs = _unpacked(cells[where])
    margins = np.where(signs % 2, 0, np.abs(limits) * 10.0**-DIGITS + np.finfo(float).tiny)
    ends[0, where] = np.where(signs < 2, -np.inf, limits + margins)
    ends[1, where] = np.where(signs < 2, limits - margins, np.inf)
    return ends


def limit_texts(cells: Floats) -> list[str]:
    """Censored cells as text."""
    limits, signs = _unpacked(cells)
    return [f"{_SIGNS[sign]}{limit:.{DIGITS}g}" for limit, sign in zip(limits, signs, strict=True)]


def _packed(limits: Floats, signs: Ints) -> Floats:
    rounded = (limits.view(np.uint64) + np.uint64(1 << _LOST_BITS - 1)) >> np.uint64(_LOST_BITS)
    bits = _TAG << _TAG_SHIFT | signs.astype(np.int64) << _SIGN_SHIFT | rounded.view(np.int64)
    return np.asarray(bits.view(np.float64))


def _unpacked(cells: Floats) -> tuple[Floats, Ints]:
    bits = cells.view(np.int64)
    return (bits << _LOST_BITS).view(np.float64), bits >> _SIGN_SHIFT & len(_SIGNS) - 1
