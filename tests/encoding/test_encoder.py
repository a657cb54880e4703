import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from uelm.cells import Cells
from uelm.columns.schema import Column, Schema
from uelm.encoding.encoder import fit_encoder
from uelm.encoding.flags import informative_flags
from uelm.encoding.warp import z_scores
from uelm.training.folds import encoding_folds


def test_a_rare_category_does_not_carry_its_own_rows_target():
    rng = np.random.default_rng(0)
    schema = Schema((Column("town", "category", tuple(map(str, range(500)))),))
    cells, noise = rng.integers(500, size=(2000, 1)).astype(float), rng.normal(size=(2000, 1))
    folds = encoding_folds(np.arange(2000))
    encoder = fit_encoder(
        schema, Cells(cells), noise, weights=np.ones(2000), folds=folds, fit_warp=z_scores
    )
    assert np.corrcoef(encoder(Cells(cells)).values.T, noise.T)[0, 1] > 0.4
    assert_allclose(np.corrcoef(encoder(Cells(cells), folds).values.T, noise.T)[0, 1], 0, atol=0.08)


def test_only_holes_that_shift_the_errors_get_a_flag():
    rng = np.random.default_rng(0)
    holes = rng.random((1000, 5)) < 0.2
    holes[:, 4] = holes[:, 3]
    errors = rng.normal(size=(1000, 1)) + holes[:, [3]] - 0.2
    flags = informative_flags(holes, rng.normal(size=(1000, 1)), errors)
    assert_array_equal(flags.groups.T, [[0, 0, 0, 1, 1]])
    assert_array_equal(flags(np.array([[0, 0, 0, 1, 1], [1, 1, 1, 1, 0]], bool)), [[1], [0]])
