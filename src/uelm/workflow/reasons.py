"""A row's strongest contributions, in words such as "DEBTINC is missing (+0.43)".

A cell is quoted as its file wrote it. The writers keep a spreadsheet from taking the words for a
formula, as they do for any text.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from uelm._typing import Floats, Mask
from uelm.cells import Cells
from uelm.columns.table import Table, are_holes, labels
from uelm.files.echo import Echo
from uelm.model.explaining import has_past
from uelm.model.model import Model
from uelm.workflow.matching import Names

_N_REASONS = 3

# For each column of a model, the words for each row's cell.
Phrases = Sequence[Sequence[str]]


def cell_phrases(model: Model, cells: Cells, table: Table, echo: Echo, names: Names) -> Phrases:
    """Say what the model took each cell for.

    ``cells``, ``table`` and ``echo`` hold the same rows: as the model is asked about them, as it
    was given them, and as they are written out.
    """
    is_hole = cells.missing
    is_recalled = has_past(model.ensemble, cells)
    phrases = []
    for j, name in enumerate(names):
        column = table.columns[j]
        texts = echo.text(name).to_list() if name in echo.values.columns else labels(column)
        states = np.array(texts, object)
        states[is_hole[:, j]] = "taken as missing"  # a new label, or a cell that was mended
        states[is_hole[:, j] & are_holes(column)] = "missing"
        states[is_hole[:, j] & is_recalled[:, j]] += ", and judged by its past"
        if j in model.clock_columns[:1]:
            states[_are_corrected(cells)] += ", with the correction from recent targets"
        phrases.append([f"{name or model.schema.columns[j].name} is {state}" for state in states])
    return phrases


def reason_columns(phrases: Phrases, contributions: Floats) -> Iterator[pl.Series]:
    """Yield each row's first reason, its second and so on, by the size of their contributions.

    ``contributions`` has the shape (rows, columns). A cell that contributes nothing is no reason.
    """
    strongest = np.argsort(-np.abs(contributions), axis=1, kind="stable")[:, :_N_REASONS]
    for rank, columns in enumerate(strongest.T, 1):
        reasons = [_reason(phrases[j][row], contributions[row, j]) for row, j in enumerate(columns)]
        yield pl.Series(f"reason_{rank}", reasons, pl.String)


def _are_corrected(cells: Cells) -> Mask:
    """Mark the rows of a log whose answers are moved by the labels that have arrived."""
    correction = cells.past and cells.past.correction
    if not correction:
        return np.zeros(len(cells), bool)
    return np.asarray(correction.shift.any(axis=1) | correction.gain.any(axis=1))


def _reason(phrase: str, contribution: float) -> str | None:
    if not contribution:
        return None
    rounded = float(f"{contribution:.2g}")  # in two steps, so that 12000 is not written 1.2e+04
    return f"{phrase} ({rounded:+g})"
