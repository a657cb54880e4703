"""``python -m uelm`` is the command."""

import sys

from uelm.cli import main

if __name__ == "__main__":
    sys.exit(main())
