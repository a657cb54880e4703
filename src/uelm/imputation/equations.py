"""The parts of the chained equations: the completed rows and the equations.

`CompletedRows` holds the variables' design matrix for the current imputation, and says what the
mixture expects of one cell given the others. That expectation is the offset of an `Equation`:

    linear predictor = reliance * offset + terms @ coefficients

A `Step` holds one variable's equations, each with a role:

    "choice"  which bin a cell is in: multinomial logistic, like mice's logreg and polyreg
    "mean"    a number's value: linear, like mice's norm
    "amount"  a number's value if it is on none of its point masses: linear, and with "choice" a
              two-part model for a semicontinuous variable

Numbers are on the scale of the member's warp. n counts rows, and K the mixture's components.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Literal, NamedTuple

import numpy as np
from scipy.special import softmax

from uelm._shapes import Finite, Sizes, require
from uelm._typing import Floats, Ints, Mask
from uelm.density.belief import Mixture
from uelm.imputation.mixtures import ImputationModel
from uelm.imputation.subjects import Subjects
from uelm.imputation.tilts import Tilt
from uelm.imputation.variables import Variable, term_owners

_INTERCEPT = 5.0  # the constant term's value: the larger, the less the intercept is penalised
# How far an equation may move a mean by reweighting the components.
_MOST_TILT = 0.5  # in standard deviations, which is about a fit's noise
_MOST_LOG_REWEIGHTING = 1.0  # of a component, so that no far one is woken

Role = Literal["choice", "mean", "amount"]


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

    ``terms`` is the design matrix, laid out as `term_owners` says, and ``owners`` are those of its
    columns without the subjects' means. The attribute ``Z`` keeps only the variables' columns.
    As the numbers come first, its column k belongs to variable k.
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
        self.owners = term_owners(variables, has_subjects=False)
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
        places = np.flatnonzero(self.owners == k)
        self.terms[rows[:, None], places] = variable.terms(z, self.indicators[k][rows])
        if self.subjects:
            n_row_terms = len(self.owners) - 1  # without the intercept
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
    tilt: Tilt | None = None  # of a number's draws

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

    def means(self, given: Conditional, terms: Floats) -> Floats:
        """A number's mean in n rows by its equation, of shape (n,)."""
        return self.equations["mean"](self.offsets("mean", given), terms)[:, 0]

    def expected_indicators(self, cells: Floats, responsibilities: Floats) -> Floats:
        """The variable's dummies in these rows, with the bins' probabilities at its holes."""
        column = cells[:, self.variable.column]
        probabilities = responsibilities @ self.bin_shares.T
        return np.where(np.isnan(column)[:, None], probabilities, self.variable.indicators(column))

    def dimensions(self) -> Sizes:
        return {"bins": self.variable.n_bins}

    def validate(self, sizes: Sizes) -> None:
        require(set(self.equations) in (set(self.roles), set()), "a column's equations")
        require(not self.tilt or "mean" in self.equations, "a column's tilt")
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
