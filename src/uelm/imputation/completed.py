"""Rows whose holes are filled, and what a mixture says of each cell given the others."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from uelm._typing import Floats, Ints
from uelm.density.mixture import Mixture
from uelm.imputation.mixtures import ImputationModel
from uelm.imputation.subjects import Subjects
from uelm.imputation.variables import Variable

_INTERCEPT = 5.0  # as a term: the larger, the less it is penalised


class Conditional(NamedTuple):
    """One cell's distribution in some rows, component by component."""

    scores: Floats  # (n, K): the log-likelihoods of the other cells
    odds: Floats  # the same as probabilities
    means: Floats  # of a number
    spreads: Floats  # (K,)


def term_owners(variables: Sequence[Variable], has_subjects: bool) -> Ints:
    """The terms are each variable's, then their means over a subject's rows, and an intercept."""
    own = np.repeat(np.arange(len(variables)), [variable.n_terms for variable in variables])
    return np.append(np.tile(own, 1 + has_subjects), -1)


class Completed:
    """``gaussians`` are the mixture's over the variables, and ``members`` hold their bins."""

    def __init__(
        self,
        model: ImputationModel,
        gaussians: Mixture,
        variables: Sequence[Variable],
        Z: Floats,
        codes: Ints,
        members: list[Floats],
        subjects: Subjects | None,
        variances: Floats | None = None,
    ) -> None:
        self._model, self._gaussians, self._variables = model, gaussians, variables
        self._owners, self.subjects = term_owners(variables, False), subjects
        self.Z = Z[:, [own.place for own in variables if not own.is_category]]
        self._codes, self.members = codes, members
        variances = np.zeros(Z.shape) if variances is None else variances
        terms = [
            own.terms(np.empty(0), bins)
            if own.is_category
            else own.terms(Z[:, own.place], bins, variances[:, own.place])
            for own, bins in zip(variables, members, strict=True)
        ]
        terms = [*terms, *map(subjects.means, terms)] if subjects else terms
        self.terms = np.column_stack([*terms, np.full(len(Z), _INTERCEPT)])

    @cached_property
    def scores(self) -> Floats:
        """Each row's log-likelihood in each component, up to a constant. `put` keeps it current."""
        gaussians, evidence = self._gaussians, self._model.mixture.evidence(self._codes)
        pairs = zip(gaussians.means, gaussians.precisions_cholesky, strict=True)
        whitened = ((self.Z - mean) @ root for mean, root in pairs)
        distances = np.column_stack([np.einsum("ij,ij->i", own, own) for own in whitened])
        scores: Floats = gaussians.log_scales - distances / 2
        return scores if evidence is None else scores + evidence

    def given_others(self, k: int, rows: Ints | slice = slice(None)) -> Conditional:
        variable, scores = self._variables[k], self.scores[rows]
        if variable.is_category:
            own = self._model.mixture.log_shares[variable.place][self._codes[rows, variable.place]]
            return Conditional(
                scores - own, softmax(scores - own, axis=1), np.empty(0), np.empty(0)
            )
        precisions, Z = self._gaussians.precisions[:, k], self.Z[rows]
        slopes = Z @ precisions.T - (precisions * self._gaussians.means).sum(axis=1)
        variances = 1 / precisions[:, k]
        scores = scores + (slopes**2 * variances + np.log(variances)) / 2
        means = Z[:, k, None] - slopes * variances
        return Conditional(scores, softmax(scores, axis=1), means, np.sqrt(variances))

    def put(self, k: int, rows: Ints, values: Floats, before: Conditional) -> None:
        """``before`` is what `given_others` said of these cells."""
        variable = self._variables[k]
        if variable.is_category:
            self._codes[rows, variable.place] = codes = values.astype(np.intp)
            own = self._model.mixture.log_shares[variable.place][codes]
        else:
            self.Z[rows, k] = z = self._model.encoder.warp.of_column(variable.place, values)
            own = -(((z[:, None] - before.means) / before.spreads) ** 2) / 2 - np.log(
                before.spreads
            )
        self.scores[rows], self.members[k][rows] = before.scores + own, variable.members(values)
        places = np.flatnonzero(self._owners == k)
        z = np.empty(0) if variable.is_category else self.Z[rows, k]
        self.terms[rows[:, None], places] = variable.terms(z, self.members[k][rows])
        if self.subjects:
            self.terms[:, places + len(self._owners) - 1] = self.subjects.means(
                self.terms[:, places]
            )
