"""A model file as the command sees it: an estimator, and how to read a table for it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self, cast

import numpy as np
import polars as pl

from uelm.encoding.cells import labels
from uelm.encoding.schema import Column
from uelm.encoding.targets import Classes, Quantities
from uelm.estimators import model_file
from uelm.estimators.base import UELM
from uelm.files import Kind, ReadOptions
from uelm.files.cells.holes import MARKERS
from uelm.files.cells.labels import canonical
from uelm.training.model import Model


@dataclass(frozen=True)
class SavedModel:
    """A model that was saved from Python has only its estimator."""

    estimator: UELM
    target_names: tuple[str, ...] = ()
    reading: ReadOptions = field(default_factory=ReadOptions)
    group: str | None = None
    time: str | None = None

    @classmethod
    def read(cls, path: str) -> Self:
        estimator, notes = model_file.load_with_notes(path)
        reading = ReadOptions.from_dict(notes.get("reading", {}))
        targets = tuple(notes.get("targets", ()))
        return cls(estimator, targets, reading, notes.get("group"), notes.get("time"))

    def write(self, path: str) -> None:
        notes = {"targets": list(self.target_names), "reading": self.reading.to_dict()}
        model_file.save(self.estimator, path, notes | {"group": self.group, "time": self.time})

    @property
    def model(self) -> Model:
        return self.estimator._model

    @property
    def columns(self) -> tuple[Column, ...]:
        return self.model.schema.columns

    @property
    def has_names(self) -> bool:
        return hasattr(self.estimator, "feature_names_in_")

    @property
    def classes(self) -> list[str]:
        """The labels as they are written. A regressor has none."""
        target = self.model.ensemble.target
        if not isinstance(target, Classes):
            return []
        names = cast(list[str], labels(target.labels))
        return [name.lower() for name in names] if self.target_kind == "boolean" else names

    @property
    def targets(self) -> tuple[str, ...]:
        """The targets' names or, where they are not known, their numbers."""
        target = self.model.ensemble.target
        count = len(target.means) if isinstance(target, Quantities) else 1
        return self.target_names or tuple(str(number + 1) for number in range(count))

    @property
    def target_kind(self) -> Kind:
        target = self.model.ensemble.target
        if not isinstance(target, Classes):
            return "number"
        values = target.labels.tolist()
        if isinstance(values[0], str):
            return _kind_of_labels(values)
        return "boolean" if isinstance(values[0], bool) else "number"

    @property
    def kinds(self) -> dict[str, Kind]:
        """How to read each column that the model uses. A file may do without the others."""
        return {
            c.name: _kind_of_labels(c.levels) if c.kind == "category" else cast(Kind, c.kind)
            for c in self.columns
            if c.is_used
        }

    def check_coverage(self, coverage: float) -> None:
        """Raise if the model was calibrated on too few rows to promise this much."""
        self.model.calibration.conformal.thresholds(np.zeros(1, np.intp), coverage)

    def options(self, given: ReadOptions) -> ReadOptions:
        """The given options over the remembered ones. A label such as NA stays a label."""
        levels = [(column.name, level) for column in self.columns for level in column.levels]
        kept = tuple(f"{name}={text}" for name, text in levels if text and text.lower() in MARKERS)
        return given.over(ReadOptions(not_na=kept).over(self.reading))


def _kind_of_labels(levels: Sequence[str]) -> Kind:
    """Categories are respelt as they are read, which would lose a label such as "TRUE"."""
    spelt = pl.Series(levels, dtype=pl.String)
    return "category" if canonical(spelt, ",").equals(spelt) else "text"
