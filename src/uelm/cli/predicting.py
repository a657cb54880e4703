"""Streaming a table through a saved model."""

import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from uelm.cli import console
from uelm.cli.answers import Questions, with_answers
from uelm.cli.drift import Signs, drift_warnings, find_signs
from uelm.cli.inputs import Inputs
from uelm.cli.library import library_messages
from uelm.cli.workers import Workers
from uelm.files import Part, Scan, write_table
from uelm.files.parts import LoadedPart

_EXPLAINED_AT_ONCE = 512


def write_predictions(
    table: Scan, inputs: Inputs, questions: Questions, pool: Workers, output: str | None
) -> None:
    """Predict and write part by part, then warn about rows unlike those of training."""
    seen: list[Signs] = []
    parts = _in_small_steps(table.parts) if questions.explain else table.parts

    def frames(bar: console.Bar) -> Iterator[pl.DataFrame]:
        for frame, signs in bar.track(pool.map(partial(_predict_part, inputs, questions), parts)):
            seen.append(signs)
            if output in (None, "-") and sys.stdout.isatty():
                bar.close()  # The rows themselves show the progress from here on.
            if frame is not None:
                yield frame

    with library_messages(table.name), console.progress("Predicting", len(parts)) as bar:
        write_table(frames(bar), output)
    for line in drift_warnings(inputs.saved.model, seen, inputs.sources, inputs.absent):
        console.warn(f"{table.name}: {line}")


def _in_small_steps(parts: list[Part]) -> list[Part]:
    """Explaining is slow enough that a table of one part deserves a bar that moves."""
    if len(parts) > 1:
        return parts
    return [LoadedPart(rows) for rows in parts[0].load().iter_slices(_EXPLAINED_AT_ONCE)]


def _predict_part(
    inputs: Inputs, questions: Questions, part: Part
) -> tuple[pl.DataFrame | None, Signs]:
    frame, model = part.load(), inputs.saved.model
    X = inputs.table(frame)
    cells = model.schema.read(X)
    signs = find_signs(model, cells, model.schema.new_labels(X))
    if frame.is_empty():
        return None, signs
    # New labels are reported once for all parts. As holes, they draw no warning in each.
    known = (
        np.where(np.isnan(cells[:, j]), np.array(None), values) if column.levels else values
        for j, (column, values) in enumerate(zip(model.schema.columns, X.columns, strict=True))
    )
    shown = frame[[name for name in frame.columns if name not in inputs.absent]]
    return with_answers(shown, replace(X, columns=tuple(known)), inputs, questions), signs
