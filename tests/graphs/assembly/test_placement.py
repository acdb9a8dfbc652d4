import numpy as np
import torch
from torch import nn

from graphs.assembly.placement import move_to_device
from graphs.spec.loader import load_spec
from graphs.validation.validate import validate_spec
from tests.graphs.specs import make_components, make_counter_spec


def test_move_to_device_keeps_identity_and_shared_memory(gpu):
    spec = make_counter_spec(components=make_components(part="AnyOf"))
    graph = validate_spec(load_spec(spec)).build(device=gpu.device)
    part = graph.components["part"]
    weight = part.weight = nn.Parameter(torch.arange(6.0).view(2, 3))
    part.column = weight.detach()[:, 1]
    part.constants = {(0, 1): [torch.ones(2)]}
    part.array = np.zeros(4)
    part.array_view = torch.from_numpy(part.array)[1:]

    move_to_device(graph)
    part.column.zero_()

    assert part.weight is weight
    assert weight.requires_grad
    assert weight.device == gpu.device
    assert weight.tolist() == [[0, 0, 2], [3, 0, 5]]
    assert part.constants[0, 1][0].device == gpu.device
    assert part.array_view.is_cpu
