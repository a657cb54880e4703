"""Time rivals in turns, so that a noisy moment hits both."""

import time
from collections.abc import Callable

import numpy as np

_SETTLE = 0.15  # seconds for the last library's idle threads to stop spinning


def race(
    *rivals: Callable[[], object], rounds: int, calls: int = 1, enough: float = np.inf
) -> list[float]:
    """Return each rival's median seconds a call. The caller warms them up.

    A rival whose first turn took ``enough`` seconds gets no other.
    """
    seconds = np.full((rounds, len(rivals)), np.nan)
    for turn, rival in np.ndindex(seconds.shape):
        if seconds[0, rival] >= enough:
            continue
        time.sleep(_SETTLE)
        start = time.perf_counter()
        for _ in range(calls):
            rivals[rival]()
        seconds[turn, rival] = (time.perf_counter() - start) / calls
    return np.nanmedian(seconds, axis=0).tolist()


def show(seconds: float) -> str:
    return f"{seconds * 1000:.3g} ms" if seconds < 0.1 else f"{seconds:.3g} s"
