"""The training loop, its callbacks, and the run directory."""
