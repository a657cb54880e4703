"""What `fit` and `inspect` say about a model."""

from typing import Any

from uelm.cli import console
from uelm.cli.saved import SavedModel
from uelm.files.names import counted, listed, quoted


def model_facts(saved: SavedModel) -> dict[str, Any]:
    """A model in JSON values."""
    profile, holdout = saved.model.profile, saved.model.calibration.holdout
    measures = (
        [(saved.targets[0], "log_loss"), (saved.targets[0], "error_rate")]
        if saved.classes
        else [(target, "rmse") for target in saved.targets]
    )
    errors = zip(measures, holdout.errors.tolist(), holdout.baselines.tolist(), strict=True)
    shares = zip(saved.columns, profile.hole_shares.tolist(), strict=True)
    return {
        "task": "classification" if saved.classes else "regression",
        "preset": saved.estimator.preset,
        "rows": profile.n_rows,
        "targets": list(saved.target_names),
        "classes": saved.classes,
        "columns": [
            {
                "name": column.name,
                "kind": column.kind,
                "used": column.is_used,
                "missing_share": share if column.is_used else None,
            }
            for column, share in shares
        ],
        "reading": saved.reading.to_dict(),
        "held_out": {"rows": holdout.n_rows, "group": saved.group, "time": saved.time},
        "errors": [
            {"target": target, "measure": measure, "model": own, "constant": constant}
            for (target, measure), own, constant in errors
        ],
    }


def show_model(saved: SavedModel) -> None:
    facts = model_facts(saved)
    of = f" of {listed(saved.target_names)}" if saved.target_names else ""
    rows = counted(facts["rows"], "row")
    console.show(f"A model for {facts['task']}{of}: preset {facts['preset']}, fitted on {rows}")
    if saved.classes:
        console.show(f"Classes: {listed(saved.classes, 20)}")
    if remembered := _flags(facts["reading"]):
        console.show(f"Reads files with {' '.join(remembered)}")
    console.show()
    lines = [
        (c["name"], c["kind"], console.percent(c["missing_share"]) if c["used"] else "not used")
        for c in facts["columns"]
    ]
    console.show_table(("column", "kind", "missing in training"), lines, n_left=2)
    console.show()
    show_holdout(saved)


def show_holdout(saved: SavedModel) -> None:
    """The model's error on rows that it had not seen, beside that of a constant."""
    holdout = saved.model.calibration.holdout
    rows = counted(holdout.n_rows, "unseen row")
    if saved.time:
        rows += f", later in {quoted(saved.time)} than those learnt from"
    if saved.group:
        rows += f", from other {quoted(saved.group)} groups than those learnt from"
    console.show(f"Error on {rows}:")
    pairs = list(zip(holdout.errors, holdout.baselines, strict=True))
    if saved.classes:
        losses, rates = map(_figure, pairs[0]), map(console.percent, pairs[1])
        lines = [("wrong labels", *rates), ("log loss", *losses)]
    else:
        names = [f"RMSE of {name}" for name in saved.targets]
        names = names if saved.target_names or len(names) > 1 else ["RMSE"]
        lines = [(name, *map(_figure, pair)) for name, pair in zip(names, pairs, strict=True)]
    constant = "predicting the class shares" if saved.classes else "predicting the mean"
    console.show_table(("", "this model", constant), lines)


def warn_if_useless(saved: SavedModel) -> None:
    holdout = saved.model.calibration.holdout
    # Classes have one target, and are judged by their first error: the log loss.
    for name, own, constant in zip(saved.targets, holdout.errors, holdout.baselines, strict=False):
        if own >= constant > 0:
            console.warn(f"the model predicts {quoted(name)} no better than a constant does")


def _figure(value: float) -> str:
    return f"{value:,.0f}" if 1e3 <= value < 1e12 else f"{value:.4g}"


def _flags(options: dict[str, Any]) -> list[str]:
    """Reading options as they would be typed."""
    flags = []
    for name, given in options.items():
        flag = name.replace("_", "-")
        if isinstance(given, bool):
            flags.append(f"--{flag}" if given else f"--no-{flag}")
        else:
            flags += [f"--{flag}={v}" for v in (given if isinstance(given, list) else [given])]
    return flags
