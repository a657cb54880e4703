"""`uelm warmup`: compile every kernel now."""

from uelm.cli import console


def warmup() -> None:
    """Compile every numerical kernel now, so that no later run waits for one.

    It is meant for a container's build. Set NUMBA_CACHE_DIR to choose where they are kept.

    Examples:
      uelm warmup
    """
    from uelm.estimators.warm_up import warm_up

    with console.working(1) as terminal:
        warm_up(terminal.step)
    console.note("every kernel is compiled")
