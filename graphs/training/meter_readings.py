"""Turning what has accumulated since the previous row of metrics into the next one."""

import numpy as np
from torch import Tensor

from graphs.assembly.graph import Graph
from graphs.training.collector import make_divergence_error


def flush_meters(graph: Graph, step: int) -> tuple[dict[str, float], dict[str, Tensor]]:
    """Reset the graph's meters, and return their means and their histograms. Raise `RunError` if one is not finite."""
    means = {}
    histograms = {}
    for name, meter in graph.meters.items():
        value = meter.flush()
        if value is None:
            continue
        if not np.isfinite(np.asarray(value.cpu() if isinstance(value, Tensor) else value)).all():
            raise make_divergence_error(name, step)
        if not isinstance(value, Tensor):
            means[name] = value
        elif value.numel():
            histograms[name] = value.cpu()
    return means, histograms
