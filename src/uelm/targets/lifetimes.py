"""Times to an event, of which some are censored: their checks, their curve and their measures.

Inside the package, such a target is an array of shape (n, 2): whether the event was seen, and the
time. A row without the event was followed up to its time, and its event is later. Where an event
and the end of a follow-up share a time, the event comes first.
"""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from uelm._typing import Floats, Ints, Mask
from uelm.columns.table import labels, numbers
from uelm.messages import InputError, quoted
from uelm.targets.base import are_missing
from uelm.uncertainty.measures import Estimate


class Lifetimes(NamedTuple):
    """Each row's time, and whether it ended in the event."""

    events: Mask
    times: Floats

    @classmethod
    def read(cls, y: NDArray[Any], start: int = 0) -> Self:
        """Check an array of events and times. An error counts rows from ``start``."""
        events, times = y.T

        def refuse(is_bad: Mask, problem: str, remedy: str) -> None:
            if is_bad.any():
                raise InputError(problem, remedy, row=start + int(is_bad.argmax()))

        refuse(are_missing(times), "the time is missing", "leave out such rows")
        refuse(are_missing(events), "the event is missing", "if none was seen, give 0")
        is_odd = ~are_events(events)
        if is_odd.any():
            problem = f"the event is {quoted(str(labels(events[is_odd][:1])[0]))}"
            refuse(is_odd, problem, "it must have two values: 1 or true if seen, else 0 or false")
        try:
            times = numbers(times).values
        except InputError as error:
            row = start + (error.row or 0)
            raise InputError(f"the time {error.problem}", "give a duration", row=row) from None
        refuse(~np.isfinite(times), "the time is infinite or a limit", "give the follow-up's end")
        refuse(times < 0, "the time is negative", "times count from the start of the follow-up")
        return cls(np.asarray(events == 1), times)

    def where(self, rows: Ints) -> "Lifetimes":
        return Lifetimes(self.events[rows], self.times[rows])


def are_events(column: NDArray[Any]) -> Mask:
    """Which cells could say whether there was an event: 0, 1 and booleans."""
    return np.asarray((column == 0) | (column == 1))


class Steps(NamedTuple):
    """A survival curve, which is 1 before its first time."""

    times: Floats  # rising
    levels: Floats  # from each time on

    def at(self, times: Floats) -> Floats:
        return np.append(1.0, self.levels)[np.searchsorted(self.times, times, side="right")]

    def just_before(self, times: Floats) -> Floats:
        return np.append(1.0, self.levels)[np.searchsorted(self.times, times, side="left")]


def kaplan_meier(rows: Lifetimes, weights: Floats) -> tuple[Steps, Steps]:
    """The chance of having had no event yet, and that of being followed still.

    Both are the product-limit estimate (Kaplan and Meier, 1958): the product, over the times so
    far, of the share of the rows at risk that go on.
    """
    times, places = np.unique(rows.times, return_inverse=True)
    with_event = np.bincount(places, weights * rows.events)
    censored = np.bincount(places, weights * ~rows.events)
    going_on = np.r_[(with_event + censored)[:0:-1].cumsum()[::-1], 0]

    def curve(ending: NDArray[Any], staying: NDArray[Any]) -> Steps:
        ends = ending > 0
        return Steps(times[ends], np.cumprod(staying[ends] / (staying + ending)[ends]))

    return curve(with_event, going_on + censored), curve(censored, going_on)


def outcomes_by(rows: Lifetimes, weights: Floats, times: Floats) -> tuple[Mask, Floats]:
    """Whether each row had its event by each time, and how much it then counts: both (n, times).

    A row that was lost before a time counts 0. The others stand in for such rows, each by the
    inverse of its chance of having been followed for long enough (Graf and others, 1999).
    """
    _, followed = kaplan_meier(rows, weights)
    is_over = rows.times[:, None] <= times
    had_event = is_over & rows.events[:, None]
    chances = np.where(is_over, followed.just_before(rows.times)[:, None], followed.at(times))
    is_known = (had_event | ~is_over) & (chances > 0)
    return had_event, np.divide(1, chances, out=np.zeros(chances.shape), where=is_known)


def concordance(risks: Floats, rows: Lifetimes, weights: Floats) -> Estimate:
    """Harrell's C: among pairs whose order is known, the share where the riskier row goes first.

    Equal risks count half, and a pair has the product of its rows' weights. With no such pair it
    is NaN. A row's influence is its pairs' sum of (agreement - C), over the weight of all pairs.

    >>> rows = Lifetimes(np.array([True, True, False]), np.array([1.0, 2.0, 3.0]))
    >>> round(concordance(np.array([0.9, 0.1, 0.5]), rows, np.ones(3)).value, 3)
    0.667
    """
    order = 2 * np.unique(rows.times, return_inverse=True)[1] + ~rows.events
    ranks = np.unique(risks, return_inverse=True)[1]

    def with_earlier(order: Ints, ranks: Ints, weights: Floats) -> Floats:
        """Each row's weight of earlier rows, and of those with a higher rank, ties as half."""
        at_each = np.bincount(order, weights)
        earlier = (at_each.cumsum() - at_each)[order]
        higher = _weight_below(order, ranks.max() - ranks, weights)
        lower = _weight_below(order, ranks, weights)
        return np.array([earlier, (earlier + higher - lower) / 2])

    as_second = with_earlier(order, ranks, weights * rows.events)
    as_first = with_earlier(order.max() - order, ranks.max() - ranks, weights) * rows.events
    total, agreeing = as_second @ weights
    if not total:
        return Estimate(np.nan, np.nan * weights)
    pairs, agreements = (as_first + as_second) * weights
    return Estimate(float(agreeing / total), (agreements - agreeing / total * pairs) / total)


def _weight_below(first: Ints, second: Ints, weights: Floats) -> Floats:
    """For each row, the weight of the rows that lie below it in both of two rankings from 0.

    One number is less than another if, at some binary digit, it has 0 for the other's 1 and agrees
    in all higher digits. So each digit of the second ranking takes one sort by the first.
    """
    total = np.zeros(len(weights))
    for digit in range(int(second.max()).bit_length()):
        is_one = (second >> digit) & 1 == 1
        starts = (second >> (digit + 1)) * (first.max() + 1)
        keys = starts + first
        zeros = np.flatnonzero(~is_one)[np.argsort(keys[~is_one])]
        sums = np.r_[0, weights[zeros].cumsum()]
        up_to_row = sums[np.searchsorted(keys[zeros], keys[is_one])]
        total[is_one] += up_to_row - sums[np.searchsorted(keys[zeros], starts[is_one])]
    return total
