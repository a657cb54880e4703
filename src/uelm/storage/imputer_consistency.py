"""Check that the parts of an imputer fit each other, since the kernels test no bounds."""

import numpy as np

from uelm._shapes import finite, require, shaped, within
from uelm._typing import Ints
from uelm.columns.schema import Schema
from uelm.density.sources import MixtureSource
from uelm.imputation.chain import Chain
from uelm.imputation.equations import term_owners
from uelm.imputation.gaps import DISTANCES, GapFiller
from uelm.imputation.guesses import N_GUESSES
from uelm.imputation.imputer import Imputer
from uelm.imputation.mixtures import Domains, ImputationModel
from uelm.storage.consistency import check_encoder, check_schema
from uelm.storage.log_consistency import check_dynamics


def check_imputer(imputer: Imputer) -> None:
    """Raise a ValueError that names the first part out of line."""
    check_schema(imputer.schema)
    columns, angles, ensemble = imputer.schema.columns, imputer.angles, imputer.ensemble
    shaped(imputer, (2, len(columns)), "bounds")
    _check_columns(imputer.limited, len(columns))
    sizes = [(len(column.levels) or 1,) for column in columns]
    require([own.shape for own in imputer.specimens] == sizes, "the specimens")
    _check_columns(angles.columns, len(columns))
    finite(angles, (len(angles.domains),), "columns", "periods")
    require((angles.periods > 0).all(), "an angle's period")
    wide = angles.widen(imputer.schema)
    shaped(ensemble, (2, len(wide.columns)), "fences")
    _check_columns(np.array(list(ensemble.domains), int), len(wide.columns))
    require(ensemble.chains, "the number of mixtures")
    for chain in ensemble.chains:
        _check_model(chain.model, wide, ensemble.domains)
        _check_steps(chain, bool(imputer.traits and not imputer.clock))
    for own in imputer.identities:
        require(set(own.columns) <= ensemble.domains.keys(), "an identity's column")
        finite(own, (own.columns.size,), "columns", "spreads")
        finite(own, (own.totals.size,), "constants")
        finite(own, (own.totals.size, own.columns.size), "coefficients")
    if traits := imputer.traits:
        _check_columns(np.append(traits.columns, traits.series), len(wide.columns))
        shaped(traits, (len(columns[traits.series].levels), traits.columns.size), "values")
    if imputer.clock:
        _check_columns(np.array(imputer.clock.columns), len(columns))
    if imputer.gaps:
        _check_gaps(imputer.gaps, wide)


def _check_columns(columns: Ints, n_columns: int) -> None:
    require(columns.ndim == 1, "a list of columns")
    within(columns, 0, n_columns, "a column")


def _check_model(model: ImputationModel, schema: Schema, domains: Domains) -> None:
    encoder, mixture = model.encoder, model.mixture
    require({*encoder.numbers, *encoder.categories} <= domains.keys(), "a mixture's column")
    encoder.warp.check(width := max(encoder.numbers.size, 1))
    MixtureSource(mixture.gaussians).check(width)
    size = mixture.gaussians.weights.size
    shapes = [(len(schema.columns[j].levels), size) for j in encoder.categories]
    require([own.shape for own in mixture.level_shares] == shapes, "the levels' shares")
    require(all((own > 0).all() for own in mixture.level_shares), "the levels' shares")


def _check_steps(chain: Chain, has_subjects: bool) -> None:
    encoder, variables = chain.model.encoder, [step.variable for step in chain.steps]
    require(
        (kinds := [own.is_category for own in variables]) == sorted(kinds), "the equations' order"
    )
    n_terms = len(term_owners(variables, has_subjects))
    for step, own in zip(chain.steps, variables, strict=True):
        columns = encoder.categories if own.is_category else encoder.numbers
        require(own.place >= 0 and columns[own.place] == own.column, "an equation's column")
        finite(step, (own.n_bins, chain.model.mixture.gaussians.weights.size), "bin_shares")
        require(set(step.equations) == set(step.roles), "a column's equations")
        for role, equation in step.equations.items():
            n_outputs = own.n_bins if role == "choice" else 1
            finite(equation, (n_terms, n_outputs), "coefficients")
            finite(equation, (n_outputs,), "level_variances")
            require(0 < equation.scale * equation.dispersion < np.inf, "an equation's spread")


def _check_gaps(gaps: GapFiller, schema: Schema) -> None:
    for dynamics in gaps.forward, gaps.backward:
        check_encoder(dynamics.channels, schema)
        check_dynamics(dynamics, len(schema.columns))
    require(
        np.array_equal(gaps.forward.channels.sources, gaps.backward.channels.sources),
        "the channels",
    )
    finite(gaps, (gaps.forward.n_channels, len(DISTANCES), N_GUESSES), "weights")
    finite(gaps, (gaps.forward.n_channels, len(DISTANCES)), "widths")
    _check_columns(gaps.lasting, len(schema.columns))
