"""Bringing a saved model up to date from a table.

Any model can be recalibrated on labelled rows, and a log's model can also take in new rows and late
labels. The functions return a new model, and leave the old one's file as it is.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from uelm.columns.names import resolve_column
from uelm.files.reading import Scan
from uelm.logs.model import as_log_model
from uelm.messages import InputError, Note, counted, listed, naming, warn_about
from uelm.options import Options
from uelm.workflow.fit import load_rows
from uelm.workflow.matching import Matcher
from uelm.workflow.problem import Problem
from uelm.workflow.saved import SavedModel


def recalibrate_file(matcher: Matcher, labelled: str, targets: Sequence[str]) -> SavedModel:
    """Calibrate a model anew on a table of labelled rows.

    ``targets`` may be empty if the model knows its targets' names.
    """
    saved = matcher.saved
    listener = matcher.listener
    if saved.model.target.task == "survival":
        raise InputError(
            "renews intervals or sets, and a survival model has none", option="recalibrate"
        )
    targets = _all_targets(saved, targets)
    table, columns = matcher.open(labelled, targets)
    problem = _problem_for_labels(saved, table, targets)
    rows, kept = load_rows(table, problem, listener)
    listener.step("Recalibrating")
    with naming(table.name):
        usable = np.flatnonzero(problem.usable(table.frame))
        cells = saved.model.read(columns.table(table.frame), usable)
    with kept.naming():
        model = saved.model.recalibrated(cells, rows.y)
    listener.note(Note(f"recalibrated on {counted(kept.n_rows, 'row')}"))
    return saved.holding(model)


def update_file(matcher: Matcher, data: str, targets: Sequence[str]) -> SavedModel:
    """Add a table's rows to the memory of a log's model, and learn from any labels among them.

    The table need not hold the targets, unless ``targets`` names them.
    """
    saved = matcher.saved
    listener = matcher.listener
    are_named = bool(targets)
    model = as_log_model(saved.model)
    targets = _all_targets(saved, targets) if are_named or saved.target_names else ()
    table, columns = matcher.open(data, targets, may_lack_targets=True)
    listener.step("Updating")
    with naming(table.name):
        lacking = [name for name in targets if name in table.absent]
        if lacking:
            if are_named:
                raise InputError(f"lacks {listed(lacking)}", "check {target}")
            listener.note(
                Note(f"no {listed(lacking)}, so the rows are only remembered"), file=table.name
            )
        if not targets:
            listener.note(Note("the model does not know its target's name", "pass {target}"))
        problem = replace(_problem_for_labels(saved, table, targets), history=True)
        y = problem.batch(table.frame).y if targets else None
        update = model.updated(columns.table(table.frame), y)
    warn_about(finding.within(table.name) for finding in update.warnings)
    rows = counted(table.frame.height, "row")
    labels = counted(update.n_labels, "new target value")
    listener.note(Note(f"read {rows}, and learnt from {labels}"))
    return saved.holding(update.model)


def forgotten(saved: SavedModel) -> SavedModel:
    """Drop a log's remembered rows and the names of its series."""
    model, findings = as_log_model(saved.model).forgotten()
    warn_about(findings)
    return saved.holding(model)


def _all_targets(saved: SavedModel, given: Sequence[str]) -> Sequence[str]:
    """Return a name for each of the model's targets: those given, or else those it remembers."""
    targets = given or saved.target_names
    if len(targets) != len(saved.targets):
        count = counted(len(saved.targets), "target")
        raise InputError(f"the model has {count}", "name each with {target}")
    return targets


def _problem_for_labels(saved: SavedModel, table: Scan, targets: Sequence[str]) -> Problem:
    """Pose a problem whose batches serve only for their labels. The targets stand in as inputs."""
    found = tuple(resolve_column(name, table.kinds, "target") for name in targets)
    options = Options(task=saved.model.target.task)
    return Problem(found, found, options, text_labels=saved.target_kind == "category")
