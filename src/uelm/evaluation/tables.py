"""Scores laid out for reading, alike on the terminal and in the report."""

from collections.abc import Sequence
from typing import NamedTuple

from uelm.evaluation.scores import ALL_ROWS, METRICS, Score, with_error


class TextTable(NamedTuple):
    header: list[str]
    lines: list[list[str]]  # each starts with a method's name


def overall_table(scores: Sequence[Score], target: str) -> TextTable:
    """Both metrics, and the main one's paired difference from the first method."""
    own = [s for s in scores if s.target == target and s.holes == ALL_ROWS]
    main, second = own[: len(own) // 2], own[len(own) // 2 :]
    first = main[0]
    header = [METRICS[first.metric], f"against {first.method}", METRICS[second[0].metric]]
    lines = [
        [a.method, _error(a), "" if a is first else _difference(a), _error(b)]
        for a, b in zip(main, second, strict=True)
    ]
    return TextTable(["method", *header], lines)


def holes_table(scores: Sequence[Score], target: str) -> TextTable | None:
    """The main metric in each band, or None if the rows make up one band only."""
    metric = scores[0].metric
    own = [s for s in scores if (s.target, s.metric) == (target, metric) and s.holes != ALL_ROWS]
    if not own:
        return None
    sizes = {s.holes: s.rows for s in own}
    lines = [
        [method, *(_error(s) for s in own if s.method == method)]
        for method in dict.fromkeys(s.method for s in own)
    ]
    header = [f"{band} hole{'s' * (band != '1')}" for band in sizes]
    return TextTable(
        [METRICS[metric], *header], [*lines, ["rows", *map("{:,}".format, sizes.values())]]
    )


def _error(score: Score) -> str:
    return with_error(score.error, score.error_se)


def _difference(score: Score) -> str:
    return with_error(score.difference, score.difference_se, "+")
