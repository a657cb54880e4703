"""A model file, with what it knows about reading a table and about its own error."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple, cast

import numpy as np

from uelm._typing import Floats
from uelm.columns.kinds import Kind
from uelm.columns.schema import Column
from uelm.columns.spellings import MARKERS
from uelm.columns.table import labels
from uelm.files.formats.raw import TrainedColumn, Training
from uelm.files.options import ReadOptions
from uelm.files.reading import Scan
from uelm.files.sampling import agreed
from uelm.imputation.imputer import Imputer
from uelm.messages import InputError
from uelm.model.model import Model
from uelm.storage.model_file import Fitted, ModelFile
from uelm.targets.quantities import Quantities

_LARGEST_FRACTION = 10  # a column that stays below it in size is taken for fractions, not percent


def reading_notes(table: Scan) -> dict[str, Any]:
    """What a model file keeps about its training table, so as to read later ones alike."""
    return {"reading": table.options.to_dict(), "percentages": table.percentages}


class HeldOutError(NamedTuple):
    target: str
    measure: str
    model: float
    constant: float


class Saved(ModelFile[Fitted]):
    """One that was saved from Python has no notes."""

    @property
    def columns(self) -> tuple[Column, ...]:
        return self.model.schema.columns

    @property
    def kinds(self) -> dict[str, Kind]:
        """How to read each column that the model uses. A file may do without the others."""
        return {column.name: column.kind for column in self.columns if column.is_used}

    @property
    def reading(self) -> ReadOptions:
        return ReadOptions.from_dict(self.notes.get("reading", {}))

    def options(self, given: ReadOptions) -> ReadOptions:
        """The given options over the remembered ones. A label such as NA stays a label."""
        levels = [(column.name, level) for column in self.columns for level in column.levels]
        kept = tuple(f"{name}={text}" for name, text in levels if text and text.lower() in MARKERS)
        habits = [column.spelling for column in self.columns if column.spelling]
        decimal, day_first = agreed(s.decimal for s in habits), agreed(s.day_first for s in habits)
        shown = ReadOptions(not_na=kept, decimal=decimal, day_first=day_first)
        return given.over(self.reading.over(shown))

    def _trained_inputs(self, sizes: Floats) -> list[TrainedColumn]:
        """``sizes`` are each column's greatest absolute value in training."""
        return [
            self._trained(column.name, column.kind, column.levels, size)
            for column, size in zip(self.columns, sizes, strict=True)
            if column.is_used or not self.has_feature_names
        ]

    def _trained(self, name: str, kind: Kind, levels: Sequence[str], size: float) -> TrainedColumn:
        if kind == "number":
            had_signs = name in self.notes.get("percentages", ())
            is_percent = had_signs or size >= _LARGEST_FRACTION
        else:
            is_percent = any("%" in level for level in levels)
        return TrainedColumn(name, kind, levels, holds_fractions=not is_percent)


class SavedImputer(Saved[Imputer]):
    def training(self) -> Training:
        """What a file's reader needs to know of the columns."""
        ensemble = self.model.ensemble
        encoder = ensemble.members[0].encoder
        # A column that varies has knots from its least value to its greatest.
        values: dict[int, Floats] = {j: domain.grades for j, domain in ensemble.domains.items()}
        values |= zip(encoder.numbers.tolist(), encoder.warp.knots, strict=False)
        positions = range(len(self.columns))
        sizes = np.array([np.abs(values.get(j, ())).max(initial=0) for j in positions])
        return Training(self._trained_inputs(sizes), has_names=self.has_feature_names)

    def facts(self) -> dict[str, Any]:
        """The imputer in JSON values."""
        imputer, names = self.model, [column.name for column in self.columns]
        bounds = np.where(np.isfinite(imputer.bounds), imputer.bounds, np.array(None)).T.tolist()
        return {
            "task": "imputation",
            "rows": imputer.n_rows,
            "columns": [
                {"name": c.name, "kind": c.kind, "used": c.is_used, "bounds": ends}
                for c, ends in zip(self.columns, bounds, strict=True)
            ],
            "reading": self.reading.to_dict(),
            "time": names[imputer.clock.time] if imputer.clock else None,
            "series": names[imputer.traits.series] if imputer.traits else None,
            "identities": [[names[j] for j in own.columns] for own in imputer.identities],
        }


class SavedModel(Saved[Model]):
    @property
    def target_names(self) -> tuple[str, ...]:
        return tuple(self.notes.get("targets", ()))

    @property
    def targets(self) -> tuple[str, ...]:
        """The targets' names or, where they are not known, their numbers."""
        return self.target_names or tuple(str(number + 1) for number in range(self.model.n_targets))

    @property
    def quantities(self) -> tuple[str, ...]:
        """The names of the targets that are numbers, and not labels."""
        return () if self.classes else self.target_names

    @property
    def classes(self) -> list[str]:
        """The labels as they are written. A regressor has none."""
        names = cast(list[str], labels(self.model.target.classes))
        return [name.lower() for name in names] if self.target_kind == "boolean" else names

    @property
    def target_kind(self) -> Kind:
        values = self.model.target.classes.tolist() or [0.0]
        if isinstance(values[0], str):
            return "category"
        return "boolean" if isinstance(values[0], bool) else "number"

    def training(self, target_names: Sequence[str] = ()) -> Training:
        """What a file's reader needs to know of the columns. The file may name the targets."""
        profile, target = self.model.profile, self.model.target
        inputs = self._trained_inputs(np.fmax(np.abs(profile.lows), np.abs(profile.highs)))
        if isinstance(target, Quantities):  # It keeps no range, so take three deviations.
            sizes = np.abs(target.means) + 3 * target.scales
        else:
            sizes = np.zeros(1) if self.target_kind != "number" else np.abs(target.classes)[-1:]
        targets = [
            replace(self._trained(trained, self.target_kind, self.classes, size), name=name)
            for name, trained, size in zip(
                target_names or self.target_names, self.targets, sizes, strict=False
            )
        ]
        return Training(inputs, targets, self.has_feature_names)

    @property
    def measured(self) -> list[str]:
        """The columns that the model uses, but for those of a log's clock."""
        clock = self.model.clock_columns
        return [own.name for j, own in enumerate(self.columns) if own.is_used and j not in clock]

    @property
    def errors(self) -> list[HeldOutError]:
        return [
            HeldOutError(name, measure, *pair)
            for measure, both in self.model.held_out_errors.items()
            for name, pair in zip(self.targets, both.T.tolist(), strict=True)
        ]

    def facts(self) -> dict[str, Any]:
        """The model in JSON values."""
        profile, holdout = self.model.profile, self.model.calibration.holdout
        shares = zip(self.columns, profile.hole_shares.tolist(), strict=True)
        return {
            "task": self.model.target.task,
            "preset": self.arguments["preset"],
            "loss": None if self.classes else self.model.target.loss,
            "rows": profile.n_rows,
            "targets": list(self.target_names),
            "classes": self.classes,
            "columns": [
                {
                    "name": c.name,
                    "kind": c.kind,
                    "used": c.is_used,
                    "missing_share": share if c.is_used else None,
                }
                for c, share in shares
            ],
            "reading": self.reading.to_dict(),
            "held_out": {"rows": holdout.n_rows, "left_out": holdout.n_left_out}
            | {key: self.notes.get(key) for key in ("group", "time")},
            "errors": [error._asdict() for error in self.errors],
            "history": self._history(),
        }

    def _history(self) -> dict[str, Any] | None:
        memory, layout = self.model.memory, self.model.ensemble.layout
        if not (memory and layout):
            return None
        clock, history = memory.dynamics.clock, memory.history
        inputs = zip(
            layout.history_sources,
            history.spans.tolist(),
            history.delays.tolist(),
            history.channels >= layout.n_channels,
            strict=True,
        )
        return {
            "time": self.columns[clock.time].name,
            "series": None if clock.series is None else self.columns[clock.series].name,
            "step": clock.step,
            "remembered_rows": sum(
                len(page.moments) for own in memory.series.values() for page in own
            ),
            "inputs": [
                {
                    "column": self.columns[j].name,
                    "span": span,
                    "delay": delay,
                    "of_other_series": bool(other),
                }
                for j, span, delay, other in inputs
            ],
        }


def load_saved(path: str) -> SavedModel | SavedImputer:
    file = ModelFile[Any].load(path)
    return (SavedModel if isinstance(file.model, Model) else SavedImputer)(**vars(file))


def load_model(path: str) -> SavedModel:
    if isinstance(saved := load_saved(path), SavedImputer):
        raise InputError("holds an imputer", "apply it with {MixtureImputer} {imputer}", file=path)
    return saved


def load_imputer(path: str) -> SavedImputer:
    if isinstance(saved := load_saved(path), SavedModel):
        raise InputError("holds a model that predicts", "save an imputer with {save}", file=path)
    return saved
