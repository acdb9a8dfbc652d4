"""The entry point of the `skillwire` command. It has a name of its own, since a user's package can hide `graphs`."""

import importlib.util
import sys
from pathlib import Path


def main() -> int:
    """Run the command line, or explain which other package hides Skillwire's."""
    for package in ("graphs", "components"):
        spec = importlib.util.find_spec(package)
        if spec and spec.origin and Path(spec.origin).resolve().parents[1] != Path(__file__).resolve().parent:
            message = f"{spec.origin} hides Skillwire's package '{package}'; rename it, or remove it from PYTHONPATH"
            print(f"error: {message}", file=sys.stderr)
            return 2
    from graphs import cli

    return cli.main()
