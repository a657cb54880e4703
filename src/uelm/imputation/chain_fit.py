"""Fit a mixture's chained equations, on rows that the mixture has completed itself.

As in mice, a variable's equations are fitted to the rows in which it is known, with the other
variables at their imputed values. A censored cell counts as known, at a value drawn within its
limit. `fit_chain` gives the steps, `uelm.imputation.regressions` solves the regressions, and
`_to_equation` adds to each solution its residual variance, its random intercepts' variances and its
shrinkage factor. The tilts of `uelm.imputation.tilts` are fitted last.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri, softmax

from uelm._typing import Floats, Ints, Mask
from uelm.cells import Cells
from uelm.density.categories import smoothed_shares
from uelm.engine.threads import row_slices
from uelm.imputation.chain import Chain
from uelm.imputation.domains import FEWEST_ROWS
from uelm.imputation.equations import (
    CompletedRows,
    Equation,
    Role,
    Step,
    residuals_and_slopes,
)
from uelm.imputation.mixtures import Domains, ImputationModel
from uelm.imputation.regressions import Regression, Solution, solve
from uelm.imputation.subjects import Subjects
from uelm.imputation.tilts import Tilt, fit_tilt
from uelm.imputation.variables import Variable, term_owners

_LEAST_VARIANCE = 1e-8  # of a standardised number, below the mixture's own floor
_LEAST_RESIDUAL_DF = 0.25  # as a share of the known rows
_MANY_HOLES = 0.03  # as a share of a column; fewer weaken no effect by a percent
_MENDING_SWEEPS = 2
_CANDIDATES = 16  # for each known cell, to fit a tilt
_SIGNIFICANCE = 0.001  # the chance that random holes seem to depend on other columns
_MOST_ODDS = 20  # times the usual ones, so that no single row decides an equation
# Factors on the prior variance of log odds. A tight prior offsets their drift away from zero where
# events are few; among more bins, each has less evidence with which to overcome it.
_BINARY_PRIOR = 0.375
_MULTINOMIAL_PRIOR = 1.5
_OPTIMISM = 2  # under bootstrap weights, noise gains this much deviance for each coefficient


class Weights(NamedTuple):
    """The rows' weights in one member."""

    given: Floats  # the user's
    mixture: Floats  # those times a Bayesian bootstrap's, to fit the mixture
    equations: Floats  # those times the opposed bootstrap's, to fit the equations


def fit_chain(
    model: ImputationModel,
    variables: Sequence[Variable],
    cells: Cells,
    *,
    filled_otherwise: Collection[int],
    with_tilts: bool,
    domains: Domains,
    subjects: Subjects | None,
    weights: Weights,
    rng: np.random.Generator,
) -> Chain:
    """Complete the cells with one draw from the mixture, and fit the variables' equations.

    The columns that are ``filled_otherwise`` get none. If ``with_tilts``, the numbers that have
    many holes and no censored cell get a tilt too.
    """
    wanted = [k for k, variable in enumerate(variables) if variable.column not in filled_otherwise]
    if variables and not wanted:
        return Chain(model, steps=())
    chunks = row_slices(len(cells), model.rows_at_once)
    drawn = np.vstack([model.draw(cells[chunk], domains, rng) for chunk in chunks])
    known = ~cells.missing
    bare_steps = tuple(Step(variable, np.empty(0), {}) for variable in variables)
    rows = Chain(model, bare_steps).completed(drawn, subjects)

    responsibilities = softmax(rows.log_joint, axis=1) * weights.mixture[:, None]
    steps = []
    for variable, indicators in zip(variables, rows.indicators, strict=True):
        seen = known[:, variable.column]
        steps.append(Step(variable, _bin_shares(indicators[seen], responsibilities[seen]), {}))
    chain = Chain(model, tuple(steps))

    propensity_weights = _propensity_weights(variables, rows, known, weights.given)
    fit = partial(
        _fit_equations,
        rows=rows,
        known=known,
        weights=weights.equations,
        propensity_weights=propensity_weights,
    )
    # The equations read the mixture's draws, whose effects are too weak. Where that matters, a
    # first round mends them.
    has_many_holes = np.isnan(cells.values).mean(axis=0) > _MANY_HOLES
    holed = [k for k in wanted if has_many_holes[variables[k].column]]
    if len(holed) > 1 or (cells.censored.any(axis=0) & has_many_holes).any():
        fit(chain, holed).sweep(rows, cells, drawn, domains, rng, n_sweeps=_MENDING_SWEEPS)
    chain = fit(chain, wanted)
    if not with_tilts or subjects:  # a subject's rows are no independent evidence of a shape
        return chain

    steps = list(chain.steps)
    for k in holed:
        column = cells[:, variables[k].column]
        if not (variables[k].is_category or column.censored.any()):
            row_weights = weights.equations * propensity_weights[k]
            tilt = _fit_tilt(chain, k, rows, column, domains=domains, weights=row_weights, rng=rng)
            steps[k] = replace(steps[k], tilt=tilt)
    return Chain(model, tuple(steps))


def _fit_tilt(
    chain: Chain,
    k: int,
    rows: CompletedRows,
    cells: Cells,
    *,
    domains: Domains,
    weights: Floats,
    rng: np.random.Generator,
) -> Tilt | None:
    """Fit the tilt of number k to its known ``cells``, if they vary.

    An equation's spread allows for its having been fitted to these cells. The tilt must not undo
    that, so its candidates are drawn with the spread that the cells have about the fit.
    """
    seen = np.flatnonzero(~cells.missing)
    values = cells.values[seen]
    if len(np.unique(values)) < 2:
        return None
    step = chain.steps[k]
    given = rows.given_others(k, seen)
    terms = rows.terms[seen]
    means = step.means(given, terms)

    variance = np.average((rows.Z[seen, k] - means) ** 2, weights=weights[seen]) + _LEAST_VARIANCE
    narrowing = float(np.sqrt(variance / step.equations["mean"].dispersion))
    equations = {
        role: replace(equation, scale=narrowing * equation.scale)
        for role, equation in step.equations.items()
    }
    steps = list(chain.steps)
    steps[k] = replace(step, equations=equations)
    holes = Cells(np.full(len(cells), np.nan))
    candidates = Chain(chain.model, tuple(steps)).propose(
        k, rows, seen, given, cells=holes, domains=domains, rng=rng, size=_CANDIDATES
    )
    are_allowed = ~np.isin(rows.owners, [k, -1])
    return fit_tilt(
        values, candidates.T, means, terms, are_allowed=are_allowed, weights=weights[seen]
    )


def refit_chain(
    chain: Chain, wanted: Iterable[int], rows: CompletedRows, weights: Weights
) -> Chain:
    """The chain with new equations in the ``wanted`` steps, which take every cell as known."""
    n_rows = len(weights.equations)
    n_columns = max((variable.column for variable in chain.variables), default=0) + 1
    return _fit_equations(
        chain,
        wanted,
        rows=rows,
        known=np.ones((n_rows, n_columns), bool),
        weights=weights.equations,
        propensity_weights=np.ones((len(chain.steps), n_rows)),
    )


def _bin_shares(indicators: Floats, responsibilities: Floats) -> Floats:
    """Each bin's probability in each component, (bins, K), smoothed toward its overall share."""
    counts = indicators.T @ responsibilities
    overall = counts.sum(axis=1, keepdims=True) + 1 / len(counts)
    return smoothed_shares(counts, overall / overall.sum())


def _propensity_weights(
    variables: Sequence[Variable], rows: CompletedRows, known: Mask, weights: Floats
) -> Floats:
    """For each variable, each row's odds of a hole there, of shape (variables, n).

    The odds come from a logistic regression on the other variables, and have the mean 1 over the
    known rows. They are all 1 unless a likelihood-ratio test finds the regression significant.

    Weighted so, the known rows stand for those with holes. Main effects are then kept even if an
    equation has the wrong shape, as long as these odds are right: the draws are doubly robust.
    """
    problems = []
    for k, variable in enumerate(variables):
        seen = known[:, variable.column]
        responses = np.column_stack([seen, ~seen]).astype(float)
        if responses.sum(axis=0).min() >= FEWEST_ROWS:
            offsets = np.full_like(responses, np.log(weights @ responses / weights.sum()))
            problems.append(Regression(k, offsets, responses, weights, np.eye(2)))
    owners = term_owners(variables, bool(rows.subjects))
    solutions = solve(rows.terms, owners, weights, problems, is_logistic=True)

    propensity_weights = np.ones((len(variables), len(known)))
    for problem, solution in zip(problems, solutions, strict=True):
        if solution.deviance_gain > chdtri(solution.effective_df, _SIGNIFICANCE):
            log_odds = rows.terms @ np.diff(solution.coefficients)[:, 0]
            odds = np.exp(log_odds.clip(max=np.log(_MOST_ODDS)))
            is_seen = problem.responses[:, 0]
            propensity_weights[problem.owner] = odds / np.average(odds, weights=weights * is_seen)
    return propensity_weights


def _fit_equations(
    chain: Chain,
    wanted: Iterable[int],
    *,
    rows: CompletedRows,
    known: Mask,
    weights: Floats,
    propensity_weights: Floats,
) -> Chain:
    """The chain with equations in the ``wanted`` steps, and none in the others."""
    logistic: dict[tuple[int, Role], Regression] = {}
    linear: dict[tuple[int, Role], Regression] = {}
    mixture_variances: dict[tuple[int, Role], Floats] = {}
    for k in wanted:
        step = chain.steps[k]
        given = rows.given_others(k)
        for role in step.roles:
            responses, counted = rows.responses(role, k, known[:, step.variable.column])
            offsets = step.offsets(role, given)
            row_weights = weights * propensity_weights[k] * counted
            if role == "choice":
                factor = _BINARY_PRIOR if step.variable.n_bins == 2 else _MULTINOMIAL_PRIOR
                prior = factor * step.variable.prior
                logistic[k, role] = Regression(k, offsets, responses, row_weights, prior)
            else:
                linear[k, role] = Regression(k, offsets, responses, row_weights, np.eye(1))
                squares = (given.means - offsets) ** 2 + given.spreads**2
                probabilities = step.component_probabilities(role, given)
                mixture_variances[k, role] = (probabilities * squares).sum(axis=1)

    owners = term_owners(chain.variables, bool(rows.subjects))
    solutions = [
        *solve(rows.terms, owners, weights, list(logistic.values()), is_logistic=True),
        *_solve_linear(rows.terms, owners, weights, list(linear.values())),
    ]
    equations: list[dict[Role, Equation]] = [{} for _ in chain.steps]
    for ((k, role), problem), solution in zip((logistic | linear).items(), solutions, strict=True):
        equation = _to_equation(problem, solution, rows, mixture_variances.get((k, role)))
        # A component that sits on one grade, such as 0, only seems to pin a cell down.
        equations[k][role] = replace(equation, is_damped=chain.steps[k].variable.has_rest)
    steps = (
        Step(step.variable, step.bin_shares, equations[k]) for k, step in enumerate(chain.steps)
    )
    return replace(chain, steps=tuple(steps))


def _solve_linear(
    terms: Floats, owners: Ints, weights: Floats, problems: Sequence[Regression]
) -> list[Solution]:
    """Solve each problem in units of the mixture's error, as `solve` takes the noise to be 1."""
    units = [np.sqrt(_mean_square(problem, problem.offsets)) for problem in problems]
    scaled = [
        problem._replace(offsets=problem.offsets / unit, responses=problem.responses / unit)
        for problem, unit in zip(problems, units, strict=True)
    ]
    solutions = solve(terms, owners, weights, scaled, is_logistic=False)
    return [
        solution._replace(coefficients=solution.coefficients * unit)
        for solution, unit in zip(solutions, units, strict=True)
    ]


def _mean_square(problem: Regression, linear: Floats) -> float:
    """The weighted mean square of a number's residuals about this linear predictor."""
    squares = problem.weights @ (problem.responses - linear)[:, 0] ** 2
    return float(squares / (problem.weights.sum() + 1e-300)) + _LEAST_VARIANCE


def _to_equation(
    problem: Regression, solution: Solution, rows: CompletedRows, mixture_variances: Floats | None
) -> Equation:
    """Add to a regression's solution its variances and its shrinkage factor.

    ``mixture_variances`` are those that the mixture gives a number in each row, or None for a
    choice. A number's residual variance is split into a part within subjects, which sets the spread
    of the draws, and a part between them, which is the random intercept's.

    The shrinkage factor is 1 - 2 df / gain, or zero if that is negative, where the gain is the fall
    in deviance: the heuristic of van Houwelingen and le Cessie (1990), with the noise doubled for
    the bootstrap.
    """
    equation = Equation(
        solution.coefficients,
        solution.reliance,
        trust=0.0,
        level_variances=np.zeros(problem.responses.shape[1]),
    )
    n_known = np.count_nonzero(problem.weights)
    if not n_known:
        return equation
    linear = equation(problem.offsets, rows.terms)
    gain = solution.deviance_gain
    gain_by_chance = _OPTIMISM * solution.effective_df
    if mixture_variances is None:
        intercept_variances = _logistic_intercept_variances(problem, linear, rows.subjects)
    else:
        residual_df_share = max(1 - gain_by_chance / n_known, _LEAST_RESIDUAL_DF)
        variance = _mean_square(problem, linear) / residual_df_share
        within = min(_variance_within_subjects(problem, linear, rows.subjects), variance)
        intercept_variances = np.array([variance - within])
        scale = np.sqrt(within / np.average(mixture_variances, weights=problem.weights))
        equation = replace(equation, dispersion=float(within), scale=float(scale))
        gain *= _mean_square(problem, problem.offsets) / variance
    shrinkage = max(1 - gain_by_chance / max(gain, 1e-9), 0.0)
    return replace(equation, trust=shrinkage, level_variances=intercept_variances)


def _variance_within_subjects(
    problem: Regression, linear: Floats, subjects: Subjects | None
) -> float:
    """The residuals' variance about their subjects' means; infinite if no subject has two."""
    if not subjects:
        return np.inf
    counted = (problem.weights > 0).astype(float)
    residuals = (problem.responses - linear)[:, 0] * counted
    sizes = np.maximum(subjects.sums(counted)[subjects.of_row], 1)
    residuals -= subjects.sums(residuals)[subjects.of_row] / sizes
    df = problem.weights @ (1 - 1 / sizes)
    if not df:
        return np.inf
    return float(problem.weights @ residuals**2 / df) + _LEAST_VARIANCE


def _logistic_intercept_variances(
    problem: Regression, linear: Floats, subjects: Subjects | None
) -> Floats:
    """The variance of the random intercept in each bin's logit, by the method of moments.

    To first order, the residuals of two rows of one subject have the covariance t w₁ w₂, where t is
    that variance and w = p (1 - p). So t is the sum of the residuals' products over all such pairs,
    divided by that of the slopes' products.
    """
    if not subjects:
        return np.zeros(linear.shape[1])
    roots = np.sqrt(problem.weights)[:, None]

    def sum_over_pairs(values: Floats) -> Floats:
        weighted = values * roots
        return np.asarray((subjects.sums(weighted) ** 2).sum(axis=0) - (weighted**2).sum(axis=0))

    counted = problem.weights > 0
    residuals, slopes = residuals_and_slopes("choice", linear, problem.responses, counted)
    return np.asarray(np.maximum(sum_over_pairs(residuals), 0) / (sum_over_pairs(slopes) + 1))
