"""The `uelm` command: flags, printing and exit statuses.

`app` lists the commands and runs one. Each command is a function whose docstring is its help, and
whose shared arguments are in `options`. `console` prints tables, notes and progress.

A command's module imports NumPy, polars and scikit-learn only inside its function, so that
``--help`` answers at once.
"""

from uelm.cli.app import main

__all__ = ["main"]
