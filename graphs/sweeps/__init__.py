"""The `sweep` command: training a grid of specs, overrides and seeds on Ray."""
