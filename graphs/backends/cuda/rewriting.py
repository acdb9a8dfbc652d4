"""Rewrites a traced region so that it needs no host."""

from typing import Any

import torch
from torch import Tensor, fx

from graphs.backends import inductor
from graphs.backends.noise_layout import hoist_noise, pin_noise_layout

_aten = torch.ops.aten


def rewrite_for_capture(module: fx.GraphModule, device: torch.device) -> fx.GraphModule:
    """Return a version of the trace `module` that takes and creates every tensor on `device`."""
    graph = pin_noise_layout(module)
    hoist_noise(graph)
    for node in graph.nodes:
        if node.kwargs.get("device") is not None:
            node.update_kwarg("device", device)
        if node.target is _aten._linalg_eigh.default:
            node.target = compute_eigendecomposition
    return inductor.strip_metadata(graph)


def find_literals(module: fx.GraphModule) -> list[bool]:
    """Return, for each argument of `module`, whether it is a constant that the traced code made from Python data."""
    return [
        all(user.target is _aten.lift_fresh_copy.default for user in placeholder.users)
        for placeholder in module.graph.find_nodes(op="placeholder")
    ]


def compute_eigendecomposition(matrix: Tensor, triangle: str = "L", *options: Any) -> tuple[Tensor, Tensor]:
    """Return the ascending eigenvalues and the eigenvectors of a symmetric `matrix`, as `torch.linalg.eigh` does.

    That function waits for its solver's status. A real 2 by 2 matrix, such as a planar covariance, has a closed form.
    """
    if matrix.shape[-1] != 2 or matrix.is_complex():
        return _aten._linalg_eigh.default(matrix, triangle, *options)
    first, second = matrix[..., 0, 0], matrix[..., 1, 1]
    off_diagonal = matrix[..., 1, 0] if triangle == "L" else matrix[..., 0, 1]
    center = (first + second) / 2
    radius = torch.hypot((first - second) / 2, off_diagonal)
    angle = torch.atan2(2 * off_diagonal, first - second) / 2
    cosine, sine = angle.cos(), angle.sin()
    eigenvectors = torch.stack([-sine, cosine, cosine, sine], -1).unflatten(-1, (2, 2))
    return torch.stack([center - radius, center + radius], -1), eigenvectors
