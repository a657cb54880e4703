"""``uelm update``"""

from uelm.cli import console
from uelm.cli.fit import check_model_output
from uelm.cli.options import INFERRED, ColumnNames, Data, Jobs, ModelOutput, Reading, Switch


def update(
    model: str,
    data: Data,
    /,
    *,
    output: ModelOutput,
    recalibrate: Switch = False,
    target: ColumnNames = (),
    allow_absent: Switch = False,
    jobs: Jobs = -1,
    reading: Reading = INFERRED,
) -> None:
    """Let a model of a log remember new rows, and learn from whichever labels they have.

    A label may come late, even in a table of nothing but times and labels. Rows that the model
    already has count once. The output may be the model's own file, which is replaced in one step.

    Examples:
      uelm update plant.uelm today.csv -o plant.uelm
      uelm update plant.uelm laboratory.csv -o plant.uelm
      uelm update visits.uelm recent.csv --recalibrate -o visits.uelm

    Parameters
    ----------
    model
        A file from uelm fit --history or, with --recalibrate, any model file.
    recalibrate
        Only renew the intervals or sets, from these rows with known targets.
    target
        The target's column, if the model does not know its name.
    allow_absent
        Take a column that the table lacks for a column of holes.
    """
    check_model_output(output, data)

    from uelm.workflow.matching import Matcher
    from uelm.workflow.saved import load_model
    from uelm.workflow.update import recalibrate_file, update_file

    with console.working(jobs) as terminal:
        matcher = Matcher(load_model(model), reading, terminal, allow_absent=allow_absent)
        saved = (recalibrate_file if recalibrate else update_file)(matcher, data, target)
    saved.save(output)
    console.note_written(output)
