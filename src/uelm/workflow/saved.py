"""A model file as the commands see it.

Beside the fitted model or imputer, a file that a command wrote holds notes on its training table.
`Saved` turns these into the options for reading a later table alike. Its subclasses add what
is particular to a model, an imputer and a forecaster, and the facts that ``uelm inspect`` shows.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar, cast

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
from uelm.forecasting.model import Forecaster
from uelm.imputation.imputer import Imputer
from uelm.logs.clock import Clock
from uelm.logs.model import LogModel
from uelm.messages import InputError
from uelm.model.model import Model
from uelm.options import Options
from uelm.storage.model_file import Fitted, ModelFile
from uelm.targets.quantities import Quantities
from uelm.targets.survival import Survival

_LARGEST_FRACTION = 10  # a column that stays below it in size is taken for fractions, not percent


def reading_notes(table: Scan) -> dict[str, Any]:
    """Return what a model file keeps about its training table, so as to read later ones alike."""
    reading = table.options.to_dict()
    separator = reading.pop("separator", None)  # which is compared with theirs, and not imposed
    return {"reading": reading, "separator": separator, "percentages": table.percentages}


class HeldOutError(NamedTuple):
    """One measure of the error on held-out rows, for the model and for a constant prediction."""

    target: str
    measure: str
    model: float
    constant: float


class Saved(ModelFile[Fitted]):
    """What all kinds of file share. One that Python saved has no notes."""

    @property
    def columns(self) -> tuple[Column, ...]:
        return self.model.schema.columns

    @property
    def kinds(self) -> dict[str, Kind]:
        """The kind of each column that the model uses. A file may do without the others."""
        return {column.name: column.written_kind for column in self.columns if column.is_used}

    @property
    def reading(self) -> ReadOptions:
        """The reading options that were remembered from the training table."""
        return ReadOptions.from_dict(self.notes.get("reading", {}))

    def options(self, given: ReadOptions, targets: Sequence[str] = ()) -> ReadOptions:
        """Lay the given options over the remembered ones, and those over what the columns show.

        So even for a model that was saved from Python, a label such as NA stays a label. An option
        may name one of the model's columns or of the ``targets``, even for a file that lacks it.
        """
        marker_labels: list[str] = []
        for column in self.columns:
            for level in column.levels:
                if level and level.lower() in MARKERS:
                    marker_labels.append(f"{column.name}={level}")
        spellings = [column.spelling for column in self.columns if column.spelling]
        shown = {
            "decimal": agreed(spelling.decimal for spelling in spellings),
            "day_first": agreed(spelling.day_first for spelling in spellings),
        }
        remembered: dict[str, Any] = shown | self.reading.to_dict()
        remembered["not_na"] = (*marker_labels, *self.reading.not_na)
        remembered["separator"] = self.notes.get("separator")
        names = [*(column.name for column in self.columns), *targets]
        return given.over(ReadOptions.from_dict(remembered), names)

    def clock_options(self, clock: Clock | None) -> Options:
        """Name the columns that a grid needs to know: the time, the series and the angles."""
        names = [column.name for column in self.columns]
        return Options(
            time=names[clock.time] if clock else None,
            series=names[clock.series] if clock and clock.series is not None else None,
            periods={column.name: column.period for column in self.columns if column.period},
        )

    def _trained_inputs(self, sizes: Floats) -> list[TrainedColumn]:
        """Describe the inputs. ``sizes`` has each one's greatest absolute value in training."""
        return [
            self._trained(column.name, column.written_kind, column.levels, size)
            for column, size in zip(self.columns, sizes, strict=True)
            if column.is_used or not self.has_feature_names
        ]

    def _trained(self, name: str, kind: Kind, levels: Sequence[str], size: float) -> TrainedColumn:
        """Describe one column for the reader, judging whether 80% was 80 or 0.8 in training."""
        if kind == "number":
            had_percent_signs = name in self.notes.get("percentages", ())
            is_percent = had_percent_signs or size >= _LARGEST_FRACTION
        else:
            is_percent = any("%" in level for level in levels)
        return TrainedColumn(name, kind, levels, holds_fractions=not is_percent)


class SavedImputer(Saved[Imputer]):
    """A model file that holds an imputer."""

    def training(self) -> Training:
        """Return what a file's reader needs to know of the columns."""
        ensemble = self.model.ensemble
        encoder = ensemble.members[0].encoder
        values: dict[int, Floats] = {j: domain.grades for j, domain in ensemble.domains.items()}
        # A column that varies has knots from its least value to its greatest.
        values.update(zip(encoder.numbers.tolist(), encoder.warp.knots, strict=False))
        positions = range(len(self.columns))
        sizes = np.array([np.abs(values.get(j, ())).max(initial=0) for j in positions])
        return Training(self._trained_inputs(sizes), has_names=self.has_feature_names)

    def facts(self) -> dict[str, Any]:
        """Describe the imputer in JSON values. An infinite bound is null."""
        imputer = self.model
        names = [column.name for column in self.columns]
        bounds = np.where(np.isfinite(imputer.bounds), imputer.bounds, np.array(None)).T.tolist()
        return {
            "task": "imputation",
            "rows": imputer.n_rows,
            "columns": [
                {"name": column.name, "kind": column.kind, "used": column.is_used, "bounds": ends}
                for column, ends in zip(self.columns, bounds, strict=True)
            ],
            "reading": self.reading.to_dict(),
            "time": names[imputer.clock.time] if imputer.clock else None,
            "series": names[imputer.traits.series] if imputer.traits else None,
            "identities": [[names[j] for j in identity.columns] for identity in imputer.identities],
        }


class SavedForecaster(Saved[Forecaster]):
    """A model file that holds a forecaster."""

    def training(self) -> Training:
        """Return what a file's reader needs to know of the columns."""
        reader = self.model.reader
        scales = reader.scales
        sizes = np.zeros(len(self.columns))
        sizes[reader.numbers] = np.abs(scales.centres) + 3 * np.exp(scales.log_variances / 2)
        return Training(self._trained_inputs(sizes))

    def facts(self) -> dict[str, Any]:
        """Describe the forecaster in JSON values."""
        reader = self.model.reader
        roles = dict.fromkeys([*reader.numbers.tolist(), *reader.labels.tolist()], "input")
        roles |= dict.fromkeys(reader.known_ahead.tolist(), "known ahead")
        roles |= dict.fromkeys(reader.clock.columns, "time")
        roles |= {reader.clock.series: "series", reader.target: "target"}
        return {
            "task": "forecasting",
            "target": self.columns[reader.target].name,
            "horizon": reader.horizon,
            "step": reader.step.text(self.columns[reader.clock.time]),
            "cycles": list(map(reader.n_steps, reader.cycles)),
            "columns": [
                {"name": column.name, "kind": column.kind, "role": roles.get(j, "not used")}
                for j, column in enumerate(self.columns)
            ],
            "reading": self.reading.to_dict(),
            "backtest": {
                name: errors.tolist() for name, errors in self.model.backtest._asdict().items()
            },
        }


class SavedModel(Saved[Model]):
    """A model file that holds a model that predicts."""

    @property
    def target_names(self) -> tuple[str, ...]:
        """The targets' names, or none if the file has no note of them."""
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
        """The kind of column that the targets are read as."""
        classes = self.model.target.classes.tolist()
        if classes and isinstance(classes[0], str):
            return "category"
        if classes and isinstance(classes[0], bool):
            return "boolean"
        return "number"

    def training(self, target_names: Sequence[str] = ()) -> Training:
        """Return what a file's reader needs to know of the columns.

        ``target_names`` are the file's names for the targets, where the user has given them.
        """
        profile = self.model.profile
        inputs = self._trained_inputs(np.fmax(np.abs(profile.lows), np.abs(profile.highs)))
        file_names = target_names or self.target_names
        sizes = self._target_sizes()
        targets = []
        for file_name, trained_name, size in zip(file_names, self.targets, sizes, strict=False):
            trained = self._trained(trained_name, self.target_kind, self.classes, size)
            targets.append(replace(trained, name=file_name))
        return Training(inputs, targets, self.has_feature_names)

    def _target_sizes(self) -> Floats:
        """Estimate each target's greatest absolute value in training."""
        target = self.model.target
        if isinstance(target, Quantities):  # It keeps no range, so take three deviations.
            return np.abs(target.means) + 3 * target.scales
        if self.target_kind == "number":
            return np.asarray(np.abs(target.classes)[-1:])
        return np.zeros(1)

    @property
    def measured(self) -> list[str]:
        """The columns that the model uses, but for those of a log's clock."""
        clock = self.model.clock_columns
        return [
            column.name
            for j, column in enumerate(self.columns)
            if column.is_used and j not in clock
        ]

    @property
    def errors(self) -> list[HeldOutError]:
        """The held-out errors, for each measure and each target."""
        errors = []
        for measure, values in self.model.held_out_errors.items():
            for name, (model, constant) in zip(self.targets, values.T.tolist(), strict=True):
                errors.append(HeldOutError(name, measure, model, constant))
        return errors

    def facts(self) -> dict[str, Any]:
        """Describe the model in JSON values."""
        profile = self.model.profile
        holdout = self.model.calibration.holdout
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
                    "name": column.name,
                    "kind": column.kind,
                    "used": column.is_used,
                    "missing_share": share if column.is_used else None,
                }
                for column, share in shares
            ],
            "reading": self.reading.to_dict(),
            "held_out": {
                "rows": holdout.n_rows,
                "left_out": holdout.n_left_out,
                "group": self.notes.get("group"),
                "time": self.notes.get("time"),
            },
            "errors": [error._asdict() for error in self.errors],
            "history": self._history(),
            "survival": self._survival(),
        }

    def _survival(self) -> dict[str, Any] | None:
        """Describe a survival model's event and times. Other models give `None`."""
        target = self.model.target
        if not isinstance(target, Survival):
            return None
        return {
            "event": self.notes.get("event"),
            "last_follow_up": target.last_follow_up,
            "scored_times": target.times.tolist(),
        }

    def _history(self) -> dict[str, Any] | None:
        """Describe a log's clock, memory and inputs from the past. Other models give `None`."""
        if not isinstance(self.model, LogModel):
            return None
        memory = self.model.memory
        clock = memory.dynamics.clock
        history = memory.history
        inputs = zip(
            memory.history_sources,
            history.spans.tolist(),
            history.delays.tolist(),
            history.channels >= memory.dynamics.n_channels,
            strict=True,
        )
        return {
            "time": self.columns[clock.time].name,
            "series": None if clock.series is None else self.columns[clock.series].name,
            "step": clock.step,
            "remembered_rows": sum(
                len(page.moments) for pages in memory.series.values() for page in pages
            ),
            "inputs": [
                {
                    "column": self.columns[j].name,
                    "span": span,
                    "delay": delay,
                    "of_other_series": bool(of_other_series),
                }
                for j, span, delay, of_other_series in inputs
            ],
        }


_Saved = TypeVar("_Saved", SavedModel, SavedImputer, SavedForecaster)
# What each kind of file holds, and the command that takes it.
_CONTENTS = {
    SavedModel: ("a model that predicts", "apply it with {predict}"),
    SavedImputer: ("an imputer", "apply it with {imputer}"),
    SavedForecaster: ("a forecaster", "apply it with {forecaster}"),
}


def load_saved(path: str) -> SavedModel | SavedImputer | SavedForecaster:
    """Load a model file, whichever kind it is."""
    file = ModelFile[Any].load(path)
    if isinstance(file.model, Model):
        return SavedModel(**vars(file))
    if isinstance(file.model, Imputer):
        return SavedImputer(**vars(file))
    return SavedForecaster(**vars(file))


def load_as(kind: type[_Saved], path: str) -> _Saved:
    """Load one kind of model file, and refuse the others."""
    saved = load_saved(path)
    if not isinstance(saved, kind):
        content, remedy = _CONTENTS[type(saved)]
        raise InputError(f"holds {content}", remedy, file=path)
    return saved
