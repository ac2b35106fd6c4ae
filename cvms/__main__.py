"""Let ``python -m cvms`` run the command."""

import sys

from cvms.cli import main

if __name__ == "__main__":
    sys.exit(main())
