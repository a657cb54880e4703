"""A table made ready for comparing methods on it, and folds that do not leak.

A `Study` holds the rows that can be scored. `make_splits` cuts it into folds that respect its
times, its groups or its copied rows, and `independent_units` gives standard errors the same care.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import GroupKFold

from uelm._typing import Floats, Ints, Mask
from uelm.columns.schema import Schema, infer_schema
from uelm.columns.table import labels
from uelm.engine.rows import Batch, MemoryRows, weights_of
from uelm.logs.clock import shared_time_warnings
from uelm.logs.rows import LogRows, gather_log
from uelm.messages import InputError, InputWarning, naming
from uelm.options import Options
from uelm.targets import target_for
from uelm.targets.base import Target, has_label
from uelm.targets.survival import Survival
from uelm.training.examples import fit_reader, survey
from uelm.training.folds import forward_splits

_PERIODS = 20  # long enough to be nearly independent, and enough of them to tell a spread


@dataclass(frozen=True)
class Study:
    """The rows on which methods are compared, and what is to be predicted from them.

    ``schema`` and ``target`` describe all rows. They serve to score and to present results: a
    method gets its own training rows, and learns its encoding from those.
    """

    rows: Batch  # those with a target and a weight above zero
    originals: Ints  # one code for the rows that may be copies of each other
    target_names: tuple[str, ...]
    target: Target
    schema: Schema
    options: Options
    warnings: list[InputWarning]
    unlabelled: Batch  # the rows without a target, which teach about the inputs or a log's past

    @classmethod
    def of(cls, rows: Batch, target_names: tuple[str, ...], options: Options) -> Self:
        """Make a study of a table or of a log.

        It raises and warns as a fit would. That happens here, before any fold is cut, while
        messages can still count the whole table's rows.
        """
        make = cls._of_log if options.is_log else cls._of_table
        return make(rows, target_names, options)

    @classmethod
    def _of_log(cls, rows: Batch, target_names: tuple[str, ...], options: Options) -> Self:
        """Make a study of the labelled rows, and keep the others as their history."""
        log = gather_log(MemoryRows(rows), options)
        if log.clock.counts_days:
            rows = _with_dates(rows, log)
        is_labelled = has_label(rows.y) & (weights_of(rows) > 0)
        labelled = np.flatnonzero(is_labelled)

        def row_in_log(row: int) -> int:
            return int(labelled[row])

        with naming("", row_in_log):
            study = cls._of_table(rows[labelled], target_names, options)
        warnings = [warning.within("", row_in_log) for warning in study.warnings]
        warnings += shared_time_warnings(log.stamps)
        return replace(study, warnings=warnings, unlabelled=rows[np.flatnonzero(~is_labelled)])

    @classmethod
    def _of_table(cls, rows: Batch, target_names: tuple[str, ...], options: Options) -> Self:
        whole = survey(MemoryRows(rows), target_for(options))
        is_labelled = whole.labelled()
        if np.count_nonzero(weights_of(rows)[is_labelled]) < 2:
            raise InputError("Comparing methods needs two rows or more whose weight is not zero.")
        reader = fit_reader(rows, np.arange(len(rows)), whole, row_by_row(options))
        if options.is_log:
            reader = replace(reader, copies=None)
        if not any(column.is_used for column in reader.schema.columns):
            raise InputError("No column is left to predict from: all are empty, ids or free text.")
        unlabelled = rows[np.flatnonzero(~is_labelled)]
        indices = np.flatnonzero(is_labelled)
        rows = rows[indices]
        examples, typos = reader.read(rows, indices)
        # A row with a typo is scored too, since a method has to meet it.
        weighted = np.flatnonzero(weights_of(rows))
        return cls(
            rows=rows[weighted],
            originals=examples.originals[weighted],
            target_names=target_names,
            target=reader.target,
            schema=reader.schema,
            options=options,
            warnings=reader.warnings(typos, rows, examples),
            unlabelled=unlabelled,
        )

    def unlabelled_with(self, train: Batch) -> Mask:
        """Mark the unlabelled rows that go with training rows: none later, none of a test group."""
        if train.times is not None:
            return np.asarray(self.unlabelled.times <= train.times.max())
        if train.groups is None:
            return np.ones(len(self.unlabelled), bool)
        groups = set(labels(train.groups))
        if not self.options.is_log:  # a log's groups without any label are later history
            groups |= set(labels(self.unlabelled.groups)) - set(labels(self.rows.groups))
        return np.array([group in groups for group in labels(self.unlabelled.groups)], bool)

    def schema_of(self, train: Batch) -> Schema:
        """Infer the columns from training rows alone, so that no test row leaks into a method."""
        return infer_schema(train.X, row_by_row(self.options))

    @cached_property
    def used_columns(self) -> Ints:
        """The positions of the columns that serve as inputs."""
        return np.flatnonzero([column.is_used for column in self.schema.columns])

    @cached_property
    def holes(self) -> Mask:
        """Which cells are missing, of shape (rows, used columns). A censored cell is not."""
        return self.schema.read(self.rows.X).missing[:, self.used_columns]

    def over_all_classes(self, answers: Floats, known: NDArray[Any]) -> Floats:
        """Widen the probabilities of the ``known`` classes with zeros for the study's other ones.

        A fold's training rows may lack a class. Without classes, the answers stay as they are.
        """
        if not len(known):
            return answers
        widened = np.zeros((len(answers), len(self.target.classes)))
        widened[:, np.searchsorted(self.target.classes, known)] = answers
        return widened

    def scored_at(self, times: Sequence[float]) -> Self:
        """Have a study of survival score the risks by these times."""
        if not isinstance(self.target, Survival):
            raise InputError("is for survival", "pass {task:'survival'} too", option="at")
        return replace(
            self, target=self.target.at(np.unique(self.target.checked_times(times, "at")))
        )

    def at_most(self, n_rows: int) -> Self:
        """Keep a random sample of the rows, in order. A log keeps its latest rows, or groups."""
        if not self.options.is_log:
            chosen = np.random.default_rng(self.options.seed).permutation(len(self.rows))[:n_rows]
            return self._only(np.sort(chosen))
        keys = _group_codes(self) if self.rows.times is None else self.rows.times
        latest = self._only(np.sort(np.argsort(keys, kind="stable")[-n_rows:]))
        if latest.rows.times is None:
            return latest
        is_recent = self.unlabelled.times >= latest.rows.times.min()
        return replace(latest, unlabelled=self.unlabelled[np.flatnonzero(is_recent)])

    def _only(self, rows: Ints) -> Self:
        return replace(self, rows=self.rows[rows], originals=self.originals[rows])


def row_by_row(options: Options) -> Options:
    """Return the options for a fit that does not use a log's history."""
    return replace(options, time=None, series=None)


class Split(NamedTuple):
    """The positions of one fold's training rows and test rows in the study."""

    train: Ints
    test: Ints


def make_splits(study: Study, n_folds: int) -> list[Split]:
    """Cut a study into periods if it has times, else into whole groups, else into random folds.

    Each row is tested once; with times, only the last two thirds of the rows are.
    """
    rows = study.rows
    if len(rows) < 2 * n_folds:
        raise InputError(f"{len(rows)} rows are too few for {n_folds} folds", "lower {folds}")
    if rows.times is not None:
        return [Split(*sides) for sides in forward_splits(rows.times, n_folds)]
    if rows.groups is not None:
        return _by_group(_group_codes(study), n_folds, study.options.seed)
    return _at_random(study, n_folds)


def _at_random(study: Study, n_folds: int) -> list[Split]:
    """Make stratified random folds, in which the copies of a row follow their original."""
    _, firsts, codes = np.unique(study.originals, return_index=True, return_inverse=True)
    if len(firsts) < 2 * n_folds:
        problem = f"{len(firsts)} different rows are too few for {n_folds} folds"
        raise InputError(problem, "lower {folds}")
    order = np.random.default_rng(study.options.seed).permutation(len(firsts))
    # Sorted by class and dealt out in turn, each fold gets its share of every class.
    strata = study.target.strata(study.rows.y[firsts])
    order = order[np.argsort(strata[order], kind="stable")]
    fold_of_original = np.argsort(order) % n_folds
    folds = fold_of_original[codes]
    return [Split(np.flatnonzero(folds != k), np.flatnonzero(folds == k)) for k in range(n_folds)]


def _by_group(groups: Ints, n_folds: int, seed: int) -> list[Split]:
    n_groups = groups.max() + 1
    if n_groups < max(n_folds, 4 if n_folds == 2 else 3):
        raise InputError(
            f"Too few groups ({n_groups}) for {n_folds} folds: each fold needs its own to test on, "
            "and two others to train on",
            "change {folds}, or leave out {groups}",
        )
    splitter = GroupKFold(n_folds, shuffle=True, random_state=seed)
    return [Split(*sides) for sides in splitter.split(groups, groups=groups)]


def independent_units(study: Study, tested: Ints) -> Ints:
    """Give each tested row the code of a unit whose errors are independent of other units'.

    The unit is the row's span of time, else its group, else the row together with its copies.
    """
    if study.rows.times is not None:
        ranks = np.unique(study.rows.times[tested], return_inverse=True)[1]
        return np.asarray(ranks * _PERIODS // (ranks.max() + 1))
    if study.rows.groups is not None:
        return _group_codes(study)[tested]
    return study.originals[tested]


def _with_dates(rows: Batch, log: LogRows) -> Batch:
    """Give a log's times of day their days, since folds lose the order that tells them."""
    instants = log.clock.stamps(log.schema, rows.X).instants
    columns = list(rows.X.columns)
    columns[log.clock.time] = np.round(instants * 1e6).astype("datetime64[us]")
    times = None if rows.times is None else instants
    return replace(rows, X=replace(rows.X, columns=tuple(columns)), times=times)


def _group_codes(study: Study) -> Ints:
    """Number each row's group from 0, in the order of the groups' labels."""
    return np.unique(np.array(labels(study.rows.groups), dtype=object), return_inverse=True)[1]
