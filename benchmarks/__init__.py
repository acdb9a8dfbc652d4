"""The benchmarks behind the figures in the docs. Run from the repository root: `python -m benchmarks.speed`."""
