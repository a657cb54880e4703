"""Words such as ND, which stand for a limit without giving it, and what to do about them.

Taken for a hole, such a cell would be filled with a typical value, far beyond its limit.
"""

import re

from uelm.columns.spellings import LIMIT_WORD


def is_limit_word(cell: object) -> bool:
    return isinstance(cell, str) and re.search(LIMIT_WORD, cell.strip()) is not None


def file_advice(word: str) -> str:
    """The remedy for a limit word in a file. The word may stand in it, as it has no braces."""
    return f"if it stands for a limit, give that limit as in {{limits:'{word}={_example(word)}'}}"


def frame_advice(word: str) -> str:
    """The remedy for a limit word in a table in memory."""
    return f"if it stands for a limit, write the cell as that limit, such as '{_example(word)}'"


def _example(word: str) -> str:
    return ">1000" if word.startswith((">", "≥")) else "<0.5"
