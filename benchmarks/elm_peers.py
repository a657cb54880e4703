"""Plain extreme learning machines of the paper's size, and R's EM."""

import contextlib
import io
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from scipy.special import expit
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer

N_NEURONS = 100


def numpy_elm(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    rng = np.random.default_rng(0)
    Z = (X - X.mean(axis=0)) / X.std(axis=0)
    H = expit(Z @ rng.uniform(-1, 1, (X.shape[1], N_NEURONS)) + rng.uniform(-1, 1, N_NEURONS))
    return np.linalg.lstsq(H, y)[0]


def imputer_elm(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    return numpy_elm(IterativeImputer(random_state=0).fit_transform(X), y)


def hpelm_elm(X: np.ndarray, y: np.ndarray) -> None:
    import hpelm

    with contextlib.redirect_stdout(io.StringIO()):
        model = hpelm.ELM(X.shape[1], 1)
        model.add_neurons(N_NEURONS, "sigm")
        model.train((X - X.mean(axis=0)) / X.std(axis=0), y[:, None], "r")


def norm_seconds(X: np.ndarray, rounds: int) -> float | None:
    """Time EM in R's package norm. Return None if Rscript or the package is not installed."""
    rscript = shutil.which("Rscript")
    if not rscript:
        return None
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table.bin"
        X.T.tofile(path)
        command = [rscript, Path(__file__).with_name("norm.R"), path, *map(str, [*X.shape, rounds])]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
    return None if result.returncode else float(result.stdout)
