"""The `uelm` command: flags, printing and exit statuses.

A command's module imports NumPy, polars and scikit-learn only inside its function, so that
``--help`` answers at once.
"""

from uelm.cli.app import main

__all__ = ["main"]
