"""Whether a column of Stata, SPSS or SAS is read as its codes or as their value labels."""

from collections import Counter
from collections.abc import Mapping, Sequence

import polars as pl

from uelm.columns.names import LabelCodes
from uelm.files.formats.trained import TrainedColumn

Code = float | str

_LABELLED = 0.75  # of a column's codes; fewer labels name a scale's ends, or special cases


def with_labels(
    column: pl.Series, dictionary: Mapping[Code, str], trained: TrainedColumn | None
) -> pl.Series | None:
    """The column with labels in place of its codes, or `None` if it keeps the codes."""
    is_text = column.dtype == pl.String
    # Among numbers, a code that is a letter is one of Stata's or SAS's missing values.
    labels = {
        code: label.strip()
        for code, label in dictionary.items()
        if label.strip() and isinstance(code, str) == is_text
    }
    if not labels or (trained and trained.kind == "number"):
        return None
    seen = column.drop_nulls().unique().to_list()
    spellings = _spellings(labels, seen)
    if trained and trained.kind == "category":
        spellings = _as_trained(spellings, labels, trained.levels)
    elif labels.keys().isdisjoint(seen):
        return None
    elif not is_text and len(labels) < _LABELLED * len(spellings):
        # The whole dictionary counts, so any rows of a file of labels are labels too.
        return None
    return column.replace_strict(spellings, return_dtype=pl.String).cast(pl.Categorical)


def _spellings(labels: Mapping[Code, str], seen: Sequence[Code]) -> dict[Code, str]:
    """The text of each code that is labelled or seen. Two codes with one label stay apart."""
    texts = {code: _bare(code) for code in seen} | dict(labels)
    uses = Counter(texts.values())
    return {
        code: text if uses[text] == 1 else _with_code(text, code) for code, text in texts.items()
    }


def _as_trained(
    spellings: Mapping[Code, str], labels: Mapping[Code, str], levels: Sequence[str]
) -> dict[Code, str]:
    """Each code as a model knows it. Training may have had the labels, or the bare codes."""
    known = LabelCodes(levels)
    bare = {code: _bare(code) for code in spellings}
    labelled = {}
    for code, spelling in spellings.items():
        text = labels.get(code, bare[code])
        candidates = (_with_code(text, code), text)
        labelled[code] = next((label for label in candidates if known[label] >= 0), spelling)
    return max(labelled, bare, key=lambda texts: sum(known[text] >= 0 for text in texts.values()))


def _bare(code: Code) -> str:
    return code if isinstance(code, str) else f"{code:.15g}"


def _with_code(text: str, code: Code) -> str:
    return f"{text} ({_bare(code)})"
