"""The fit of a log: learn its dynamics, add the past to each labelled row, and fit those rows.

All rows teach the dynamics. Those with a label, each with its past, are then fitted as any table
is, with whole stretches of time or whole series as its folds. Last, the tracker learns from the
held-out errors, and the memory takes in the end of each series.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.special import ndtri, stdtrit

from uelm._typing import Floats, Ints
from uelm.cells import Cells
from uelm.columns.schema import Schema
from uelm.encoding.encoder import Feature, fit_encoder
from uelm.encoding.outliers import fit_fences, outside, widened
from uelm.encoding.warp import z_scores
from uelm.engine.rows import Batch, MemoryRows, Rows, weights_of
from uelm.logs.checks import fit_step_limits, judged_readings
from uelm.logs.clock import Stamps, Timeline, shared_time_warnings
from uelm.logs.dynamics import Channels, fit_channels, fit_dynamics, measured_columns
from uelm.logs.history import History, PastInput
from uelm.logs.history_choice import Trial, choose_history
from uelm.logs.learning import Lesson, learn
from uelm.logs.memory import Memory
from uelm.logs.model import LogModel
from uelm.logs.rows import Blocks, LogRows, cut_blocks, gather_log, holds_out_series, usable_splits
from uelm.logs.tracking import Labelled, Tracker, fit_tracker
from uelm.logs.watch import fit_repeats
from uelm.messages import InputError, InputWarning, counted, naming
from uelm.model.drift import fit_profile
from uelm.model.model import Model
from uelm.options import Options, Splitter
from uelm.targets import target_for
from uelm.targets.base import count_partly_labelled, has_label, partial_label_warnings
from uelm.targets.classes import MOST_CLASSES
from uelm.targets.limits import quantity_cells, refuse_limits_in_log
from uelm.training.examples import ExampleReader, Examples, fit_limits
from uelm.training.folds import encoding_folds
from uelm.training.members import Sample
from uelm.training.offer import Offer
from uelm.training.presets import recipe_for
from uelm.training.structure import principal
from uelm.training.tables import Progress, fit_sample, vetting_warnings
from uelm.uncertainty.calibration import HeldOutAnswers

_WARP = 0.3  # of the channels: enough to shorten a heavy tail, while averages stay nearly linear
_MOST_LABELS = 200_000  # in a log, the rows between these are all but copies of them
_MOST_TRIED = 8000  # labels that choose the history
_RUN = 250  # of those, that follow each other
_MOST_RESPONSES = 3  # principal components of the targets, which choose the history
_WATCHED_ROWS = 1000  # from which the watches on the sensors start
_MOST_TRACKED = 20_000  # of the latest labels, from which the tracking of errors starts


def fit_log(
    rows: Rows, options: Options, progress: Progress
) -> tuple[LogModel, list[InputWarning]]:
    """Fit a model with a memory. Also returns the warnings about the log."""
    rng = np.random.default_rng(options.seed)
    recipe = recipe_for(options)
    progress("Ordering rows")
    log = gather_log(rows, options)
    cells = log.schema.read(log.batch.X, log.indices)
    labelled = _labelled_rows(log)
    reader = _fit_reader(log, cells.values, labelled, options)
    is_outlier = outside(cells.values, reader.fences)
    cells = cells.hiding(is_outlier)

    progress("Learning the dynamics")
    memory = _blank_memory(log, cells, reader)
    stamps = log.stamps.where(labelled)
    responses = reader.target.encode(log.batch.y[labelled])
    are_series = holds_out_series(log.stamps, labelled, responses, memory.dynamics.side_by_side)
    blocks = cut_blocks(stamps, recipe.n_networks(len(labelled)), are_series)
    schema, input_schema = _schemas(log, blocks)
    reader = replace(reader, schema=input_schema)
    if blocks.are_series:
        cells = cells.hiding(np.arange(cells.shape[1]) == log.clock.series)

    progress("Choosing the history")
    choices: list[Ints] = [np.empty(0, np.intp)]
    if not recipe.as_published:
        history, choices = _choose_history(
            log, cells, labelled, memory=memory, reader=reader, blocks=blocks, rng=rng
        )
        memory = replace(memory, history=history)

    batch = _with_past(log, cells, labelled, memory=memory, blocks=blocks)
    past_reader = replace(reader, offer=_offer(memory, choices))
    examples, _ = past_reader.read(batch, np.arange(len(batch)))
    sample = Sample(len(batch), batch, examples)
    splitter = options.splitter
    if splitter:
        options = replace(options, splitter=lambda _: _labelled_splits(splitter, log, labelled))
    model, held, typos = fit_sample(
        MemoryRows(batch), sample, past_reader, options, rng=rng, progress=progress
    )

    progress("Remembering the last row of each series")
    tracker = _fit_tracker(model, held, stamps, blocks, log.clock.step)
    newcomer_size = _newcomer_size(model, examples.cells, log.clock.series)
    memory = replace(memory, tracker=replace(tracker, newcomer_size=newcomer_size))
    model = replace(model, schema=schema, profile=fit_profile(cells, len(labelled)))
    memory = _remember(model, memory, cells, log.stamps, labelled=labelled, examples=examples)
    log_model = _watching(model, memory, log, cells)

    # Warnings count the rows as the user gave them.
    places = [(labelled[i], j) for i, j in typos] + list(map(tuple, np.argwhere(is_outlier)))
    typos = [(int(log.indices[i]), int(j)) for i, j in places]
    examples = examples._replace(indices=log.indices[labelled], cells=cells[labelled])
    findings = [
        *replace(reader, schema=log.schema).warnings(typos, batch, examples),
        *partial_label_warnings(count_partly_labelled(log.batch.y)),
        *_length_warnings(log),
        *shared_time_warnings(log.stamps),
        *vetting_warnings(log.schema, log.batch.X, options),
    ]
    return log_model, findings


def _labelled_rows(log: LogRows) -> Ints:
    """The rows that have a target and some weight or, if they are too many, a sample of them."""
    rows = np.flatnonzero(has_label(log.batch.y) & (weights_of(log.batch) > 0))
    if len(rows) < 2:
        problem = "Fitting needs two rows or more with a target and a weight that is not zero"
        raise InputError(f"{problem}; got {counted(len(rows), 'sample')}")
    if len(rows) <= _MOST_LABELS:
        return rows
    # At random, since a stride could meet only one hour of the day. A rare class keeps a row.
    chosen = np.random.default_rng(0).choice(len(rows), _MOST_LABELS, replace=False)
    _, first_of_each = np.unique(log.batch.y[rows].astype(str), return_index=True, axis=0)
    return rows[np.union1d(chosen, first_of_each[: MOST_CLASSES + 1])]


def _fit_reader(log: LogRows, cells: Floats, labelled: Ints, options: Options) -> ExampleReader:
    """Fit the target's scale and the outliers' fences, which the unlabelled rows widen.

    Copies are not looked for: in a log, rows that are alike are a steady plant.
    """
    y = log.batch.y[labelled]
    weights = weights_of(log.batch)[labelled]
    with naming("", lambda row: int(log.indices[labelled[row]])):
        summary = target_for(options).summarise(y, 0)
        if options.task == "regression":
            refuse_limits_in_log(quantity_cells(y))
    reader = fit_limits(log.schema, cells[labelled], y, weights, summary=summary, options=options)
    judged = log.schema.numbers.copy()
    judged[log.clock.columns] = False
    return replace(reader, fences=widened(reader.fences, fit_fences(cells, judged)))


def _blank_memory(log: LogRows, cells: Cells, reader: ExampleReader) -> Memory:
    """A memory with fitted dynamics, but with no history, no fitted tracker and no rows."""
    columns = measured_columns(log.schema, cells.values, log.clock)
    if len(columns):
        channels = fit_channels(log.schema, cells, columns, _WARP)
    else:
        # Labels can be followed even where no input is a number. This channel is always zero.
        channels = Channels((Feature(log.clock.time, "plain"),), z_scores(Cells(np.zeros((1, 1)))))
    # A replay sees no later row, so it cannot tell a stretch's own pace.
    times = log.clock.times(cells.values, log.stamps, at_own_pace=False)
    return Memory(
        dynamics=fit_dynamics(log.schema, cells, log.stamps, log.clock, channels, times=times),
        history=History.of([]),
        tracker=Tracker(),
        n_columns=cells.shape[1],
        n_outputs=reader.target.n_outputs,
        series={},
        watches={},
    )


def _schemas(log: LogRows, blocks: Blocks) -> tuple[Schema, Schema]:
    """The model's schema, and the one that its networks see.

    A time that is a number is an input only as a series' age; otherwise later rows all lie past
    its range. The label of one series among many would only be learnt by heart.
    """
    clock = log.clock
    columns = list(log.schema.columns)
    if clock.series is not None and blocks.are_series:
        columns[clock.series] = replace(columns[clock.series], levels=())
    schema = Schema(tuple(columns))
    if columns[clock.time].kind == "number" and not blocks.are_series:
        return schema, schema.without(clock.time)
    return schema, schema


def _choose_history(
    log: LogRows,
    cells: Cells,
    labelled: Ints,
    *,
    memory: Memory,
    reader: ExampleReader,
    blocks: Blocks,
    rng: np.random.Generator,
) -> tuple[History, list[Ints]]:
    """Prepare a `Trial` of some labelled rows, and let `choose_history` decide on it."""
    # Of a long log, take every so many runs of consecutive labels, which delays need.
    stride = len(labelled) // _MOST_TRIED + 1
    is_in_run = np.arange(len(labelled)) // _RUN % stride == 0
    tried = np.flatnonzero(is_in_run & ~reader.target.outliers(log.batch.y[labelled]))
    rows = labelled[tried]

    dynamics = memory.dynamics
    Y = principal(reader.target.encode(log.batch.y[rows]), _MOST_RESPONSES)
    folds = encoding_folds(rows)
    encoder = fit_encoder(
        reader.schema, cells[rows], Y, weights=np.ones(len(rows)), folds=folds, fit_warp=z_scores
    )
    is_channel = np.isin(encoder.sources, dynamics.channels.sources)
    timeline = Timeline.of(log.stamps)
    steps, _ = log.clock.steps(timeline.pauses)
    trial = Trial(
        plain=np.nan_to_num(encoder(cells[rows], folds).values[:, ~is_channel]),
        Y=Y,
        places=(steps.cumsum() - 1)[timeline.of_row[rows]],
        splits=usable_splits([(train[tried], test[tried]) for train, test in blocks.splits]),
    )

    def recall(history: History, wanted: Ints | slice = rows) -> Floats:
        return replace(memory, history=history).recall(cells, log.stamps, wanted)

    every_channel = History.of([PastInput(channel) for channel in range(dynamics.n_all_channels)])
    filtered = timeline.merged(recall(every_channel, slice(None)))
    at_every_step = filtered.astype(np.float32).repeat(steps, axis=0)
    return choose_history(trial, at_every_step, dynamics.n_channels, recall, rng)


def _with_past(
    log: LogRows, cells: Cells, labelled: Ints, *, memory: Memory, blocks: Blocks
) -> Batch:
    """The labelled rows with their past but no corrections, grouped by the user or by blocks."""
    X = memory.with_past(cells, log.stamps, labelled, corrects=False)
    batch = replace(log.batch, X=None)[labelled]  # without a copy of the table's columns
    groups = blocks.codes if batch.groups is None else batch.groups
    return Batch(X, batch.y, batch.weights, groups)


def _offer(memory: Memory, choices: list[Ints]) -> Offer:
    return Offer(
        channels=memory.dynamics.channels.features,
        history_channels=memory.history_channels,
        history_sources=memory.history_sources,
        history_spans=memory.history.spans,
        choices=choices,
    )


def _labelled_splits(
    splitter: Splitter, log: LogRows, labelled: Ints
) -> Iterator[tuple[Ints, Ints]]:
    """Split the rows in the order that the user gave them, and count among the labelled ones."""
    as_given = np.argsort(log.indices)
    places = np.full(len(log.indices), -1)
    places[labelled] = np.arange(len(labelled))
    for train_rows, test_rows in splitter(log.batch[as_given]):
        train = places[as_given[train_rows]]
        test = places[as_given[test_rows]]
        yield train[train >= 0], test[test >= 0]


def _fit_tracker(
    model: Model, held: HeldOutAnswers, stamps: Stamps, blocks: Blocks, step: float
) -> Tracker:
    """Fit the tracker to the held-out errors.

    Each block's errors are another network's, so each block counts as a series of its own.
    """
    stamps = stamps.where(held.rows)
    series = stamps.series * (blocks.codes.max() + 1) + blocks.codes[held.rows]
    timeline = Timeline.of(stamps._replace(series=series))
    target = model.target
    responses = target.encode(held.y)
    outputs = held.outputs[:, : responses.shape[1]]
    labelled = Labelled(
        pauses=timeline.pauses / step,
        targets=timeline.merged(target.tracked(responses, outputs)),
        outputs=timeline.merged(outputs),
        deviations=timeline.merged(target.working_deviations(held.parts, model.calibration)),
    )
    tracker = fit_tracker(labelled)
    return replace(tracker, odd_limit=np.inf) if len(target.classes) else tracker  # no class is odd


def _newcomer_size(model: Model, cells: Cells, series: int | None) -> float:
    """How much larger the errors are in a new series than the model takes them to be.

    Where the series' name is an input, swapping it for another shows the variance between series.
    Few series tell little of that, so it is widened as in Student's prediction interval.
    """
    n_series = 0 if series is None else len(model.schema.columns[series].levels)
    if n_series < 2 or not model.target.needs_variance:
        return 1.0
    rng = np.random.default_rng(0)
    cells = cells[rng.permutation(len(cells))[:_WATCHED_ROWS]]
    is_name = np.arange(cells.shape[1]) == series
    others = (cells.values + rng.integers(1, n_series, (len(cells), 1))) % n_series
    named, swapped, unnamed = (
        model.ensemble.variance_parts(cells.with_values(np.where(is_name, codes, cells.values)))
        for codes in (cells.values, others, np.nan)
    )
    between = np.mean((swapped.outputs - named.outputs) ** 2) / 2
    widening = (1 + 1 / n_series) * (stdtrit(n_series - 1, 0.95) / ndtri(0.95)) ** 2
    within, assumed = (
        np.mean(model.target.working_deviations(parts, model.calibration) ** 2)
        for parts in (named, unnamed)
    )
    return float(np.sqrt(max((within + widening * between) / assumed, 1.0)))


def _watching(model: Model, memory: Memory, log: LogRows, cells: Cells) -> LogModel:
    """Make the log's model, with the limits of its checks and a watch on its latest rows."""
    log_model = LogModel(
        **vars(model),
        memory=memory,
        step_limits=fit_step_limits(memory, model.schema, cells, log.stamps),
        repeats=fit_repeats(judged_readings(memory, model.schema, cells), log.stamps.series),
    )
    latest = np.argsort(log.stamps.instants, kind="stable")[-_WATCHED_ROWS:]
    watches = log_model.watch(cells[latest], log.stamps.where(latest)).watches
    # A drift that began in training is still news to the user.
    untold = {name: watch._replace(n_told=0 * watch.n_told) for name, watch in watches.items()}
    return replace(log_model, memory=replace(memory, watches=untold))


def _remember(
    model: Model,
    memory: Memory,
    cells: Cells,
    stamps: Stamps,
    *,
    labelled: Ints,
    examples: Examples,
) -> Memory:
    """Have the memory learn training's rows, with the latest labels."""
    counting = np.flatnonzero(examples.weights > 0)
    by_time = np.argsort(stamps.instants[labelled[counting]], kind="stable")
    latest = counting[by_time[-_MOST_TRACKED:]]
    responses = np.full((len(cells), memory.n_outputs), np.nan)
    responses[labelled[latest]] = examples.Y[latest]

    def answer(cells_with_past: Cells) -> tuple[Floats, Floats]:
        # These rows were learnt from, so their errors tell nothing about the next ones' size.
        deviations = np.full((len(cells_with_past), memory.n_outputs), np.nan)
        return model.ensemble.outputs(cells_with_past), deviations

    lesson = Lesson(responses, np.zeros(cells.shape, bool), answer, model.target.tracked)
    return learn(memory, cells, stamps, lesson, keeps_little=True).memory


def _length_warnings(log: LogRows) -> Iterator[InputWarning]:
    if len(log.indices) < log.n_rows:
        share = f"{len(log.indices):,} of its {log.n_rows:,} rows"
        yield InputWarning(
            f"The time series is learnt from {share}, in stretches from its whole span"
        )
