"""The command as a process of its own, which `python -m uelm` starts too."""

import gc
import sys

_NEW_OBJECTS = 200_000  # between two collections; imports make that many, and none is garbage


def run() -> None:
    gc.set_threshold(_NEW_OBJECTS)
    from uelm.cli import main

    status = main()
    gc.freeze()  # or the interpreter would search every module for cycles as it ends
    sys.exit(status)


if __name__ == "__main__":
    run()
