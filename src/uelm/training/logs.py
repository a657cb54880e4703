"""The fit of a log: learn its dynamics, add the past to each labelled row, and fit those rows."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from uelm._typing import Floats, Ints
from uelm.columns.schema import Schema
from uelm.dynamics.clock import Moments, Stamps, shared_time_warnings
from uelm.dynamics.history import History
from uelm.dynamics.log import Channels, fit_channels, fit_dynamics
from uelm.dynamics.tracking import Labelled, Tracker, fit_tracker
from uelm.encoding.encoder import Feature, fit_encoder
from uelm.encoding.outliers import fit_fences, outside, widened
from uelm.encoding.warp import z_scores
from uelm.engine.rows import Batch, MemoryRows, Rows, weights_of
from uelm.messages import InputError, InputWarning, counted, naming
from uelm.model.drift import fit_profile
from uelm.model.health import fit_step_limits
from uelm.model.memory import Memory
from uelm.model.model import Model
from uelm.model.recall import Offer, PastLayout
from uelm.options import Options, Splitter
from uelm.targets import target_for
from uelm.targets.base import has_label, partial_label_warnings
from uelm.targets.classes import MOST_CLASSES
from uelm.training.examples import ExampleReader, Examples, fit_limits
from uelm.training.folds import encoding_folds
from uelm.training.history import Trial, choose_history
from uelm.training.log_rows import Blocks, LogRows, cut_blocks, gather_log
from uelm.training.members import Sample
from uelm.training.presets import recipe_for
from uelm.training.structure import principal
from uelm.training.tables import Progress, fit_sample, vetting_warnings
from uelm.uncertainty.calibration import HeldOutAnswers

_WARP = 0.3  # of the channels: enough to tame a heavy tail, while averages stay nearly linear
_MOST_LABELS = 200_000  # in a log, the rows between these are all but copies of them
_MOST_TRIED, _RUN = 8000, 250  # labels that choose the history, and how many follow each other
_MOST_TOLD = 20_000  # of the latest labels, from which the tracking of errors starts
_GUIDES = 3


def fit_log(rows: Rows, options: Options, progress: Progress) -> tuple[Model, list[InputWarning]]:
    rng = np.random.default_rng(options.seed)
    progress("Ordering rows")
    log = gather_log(rows, options)
    cells, labelled = log.schema.read(log.batch.X, log.indices), _labelled_rows(log)
    reader = _fit_reader(log, cells, labelled, options)
    cells[bad := outside(cells, reader.fences)] = np.nan
    progress("Learning the dynamics")
    memory, stamps = _blank_memory(log, cells, reader), log.stamps.where(labelled)
    side_by_side = memory.dynamics.side_by_side
    blocks = cut_blocks(stamps, recipe_for(options).n_networks(len(labelled)), side_by_side)
    schema, inputs = _schemas(log, blocks)
    if blocks.are_series:
        cells[:, log.clock.series] = np.nan
    reader = replace(reader, schema=inputs)
    progress("Choosing the history")
    choices: list[Ints]
    history, choices = History.of([]), [np.empty(0, np.intp)]
    if not recipe_for(options).as_published:
        history, choices = _choose_history(
            log, cells, labelled, memory=memory, reader=reader, blocks=blocks, rng=rng
        )
    memory = replace(memory, history=history)
    wide_reader = replace(reader, offer=_offer(memory, choices))
    wide = memory.extend(cells, log.stamps, labelled)[:, : -3 * memory.n_outputs]
    own = log.batch[labelled]
    batch = Batch(wide, own.y, own.weights, blocks.codes if own.groups is None else own.groups)
    sample = Sample(len(batch), batch, wide_reader.read(batch, np.arange(len(batch)))[0])
    if given := options.splitter:
        options = replace(options, splitter=lambda _: _among(given, log, labelled))
    model, held, typos = fit_sample(
        MemoryRows(batch), sample, wide_reader, options, rng=rng, progress=progress
    )
    progress("Remembering the last rows")
    memory = replace(memory, tracker=_fit_tracker(model, held, stamps, blocks, log.clock.step))
    model = replace(model, schema=schema, profile=fit_profile(cells, len(labelled)))
    memory = _remember(
        model, memory, cells, log.stamps, labelled=labelled, examples=sample.examples
    )
    alarms = replace(model.alarms, steps=fit_step_limits(memory, schema, cells, log.stamps))
    places = [(labelled[i], j) for i, j in typos] + list(map(tuple, np.argwhere(bad)))
    typos = [(int(log.indices[i]), int(j)) for i, j in places]
    examples = sample.examples._replace(indices=log.indices[labelled], cells=cells[labelled])
    findings = [
        *replace(reader, schema=log.schema).warnings(typos, batch, examples),
        *partial_label_warnings(log.batch.y),
        *_length_warnings(log),
        *shared_time_warnings(log.stamps),
        *vetting_warnings(log.schema, log.batch.X, options),
    ]
    return replace(model, memory=memory, alarms=alarms), findings


def _labelled_rows(log: LogRows) -> Ints:
    rows = np.flatnonzero(has_label(log.batch.y) & (weights_of(log.batch) > 0))
    if len(rows) < 2:
        problem = "Fitting needs two rows or more with a target and a weight that is not zero"
        raise InputError(f"{problem}; got {counted(len(rows), 'sample')}")
    if len(rows) <= _MOST_LABELS:
        return rows
    # At random, since a stride could meet only one hour of the day. A rare class keeps a row.
    chosen = np.random.default_rng(0).choice(len(rows), _MOST_LABELS, replace=False)
    firsts = np.unique(log.batch.y[rows].astype(str), return_index=True, axis=0)[1][
        : MOST_CLASSES + 1
    ]
    return rows[np.union1d(chosen, firsts)]


def _fit_reader(log: LogRows, cells: Floats, labelled: Ints, options: Options) -> ExampleReader:
    """It looks for no copies: in a log, rows that are alike are a steady plant."""
    own = log.batch[labelled]
    with naming("", lambda row: int(log.indices[labelled[row]])):
        summary = target_for(options).summarise(own.y, 0)
    reader = fit_limits(
        log.schema, cells[labelled], own.y, weights_of(own), summary=summary, options=options
    )
    judged = log.schema.numbers.copy()
    judged[log.clock.columns] = False
    return replace(reader, fences=widened(reader.fences, fit_fences(cells, judged)))


def _blank_memory(log: LogRows, cells: Floats, reader: ExampleReader) -> Memory:
    channels = fit_channels(log.schema, cells, log.clock, _WARP)
    # Labels can be followed even where no input is a number. This channel is always zero.
    channels = channels or Channels((Feature(log.clock.time, "plain"),), z_scores(np.zeros((1, 1))))
    dynamics = fit_dynamics(log.schema, cells, log.stamps, log.clock, channels)
    return Memory(dynamics, History.of([]), Tracker(), cells.shape[1], reader.target.n_outputs, {})


def _schemas(log: LogRows, blocks: Blocks) -> tuple[Schema, Schema]:
    """The model's, and the one that its networks see.

    A time that is a number is an input only as a series' age; otherwise later rows all lie past
    its range. The label of one series among many would only be learnt by heart.
    """
    columns, clock = list(log.schema.columns), log.clock
    if clock.series is not None and blocks.are_series:
        columns[clock.series] = replace(columns[clock.series], levels=())
    schema = Schema(tuple(columns))
    is_count = columns[clock.time].kind == "number" and not blocks.are_series
    return schema, schema.without(clock.time) if is_count else schema


def _choose_history(
    log: LogRows,
    cells: Floats,
    labelled: Ints,
    *,
    memory: Memory,
    reader: ExampleReader,
    blocks: Blocks,
    rng: np.random.Generator,
) -> tuple[History, list[Ints]]:
    dynamics, moments = memory.dynamics, Moments.of(log.stamps)
    steps = log.clock.steps(moments.pauses)[0]
    places = (steps.cumsum() - 1)[moments.of_row]
    # Of a long log, runs of consecutive labels, which delays need.
    n_runs = len(labelled) // _MOST_TRIED + 1
    tried = np.flatnonzero(
        (np.arange(len(labelled)) // _RUN % n_runs == 0)
        & ~reader.target.outliers(log.batch.y[labelled])
    )
    rows, y = labelled[tried], log.batch.y[labelled[tried]]
    Y, folds = principal(reader.target.encode(y), _GUIDES), encoding_folds(rows)
    encoder = fit_encoder(
        reader.schema, cells[rows], Y, weights=np.ones(len(rows)), folds=folds, fit_warp=z_scores
    )
    plain = encoder(cells[rows], folds)[:, ~np.isin(encoder.sources, dynamics.channels.sources)]
    splits = [
        (a[tried], b[tried]) for a, b in blocks.splits if a[tried].sum() > 1 and b[tried].any()
    ]

    def recall(history: History, rows: Ints | slice = rows) -> Floats:
        return replace(memory, history=history).recall(cells, log.stamps, rows)

    each = History.of([(c, 1, 0) for c in range(len(dynamics.autoregression.noise))])
    filtered = moments.merged(recall(each, slice(None))).astype(np.float32).repeat(steps, axis=0)
    trial = Trial(np.nan_to_num(plain), Y, places[rows], splits)
    return choose_history(trial, filtered, dynamics.n_channels, recall, rng)


def _offer(memory: Memory, choices: list[Ints]) -> Offer:
    channels = memory.dynamics.channels
    own = np.r_[np.arange(len(channels.features)), memory.dynamics.neighbours.channels]
    behind = own[memory.history.channels].astype(np.intp)
    layout = PastLayout(memory.n_columns, len(channels.features), channels.sources[behind])
    return Offer(layout, channels.features, behind, memory.history.spans, choices)


def _among(splitter: Splitter, log: LogRows, labelled: Ints) -> Iterator[tuple[Ints, Ints]]:
    """A user's splits count the rows as they were given."""
    given, places = np.argsort(log.indices), np.full(len(log.indices), -1)
    places[labelled] = np.arange(len(labelled))
    for sides in splitter(log.batch[given]):
        train, test = (places[given[own]] for own in sides)
        yield train[train >= 0], test[test >= 0]


def _fit_tracker(
    model: Model, held: HeldOutAnswers, stamps: Stamps, blocks: Blocks, step: float
) -> Tracker:
    """Each block's errors are another network's, so each block is a series of its own."""
    stamps, target = stamps.where(held.rows), model.target
    series = stamps.series * (blocks.codes.max() + 1) + blocks.codes[held.rows]
    moments, targets = Moments.of(stamps._replace(series=series)), target.encode(held.y)
    deviations = target.working_deviations(held.parts, model.calibration)
    outputs = held.outputs[:, : targets.shape[1]]
    parts = map(moments.merged, (target.tracked(targets, outputs), outputs, deviations))
    return fit_tracker(Labelled(moments.pauses / step, *parts))


def _remember(
    model: Model,
    memory: Memory,
    cells: Floats,
    stamps: Stamps,
    *,
    labelled: Ints,
    examples: Examples,
) -> Memory:
    """The errors on these rows were learnt from, so they tell nothing about the next ones' size."""
    counts = np.flatnonzero(examples.weights > 0)
    told = counts[np.argsort(stamps.instants[labelled[counts]], kind="stable")[-_MOST_TOLD:]]
    targets = np.full((len(cells), memory.n_outputs), np.nan)
    targets[labelled[told]] = examples.Y[told]

    def answer(wide: Floats) -> tuple[Floats, Floats]:
        return model.ensemble.outputs(wide), np.full((len(wide), memory.n_outputs), np.nan)

    return memory.learn(cells, stamps, targets, answer, model.target.tracked).memory


def _length_warnings(log: LogRows) -> Iterator[InputWarning]:
    if len(log.indices) < log.n_rows:
        share = f"{len(log.indices):,} of its {log.n_rows:,} rows"
        yield InputWarning(f"The log is learnt from {share}, in stretches from all over its time")
