"""Fit a mixture's chained equations on rows that it has completed itself."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri, softmax

from uelm._typing import Floats, Mask
from uelm.censoring import is_censored, is_missing
from uelm.density.categories import smoothed_shares
from uelm.engine.threads import row_slices
from uelm.imputation.chain import Chain
from uelm.imputation.domains import FEWEST_ROWS
from uelm.imputation.equations import (
    Completed,
    Equation,
    Role,
    Step,
    Variable,
    residuals,
    term_owners,
    truths,
)
from uelm.imputation.mixtures import Domains, ImputationModel
from uelm.imputation.regressions import Regression, Solution, solve
from uelm.imputation.subjects import Subjects

_LEAST_VARIANCE = 1e-8  # of a standardised number, below the mixture's own floor
_LEAST_LEFT = 0.25  # of the rows' freedom
_MANY_HOLES, _MENDING_SWEEPS = 0.03, 2  # of a column; fewer weaken no effect by a percent
_BY_CHANCE = 0.001  # that random holes seem to depend on other columns
_MOST_ODDS = 20  # times the usual ones, so that no single row decides an equation
# Of the prior on log odds. A tight one offsets their drift away from zero where events are few;
# among more bins, each has less evidence with which to overcome it.
_ROOM_OF_TWO, _ROOM_OF_MORE = 0.375, 1.5
_OPTIMISM = 2  # under bootstrap weights, noise gains this much deviance for each coefficient


class Weights(NamedTuple):
    """Of the rows: the user's, and those times two Bayesian bootstraps."""

    given: Floats
    mixture: Floats
    equations: Floats


def fit_chain(
    model: ImputationModel,
    variables: Sequence[Variable],
    cells: Floats,
    domains: Domains,
    subjects: Subjects | None,
    weights: Weights,
    rng: np.random.Generator,
) -> Chain:
    chain = Chain(model, tuple(Step(own, np.empty(0), {}) for own in variables))
    pieces = row_slices(len(cells), model.rows_at_once)
    drawn = np.vstack([model.draw(cells[own], domains, rng) for own in pieces])
    rows, known = chain.completed(drawn, subjects), ~is_missing(cells)
    shares = softmax(rows.scores, axis=1) * weights.mixture[:, None]
    steps = (
        Step(own, _bin_shares(members[known[:, own.column]], shares[known[:, own.column]]), {})
        for own, members in zip(variables, rows.members, strict=True)
    )
    chain = replace(chain, steps=tuple(steps))
    likeness = _likeness_to_holes(variables, rows, known, weights.given)
    fit = partial(
        _fit_equations, rows=rows, known=known, weights=weights.equations, likeness=likeness
    )
    # The equations read the mixture's draws, whose effects are too weak. Where that matters, a
    # first round mends them.
    are_holed = np.isnan(cells).mean(axis=0) > _MANY_HOLES
    holed = [k for k, own in enumerate(variables) if are_holed[own.column]]
    if len(holed) > 1 or is_censored(cells).any(axis=0) @ are_holed:
        fit(chain, holed).sweep(rows, cells, drawn, domains, rng, _MENDING_SWEEPS)
    return fit(chain, range(len(variables)))


def _likeness_to_holes(
    variables: Sequence[Variable], rows: Completed, known: Mask, weights: Floats
) -> Floats:
    """For each variable, each row's odds of a hole there, where the other columns tell them.

    Weighted so, the known rows stand for those with holes. Main effects are then kept even if an
    equation has the wrong shape, as long as these odds are right: the draws are doubly robust.
    """
    likeness, problems = np.ones((len(variables), len(known))), []
    for k, variable in enumerate(variables):
        truth = np.column_stack([seen := known[:, variable.column], ~seen]).astype(float)
        if truth.sum(axis=0).min() >= FEWEST_ROWS:
            offsets = np.log(weights @ truth / weights.sum()) + 0 * truth
            problems.append(Regression(k, offsets, truth, weights, np.eye(2)))
    owners = term_owners(variables, bool(rows.subjects))
    for own, found in zip(
        problems, solve(rows.terms, owners, weights, problems, True), strict=True
    ):
        if found.gain > chdtri(found.freedom, _BY_CHANCE):
            odds = np.exp(
                (rows.terms @ np.diff(found.coefficients)[:, 0]).clip(max=np.log(_MOST_ODDS))
            )
            likeness[own.owner] = odds / np.average(odds, weights=weights * own.truths[:, 0])
    return likeness


def _bin_shares(members: Floats, shares: Floats) -> Floats:
    counts = members.T @ shares
    overall = counts.sum(axis=1, keepdims=True) + 1 / len(counts)
    return smoothed_shares(counts, overall / overall.sum())


def _fit_equations(
    chain: Chain,
    wanted: Iterable[int],
    rows: Completed,
    known: Mask,
    weights: Floats,
    likeness: Floats,
) -> Chain:
    problems, spreads = dict[tuple[int, Role], Regression](), dict[tuple[int, Role], Floats]()
    for k in wanted:
        step, given = chain.steps[k], rows.given_others(k)
        for role in step.roles:
            truth, counts = truths(role, rows, k, known[:, step.variable.column])
            offsets = step.offsets(role, given)
            room = _ROOM_OF_TWO if step.variable.n_bins == 2 else _ROOM_OF_MORE
            prior = room * step.variable.prior if role == "choice" else np.eye(1)
            problems[k, role] = Regression(k, offsets, truth, weights * likeness[k] * counts, prior)
            if role != "choice":
                squares = (given.means - offsets) ** 2 + given.spreads**2
                spreads[k, role] = (step.odds(role, given) * squares).sum(axis=1)
    owners = term_owners([step.variable for step in chain.steps], bool(rows.subjects))
    choices = [key for key in problems if key not in spreads]
    units = {key: np.sqrt(_mean_square(problems[key], problems[key].offsets)) for key in spreads}
    numbers = [
        own._replace(offsets=own.offsets / unit, truths=own.truths / unit)
        for own, unit in ((problems[key], unit) for key, unit in units.items())
    ]
    solutions = [
        *solve(rows.terms, owners, weights, [problems[key] for key in choices], True),
        *solve(rows.terms, owners, weights, numbers, False),
    ]
    equations: list[dict[Role, Equation]] = [{} for _ in chain.steps]
    for (k, role), solution in zip([*choices, *units], solutions, strict=True):
        solution = solution._replace(coefficients=solution.coefficients * units.get((k, role), 1))
        equation = _equation(role, problems[k, role], solution, rows, spreads.get((k, role)))
        # A component that sits on one grade, such as 0, only seems to pin a cell down.
        equations[k][role] = replace(equation, is_damped=chain.steps[k].variable.has_rest)
    pairs = zip(chain.steps, equations, strict=True)
    return replace(chain, steps=tuple(replace(step, equations=own) for step, own in pairs))


def _mean_square(problem: Regression, linear: Floats) -> float:
    squares = problem.weights @ (problem.truths - linear)[:, 0] ** 2
    return float(squares / (problem.weights.sum() + 1e-300)) + _LEAST_VARIANCE


def _equation(
    role: Role, problem: Regression, solution: Solution, rows: Completed, spreads: Floats | None
) -> Equation:
    """``spreads`` are the variances that the mixture gives a number."""
    equation = Equation(
        solution.coefficients, solution.reliance, 0.0, np.zeros(problem.truths.shape[1])
    )
    if not (n_known := np.count_nonzero(problem.weights)):
        return equation
    linear, gain = equation(problem.offsets, rows.terms), solution.gain
    if spreads is None:
        levels = _choice_levels(problem, linear, rows.subjects)
    else:
        left = max(1 - _OPTIMISM * solution.freedom / n_known, _LEAST_LEFT)
        variance = _mean_square(problem, linear) / left
        within = min(_within_subjects(problem, linear, rows.subjects), variance)
        levels = np.array([variance - within])
        scale = np.sqrt(within / np.average(spreads, weights=problem.weights))
        equation = replace(equation, dispersion=float(within), scale=float(scale))
        gain *= _mean_square(problem, problem.offsets) / variance
    trust = max(1 - _OPTIMISM * solution.freedom / max(gain, 1e-9), 0.0)
    return replace(equation, trust=trust, level_variances=levels)


def _within_subjects(problem: Regression, linear: Floats, subjects: Subjects | None) -> float:
    """The residuals' variance about their subjects' means; endless if no subject has two."""
    if not subjects:
        return np.inf
    counts = (problem.weights > 0).astype(float)
    misses, sizes = (problem.truths - linear)[:, 0] * counts, subjects.sums(counts)[subjects.of_row]
    misses -= subjects.sums(misses)[subjects.of_row] / np.maximum(sizes, 1)
    freedom = problem.weights @ (1 - 1 / np.maximum(sizes, 1))
    return float(problem.weights @ misses**2 / freedom) + _LEAST_VARIANCE if freedom else np.inf


def _choice_levels(problem: Regression, linear: Floats, subjects: Subjects | None) -> Floats:
    """The levels' variances, from the products of the residuals of two rows of one subject."""
    if not subjects:
        return np.zeros(linear.shape[1])
    roots = np.sqrt(problem.weights)[:, None]
    products, chances = (
        (subjects.sums(own * roots) ** 2).sum(axis=0) - ((own * roots) ** 2).sum(axis=0)
        for own in residuals("choice", linear, problem.truths, problem.weights > 0)
    )
    return np.asarray(np.maximum(products, 0) / (chances + 1))
