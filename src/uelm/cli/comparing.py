"""What `evaluate` and `report` share: from a file to a cross-validated comparison."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter, validators

from uelm.cli import console

if TYPE_CHECKING:
    from uelm.cli.dataset import Dataset
    from uelm.evaluation.comparison import Comparison

Presets = Annotated[
    tuple[Literal["balanced", "fast", "paper"], ...],
    Parameter(
        show_default=False,
        help="A preset to compare, in place of all three. Repeatable; the first is the reference.",
    ),
]
Folds = Annotated[
    int,
    Parameter(
        validator=validators.Number(gte=2), help="Folds of the cross-validation, or periods."
    ),
]
MaxRows = Annotated[
    int,
    Parameter(validator=validators.Number(gte=10), help="Sample a larger table down to this size."),
]
ALL_PRESETS: Presets = ("balanced", "fast", "paper")
MOST_ROWS = 20_000


def compare(
    dataset: "Dataset", presets: Sequence[str], n_folds: int, max_rows: int, seed: int
) -> "Comparison":
    from uelm.estimators.arguments import make_batch
    from uelm.evaluation.comparison import cross_validate
    from uelm.evaluation.methods import methods_for
    from uelm.evaluation.splits import make_splits
    from uelm.evaluation.study import Study

    problem, extras = dataset.problem, (dataset.weights, dataset.groups, dataset.times)
    rows = make_batch(dataset.X, dataset.y, *extras, classify=problem.classify)
    study = Study.of(
        rows, problem.targets, classify=problem.classify, categorical=problem.categorical, seed=seed
    )
    if len(study.rows) > max_rows:
        console.note(f"using a random {max_rows:,} of {len(study.rows):,} rows; see --max-rows")
        study = study.at_most(max_rows)
    splits, methods = make_splits(study, n_folds), methods_for(presets)
    with console.progress("Comparing", len(splits) * len(methods)) as bar:

        def begin(step: str) -> None:
            bar.describe(step)
            bar.advance()

        return cross_validate(study, splits, methods, begin)
