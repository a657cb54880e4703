"""The entry point of the `uelm` process, which `python -m uelm` starts too."""

import gc
import sys

_NEW_OBJECTS = 200_000  # between two collections; imports make that many, and none is garbage


def run() -> None:
    """Run the command and exit, with the garbage collector tuned for a quick start and end."""
    gc.set_threshold(_NEW_OBJECTS)
    from uelm.cli import main

    status = main()
    gc.freeze()  # or the interpreter would search every module for cycles as it ends
    sys.exit(status)


if __name__ == "__main__":
    run()
