"""The fit, of a table or of a log."""

from uelm.engine.rows import Rows
from uelm.messages import InputWarning
from uelm.model.model import Model
from uelm.options import Options
from uelm.training.logs import fit_log
from uelm.training.tables import Progress, fit_table


def fit_model(
    rows: Rows, options: Options, progress: Progress = lambda step: None
) -> tuple[Model, list[InputWarning]]:
    return (fit_log if options.is_log else fit_table)(rows, options, progress)
