"""The parts of the chained equations: the variables, the completed rows and the equations.

A `Variable` is a column as the equations see it. As a response it has *bins*, the values that are
chosen whole, and as a predictor it has *terms*, its columns of the design matrix. `CompletedRows`
holds that matrix for the current imputation, and says what the mixture expects of one cell given
the others. That expectation is the offset of an `Equation`:

    linear predictor = reliance * offset + terms @ coefficients

A `Step` holds one variable's equations, each with a role:

    "choice"  which bin a cell is in: multinomial logistic, like mice's logreg and polyreg
    "mean"    a number's value: linear, like mice's norm
    "amount"  a number's value if it is on none of its point masses: linear, and with "choice" a
              two-part model for a semicontinuous variable

Numbers are on the scale of the member's warp. n counts rows, and K the mixture's components.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Literal, NamedTuple

import numpy as np
from scipy.special import softmax

from uelm._shapes import Finite, Shape, Sizes, require
from uelm._typing import Floats, Ints, Mask
from uelm.cells import Cells
from uelm.columns.schema import Schema
from uelm.density.belief import Mixture
from uelm.imputation.domains import FEWEST_ROWS, Domain, find_point_masses, fit_domain
from uelm.imputation.mixtures import Domains, ImputationModel, MixedEncoder
from uelm.imputation.subjects import Subjects

_MOST_LEVELS = 256  # of all categories together: the equations cost as the square of their number
_MOST_ORDERED = 50  # levels; with more, the order is only the alphabet's
_ROWS_PER_BEND = 20  # that each number needs, for the numbers' effects to be allowed to curve
# Prior standard deviations of an ordered variable's effects, relative to an unordered level's.
_TREND = 2.0  # from one level to the next
_DEPARTURE = 0.5  # of a level from that trend
_INTERCEPT = 5.0  # the constant term's value: the larger, the less the intercept is penalised
# How far an equation may move a mean by reweighting the components.
_MOST_TILT = 0.5  # in standard deviations, which is about a fit's noise
_MOST_LOG_REWEIGHTING = 1.0  # of a component, so that no far one is woken

Role = Literal["choice", "mean", "amount"]


@dataclass(frozen=True)
class Variable:
    """A column as the equations see it.

    Its *bins* are its points and then, if other values are possible, one for the rest. So a
    continuous number has one bin, and an amount that is often zero has two.
    """

    column: int
    place: int  # among the mixture's numbers, or among its categories
    is_category: bool
    # Rising: a number's grades or point masses, or the commonest labels' codes.
    points: Annotated[Floats, Shape("points")]
    # Of the points, standardised, if they are ordered and there is no rest.
    ranks: Annotated[Floats, Shape("ranks")]
    has_rest: bool  # whether values other than the points are possible
    rest: Domain | None = None  # of those other values, for a number that has point masses
    bends: bool = False  # a second term lets its effect curve, and go on straight in the tails

    @property
    def n_bins(self) -> int:
        return len(self.points) + self.has_rest

    def bins(self, cells: Floats) -> Ints:
        """Each cell's bin. Without a rest, a new value goes to the nearest point."""
        nearest = np.searchsorted((self.points[1:] + self.points[:-1]) / 2, cells)
        if not (self.has_rest and len(self.points)):
            return nearest
        return np.where(self.points[nearest] == cells, nearest, len(self.points))

    def indicators(self, cells: Floats) -> Floats:
        """Dummy variables of shape (n, bins), with a one for each cell's bin."""
        return np.asarray(self.bins(cells)[:, None] == np.arange(self.n_bins), float)

    def terms(self, z: Floats, indicators: Floats, variances: Floats | float = 0.0) -> Floats:
        """The variable's columns of the design matrix, which the other variables' equations read.

        A category gives its points' dummies. If it is ordered, its rank comes first, and the
        dummies are scaled down so that they are penalised more. A number gives z, then
        sqrt(z² + 1) if it bends, and then its point masses' dummies.

        For a hole that is not drawn, pass its mean as z, its variance, and its bins' probabilities.
        """
        dummies = indicators[:, : len(self.points)]
        if self.is_category and len(self.ranks):
            return np.column_stack([dummies @ self.ranks, _DEPARTURE * dummies])
        if self.is_category:
            return dummies
        columns = [z]
        if self.bends:
            columns.append(np.sqrt(z * z + variances + 1))
        if self.has_rest:
            columns.append(dummies)
        return np.column_stack(columns)

    @property
    def n_terms(self) -> int:
        return int(self.terms(np.empty(0), np.empty((0, self.n_bins))).shape[1])

    @property
    def prior(self) -> Floats:
        """The prior covariance of one term's effects on this variable's bins, (bins, bins).

        The effects on ordered bins keep near a parabola in the rank, so that a level with few rows
        borrows from its neighbours.
        """
        if len(self.ranks) > 2:
            steps = self.ranks * np.arange(self.n_bins).std()
            shapes = np.array([_TREND * steps, (steps**2 - np.mean(steps**2)) / 2])
            return np.asarray(shapes.T @ shapes + _DEPARTURE**2 * np.eye(self.n_bins))
        return np.eye(self.n_bins)


def find_variables(
    schema: Schema,
    cells: Cells,
    encoder: MixedEncoder,
    *,
    domains: Domains,
    bounds: Floats,
    left_out: Collection[int],
) -> tuple[Variable, ...]:
    """The variables of the encoder's numbers, but for those left out, and of its categories."""
    variables = []
    may_bend = len(cells) >= _ROWS_PER_BEND * len(encoder.numbers)
    for place, j in enumerate(encoder.numbers.tolist()):
        if j in left_out:
            continue
        variable = _number_variable(
            j,
            place,
            cells[:, j],
            domain=domains[j],
            bounds=bounds[:, j],
            may_have_masses=schema.columns[j].takes_limits,
        )
        variables.append(replace(variable, bends=may_bend and variable.has_rest))

    counts = []
    for j in encoder.categories:
        codes = cells.values[~cells[:, j].missing, j].astype(np.intp)
        counts.append(np.bincount(codes, minlength=len(schema.columns[j].levels)))
    # The count of the commonest label that gets no bin, or zero if there is room for all.
    too_few = np.sort(np.concatenate([np.zeros(_MOST_LEVELS + 1), *counts]))[-_MOST_LEVELS - 1]
    for place, j in enumerate(encoder.categories.tolist()):
        ranks = schema.columns[j].ranks
        variables.append(_category_variable(j, place, counts[place], too_few, ranks))
    return tuple(variables)


def _number_variable(
    j: int, place: int, cells: Cells, *, domain: Domain, bounds: Floats, may_have_masses: bool
) -> Variable:
    """A number is graded, or continuous, or continuous with point masses at zero or its bounds."""
    continuous = Variable(
        j, place, is_category=False, points=np.empty(0), ranks=np.empty(0), has_rest=True
    )
    if len(domain.grades):
        ranks = _standardised(np.arange(len(domain.grades)))
        return replace(continuous, points=domain.grades, ranks=ranks, has_rest=False)
    seen = cells.values[~np.isnan(cells.values)]
    masses = find_point_masses(seen, [0.0, *bounds])
    others = seen[~np.isin(seen, masses)]
    has_masses = may_have_masses and len(masses) and len(others) >= FEWEST_ROWS
    if not has_masses or cells.limits:
        return continuous
    # Where a bound has a point mass, the other values stop halfway to it.
    halfway = (bounds + np.array([others.min(), others.max()])) / 2
    rest = fit_domain("number", Cells(others), np.where(np.isin(bounds, masses), halfway, bounds))
    return replace(continuous, points=masses, rest=rest)


def _category_variable(
    j: int, place: int, counts: Ints, too_few: float, ranks: tuple[int, ...]
) -> Variable:
    """Every ordered level gets a bin, and an unordered one if its count exceeds ``too_few``."""
    if 0 < len(ranks) <= _MOST_ORDERED:
        codes = np.arange(len(ranks), dtype=float)
        scores = _standardised(np.array(ranks))
        return Variable(j, place, is_category=True, points=codes, ranks=scores, has_rest=False)
    codes = np.flatnonzero(counts > too_few).astype(float)
    has_rest = len(codes) < len(counts)
    return Variable(j, place, is_category=True, points=codes, ranks=np.empty(0), has_rest=has_rest)


def _standardised(ranks: Ints) -> Floats:
    return np.asarray((ranks - ranks.mean()) / ranks.std())


def term_owners(variables: Sequence[Variable], has_subjects: bool) -> Ints:
    """For each column of the design matrix, the index of the variable that it comes from.

    The matrix holds each variable's terms, then, with subjects, those terms' means over each
    subject's rows, and last the intercept, whose owner is -1.
    """
    owners = np.repeat(np.arange(len(variables)), [variable.n_terms for variable in variables])
    return np.append(np.tile(owners, 2) if has_subjects else owners, -1)


class Conditional(NamedTuple):
    """One variable's distribution in n rows given their other cells, component by component."""

    log_weights: Floats  # (n, K): of the components, up to a constant in each row
    probabilities: Floats  # (n, K): those weights, normalised
    means: Floats  # (n, K) for a number; empty for a category
    spreads: Floats  # (K,) standard deviations for a number; empty for a category

    def where(self, rows: Mask) -> "Conditional":
        """A number's distribution in some of the rows."""
        return Conditional(
            self.log_weights[rows], self.probabilities[rows], self.means[rows], self.spreads
        )


class CompletedRows:
    """Rows whose holes are filled, as the mixture and the equations read them.

    ``gaussians`` are the mixture's, over the numbers among the variables. ``Z`` and ``codes`` are
    the rows as the model's encoder gives them, and ``indicators`` holds each variable's dummies.
    Where the holes hold expectations and not draws, ``variances`` go with ``Z``.

    ``terms`` is the design matrix, laid out as `term_owners` says. The attribute ``Z`` keeps only
    the variables' columns. As the numbers come first, its column k belongs to variable k.
    """

    def __init__(
        self,
        model: ImputationModel,
        gaussians: Mixture,
        variables: Sequence[Variable],
        *,
        Z: Floats,
        codes: Ints,
        indicators: list[Floats],
        subjects: Subjects | None,
        variances: Floats | None = None,
    ) -> None:
        self._model = model
        self._gaussians = gaussians
        self._variables = variables
        self._owners = term_owners(variables, has_subjects=False)
        self._codes = codes
        self.subjects = subjects
        self.indicators = indicators
        self.Z = Z[:, [variable.place for variable in variables if not variable.is_category]]

        if variances is None:
            variances = np.zeros(Z.shape)
        terms = []
        for variable, dummies in zip(variables, indicators, strict=True):
            if variable.is_category:
                terms.append(variable.terms(np.empty(0), dummies))
            else:
                place = variable.place
                terms.append(variable.terms(Z[:, place], dummies, variances[:, place]))
        if subjects:
            terms += [subjects.means(block) for block in terms]
        self.terms = np.column_stack([*terms, np.full(len(Z), _INTERCEPT)])

    @cached_property
    def log_joint(self) -> Floats:
        """log p(row, component) up to a constant, of shape (n, K). `put` keeps it current."""
        gaussians = self._gaussians
        distances = []
        for mean, root in zip(gaussians.means, gaussians.precisions_cholesky, strict=True):
            whitened = (self.Z - mean) @ root
            distances.append(np.einsum("ij,ij->i", whitened, whitened))
        of_numbers: Floats = gaussians.log_scales - np.column_stack(distances) / 2
        of_categories = self._model.mixture.evidence(self._codes)
        return of_numbers if of_categories is None else of_numbers + of_categories

    def given_others(self, k: int, rows: Ints | slice = slice(None)) -> Conditional:
        """The mixture's distribution of variable k in these rows, given their other cells.

        A component's weight is the row's joint density over the cell's conditional density. For a
        number, in a component with the mean m and the precision P, let g = P[k] @ (z - m). The
        cell's conditional variance is then v = 1 / P[k, k], and its mean z[k] - g v.
        """
        variable = self._variables[k]
        log_joint = self.log_joint[rows]
        if variable.is_category:
            log_shares = self._model.mixture.log_shares[variable.place]
            log_weights = log_joint - log_shares[self._codes[rows, variable.place]]
            return Conditional(log_weights, softmax(log_weights, axis=1), np.empty(0), np.empty(0))
        precisions = self._gaussians.precisions[:, k]
        Z = self.Z[rows]
        gradients = Z @ precisions.T - (precisions * self._gaussians.means).sum(axis=1)
        variances = 1 / precisions[:, k]
        log_weights = log_joint + (gradients**2 * variances + np.log(variances)) / 2
        means = Z[:, k, None] - gradients * variances
        return Conditional(log_weights, softmax(log_weights, axis=1), means, np.sqrt(variances))

    def put(self, k: int, rows: Ints, values: Floats, before: Conditional) -> None:
        """Give variable k new values, in its column's units, and update all that depends on them.

        ``before`` is what `given_others` said of these cells.
        """
        variable = self._variables[k]
        if variable.is_category:
            z: Floats = np.empty(0)
            codes = values.astype(np.intp)
            self._codes[rows, variable.place] = codes
            log_densities = self._model.mixture.log_shares[variable.place][codes]
        else:
            z = self._model.encoder.warp.of_column(variable.place, values)
            self.Z[rows, k] = z
            scores = (z[:, None] - before.means) / before.spreads
            log_densities = -(scores**2) / 2 - np.log(before.spreads)
        self.log_joint[rows] = before.log_weights + log_densities
        self.indicators[k][rows] = variable.indicators(values)
        places = np.flatnonzero(self._owners == k)
        self.terms[rows[:, None], places] = variable.terms(z, self.indicators[k][rows])
        if self.subjects:
            n_row_terms = len(self._owners) - 1  # without the intercept
            self.terms[:, places + n_row_terms] = self.subjects.means(self.terms[:, places])

    def responses(self, role: Role, k: int, known: Mask) -> tuple[Floats, Mask]:
        """What variable k's equation is to predict, (n, outputs), and the rows that count."""
        if role == "choice":
            return self.indicators[k], known
        if role == "amount":
            is_off_the_masses = self.indicators[k][:, -1] > 0
            return self.Z[:, k, None], known & is_off_the_masses
        return self.Z[:, k, None], known


@dataclass(frozen=True)
class Equation:
    """A fitted regression. It has one output for a number, and one for each bin for a choice."""

    coefficients: Annotated[Floats, Finite("terms", "outputs")]
    reliance: float  # the coefficient of the offset, which is the mixture's prediction
    trust: float  # a shrinkage factor: the share of its departure from the mixture that is no noise
    level_variances: Annotated[Floats, Finite("outputs")]  # of a subject's random intercept
    dispersion: float = 1.0  # a number's residual variance, within subjects
    scale: float = 1.0  # the standard deviation of a number's draws, over the mixture's
    is_damped: bool = True  # a best guess then moves less where its row or a limit pins it down

    def __call__(self, offsets: Floats, terms: Floats) -> Floats:
        """The linear predictor, of shape (n, outputs)."""
        if self.coefficients.shape[1] > 1:
            return self.reliance * offsets + terms @ self.coefficients
        # BLAS would round a row's sum by the size of its batch.
        sums: Floats = np.einsum("ij,j->i", terms, self.coefficients[:, 0])
        return self.reliance * offsets + sums[:, None]

    def shrunk(self) -> "Equation":
        """This equation shrunk toward the mixture, for a best guess, which noise only harms.

        A draw needs the effects whole.
        """
        reliance = 1 + self.trust * (self.reliance - 1)
        return replace(self, coefficients=self.trust * self.coefficients, reliance=reliance)

    def predictive(
        self, probabilities: Floats, given: Conditional, predicted: Floats
    ) -> Conditional:
        """The distribution that a number is drawn from.

        It is the mixture ``given``, with these components' ``probabilities``, scaled to this
        equation's spread and moved to the ``predicted`` mean, (n, 1). Reweighting the components
        takes up what it can of the move, so that a sharp branch stays put. A shift does the rest.
        """
        centres = (probabilities * given.means).sum(axis=1, keepdims=True)
        centred = self.scale * (given.means - centres)
        spreads = self.scale * given.spreads
        deviations = np.sqrt((probabilities * (centred**2 + spreads**2)).sum(axis=1, keepdims=True))
        tilts = ((predicted - centres) / deviations).clip(-_MOST_TILT, _MOST_TILT) / deviations
        reweighting = (tilts * centred).clip(-_MOST_LOG_REWEIGHTING, _MOST_LOG_REWEIGHTING)
        log_weights = np.log(probabilities + 1e-300) + reweighting
        tilted = softmax(log_weights, axis=1)
        means = predicted + centred - (tilted * centred).sum(axis=1, keepdims=True)
        return Conditional(log_weights, tilted, means, spreads)

    def validate(self, sizes: Sizes) -> None:
        require(0 < self.scale * self.dispersion < np.inf, "an equation's spread")


@dataclass(frozen=True)
class Step:
    """One variable's equations, and what turns the mixture's prediction into their offsets."""

    variable: Variable
    bin_shares: Annotated[Floats, Finite("bins", "components")]  # each bin's probability in each
    equations: dict[Role, Equation]

    @property
    def roles(self) -> list[Role]:
        """The equations that the variable needs."""
        roles: list[Role] = []
        if self.variable.n_bins > 1:
            roles.append("choice")
        if not self.variable.is_category:
            roles.append("mean")
        if self.variable.rest:
            roles.append("amount")
        return roles

    def component_probabilities(self, role: Role, given: Conditional) -> Floats:
        """The components' probabilities, (n, K). An amount's are given that it is on no point mass.

        So a component that sits on a point mass says nothing of the amounts.
        """
        if role != "amount":
            return given.probabilities
        weights = given.probabilities * self.bin_shares[-1]
        return np.asarray(weights / weights.sum(axis=1, keepdims=True))

    def offsets(self, role: Role, given: Conditional) -> Floats:
        """The mixture's prediction: the bins' log probabilities (n, bins), or the mean (n, 1)."""
        if role == "choice":
            return np.asarray(np.log(given.probabilities @ self.bin_shares.T))
        probabilities = self.component_probabilities(role, given)
        return np.asarray((probabilities * given.means).sum(axis=1, keepdims=True))

    def expected_indicators(self, cells: Floats, responsibilities: Floats) -> Floats:
        """The variable's dummies in these rows, with the bins' probabilities at its holes."""
        column = cells[:, self.variable.column]
        probabilities = responsibilities @ self.bin_shares.T
        return np.where(np.isnan(column)[:, None], probabilities, self.variable.indicators(column))

    def dimensions(self) -> Sizes:
        return {"bins": self.variable.n_bins}

    def validate(self, sizes: Sizes) -> None:
        require(set(self.equations) in (set(self.roles), set()), "a column's equations")
        for role, equation in self.equations.items():
            n_outputs = sizes["bins"] if role == "choice" else 1
            require(equation.coefficients.shape[1] == n_outputs, "Equation.coefficients")


def residuals_and_slopes(
    role: Role, linear: Floats, responses: Floats, counted: Mask
) -> tuple[Floats, Floats]:
    """The response residuals, and the means' derivatives in the linear predictor.

    Both have the shape (n, outputs), and are zero in the rows that are not counted.
    """
    if role == "choice":
        means = softmax(linear, axis=1)
        slopes = means * (1 - means)
    else:
        means = linear
        slopes = np.ones_like(means)
    return (responses - means) * counted[:, None], slopes * counted[:, None]
