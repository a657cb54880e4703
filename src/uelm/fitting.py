"""The way into a fit, which hands independent rows to `training` and a log to `logs`."""

from uelm.engine.rows import Rows
from uelm.logs.fit import fit_log
from uelm.messages import InputError, InputWarning
from uelm.model.model import Model
from uelm.options import Options
from uelm.training.tables import Progress, fit_table


def fit_model(
    rows: Rows, options: Options, progress: Progress = lambda step: None
) -> tuple[Model, list[InputWarning]]:
    """Fit a model, and return it with the warnings about its rows.

    ``progress`` is called with the name of each step as that starts.
    """
    if options.is_log and options.monotonic_cst is not None:
        problem = "cannot hold in a time series, where a value also acts through later rows"
        raise InputError(problem, "leave out {time:...}", option="monotonic_cst")
    if options.is_log:
        return fit_log(rows, options, progress)
    return fit_table(rows, options, progress)
