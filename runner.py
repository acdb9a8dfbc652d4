"""The command-line entry point: `python runner.py specs/dads_ant.yaml`."""

import sys

from graphs.cli import main

__all__ = ["main"]

if __name__ == "__main__":
    sys.exit(main())
